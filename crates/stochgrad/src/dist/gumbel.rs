//! The Gumbel distribution.

use std::f64::consts::PI;

use stochgrad_tensor::special::lgamma;

use super::Dist;
use super::location_scale::location_scale;
use crate::ops::{Digamma, pointwise};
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

pointwise! {
    /// `ln Γ(1 + s)`, by its series where `1 + s` would lose the digits of `s`.
    fn log_factorial(s: Smooth) as LogFactorial { const NANOS: f32 = 25.0; }
    value = s.map(|s| {
        const ZETA_3: f64 = 1.202_056_903_159_594_2;
        if s < 1e-4 { s * (s * (PI * PI / 12.0 - s * ZETA_3 / 3.0) - EULER) } else { lgamma(1.0 + s) }
    });
    slopes(_) = [Digamma::of([s + 1.0])];
}

/// The divergence from a standard Gumbel of one with location `m` and scale `q / p`.
pub(super) fn divergence<'t>(m: Var<'t>, q: Var<'t>, p: Var<'t>) -> Var<'t> {
    let s = q / p;
    let log_moment = s.log_factorial();
    let scales = log_moment + EULER * (s - 1.0) - (q.ln() - p.ln());
    scales.nonnegative() + (log_moment - m).exp_excess()
}

impl Distribution for Gumbel {
    location_scale!("Gumbel", |noise| standard(noise));

    fn log_prob<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Var<'t> {
        let z = x.standardize(p[0], p[1]);
        -z - (-z).exp() - p[1].ln()
    }

    fn logit_cdf<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Var<'t>> {
        Some(-(-x.standardize(p[0], p[1])).hazard_odds())
    }

    fn quantile<'t>(&self, p: &[Var<'t>], logit: Var<'t>) -> Option<Var<'t>> {
        Some((-(-logit).log_hazard()).affine(p[0], p[1]))
    }

    fn mode<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(p[0])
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
        Some(divergence(q[0].standardize(p[0], p[1]), q[1], p[1]))
    }
}
