//! The truncated normal distribution.

use stochgrad_tensor::special::{self, truncated_normal_draw_slopes, truncated_normal_quantile};

use super::Dist;
use super::implicit::{each, implicit};
use super::location_scale::{LOC, SCALE};
use super::normal::LN_SQRT_TAU;
use crate::graph::{Domain, Parameter, Rng};
use crate::ops::{Real, pointwise};
use crate::tape::{Distribution, Draw, Noise, Operand, Support, Var};

/// A normal distribution, given that it lies from `low` to `high`, however far out that is.
///
/// A draw is its inverse CDF. Its gradient is implicit, and of the first order. The variance is a
/// difference, which loses digits on an interval narrower than `scale / 1000` or 100 scales away.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct TruncatedNormal;

impl TruncatedNormal {
    /// `loc` and `scale` are those of the normal. `low` is below `high`, and either may be infinite.
    #[track_caller]
    pub fn new<'t, T>(
        loc: impl Into<Operand<'t, T>>,
        scale: impl Into<Operand<'t, T>>,
        low: impl Into<Operand<'t, T>>,
        high: impl Into<Operand<'t, T>>,
    ) -> Dist<'t, T> {
        Dist::new(&Self, &[loc.into(), scale.into(), low.into(), high.into()])
    }
}

pointwise! {
    /// `ln(Φ(high) - Φ(low))`.
    fn normal_log_mass(low: Smooth, high: Smooth) as NormalLogMass { const NANOS: f32 = 80.0; }
    value = low.map(|low| special::normal_log_mass(low, high.get()));
    slopes(y) = [-height(low, y), height(high, y)];
}

pointwise! {
    /// A bound, with infinity brought in to where `φ` is still 0, so that all its slopes are finite.
    fn finite_bound(z: Smooth) as FiniteBound
    value = if z.0.is_finite() { z } else if z.0 > F::ZERO { Num::new(1e9) } else { Num::new(-1e9) };
    adjoints(_, g) = [WhereFinite::of([g, z])];
}

pointwise! {
    /// `x` where `bound` is finite, and 0 elsewhere.
    fn where_finite(x: Smooth, bound: Smooth) as WhereFinite
    value = if bound.0.is_finite() { x } else { Num(F::ZERO) };
    adjoints(_, g) = [WhereFinite::of([g, bound]), g.lift(0.0)];
}

/// `φ(z)` over the mass.
fn height<R: Real>(z: R, log_mass: R) -> R {
    (z.square() * -0.5 - log_mass - LN_SQRT_TAU).exp()
}

/// The bounds, in scales from `loc`.
fn bounds<'t>(p: &[Var<'t>]) -> [Var<'t>; 2] {
    [p[2], p[3]].map(|bound| bound.standardize(p[0], p[1]))
}

/// The log of the mass, `E[z]` and `E[z²]`.
fn standard_moments<'t>(p: &[Var<'t>]) -> [Var<'t>; 3] {
    let [a, b] = bounds(p);
    let log_mass = a.normal_log_mass(b);
    let (a, b) = (a.finite_bound(), b.finite_bound());
    let (at_a, at_b) = (height(a, log_mass), height(b, log_mass));
    [log_mass, at_a - at_b, 1.0 + at_a * a - at_b * b]
}

fn draw(p: &[f64], rng: &mut Rng) -> f64 {
    let standard = |bound: f64| (bound - p[0]) / p[1];
    let z = truncated_normal_quantile(standard(p[2]), standard(p[3]), rng.uniform());
    (p[0] + p[1] * z).max(p[2]).min(p[3])
}

impl Distribution for TruncatedNormal {
    fn name(&self) -> &'static str {
        "TruncatedNormal"
    }

    fn parameters(&self) -> &[Parameter] {
        const {
            &[
                LOC,
                SCALE,
                Parameter::new("low", Domain::Extended),
                Parameter::new("high", Domain::Extended),
            ]
        }
    }

    fn validate(&self, p: &[Var<'_>]) {
        (p[3] - p[2]).require("TruncatedNormal", "(high - low)", Domain::PositiveOrInfinite);
    }

    fn support<'t>(&self, p: &[Var<'t>]) -> Support<'t> {
        Support::interval(p[2], p[3])
    }

    fn draw<'t>(&self, p: &[Var<'t>], noise: &Noise<'t>) -> Draw<'t> {
        Draw::value(noise.each(p, draw))
    }

    fn path_through<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Draw<'t>> {
        let z = implicit(
            x.standardize(p[0], p[1]),
            &bounds(p),
            &[
                |out, x| each(out, x, |[z, a, b]| truncated_normal_draw_slopes(a, b, z)[0]),
                |out, x| each(out, x, |[z, a, b]| truncated_normal_draw_slopes(a, b, z)[1]),
            ],
        );
        Some(Draw::first_order(x, z.affine(p[0], p[1])))
    }

    fn log_prob<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Var<'t> {
        let [a, b] = bounds(p);
        x.normal_log_prob(p[0], p[1]) - a.normal_log_mass(b)
    }

    fn mean<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(standard_moments(p)[1].affine(p[0], p[1]))
    }

    fn variance<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        let [_, mean, square] = standard_moments(p);
        Some(p[1].square() * (square - mean.square()))
    }

    fn entropy<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        let [log_mass, _, square] = standard_moments(p);
        Some(0.5 * square + log_mass + p[1].ln() + LN_SQRT_TAU)
    }
}
