//! Differences of `ln Γ` and of its derivatives, without cancellation.

use super::gamma::{ASYMPTOTIC, BERNOULLI};
use super::quadrature::narrow_integral;
use super::{LOG_SQRT_TAU, digamma, lgamma, polygamma, stirling_remainder};

/// `ln B(a, b)`. Its slope in `a` is `-polygamma_difference(0, a, b)`.
pub fn log_beta(a: f64, b: f64) -> f64 {
    let (small, large) = if a < b { (a, b) } else { (b, a) };
    if large < ASYMPTOTIC {
        return lgamma(a) + lgamma(b) - lgamma(a + b);
    }
    let shared = stirling_remainder(0, large)
        - stirling_remainder(0, a + b)
        - (large - 0.5) * (small / large).ln_1p();
    if small < ASYMPTOTIC {
        shared + lgamma(small) + small * (1.0 - (a + b).ln())
    } else {
        shared + stirling_remainder(0, small) + LOG_SQRT_TAU
            - 0.5 * small.ln()
            - small * (large / small).ln_1p()
    }
}

/// `ln Γ(x + h) - ln Γ(x)`, for an `h` from 0 to a few units.
pub(super) fn lgamma_difference(x: f64, h: f64) -> f64 {
    if h < 0.01 * x { narrow_integral(x, h, digamma) } else { lgamma(x + h) - lgamma(x) }
}

/// `ψ⁽ⁿ⁾(x + h) - ψ⁽ⁿ⁾(x)`, for `x > 0` and `h ≥ 0`. Its slope in `x` is itself at `n + 1`, and in `h`
/// it is `polygamma(n + 1, x + h)`.
pub fn polygamma_difference(n: u32, x: f64, h: f64) -> f64 {
    if n == 0 {
        digamma_difference(x, h)
    } else if h * (f64::from(n) + 1.0) < 0.01 * x {
        narrow_integral(x, h, |t| polygamma(n.saturating_add(1), t))
    } else {
        polygamma(n, x + h) - polygamma(n, x)
    }
}

/// The recurrence and Stirling's series for `ψ`, with each difference of terms taken on paper.
pub(super) fn digamma_difference(x: f64, h: f64) -> f64 {
    if x < 0.0 {
        return f64::NAN;
    }
    let (mut z, mut steps) = (x, 0.0);
    while z < ASYMPTOTIC {
        steps += h / (z + h) / z;
        z += 1.0;
    }
    // With u = 1/z and v = 1/(z + h): gap = u²ʲ - v²ʲ, power = v²ʲ, factorial = (2j - 1)!.
    let (u, v) = (1.0 / z, 1.0 / (z + h));
    let first_gap = h * v * u * (u + v);
    let (mut series, mut gap, mut power, mut factorial) = (0.0, first_gap, v * v, 1.0);
    for (j, coefficient) in (1..).map(f64::from).zip(BERNOULLI) {
        series += coefficient * factorial * gap;
        gap = gap * u * u + power * first_gap;
        power *= v * v;
        factorial *= 2.0 * j * (2.0 * j + 1.0);
    }
    steps + (h / z).ln_1p() + 0.5 * h * v * u + series
}
