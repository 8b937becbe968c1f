//! The binary images on which the networks train.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use flate2::read::GzDecoder;
use stochgrad::prelude::*;

use crate::Fallible;
use crate::case::{Case, Workload};

pub const PIXELS: usize = 784;
/// Enough that the network sees no image often, and that no cache holds them all.
const MNIST_IMAGES: usize = 12_800;

/// The batches that a case takes in turn: MNIST's first images, with each pixel set by a coin of
/// its grey level, or else one batch with three pixels in ten set.
pub fn batches(case: Case, mnist: Option<&Path>) -> Fallible<Vec<Tensor<f32>>> {
    let (mut t, shape) = (Tape::<f32>::seeded(1), [case.size, PIXELS]);
    if case.workload != Workload::VaeMnist {
        return Ok(vec![t.sample("x", Bernoulli::probs(0.3).iid(&shape)).peek()?]);
    }
    let (mut file, mut grey) = (open_mnist(mnist)?, vec![0; case.size * PIXELS]);
    let batch = |_| {
        file.read_exact(&mut grey).map_err(|error| format!("reading MNIST's images: {error}"))?;
        let chances = Tensor::from_fn(&shape, |i| f32::from(grey[i]) / 255.0)?;
        t.reset();
        Ok(t.sample("x", Bernoulli::probs(t.constant(chances))).peek()?)
    };
    (0..(MNIST_IMAGES / case.size).max(1)).map(batch).collect()
}

/// The grey levels of the training images in this folder.
pub fn open_mnist(folder: Option<&Path>) -> Fallible<impl Read + use<>> {
    let path = folder.ok_or("`vae-mnist` needs --mnist FOLDER")?.join("train-images-idx3-ubyte.gz");
    let blame = |error| format!("{}: {error}", path.display());
    let (mut file, mut header) = (GzDecoder::new(File::open(&path).map_err(blame)?), [0; 16]);
    file.read_exact(&mut header).map_err(blame)?;
    match header {
        [0, 0, 8, 3, _, _, _, _, 0, 0, 0, 28, 0, 0, 0, 28] => Ok(file),
        _ => Err(format!("{}: expected IDX images of 28 by 28 bytes", path.display()).into()),
    }
}
