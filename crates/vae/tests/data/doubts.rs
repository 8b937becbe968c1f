//! No line of a table is dropped or reinterpreted in silence.

use vae::data::{Kind, Reader, Rows};

use crate::files::npy;
use crate::{assert_refused, gzip, plain, read, values};

fn mixed() -> Reader {
    Reader::new().mixed()
}

/// Eight lines, each from its number and two measurements.
fn body(line: impl Fn(usize, &str, &str) -> String) -> String {
    let measured = |i: usize| format!("{:.2}", 5.0 + (i as f64 * 2.4).sin());
    (1..=8).map(|i| line(i, &measured(i), &measured(i + 20)) + "\n").collect()
}

fn names(rows: &Rows) -> String {
    plain(rows).names().unwrap().join(" ")
}

#[test]
fn a_header_of_numbers_is_asked_about() {
    for (header, start) in [("0,1", ""), ("900,902", ""), ("country,2023,2024", "C,")] {
        let text = format!("{header}\n{}", body(|_, a, b| format!("{start}{a},{b}")));
        assert_refused(&mixed(), &text, "line 1 could be a header or data");
        let rows = read(&mixed().header(true), &text).unwrap();
        assert_eq!((rows.len(), names(&rows)), (8, header.replace(',', " ")));
    }
}

#[test]
fn a_table_from_r_keeps_its_names_and_all_its_rows() {
    let text = format!("\"a\" \"b\"\n{}", body(|i, a, b| format!("\"{i}\" {a} {b}")));
    for reader in [mixed(), mixed().header(true)] {
        let rows = read(&reader, &text).unwrap();
        assert_eq!((rows.len(), names(&rows)), (8, "a b".into()));
    }
}

#[test]
fn rows_that_look_like_titles_quotes_or_footers_are_kept_or_asked_about() {
    let short = body(|i, a, b| format!("S{i},{a},{b},{}", if i > 3 { "ok" } else { "" }));
    assert_eq!(read(&mixed().header(false), short).unwrap().len(), 8);

    let name = |i| ["\"Big", "nail", "5\""].get(i).copied().unwrap_or("n");
    let quoted = format!("name\ta\tb\n{}", body(|i, a, b| format!("{}\t{a}\t{b}", name(i - 1))));
    assert_refused(&mixed(), &quoted, "a quote joins lines 2 to 4");
    assert_eq!(read(&mixed().quotes(false), &quoted).unwrap().len(), 8);

    let averaged = format!("id,a,b\n{}Average,5,5\n", body(|i, a, b| format!("S{i},{a},{b}")));
    assert_refused(&mixed(), &averaged, "line 10 holds the totals");
    let rows = [true, false].map(|footer| read(&mixed().footer(footer), &averaged).unwrap());
    assert_eq!([rows[0].len(), rows[1].len()], [8, 9]);
    assert!(rows[0].notes()[0].contains("Skipped as a footer: line 10"));
}

#[test]
fn the_notes_account_for_every_line() {
    let rows = read(&mixed(), "Results\n\na,b\n1.5,2\n\n,\n3,NA\n").unwrap();
    assert_eq!(rows.numbers(), [4, 6, 7]);
    assert_eq!([0, 1, 2].map(|row| rows.missing(row)), [0, 2, 1]);
    let note =
        "Line 3 is the header. Skipped above the table: lines 1 to 2. Skipped as empty: line 5.";
    assert_eq!(rows.notes(), [note]);
}

#[test]
fn separators_in_text_and_other_encodings_are_read_or_asked_about() {
    let text = format!("a,b,codes\n{}", body(|_, a, b| format!("{a},{b},1;22;33;44")));
    assert_eq!(names(&read(&mixed(), &text).unwrap()), "a b codes");
    assert_eq!(names(&read(&mixed().separator(b';'), "a,b;c\nx,y;2\nx,y;3\n").unwrap()), "a,b c");

    let western = b"Gr\xf6\xdfe;Preis \x80\n5,13;4,87\n5,10;4,46\n";
    assert_refused(&mixed(), western, "say what its encoding is");
    assert_eq!(names(&read(&mixed().encoding("windows-1252"), western).unwrap()), "Größe Preis €");
}

