//! The log-normal distribution.

use super::Dist;
use super::Normal;
use crate::graph::Parameter;
use crate::tape::{Distribution, Draw, Link, Noise, Operand, Support, Var};

/// The distribution of `exp(z)`, where `z` is normal with mean `loc` and standard deviation `scale`.
///
/// A draw is pathwise to any order, and its `ln` is `z` even where the draw rounds to 0 or overflows.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct LogNormal;

impl LogNormal {
    /// `loc` is finite, and `scale` is positive and finite.
    #[track_caller]
    pub fn new<'t, T>(
        loc: impl Into<Operand<'t, T>>,
        scale: impl Into<Operand<'t, T>>,
    ) -> Dist<'t, T> {
        Dist::new(&Self, &[loc.into(), scale.into()])
    }
}

impl Distribution for LogNormal {
    fn name(&self) -> &'static str {
        "LogNormal"
    }

    fn parameters(&self) -> &[Parameter] {
        Normal.parameters()
    }

    fn support<'t>(&self, _: &[Var<'t>]) -> Support<'t> {
        Support::positive()
    }

    fn link(&self) -> Option<Link> {
        Some(Link::Exp)
    }

    fn draw<'t>(&self, p: &[Var<'t>], noise: &Noise<'t>) -> Draw<'t> {
        Normal.draw(p, noise)
    }

    fn path_through<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Draw<'t>> {
        Normal.path_through(p, x)
    }

    fn log_prob<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Var<'t> {
        let z = x.ln();
        Normal.log_prob(p, z).stretched(z)
    }

    fn logit_cdf<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Var<'t>> {
        Normal.logit_cdf(p, x.ln())
    }

    fn quantile<'t>(&self, p: &[Var<'t>], logit: Var<'t>) -> Option<Var<'t>> {
        Normal.quantile(p, logit)
    }

    fn mode<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some((p[0] - p[1].square()).exp())
    }

    fn mean<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some((p[0] + 0.5 * p[1].square()).exp())
    }

    fn variance<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some((2.0 * p[0] + p[1].square()).exp() * p[1].square().expm1())
    }

    fn entropy<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(Normal.entropy(p)? + p[0])
    }

    fn kl<'t>(&self, q: &[Var<'t>], other: &dyn Distribution, p: &[Var<'t>]) -> Option<Var<'t>> {
        other.downcast::<Self>()?;
        Normal.kl(q, &Normal, p)
    }
}
