//! The Cauchy distribution.

use std::f64::consts::PI;

use super::Dist;
use super::location_scale::location_scale;
use crate::graph::Rng;
use crate::ops::{LogSigmoid, pointwise};
use crate::tape::{Distribution, Operand, Var};

/// The Cauchy distribution, with density `1 / (π scale (1 + z²))`, where `z = (x - loc) / scale`.
///
/// A draw is pathwise to any order. It has no mean, so a cost must grow slower than the draw does.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Cauchy;

impl Cauchy {
    /// `loc` is finite, and `scale` is positive and finite.
    #[track_caller]
    pub fn new<'t, T>(
        loc: impl Into<Operand<'t, T>>,
        scale: impl Into<Operand<'t, T>>,
    ) -> Dist<'t, T> {
        Dist::new(&Self, &[loc.into(), scale.into()])
    }
}

pub(super) fn standard(rng: &mut Rng) -> f64 {
    (PI * (rng.uniform() - 0.5)).tan()
}

pointwise! {
    /// `ln(1 + a² + b²)`, even where the squares overflow.
    pub(super) fn log1p_squares(a: Smooth, b: Smooth) as Log1pSquares { const NANOS: f32 = 20.0; }
    value = a.map(|a| match a.hypot(b.get()) {
        length @ ..1e100 => (length * length).ln_1p(),
        length => 2.0 * length.ln(),
    });
    slopes(y) = [a * (y * -0.5).exp() * (y * -0.5).exp() * 2.0, b * (y * -0.5).exp() * (y * -0.5).exp() * 2.0];
}

pointwise! {
    /// `ln atan eʷ`.
    fn log_arctan(w: Smooth) as LogArctan { const NANOS: f32 = 30.0; }
    value = w.map(|w| if w < -20.0 { w } else { w.exp().atan().ln() });
    slopes(y) = [(LogSigmoid::of([w * -2.0]) + (w - y)).exp()];
}

pointwise! {
    fn asinh(z: Smooth) as Asinh { const NANOS: f32 = 20.0; }
    value = z.map(f64::asinh);
    slopes(_) = [(Log1pSquares::of([z, z.lift(0.0)]) * -0.5).exp()];
}

/// The log-odds of `2/π atan eʷ`, which is the CDF of a Cauchy at `sinh w`, and of its half at `eʷ`.
pub(super) fn odds(w: Var<'_>) -> Var<'_> {
    w.log_arctan() - (-w).log_arctan()
}

impl Distribution for Cauchy {
    location_scale!("Cauchy", |noise| noise.each(&[], |_, rng| standard(rng)));

    fn log_prob<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Var<'t> {
        -x.standardize(p[0], p[1]).square().log1p() - (PI * p[1]).ln()
    }

    fn logit_cdf<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Var<'t>> {
        Some(odds(x.standardize(p[0], p[1]).asinh()))
    }

    fn mode<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(p[0])
    }

    fn entropy<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some((4.0 * PI * p[1]).ln())
    }

    fn kl<'t>(&self, q: &[Var<'t>], other: &dyn Distribution, p: &[Var<'t>]) -> Option<Var<'t>> {
        other.downcast::<Self>()?;
        let unit = 2.0 * q[1].sqrt() * p[1].sqrt();
        Some(((q[0] - p[0]) / unit).log1p_squares((q[1] - p[1]) / unit))
    }
}