#[test]
fn every_bad_column_is_reported_at_once() {
    let text = format!("a,b\n{}oops,1\n2,$5\n", body(|_, a, b| format!("{a},{b}")));
    for cause in ["line 10, column \"a\": \"oops\"", "line 11, column \"b\": \"$5\""] {
        assert_refused(&mixed(), &text, cause);
        assert_refused(&Reader::new(), &text, cause);
    }
}

#[test]
fn spellings_of_one_category_are_joined_with_a_note_and_numbers_with_units_are_no_categories() {
    let spelling = |i| ["café.", "CAFE\u{301}", "AA", "Aa"].get(i).copied().unwrap_or("Café");
    let line = |i| format!("{},{} mm\n", spelling(i), i % 13);
    let text = format!("a,b\n{}", String::from_iter((0..40).map(line)));
    let rows = read(&mixed(), &text).unwrap();
    assert_eq!([0, 1, 2, 3].map(|row| rows.text(row, 0)), ["Café", "Café", "AA", "Aa"]);
    assert!(
        rows.notes()[1].contains("with a unit")
            && rows.notes()[2].contains("\"café.\" as \"Café\"")
    );
    let apart = read(&mixed().column("a", Kind::Category), &text).unwrap();
    assert_eq!(apart.text(0, 0), "café.");
}

/// The one column of a table whose cells repeat these.
fn column(reader: Reader, cells: &[&str]) -> Rows {
    let lines = cells.iter().cycle().take(60).map(|cell| format!("\"{cell}\"\n"));
    read(&reader.header(true), format!("a\n{}", String::from_iter(lines))).unwrap()
}

#[test]
fn a_category_that_is_spelled_as_a_missing_cell_is_named_and_can_be_kept() {
    let cells = ["Na", "NA", "", "K"];
    let texts = |rows: &Rows| [0, 1, 2, 3].map(|row| rows.text(row, 0));
    let judged = column(mixed(), &cells);
    assert_eq!(texts(&judged), ["Na", "", "", "K"]);
    assert!(judged.notes()[1].contains("\"NA\" as missing"));
    let kept = column(mixed().column("a", Kind::Category), &cells);
    assert_eq!(texts(&kept), cells);
    assert_eq!(texts(&column(mixed().matching(&plain(&kept)), &cells)), cells);
}

#[test]
fn codes_dates_and_signed_numbers_keep_their_spelling_unless_they_are_given_a_kind() {
    let long = "888305466113909663";
    for cells in [["00501", "10001"], [long, "5"], ["20240131", "20231201"], ["10%", "0%"]] {
        let rows = column(mixed(), &cells);
        assert!(rows.is_text(0) && [rows.text(0, 0), rows.text(1, 0)] == cells, "{cells:?}");
    }
    let prices = ["$1,952.25", "6.5 €", "87%"];
    let given = column(mixed().column("a", Kind::Positive), &prices);
    assert_eq!(values(&given)[..3], [1952.25, 6.5, 87.0]);
    assert_eq!(values(&column(mixed().matching(&plain(&given)), &prices)), values(&given));
}

#[test]
fn words_among_numbers_are_all_named_even_if_they_are_most_of_the_column() {
    let cell =
        |i: usize| ["unknown", "refused", "unknown", &format!("{i}.5")][i % 4].to_owned() + ",1\n";
    let text = format!("a,b\n{}", String::from_iter((0..80).map(cell)));
    for word in ["\"unknown\"", "\"refused\""] {
        assert_refused(&mixed().header(true), &text, word);
    }
}

#[test]
fn a_label_keeps_every_digit() {
    let file = npy("<f8", "False", "(1, 2)", &[123456789012.0, 0.5].map(f64::to_le_bytes).concat());
    assert_eq!(read(&Reader::new().label("1"), file).unwrap().labels().unwrap(), ["123456789012"]);
}

#[test]
fn an_unusual_but_sound_file_is_read_or_refused_for_its_true_cause() {
    let padded = [gzip("a,b\n1,2\n"), vec![0; 500]].concat();
    assert_eq!(values(&read(&Reader::new(), padded).unwrap()), [1.0, 2.0]);
    assert_refused(&Reader::new(), npy("<f8", "False", "(1L, 1L)", &[0; 8]), "Python 2");
    assert_refused(&Reader::new(), npy("=f8", "False", "(1, 1)", &[0; 8]), "save it again");
}
