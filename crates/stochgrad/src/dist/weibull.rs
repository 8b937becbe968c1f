//! The Weibull distribution.

use super::Dist;
use super::gumbel::{self, EULER};
use super::location_scale::{SCALE, path_through};
use crate::graph::{Domain, Parameter};
use crate::tape::{Distribution, Draw, Link, Noise, Operand, Support, Var};

/// The Weibull distribution, with `P(X > x) = exp(-(x / scale)ˢʰᵃᵖᵉ)`.
///
/// It is drawn in log space, where it is a mirrored Gumbel, and is pathwise to any order.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Weibull;

impl Weibull {
    /// Both are positive and finite.
    #[track_caller]
    pub fn new<'t, T>(
        scale: impl Into<Operand<'t, T>>,
        shape: impl Into<Operand<'t, T>>,
    ) -> Dist<'t, T> {
        Dist::new(&Self, &[scale.into(), shape.into()])
    }
}

/// `ln E[(x / scale)ⁿ]`.
fn log_moment(n: f64, shape: Var<'_>) -> Var<'_> {
    (1.0 + n / shape).lgamma()
}

impl Distribution for Weibull {
    fn name(&self) -> &'static str {
        "Weibull"
    }

    fn parameters(&self) -> &[Parameter] {
        const { &[SCALE, Parameter::new("shape", Domain::Positive)] }
    }

    fn support<'t>(&self, _: &[Var<'t>]) -> Support<'t> {
        Support::positive()
    }

    fn link(&self) -> Option<Link> {
        Some(Link::Exp)
    }

    fn draw<'t>(&self, p: &[Var<'t>], noise: &Noise<'t>) -> Draw<'t> {
        Draw::path(p[0].ln() - gumbel::standard(noise) / p[1])
    }

    fn path_through<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Draw<'t>> {
        Some(path_through(p[0].ln(), 1.0 / p[1], x))
    }

    fn log_prob<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Var<'t> {
        let w = x.ln() - p[0].ln();
        p[1].ln() - p[0].ln() + (p[1] - 1.0).times(w) - (p[1] * w).exp()
    }

    fn logit_cdf<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Var<'t>> {
        Some((p[1] * (x.ln() - p[0].ln())).hazard_odds())
    }

    fn quantile<'t>(&self, p: &[Var<'t>], logit: Var<'t>) -> Option<Var<'t>> {
        Some(p[0].ln() + logit.log_hazard() / p[1])
    }

    fn mode<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(p[0] * (1.0 - 1.0 / p[1]).relu().pow(1.0 / p[1]))
    }

    fn mean<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(p[0] * log_moment(1.0, p[1]).exp())
    }

    fn variance<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(self.mean(p)?.square() * (log_moment(2.0, p[1]) - 2.0 * log_moment(1.0, p[1])).expm1())
    }

    fn entropy<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(EULER * (1.0 - 1.0 / p[1]) + p[0].ln() - p[1].ln() + 1.0)
    }

    fn kl<'t>(&self, q: &[Var<'t>], other: &dyn Distribution, p: &[Var<'t>]) -> Option<Var<'t>> {
        other.downcast::<Self>()?;
        // `-ln x` is a Gumbel, with location `-ln scale` and scale `1 / shape`.
        Some(gumbel::divergence(p[1] * (p[0].ln() - q[0].ln()), p[1], q[1]))
    }
}
