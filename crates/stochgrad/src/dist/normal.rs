//! The normal distribution.

use stochgrad_tensor::{Float, special};

use super::Dist;
use super::divergence::Nonnegative;
use super::functions::NormalLogCdf;
use super::location_scale::{LOC, SCALE, location_scale};
use crate::graph::NodeId;
use crate::ops::{Div, Expm1, MulAdd, Num, Pointwise, Standardize, pointwise};
use crate::tape::{
    Core, Distribution, Linearity, Operand, Pole, ScalarForm, ScalarRequest, Trend, Var,
};

/// `ln √(2π)`.
pub(super) const LN_SQRT_TAU: f64 = 0.918_938_533_204_672_8;

/// The normal distribution, with mean `loc` and standard deviation `scale`.
///
/// Its density is `exp(-z²/2) / (scale √(2π))`, where `z = (x - loc) / scale`.
///
/// ```
/// use stochgrad::prelude::*;
///
/// let t = Tape::new(0);
/// let q = Normal::new(t.param("loc", 1.0), 1.0);
/// assert_eq!(t.kl(q, Normal::new(0.0, 1.0)).peek()?.item()?, 0.5);
/// # Ok::<(), Error>(())
/// ```
///
/// A draw is `loc + scale * eps`, pathwise to any order.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Normal;

impl Normal {
    /// `loc` is finite, and `scale` is positive and finite.
    #[inline]
    #[track_caller]
    pub fn new<'t, T>(
        loc: impl Into<Operand<'t, T>>,
        scale: impl Into<Operand<'t, T>>,
    ) -> Dist<'t, T> {
        Dist::scalar(SCALAR, &[loc.into(), scale.into()])
    }
}

pointwise! {
    pub(super) fn normal_log_prob(x: Smooth, loc: Smooth, scale: Smooth) as NormalLogProb { const NANOS: f32 = 1.2; }
    value = Self::given((x - loc) / scale, scale.ln());
    slopes(_) = [
        -PerScale::of([Standardize::of([x, loc, scale]), scale]),
        PerScale::of([Standardize::of([x, loc, scale]), scale]),
        PerScale::of([Standardize::of([x, loc, scale]).square() + -1.0, scale]),
    ];
}

pointwise! {
    /// A quotient on whose last digit nothing hangs, so that a plan may multiply by `1 / scale` instead.
    fn per_scale(a: Smooth, scale: Smooth) as PerScale named "divide" {
        const LINEARITY: Linearity = Div::LINEARITY;
        const TREND: Trend = Div::TREND;
        const FACTORS: &[Option<usize>] = Div::FACTORS;
        const POLE: Option<Pole> = Div::POLE;
    }
    value = a / scale;
    adjoints(y, g) = [Div::vjp(0, [a, scale], y, g), Div::vjp(1, [a, scale], y, g)];
}

impl NormalLogProb {
    /// The value, given `z = (x - loc) / scale` and `ln scale`.
    #[inline(always)]
    pub(crate) fn given<F: Float>(z: Num<F>, ln_scale: Num<F>) -> Num<F> {
        z * z * -0.5 - ln_scale - LN_SQRT_TAU
    }
}

pointwise! {
    /// `(m² + s² - 1)/2 - ln s`: the divergence in the units of its second side.
    fn normal_kl(m: Smooth, ln_s: Smooth) as NormalKl { const NANOS: f32 = 0.9; }
    value = m.square() * 0.5 + Nonnegative::of([Expm1::of([ln_s * 2.0]) * 0.5 - ln_s]);
    slopes(_) = [m, Expm1::of([ln_s * 2.0])];
}

pointwise! {
    fn normal_score(x: Smooth, loc: Smooth, scale: Smooth) as NormalScore named "score"
    value = Num(F::ZERO);
    adjoints(y, g) = [
        NormalLogProb::vjp(0, [x, loc, scale], y, g),
        NormalLogProb::vjp(1, [x, loc, scale], y, g),
        NormalLogProb::vjp(2, [x, loc, scale], y, g),
    ];
}

const SCALAR: &ScalarForm = &ScalarForm {
    family: &Normal,
    parameters: &[LOC, SCALE],
    is_normal: true,
    draw: MulAdd::OP,
    score: NormalScore::OP,
    record: record_scalar,
};

fn record_scalar(core: &Core, request: ScalarRequest<'_>) -> Option<NodeId> {
    core.scalar_site(SCALAR, MulAdd::SMOOTHNESS, |x| MulAdd::value(x.map(Num)).0, request)
}

/// The log-odds of the standard CDF.
pub(super) fn odds(z: Var<'_>) -> Var<'_> {
    z.normal_log_cdf_derivative(0.0) - (-z).normal_log_cdf_derivative(0.0)
}

pointwise! {
    /// The inverse of [`odds`].
    fn probit(logit: Smooth) as Probit { const NANOS: f32 = 150.0; }
    value = logit.map(special::normal_quantile_of_logit);
    slopes(z) = [(NormalLogCdf::of([z, z.lift(1.0)]) + NormalLogCdf::of([-z, z.lift(1.0)])).recip()];
}

impl Distribution for Normal {
    location_scale!("Normal", |noise| noise.normal());

    fn log_prob<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Var<'t> {
        x.normal_log_prob(p[0], p[1])
    }

    fn logit_cdf<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Var<'t>> {
        Some(odds(x.standardize(p[0], p[1])))
    }

    fn quantile<'t>(&self, p: &[Var<'t>], logit: Var<'t>) -> Option<Var<'t>> {
        Some(logit.probit().affine(p[0], p[1]))
    }

    fn mode<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(p[0])
    }

    fn needs_f64(&self) -> bool {
        false
    }

    fn mean<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(p[0])
    }

    fn variance<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(p[1].square())
    }

    fn entropy<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(p[1].ln() + (0.5 + LN_SQRT_TAU))
    }

    fn kl<'t>(&self, q: &[Var<'t>], other: &dyn Distribution, p: &[Var<'t>]) -> Option<Var<'t>> {
        other.downcast::<Self>()?;
        let (m, ln_s) = (q[0].standardize(p[0], p[1]), q[1].ln() - p[1].ln());
        Some(m.normal_kl(ln_s))
    }
}
