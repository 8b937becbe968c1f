//! The multivariate normal distribution.

use super::Dist;
use super::classes::count;
use super::location_scale::LOC;
use super::normal::LN_SQRT_TAU;
use crate::graph::{Domain, Parameter};
use crate::tape::{Distribution, Draw, Noise, Operand, Support, Var};

/// The normal distribution of a vector, with mean `loc` and covariance `L Lᵀ`.
///
/// A draw is `loc + L eps`, pathwise to any order. The zeros above the diagonal of `L` get no
/// gradient, so an optimiser leaves them alone.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct MultivariateNormal;

impl MultivariateNormal {
    /// `loc` has shape `[.., n]`. The Cholesky factor `L` has shape `[.., n, n]`, and is lower
    /// triangular with a positive diagonal.
    #[track_caller]
    pub fn new<'t, T>(
        loc: impl Into<Operand<'t, T>>,
        cholesky: impl Into<Operand<'t, T>>,
    ) -> Dist<'t, T> {
        Dist::new(&Self, &[loc.into(), cholesky.into()])
    }

    /// [`new`](Self::new), with the [`cholesky`](Var::cholesky) factor of a covariance `matrix` of shape
    /// `[.., n, n]`. A scalar `loc` serves every element.
    #[track_caller]
    pub fn covariance<'t, T>(loc: impl Into<Operand<'t, T>>, matrix: Var<'t, T>) -> Dist<'t, T> {
        let loc = matrix.core.own(loc.into());
        let loc = if loc.rank() == 0 { loc.broadcast(&[count(matrix.plain())]) } else { loc };
        Self::new(loc.typed(), matrix.cholesky())
    }
}

/// `L v`. One `L` that serves a whole batch takes one matrix product, and no copy for each vector.
fn multiply<'t>(l: Var<'t>, v: Var<'t>) -> Var<'t> {
    if l.rank() == 2 && v.rank() > 1 {
        return v.matmul_transposed(l.tril(0));
    }
    (l.tril(0) * v.unsqueeze(-2)).sum_axis(-1)
}

/// `L⁻¹ v`.
fn solve<'t>(l: Var<'t>, v: Var<'t>) -> Var<'t> {
    l.solve_lower(v.unsqueeze(-1)).squeeze(-1)
}

/// `ln det L`.
fn log_determinant(l: Var<'_>) -> Var<'_> {
    l.diagonal().ln().sum_axis(-1)
}

fn half_square(v: Var<'_>) -> Var<'_> {
    0.5 * v.square().sum_axis(-1)
}

impl Distribution for MultivariateNormal {
    fn name(&self) -> &'static str {
        "MultivariateNormal"
    }

    fn parameters(&self) -> &[Parameter] {
        const { &[LOC.vector(), Parameter::new("cholesky", Domain::Cholesky)] }
    }

    fn event_rank(&self) -> usize {
        1
    }

    fn support<'t>(&self, _: &[Var<'t>]) -> Support<'t> {
        Support::real()
    }

    fn draw<'t>(&self, p: &[Var<'t>], noise: &Noise<'t>) -> Draw<'t> {
        Draw::path(p[0] + multiply(p[1], noise.normal()))
    }

    fn path_through<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Draw<'t>> {
        Some(Draw::path(p[0] + multiply(p[1], solve(p[1], x - p[0]).stop_gradient())))
    }

    fn log_prob<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Var<'t> {
        -half_square(solve(p[1], x - p[0]))
            - (log_determinant(p[1]) + count(p[0]) as f64 * LN_SQRT_TAU)
    }

    fn mode<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(p[0])
    }

    fn mean<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(p[0])
    }

    fn variance<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(p[1].tril(0).square().sum_axis(-1))
    }

    fn entropy<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(log_determinant(p[1]) + count(p[0]) as f64 * (0.5 + LN_SQRT_TAU))
    }

    fn kl<'t>(&self, q: &[Var<'t>], other: &dyn Distribution, p: &[Var<'t>]) -> Option<Var<'t>> {
        other.downcast::<Self>()?;
        let columns = p[1].solve_lower(q[1].tril(0)).transpose();
        let spread = (half_square(columns) - 0.5).sum_axis(-1) + log_determinant(p[1])
            - log_determinant(q[1]);
        Some(spread.nonnegative() + half_square(solve(p[1], q[0] - p[0])))
    }
}
