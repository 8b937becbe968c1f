//! Convolutions in two dimensions, and how they are shared among threads.
//!
//! One sum ties an image `x`, a weight `w` and features `y` together:
//!
//! ```text
//! Σ x[n, c, stride · place + tap - padding] w[k, c, tap] y[n, k, place]
//! ```
//!
//! Its gradient in `y` is the convolution, that in `x` the transposed convolution, and that in `w`
//! the adjoint of the weight of either. So one kernel finds any of the three from the other two.

mod bands;
mod geometry;
mod product;
mod terms;

use std::sync::OnceLock;

use self::bands::Parts;
pub use self::geometry::{Geometry, Role};
use self::product::Convolution;
pub use self::terms::Terms;
pub(super) use self::terms::convolve_lanes;
use super::matmul::{Element, ROWS};
use super::{Shape, scratch, vectorized};
use crate::shape::mismatch;
use crate::threads::{parallel_chunks, threads};
use crate::{Float, Result, Tensor};

/// The fewest multiply-adds that are worth handing to another thread.
const TASK: usize = 150_000;
/// The most partial sums of a weight, and the most elements in all of them.
const MOST_PARTIALS: usize = 16;
const PARTIAL_ELEMENTS: usize = 1 << 21;

#[track_caller]
pub(super) fn convolve<T: Element>(
    geometry: &Geometry,
    wanted: Role,
    given: [&Tensor<T>; 2],
) -> Result<Tensor<T>> {
    let (shape, images) = fit(geometry, wanted, given, &[])?;
    if given.iter().any(|x| x.is_empty()) {
        return Tensor::zeros(&shape);
    }
    let mut out = scratch(&shape)?;
    // The wider of the two fills the vectors better.
    let features_first = wanted == Role::Image
        || (wanted == Role::Weight && geometry.filters < geometry.channels.min(16));
    let [a, b] = if features_first { [1, 0] } else { [0, 1] };
    let parts = Parts { out: wanted, a: wanted.others()[a], b: wanted.others()[b] };
    let job = Job { geometry, parts, a: given[a].as_slice(), b: given[b].as_slice(), images };
    match wanted {
        Role::Weight => job.over_all_images(out.as_mut_slice())?,
        _ => job.image_by_image(out.as_mut_slice())?,
    }
    Ok(out)
}

/// The shape of the `wanted` tensor and the number of images, if those that are `given` fit the geometry.
/// Each of the three ends in the axes `last`.
#[track_caller]
fn fit<T: Float>(
    geometry: &Geometry,
    wanted: Role,
    given: [&Tensor<T>; 2],
    last: &[usize],
) -> Result<(Shape, usize)> {
    let batched = given[usize::from(wanted == Role::Image)].shape();
    let batch = &batched[..batched.len().saturating_sub(3 + last.len())];
    let shape_of =
        |role| geometry.shape(role, batch).iter().chain(last).copied().collect::<Shape>();
    for (role, x) in wanted.others().into_iter().zip(given) {
        let (shape, expected) = (x.shape(), shape_of(role));
        if *shape != *expected {
            return Err(mismatch(format!("an input of shape {shape:?}; expected {expected:?}")));
        }
    }
    Ok((shape_of(wanted), batch.iter().product()))
}

struct Job<'a, T> {
    geometry: &'a Geometry,
    parts: Parts,
    a: &'a [T],
    b: &'a [T],
    images: usize,
}

