//! The standard normal on an interval `(low, high)`, which may be narrow, far out, or unbounded.

use std::f64::consts::LN_2;

use super::normal::{TAIL, inverse_log_cdf, inverse_mills};
use super::quadrature::narrow_integral;
use super::{log1mexp, normal_log_cdf};

/// `ln Φ(low) - ln Φ(high)`.
fn log_cdf_ratio(low: f64, high: f64) -> f64 {
    log_cdf_ratio_across(low, high, high - low)
}

/// [`log_cdf_ratio`], given a `width` that may have more digits than `high - low`.
fn log_cdf_ratio_across(low: f64, high: f64, width: f64) -> f64 {
    if low == f64::NEG_INFINITY && !high.is_nan() {
        low
    } else if width * high.max(1.0) < 0.02 {
        -narrow_integral(low, width, inverse_mills)
    } else if high < TAIL {
        0.5 * width * (low + high) + (inverse_mills(high) / inverse_mills(low)).ln()
    } else {
        normal_log_cdf(low) - normal_log_cdf(high)
    }
}

/// `ln(Φ(high) - Φ(low))`. Its slope in `high` is `φ(high)` over the mass, and in `low`, `-φ(low)` over it.
pub fn normal_log_mass(low: f64, high: f64) -> f64 {
    let (low, high) = if low + high > 0.0 { (-high, -low) } else { (low, high) };
    normal_log_cdf(high) + log1mexp(log_cdf_ratio(low, high))
}

/// The point of `[low, high]` that has the share `u` of the interval's mass below it.
pub fn truncated_normal_quantile(low: f64, high: f64, u: f64) -> f64 {
    let width = high - low;
    if width * low.abs().max(1.0) < 1e-8 {
        // The density is flat, and Φ could not tell the ends apart.
        return low + u * width;
    }
    // ln(w Φ(low) + v Φ(high)).
    let log_p = |low: f64, high: f64, w: f64, v: f64| {
        normal_log_cdf(high) + (v + w * log_cdf_ratio(low, high).exp()).ln()
    };
    let x = match log_p(low, high, 1.0 - u, u) {
        // So far out that x² overflows, all the mass is at the inner end.
        f64::NEG_INFINITY if u > 0.0 => high,
        below if below < -LN_2 => inverse_log_cdf(below),
        _ => match log_p(-high, -low, u, 1.0 - u) {
            f64::NEG_INFINITY if u < 1.0 => low,
            above => -inverse_log_cdf(above),
        },
    };
    if low <= high { x.clamp(low, high) } else { f64::NAN }
}

/// [`truncated_normal_quantile`] for any `loc` and `scale`. On an interval that is narrow or far out,
/// it is found as a distance from the inner end, since `loc + scale * z` would round that away.
pub fn truncated_normal_draw([loc, scale, low, high]: [f64; 4], u: f64) -> f64 {
    let (a, b, width) = ((low - loc) / scale, (high - loc) / scale, (high - low) / scale);
    let z = truncated_normal_quantile(a, b, u);
    // How far below `top` the point lies that has the share `above` of the mass above it.
    let depth = |top: f64, start: f64, [above, below]: [f64; 2]| {
        let drop = |depth: f64| log_cdf_ratio_across(top - depth, top, depth);
        let lost = above * drop(width).exp_m1();
        let goal =
            if lost > -0.5 { lost.ln_1p() } else { (below + above * drop(width).exp()).ln() };
        let newton = |depth: f64| depth + (drop(depth) - goal) / inverse_mills(top - depth);
        newton(newton(start.min(width)))
    };
    let x = match width > 1e-2 && a < 30.0 && b > -30.0 {
        true => loc + scale * z,
        false if a + b > 0.0 => low + scale * depth(-a, z - a, [u, 1.0 - u]),
        false => high - scale * depth(b, b - z, [1.0 - u, u]),
    };
    if x.is_nan() { loc } else { x }.max(low).min(high)
}

/// `dx/dlow = (1 - F) φ(low)/φ(x)` and `dx/dhigh = F φ(high)/φ(x)` for a draw `x` at the quantile `F`.
pub fn truncated_normal_draw_slopes(low: f64, high: f64, x: f64) -> [f64; 2] {
    if low + high > 0.0 {
        let [in_high, in_low] = truncated_normal_draw_slopes(-high, -low, -x);
        return [in_low, in_high];
    }
    let whole = log_cdf_ratio(low, high).exp_m1();
    let share = |low: f64, high: f64| log_cdf_ratio(low, high).exp_m1() / whole;
    [
        share(x, high) * (0.5 * (x - low) * (x + low)).exp(),
        share(low, x) * inverse_mills(high) / inverse_mills(x),
    ]
}
