//! The sets that a file's values may lie in.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A set of values, as the file holds them, before any scaling.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Support {
    /// 0 and 1.
    Binary,
    /// Pixels: the whole numbers from 0 to 255.
    Grey,
    /// The numbers from 0 to 1.
    UnitInterval,
    /// The whole numbers from 0.
    Counts,
    /// All finite numbers.
    Real,
}

impl Support {
    pub(super) fn contains(self, x: f32) -> bool {
        match self {
            Self::Binary => x == 0.0 || x == 1.0,
            Self::Grey => f32::from(x as u8) == x,
            Self::UnitInterval => (0.0..=1.0).contains(&x),
            Self::Counts => x >= 0.0 && x.fract() == 0.0,
            Self::Real => x.is_finite(),
        }
    }
}

impl fmt::Display for Support {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Binary => "binary values (0 or 1)",
            Self::Grey => "grey pixels (whole numbers from 0 to 255)",
            Self::UnitInterval => "numbers in the unit interval (0 to 1)",
            Self::Counts => "counts (whole numbers from 0)",
            Self::Real => "real numbers (finite in f32)",
        })
    }
}
