//! Diagonals and triangles of the matrices in the last two axes.
//!
//! Each op knows its matrices by the axis of their rows, so a plan's lanes may follow them. The zeros
//! that an op fills in are its second input: all its elements are then copies, which ranges and
//! boundary terms can follow.

use stochgrad_tensor::kernel::{self, Shape};
use stochgrad_tensor::{ErrorKind, Float, Result, Tensor};

use super::shape::{linear, without};
use crate::graph::{Axes, Smoothness};
use crate::tape::{Facts, MatrixRole, Op, Range, Var};

/// How many numbers make up an element of the matrices whose rows lie along `axis`: 1, but in lanes.
fn element_len(shape: &[usize], axis: usize) -> usize {
    shape[axis + 2..].iter().product()
}

struct Diagonal {
    axis: usize,
}

impl Op for Diagonal {
    linear!("diagonal", Range::Copies);

    fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
        let (shape, matrices) = (x[0].shape(), x[0].as_slice());
        let (n, len) = (shape[self.axis], element_len(shape, self.axis));
        let mut out = kernel::scratch(&without(shape, self.axis))?;
        let rows = matrices.chunks_exact((n * len).max(1)).zip((0..n).cycle());
        for (out, (row, i)) in out.as_mut_slice().chunks_exact_mut(len).zip(rows) {
            out.copy_from_slice(&row[i * len..][..len]);
        }
        Ok(out)
    }

    fn derivative<'t>(&self, _: usize, _: &[Var<'t>], _: Var<'t>, g: Var<'t>) -> Result<Var<'t>> {
        Ok(g.diag_embed())
    }

    fn axes(&self, _: usize, _: &[&[usize]]) -> Axes {
        Axes::without(self.axis + 1, self.axis + 2)
    }

    fn facts(&self) -> Facts {
        Facts { matrix: Some(MatrixRole::Diagonal), ..Facts::along([self.axis]) }
    }
}

struct DiagEmbed {
    axis: usize,
}

impl Op for DiagEmbed {
    linear!("diag_embed", Range::Copies);

    fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
        let (mut shape, n) = (Shape::from_slice(x[0].shape()), x[0].shape()[self.axis]);
        shape.insert(self.axis, n);
        let (mut out, len) =
            (Tensor::full(&shape, x[1].as_slice()[0])?, element_len(&shape, self.axis));
        let rows = out.as_mut_slice().chunks_exact_mut((n * len).max(1)).zip((0..n).cycle());
        for (element, (row, i)) in x[0].as_slice().chunks_exact(len).zip(rows) {
            row[i * len..][..len].copy_from_slice(element);
        }
        Ok(out)
    }

    fn derivative<'t>(
        &self,
        input: usize,
        x: &[Var<'t>],
        _: Var<'t>,
        g: Var<'t>,
    ) -> Result<Var<'t>> {
        Ok(if input == 0 { g.diagonal() } else { x[1].zeros() })
    }

    fn axes(&self, _: usize, _: &[&[usize]]) -> Axes {
        Axes::new((0..=self.axis).map(Some))
    }

    fn facts(&self) -> Facts {
        Facts { matrix: Some(MatrixRole::DiagonalFrom(0, [true; 2])), ..Facts::along([self.axis]) }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Lower,
    Upper,
}

/// Keeps the elements `[i, i + offset]`, and those on one `side` of them.
#[derive(Clone, Copy)]
struct Triangle {
    axis: usize,
    side: Side,
    offset: isize,
}

impl Op for Triangle {
    fn name(&self) -> &str {
        if self.side == Side::Lower { "tril" } else { "triu" }
    }

    fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
        let (shape, mut out) = (x[0].shape(), x[0].clone());
        let (columns, len) = (shape[self.axis + 1], element_len(shape, self.axis));
        let rows = out.as_mut_slice().chunks_exact_mut((columns * len).max(1));
        for (row, i) in rows.zip((0..shape[self.axis]).cycle()) {
            let place = |i: usize| i.saturating_add_signed(self.offset).min(columns) * len;
            let dropped = match self.side {
                Side::Lower => &mut row[place(i + 1)..],
                Side::Upper => &mut row[..place(i)],
            };
            dropped.fill(x[1].as_slice()[0]);
        }
        Ok(out)
    }

    fn derivative<'t>(
        &self,
        input: usize,
        x: &[Var<'t>],
        _: Var<'t>,
        g: Var<'t>,
    ) -> Result<Var<'t>> {
        Ok(if input == 0 { g.apply(*self, &[x[1]]) } else { x[1].zeros() })
    }

    fn smoothness(&self, _: usize) -> Smoothness {
        Smoothness::Smooth
    }

    fn axes(&self, _: usize, _: &[&[usize]]) -> Axes {
        Axes::elementwise()
    }

    fn is_linear(&self, _: &[bool]) -> bool {
        true
    }

    fn range(&self) -> Range {
        Range::Copies
    }

    fn facts(&self) -> Facts {
        let drops_diagonal =
            if self.side == Side::Lower { self.offset < 0 } else { self.offset > 0 };
        let settings = [self.axis, self.side as usize, self.offset.cast_unsigned()];
        let is_blank = match self.side {
            Side::Lower => [false, self.offset <= 0],
            Side::Upper => [self.offset >= 0, false],
        };
        let role = MatrixRole::DiagonalFrom(drops_diagonal.into(), is_blank);
        Facts { matrix: Some(role), ..Facts::along(settings) }
    }
}

impl<T> Var<'_, T> {
    /// The elements `[.., i, i]` of square matrices, along the last axis.
    #[track_caller]
    pub fn diagonal(self) -> Self {
        self.with_axis("diagonal", -2, diagonal)
    }

    /// The matrices that have the last axis on their diagonal, and 0 elsewhere.
    #[track_caller]
    pub fn diag_embed(self) -> Self {
        self.with_axis("diag_embed", -1, diag_embed)
    }

    /// The lower triangle, with 0 at `[.., i, j]` where `j > i + offset`. So `tril(0)` keeps the
    /// diagonal, and `tril(-1)` does not.
    #[track_caller]
    pub fn tril(self, offset: isize) -> Self {
        self.with_axis("tril", -2, |x, axis| {
            triangle(x, Triangle { axis, side: Side::Lower, offset })
        })
    }

    /// The upper triangle, with 0 at `[.., i, j]` where `j < i + offset`. So `triu(0)` keeps the
    /// diagonal, and `triu(1)` does not.
    #[track_caller]
    pub fn triu(self, offset: isize) -> Self {
        self.with_axis("triu", -2, |x, axis| {
            triangle(x, Triangle { axis, side: Side::Upper, offset })
        })
    }
}

fn diagonal(x: Var<'_>, axis: usize) -> Var<'_> {
    let shape = x.dims();
    if shape[axis] != shape[axis + 1] {
        let message =
            format!("diagonal: shape {shape:?}; expected square matrices in the last two axes");
        return x.core.refuse(ErrorKind::Shape, message);
    }
    x.apply(Diagonal { axis }, &[])
}

fn diag_embed(x: Var<'_>, axis: usize) -> Var<'_> {
    x.apply(DiagEmbed { axis }, &[x.core.number(0.0)])
}

fn triangle(x: Var<'_>, op: Triangle) -> Var<'_> {
    x.apply(op, &[x.core.number(0.0)])
}
