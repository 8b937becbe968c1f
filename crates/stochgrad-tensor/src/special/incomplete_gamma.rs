//! The CDF `F` of `Gamma(a, 1)`, and how the logarithm of a draw moves with `a` at a fixed quantile:
//! `-(∂F/∂a) / (x · pdf)`.
//!
//! Nearly all draws at small shapes take the series `F = xᵃ e⁻ˣ S / Γ(a + 1)`, with
//! `S = Σₖ xᵏ / ((a + 1) … (a + k))`. The rest take an integral over the nearer tail.

use super::beta::lgamma_difference;
use super::elementary::{log_and_log1pmx, odds_of_tail};
use super::gamma::BERNOULLI;
use super::quadrature::tail_integral;
use super::{LOG_SQRT_TAU, lgamma, log1pmx, stirling_remainder};
use crate::kernel::{Math, vectorized};

/// The terms of `S` that we sum. It is the same for every element, so that elements can run side
/// by side and no result depends on its neighbours.
const TERMS: u32 = 48;

/// Elements whose recurrences run side by side: as many as the vector registers hold.
const LANES: usize = 8;

/// Elements that go through each stage together, so that their long `exp` and `ln` overlap.
const BLOCK: usize = 8 * LANES;

/// The regularised lower incomplete gamma function `P(shape, x)`, given `ln x`.
pub fn incomplete_gamma(shape: f64, log_x: f64) -> f64 {
    incomplete_gamma_odds(shape, log_x)[0].sigmoid()
}

/// The log-odds of [`incomplete_gamma`], and their slope in `ln x`.
pub fn incomplete_gamma_odds(a: f64, log_x: f64) -> [f64; 2] {
    let x = log_x.exp();
    if x < 5.0 {
        let terms = (1..=TERMS).rev().map(f64::from);
        let series = terms.clone().fold(1.0, |sum, k| 1.0 + sum * x / (a + k));
        // For a small shape `F` may be all but 1, so each term of its logarithm must be as small as `a`.
        let rest = if a < 1.0 {
            (a * terms.fold(0.0, |sum, k| -x / k * (sum + 1.0 / (a + k)))).ln_1p()
        } else {
            series.ln() - x
        };
        return odds_of_tail(a * log_x - lgamma_difference(1.0, a) + rest, series / a);
    }
    if x == f64::INFINITY && a.is_finite() {
        return [x; 2];
    }
    // ln(x · pdf), in saddle-point form where its terms would cancel.
    let log_density = if a < 1.0 {
        a * log_x - x - lgamma(a)
    } else {
        let (_, deviance) = log_and_log1pmx((x - a) / a, log_x - a.ln());
        a * deviance + 0.5 * a.ln() - LOG_SQRT_TAU - stirling_remainder(0, a)
    };
    let ratio = nearer_tail(a, x)[0].abs();
    let [odds, slope] = odds_of_tail(log_density + ratio.ln(), ratio);
    [if x < a { odds } else { -odds }, slope]
}

/// `d(ln x)/d(shape)` for a draw `x` of `Gamma(shape, 1)`.
pub fn log_gamma_draw_slope(shape: f64, log_x: f64) -> f64 {
    let x = Math::exp(log_x);
    let ([p], [dp], [q]) = series([shape], [x]);
    let slope = slope_by_series(shape, x, log_x, [p, dp, q]);
    if slope.is_nan() { slope_by_quadrature(shape, log_x) } else { slope }
}

/// [`log_gamma_draw_slope`] of each element, several times faster.
///
/// # Panics
/// If the slices differ in length.
pub fn log_gamma_draw_slopes(out: &mut [f64], shapes: &[f64], log_xs: &[f64]) {
    assert!(out.len() == shapes.len() && out.len() == log_xs.len(), "the slices differ in length");
    for ((out, a), log_x) in
        out.chunks_mut(BLOCK).zip(shapes.chunks(BLOCK)).zip(log_xs.chunks(BLOCK))
    {
        vectorized(
            #[inline(always)]
            || block_by_series(out, a, log_x),
        );
        for (i, slope) in out.iter_mut().enumerate().filter(|(_, slope)| slope.is_nan()) {
            *slope = slope_by_quadrature(a[i], log_x[i]);
        }
    }
}

/// [`slope_by_series`] of at most [`BLOCK`] elements.
#[inline(always)]
fn block_by_series(out: &mut [f64], shapes: &[f64], log_xs: &[f64]) {
    let len = out.len().min(BLOCK);
    let (shapes, log_xs) = (&shapes[..len], &log_xs[..len]);
    let [mut a, mut x, mut p, mut dp, mut q] = [[[0.0; LANES]; BLOCK / LANES]; 5];
    a.as_flattened_mut()[..len].copy_from_slice(shapes);
    for (x, log_x) in x.as_flattened_mut().iter_mut().zip(log_xs) {
        *x = Math::exp(*log_x);
    }
    for i in 0..len.div_ceil(LANES) {
        (p[i], dp[i], q[i]) = series(a[i], x[i]);
    }
    let (x, p, dp, q) = (x.as_flattened(), p.as_flattened(), dp.as_flattened(), q.as_flattened());
    for i in 0..len {
        out[i] = slope_by_series(shapes[i], x[i], log_xs[i], [p[i], dp[i], q[i]]);
    }
}

/// `(p, ∂p/∂a, q)`, where `S = p/q` and `q = (a + 1) … (a + N)`: Horner's rule without division.
#[inline(always)]
fn series<const L: usize>(a: [f64; L], x: [f64; L]) -> ([f64; L], [f64; L], [f64; L]) {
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
    (p, dp, q)
}

/// `((ψ(a + 1) - ln x) S - ∂S/∂a) / a`, or NaN where the series would lose more than 4 digits.
///
/// As `ψ(a + 1) + q′/q = ψ(a + N + 1)`, it is `((ψ(a + N + 1) - ln x) p - p′) / (aq)`, and that `ψ`
/// is far enough out for Stirling's series.
#[inline(always)]
fn slope_by_series(a: f64, x: f64, log_x: f64, [p, dp, q]: [f64; 3]) -> f64 {
    let z = a + f64::from(TERMS + 1);
    let (r, [b2, b4, b6, ..]) = (1.0 / z, BERNOULLI);
    let digamma = Math::ln(z) - r * (0.5 + r * (b2 + r * r * (6.0 * b4 + r * r * 120.0 * b6)));
    let numerator = (digamma - log_x) * p - dp;
    let slope = numerator / q / a;
    // The last term of p. The floor keeps it from the subnormals, which are slow.
    let last_term = x.max(0.5).powi(TERMS as i32);
    let accurate = (last_term < 1e-12 * numerator) & (dp < 4e3 * numerator) & numerator.is_finite();
    if accurate { slope } else { f64::NAN }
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
    tail_integral(
        x - a,
        a,
        limit,
        #[inline(always)]
        move |u| {
            // t = x (1 + v).
            let v = sign * u;
            let curve = log1pmx(v);
            let log = curve + v;
            (a * curve + (a - x) * v - log, [sign, sign * log])
        },
    )
}
