//! The Poisson distribution.

use super::{Dist, gamma};
use crate::graph::{Domain, Parameter, Rng};
use crate::tape::{Distribution, Draw, Noise, Operand, Support, Var};

/// The Poisson distribution, with mass `rateˣ exp(-rate) / x!`. A draw has no path.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Poisson;

impl Poisson {
    /// `rate` is finite and at least 0.
    #[track_caller]
    pub fn new<'t, T>(rate: impl Into<Operand<'t, T>>) -> Dist<'t, T> {
        Dist::new(&Self, &[rate.into()])
    }
}

pub(super) fn draw(rate: f64, rng: &mut Rng) -> f64 {
    match rate {
        0.0 | f64::INFINITY => rate,
        // The normal limit is within 1e-7 in total variation, and rejection would run out of digits.
        1e14.. => (rate + rate.sqrt() * rng.normal()).round(),
        // Knuth's method gives -1 where exp(-rate) rounds to 1.
        _ => rand_distr::Poisson::new(rate).map_or(f64::NAN, |family| rng.sample(family).max(0.0)),
    }
}

impl Distribution for Poisson {
    fn name(&self) -> &'static str {
        "Poisson"
    }

    fn parameters(&self) -> &[Parameter] {
        const { &[Parameter::new("rate", Domain::NonNegative)] }
    }

    fn support<'t>(&self, _: &[Var<'t>]) -> Support<'t> {
        Support::counts(f64::INFINITY)
    }

    fn draw<'t>(&self, p: &[Var<'t>], noise: &Noise<'t>) -> Draw<'t> {
        Draw::value(noise.each(p, |p, rng| draw(p[0], rng)))
    }

    /// The mass at `x` is the density of `Gamma(x + 1, 1)` at the rate.
    fn log_prob<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Var<'t> {
        (x + 1.0).gamma_log_prob(p[0], p[0].ln())
    }

    /// There are at most `x` events if the next one comes too late.
    fn logit_cdf<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Var<'t>> {
        Some(-gamma::CDF.at(p[0].ln(), &[x + 1.0]))
    }

    fn mode<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(p[0].floor())
    }

    fn mean<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(p[0])
    }

    fn variance<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(p[0])
    }

    fn kl<'t>(&self, q: &[Var<'t>], other: &dyn Distribution, p: &[Var<'t>]) -> Option<Var<'t>> {
        other.downcast::<Self>()?;
        Some(q[0].deviance(p[0], q[0].ln() - p[0].ln()))
    }
}
