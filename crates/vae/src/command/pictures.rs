//! Grids of images, and the plane in which codes are drawn.

use stochgrad::Tensor;
use vae::data::{Rows, Schema};

use crate::{Model, Result};

/// Images in a row of a grid.
pub const ACROSS: usize = 12;

/// Scaled images as a PNG, in the file's units, with the brightest value as white.
pub fn grid(schema: &Schema, mut images: Vec<f32>, across: usize) -> Result<Vec<u8>> {
    schema.unscale(&mut images);
    // A Normal's means pass the ends a little, which would turn black to grey.
    let [least, most] = schema.range().unwrap_or([f32::MIN, f32::MAX]);
    images.iter_mut().for_each(|x| *x = x.clamp(least, most));
    let start = schema.range().map_or((0.0, 1.0), |[low, high]| (low, low + (high - low) / 255.0));
    let (low, high) = images.iter().fold(start, |(l, h), &x| (x.min(l), x.max(h)));
    images.iter_mut().for_each(|x| *x = (*x - low) / (high - low));
    Ok(schema.encode_png_grid(&images, across)?)
}

/// Rows of images, each above a row of their reconstructions.
pub fn reconstructions(model: &Model, rows: &Rows, indices: &[usize]) -> Result<Vec<u8>> {
    let across = ACROSS.min(indices.len());
    let (mut images, line) = (Vec::new(), across * rows.columns());
    for part in indices.chunks(across) {
        for values in [model.inputs(rows, part)?, model.reconstruct(rows, part)?] {
            images.extend_from_slice(values.as_slice());
            images.resize(images.len().next_multiple_of(line), 0.0);
        }
    }
    grid(model.schema(), images, across)
}

/// Codes along straight lines, a pair of rows to each line.
pub fn lines(model: &Model, rows: &Rows, pairs: usize) -> Result<Tensor<f32>> {
    let ends = model.encode(rows, &rows.spread(2 * pairs))?;
    let width = ends.shape()[1];
    let mut codes = Vec::new();
    for pair in ends.as_slice().chunks(2 * width) {
        let (from, to) = (&pair[..width], &pair[pair.len() - width..]);
        for share in (0..ACROSS).map(|i| i as f32 / (ACROSS - 1) as f32) {
            codes.extend(from.iter().zip(to).map(|(a, b)| a + share * (b - a)));
        }
    }
    Ok(Tensor::new(&[codes.len() / width, width], codes)?)
}

/// The plane of the first two principal components of some codes.
pub struct Plane {
    centre: Vec<f64>,
    axes: [Vec<f64>; 2],
    /// Where each code lies in it.
    pub points: Vec<[f64; 2]>,
}

impl Plane {
    /// By power iteration, taking each axis out of the codes before the next is sought.
    pub fn through(codes: &Tensor<f32>) -> Self {
        let (count, width) = (codes.shape()[0], codes.shape()[1]);
        let mut codes = codes.cast::<f64>().to_vec();
        let mean = |j| codes.iter().skip(j).step_by(width).sum::<f64>() / count as f64;
        let centre: Vec<_> = (0..width).map(mean).collect();
        codes.chunks_mut(width).for_each(|code| add(code, -1.0, &centre));
        let mut points = vec![[0.0; 2]; count];
        let axes = [0, 1].map(|which| {
            let mut axis: Vec<_> = (1..=width).map(|j| ((j + which) as f64).sin()).collect();
            for _ in 0..50 {
                let mut next = vec![0.0; width];
                codes.chunks(width).for_each(|code| add(&mut next, dot(code, &axis), code));
                let norm = dot(&next, &next).sqrt().max(f64::MIN_POSITIVE);
                axis = next.iter().map(|x| x / norm).collect();
            }
            for (code, point) in codes.chunks_mut(width).zip(&mut points) {
                point[which] = dot(code, &axis);
                add(code, -point[which], &axis);
            }
            axis
        });
        Self { centre, axes, points }
    }

    /// The decoder's means over the plane, to two standard deviations either side of its centre.
    pub fn decoded(&self, model: &Model) -> Result<Vec<u8>> {
        let variance = |i: usize| {
            self.points.iter().map(|p| p[i] * p[i]).sum::<f64>() / self.points.len() as f64
        };
        let reach = [0, 1].map(|i| 2.0 * variance(i).sqrt());
        let place = |i: usize| 2.0 * i as f64 / (ACROSS - 1) as f64 - 1.0;
        let mut codes = self.centre.repeat(ACROSS * ACROSS);
        for (i, code) in codes.chunks_mut(self.centre.len()).enumerate() {
            add(code, reach[0] * place(i % ACROSS), &self.axes[0]);
            add(code, -reach[1] * place(i / ACROSS), &self.axes[1]);
        }
        let codes = Tensor::new(&[ACROSS * ACROSS, self.centre.len()], codes)?;
        grid(model.schema(), model.decode(&codes.cast())?.to_vec(), ACROSS)
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// `y += scale · x`.
fn add(y: &mut [f64], scale: f64, x: &[f64]) {
    y.iter_mut().zip(x).for_each(|(y, x)| *y += scale * x);
}
