//! Combinations of `exp` and `ln` that cancel when they are written out.

use std::f64::consts::LN_2;

use smallvec::SmallVec;

/// `ln(1 - eˣ)` for `x ≤ 0`.
pub fn log1mexp(x: f64) -> f64 {
    if x > -LN_2 { (-x.exp_m1()).ln() } else { (-x.exp()).ln_1p() }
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
