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
        // The value ends where the error's second digit does.
        let magnitude = |x: f64| x.abs().log10().floor();
        let digits = (magnitude(value) - magnitude(error) + 2.0).clamp(1.0, 5.0);
        let digits = if digits.is_nan() { 3 } else { digits as usize };
        f.pad(&format!("{} ± {}", number(value, digits), number(error, 2)))
    }
}
