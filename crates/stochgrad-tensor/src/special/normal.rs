//! The standard normal CDF `Φ`, with density `φ`, far into its tails.

use std::f64::consts::{FRAC_1_SQRT_2, PI, SQRT_2};

use smallvec::{SmallVec, smallvec};

use super::elementary::{MAX_ORDER, log_derivative, log_sigmoid, power_derivative};
use super::{LOG_SQRT_TAU, erf, erfc};

/// Below this, the continued fraction of [`tail_moment_ratios`] is short.
pub(super) const TAIL: f64 = -4.0;

fn log_density(x: f64) -> f64 {
    -0.5 * x * x - LOG_SQRT_TAU
}

fn cdf(x: f64) -> f64 {
    0.5 * erfc(-x * FRAC_1_SQRT_2)
}

/// `mₖ/mₖ₋₁` for `k = 1, …, n`, where `mₖ = ∫₀^∞ uᵏ exp(xu - u²/2) du` is the `k`-th derivative of
/// `Φ/φ`. By parts, `rₖ = k/(rₖ₊₁ - x)`, which is Laplace's continued fraction.
fn tail_moment_ratios(n: u32, x: f64) -> SmallVec<[f64; 4]> {
    let mut ratios = smallvec![0.0; n as usize];
    let mut ratio = 0.0;
    for k in (1..=2 * n + 12 + (500.0 / (x * x)) as u32).rev() {
        ratio = f64::from(k) / (ratio - x);
        if k <= n {
            ratios[k as usize - 1] = ratio;
        }
    }
    ratios
}

/// `φ(x)/Φ(x)`.
pub(super) fn inverse_mills(x: f64) -> f64 {
    if x < TAIL { tail_moment_ratios(1, x)[0] - x } else { log_density(x).exp() / cdf(x) }
}

/// `ln Φ(x)`.
pub fn normal_log_cdf(x: f64) -> f64 {
    if x < TAIL {
        log_density(x) - inverse_mills(x).ln()
    } else if x < 0.0 {
        cdf(x).ln()
    } else {
        (-cdf(-x)).ln_1p()
    }
}

/// The `n`-th derivative of [`normal_log_cdf`]. The first is the inverse Mills ratio `φ(x)/Φ(x)`.
pub fn normal_log_cdf_derivative(n: u32, x: f64) -> f64 {
    match n {
        0 => normal_log_cdf(x),
        1 => inverse_mills(x),
        2..=MAX_ORDER if x < TAIL => {
            let (ratios, mut moment) = (tail_moment_ratios(n, x), 1.0);
            let log_mills = log_derivative(n, |k| {
                moment *= ratios[k as usize - 1];
                moment
            });
            log_mills - 0.5 * power_derivative(n, 2, x)
        }
        2..=MAX_ORDER => {
            // φ⁽ᵏ⁾ = -x φ⁽ᵏ⁻¹⁾ - (k - 1) φ⁽ᵏ⁻²⁾.
            let (mut before, mut moment, x) = (0.0, inverse_mills(x), x.min(f64::MAX));
            log_derivative(n, |k| {
                (before, moment) = (moment, -x * moment - f64::from(k - 1) * before);
                before
            })
        }
        _ => f64::NAN,
    }
}

/// `Φ⁻¹(p)`.
pub fn normal_inverse_cdf(p: f64) -> f64 {
    let q = p - 0.5;
    if q.abs() < 0.25 {
        // Halley's method on Φ(x) - ½ = q, from two terms of the inverse's Taylor series.
        let start = SQRT_2 * PI.sqrt() * q * (1.0 + PI / 3.0 * q * q);
        (0..2).fold(start, |x, _| {
            let step = (0.5 * erf(x * FRAC_1_SQRT_2) - q) * (-log_density(x)).exp();
            x - step / (1.0 + 0.5 * x * step)
        })
    } else if q < 0.0 {
        inverse_log_cdf(p.ln())
    } else {
        -inverse_log_cdf((1.0 - p).ln())
    }
}

/// `Φ⁻¹(σ(logit))`, far into both tails.
pub fn normal_quantile_of_logit(logit: f64) -> f64 {
    if logit.abs() < 1.0 {
        normal_inverse_cdf(1.0 / (1.0 + (-logit).exp()))
    } else {
        inverse_log_cdf(log_sigmoid(-logit.abs())).copysign(logit)
    }
}

/// The `x ≤ 0` at which `ln Φ(x) = log_p`: Halley's method, from Hastings' approximation
/// (Abramowitz and Stegun, 26.2.22), which is within 0.003.
pub(super) fn inverse_log_cdf(log_p: f64) -> f64 {
    let t = SQRT_2 * (-log_p).sqrt();
    if t > 1e10 {
        return -t;
    }
    let start = (2.30753 + 0.27061 * t) / (1.0 + t * (0.99229 + 0.04481 * t)) - t;
    (0..2).fold(start, |x, _| {
        let slope = inverse_mills(x);
        let step = (normal_log_cdf(x) - log_p) / slope;
        x - step / (1.0 + 0.5 * (x + slope) * step)
    })
}
