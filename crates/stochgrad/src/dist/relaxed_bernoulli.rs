//! The relaxed Bernoulli distribution.

use super::Dist;
use super::location_scale::path_through;
use crate::graph::{Domain, Parameter};
use crate::tape::{Distribution, Draw, Link, Noise, Operand, Support, Var};

pub(super) const TEMPERATURE: Parameter = Parameter::new("temperature", Domain::Positive);
pub(super) const LOGITS: Parameter = Parameter::new("logits", Domain::Real);

/// The binary Concrete distribution (Maddison, Mnih and Teh 2017): that of
/// `σ((logits + eps) / temperature)` for logistic `eps`. It tends to a Bernoulli as it cools.
///
/// A draw is pathwise to any order, and keeps a finite `log_prob` where it rounds to 0 or 1.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct RelaxedBernoulli;

impl RelaxedBernoulli {
    /// `temperature` is positive and finite, and `logits` are finite.
    #[track_caller]
    pub fn logits<'t, T>(
        temperature: impl Into<Operand<'t, T>>,
        logits: impl Into<Operand<'t, T>>,
    ) -> Dist<'t, T> {
        Dist::new(&Self, &[temperature.into(), logits.into()])
    }
}

impl Distribution for RelaxedBernoulli {
    fn name(&self) -> &'static str {
        "RelaxedBernoulli"
    }

    fn parameters(&self) -> &[Parameter] {
        &[TEMPERATURE, LOGITS]
    }

    fn support<'t>(&self, _: &[Var<'t>]) -> Support<'t> {
        Support::interval(0.0, 1.0)
    }

    fn link(&self) -> Option<Link> {
        Some(Link::Sigmoid)
    }

    fn draw<'t>(&self, p: &[Var<'t>], noise: &Noise<'t>) -> Draw<'t> {
        Draw::path((p[1] + noise.uniform().logit()) / p[0])
    }

    fn path_through<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Draw<'t>> {
        Some(path_through(p[1] / p[0], 1.0 / p[0], x))
    }

    fn log_prob<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Var<'t> {
        let u = x.logit();
        ((p[0] * u - p[1]).logistic_log_prob() + p[0].ln()).stretched(u.logistic_log_prob())
    }

    fn logit_cdf<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Var<'t>> {
        Some(p[0] * x.logit() - p[1])
    }

    fn quantile<'t>(&self, p: &[Var<'t>], logit: Var<'t>) -> Option<Var<'t>> {
        Some((p[1] + logit) / p[0])
    }
}
