//! The uniform distribution.

use super::Dist;
use super::location_scale::path_through;
use crate::graph::{Alias, Domain, Parameter};
use crate::tape::{Distribution, Draw, Noise, Operand, Support, Var};

/// The uniform distribution from `low` to `high`, with density `1 / (high - low)`.
///
/// A draw is `low + (high - low) u`, pathwise to any order. Its support moves with its parameters,
/// so the score function cannot differentiate them.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Uniform;

impl Uniform {
    /// Both are finite, and `low` is below `high`.
    #[track_caller]
    pub fn new<'t, T>(
        low: impl Into<Operand<'t, T>>,
        high: impl Into<Operand<'t, T>>,
    ) -> Dist<'t, T> {
        Dist::new(&Self, &[low.into(), high.into()])
    }
}

fn width<'t>(p: &[Var<'t>]) -> Var<'t> {
    p[1] - p[0]
}

impl Distribution for Uniform {
    fn name(&self) -> &'static str {
        "Uniform"
    }

    fn parameters(&self) -> &[Parameter] {
        const { &[Parameter::new("low", Domain::Real), Parameter::new("high", Domain::Real)] }
    }

    fn validate(&self, p: &[Var<'_>]) {
        width(p).require("Uniform", "(high - low)", Domain::Positive);
    }

    fn support<'t>(&self, p: &[Var<'t>]) -> Support<'t> {
        Support::interval(p[0], p[1])
    }

    fn draw<'t>(&self, p: &[Var<'t>], noise: &Noise<'t>) -> Draw<'t> {
        Draw::path(noise.uniform().affine(p[0], width(p)))
    }

    fn path_through<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Draw<'t>> {
        Some(path_through(p[0], width(p), x))
    }

    fn log_prob<'t>(&self, p: &[Var<'t>], _: Var<'t>) -> Var<'t> {
        -width(p).ln()
    }

    fn logit_cdf<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Var<'t>> {
        Some((x - p[0]).ln() - (p[1] - x).ln())
    }

    fn quantile<'t>(&self, p: &[Var<'t>], logit: Var<'t>) -> Option<Var<'t>> {
        // From the nearer end, whose digits it then keeps.
        let is_low = logit.lt(0.0).alias(Alias::Hold);
        Some(is_low.either(p[0] + width(p) * logit.sigmoid(), p[1] - width(p) * (-logit).sigmoid()))
    }

    fn mode<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        self.mean(p)
    }

    fn mean<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(p[0] + 0.5 * width(p))
    }

    fn variance<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(width(p).square() / 12.0)
    }

    fn entropy<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(width(p).ln())
    }

    fn kl<'t>(&self, q: &[Var<'t>], other: &dyn Distribution, p: &[Var<'t>]) -> Option<Var<'t>> {
        other.downcast::<Self>()?;
        let overhangs = q[0].lt(p[0]) + q[1].gt(p[1]);
        Some(overhangs.select(f64::INFINITY, (width(p).ln() - width(q).ln()).nonnegative()))
    }
}
