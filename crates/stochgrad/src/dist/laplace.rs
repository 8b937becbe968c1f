//! The Laplace distribution.

use std::f64::consts::LN_2;

use super::Dist;
use super::location_scale::location_scale;
use crate::graph::Rng;
use crate::ops::pointwise;
use crate::tape::{Distribution, Operand, Var};

/// The Laplace distribution, with density `exp(-|z|) / (2 scale)`, where `z = (x - loc) / scale`.
///
/// A draw is pathwise to any order. The density has a kink at `loc`, so the score function has no
/// second derivative.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Laplace;

impl Laplace {
    /// `loc` is finite, and `scale` is positive and finite.
    #[track_caller]
    pub fn new<'t, T>(
        loc: impl Into<Operand<'t, T>>,
        scale: impl Into<Operand<'t, T>>,
    ) -> Dist<'t, T> {
        Dist::new(&Self, &[loc.into(), scale.into()])
    }
}

fn standard(_: &[f64], rng: &mut Rng) -> f64 {
    let u = rng.uniform();
    if u < 0.5 { (2.0 * u).ln() } else { -(2.0 * (1.0 - u)).ln() }
}

pointwise! {
    /// `E|z + eps| - 1 = |z| + exp(-|z|) - 1`, which has two derivatives at 0 although `|z|` has none.
    fn mean_distance(z: Smooth) as MeanDistance { const NANOS: f32 = 1.0; }
    value = Num(z.0.abs() + (-z.0.abs()).exp_m1());
    slopes(_) = [MeanSign::of([z])];
}

pointwise! {
    /// `E sign(z + eps)`.
    fn mean_sign(z: Kink) as MeanSign { const NANOS: f32 = 1.0; }
    value = -z.sign() * Num((-z.0.abs()).exp_m1());
    slopes(_) = [(-z * z.sign()).exp()];
}

impl Distribution for Laplace {
    location_scale!("Laplace", |noise| noise.each(&[], standard));

    fn log_prob<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Var<'t> {
        -x.standardize(p[0], p[1]).abs() - (p[1].ln() + LN_2)
    }

    fn mean<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(p[0])
    }

    fn variance<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(2.0 * p[1].square())
    }

    fn entropy<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(p[1].ln() + (1.0 + LN_2))
    }

    fn kl<'t>(&self, q: &[Var<'t>], other: &dyn Distribution, p: &[Var<'t>]) -> Option<Var<'t>> {
        other.downcast::<Self>()?;
        let ln_s = q[1].ln() - p[1].ln();
        Some(ln_s.exp() * p[0].standardize(q[0], q[1]).mean_distance() + (ln_s.expm1() - ln_s))
    }
}
