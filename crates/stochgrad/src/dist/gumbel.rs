//! The Gumbel distribution.

use std::f64::consts::PI;

use super::Dist;
use super::location_scale::location_scale;
use crate::tape::{Distribution, Noise, Operand, Var};

/// The Euler–Mascheroni constant: the mean of a standard Gumbel draw.
pub(super) const EULER: f64 = 0.577_215_664_901_532_9;

/// The Gumbel distribution of maxima, with density `exp(-z - e⁻ᶻ) / scale`, where
/// `z = (x - loc) / scale`.
///
/// A draw is `loc - scale * ln(-ln u)`, pathwise to any order, and always finite.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Gumbel;

impl Gumbel {
    /// `loc` is finite, and `scale` is positive and finite.
    #[track_caller]
    pub fn new<'t, T>(
        loc: impl Into<Operand<'t, T>>,
        scale: impl Into<Operand<'t, T>>,
    ) -> Dist<'t, T> {
        Dist::new(&Self, &[loc.into(), scale.into()])
    }
}

pub(super) fn standard<'t>(noise: &Noise<'t>) -> Var<'t> {
    -(-noise.uniform().ln()).ln()
}

impl Distribution for Gumbel {
    location_scale!("Gumbel", |noise| standard(noise));

    fn log_prob<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Var<'t> {
        let z = x.standardize(p[0], p[1]);
        -z - (-z).exp() - p[1].ln()
    }

    fn mean<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(p[0] + EULER * p[1])
    }

    fn variance<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(p[1].square() * (PI * PI / 6.0))
    }

    fn entropy<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(p[1].ln() + (1.0 + EULER))
    }

    fn kl<'t>(&self, q: &[Var<'t>], other: &dyn Distribution, p: &[Var<'t>]) -> Option<Var<'t>> {
        other.downcast::<Self>()?;
        let (m, s) = (q[0].standardize(p[0], p[1]), q[1] / p[1]);
        Some(m + EULER * (s - 1.0) - s.ln() + ((s + 1.0).lgamma() - m).expm1())
    }
}
