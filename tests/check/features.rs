//! Functions that mislead finite differences, each with the slope of its mean in closed form.

use std::f64::consts::TAU;

use stochgrad::prelude::*;

/// A function `f(u)` whose features have a size of about 1, or less.
#[derive(Clone, Copy, Debug)]
pub enum Feature {
    /// `sin(2πu)`.
    Wave,
    /// `exp(-u²/2)`.
    Bump,
    /// `u exp(-u²/2)`, whose values at `±u` cancel.
    OddBump,
    /// `max(u, 0)`.
    Payoff,
    /// 1 where `0 < u < 1`.
    Window,
    /// 1 in the first half of each unit.
    SquareWave,
}

impl Feature {
    pub fn jumps(self) -> bool {
        matches!(self, Self::Window | Self::SquareWave)
    }

    pub fn on_tape(self, u: Var<'_>) -> Var<'_> {
        match self {
            Self::Wave => (TAU * u).sin(),
            Self::Bump => (-u.square() / 2.0).exp(),
            Self::OddBump => u * (-u.square() / 2.0).exp(),
            Self::Payoff => u.relu(),
            Self::Window => u.gt(0.0) * u.lt(1.0),
            Self::SquareWave => (u - u.floor()).lt(0.5),
        }
    }

    pub fn value(self, u: f64) -> f64 {
        match self {
            Self::Wave => (TAU * u).sin(),
            Self::Bump => (-u * u / 2.0).exp(),
            Self::OddBump => u * (-u * u / 2.0).exp(),
            Self::Payoff => u.max(0.0),
            Self::Window => f64::from(0.0 < u && u < 1.0),
            Self::SquareWave => f64::from(u - u.floor() < 0.5),
        }
    }

    /// The slope of `E[f(u)]` in `mean`, for `u ~ N(mean, sd)`. With an `sd` of 0, it is `f'(mean)`.
    pub fn slope(self, mean: f64, sd: f64) -> f64 {
        let density = |u: f64| (-((u - mean) / sd).powi(2) / 2.0).exp() / (sd * TAU.sqrt());
        // The mean of a bump is a wider bump, of variance `v`.
        let v = 1.0 + sd * sd;
        let bump = (-mean * mean / (2.0 * v)).exp() / v.powf(1.5);
        match self {
            Self::Wave => TAU * (TAU * mean).cos() * (-(TAU * sd).powi(2) / 2.0).exp(),
            Self::Bump => -mean * bump,
            Self::OddBump => (1.0 - mean * mean / v) * bump,
            Self::Payoff if sd == 0.0 => f64::from(mean > 0.0),
            Self::Payoff => normal_cdf(mean / sd),
            _ if sd == 0.0 => 0.0,
            Self::Window => density(0.0) - density(1.0),
            Self::SquareWave => {
                (-9..=9).map(f64::from).map(|k| density(k) - density(k + 0.5)).sum()
            }
        }
    }
}

/// `Φ(x) = ½ + φ(x) (x + x³/3 + x⁵/15 + ...)`, for `|x|` up to about 5.
fn normal_cdf(x: f64) -> f64 {
    let terms = (0..100).scan(1.0 / x, |term, k| {
        *term *= x * x / f64::from(2 * k + 1);
        Some(*term)
    });
    0.5 + (-x * x / 2.0).exp() / TAU.sqrt() * terms.sum::<f64>()
}
