//! Looking up a table by indices that are on the tape.

use stochgrad_tensor::kernel::{self, Shape};
use stochgrad_tensor::{Float, Result, Tensor};

use crate::graph::{Axes, Smoothness};
use crate::tape::{Axis, Op, Range, Var};

/// A look-up is smooth in the values, and jumps with the index.
fn smoothness(input: usize) -> Smoothness {
    [Smoothness::Smooth, Smoothness::Jump][input]
}

pub(super) struct Pick {
    axis: usize,
}

impl Op for Pick {
    fn name(&self) -> &str {
        "gather"
    }

    fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
        kernel::pick(x[0], self.axis, x[1])
    }

    fn derivative<'t>(&self, _: usize, x: &[Var<'t>], _: Var<'t>, g: Var<'t>) -> Result<Var<'t>> {
        Ok(g.apply(Scatter { axis: self.axis, table: x[0].dims() }, &x[1..]))
    }

    fn smoothness(&self, input: usize) -> Smoothness {
        smoothness(input)
    }

    fn axes(&self, input: usize, shapes: &[&[usize]]) -> Axes {
        let rank = shapes[0].len();
        let added = shapes[1].len().saturating_sub(rank - 1);
        match input {
            0 => Axes::new(
                (0..rank).map(|a| (a != self.axis).then(|| a + added - usize::from(a > self.axis))),
            ),
            _ => Axes::elementwise(),
        }
    }

    fn is_linear(&self, varying: &[bool]) -> bool {
        !varying[1]
    }

    fn range(&self) -> Range {
        Range::Copies
    }
}

/// The transpose of [`Pick`]: adds each value to the place in the table that it came from.
struct Scatter {
    axis: usize,
    table: Shape,
}

impl Op for Scatter {
    fn name(&self) -> &str {
        "scatter"
    }

    fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
        kernel::scatter(x[0], self.axis, x[1], &self.table)
    }

    fn derivative<'t>(&self, _: usize, x: &[Var<'t>], _: Var<'t>, g: Var<'t>) -> Result<Var<'t>> {
        Ok(pick(g, self.axis, x[1]))
    }

    fn smoothness(&self, input: usize) -> Smoothness {
        smoothness(input)
    }

    fn is_linear(&self, varying: &[bool]) -> bool {
        !varying[1]
    }
}

impl<T> Var<'_, T> {
    /// Looks up whole slices, as NumPy's `take` does: `axis` is replaced by the axes of `index`. For a
    /// vector, `table.gather(0, k)` is `table[k]`. It jumps with `index`.
    #[track_caller]
    pub fn gather(self, axis: impl Axis, index: Self) -> Self {
        self.with_axis("gather", axis.signed(), |table, axis| {
            let (mut wide_table, mut wide_index) = (table.dims(), index.dims());
            let after = wide_table.len() - axis - 1;
            wide_table.insert_many(axis + 1, wide_index.iter().map(|_| 1));
            wide_index.extend((0..after).map(|_| 1));
            pick(table.reshape(&wide_table), axis, index.plain().reshape(&wide_index))
        })
    }

    /// Looks up one element of each line along `axis`: `x.pick(1, k)[i]` is `x[i, k[i]]`. The other
    /// axes broadcast against `index`, with which it jumps.
    #[track_caller]
    pub fn pick(self, axis: impl Axis, index: Self) -> Self {
        self.with_axis("pick", axis.signed(), |table, axis| pick(table, axis, index.plain()))
    }
}

fn pick<'t>(table: Var<'t>, axis: usize, index: Var<'t>) -> Var<'t> {
    table.apply(Pick { axis }, &[index])
}
