//! The half-normal distribution.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, LN_2};

use super::location_scale::SCALE;
use super::normal::LN_SQRT_TAU;
use super::{Dist, Normal};
use crate::graph::Parameter;
use crate::tape::{Distribution, Draw, Noise, Operand, Support, Var};

/// The distribution of `|z|`, where `z` is normal with mean 0 and standard deviation `scale`.
///
/// A draw is `scale * |eps|`, pathwise to any order.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct HalfNormal;

impl HalfNormal {
    /// `scale` is positive and finite.
    #[track_caller]
    pub fn new<'t, T>(scale: impl Into<Operand<'t, T>>) -> Dist<'t, T> {
        Dist::new(&Self, &[scale.into()])
    }
}

/// The parameters of the whole family, given the scale of its half.
pub(super) fn centered<'t>(p: &[Var<'t>]) -> [Var<'t>; 2] {
    [p[0].core.number(0.0), p[0]]
}

impl Distribution for HalfNormal {
    fn name(&self) -> &'static str {
        "HalfNormal"
    }

    fn parameters(&self) -> &[Parameter] {
        &[SCALE]
    }

    fn support<'t>(&self, _: &[Var<'t>]) -> Support<'t> {
        Support::positive()
    }

    fn draw<'t>(&self, p: &[Var<'t>], noise: &Noise<'t>) -> Draw<'t> {
        Draw::path(p[0] * noise.normal().abs())
    }

    fn path_through<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Draw<'t>> {
        Some(Draw::path(p[0] * (x / p[0]).stop_gradient()))
    }

    fn log_prob<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Var<'t> {
        Normal.log_prob(&centered(p), x) + LN_2
    }

    fn logit_cdf<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Var<'t>> {
        let z = x / p[0];
        Some((z * FRAC_1_SQRT_2).erf().ln() - ((-z).normal_log_cdf_derivative(0.0) + LN_2))
    }

    fn mode<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(p[0].core.number(0.0))
    }

    fn mean<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(p[0] * FRAC_2_PI.sqrt())
    }

    fn variance<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(p[0].square() * (1.0 - FRAC_2_PI))
    }

    fn entropy<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(p[0].ln() + (0.5 + LN_SQRT_TAU - LN_2))
    }

    /// Folding both sides changes no divergence, since both are symmetric.
    fn kl<'t>(&self, q: &[Var<'t>], other: &dyn Distribution, p: &[Var<'t>]) -> Option<Var<'t>> {
        other.downcast::<Self>()?;
        Normal.kl(&centered(q), &Normal, &centered(p))
    }
}
