//! The logistic distribution.

use std::f64::consts::PI;

use super::Dist;
use super::location_scale::location_scale;
use crate::ops::pointwise;
use crate::tape::{Distribution, Operand, Var};

/// The logistic distribution, with density `σ(z) σ(-z) / scale`, where `z = (x - loc) / scale`.
///
/// A draw is `loc + scale * logit(u)`, pathwise to any order.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Logistic;

impl Logistic {
    /// `loc` is finite, and `scale` is positive and finite.
    #[track_caller]
    pub fn new<'t, T>(
        loc: impl Into<Operand<'t, T>>,
        scale: impl Into<Operand<'t, T>>,
    ) -> Dist<'t, T> {
        Dist::new(&Self, &[loc.into(), scale.into()])
    }
}

pointwise! {
    /// `ln σ(z) + ln σ(-z)`.
    pub(super) fn logistic_log_prob(z: Smooth) as LogisticLogProb { const NANOS: f32 = 1.5; }
    value = -Num(z.0.abs()) - Num((-z.0.abs()).softplus()) * 2.0;
    slopes(_) = [-(z * 0.5).tanh()];
}

impl Distribution for Logistic {
    location_scale!("Logistic", |noise| noise.uniform().logit());

    fn log_prob<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Var<'t> {
        x.standardize(p[0], p[1]).logistic_log_prob() - p[1].ln()
    }

    fn logit_cdf<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Var<'t>> {
        Some(x.standardize(p[0], p[1]))
    }

    fn quantile<'t>(&self, p: &[Var<'t>], logit: Var<'t>) -> Option<Var<'t>> {
        Some(logit.affine(p[0], p[1]))
    }

    fn mode<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(p[0])
    }

    fn mean<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(p[0])
    }

    fn variance<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(p[1].square() * (PI * PI / 3.0))
    }

    fn entropy<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(p[1].ln() + 2.0)
    }
}
