//! Sums. They accumulate in `f64`, in an order that the shape alone decides.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::{BLOCK, Shape, scratch, vectorized};
use crate::shape::check_broadcast;
use crate::threads::{grain, parallel, parallel_chunks};
use crate::{Float, Result, Tensor};

/// Enough running sums to hide the latency of vector addition.
const LANES: usize = 16;
/// How many columns are summed side by side.
const COLUMNS: usize = 256;
/// Rows of at most this many columns are never split between tasks.
const NARROW: usize = 64;
const NANOS_EACH: f32 = 0.1;

#[track_caller]
pub(super) fn sum_to<T: Float>(x: &Tensor<T>, shape: &[usize]) -> Result<Tensor<T>> {
    check_broadcast(shape, x.shape())?;
    if x.is_empty() {
        return Tensor::zeros(shape);
    }
    let mut target = Shape::from_elem(1, x.shape().len() - shape.len());
    target.extend_from_slice(shape);
    // Each pass sums away one run of neighbouring axes, from the inside out.
    let (mut sum, mut len, mut inner) = (x.clone(), 1, 1);
    for (&from, &to) in x.shape().iter().zip(&target).rev() {
        if to == 1 {
            len *= from;
        } else {
            sum = sum_middle(sum, len, inner)?;
            (len, inner) = (1, inner * to);
        }
    }
    sum_middle(sum, len, inner)?.reshape(shape)
}

/// The sum over the middle axis of `x`, seen as `[_, len, inner]`.
#[track_caller]
fn sum_middle<T: Float>(x: Tensor<T>, len: usize, inner: usize) -> Result<Tensor<T>> {
    if len == 1 {
        return Ok(x);
    }
    let x = x.as_slice();
    let count = x.len() / len;
    let mut out = scratch(&[count])?;
    let chunk = grain(count, NANOS_EACH * len as f32).next_multiple_of(inner.min(NARROW));
    parallel_chunks(out.as_mut_slice(), chunk, &|task, out| {
        vectorized(
            #[inline(always)]
            || match inner {
                1 => sum_rows(&x[task * chunk * len..], len, out),
                _ => sum_columns(x, len, inner, task * chunk, out),
            },
        );
    });
    Ok(out)
}

#[inline(always)]
fn sum_rows<T: Float>(x: &[T], len: usize, out: &mut [T]) {
    for (y, row) in out.iter_mut().zip(x.chunks_exact(len)) {
        *y = T::from_f64(sum_of(row, |x| x));
    }
}

/// Fills `out` with the sums over the middle axis, from flat index `first` on.
#[inline(always)]
fn sum_columns<T: Float>(x: &[T], len: usize, inner: usize, mut first: usize, mut out: &mut [T]) {
    let mut sums = [0.0; COLUMNS];
    while !out.is_empty() {
        let (matrix, column) = (first / inner, first % inner);
        let width = COLUMNS.min(inner - column).min(out.len());
        // Narrow rows are added several at a time, so that they fill the vectors.
        let stacked = if inner <= NARROW { (COLUMNS / inner).min(len.div_ceil(16)) } else { 1 };
        let sums = &mut sums[..width * stacked];
        for rows in x[matrix * len * inner..][..len * inner].chunks(inner * stacked) {
            for (sum, x) in sums.iter_mut().zip(&rows[column..]) {
                *sum += x.to_f64();
            }
        }
        for i in (width..sums.len()).rev() {
            sums[i - width] += std::mem::take(&mut sums[i]);
        }
        for (y, sum) in out.iter_mut().zip(sums) {
            *y = T::from_f64(std::mem::take(sum));
        }
        (first, out) = (first + width, &mut out[width..]);
    }
}

/// `Σ f(x)`.
#[inline(always)]
fn sum_of<T: Float>(x: &[T], f: impl Fn(f64) -> f64) -> f64 {
    let (groups, rest) = x.as_chunks::<LANES>();
    let mut total = 0.0;
    for block in groups.chunks(BLOCK) {
        let mut sums = [0.0; LANES];
        for group in block {
            for (sum, x) in sums.iter_mut().zip(group) {
                *sum += f(x.to_f64());
            }
        }
        total += sums.iter().sum::<f64>();
    }
    rest.iter().fold(total, |total, x| total + f(x.to_f64()))
}

pub(super) fn sum<T: Float>(x: &[T]) -> f64 {
    vectorized(
        #[inline(always)]
        || sum_of(x, |x| x),
    )
}

pub(super) fn sum_of_squares<T: Float>(x: &[T]) -> f64 {
    // The length alone decides the parts.
    let mut sums = [0.0; 16];
    let part = x.len().div_ceil(sums.len()).max(32 * BLOCK);
    let sums = &mut sums[..x.len().div_ceil(part)];
    parallel_chunks(sums, 1, &|task, sum| {
        let x = &x[task * part..x.len().min((task + 1) * part)];
        sum[0] = vectorized(
            #[inline(always)]
            || sum_of(x, |x| x * x),
        );
    });
    sums.iter().fold(0.0, |total, sum| total + sum)
}

pub(super) fn all_finite<T: Float>(x: &[T]) -> bool {
    let (chunk, all) = (grain(x.len(), NANOS_EACH / 2.0), AtomicBool::new(true));
    parallel(x.len().div_ceil(chunk), &|task| {
        let x = &x[task * chunk..x.len().min((task + 1) * chunk)];
        let finite = vectorized(
            #[inline(always)]
            || x.iter().fold(true, |all, x| all & x.is_finite()),
        );
        if !finite {
            all.store(false, Relaxed);
        }
    });
    all.into_inner()
}
