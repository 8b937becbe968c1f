//! Filling, binarizing and shuffling.

use vae::data::{Reader, Rows, Scaling, Schema, shuffled};

use crate::{idx, read, scaled};

const WIDTH: usize = 100_001;

/// Four long rows, with grey levels 0, 51, 51 and 255.
fn pixels() -> (Rows, Schema) {
    let body = [0, 51, 51, 255].map(|level| vec![level; WIDTH]).concat();
    let rows = read(&Reader::new(), idx(8, &[4, WIDTH as u32], &body)).unwrap();
    let schema = Schema::fit(&rows, Scaling::Pixels);
    (rows, schema)
}

fn bits((rows, schema): &(Rows, Schema), indices: &[usize], seed: u64, epoch: u64) -> Vec<f32> {
    let mut out = vec![f32::NAN; indices.len() * WIDTH];
    schema.fill_binarized(rows, indices, seed, epoch, &mut out).unwrap();
    out
}

#[track_caller]
fn assert_rate(bits: impl IntoIterator<Item = f32>, p: f32) {
    let n = WIDTH as f32;
    let rate = bits.into_iter().sum::<f32>() / n;
    assert!((rate - p).abs() <= 4.0 * (p * (1.0 - p) / n).sqrt(), "{rate} against {p}");
}

#[test]
fn a_value_becomes_one_with_its_own_probability() {
    let body = [0f32, 0.2, 0.2, 1.0].map(|p| p.to_be_bytes().repeat(WIDTH)).concat();
    let floats = read(&Reader::new(), idx(13, &[4, WIDTH as u32], &body)).unwrap();
    let schema = Schema::fit(&floats, Scaling::None);
    for data in [pixels(), (floats, schema)] {
        for (row, p) in [(0, 0.0), (1, 0.2), (3, 1.0)] {
            assert_eq!(scaled(&data.1, &data.0)[row * WIDTH], p);
            assert_rate(bits(&data, &[row], 0, 0), p);
        }
    }
}

#[test]
fn bits_are_independent_across_rows_seeds_epochs_and_neighbours() {
    let data = pixels();
    let first = bits(&data, &[1], 0, 0);
    let shifted = |by: usize| [&first[by..], &first[..by]].concat();
    let others = [bits(&data, &[2], 0, 0), bits(&data, &[1], 1, 0), bits(&data, &[1], 0, 1)];
    for other in others.into_iter().chain([shifted(1), shifted(4)]) {
        assert_rate(first.iter().zip(other).map(|(a, b)| a * b), 0.2 * 0.2);
    }
}

#[test]
fn a_rows_bits_do_not_depend_on_its_batch() {
    let data = pixels();
    assert!(bits(&data, &[2, 1], 5, 6)[WIDTH..] == bits(&data, &[1], 5, 6));
}

#[test]
fn a_batch_of_the_wrong_size_or_past_the_end_is_an_error() {
    let (rows, schema) = pixels();
    assert!(schema.fill(&rows, &[0], &mut [0.0]).is_err());
    assert!(schema.fill_binarized(&rows, &[4], 0, 0, &mut vec![0.0; WIDTH]).is_err());
}

#[test]
fn every_order_is_equally_likely_over_the_epochs() {
    let mut counts = std::collections::HashMap::new();
    (0..6000).for_each(|epoch| *counts.entry(shuffled(3, 0, epoch)).or_insert(0.0) += 1.0);
    let error = (6000.0f64 * 5.0 / 36.0).sqrt();
    assert_eq!(counts.len(), 6);
    assert!(counts.values().all(|n: &f64| (n - 1000.0).abs() < 4.0 * error), "{counts:?}");
}

/// A change here, as from a new release of rand, would change the course of every resumed run.
#[test]
fn the_shuffle_is_pinned() {
    assert_eq!(shuffled(8, 1, 2), [2, 3, 1, 7, 6, 4, 0, 5]);
}
