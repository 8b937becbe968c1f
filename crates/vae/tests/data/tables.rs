//! Text tables as people save them.

use vae::data::{Reader, Scaling, Schema, Support};

use crate::{Folder, assert_refused, gzip, plain, read, scaled, values};

const CLEAN: &str = "x,y,kind\n1.5,-2,cat\n3,40.25,dog\n5,6,cat\n";
const VALUES: [f32; 6] = [1.5, -2.0, 3.0, 40.25, 5.0, 6.0];

#[test]
fn every_usual_way_to_save_a_table_gives_the_same_rows() {
    let texts = [
        CLEAN.into(),
        CLEAN.replace(',', ";"),
        CLEAN.replace(',', ";").replace('.', ","),
        CLEAN.replace(',', "\t").replace('.', ","),
        CLEAN.replace(',', "|"),
        CLEAN.replace(',', ", "),
        CLEAN.replace(',', "  "),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', ",,\n"),
        CLEAN.replace('\n', "\n\n,,\n"),
        CLEAN.replace("kind", "\"KIND\""),
        CLEAN.lines().map(|line| format!(",{line}\n")).collect(),
        format!("\u{feff}{CLEAN}"),
        format!("# {CLEAN}"),
        format!("Pets, 2024\n\n{CLEAN}"),
        format!("Pets,,\n{CLEAN}"),
        format!("sep=;\n{}", CLEAN.replace(',', ";")),
    ];
    let utf16 = "\u{feff}".encode_utf16().chain(CLEAN.encode_utf16()).flat_map(u16::to_le_bytes);
    for file in texts.map(String::into_bytes).into_iter().chain([gzip(CLEAN), utf16.collect()]) {
        let rows = read(&Reader::new().label("kind"), &file).unwrap();
        assert_eq!(values(&rows), VALUES, "{}", String::from_utf8_lossy(&file));
        assert_eq!(rows.labels().unwrap(), ["cat", "dog", "cat"]);
        assert_eq!(plain(&rows).names().unwrap(), ["x", "y"]);
    }
}

#[test]
fn a_table_without_a_header_keeps_its_first_row() {
    for start in ["", "Pets\n"] {
        let text = CLEAN.replace("x,y,kind\n", start);
        assert_eq!(values(&read(&Reader::new().ignore("3"), text).unwrap()), VALUES);
    }
}

#[test]
fn a_bad_table_is_refused_by_line_and_column() {
    let cases = [
        ("x,y\r\n\r\n1,2\r\n\r\n3,\r\n4,5", "line 5, column \"y\": the value is missing"),
        ("1,2\n3,NA\n", "line 2, column 2: the value is missing"),
        ("x,y\n1,2\n3,four\n", "line 3, column \"y\": \"four\" is not"),
        ("x,y\n1,2\n1e99,4\n", "line 3, column \"x\": found inf"),
        ("x,y\n1,2\n3,4,5\n6,7\n", "line 3 has 3 cells"),
        ("x,y\n1,2\n3\n6,7\n", "line 3 has 1 cells"),
        ("x,y\n1,2\n3,\"4\n5,6\n", "line 3 opens a quote"),
        ("x;y\n1,5;2.5\n", "line 2, column \"y\": \"2.5\" has '.'"),
        ("x\n1,5\n2,5\n", "check for decimal commas"),
        ("x,x\n1,2\n", "both named \"x\""),
        (",x\n0,2\n1,3\n", "column 1 has no name"),
        ("x,y\n", "no rows"),
    ];
    for (text, cause) in cases {
        assert_refused(&Reader::new(), text, cause);
    }
    assert_refused(&Reader::new(), b"caf\xe9\n1\n", "UTF-8");
    assert_refused(&Reader::new().ignore("z"), CLEAN, "no column \"z\"; its columns are \"x\"");
    let totals = format!("{CLEAN}9.5,44.25,Total\n");
    assert_refused(&Reader::new().label("kind"), totals, "line 5 holds the totals");
}

#[test]
fn an_ambiguous_table_is_refused_until_the_user_decides() {
    let reader = Reader::new;
    let cases = [
        ("0,1,2\n5,5,5\n", "header or data", reader().header(true), vec![5.0; 3]),
        ("0,1,2\n", "header or data", reader().header(false), vec![0.0, 1.0, 2.0]),
        ("x,2024\n5,5\n", "header or data", reader().header(true), vec![5.0; 2]),
        ("1,250\t2\n", "thousands", reader().decimal_comma(true), vec![1.25, 2.0]),
        ("1.250;2\n", "thousands", reader().decimal_comma(false), vec![1.25, 2.0]),
    ];
    for (text, doubt, decided, expected) in cases {
        assert_refused(&reader(), text, doubt);
        assert_eq!(values(&read(&decided, text).unwrap()), expected);
    }
}

