//! Lower-triangular matrices in the last two axes, and vectors in the last one.

use stochgrad_tensor::{Float, Result, Tensor, kernel};

use super::classes::{count, indices};
use crate::graph::{Axes, Smoothness};
use crate::tape::{Facts, Op, Var};

/// `matrix` without what lies above its diagonal, which so gets no gradient.
pub(super) fn lower(matrix: Var<'_>) -> Var<'_> {
    let columns = indices(matrix);
    columns.unsqueeze(-1).ge(columns).times(matrix)
}

/// `L v`.
pub(super) fn multiply<'t>(l: Var<'t>, v: Var<'t>) -> Var<'t> {
    (lower(l) * v.unsqueeze(-2)).sum_axis(-1)
}

/// `ln det L`.
pub(super) fn log_determinant(l: Var<'_>) -> Var<'_> {
    l.pick(-1, indices(l)).ln().sum_axis(-1)
}

/// `L⁻¹ v`.
pub(super) fn solve<'t>(l: Var<'t>, v: Var<'t>) -> Var<'t> {
    let rows = l.dims();
    match kernel::broadcast_shapes(&rows[..rows.len().saturating_sub(1)], &v.dims()) {
        Ok(mut shape) => {
            let v = v.broadcast(&shape);
            shape.push(count(l));
            l.broadcast(&shape).apply(Solve { transposed: false }, &[v])
        }
        Err(error) => l.core.fail(error.on_line(l.core.line())),
    }
}

/// `L⁻¹ v`, or `L⁻ᵀ v`, by substitution. Both inputs have the same batch axes.
struct Solve {
    transposed: bool,
}

impl Op for Solve {
    fn name(&self) -> &str {
        "triangular solve"
    }

    fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
        let n = x[1].shape().last().map_or(1, |&n| n.max(1));
        let mut solved = x[1].to_vec();
        for (l, y) in x[0].as_slice().chunks(n * n).zip(solved.chunks_mut(n)) {
            for step in 0..n {
                let i = if self.transposed { n - 1 - step } else { step };
                let known = |sum, j: usize| sum + y[j] * l[i.max(j) * n + i.min(j)];
                let others = if self.transposed { i + 1..n } else { 0..i };
                y[i] = (y[i] - others.fold(T::ZERO, known)) / l[i * n + i];
            }
        }
        Tensor::new(x[1].shape(), solved)
    }

    fn derivative<'t>(
        &self,
        input: usize,
        x: &[Var<'t>],
        y: Var<'t>,
        g: Var<'t>,
    ) -> Result<Var<'t>> {
        let back = x[0].apply(Self { transposed: !self.transposed }, &[g]);
        let (rows, columns) = if self.transposed { (y, back) } else { (back, y) };
        Ok(if input == 1 { back } else { -lower(rows.unsqueeze(-1).times(columns.unsqueeze(-2))) })
    }

    fn smoothness(&self, _: usize) -> Smoothness {
        Smoothness::Smooth
    }

    fn axes(&self, input: usize, shapes: &[&[usize]]) -> Axes {
        let batch_rank = shapes[1].len() - 1;
        Axes::new((0..shapes[input].len()).map(|axis| (axis < batch_rank).then_some(axis)))
    }

    fn facts(&self) -> Facts {
        Facts::new().settings([self.transposed.into()]).never_fails()
    }
}
