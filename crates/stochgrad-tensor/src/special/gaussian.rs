//! Integrals of `exp(-rate · t - precision · t²/2)`: a normal density seen from a point of our choice,
//! so that nothing cancels on an interval that is narrow or far from its mode.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2};

use super::erf;
use super::quadrature::integral;

/// This far below its peak, in nats, the density adds nothing to a moment of low order.
const DEPTH: f64 = 52.0;

#[inline(always)]
fn exponent(rate: f64, precision: f64, t: f64) -> f64 {
    -t * (rate + 0.5 * precision * t)
}

/// The greatest exponent from `low` to `high`, and the integral of each of `factors` against the
/// density over that peak. The quadrature runs outwards from the peak on either side.
fn from_peak<const N: usize>(
    [rate, precision, low, high]: [f64; 4],
    factors: impl Fn(f64) -> [f64; N],
) -> (f64, [f64; N]) {
    let peak = (-rate / precision).max(low).min(high);
    let slope = rate + precision * peak;
    let reach = 2.0 * DEPTH / (slope.abs() + slope.hypot((2.0 * DEPTH * precision).sqrt()));
    let side = |direction: f64, length: f64| match length.min(reach) {
        0.0 => [0.0; N],
        length => integral(
            length,
            #[inline(always)]
            |u| (exponent(slope, precision, direction * u), factors(peak + direction * u)),
        ),
    };
    let (below, above) = (side(-1.0, peak - low), side(1.0, high - peak));
    (exponent(rate, precision, peak), std::array::from_fn(|i| below[i] + above[i]))
}

/// `∫ tⁿ exp(-rate · t - precision · t²/2) dt` from `low` to `high`.
pub fn gaussian_integral(n: u32, [rate, precision, low, high]: [f64; 4]) -> f64 {
    if rate != 0.0 || precision != 1.0 || low > -0.1 || high < 0.1 {
        let arguments = [rate, precision, low, high];
        let (peak, [sum]) = match n {
            0 => from_peak(arguments, |_| [1.0]),
            1 => from_peak(arguments, |t| [t]),
            2 => from_peak(arguments, |t| [t * t]),
            _ => from_peak(arguments, |t| [t.powi(n as i32)]),
        };
        return peak.exp() * sum;
    }
    // Around the mode, by parts. An odd moment then keeps its digits where the two sides nearly cancel.
    let edge = |k: u32, t: f64| match (-0.5 * t * t).exp() {
        0.0 => 0.0,
        height => height * t.powi(k as i32 - 1),
    };
    let mass = FRAC_PI_2.sqrt() * (erf(high * FRAC_1_SQRT_2) - erf(low * FRAC_1_SQRT_2));
    (2 - n % 2..=n)
        .step_by(2)
        .fold(mass, |earlier, k| f64::from(k - 1) * earlier + (edge(k, low) - edge(k, high)))
}

/// How a truncated normal's draw `x` moves with `loc`, `scale`, `low` and `high` at a fixed quantile.
///
/// For a parameter of the density that is `F (1 - F) / q(x)` times the gap between the mean scores
/// above and below `x`. Both are taken from `x`, in scales.
pub fn gaussian_draw_slopes([loc, scale, low, high]: [f64; 4], x: f64) -> [f64; 4] {
    let [z, low, high] = [x - loc, low - x, high - x].map(|distance| distance / scale);
    let moments = |low, high| from_peak([z, 1.0, low, high], |t| [1.0, t, t * t]);
    let ((peak_below, below), (peak_above, above)) = (moments(low, 0.0), moments(0.0, high));
    // One of the two peaks is at `x`, where the exponent is 0.
    let top = peak_below.max(peak_above);
    let mass = below[0] * (peak_below - top).exp() + above[0] * (peak_above - top).exp();
    let gap = |n: usize| above[n] * (below[0] / mass) - below[n] * (above[0] / mass);
    let edge =
        |t: f64, peak: f64, beyond: f64| (exponent(z, 1.0, t) - top + peak).exp() * (beyond / mass);
    [
        gap(1),
        2.0 * z * gap(1) + gap(2),
        edge(low, peak_above, above[0]),
        edge(high, peak_below, below[0]),
    ]
}
