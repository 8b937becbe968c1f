//! Comparisons of numbers. It needs only `std`, so that the tests of any crate can include it by path.

use std::fmt::Debug;

/// How far a number may lie from the expected one.
#[derive(Clone, Copy, Debug)]
pub enum Tolerance {
    /// This far, and both must be finite.
    Absolute(f64),
    /// This share of the expected number, so 0 and infinity must be met exactly.
    Relative(f64),
    /// Absolute up to a size of 1, and relative beyond.
    Mixed(f64),
}

impl Tolerance {
    /// Whether `found` is near enough. A NaN never is.
    pub fn allows(self, found: f64, expected: f64) -> bool {
        let margin = match self {
            Self::Absolute(margin) => margin,
            _ if expected.is_infinite() => return found == expected,
            Self::Relative(share) => share * expected.abs(),
            Self::Mixed(share) => share * expected.abs().max(1.0),
        };
        (found - expected).abs() <= margin
    }

    /// Asserts that it allows `found`. The message names the case `at`.
    #[track_caller]
    pub fn assert(self, found: f64, expected: f64, at: impl Debug) {
        assert!(
            self.allows(found, expected),
            "at {at:?}: {found:?}; expected {expected:?}, {self:?}"
        );
    }

    /// Asserts that the lists are equally long, and that it allows each element.
    #[track_caller]
    pub fn assert_each(self, found: &[f64], expected: &[f64]) {
        let each = found.iter().zip(expected).all(|(&x, &y)| self.allows(x, y));
        assert!(
            found.len() == expected.len() && each,
            "{found:?}; expected {expected:?}, {self:?}"
        );
    }
}

/// Each element is within a [`Tolerance::Mixed`].
#[track_caller]
pub fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    Tolerance::Mixed(tolerance).assert_each(found, expected);
}

/// Each element is within a [`Tolerance::Relative`].
#[track_caller]
pub fn assert_relative(found: &[f64], expected: &[f64], tolerance: f64) {
    Tolerance::Relative(tolerance).assert_each(found, expected);
}

/// The number is within a [`Tolerance::Absolute`].
#[track_caller]
pub fn assert_within(found: f64, expected: f64, margin: f64) {
    Tolerance::Absolute(margin).assert_each(&[found], &[expected]);
}
