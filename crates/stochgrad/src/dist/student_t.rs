//! Student's t distribution.

use std::f64::consts::LN_2;

use stochgrad_tensor::kernel::Math;
use stochgrad_tensor::special;

use super::Dist;
use super::implicit::{each, first_order};
use super::incomplete::Incomplete;
use super::location_scale::{LOC, SCALE};
use super::normal::LN_SQRT_TAU;
use super::{beta, gamma};
use crate::graph::{Domain, Parameter};
use crate::ops::pointwise;
use crate::tape::{Distribution, Draw, Noise, Operand, Support, Var};

/// Student's t distribution, with density proportional to `(1 + z²/df)^(-(df + 1)/2)`, where
/// `z = (x - loc) / scale`.
///
/// A draw is a normal over the root of a Gamma. Its gradient is implicit, and of the first order.
/// The mean needs `df > 1`, and the variance `df > 2`. Well below `df = 1`, draws can overflow.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct StudentT;

impl StudentT {
    /// `loc` is finite. `df` and `scale` are positive and finite.
    #[track_caller]
    pub fn new<'t, T>(
        df: impl Into<Operand<'t, T>>,
        loc: impl Into<Operand<'t, T>>,
        scale: impl Into<Operand<'t, T>>,
    ) -> Dist<'t, T> {
        Dist::new(&Self, &[df.into(), loc.into(), scale.into()])
    }
}

pointwise! {
    /// `n ln(1 + x/n)`, whose slope in `n` keeps its digits as it tends to `x`.
    fn compounded(x: Smooth, n: Smooth) as Compounded { const NANOS: f32 = 1.5; }
    value = n * Num((x / n).0.ln_1p());
    slopes(_) = [n / (n + x), CompoundedSlope::of([x / n])];
}

pointwise! {
    /// `ln(1 + w) - w / (1 + w)`.
    fn compounded_slope(w: Smooth) as CompoundedSlope { const NANOS: f32 = 5.0; }
    value = w.map(|w| {
        let share = w / (1.0 + w);
        if w < 1.0 { -special::log1pmx(-share) } else { w.ln_1p() - share }
    });
    slopes(_) = [w / (w + 1.0) / (w + 1.0)];
}

/// The log-density at 0 for a scale of 1. Stirling's form of each `ln Γ` cancels on paper.
fn log_peak(df: Var<'_>) -> Var<'_> {
    let half = 0.5 * df;
    let remainders = (half + 0.5).stirling_remainder(0.0) - half.stirling_remainder(0.0);
    half * (1.0 / df).log1pmx() + remainders - LN_SQRT_TAU
}

/// The log-odds of the standard CDF, and their slope. Both tails together are the CDF of
/// `Beta(df/2, 1/2)` at the logit `ln(df / z²)`.
fn odds([z, df]: [f64; 2]) -> [f64; 2] {
    let size = if z.abs() < NEAR_ZERO { NEAR_ZERO } else { z.abs() };
    let [tails, slope] = special::incomplete_beta_odds(0.5 * df, 0.5, df.ln() - 2.0 * size.ln());
    [(LN_2 - tails).softplus() * z.signum(), (LN_2 - tails).sigmoid() * 2.0 * slope / size]
}

/// The CDF is linear within this of 0, where its formulas have only a limit.
const NEAR_ZERO: f64 = 1e-30;

/// How the standard quantile `z` moves with `df`.
fn draw_slope([z, df]: [f64; 2]) -> f64 {
    let logit = df.ln() - 2.0 * z.abs().max(NEAR_ZERO).ln();
    0.5 * z * (1.0 / df - 0.5 * special::logit_beta_draw_slopes(0.5 * df, 0.5, logit)[0])
}

static CDF: Incomplete = Incomplete {
    name: "CDF of StudentT",
    odds: |out, x| each(out, x, |x| odds(x)[0]),
    slope: |out, x| each(out, x, |x| odds(x)[1]),
    log_density: |x| StudentT.log_prob(&[x[1], x[0].core.number(0.0), x[0].core.number(1.0)], x[0]),
    draw_slopes: &[|out, x| each(out, x, draw_slope)],
};

impl Distribution for StudentT {
    fn name(&self) -> &'static str {
        "StudentT"
    }

    fn parameters(&self) -> &[Parameter] {
        const { &[Parameter::new("df", Domain::Positive), LOC, SCALE] }
    }

    fn support<'t>(&self, _: &[Var<'t>]) -> Support<'t> {
        Support::real()
    }

    fn draw<'t>(&self, p: &[Var<'t>], noise: &Noise<'t>) -> Draw<'t> {
        let log_variance = (p[0].ln() - LN_2) - gamma::log_standard(0.5 * p[0], noise);
        first_order((noise.normal() * (0.5 * log_variance).exp()).affine(p[1], p[2]))
    }

    /// `ln(z² / df)` is the logit of a draw of `Beta(1/2, df/2)`.
    fn path_through<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Draw<'t>> {
        let z = x.standardize(p[1], p[2]).stop_gradient();
        let logit = beta::logit_through(z.core.number(0.5), 0.5 * p[0], (z.square() / p[0]).ln());
        let stretch = (0.5 * (logit + p[0].ln()).centered()).exp();
        Some(Draw::first_order(x, (z * stretch).affine(p[1], p[2])))
    }

    fn log_prob<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Var<'t> {
        let z2 = x.standardize(p[1], p[2]).square();
        log_peak(p[0]) - p[2].ln() - 0.5 * (z2.compounded(p[0]) + (z2 / p[0]).log1p())
    }

    fn logit_cdf<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Var<'t>> {
        Some(CDF.at(x.standardize(p[1], p[2]), &p[..1]))
    }

    fn mode<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(p[1])
    }

    fn mean<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        (p[0] - 1.0).require("mean of StudentT", "(df - 1)", Domain::Positive);
        Some(p[1])
    }

    fn variance<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        let spare = (p[0] - 2.0).require("variance of StudentT", "(df - 2)", Domain::Positive);
        Some(p[2].square() * (p[0] / spare))
    }

    fn entropy<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        let half = 0.5 * p[0];
        Some((half + 0.5) * half.polygamma_gap(0.5, 0.0) - log_peak(p[0]) + p[2].ln())
    }
}
