//! The gamma distribution.

use stochgrad_tensor::special::{self, lgamma, log1pmx, stirling_remainder};

use super::Dist;
use super::divergence::gamma_remainder;
use super::functions::Either;
use super::implicit::{each, first_order, implicit};
use super::incomplete::Incomplete;
use super::normal::LN_SQRT_TAU;
use crate::graph::{Domain, Parameter, Rng};
use crate::ops::{Digamma, pointwise};
use crate::tape::{Distribution, Draw, Link, Noise, Operand, Support, Var};

/// The gamma distribution, with density `rateˢʰᵃᵖᵉ xˢʰᵃᵖᵉ⁻¹ exp(-rate · x) / Γ(shape)`.
///
/// ```
/// use stochgrad::prelude::*;
///
/// let t = Tape::new(0);
/// let x = t.sample("x", Gamma::new(t.param("shape", 1e-5), 1.0));
/// t.cost(x.ln()); // finite, although `x` rounds to 0
/// assert!(t.backward()?["shape"].item()?.is_finite());
/// # Ok::<(), Error>(())
/// ```
///
/// It is drawn in log space (Marsaglia and Tsang 2000), with an implicit gradient of the first order.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Gamma;

impl Gamma {
    /// Both are positive and finite. The mean is `shape / rate`.
    #[track_caller]
    pub fn new<'t, T>(
        shape: impl Into<Operand<'t, T>>,
        rate: impl Into<Operand<'t, T>>,
    ) -> Dist<'t, T> {
        Dist::new(&Self, &[shape.into(), rate.into()])
    }
}

/// The logarithm of a draw of `Gamma(shape, 1)`.
pub(super) fn log_draw(shape: f64, rng: &mut Rng) -> f64 {
    // Gamma(a) is Gamma(a + 1) · u^(1/a).
    let (a, boost) =
        if shape < 1.0 { (shape + 1.0, rng.uniform().ln() / shape) } else { (shape, 0.0) };
    let d = a - 1.0 / 3.0;
    let c = 1.0 / (3.0 * d.sqrt());
    loop {
        let z = rng.normal();
        let (t, z2, u) = (c * z, z * z, rng.uniform());
        // The proposal is d (1 + t)³. Each test is false of NaN, which so ends the loop.
        let rejected = t <= -1.0
            || (u > 1.0 - 0.0331 * z2 * z2
                && u.ln() > 0.5 * z2 + d * log1pmx(t * (3.0 + t * (3.0 + t))));
        if !rejected {
            return (d * (1.0 + t).powi(3)).ln() + boost;
        }
    }
}

/// The logarithm of a draw of `Gamma(shape, 1)`, which moves with `shape`.
pub(super) fn log_standard<'t>(shape: Var<'t>, noise: &Noise<'t>) -> Var<'t> {
    log_standard_through(shape, noise.each(&[shape], |p, rng| log_draw(p[0], rng)))
}

pub(super) fn log_standard_through<'t>(shape: Var<'t>, log_x: Var<'t>) -> Var<'t> {
    implicit(log_x, &[shape], CDF.draw_slopes)
}

/// Of the logarithm of a draw of `Gamma(shape, 1)`.
pub(super) static CDF: Incomplete = Incomplete {
    name: "incomplete gamma",
    odds: |out, x| each(out, x, |[ln_x, a]| special::incomplete_gamma_odds(a, ln_x)[0]),
    slope: |out, x| each(out, x, |[ln_x, a]| special::incomplete_gamma_odds(a, ln_x)[1]),
    log_density: |x| x[1].gamma_log_prob(x[0].exp(), x[0]) + x[0],
    draw_slopes: &[|out, x| special::log_gamma_draw_slopes(out, x[1], x[0])],
};

pointwise! {
    /// `(a - 1) ln y - y - ln Γ(a)`, given `ln y` too, which is right where `y` underflows. Near the
    /// mode of a large shape those terms cancel, so it takes the saddle-point form (Loader 2000).
    pub(super) fn gamma_log_prob(a: Smooth, y: Smooth, ln_y: Smooth) as GammaLogProb {
        const NANOS: f32 = 30.0;
    }
    value = {
        let (shape, excess) = (a.get(), (y - a).get());
        if shape > 1e3 && excess.abs() < 0.5 * shape {
            let peak = 0.5 * shape.ln() - LN_SQRT_TAU - stirling_remainder(0, shape);
            Num::new(shape * log1pmx(excess / shape) + peak) - ln_y
        } else if y.get() == f64::INFINITY {
            -y
        } else {
            (a - 1.0).times(ln_y) - y - a.map(lgamma)
        }
    };
    // The slope of `-y` goes through `ln y`, where it meets `a - 1` before rounding, unless `y` is 0.
    slopes(_) = [ln_y - Digamma::of([a]), Either::of([y, y.lift(0.0), y.lift(-1.0)]), a - 1.0 - y];
}

impl Distribution for Gamma {
    fn name(&self) -> &'static str {
        "Gamma"
    }

    fn parameters(&self) -> &[Parameter] {
        const { &[Parameter::new("shape", Domain::Positive), Parameter::new("rate", Domain::Positive)] }
    }

    fn support<'t>(&self, _: &[Var<'t>]) -> Support<'t> {
        Support::positive()
    }

    fn link(&self) -> Option<Link> {
        Some(Link::Exp)
    }

    fn draw<'t>(&self, p: &[Var<'t>], noise: &Noise<'t>) -> Draw<'t> {
        first_order(log_standard(p[0], noise) - p[1].ln())
    }

    fn path_through<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Draw<'t>> {
        Some(first_order(log_standard_through(p[0], x + p[1].ln()) - p[1].ln()))
    }

    fn log_prob<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Var<'t> {
        let ln_rate = p[1].ln();
        p[0].gamma_log_prob(p[1] * x, ln_rate + x.ln()) + ln_rate
    }

    fn logit_cdf<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Var<'t>> {
        Some(CDF.at(p[1].ln() + x.ln(), &p[..1]))
    }

    fn mode<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some((p[0] - 1.0).relu() / p[1])
    }

    fn mean<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(p[0] / p[1])
    }

    fn variance<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(p[0] / p[1].square())
    }

    /// `a + ln Γ(a) + (1 - a) ψ(a) - ln rate`, with the large parts of Stirling's form cancelled.
    fn entropy<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        let a = p[0];
        let rest = a.stirling_remainder(0.0) + (1.0 - a) * (a.stirling_remainder(1.0) - 0.5 / a);
        Some(0.5 * a.ln() + LN_SQRT_TAU + rest - p[1].ln())
    }

    fn kl<'t>(&self, q: &[Var<'t>], other: &dyn Distribution, p: &[Var<'t>]) -> Option<Var<'t>> {
        other.downcast::<Self>()?;
        let log_ratio = (p[0].ln() - q[0].ln()) - (p[1].ln() - q[1].ln());
        let means = p[0].deviance(q[0] * (p[1] / q[1]), log_ratio);
        Some((means + gamma_remainder(q[0], p[0])).nonnegative())
    }
}
