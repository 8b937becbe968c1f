//! A mixture of normal distributions.

use std::f64::consts::FRAC_1_SQRT_2;

use super::chance::Chance;
use super::classes::Classes;
use super::location_scale::{LOC, SCALE};
use super::{Dist, mixture, normal};
use crate::graph::Parameter;
use crate::tape::{Distribution, Draw, Noise, Operand, Support, Var};

/// A number from one of several normal distributions, which lie along the last axis of each parameter.
///
/// Its path comes from its CDF, and is of the first order. The slope in the weights is carried by draws
/// between the components, which may be too rare for any run to see. So [`Auto`](crate::estimator::Auto)
/// takes the score function if a gradient reaches the logits. Choose
/// [`Pathwise`](crate::estimator::Pathwise) for components that overlap.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct NormalMixture;

impl NormalMixture {
    /// The weights are `softmax(logits)`. All three have the same length in their last axis.
    #[track_caller]
    pub fn new<'t, T>(
        logits: impl Into<Operand<'t, T>>,
        loc: impl Into<Operand<'t, T>>,
        scale: impl Into<Operand<'t, T>>,
    ) -> Dist<'t, T> {
        Dist::new(&Self, &[logits.into(), loc.into(), scale.into()])
    }
}

/// The mean of `x` over the components.
fn weighted<'t>(p: &[Var<'t>], x: Var<'t>) -> Var<'t> {
    (p[0].softmax(-1) * x).sum_axis(-1)
}

/// The log-density of `x` together with each component.
fn log_joint<'t>(p: &[Var<'t>], x: Var<'t>) -> Var<'t> {
    p[0].log_softmax(-1) + x.unsqueeze(-1).normal_log_prob(p[1], p[2])
}

impl Distribution for NormalMixture {
    fn name(&self) -> &'static str {
        "NormalMixture"
    }

    fn parameters(&self) -> &[Parameter] {
        const { &[Classes::LOGITS.erratic(), LOC.vector(), SCALE.vector()] }
    }

    fn support<'t>(&self, _: &[Var<'t>]) -> Support<'t> {
        Support::real()
    }

    fn draw<'t>(&self, p: &[Var<'t>], noise: &Noise<'t>) -> Draw<'t> {
        let component = Classes(Chance::Logits).quantile(p[0], noise.uniform());
        Draw::value(noise.normal().unsqueeze(-1).affine(p[1], p[2]).pick(-1, component))
    }

    fn log_prob<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Var<'t> {
        log_joint(p, x).logsumexp(-1)
    }

    fn logit_cdf<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Var<'t>> {
        Some(mixture::odds(
            p[0].log_softmax(-1),
            normal::odds(x.unsqueeze(-1).standardize(p[1], p[2])),
        ))
    }

    fn posterior<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Var<'t>> {
        Some(log_joint(p, x).softmax(-1))
    }

    fn cdf<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Var<'t>> {
        let z = x.unsqueeze(-1).standardize(p[1], p[2]);
        Some(0.5 + 0.5 * weighted(p, (z * FRAC_1_SQRT_2).erf()))
    }

    fn mean<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(weighted(p, p[1]))
    }

    fn variance<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(weighted(p, p[2].square() + (p[1] - weighted(p, p[1]).unsqueeze(-1)).square()))
    }
}
