//! Factorisations and solves, for batches of matrices.
//!
//! Each algorithm halves its matrix until the parts are small, so nearly all its work is in matrix
//! products. Those can add but not subtract. So what is still to be solved is kept negated, and the
//! one solve that all share, [`substitute`](triangular::substitute), gives `-T⁻¹ B`.

mod batch;
mod cholesky;
mod lu;
mod number;
mod triangular;
mod view;

use self::batch::{each, each_in_lanes};
use super::Shape;
use super::arrange::permute;
use super::matmul::Element;
use crate::{Result, Tensor};

/// The most rows of a matrix that is not halved.
const SMALL: usize = 16;

/// Where a larger matrix is halved: near its middle, and at a whole number of vectors.
fn half(n: usize) -> usize {
    (n / 2).next_multiple_of(8)
}

/// Which axes of a tensor hold its matrices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// The last two.
    Plain,
    /// The two before the last, along which lie separate problems.
    Lanes,
}

/// Which elements of a square matrix count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// Those on and below the diagonal.
    Lower,
    /// Those on and above it.
    Upper,
    /// All. A solve with such a matrix takes no lanes.
    Full,
}

/// The left side of `A X = B`, or of `Aᵀ X = B`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct System {
    /// That of `A`.
    pub form: Form,
    /// Whether it is `Aᵀ`.
    pub transposed: bool,
}

#[track_caller]
pub(super) fn cholesky<T: Element>(a: &Tensor<T>, layout: Layout) -> Result<Tensor<T>> {
    match layout {
        Layout::Plain => each([a], None, &cholesky::factor),
        Layout::Lanes => each_in_lanes([a], &cholesky::factor),
    }
}

#[track_caller]
pub(super) fn cholesky_adjoint<T: Element>(
    l: &Tensor<T>,
    g: &Tensor<T>,
    layout: Layout,
) -> Result<Tensor<T>> {
    match layout {
        Layout::Plain => each([l, g], None, &cholesky::adjoint),
        Layout::Lanes => each_in_lanes([l, g], &cholesky::adjoint),
    }
}

#[track_caller]
pub(super) fn solve<T: Element>(
    a: &Tensor<T>,
    b: &Tensor<T>,
    system: System,
    layout: Layout,
) -> Result<Tensor<T>> {
    match (layout, a.shape(), b.shape()) {
        (Layout::Lanes, ..) => each_in_lanes([a, b], &|x, out| triangular::solve(system, x, out)),
        // One matrix that serves a whole batch is factored once, with all the columns side by side.
        (_, &[n, _], &[ref batch @ .., rows, _]) if !batch.is_empty() && rows == n && n > 0 => {
            let mut axes: Shape = (0..batch.len() + 2).collect();
            axes.swap(0, batch.len());
            let columns = permute(b, &axes)?;
            let shape = Shape::from_slice(columns.shape());
            let solved = solve(a, &columns.reshape(&[n, b.len() / n])?, system, layout)?;
            permute(&solved.reshape(&shape)?, &axes)
        }
        _ if system.form == Form::Full => each([a, b], None, &|x, out| lu::solve(system, x, out)),
        _ => each([a, b], None, &|x, out| triangular::solve(system, x, out)),
    }
}

#[track_caller]
pub(super) fn logdet<T: Element>(a: &Tensor<T>) -> Result<Tensor<T>> {
    let found = each([a], Some([1, 1]), &lu::logdet)?;
    found.reshape(&a.shape()[..a.shape().len() - 2])
}