#[test]
fn later_files_are_matched_by_name_or_else_by_position() {
    let folder = Folder::new();
    let test = folder.file("test.tsv", "extra\tY\tx\nnote\t8\t7\n");
    let data =
        Reader::new().label("kind").test_file(test).read(folder.file("a.csv", CLEAN)).unwrap();
    assert_eq!((values(data.train()), values(data.test())), (VALUES.into(), vec![7.0, 8.0]));

    let stored = serde_json::to_string(&plain(data.train())).unwrap();
    let schema: Schema = serde_json::from_str(&stored).unwrap();
    let reader = Reader::new().matching(&schema);
    for text in ["y,x\n8,7", "7,8", "7,8,cat"] {
        assert_eq!(scaled(&schema, &read(&reader, text).unwrap()), [7.0, 8.0]);
    }
    assert_refused(&reader, "x,z\n1,2", "no column \"y\"");
    assert_refused(&reader, "7,8,9,9", "it has 4 columns");
    let unmatched = read(&Reader::new(), "y,x\n8,7").unwrap();
    assert!(schema.fill(&unmatched, &[0], &mut [0.0; 2]).is_err());
}

#[test]
fn the_split_is_a_seeded_partition_that_keeps_labels_and_lines() {
    let folder = Folder::new();
    let path = folder.file("a.csv", (1..=50).map(|n| format!("{n},row{n}\n")).collect::<String>());
    let reader = Reader::new().label("2").test_fraction(0.2);
    let split = |seed| reader.clone().seed(seed).read(&path).unwrap();
    let data = split(1);
    assert_eq!(data.test().len(), 10);
    let mut lines = [data.train().numbers(), data.test().numbers()].concat();
    lines.sort_unstable();
    assert_eq!(lines, Vec::from_iter(1..=50));
    for (row, &line) in data.test().numbers().iter().enumerate() {
        assert_eq!(values(data.test())[row], line as f32);
        assert_eq!(data.test().labels().unwrap()[row], format!("row{line}"));
    }
    assert_eq!(split(1).test().numbers(), data.test().numbers());
    assert_ne!(split(2).test().numbers(), data.test().numbers());
    assert!(reader.test_fraction(f64::NAN).read(&path).is_err());
}

#[test]
fn the_support_is_the_narrowest_that_holds_every_value() {
    let support =
        |reader: Reader, text| reader.read(Folder::new().file("a", text)).unwrap().support();
    assert_eq!(support(Reader::new(), "TRUE,0\n1,false"), Support::Binary);
    assert_eq!(support(Reader::new(), "0.5,0\n1,1"), Support::UnitInterval);
    assert_eq!(support(Reader::new(), "255,0\n1,1"), Support::Counts);
    assert_eq!(support(Reader::new().image(1, 2), "255,0\n1,1"), Support::Grey);
    assert_eq!(support(Reader::new().image(1, 2), "256,0\n1,1"), Support::Counts);
    assert_eq!(support(Reader::new(), "-1,0\n1,1"), Support::Real);
}

#[test]
fn standardising_uses_each_columns_mean_and_deviation_and_can_be_undone() {
    let rows = read(&Reader::new(), "1000001,7\n1000005,7\n").unwrap();
    let schema = Schema::fit(&rows, Scaling::Standard);
    let mut batch = scaled(&schema, &rows);
    assert_eq!(batch, [-1.0, 0.0, 1.0, 0.0]);
    schema.unscale(&mut batch);
    assert_eq!(batch, values(&rows));
}

#[test]
fn a_stored_schema_opens_unless_it_is_damaged() {
    let stored = r#"{"layout": {"columns": 1, "names": ["x"], "left_out": [0], "image": null},
                     "scaling": {"standard": {"mean": [3.0], "deviation": [2.0]}}}"#;
    let schema: Schema = serde_json::from_str(stored).unwrap();
    assert_eq!(scaled(&schema, &read(&Reader::new().matching(&schema), "9,7").unwrap()), [2.0]);
    for (good, bad) in [(": 1,", ": 2,"), ("[0]", "[5]"), ("null", "[2, 2]"), ("2.0", "0.0")] {
        assert!(serde_json::from_str::<Schema>(&stored.replace(good, bad)).is_err(), "{bad}");
    }
}
