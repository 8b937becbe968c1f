//! The logarithm of the modified Bessel function `I₀`, and its derivatives.

use super::elementary::{MAX_ORDER, alternating, log_derivative, power_derivative};
use super::{LOG_SQRT_TAU, NEGLIGIBLE};

/// From here on the asymptotic series, whose least term is about `e⁻²ˣ`, is exact to rounding.
const ASYMPTOTIC: f64 = 20.0;

/// `ln I₀(x)`.
pub fn log_i0(x: f64) -> f64 {
    log_i0_derivative(0, x)
}

/// The `n`-th derivative of [`log_i0`]. The first is `I₁(x)/I₀(x)`.
pub fn log_i0_derivative(n: u32, x: f64) -> f64 {
    if x < 0.0 { alternating(n) * log_i0_derivative(n, -x) } else { tilted(n, x, 0.0) }
}

/// The `n`-th derivative of `ln I₀(x) - x`, for `x ≥ 0`.
pub fn log_i0e(n: u32, x: f64) -> f64 {
    if x < 0.0 { f64::NAN } else { tilted(n, x, 1.0) }
}

/// The `n`-th derivative of `ln I₀(x) - tilt · x`, for `x ≥ 0`.
fn tilted(n: u32, x: f64, tilt: f64) -> f64 {
    if n > MAX_ORDER {
        return f64::NAN;
    }
    // ln I₀ = ln(1 + power series) = x - ln √(2πx) + ln(1 + asymptotic series).
    let log_one_plus = |series: fn(u32, f64) -> f64| match n {
        0 => series(0, x).ln_1p(),
        _ => {
            let total = 1.0 + series(0, x);
            log_derivative(n, |k| series(k, x) / total)
        }
    };
    let line = |slope: f64| if slope == 0.0 { 0.0 } else { slope * power_derivative(n, 1, x) };
    if x < ASYMPTOTIC {
        return log_one_plus(power_series) - line(tilt);
    }
    let log_root = match n {
        0 => LOG_SQRT_TAU + 0.5 * x.min(f64::MAX).ln(),
        _ => 0.5 * power_derivative(n - 1, -1, x),
    };
    line(1.0 - tilt) - log_root + log_one_plus(asymptotic_series)
}

/// The `k`-th derivative of `I₀(x) - 1 = Σₘ (x/2)²ᵐ / m!²`, over `m ≥ 1`.
fn power_series(k: u32, x: f64) -> f64 {
    let first = k.div_ceil(2).max(1);
    let coefficient: f64 = (1..=first).map(|m| 0.25 / f64::from(m * m)).product();
    let mut term = coefficient * power_derivative(k, 2 * first as i32, x);
    let mut sum = term;
    for m in first + 1..first + 60 {
        let (m, power) = (f64::from(m), f64::from(2 * m - k));
        term *= x * x * (m - 0.5) / (m * power * (power - 1.0));
        sum += term;
        if term <= sum * NEGLIGIBLE {
            break;
        }
    }
    sum
}

/// The `k`-th derivative of `√(2πx) e⁻ˣ I₀(x) - 1 ~ Σₘ (2m - 1)!!² / (m! (8x)ᵐ)`, over `m ≥ 1`.
fn asymptotic_series(k: u32, x: f64) -> f64 {
    let mut term = power_derivative(k, -1, x) / 8.0;
    let mut sum = term;
    for m in (2..40).map(f64::from) {
        term *= (m - 0.5).powi(2) * (m - 1.0 + f64::from(k)) / (2.0 * x * m * (m - 1.0));
        sum += term;
        if term.abs() <= sum.abs() * NEGLIGIBLE {
            break;
        }
    }
    sum
}
