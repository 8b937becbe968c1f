//! The exponential distribution.

use stochgrad_tensor::special::log1mexp;

use super::Dist;
use crate::graph::{Domain, Parameter};
use crate::ops::{LogSigmoid, pointwise};
use crate::tape::{Distribution, Draw, Noise, Operand, Support, Var};

/// The exponential distribution, with density `rate · exp(-rate · x)` from 0 up.
///
/// A draw is `-ln(u) / rate`, pathwise to any order.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Exponential;

impl Exponential {
    /// `rate` is positive and finite.
    #[track_caller]
    pub fn new<'t, T>(rate: impl Into<Operand<'t, T>>) -> Dist<'t, T> {
        Dist::new(&Self, &[rate.into()])
    }
}

pointwise! {
    /// The log-odds of having ended by the cumulative hazard `h`, from `ln h`: `ln(eʰ - 1)`.
    pub(super) fn hazard_odds(ln_h: Smooth) as HazardOdds { const NANOS: f32 = 20.0; }
    value = ln_h.map(|ln_h| if ln_h < -40.0 { ln_h } else { ln_h.exp() + log1mexp(-ln_h.exp()) });
    slopes(y) = [(ln_h - LogSigmoid::of([y])).exp()];
}

pointwise! {
    /// The inverse of [`HazardOdds`].
    pub(super) fn log_hazard(logit: Smooth) as LogHazard { const NANOS: f32 = 2.5; }
    value = if logit < Num::new(-40.0) { logit } else { Num(logit.0.softplus()).ln() };
    slopes(y) = [(LogSigmoid::of([logit]) - y).exp()];
}

impl Distribution for Exponential {
    fn name(&self) -> &'static str {
        "Exponential"
    }

    fn parameters(&self) -> &[Parameter] {
        const { &[Parameter::new("rate", Domain::Positive)] }
    }

    fn support<'t>(&self, _: &[Var<'t>]) -> Support<'t> {
        Support::positive()
    }

    fn draw<'t>(&self, p: &[Var<'t>], noise: &Noise<'t>) -> Draw<'t> {
        Draw::path(-noise.uniform().ln() / p[0])
    }

    fn path_through<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Draw<'t>> {
        Some(Draw::path((x * p[0]).stop_gradient() / p[0]))
    }

    fn log_prob<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Var<'t> {
        p[0].ln() - p[0] * x
    }

    fn logit_cdf<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Var<'t>> {
        Some((p[0].ln() + x.ln()).hazard_odds())
    }

    fn quantile<'t>(&self, p: &[Var<'t>], logit: Var<'t>) -> Option<Var<'t>> {
        Some(logit.softplus() / p[0])
    }

    fn mode<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(p[0].core.number(0.0))
    }

    fn mean<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(1.0 / p[0])
    }

    fn variance<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(1.0 / p[0].square())
    }

    fn entropy<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(1.0 - p[0].ln())
    }

    fn kl<'t>(&self, q: &[Var<'t>], other: &dyn Distribution, p: &[Var<'t>]) -> Option<Var<'t>> {
        other.downcast::<Self>()?;
        Some((p[0].ln() - q[0].ln()).exp_excess())
    }
}
