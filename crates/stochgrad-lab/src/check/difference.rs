//! Finite differences of any order, with what they can tell of their own error.

use std::collections::BTreeMap;

use super::subject::Coordinate;

/// A move away from the parameters: each coordinate that moves, with the bits of its offset.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Point(BTreeMap<usize, u64>);

impl Point {
    pub fn offsets(&self) -> impl Iterator<Item = (usize, f64)> {
        self.0.iter().map(|(&coordinate, &bits)| (coordinate, f64::from_bits(bits)))
    }

    fn moved(mut self, coordinate: usize, step: f64) -> Self {
        let offset = self.0.entry(coordinate).or_default();
        *offset = (f64::from_bits(*offset) + step).to_bits();
        self
    }
}

/// The power of two next below `share` of a coordinate's scale. Adding it loses no bits.
pub(super) fn first_step(coordinate: &Coordinate, share: f64) -> f64 {
    (share * coordinate.value.abs().max(1.0)).log2().floor().exp2()
}

/// The points and weights of a one-sided quotient `Q(h)`, with one step for each coordinate of `entry`.
fn quotient(entry: &[usize], step: impl Fn(usize) -> f64) -> Vec<(Point, f64)> {
    entry.iter().fold(vec![(Point::default(), 1.0)], |terms, &coordinate| {
        let h = step(coordinate);
        let split = |(point, weight): (Point, f64)| {
            [(point.clone().moved(coordinate, h), weight / h), (point, -weight / h)]
        };
        terms.into_iter().flat_map(split).collect()
    })
}

/// The quotients at `h`, `-h`, `2h` and `-2h`.
pub(super) fn stencil(entry: &[usize], step: impl Fn(usize) -> f64) -> [Vec<(Point, f64)>; 4] {
    [1.0, -1.0, 2.0, -2.0].map(|factor| quotient(entry, |coordinate| factor * step(coordinate)))
}

/// What the four quotients of a [`stencil`] say of a derivative.
#[derive(Clone, Copy, Debug)]
pub(super) struct Difference {
    /// The central difference, extrapolated to a step of 0. Its error is of order `h⁴`.
    pub value: f64,
    /// The error of order `h²` that extrapolation removed.
    pub removed: f64,
    /// Half the gap between the derivatives from the right and from the left, extrapolated too. It is
    /// of order `h³`, unless a kink lies within the step.
    pub kink: f64,
}

impl Difference {
    pub fn of([right, left, far_right, far_left]: [f64; 4]) -> Self {
        let (near, far) = (right.midpoint(left), far_right.midpoint(far_left));
        let removed = (far - near) / 3.0;
        Self { value: near - removed, removed, kink: (right - left) - (far_right - far_left) / 2.0 }
    }
}
