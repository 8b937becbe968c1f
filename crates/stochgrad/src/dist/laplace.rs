//! The Laplace distribution.

use std::f64::consts::LN_2;

use super::Dist;
use super::divergence::ExpExcess;
use super::location_scale::location_scale;
use crate::graph::Rng;
use crate::ops::{Expm1, pointwise};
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
    /// `r E|z + eps| - 1 - ln r` for `z = gap / q` and the ratio of scales `r = q / p`. It has two
    /// derivatives at a gap of 0, although `|z|` has none.
    fn laplace_kl(gap: Smooth, q: Smooth, p: Smooth) as LaplaceKl { const NANOS: f32 = 4.0; }
    value = {
        let (gap, z) = (Num(gap.0.abs()), Num((gap / q).0.abs()));
        let shift = if z.0 > F::ONE { gap + q * Expm1::of([-z]) } else { q * ExpExcess::of([-z]) };
        shift / p + ExpExcess::of([q.ln() - p.ln()])
    };
    slopes(y) = [
        MeanSign::of([gap / q]) / p,
        MeanStretch::of([gap / q]) / p - q.recip(),
        (p.ln() - q.ln() - y) / p,
    ];
}

pointwise! {
    /// `E[eps sign(z + eps)] = (1 + |z|) exp(-|z|)`.
    fn mean_stretch(z: Kink) as MeanStretch { const NANOS: f32 = 1.0; }
    value = Num((-z.0.abs()).exp()).times(Num(z.0.abs()) + 1.0);
    slopes(_) = [(-z * z.sign()).exp().times(-z)];
}

pointwise! {
    /// `E sign(z + eps)`.
    fn mean_sign(z: Kink) as MeanSign { const NANOS: f32 = 1.0; }
    value = -z.sign() * Num((-z.0.abs()).exp_m1());
    slopes(_) = [(-z * z.sign()).exp()];
}

/// The odd function that is `half` from 0 up.
fn odd<'t>(x: Var<'t>, half: fn(Var<'t>) -> Var<'t>) -> Var<'t> {
    x.lt(0.0).select_continuous(-half(-x), half(x))
}

impl Distribution for Laplace {
    location_scale!("Laplace", |noise| noise.each(&[], standard));

    fn log_prob<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Var<'t> {
        -x.standardize(p[0], p[1]).abs() - (p[1].ln() + LN_2)
    }

    fn logit_cdf<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Var<'t>> {
        Some(odd(x.standardize(p[0], p[1]), |z| z + (-(-z).expm1()).log1p()))
    }

    fn quantile<'t>(&self, p: &[Var<'t>], logit: Var<'t>) -> Option<Var<'t>> {
        Some(odd(logit, |logit| logit.softplus() - LN_2).affine(p[0], p[1]))
    }

    fn mode<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(p[0])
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
        Some((q[0] - p[0]).laplace_kl(q[1], p[1]))
    }
}
