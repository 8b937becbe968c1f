//! The beta distribution.

use stochgrad_tensor::kernel::Math;
use stochgrad_tensor::special::{log_beta, log1pmx, logit_beta_draw_slopes, stirling_remainder};

use super::Dist;
use super::functions::PolygammaGap;
use super::gamma::log_draw;
use super::implicit::{each, first_order, implicit};
use super::normal::LN_SQRT_TAU;
use crate::graph::{Domain, Parameter};
use crate::ops::{LogSigmoid, pointwise};
use crate::tape::{Distribution, Draw, Link, Noise, Operand, Support, Var};

/// The beta distribution, with density `xᵃ⁻¹ (1 - x)ᵇ⁻¹ / B(a, b)` from 0 to 1.
///
/// It is drawn as a logit, so `ln`, `ln_complement` and `log_prob` of a draw stay right where the draw
/// rounds to 0 or 1. Its gradient is implicit, and of the first order.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Beta;

impl Beta {
    /// Both are positive and finite. The mean is `a / (a + b)`.
    #[track_caller]
    pub fn new<'t, T>(a: impl Into<Operand<'t, T>>, b: impl Into<Operand<'t, T>>) -> Dist<'t, T> {
        Dist::new(&Self, &[a.into(), b.into()])
    }
}

/// `ln(xᵃ (1 - x)ᵇ / B(a, b))` at `x = σ(logit)`, in saddle-point form (Loader 2000), if `x` is near
/// the mode of large `a` and `b`. There the terms of the plain form cancel.
pub(super) fn saddle_point(a: f64, b: f64, logit: f64) -> Option<f64> {
    let (excess, low, high) = (b * logit.sigmoid() - a * (-logit).sigmoid(), a.min(b), a.max(b));
    (a + b > 1e3 && excess.abs() < 0.5 * low).then(|| {
        let remainder = |x| stirling_remainder(0, x);
        let peak = 0.5 * (low.ln() - (low / high).ln_1p()) - LN_SQRT_TAU;
        let deviance = a * log1pmx(excess / a) + b * log1pmx(-excess / b);
        deviance + peak + (remainder(a + b) - remainder(a) - remainder(b))
    })
}

pointwise! {
    /// The log-density at `x = σ(logit)`.
    fn beta_log_prob(a: Smooth, b: Smooth, logit: Smooth) as BetaLogProb { const NANOS: f32 = 80.0; }
    value = {
        let (ln_x, ln_rest) = (LogSigmoid::of([logit]), LogSigmoid::of([-logit]));
        match saddle_point(a.get(), b.get(), logit.get()) {
            Some(kernel) => Num::new(kernel) - ln_x - ln_rest,
            None => (a - 1.0).times(ln_x) + (b - 1.0).times(ln_rest) - log_beta(a.get(), b.get()),
        }
    };
    slopes(_) = [
        LogSigmoid::of([logit]) + PolygammaGap::of([a, b, a.lift(0.0)]),
        LogSigmoid::of([-logit]) + PolygammaGap::of([b, a, a.lift(0.0)]),
        (a - 1.0) * (-logit).sigmoid() - (b - 1.0) * logit.sigmoid(),
    ];
}

/// The logit of a draw, which moves with `a` and `b`.
pub(super) fn logit_through<'t>(a: Var<'t>, b: Var<'t>, logit: Var<'t>) -> Var<'t> {
    implicit(
        logit,
        &[a, b],
        &[
            |out, x| each(out, x, |[logit, a, b]| logit_beta_draw_slopes(a, b, logit)[0]),
            |out, x| each(out, x, |[logit, a, b]| logit_beta_draw_slopes(a, b, logit)[1]),
        ],
    )
}

/// `E[c ln x + d ln(1 - x)]`.
fn mean_logs<'t>(p: &[Var<'t>], c: Var<'t>, d: Var<'t>) -> Var<'t> {
    -(c * p[0].polygamma_gap(p[1], 0.0) + d * p[1].polygamma_gap(p[0], 0.0))
}

impl Distribution for Beta {
    fn name(&self) -> &'static str {
        "Beta"
    }

    fn parameters(&self) -> &[Parameter] {
        const { &[Parameter::new("a", Domain::Positive), Parameter::new("b", Domain::Positive)] }
    }

    fn support<'t>(&self, _: &[Var<'t>]) -> Support<'t> {
        Support::interval(0.0, 1.0)
    }

    fn link(&self) -> Option<Link> {
        Some(Link::Sigmoid)
    }

    fn draw<'t>(&self, p: &[Var<'t>], noise: &Noise<'t>) -> Draw<'t> {
        Draw::value(noise.each(p, |p, rng| {
            // The floor keeps the difference a number where both logarithms overflow.
            log_draw(p[0], rng).max(f64::MIN) - log_draw(p[1], rng).max(f64::MIN)
        }))
    }

    fn path_through<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Draw<'t>> {
        Some(first_order(logit_through(p[0], p[1], x)))
    }

    fn log_prob<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Var<'t> {
        p[0].beta_log_prob(p[1], x.logit())
    }

    fn mean<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(p[0] / (p[0] + p[1]))
    }

    fn variance<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        let total = p[0] + p[1];
        Some((p[0] / total) * (p[1] / total) / (total + 1.0))
    }

    fn entropy<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(p[0].log_beta(p[1]) - mean_logs(p, p[0] - 1.0, p[1] - 1.0))
    }

    fn kl<'t>(&self, q: &[Var<'t>], other: &dyn Distribution, p: &[Var<'t>]) -> Option<Var<'t>> {
        other.downcast::<Self>()?;
        Some(p[0].log_beta(p[1]) - q[0].log_beta(q[1]) + mean_logs(q, q[0] - p[0], q[1] - p[1]))
    }
}