impl<T: Element> Job<'_, T> {
    /// How many images make a product. Small ones go together, so that their corners fill a tile.
    fn group(&self) -> usize {
        match self.geometry.plane(Role::Features) {
            places @ ..=256 => self.images.min(ROWS * 48_usize.div_ceil(places)),
            _ => 1,
        }
    }

    /// The part of a tensor of the whole batch that belongs to `count` images, or to those that are left.
    fn images_of<'x>(&self, x: &'x [T], first: usize, count: usize) -> &'x [T] {
        let size = x.len() / self.images;
        &x[first * size..self.images.min(first + count) * size]
    }

    /// The image or the features.
    fn image_by_image(&self, out: &mut [T]) -> Result<()> {
        let (convolution, group) = (Convolution::new(self.geometry, self.parts), self.group());
        let (weight, is_thin) = (convolution.pack(self.b)?, convolution.is_thin());
        let chunk = out.len() / self.images * group;
        self.share(out, chunk, &|i, out, tasks| {
            let (a, mut room) = (self.images_of(self.a, i * group, group), scratch(&[out.len()])?);
            match is_thin {
                true => convolution.multiply_thin(a, weight.as_slice(), room.as_mut_slice())?,
                false => {
                    convolution.multiply(a, weight.as_slice(), room.as_mut_slice(), false, tasks)
                }
            }
            convolution.unpack(room.as_slice(), out);
            Ok(())
        })
    }

    /// The weight, from partial sums over some images each. The shapes alone decide which.
    fn over_all_images(&self, out: &mut [T]) -> Result<()> {
        let padded = self.padded();
        let convolution = Convolution::new(padded.as_ref().unwrap_or(self.geometry), self.parts);
        let most = (PARTIAL_ELEMENTS / out.len()).clamp(1, MOST_PARTIALS);
        let each = self.images.div_ceil(most).max(self.group());
        let (count, group) = (self.images.div_ceil(each), each.div_ceil(each / self.group()));
        let mut partials = scratch(&[count, out.len()])?;
        self.share(partials.as_mut_slice(), out.len(), &|i, sums, tasks| {
            let (start, end) = (i * each, self.images.min((i + 1) * each));
            for first in (start..end).step_by(group) {
                let [a, b] =
                    [self.a, self.b].map(|x| self.images_of(x, first, group.min(end - first)));
                let copy = padded.map(|padded| self.pad(a, &padded)).transpose()?;
                let (a, b) = (copy.as_ref().map_or(a, Tensor::as_slice), convolution.pack(b)?);
                convolution.multiply(a, b.as_slice(), sums, first > start, tasks);
            }
            Ok(())
        })?;
        let (total, rest) = partials.as_mut_slice().split_at_mut(out.len());
        for partial in rest.chunks(out.len()) {
            vectorized(
                #[inline(always)]
                || total.iter_mut().zip(partial).for_each(|(total, &x)| *total += x),
            );
        }
        convolution.unpack(total, out);
        Ok(())
    }

    /// Taps that meet the padding at different places share no tile, so with few channels most of a
    /// tile's rows would be idle. It is then quicker to copy the images with their zeros: this is the
    /// geometry of those copies.
    fn padded(&self) -> Option<Geometry> {
        let (own, padded) = (self.geometry, self.geometry.padded());
        let [height, width] = padded.directions.map(|d| d.lengths[Role::Image as usize]);
        let is_thin = self.parts.a == Role::Image && own.channels < 2 * ROWS;
        let is_cheap = height.saturating_mul(width) <= 2 * own.plane(Role::Image);
        (is_thin && is_cheap && padded != *own).then_some(padded)
    }

    fn pad(&self, images: &[T], padded: &Geometry) -> Result<Tensor<T>> {
        let ([down, across], plane) = (self.geometry.directions, self.geometry.plane(Role::Image));
        let [width, stride] =
            [across, padded.directions[1]].map(|d| d.lengths[Role::Image as usize]);
        let mut copy = Tensor::zeros(&[images.len() / plane, padded.plane(Role::Image)])?;
        let planes = copy.as_mut_slice().chunks_mut(padded.plane(Role::Image));
        for (from, to) in images.chunks(plane).zip(planes) {
            let rows = to[down.padding * stride + across.padding..].chunks_mut(stride);
            from.chunks(width).zip(rows).for_each(|(from, to)| to[..width].copy_from_slice(from));
        }
        Ok(copy)
    }

    /// Calls `work(i, the i-th chunk of out, tasks)` for each chunk. Many chunks run side by side. A
    /// few large ones run in turn, each in several tasks.
    fn share(&self, out: &mut [T], chunk: usize, work: Work<'_, T>) -> Result<()> {
        let total = self.geometry.multiplications(self.images);
        let (worthwhile, chunks, threads) = (total / TASK, out.len().div_ceil(chunk), threads());
        if worthwhile < 2
            || threads == 1
            || (chunks < 2 * threads && worthwhile >= 4 * threads * chunks)
        {
            let tasks = if worthwhile < 2 || threads == 1 { 1 } else { 4 * threads };
            return out.chunks_mut(chunk).enumerate().try_for_each(|(i, out)| work(i, out, tasks));
        }
        let failure = OnceLock::new();
        parallel_chunks(out, chunk, &|i, out| {
            _ = work(i, out, 1).map_err(|error| failure.set(error))
        });
        failure.into_inner().map_or(Ok(()), Err)
    }
}

type Work<'a, T> = &'a (dyn Fn(usize, &mut [T], usize) -> Result<()> + Sync);
