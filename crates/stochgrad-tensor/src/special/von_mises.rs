//! The von Mises CDF, and how a draw moves with its concentration `κ` at a fixed quantile.

use std::f64::consts::{PI, TAU};

use super::elementary::odds_of_tail;
use super::log_i0e;
use super::quadrature::{integral, tail_integral};

/// `κ (cos(x + u) - cos x)`.
#[inline(always)]
fn fall(k: f64, x: f64, u: f64) -> f64 {
    -k * (2.0 * (x + 0.5 * u).sin() * (0.5 * u).sin())
}

/// The log-odds of the mass from `-π` to the `angle` from the location, and their slope.
pub fn von_mises_odds(concentration: f64, angle: f64) -> [f64; 2] {
    let (k, x) = (concentration, angle.abs().clamp(0.0, PI));
    let [ratio] = tail_integral(k * x.sin(), k, PI - x, |u| (fall(k, x, u), [1.0]));
    let [odds, slope] = odds_of_tail(fall(k, 0.0, x) - log_i0e(0, k) + (ratio / TAU).ln(), ratio);
    [-odds * angle.signum(), slope]
}

/// `dx/dκ` for a draw at the angle `x` from the location.
///
/// For `x > 0` it is `∫ (cos t - E[cos]) exp(κ (cos t - cos x)) dt` from `x` to `π`, or equally from
/// `x` to 0. We take the range on which the first factor keeps its sign.
pub fn von_mises_draw_slope(concentration: f64, x: f64) -> f64 {
    let angle = x - TAU * (x / TAU).round_ties_even();
    let (k, x) = (concentration, angle.abs());
    let mean_versine = -log_i0e(1, k);
    let score = |t: f64| mean_versine - 2.0 * (0.5 * t).sin().powi(2);
    let at = |u: f64| (fall(k, x, u), [score(x + u)]);
    let [slope] =
        if score(x) > 0.0 { integral(-x, at) } else { tail_integral(k * x.sin(), k, PI - x, at) };
    angle.signum() * slope
}
