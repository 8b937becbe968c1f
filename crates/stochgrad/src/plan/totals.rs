//! Sums that a fused run takes while each block is at hand, so that their terms need not be stored.
//!
//! Each part of the run adds into `f64` tallies of its own. The shape alone decides the parts, so no
//! sum depends on the number of threads.

use stochgrad_tensor::kernel::{self, Shape};
use stochgrad_tensor::{Float, Result};

use super::program::{Action, Id, Program};
use crate::graph::Value;

/// Over shorter rows, the sum's own kernel is quicker.
const SHORTEST_ROW: usize = 32;

/// A sum over one axis of its input, which is seen as a matrix.
pub(super) struct Total {
    pub id: Id,
    shape: Shape,
    row: usize,
    /// Whether there is a sum for each row, or else for each column.
    by_row: bool,
}

impl Total {
    /// The instruction `id`, if it is such a sum.
    pub fn of(program: &Program, id: Id) -> Option<Self> {
        let sum = &program[id];
        let from =
            &program[*sum.inputs.first().filter(|_| matches!(sum.action, Action::Sum))?].shape;
        let kept = std::iter::repeat_n(&1, from.len() - sum.shape.len()).chain(&sum.shape);
        let axes = from.iter().zip(kept).filter(|&(&length, _)| length != 1);
        let mut are_kept: Vec<bool> = axes.map(|(length, kept)| length == kept).collect();
        are_kept.dedup();
        let [len, sums] = [from, &sum.shape].map(|shape| shape.iter().product::<usize>());
        let (row, by_row) = match are_kept[..] {
            _ if len == 0 => return None,
            [true, false] => (len / sums, true),
            [false, true] if len / sums >= SHORTEST_ROW => (sums, false),
            _ => return None,
        };
        (row >= SHORTEST_ROW).then(|| Self { id, shape: sum.shape.clone(), row, by_row })
    }

    /// The length of a part must be a multiple of this.
    pub fn unit(&self) -> usize {
        if self.by_row { self.row } else { 1 }
    }

    /// How many tallies a part of this length needs.
    pub fn tallies(&self, part: usize) -> usize {
        if self.by_row { part / self.row } else { self.row }
    }

    /// Adds the elements `x`, which start at flat index `first`, and at `offset` in their part.
    pub fn add<T: Float>(&self, tallies: &mut [f64], first: usize, offset: usize, x: &[T]) {
        let column = first % self.row;
        let (head, rest) = x.split_at(x.len().min(self.row - column));
        let pieces = [(column, head)].into_iter().chain(rest.chunks(self.row).map(|row| (0, row)));
        if self.by_row {
            for (tally, (_, piece)) in tallies[offset / self.row..].iter_mut().zip(pieces) {
                *tally += kernel::sum(piece);
            }
            return;
        }
        for (column, piece) in pieces {
            let pairs = tallies[column..].iter_mut().zip(piece);
            kernel::vectorized(
                #[inline(always)]
                || pairs.for_each(|(tally, x)| *tally += x.to_f64()),
            );
        }
    }

    /// The sum, from the tallies of each part.
    pub fn finish<'a, T: Float>(
        &self,
        parts: impl Iterator<Item = &'a mut [f64]>,
    ) -> Result<Value> {
        let mut sum = kernel::scratch::<T>(&self.shape)?;
        let mut out = sum.as_mut_slice().iter_mut();
        let mut write = |tallies: &mut [f64]| {
            tallies.iter().zip(&mut out).for_each(|(&tally, out)| *out = T::from_f64(tally));
        };
        if self.by_row {
            parts.for_each(write);
        } else if let Some(tallies) = parts.reduce(|all, part| {
            all.iter_mut().zip(part).for_each(|(all, part)| *all += *part);
            all
        }) {
            write(tallies);
        }
        Ok(Value::of(sum))
    }
}
