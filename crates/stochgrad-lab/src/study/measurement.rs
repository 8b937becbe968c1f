//! A figure with its standard error.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::json::real;
use crate::text::number;

/// A figure with its standard error. It prints as `3.001 ± 0.012`, or as the number alone if exact.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    #[serde(with = "real")]
    pub(super) value: f64,
    #[serde(with = "real")]
    pub(super) error: f64,
}

impl Measurement {
    pub(super) fn exact(value: f64) -> Self {
        Self { value, error: 0.0 }
    }

    /// The figure.
    pub fn value(self) -> f64 {
        self.value
    }

    /// Its standard error: 0 if it is exact, and NaN if there were too few replicates to tell.
    pub fn error(self) -> f64 {
        self.error
    }

    /// The ratio of independent figures.
    pub(super) fn over(self, other: Self) -> Self {
        self.times(Self {
            value: 1.0 / other.value,
            error: other.error / other.value / other.value,
        })
    }

    /// The product of independent figures.
    pub(super) fn times(self, other: Self) -> Self {
        let error = (self.value * other.error).hypot(other.value * self.error);
        Self { value: self.value * other.value, error }
    }
}

impl fmt::Display for Measurement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { value, error } = *self;
        if error == 0.0 || !value.is_finite() {
            return f.pad(&number(value, 4));
        }
        // The value ends where the error's second digit does. Adding 0 drops the sign of a zero.
        let place = error.log10().floor() - 1.0;
        let round = |x: f64| (x / 10_f64.powf(place)).round() * 10_f64.powf(place) + 0.0;
        let rounded = round(value);
        f.pad(&if (-5.0..4.0).contains(&place) && value.abs() < 1e6 {
            let decimals = (-place).max(0.0) as usize;
            format!("{rounded:.decimals$} ± {:.decimals$}", round(error))
        } else {
            let value = if rounded.is_finite() { rounded } else { value };
            let digits = (value.abs().log10().floor() - place + 1.0).clamp(1.0, 4.0);
            let digits = if digits.is_nan() { 4 } else { digits as usize };
            format!("{} ± {error:.1e}", number(value, digits))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_figure_prints_to_the_second_digit_of_its_error() {
        let cases = [
            (0.99999999, 0.0, "1.000"),
            (-1e-4, 0.005, "-0.0001 ± 0.0050"),
            (94772.3, 1356.0, "94800 ± 1400"),
            (-7e-14, 3.1e-7, "0 ± 3.1e-7"),
            (2.213e6, 5.4e5, "2.21e6 ± 5.4e5"),
            (1.5, f64::NAN, "1.500 ± NaN"),
        ];
        for (value, error, text) in cases {
            assert_eq!(Measurement { value, error }.to_string(), text);
        }
    }
}
