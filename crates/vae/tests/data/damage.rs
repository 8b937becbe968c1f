//! Damaged files give sound rows or a one-line error: never a panic or a huge allocation.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};
use vae::data::Reader;

use crate::{gzip, idx, npy, read, values};

fn sound_files() -> Vec<Vec<u8>> {
    vec![
        idx(8, &[3, 2, 2], &[7; 12]),
        idx(13, &[2, 2], &[63; 16]),
        npy("<f4", "False", "(2, 2)", &[63; 16]),
        npy(">i2", "True", "(2, 2, 2)", &[1; 16]),
        b"Title\nx,y,z\n1.5,2,\"3\"\n4,5,6\n".to_vec(),
        b"1,5;2\r\n3;4,25\r\n".to_vec(),
        b"# a b\n1 2\n3 4\n".to_vec(),
        gzip("x\ty\n1\t2\n"),
        crate::files::npz(&[("x", npy("<f4", "False", "(2, 2)", &[63; 16]))]),
    ]
}

/// Half of the bytes mean something to one of the formats.
fn byte() -> impl Strategy<Value = u8> {
    prop_oneof![any::<u8>(), select(&b"\0\xff\n\r\t ,;\"'#.-([{)019e"[..])]
}

fn check(file: &[u8], (reader, is_mixed): &(Reader, bool)) -> Result<(), TestCaseError> {
    match read(reader, file) {
        Ok(rows) => {
            prop_assert!((1..=file.len() + 1).contains(&values(&rows).len()));
            prop_assert!(values(&rows).iter().all(|x| x.is_finite() || *is_mixed && x.is_nan()));
        }
        Err(error) => {
            let message = error.to_string();
            prop_assert!(message.contains("input.dat") && !message.contains('\n'), "{message}");
        }
    }
    Ok(())
}

fn reader() -> impl Strategy<Value = (Reader, bool)> {
    let new = Reader::new;
    let readers = select(vec![new(), new().label("2"), new().header(true), new().header(false)]);
    let either =
        |(reader, mixed): (Reader, bool)| (if mixed { reader.mixed() } else { reader }, mixed);
    (readers, any::<bool>()).prop_map(either)
}

proptest! {
    #![proptest_config(Config {
        cases: 5000,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn an_edited_file_never_panics(
        mut file in select(sound_files()),
        edits in prop::collection::vec((0..4, any::<Index>(), byte()), 1..4),
        reader in reader(),
    ) {
        for (kind, at, byte) in edits {
            let at = at.index(file.len());
            match kind {
                0 => file.truncate(at + 1),
                1 => file.insert(at, byte),
                _ => file[at] = byte,
            }
        }
        check(&file, &reader)?;
    }

    #[test]
    fn any_jumble_of_cells_never_panics(
        pieces in prop::collection::vec(
            select(&["1", "2.5", "x", "é", "NA", ",", ";", "\t", " ", "\n", "\r", "\"", "#", "\u{feff}"][..]),
            0..30,
        ),
        reader in reader(),
    ) {
        check(pieces.concat().as_bytes(), &reader)?;
    }

    #[test]
    fn a_header_that_claims_too_much_is_refused(
        shape in prop::collection::vec(3..=u32::MAX, 2..5),
        as_npy in any::<bool>(),
    ) {
        let tuple = format!("{shape:?}").replace('[', "(").replace(']', ")");
        let file = if as_npy { npy("<f4", "True", &tuple, &[0; 8]) } else { idx(13, &shape, &[0; 8]) };
        prop_assert!(read(&Reader::new(), file).is_err());
    }
}
