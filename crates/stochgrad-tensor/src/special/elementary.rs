//! Combinations of `exp` and `ln` that cancel when they are written out.

use std::f64::consts::LN_2;

use smallvec::SmallVec;

use super::gamma::BERNOULLI;
use crate::kernel::Math;

/// `ln(1 - eˣ)` for `x ≤ 0`.
pub fn log1mexp(x: f64) -> f64 {
    if x > -LN_2 { (-x.exp_m1()).ln() } else { (-x.exp()).ln_1p() }
}

/// `ln(1 + x) - x`. Its slope is `-x / (1 + x)`.
#[inline(always)]
pub fn log1pmx(x: f64) -> f64 {
    // ln(1 + x) = 2 atanh r = 2r + 2r³/3 + …, and 2r - x = -xr.
    let r = x / (2.0 + x);
    let mut series = 0.0;
    for k in (1..10).rev() {
        series = series * (r * r) + 2.0 / f64::from(2 * k + 1);
    }
    // Both forms are computed, so that a loop over this function vectorises.
    let (near, far) = (r * (r * r * series - x), Math::ln_1p(x.min(f64::MAX)) - x);
    if x.abs() > 0.25 { far } else { near }
}

/// The `n`-th derivative of `ln((eˣ - 1)/x)`, the log-normaliser of the density `eˣᵗ` on `0 < t < 1`.
/// The first two are its mean and its variance.
pub fn log_exprel(n: u32, x: f64) -> f64 {
    if n > MAX_ORDER || x.is_nan() {
        f64::NAN
    } else if x.abs() < 1.0 {
        // x/2 + Σⱼ B₂ⱼ/(2j)! · x²ʲ/(2j).
        let term = |(j, b): (i32, f64)| b / f64::from(2 * j) * power_derivative(n, 2 * j, x);
        0.5 * power_derivative(n, 1, x) + (1..).zip(BERNOULLI).map(term).sum::<f64>()
    } else if x > 0.0 {
        power_derivative(n, 1, x) + alternating(n) * log_exprel(n, -x.min(f64::MAX))
    } else if n == 0 {
        log1mexp(x) - (-x).ln()
    } else {
        // ln(1 - eˣ) = -Σₖ eᵏˣ/k.
        let terms = (f64::from(40 + 5 * n) / -x).ceil() as u32;
        let term = |k: f64| (k * x + f64::from(n - 1) * k.ln()).exp();
        -power_derivative(n - 1, -1, x) - (1..=terms).map(f64::from).map(term).sum::<f64>()
    }
}

/// `ln(1 + x)` and [`log1pmx`], given another way to the former for when `1 + x` has lost digits.
pub(super) fn log_and_log1pmx(x: f64, log: f64) -> (f64, f64) {
    if x.abs() < 0.5 { (x.ln_1p(), log1pmx(x)) } else { (log, log - x) }
}

/// The log-odds of a tail, and the size of their slope, from its logarithm and its `ratio` to the density.
pub(super) fn odds_of_tail(log: f64, ratio: f64) -> [f64; 2] {
    let log = if log > 0.0 { 0.0 } else { log };
    [log - log1mexp(log), 1.0 / (ratio * log.exp_m1()).abs()]
}

/// `-ln(1 + e⁻ˣ)`.
pub(super) fn log_sigmoid(x: f64) -> f64 {
    x.min(0.0) - (-x.abs()).exp().ln_1p()
}

/// `(-1)ⁿ`.
pub(super) fn alternating(n: u32) -> f64 {
    if n.is_multiple_of(2) { 1.0 } else { -1.0 }
}

/// `p (p - 1) … (p - n + 1) xᵖ⁻ⁿ`, the `n`-th derivative of `xᵖ`.
pub(super) fn power_derivative(n: u32, p: i32, x: f64) -> f64 {
    let factor: f64 = (0..n).map(|k| f64::from(p) - f64::from(k)).product();
    if factor == 0.0 { 0.0 } else { factor * x.powi(p - n as i32) }
}

/// The highest order whose factorial is finite. Most derivatives beyond it are NaN.
pub(super) const MAX_ORDER: u32 = 170;

/// The `n`-th derivative of `ln f`, for `n ≥ 1`, given `k ↦ f⁽ᵏ⁾/f`, which is called for
/// `k = 1, …, n` in turn. This is the recurrence from moments to cumulants.
pub(super) fn log_derivative(n: u32, moment: impl FnMut(u32) -> f64) -> f64 {
    let moments: SmallVec<[f64; 4]> = (1..=n).map(moment).collect();
    let mut cumulants = moments.clone();
    for k in 1..moments.len() {
        let mut choose = 1.0;
        for j in 0..k {
            cumulants[k] -= choose * cumulants[j] * moments[k - 1 - j];
            choose *= (k - j) as f64 / (j + 1) as f64;
        }
    }
    cumulants[moments.len() - 1]
}
