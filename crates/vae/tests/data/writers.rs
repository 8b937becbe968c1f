//! CSV, npy, PNG and the atomic write.

use std::fs;

use vae::data::{Reader, encode_csv, encode_npy, encode_png_grid, write_atomically};

use crate::{Folder, plain, read, values};

#[test]
fn csv_keeps_formulas_as_text_and_reads_back_the_same() {
    let names = ["=1+1", "+a,b", "@c"];
    let csv = encode_csv(&names, &[-1.5, 0.1, 3.0], Some(&["-cat".into()])).unwrap();
    assert_eq!(str::from_utf8(&csv).unwrap(), "label,'=1+1,\"'+a,b\",'@c\n'-cat,-1.5,0.1,3\n");
    let rows = read(&Reader::new().label("label"), csv).unwrap();
    assert_eq!(plain(&rows).names().unwrap(), names);
    assert_eq!(rows.labels().unwrap(), ["-cat"]);
}

#[test]
fn npy_reads_back_with_its_shape() {
    let written = [0.1, -2.0, 3.0, 4.0, 5.0, 6.0];
    let rows = read(&Reader::new(), encode_npy(&[1, 3], &written).unwrap()).unwrap();
    assert_eq!((values(&rows), plain(&rows).image()), (written.into(), Some([1, 3])));
}

#[test]
fn a_grid_lays_images_out_in_reading_order_and_clamps_them() {
    let bytes = encode_png_grid([1, 2], &[0.0, 1.0, 0.2, 2.0, -1.0, 0.4], 2).unwrap();
    let mut reader = png::Decoder::new(std::io::Cursor::new(bytes)).read_info().unwrap();
    let mut pixels = [[0; 5]; 3];
    assert_eq!(reader.next_frame(pixels.as_flattened_mut()).unwrap().width, 5);
    assert_eq!(pixels, [[0, 255, 64, 51, 255], [64; 5], [0, 102, 64, 64, 64]]);
}

#[test]
fn values_that_do_not_make_rows_are_an_error() {
    assert!(encode_csv(&["a", "b"], &[1.0], None).is_err());
    assert!(encode_csv(&["a"], &[1.0], Some(&[])).is_err());
    assert!(encode_npy(&[0], &[]).is_err());
    assert!(encode_png_grid([1, 1], &[1.0], 0).is_err());
}

#[test]
fn an_atomic_write_replaces_the_file_and_leaves_no_draft_even_on_failure() {
    let folder = Folder::new();
    let path = folder.file("model", "old");
    write_atomically(&path, b"new").unwrap();
    assert_eq!(fs::read(&path).unwrap(), b"new");
    let taken = folder.0.path().join("taken");
    fs::create_dir(&taken).unwrap();
    assert!(write_atomically(&taken, b"new").unwrap_err().to_string().contains("taken: "));
    assert_eq!(fs::read_dir(&folder.0).unwrap().count(), 2);
}
