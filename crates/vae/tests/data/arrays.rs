//! IDX and npy files, and folders.

use vae::data::{Dataset, Reader, Support};

use crate::{Folder, assert_refused, gzip, idx, npy, plain, read, values};

#[test]
fn the_embedded_cut_starts_as_fashion_mnist_does() {
    let data = Dataset::fashion_mnist().unwrap();
    assert_eq!((data.train().len(), data.test().len()), (4096, 512));
    assert_eq!(plain(data.train()).image(), Some([28, 28]));
    assert_eq!(data.test().labels().unwrap()[..3], ["Ankle boot", "Pullover", "Trouser"]);
    // Summed by Python from the full set's first image.
    assert_eq!(values(data.train())[..784].iter().sum::<f32>(), 76247.0);
}

#[test]
fn a_folder_gives_its_images_and_labels_however_they_are_zipped_or_spelled() {
    let folder = Folder::new();
    let error = || Reader::new().read(&folder.0).unwrap_err().to_string();
    assert!(error().contains("has no train-images-idx3-ubyte"));
    folder.file("train-images-idx3-ubyte.gz", gzip(idx(8, &[2, 1, 2], &[0, 255, 7, 9])));
    assert_eq!(Reader::new().read(&folder.0).unwrap().test().len(), 1);

    folder.file("TRAIN-LABELS.IDX1-UBYTE", idx(8, &[2], &[3, 4]));
    folder.file("t10k-images.idx3-ubyte", idx(8, &[1, 1, 2], &[5, 6]));
    let data = Reader::new().read(&folder.0).unwrap();
    assert_eq!(values(data.train()), [0.0, 255.0, 7.0, 9.0]);
    assert_eq!(values(data.test()), [5.0, 6.0]);
    assert_eq!(data.train().labels().unwrap(), ["3", "4"]);
    assert!(data.summary().starts_with("Read 2 training and 1 test images of 1 × 2, with labels"));
    assert!(data.summary().contains("from 0 to 255, and are grey pixels"));
    let outside = data.check(Support::Binary).unwrap_err().to_string();
    assert!(outside.contains("ubyte.gz: row 1, column 2: found 255; expected binary"), "{outside}");

    folder.file("t10k-labels-idx1-ubyte", idx(8, &[2], &[3, 4]));
    assert!(error().contains("t10k-labels-idx1-ubyte: its shape is [2]"));
    folder.file("t10k-images.idx3-ubyte", idx(8, &[1, 2, 1], &[5, 6]));
    assert!(error().contains("its images are 2 × 1; expected 1 × 2"));
}

#[test]
fn every_idx_type_reads_big_endian() {
    let bodies: [(u8, &[u8]); 5] = [
        (9, &[0xfe]),
        (11, &[0xff, 0xfe]),
        (12, &[0xff, 0xff, 0xff, 0xfe]),
        (13, &[0xc0, 0, 0, 0]),
        (14, &[0xc0, 0, 0, 0, 0, 0, 0, 0]),
    ];
    for (code, body) in bodies {
        assert_eq!(values(&read(&Reader::new(), idx(code, &[1, 1], body)).unwrap()), [-2.0]);
    }
}

#[test]
fn every_real_npy_dtype_reads_in_both_byte_orders() {
    let little: [(&str, &[u8], f32); 12] = [
        ("b1", &[1], 1.0),
        ("u1", &[200], 200.0),
        ("u2", &300u16.to_le_bytes(), 300.0),
        ("u4", &300u32.to_le_bytes(), 300.0),
        ("u8", &300u64.to_le_bytes(), 300.0),
        ("i1", &[0xfe], -2.0),
        ("i2", &(-2i16).to_le_bytes(), -2.0),
        ("i4", &(-2i32).to_le_bytes(), -2.0),
        ("i8", &(-2i64).to_le_bytes(), -2.0),
        ("f2", &[0, 0x3e], 1.5),
        ("f4", &1.5f32.to_le_bytes(), 1.5),
        ("f8", &1.5f64.to_le_bytes(), 1.5),
    ];
    for (dtype, bytes, value) in little {
        for (mark, body) in [('<', bytes.to_vec()), ('>', bytes.iter().rev().copied().collect())] {
            let file = npy(&format!("{mark}{dtype}"), "False", "(1,)", &body);
            assert_eq!(values(&read(&Reader::new(), file).unwrap()), [value], "{mark}{dtype}");
        }
    }
}

#[test]
fn a_column_major_array_reads_row_by_row() {
    // `arange(12).reshape(2, 2, 3).ravel("F")`
    let file = npy("|u1", "True", "(2, 2, 3)", &[0, 6, 3, 9, 1, 7, 4, 10, 2, 8, 5, 11]);
    let rows = read(&Reader::new(), file).unwrap();
    assert_eq!(values(&rows), Vec::from_iter((0..12u8).map(f32::from)));
    assert_eq!(plain(&rows).image(), Some([2, 3]));
}

#[test]
fn an_arrays_columns_are_chosen_by_number() {
    let file = npy("|u1", "False", "(2, 3)", &[1, 2, 3, 4, 5, 6]);
    let rows = read(&Reader::new().ignore("1").label("3"), file).unwrap();
    assert_eq!(values(&rows), [2.0, 5.0]);
    assert_eq!(rows.labels().unwrap(), ["3", "6"]);
}

#[test]
fn a_wrong_array_is_refused_with_its_cause() {
    let nested = "(".repeat(200);
    let cases = [
        (idx(8, &[u32::MAX; 3], &[1]), "header claims shape"),
        (idx(8, &[1, 2], &[1, 2, 3]), "takes 2 bytes, but 3 follow"),
        (idx(8, &[u32::MAX, 0], &[]), "at least one row"),
        (idx(8, &[2], &[1, 2]), "a file of labels"),
        (idx(7, &[1, 1], &[1]), "IDX type is 7"),
        (idx(8, &[1, 1_000_001], &vec![0; 1_000_001]), "columns are past the limit"),
        (idx(13, &[1, 1], &f32::NAN.to_be_bytes()), "row 1, column 1: found NaN"),
        (npy("<f8", "False", "(1000000000, 1000)", &[0; 8]), "header claims shape"),
        (npy("<f8", "False", "(4294967296, 4294967296, 2)", &[]), "header is damaged"),
        (npy("<f8", "False", &nested, &[]), "header is damaged"),
        (npy("<c8", "False", "(1,)", &[0; 8]), "dtype is <c8"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff".to_vec(), "header is damaged"),
        (gzip("1,2\n3,4")[..15].to_vec(), "gzip data is damaged"),
        (gzip(vec![0; 1 << 20]).repeat(10_000), "over 500 times its size"),
        (b"PK\x03\x04".to_vec(), "zip archive"),
        (Vec::new(), "is empty"),
    ];
    for (file, cause) in cases {
        assert_refused(&Reader::new(), file, cause);
    }
}

#[test]
fn a_missing_or_oversized_file_is_named() {
    let error = |path: &std::path::Path| Reader::new().read(path).unwrap_err().to_string();
    assert!(error("absent.csv".as_ref()).starts_with("absent.csv: "));
    let sparse = tempfile::NamedTempFile::new().unwrap();
    sparse.as_file().set_len((2 << 30) + 1).unwrap();
    assert!(error(sparse.path()).ends_with("limit of 2 GiB"));
}
