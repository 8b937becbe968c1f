//! The half-Cauchy distribution.

use std::f64::consts::{FRAC_PI_2, TAU};

use super::half_normal::centered;
use super::location_scale::SCALE;
use super::{Cauchy, Dist, HalfNormal, cauchy};
use crate::graph::Parameter;
use crate::tape::{Distribution, Draw, Noise, Operand, Support, Var};

/// The half-Cauchy distribution, with density `2 / (π scale (1 + z²))` from 0 up, where `z = x / scale`.
///
/// A draw is pathwise to any order. It has no mean, so a cost must grow slower than the draw does.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct HalfCauchy;

impl HalfCauchy {
    /// `scale` is positive and finite.
    #[track_caller]
    pub fn new<'t, T>(scale: impl Into<Operand<'t, T>>) -> Dist<'t, T> {
        Dist::new(&Self, &[scale.into()])
    }
}

impl Distribution for HalfCauchy {
    fn name(&self) -> &'static str {
        "HalfCauchy"
    }

    fn parameters(&self) -> &[Parameter] {
        &[SCALE]
    }

    fn support<'t>(&self, _: &[Var<'t>]) -> Support<'t> {
        Support::positive()
    }

    fn draw<'t>(&self, p: &[Var<'t>], noise: &Noise<'t>) -> Draw<'t> {
        Draw::path(p[0] * noise.each(&[], |_, rng| (FRAC_PI_2 * rng.uniform()).tan()))
    }

    fn path_through<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Draw<'t>> {
        HalfNormal.path_through(p, x)
    }

    fn log_prob<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Var<'t> {
        -(x / p[0]).log1p_squares(0.0) - (FRAC_PI_2 * p[0]).ln()
    }

    fn logit_cdf<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Var<'t>> {
        Some(cauchy::odds(x.ln() - p[0].ln()))
    }

    fn mode<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(p[0].core.number(0.0))
    }

    fn entropy<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some((TAU * p[0]).ln())
    }

    /// Folding both sides changes no divergence, since both are symmetric.
    fn kl<'t>(&self, q: &[Var<'t>], other: &dyn Distribution, p: &[Var<'t>]) -> Option<Var<'t>> {
        other.downcast::<Self>()?;
        Cauchy.kl(&centered(q), &Cauchy, &centered(p))
    }
}
