//! Running an algorithm on each matrix of a batch, and saying which one it failed on.

use std::array::from_fn;
use std::sync::{Mutex, PoisonError};

use super::number::{Number, PACK, Pack};
use super::view::{View, ViewMut};
use crate::kernel::walk::Walk;
use crate::kernel::{Shape, broadcast_shapes, scratch, unravel};
use crate::shape::{mismatch, strides};
use crate::threads::{grain, parallel_chunks};
use crate::{Error, ErrorKind, Float, Result, Tensor};

/// What is wrong with a matrix.
pub(super) enum Fault {
    /// An element's place, its value and that of its mirror image.
    Asymmetric([usize; 2], [f64; 2]),
    /// A pivot's place and value.
    Indefinite(usize, f64),
    Singular(usize, f64),
    OutOfMemory(Error),
}

pub(super) type Outcome = Result<(), Fault>;

/// Fills a matrix from a square one, and perhaps from a second with as many rows.
type Algorithm<'a, N, const K: usize> =
    &'a (dyn Fn([View<'_, N>; K], ViewMut<'_, N>) -> Outcome + Sync);

/// Inputs whose shapes fit together.
struct Batch<'a, const K: usize> {
    /// The leading axes of the first input, and those to which all broadcast.
    own: &'a [usize],
    shape: Shape,
    sizes: [[usize; 2]; K],
    /// For each input, which of its matrices serves each problem.
    walks: [Walk; K],
}

