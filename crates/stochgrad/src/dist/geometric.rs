//! The geometric distribution.

use super::Dist;
use super::chance::Chance;
use crate::graph::Parameter;
use crate::tape::{Distribution, Draw, Noise, Operand, Support, Var};

/// The number of failures before the first success, with mass `p (1 - p)ˣ`. A draw has no path.
#[derive(Clone, Copy, Debug)]
pub struct Geometric(Chance);

impl Geometric {
    /// From `ln(p / (1 - p))`, which is finite.
    #[track_caller]
    pub fn logits<'t, T>(logits: impl Into<Operand<'t, T>>) -> Dist<'t, T> {
        Dist::new(&Self(Chance::Logits), &[logits.into()])
    }

    /// From `p`, above 0 and at most 1.
    #[track_caller]
    pub fn probs<'t, T>(probs: impl Into<Operand<'t, T>>) -> Dist<'t, T> {
        Dist::new(&Self(Chance::Probs), &[probs.into()])
    }
}

impl Distribution for Geometric {
    fn name(&self) -> &'static str {
        "Geometric"
    }

    fn parameters(&self) -> &[Parameter] {
        match self.0 {
            Chance::Logits => &[Chance::LOGITS],
            Chance::Probs => &[Chance::PROBS],
        }
    }

    fn validate(&self, p: &[Var<'_>]) {
        self.0.require_possible(self.name(), p[0]);
    }

    fn support<'t>(&self, _: &[Var<'t>]) -> Support<'t> {
        Support::counts(f64::INFINITY)
    }

    fn draw<'t>(&self, p: &[Var<'t>], noise: &Noise<'t>) -> Draw<'t> {
        Draw::value(
            noise.each(&[self.0.log_failure(p[0])], |p, rng| (rng.uniform().ln() / p[0]).floor()),
        )
    }

    fn log_prob<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Var<'t> {
        self.0.log_success(p[0]) + x.times(self.0.log_failure(p[0]))
    }

    fn logit_cdf<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Var<'t>> {
        Some((x.log1p() + (-self.0.log_failure(p[0])).ln()).hazard_odds())
    }

    fn mode<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(p[0].core.number(0.0))
    }

    fn mean<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(self.0.failure(p[0]) / self.0.success(p[0]))
    }

    fn variance<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(self.mean(p)? / self.0.success(p[0]))
    }

    /// That of one trial, times the mean number of trials. So is the divergence.
    fn entropy<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(self.0.entropy(p[0]) / self.0.success(p[0]))
    }

    fn kl<'t>(&self, q: &[Var<'t>], other: &dyn Distribution, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(self.0.kl(q[0], other.downcast::<Self>()?.0, p[0]) / self.0.success(q[0]))
    }
}
