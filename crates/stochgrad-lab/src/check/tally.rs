//! The running mean of one number, and how far it may be from the true mean.

use std::f64::consts::TAU;

/// A `z` that a standard normal passes, on either side, with at most this probability: `2φ(z)/z`.
pub(super) fn critical_value(probability: f64) -> f64 {
    let next = |z: f64, _| (2.0 * (2.0 / (probability * z * TAU.sqrt())).ln()).max(1.0).sqrt();
    (0..8).fold(4.0, next)
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Tally {
    count: f64,
    pub mean: f64,
    squares: f64,
    low: f64,
    high: f64,
}

impl Tally {
    pub const EMPTY: Self =
        Self { count: 0.0, mean: 0.0, squares: 0.0, low: f64::INFINITY, high: f64::NEG_INFINITY };

    pub fn add(&mut self, x: f64) {
        self.merge(&Self { count: 1.0, mean: x, squares: 0.0, low: x, high: x });
    }

    pub fn merge(&mut self, other: &Self) {
        let (count, gap) = (self.count + other.count, other.mean - self.mean);
        let share = other.count / count.max(1.0);
        self.squares += other.squares + gap * gap * self.count * share;
        self.mean += gap * share;
        (self.count, self.low, self.high) =
            (count, self.low.min(other.low), self.high.max(other.high));
    }

    pub fn range(&self) -> f64 {
        self.high - self.low
    }

    pub fn peak(&self) -> f64 {
        self.high.max(-self.low)
    }

    /// For numbers that are not negative, about how many of them make up the sum.
    pub fn events(&self) -> f64 {
        if self.high > 0.0 { self.count * self.mean / self.high } else { 0.0 }
    }

    /// Whether all but about this many of the numbers are the same.
    pub fn is_sparse(&self, events: f64) -> bool {
        let from_an_end = (self.mean - self.low).min(self.high - self.mean);
        self.count * from_an_end <= events * self.range()
    }

    pub fn standard_error(&self) -> f64 {
        (self.squares / (self.count - 1.0) / self.count).sqrt()
    }

    /// Bernstein's bound: `z` standard errors, and a term for the skew that rare large values bring.
    pub fn margin(&self, z: f64) -> f64 {
        if self.count < 2.0 {
            return f64::INFINITY;
        }
        z * self.standard_error() + z * z * self.range() / (3.0 * self.count)
    }

    /// The least that the size of the true mean can be.
    pub fn beyond_noise(&self, z: f64) -> f64 {
        (self.mean.abs() - self.margin(z)).max(0.0)
    }
}