impl<'a, const K: usize> Batch<'a, K> {
    #[track_caller]
    fn new(shapes: [&'a [usize]; K]) -> Result<Self> {
        let (first, last) = (shapes[0], shapes[K - 1]);
        let Some((own, &[n, _])) = first.split_last_chunk().filter(|(_, [m, n])| m == n) else {
            return Err(mismatch(format!(
                "shape {first:?}; expected square matrices in the last two axes"
            )));
        };
        let misfit = |expected: &str| format!("shapes {first:?} and {last:?}; expected {expected}");
        let Some((other, &size)) = last.split_last_chunk().filter(|(_, [m, _])| *m == n) else {
            return Err(mismatch(misfit("as many rows in each")));
        };
        let shape = match broadcast_shapes(own, other) {
            Err(error) if error.kind() == ErrorKind::Shape => {
                return Err(mismatch(misfit("leading axes that broadcast together")));
            }
            shape => shape?,
        };
        let walks = from_fn(|k| Walk::new(&shape, &strides([own, other][k])));
        Ok(Self { own, sizes: from_fn(|k| [[n, n], size][k]), walks, shape })
    }

    #[cold]
    #[track_caller]
    fn error<T: Float>(&self, problem: usize, fault: Fault) -> Error {
        let matrix = match self.own {
            [] => "the matrix".into(),
            own => format!("matrix {:?}", unravel(self.walks[0].offset(problem), own)),
        };
        let number = |x: f64| format!("{:?}", T::from_f64(x)).trim_end_matches(".0").to_owned();
        // A pivot's last digits are rounding.
        let rounded = |x: f64| number(format!("{x:.3e}").parse().unwrap_or(x));
        let message = match fault {
            Fault::OutOfMemory(error) => return error,
            Fault::Asymmetric([i, j], pair) => {
                let [above, below] = pair.map(number);
                format!(
                    "{matrix} is not symmetric: [{i}, {j}] = {above} and [{j}, {i}] = {below}; \
                     expected them equal. If their mean is meant, pass `0.5 * (a + a.transpose())`"
                )
            }
            Fault::Indefinite(i, pivot) | Fault::Singular(i, pivot) if !pivot.is_finite() => {
                format!("{matrix} has pivot {i} = {}; expected finite elements", number(pivot))
            }
            Fault::Indefinite(i, pivot) => format!(
                "{matrix} is not positive definite: pivot {i} = {}; expected it above 0 by more than \
                 rounding. If rounding is the cause, add a small number to the diagonal",
                rounded(pivot)
            ),
            Fault::Singular(i, pivot) => format!(
                "{matrix} is singular: pivot {i} = {}; expected it away from 0 by more than rounding",
                rounded(pivot)
            ),
        };
        Error::new(ErrorKind::Domain, message)
    }
}

/// Runs an `algorithm` on each problem. Its result has this `size`, or else that of the last input.
#[track_caller]
pub(super) fn each<T: Float, const K: usize>(
    x: [&Tensor<T>; K],
    size: Option<[usize; 2]>,
    algorithm: Algorithm<'_, T, K>,
) -> Result<Tensor<T>> {
    let batch = Batch::new(x.map(Tensor::shape))?;
    let (size, [n, columns]) = (size.unwrap_or(batch.sizes[K - 1]), batch.sizes[K - 1]);
    let mut out = scratch(&batch.shape.iter().copied().chain(size).collect::<Shape>())?;
    let (len, count) = (size[0] * size[1], batch.shape.iter().product());
    let problems = grain(count, 50.0 + 0.3 * n as f32 * n as f32 * columns as f32);
    let first_fault = Mutex::new(None::<(usize, Fault)>);
    parallel_chunks(out.as_mut_slice(), problems * len, &|task, out| {
        for (problem, out) in (task * problems..).zip(out.chunks_mut(len)) {
            let input = |k: usize| {
                let len = batch.sizes[k][0] * batch.sizes[k][1];
                let start = batch.walks[k].offset(problem) * len;
                View::new(&x[k].as_slice()[start..][..len], batch.sizes[k])
            };
            if let Err(fault) = algorithm(from_fn(input), ViewMut::new(out, size)) {
                let mut first = first_fault.lock().unwrap_or_else(PoisonError::into_inner);
                if first.as_ref().is_none_or(|&(earlier, _)| problem < earlier) {
                    *first = Some((problem, fault));
                }
                return;
            }
        }
    });
    match first_fault.into_inner().unwrap_or_else(PoisonError::into_inner) {
        Some((problem, fault)) => Err(batch.error::<T>(problem, fault)),
        None => Ok(out),
    }
}

/// As [`each`], for inputs that all end in the same axis of lanes, a pack of which run at once.
/// An error gives the numbers of a pack's first lane, which need not be the one at fault.
#[track_caller]
pub(super) fn each_in_lanes<T: Float, const K: usize>(
    x: [&Tensor<T>; K],
    algorithm: Algorithm<'_, Pack<T>, K>,
) -> Result<Tensor<T>> {
    let batch = Batch::new(x.map(|x| &x.shape()[..x.shape().len() - 1]))?;
    let (size, lanes) = (batch.sizes[K - 1], x[0].shape()[x[0].shape().len() - 1]);
    let shape: Shape = batch.shape.iter().copied().chain(size).chain([lanes]).collect();
    let (mut out, len) = (scratch(&shape)?, size[0] * size[1]);
    let mut inputs = batch.sizes.map(|[rows, columns]| Vec::with_capacity(rows * columns));
    let mut result = vec![Pack::of(0.0); len];
    for (problem, out) in out.as_mut_slice().chunks_mut((len * lanes).max(1)).enumerate() {
        for first in (0..lanes).step_by(PACK) {
            for (k, packs) in inputs.iter_mut().enumerate() {
                let len = batch.sizes[k][0] * batch.sizes[k][1] * lanes;
                let matrix = &x[k].as_slice()[batch.walks[k].offset(problem) * len..][..len];
                packs.clear();
                packs.extend(matrix.chunks_exact(lanes).map(|element| pack(&element[first..])));
            }
            let views = from_fn(|k| View::new(&inputs[k], batch.sizes[k]));
            if let Err(fault) = algorithm(views, ViewMut::new(&mut result, size)) {
                return Err(batch.error::<T>(problem, fault));
            }
            for (element, pack) in out.chunks_exact_mut(lanes).zip(&result) {
                match element[first..].first_chunk_mut() {
                    Some(whole) => *whole = pack.0,
                    None => element[first..].copy_from_slice(&pack.0[..lanes - first]),
                }
            }
        }
    }
    Ok(out)
}

/// The first lanes. If there are too few, the last is repeated, so that the spare ones fail only if it does.
#[inline(always)]
fn pack<T: Float>(lanes: &[T]) -> Pack<T> {
    Pack(match lanes.first_chunk() {
        Some(&whole) => whole,
        None => from_fn(|lane| lanes[lane.min(lanes.len() - 1)]),
    })
}
