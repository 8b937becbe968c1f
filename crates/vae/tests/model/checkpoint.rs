//! The checkpoint's format.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed};
use stochgrad::Float;
use vae::{Latent, Perceptrons, Trainer};

use crate::close::assert_within;
use crate::columns::survey;
use crate::desk::Desk;
use crate::{assert_says, read, small_data, table};

/// From `vae train --data table.csv --ignore id --label kind --hidden 4 --latent 2 --batch 4 --rate 0.02
/// --epochs 20`, on the 50 rows of [`crate::table`]. Later versions must still open it.
const VERSION_1: &[u8] = include_bytes!("checkpoint-v1.safetensors");

/// From `vae train --data survey.csv --hidden 4 --latent 2 --epochs 20`, on 200 rows of [`survey`].
const VERSION_2: &[u8] = include_bytes!("checkpoint-v2.safetensors");

fn open<T: Float>(bytes: &[u8]) -> vae::Result<Trainer<Perceptrons, T>> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("saved");
    std::fs::write(&path, bytes).unwrap();
    Ok(Trainer::open(&path)?.0)
}

#[test]
fn a_checkpoint_of_version_1_opens_with_its_figures_and_trains_on() {
    let (mut trainer, data) = (open::<f32>(VERSION_1).unwrap(), small_data());
    assert_eq!((trainer.steps(), trainer.model().vae().latent()), (240, Latent::Normal(2)));
    let found = trainer.model().evaluate(data.test(), &data.test().spread(5), 1).unwrap();
    assert_within(found.mean().kl, trainer.history()[19].kl, 1e-4);
    assert_eq!(trainer.epoch(&data).unwrap().epoch, 21);
}

#[test]
fn the_command_scores_and_resumes_a_run_of_version_1() {
    let desk = Desk::new();
    std::fs::create_dir(desk.0.path().join("run")).unwrap();
    desk.write("run/checkpoint.safetensors", VERSION_1);
    desk.write("table.csv", table(50));
    desk.run("eval run --data table.csv --draws 10");
    // The figures of the release that wrote it.
    assert_within(desk.column("run/scores.csv", "log_likelihood")[0], -0.91997, 1e-4);
    desk.run("train --resume run --data table.csv --epochs 21");
    assert_within(desk.column("run/metrics.csv", "test_elbo")[20], -3.2726, 1e-3);
}

#[test]
fn a_checkpoint_of_version_2_opens_with_its_figures_and_trains_on() {
    let mut trainer = open::<f32>(VERSION_2).unwrap();
    let data = read(vae::data::Reader::new().mixed(), &survey(200));
    let found = trainer.model().evaluate(data.test(), &data.test().spread(20), 1).unwrap();
    assert_within(found.mean().elbo(), trainer.history()[19].test_elbo, 1e-4);
    assert_eq!(trainer.epoch(&data).unwrap().epoch, 21);
}

#[test]
fn a_newer_version_is_refused() {
    let field = br#""version":"1""#;
    let mut newer = VERSION_1.to_vec();
    let start = newer.windows(field.len()).position(|bytes| bytes == field).unwrap();
    newer[start + field.len() - 2] = b'3';
    assert_says(open::<f32>(&newer).unwrap_err(), r#"version "3"; expected 1 to 2"#);
}

#[test]
fn the_other_width_is_refused() {
    assert_says(open::<f64>(VERSION_1).unwrap_err(), "are F32; expected F64");
}

proptest! {
    #![proptest_config(Config {
        cases: 2000,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn a_damaged_checkpoint_is_refused_or_opens_unchanged(
        edits in prop::collection::vec((0..4, any::<Index>(), any::<u8>()), 1..4),
    ) {
        let mut bytes = VERSION_1.to_vec();
        for (kind, place, byte) in edits {
            let place = place.index(bytes.len());
            match kind {
                0 => bytes[place] = byte,
                1 => bytes[place] ^= 1 << (byte % 8),
                2 => bytes.insert(place, byte),
                _ => bytes.truncate(place + 1),
            }
        }
        match open::<f32>(&bytes) {
            Ok(trainer) => {
                prop_assert_eq!(format!("{trainer:?}"), format!("{:?}", open::<f32>(VERSION_1).unwrap()));
            }
            Err(error) => assert_says(error, "saved: "),
        }
    }
}
