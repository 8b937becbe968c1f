//! The standard normal on an interval `(low, high)`, which may be narrow, far out, or unbounded.

use std::f64::consts::LN_2;

use super::normal::{TAIL, inverse_log_cdf, inverse_mills};
use super::quadrature::narrow_integral;
use super::{log1mexp, normal_log_cdf};

/// `ln Φ(low) - ln Φ(high)`.
fn log_cdf_ratio(low: f64, high: f64) -> f64 {
    let width = high - low;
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
