//! The derivatives of `ln Γ`, and what is left of them after Stirling's formula.

use super::beta::digamma_difference;
use super::elementary::{MAX_ORDER, alternating, power_derivative};
use super::{LOG_SQRT_TAU, NEGLIGIBLE, lgamma};

/// `B₂ⱼ / (2j)!` for `j = 1, 2, …`, where `B` are the Bernoulli numbers.
pub(super) const BERNOULLI: [f64; 10] = [
    1.0 / 12.0,
    -1.0 / 720.0,
    1.0 / 30_240.0,
    -1.0 / 1_209_600.0,
    1.0 / 47_900_160.0,
    -691.0 / 1_307_674_368_000.0,
    1.0 / 74_724_249_600.0,
    -3_617.0 / 10_670_622_842_880_000.0,
    43_867.0 / 5_109_094_217_170_944_000.0,
    -174_611.0 / 802_857_662_698_291_200_000.0,
];

/// From here on, plus the order of the derivative, Stirling's series is exact to rounding.
pub(super) const ASYMPTOTIC: f64 = 10.0;

/// `Σⱼ B₂ⱼ/(2j)! · (n + 1)(n + 2) … (n + 2j - 2) / x²ʲ⁻²`: the `n`-th derivative of Stirling's
/// series, over `(-1)ⁿ n! / xⁿ⁺¹`.
#[inline(always)]
fn stirling_series(n: f64, x: f64) -> f64 {
    let inverse_square = 1.0 / (x * x);
    BERNOULLI.iter().enumerate().rev().fold(0.0, |sum, (j, coefficient)| {
        let k = n + 2.0 * j as f64;
        coefficient + sum * ((k + 1.0) * (k + 2.0) * inverse_square)
    })
}

/// `n! / xⁿ⁺¹`.
fn factorial_over_power(n: u32, x: f64) -> f64 {
    if n <= MAX_ORDER {
        (1..=n).fold(1.0 / x, |product, k| product * (f64::from(k) / x))
    } else {
        let s = f64::from(n) + 1.0;
        (lgamma(s) - s * x.ln()).exp()
    }
}

/// `ψ(x)`, the derivative of `ln Γ(x)`.
pub fn digamma(x: f64) -> f64 {
    if x <= 0.0 {
        return reflected(0, x);
    }
    // Beside its zero, ψ keeps its relative accuracy as a difference. The zero is ROOT + ROOT_REST.
    const ROOT: f64 = 1.461_632_144_968_362_2;
    const ROOT_REST: f64 = 9.549_995_429_965_697e-17;
    if (x - ROOT).abs() < 0.1 {
        return digamma_difference(ROOT, x - ROOT - ROOT_REST);
    }
    // ψ(x) = ψ(x + 1) - 1/x.
    let (mut z, mut steps) = (x, 0.0);
    while z < ASYMPTOTIC {
        steps += 1.0 / z;
        z += 1.0;
    }
    z.ln() - (0.5 + stirling_series(1.0, z) / z) / z - steps
}

/// The `n`-th derivative of [`digamma`].
pub fn polygamma(n: u32, x: f64) -> f64 {
    if n == 0 {
        return digamma(x);
    }
    if x <= 0.0 {
        return reflected(n, x);
    }
    // ψ⁽ⁿ⁾(x) = (-1)ⁿ⁺¹ n!/xˢ · Σₖ (x/(x + k))ˢ with s = n + 1. Within 100 terms either they have
    // died out, or x + k is large enough for the Euler-Maclaurin formula to give the rest.
    let s = f64::from(n) + 1.0;
    let (mut z, mut term, mut sum) = (x, 1.0, 0.0);
    while z < ASYMPTOTIC + s && term > NEGLIGIBLE {
        sum += term;
        z += 1.0;
        term = (x / z).powf(s);
    }
    if term > NEGLIGIBLE {
        // Relative to the first term, over x, so that a huge x does not overflow.
        let rest = 1.0 / (s - 1.0) + (0.5 + s * stirling_series(s, z) / z) / z;
        let scaled = sum / x + term * rest * if z == x { 1.0 } else { z / x };
        return -alternating(n) * factorial_over_power(n - 1, x) * f64::from(n) * scaled;
    }
    -alternating(n) * factorial_over_power(n, x) * sum
}

/// `ψ⁽ⁿ⁾(x)` for `x ≤ 0`: the poles to the left of `x`, and those between `x` and zero.
fn reflected(n: u32, x: f64) -> f64 {
    let sign = -alternating(n);
    let (left, right) = (x - x.floor(), x.ceil() - x);
    if left == 0.0 {
        // An even order changes sign at a pole. At zero we take the limit from the right.
        return if sign > 0.0 || x == 0.0 { sign * f64::INFINITY } else { f64::NAN };
    }
    let poles = if left == right && sign < 0.0 {
        0.0
    } else {
        match (polygamma(n, left), sign * polygamma(n, right)) {
            (near, _) if near.is_infinite() && left < right => near,
            (_, near) if near.is_infinite() => near,
            (from_left, from_right) => from_left + from_right,
        }
    };
    poles - sign * polygamma(n, 1.0 - x)
}

/// The `n`-th derivative of `ln Γ(x) - (x - ½) ln x + x - ln √(2π)`, for `x > 0`.
///
/// It is about `1/(12x)`, so a sum of `ln Γ` whose large parts cancel on paper keeps its digits.
pub fn stirling_remainder(n: u32, x: f64) -> f64 {
    if x >= ASYMPTOTIC + f64::from(n) {
        return alternating(n) * factorial_over_power(n, x) * stirling_series(f64::from(n), x);
    }
    match n {
        0 => lgamma(x) - (x - 0.5) * x.ln() + x - LOG_SQRT_TAU,
        1 => digamma(x + 1.0) - x.ln() - 0.5 / x,
        2..=MAX_ORDER => {
            polygamma(n - 1, x + 1.0)
                - power_derivative(n - 2, -1, x)
                - 0.5 * power_derivative(n - 1, -1, x)
        }
        _ => f64::NAN,
    }
}
