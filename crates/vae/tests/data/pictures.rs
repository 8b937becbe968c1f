//! Folders of PNGs, npz archives, and colour.

use png::ColorType::{Grayscale, GrayscaleAlpha, Rgb};
use vae::data::Reader;

use crate::files::{npy, npz, save_png};
use crate::{Folder, assert_refused, plain, read, values};

#[test]
fn subfolders_are_labels_and_grey_pictures_join_colour_ones() {
    let folder = Folder::new();
    let root = folder.0.path();
    save_png(&root.join("cats/a.PNG"), [1, 2], Rgb, &[1, 2, 3, 4, 5, 6]);
    save_png(&root.join("dogs/b.png"), [1, 2], Grayscale, &[7, 8]);
    save_png(&root.join("dogs/c.png"), [1, 2], GrayscaleAlpha, &[9, 255, 9, 0]);
    folder.file("dogs/d.jpg", "");
    folder.file("dogs/._b.png", "what macOS leaves");
    let rows = Reader::new().read_rows(root).unwrap();
    let expected = [1u8, 2, 3, 4, 5, 6, 7, 7, 7, 8, 8, 8, 9, 9, 9, 255, 255, 255];
    assert_eq!(values(&rows), expected.map(f32::from));
    assert_eq!(rows.labels().unwrap(), ["cats", "dogs", "dogs"]);
    assert!(rows.notes()[0].contains("d.jpg") && rows.notes()[1].contains("over white"));
}

#[test]
fn a_folder_s_own_split_is_kept_and_what_is_not_read_is_named() {
    let folder = Folder::new();
    for part in ["Train", "Test", "val"] {
        save_png(&folder.0.path().join(part).join("cat/a.png"), [1, 1], Grayscale, &[0]);
    }
    let data = Reader::new().read(&folder.0).unwrap();
    assert_eq!(data.test().labels().unwrap(), ["cat"]);
    assert!(data.test().files().unwrap()[0].starts_with("Test"));
    assert!(data.train().notes()[0].contains("\"val\""));
    assert!(Reader::new().read_rows(&folder.0).unwrap().notes()[0].contains("Only its test rows"));
}

#[test]
fn a_picture_of_another_size_or_damaged_or_too_large_is_refused_by_name() {
    let folder = Folder::new();
    let (root, odd) = (folder.0.path(), folder.0.path().join("a.png"));
    ["b.png", "c.png"]
        .iter()
        .for_each(|name| save_png(&root.join(name), [2, 2], Grayscale, &[0; 4]));
    let refused = |cause: &str| {
        let message = Reader::new().read(root).unwrap_err().to_string();
        assert!(message.contains("a.png: ") && message.contains(cause), "{message}");
    };
    save_png(&odd, [1, 4], Grayscale, &[0; 4]);
    refused("it is 1 × 4; expected 2 × 2");
    save_png(&odd, [1001, 1000], Grayscale, &vec![0; 1_001_000]);
    refused("past the limit");
    let sound = std::fs::read(root.join("b.png")).unwrap();
    for length in [0, 20, sound.len() - 20] {
        folder.file("a.png", &sound[..length]);
        refused("damaged");
    }
}

#[test]
fn an_archive_gives_its_training_and_test_arrays_with_their_labels() {
    let bytes = |shape, body: &[u8]| npy("|u1", "False", shape, body);
    let arrays = [
        ("x_train", bytes("(2, 1, 2)", &[1, 2, 3, 4])),
        ("y_train", bytes("(2,)", &[7, 8])),
        ("x_test", bytes("(1, 1, 2)", &[5, 6])),
        ("y_test", bytes("(1,)", &[9])),
    ];
    let data = Reader::new().read(Folder::new().file("a.npz", npz(&arrays))).unwrap();
    assert_eq!(
        (values(data.train()), values(data.test())),
        (vec![1.0, 2.0, 3.0, 4.0], vec![5.0, 6.0])
    );
    assert_eq!(
        [data.train().labels().unwrap(), data.test().labels().unwrap()].concat(),
        ["7", "8", "9"]
    );

    let two = npz(&[("a", arrays[0].1.clone()), ("b", arrays[2].1.clone())]);
    assert_refused(&Reader::new(), &two, "say which array");
    assert_eq!(values(&read(&Reader::new().array("b"), &two).unwrap()), [5.0, 6.0]);
    assert_refused(&Reader::new(), &two[..two.len() / 2], "damaged or cut short");
}

#[test]
fn colours_may_come_first_or_last_and_later_files_take_the_model_s_order() {
    let last = npy("|u1", "False", "(1, 2, 2, 3)", &[1, 5, 9, 2, 6, 10, 3, 7, 11, 4, 8, 12]);
    let first = npy("|u1", "False", "(1, 3, 2, 2)", &Vec::from_iter(1..=12));
    let [a, b] = [&last, &first].map(|file| read(&Reader::new().colour(), file).unwrap());
    for (own, other) in [(&a, &first), (&b, &last)] {
        assert_eq!(
            values(&read(&Reader::new().matching(&plain(own)), other).unwrap()),
            values(own)
        );
    }
    let grid = |rows| {
        plain(rows).encode_png_grid(&Vec::from_iter(values(rows).iter().map(|x| x / 12.0)), 1)
    };
    assert_eq!(grid(&a).unwrap(), grid(&b).unwrap());
}
