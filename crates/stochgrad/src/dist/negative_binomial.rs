//! The negative binomial distribution.

use super::Dist;
use super::chance::Chance;
use super::{beta, gamma, poisson};
use crate::graph::{Domain, Parameter};
use crate::tape::{Distribution, Draw, Noise, Operand, Support, Var};

/// The number of failures before `r` successes, with mass `C(x + r - 1, x) pʳ (1 - p)ˣ`.
///
/// `r` is positive and finite, and need not be whole. A draw is a Poisson of a Gamma, and has no path.
#[derive(Clone, Copy, Debug)]
pub struct NegativeBinomial(Chance);

impl NegativeBinomial {
    /// From the log-odds of success, `ln(p / (1 - p))`, which are finite.
    #[track_caller]
    pub fn logits<'t, T>(
        r: impl Into<Operand<'t, T>>,
        logits: impl Into<Operand<'t, T>>,
    ) -> Dist<'t, T> {
        Dist::new(&Self(Chance::Logits), &[r.into(), logits.into()])
    }

    /// From the chance of success `p`, above 0 and at most 1.
    #[track_caller]
    pub fn probs<'t, T>(
        r: impl Into<Operand<'t, T>>,
        probs: impl Into<Operand<'t, T>>,
    ) -> Dist<'t, T> {
        Dist::new(&Self(Chance::Probs), &[r.into(), probs.into()])
    }
}

const SUCCESSES: Parameter = Parameter::new("r", Domain::Positive);

impl Distribution for NegativeBinomial {
    fn name(&self) -> &'static str {
        "NegativeBinomial"
    }

    fn parameters(&self) -> &[Parameter] {
        match self.0 {
            Chance::Logits => &[SUCCESSES, Chance::LOGITS],
            Chance::Probs => &[SUCCESSES, Chance::PROBS],
        }
    }

    fn validate(&self, p: &[Var<'_>]) {
        self.0.require_possible(self.name(), p[1]);
    }

    fn support<'t>(&self, _: &[Var<'t>]) -> Support<'t> {
        Support::counts(f64::INFINITY)
    }

    fn draw<'t>(&self, p: &[Var<'t>], noise: &Noise<'t>) -> Draw<'t> {
        Draw::value(noise.each(&[p[0], self.0.logit(p[1])], |p, rng| {
            poisson::draw((gamma::log_draw(p[0], rng) - p[1]).exp(), rng)
        }))
    }

    /// Of all orders of the trials, the share `r / (r + x)` ends in a success.
    fn log_prob<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Var<'t> {
        p[0].trials_log_prob(x, self.0.logit(p[1])) - (x / p[0]).log1p()
    }

    fn logit_cdf<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Var<'t>> {
        Some(beta::CDF.at(self.0.logit(p[1]), &[p[0], x + 1.0]))
    }

    fn mode<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(((p[0] - 1.0).relu() * self.0.failure(p[1]) / self.0.success(p[1])).floor())
    }

    fn mean<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(p[0] * self.0.failure(p[1]) / self.0.success(p[1]))
    }

    fn variance<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(self.mean(p)? / self.0.success(p[1]))
    }

    /// For the same `r`: that of one trial, times the mean number of trials.
    fn kl<'t>(&self, q: &[Var<'t>], other: &dyn Distribution, p: &[Var<'t>]) -> Option<Var<'t>> {
        let other = other.downcast::<Self>()?.0;
        q[0].is_same(p[0]).then(|| q[0] * self.0.kl(q[1], other, p[1]) / self.0.success(q[1]))
    }
}
