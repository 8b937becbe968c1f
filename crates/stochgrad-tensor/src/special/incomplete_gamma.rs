//! The CDF `F` of `Gamma(a, 1)`, and how the logarithm of a draw moves with `a` at a fixed quantile:
//! `-(∂F/∂a) / (x · pdf)`.
//!
//! Nearly all draws at small shapes take the series `F = xᵃ e⁻ˣ S / Γ(a + 1)`, with
//! `S = Σₖ xᵏ / ((a + 1) … (a + k))`. The rest take an integral over the nearer tail.

use std::array::from_fn;

use super::elementary::log_and_log1pmx;
use super::gamma::BERNOULLI;
use super::quadrature::tail_integral;
use super::{LOG_SQRT_TAU, lgamma, log1pmx, stirling_remainder};
use crate::kernel::{Math, vectorized};

/// The terms of `S` that we sum. It is the same for every element, so that elements can run side
/// by side and no result depends on its neighbours.
const TERMS: u32 = 48;

/// Elements that run side by side: enough vectors to hide the latency of the recurrence.
const LANES: usize = 8;

/// The regularised lower incomplete gamma function `P(shape, x)`, given `ln x`.
pub fn incomplete_gamma(shape: f64, log_x: f64) -> f64 {
    let (a, x) = (shape, log_x.exp());
    if x < 5.0 {
        let series = (1..=TERMS).rev().fold(1.0, |sum, k| 1.0 + sum * x / (a + f64::from(k)));
        return ((a * log_x - x - lgamma(a + 1.0)).exp() * series).clamp(0.0, 1.0);
    }
    if x == f64::INFINITY && a.is_finite() {
        return 1.0;
    }
    // x · pdf, in saddle-point form.
    let (_, deviance) = log_and_log1pmx((x - a) / a, log_x - a.ln());
    let log_density = a * deviance + 0.5 * a.ln() - LOG_SQRT_TAU - stirling_remainder(0, a);
    let mass = log_density.exp() * nearer_tail(a, x)[0];
    if x < a { -mass } else { 1.0 - mass }
}

/// `d(ln x)/d(shape)` for a draw `x` of `Gamma(shape, 1)`.
pub fn log_gamma_draw_slope(shape: f64, log_x: f64) -> f64 {
    let [slope] = slopes_by_series([shape], [log_x]);
    if slope.is_nan() { slope_by_quadrature(shape, log_x) } else { slope }
}

/// [`log_gamma_draw_slope`] of each element, several times faster.
///
/// # Panics
/// If the slices differ in length.
pub fn log_gamma_draw_slopes(out: &mut [f64], shapes: &[f64], log_xs: &[f64]) {
    assert!(out.len() == shapes.len() && out.len() == log_xs.len(), "the slices differ in length");
    let (blocks, rest) = out.as_chunks_mut::<LANES>();
    rest.fill(f64::NAN);
    vectorized(
        #[inline(always)]
        || {
            let inputs = shapes.as_chunks().0.iter().zip(log_xs.as_chunks().0);
            for (block, (a, log_x)) in blocks.iter_mut().zip(inputs) {
                *block = slopes_by_series(*a, *log_x);
            }
        },
    );
    for (slope, (a, log_x)) in out.iter_mut().zip(shapes.iter().zip(log_xs)) {
        if slope.is_nan() {
            *slope = log_gamma_draw_slope(*a, *log_x);
        }
    }
}

/// `((ψ(a + 1) - ln x) S - ∂S/∂a) / a`, or NaN where the series would lose more than 4 digits.
///
/// To avoid division, `S = p/q` with `q = (a + 1) … (a + N)`. Then `ψ(a + 1) + q′/q = ψ(a + N + 1)`,
/// which is far enough out for Stirling's series, and the slope is `((ψ(a + N + 1) - ln x) p - p′) / (aq)`.
#[inline(always)]
fn slopes_by_series<const L: usize>(a: [f64; L], log_x: [f64; L]) -> [f64; L] {
    let x: [f64; L] = from_fn(|i| Math::exp(log_x[i]));
    let (mut p, mut dp, mut q, mut dq) = ([1.0; L], [0.0; L], [1.0; L], [0.0; L]);
    for k in (1..TERMS + 1).rev() {
        for i in 0..L {
            let factor = a[i] + f64::from(k);
            dq[i] = factor * dq[i] + q[i];
            q[i] *= factor;
            dp[i] = x[i] * dp[i] + dq[i];
            p[i] = x[i] * p[i] + q[i];
        }
    }
    let mut slopes = [0.0; L];
    for i in 0..L {
        let z = a[i] + f64::from(TERMS + 1);
        let (r, [b2, b4, b6, ..]) = (1.0 / z, BERNOULLI);
        let digamma = Math::ln(z) - r * (0.5 + r * (b2 + r * r * (6.0 * b4 + r * r * 120.0 * b6)));
        let numerator = (digamma - log_x[i]) * p[i] - dp[i];
        let slope = numerator / q[i] / a[i];
        let converged = x[i].powi(TERMS as i32) < 1e-12 * numerator;
        let cancelled = dp[i] > 4e3 * numerator;
        slopes[i] =
            if converged & !cancelled & (numerator < f64::INFINITY) { slope } else { f64::NAN };
    }
    slopes
}

/// `∫ (ln t - ψ(a)) pdf(t) dt / (x · pdf(x))` over the nearer tail.
fn slope_by_quadrature(a: f64, log_x: f64) -> f64 {
    let x = log_x.exp();
    if log_x.is_infinite() || x.is_infinite() {
        return (-log_x).exp() / a;
    }
    let (log_ratio, _) = log_and_log1pmx((x - a) / a, log_x - a.ln());
    let score = log_ratio + 0.5 / a - stirling_remainder(1, a);
    let [mass, log_moment] = nearer_tail(a, x);
    score * mass + log_moment
}

/// `∫ [1, ln(t/x)] pdf(t) dt / (x · pdf(x))`, from `x` to 0 if `x < a`, and else to infinity.
fn nearer_tail(a: f64, x: f64) -> [f64; 2] {
    let (sign, limit) = if x < a { (-1.0, 1.0) } else { (1.0, f64::INFINITY) };
    tail_integral(x - a, a, limit, |u| {
        // t = x (1 + v).
        let v = sign * u;
        let curve = log1pmx(v);
        let log = curve + v;
        (a * curve + (a - x) * v - log, [sign, sign * log])
    })
}
