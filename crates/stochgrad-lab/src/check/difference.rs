//! Finite differences of any order, on a ladder of steps.

use std::collections::BTreeMap;

use stochgrad::Float;

use crate::exact::epsilon;

/// `e^¾`, the ratio of each step to the next finer one. No power of it is rational, so a period that
/// divides one step divides no other.
pub(super) const RATIO: f64 = 2.117_000_016_612_675;

/// A move away from the parameters: each coordinate that moves, with the bits of its offset.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Point(BTreeMap<usize, u64>);

impl Point {
    pub fn offsets(&self) -> impl Iterator<Item = (usize, f64)> {
        self.0.iter().map(|(&coordinate, &bits)| (coordinate, f64::from_bits(bits)))
    }

    pub fn moved(mut self, coordinate: usize, step: f64) -> Self {
        let offset = self.0.entry(coordinate).or_default();
        *offset = (f64::from_bits(*offset) + step).to_bits();
        self
    }
}

/// The step from `value` at a rung of the ladder, on which higher rungs are finer. Adding it loses no
/// bits. For a function of ordinary scale, rung 0 balances an error of order `h⁴` against rounding.
pub(super) fn step<T: Float>(value: f64, rung: i32) -> f64 {
    let (size, share) = (value.abs(), epsilon::<T>().powf(1.0 / 6.0));
    T::from_f64(size + share * size.max(1.0) * RATIO.powi(-rung)).to_f64() - size
}

/// The rung whose step is about a tenth of a parameter's size, or of 1 if that is more.
pub(super) fn ordinary_rung<T: Float>() -> i32 {
    (step::<T>(1.0, 0) / 0.1).log(RATIO).round() as i32
}

/// The last rung whose step is still several times the spacing of the numbers around `value`.
pub(super) fn finest_rung<T: Float>(value: f64) -> i32 {
    let spacing = if value == 0.0 { f64::EPSILON } else { epsilon::<T>() * value.abs() };
    let least = (4.0 * spacing).max(if size_of::<T>() == 4 { 1e-37 } else { 1e-100 });
    (step::<T>(value, 0) / least).log(RATIO) as i32
}

/// The points and weights of the one-sided quotients `Q(h)` and `Q(-h)`, with one step for each
/// coordinate of `entry`.
pub(super) fn stencil(entry: &[usize], step: impl Fn(usize) -> f64) -> [Vec<(Point, f64)>; 2] {
    [1.0, -1.0].map(|sign| {
        entry.iter().fold(vec![(Point::default(), 1.0)], |terms, &coordinate| {
            let h = sign * step(coordinate);
            let split = |(point, weight): (Point, f64)| {
                [(point.clone().moved(coordinate, h), weight / h), (point, -weight / h)]
            };
            terms.into_iter().flat_map(split).collect()
        })
    })
}

/// What the quotients at two neighbouring rungs say of a derivative.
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
    pub fn of([right, left]: [f64; 2], [far_right, far_left]: [f64; 2]) -> Self {
        let (near, far) = (right.midpoint(left), far_right.midpoint(far_left));
        let removed = (far - near) / (RATIO * RATIO - 1.0);
        let kink = (RATIO * (right - left) - (far_right - far_left)) / (2.0 * (RATIO - 1.0));
        Self { value: near - removed, removed, kink }
    }
}
