//! The beta distribution.

use stochgrad_tensor::kernel::Math;
use stochgrad_tensor::special::{
    incomplete_beta_odds, log_beta, log1pmx, logit_beta_draw_slopes, stirling_remainder,
};

use super::Dist;
use super::divergence::{dirichlet_term, gamma_remainder};
use super::functions::PolygammaGap;
use super::gamma::log_draw;
use super::implicit::{each, first_order, implicit};
use super::incomplete::Incomplete;
use super::normal::LN_SQRT_TAU;
use crate::graph::{Alias, Domain, Parameter};
use crate::ops::{LogSigmoid, pointwise};
use crate::tape::{Distribution, Draw, Inverse, Link, Noise, Operand, Support, Var};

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

/// Whether the terms of the plain log-density cancel. `excess` is `(a + b)(x - mean)`.
fn is_near_peak(a: f64, b: f64, excess: f64) -> bool {
    a + b > 1e3 && excess.abs() < 0.5 * a.min(b)
}

/// `ln(xᵃ (1 - x)ᵇ / B(a, b))` at `x = σ(logit)`, in saddle-point form (Loader 2000), if `x` is near
/// the mode of large `a` and `b`.
pub(super) fn saddle_point(a: f64, b: f64, logit: f64) -> Option<f64> {
    let (excess, low, high) = (b * logit.sigmoid() - a * (-logit).sigmoid(), a.min(b), a.max(b));
    is_near_peak(a, b, excess).then(|| {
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

pointwise! {
    /// `(a + b)(x - mean)`, summed from the nearer end.
    fn beta_excess(x: Smooth, a: Smooth, b: Smooth) as BetaExcess
    value = if x < Num::new(0.5) { (b * x - a) + a * x } else { (a * (x - 1.0) + b) + b * (x - 1.0) };
    slopes(_) = [a + b, x - 1.0, x];
}

pointwise! {
    /// Chooses between two forms of one function, and so is no jump.
    fn near_peak(excess: Smooth, a: Smooth, b: Smooth) as NearPeak
    value = Num::truth(is_near_peak(a.get(), b.get(), excess.get()));
    slopes(_) = [a.lift(0.0), a.lift(0.0), a.lift(0.0)];
}

/// The log-density at an `x` that came with no logit. Rounding it to one would cost digits of the
/// slopes near a sharp peak, so there the saddle-point form is taken from `x` itself.
fn log_prob_of_value<'t>(a: Var<'t>, b: Var<'t>, x: Var<'t>) -> Var<'t> {
    let (excess, remainder) = (x.beta_excess(a, b), |x: Var<'t>| x.stirling_remainder(0.0));
    let deviance = a * (excess / a).log1pmx() + b * (-excess / b).log1pmx();
    let peak = remainder(a + b) - remainder(a) - remainder(b) - 0.5 * (1.0 / a + 1.0 / b).ln();
    let sharp = deviance + peak - LN_SQRT_TAU - x.ln() - x.ln_complement();
    excess.near_peak(a, b).either(sharp, a.beta_log_prob(b, x.logit()))
}

/// The logit of a draw, which moves with `a` and `b`.
pub(super) fn logit_through<'t>(a: Var<'t>, b: Var<'t>, logit: Var<'t>) -> Var<'t> {
    implicit(logit, &[a, b], CDF.draw_slopes)
}

/// Of the logit of a draw.
pub(super) static CDF: Incomplete = Incomplete {
    name: "incomplete beta",
    odds: |out, x| each(out, x, |[logit, a, b]| incomplete_beta_odds(a, b, logit)[0]),
    slope: |out, x| each(out, x, |[logit, a, b]| incomplete_beta_odds(a, b, logit)[1]),
    log_density: |x| x[1].beta_log_prob(x[2], x[0]) + x[0].logistic_log_prob(),
    draw_slopes: &[
        |out, x| each(out, x, |[logit, a, b]| logit_beta_draw_slopes(a, b, logit)[0]),
        |out, x| each(out, x, |[logit, a, b]| logit_beta_draw_slopes(a, b, logit)[1]),
    ],
};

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
        match x.undone(Inverse::Logit) {
            Some(_) => p[0].beta_log_prob(p[1], x.logit()),
            None => log_prob_of_value(p[0], p[1], x),
        }
    }

    fn logit_cdf<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Var<'t>> {
        Some(CDF.at(x.logit(), p))
    }

    fn mode<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        let [a, b] = [p[0], p[1]].map(|shape| (shape - 1.0).relu());
        // With a pole at each end, it is the steeper one.
        Some((a + b).gt(0.0).select(a / (a + b), p[0].gt(p[1])))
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
        let plain =
            p[0].log_beta(p[1]) - q[0].log_beta(q[1]) + mean_logs(q, q[0] - p[0], q[1] - p[1]);
        // Those terms cancel where both of `q`'s are large, and these where one is tiny.
        let terms =
            dirichlet_term([q[0], q[1]], [p[0], p[1]]) + dirichlet_term([q[1], q[0]], [p[1], p[0]]);
        let sharp = terms - gamma_remainder(q[0] + q[1], p[0] + p[1]);
        Some(q[0].min(q[1]).gt(10.0).alias(Alias::Hold).either(sharp, plain).nonnegative())
    }
}
