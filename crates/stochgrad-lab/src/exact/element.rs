//! Where one element of a site has its mass.

use stochgrad::extend::SupportKind;
use stochgrad::inspect::{DrawRecord, Marginal};
use stochgrad::{Error, Result};

use super::Sum;
use super::quadrature::{FIRST_PANELS, integrate};

/// Tails are cut where the mass, or the density on an [`Axis`], falls below this.
pub(super) const NEGLIGIBLE: f64 = 1e-25;
/// The most values of one count.
const LONGEST_TABLE: usize = 1 << 16;

/// One element of a site's batch.
#[derive(Clone, Copy)]
pub(crate) struct Element<'a> {
    pub draw: &'a DrawRecord,
    pub marginal: Marginal<'a>,
    pub index: usize,
}

impl<'a> Element<'a> {
    pub fn all(draw: &'a DrawRecord) -> impl Iterator<Item = Self> {
        draw.marginals().enumerate().map(move |(index, marginal)| Self { draw, marginal, index })
    }

    fn bounds(&self) -> [f64; 2] {
        self.draw.bounds().map(|end| end.as_slice()[self.index * self.marginal.width()])
    }

    /// Whether a value is one whole number, whose table of masses may be cut short.
    pub fn is_count(&self) -> bool {
        self.draw.value().shape() == self.draw.log_prob().shape()
    }

    /// How many values each number of a discrete array may take.
    fn base(&self) -> f64 {
        let width = self.marginal.width();
        let highs = &self.draw.bounds()[1].as_slice()[self.index * width..][..width];
        highs.iter().fold(0.0, |most: f64, &high| most.max(high)) + 1.0
    }

    /// The discrete value with this number: the place of a one-hot vector's 1, or else the number
    /// whose digits are the value.
    pub fn value(&self, number: usize) -> impl Iterator<Item = f64> + use<> {
        let (is_one_hot, base) = (self.draw.support() == SupportKind::OneHot, self.base() as usize);
        (0..self.marginal.width()).scan(number, move |rest, place| {
            let digit = *rest % base;
            *rest /= base;
            Some(if is_one_hot { f64::from(place == number) } else { digit as f64 })
        })
    }

    /// The inverse of [`Self::value`].
    pub fn number(&self, value: &[f64]) -> f64 {
        if self.draw.support() == SupportKind::OneHot {
            return value.iter().position(|&x| x == 1.0).map_or(f64::NAN, |place| place as f64);
        }
        let base = self.base();
        value.iter().rev().copied().reduce(|number, digit| number * base + digit).unwrap_or(0.0)
    }

    /// The mass of each [value](Self::value) in turn, until the rest is negligible.
    pub fn masses(&self) -> Result<Vec<f64>> {
        let masses = |values| -> Result<Vec<f64>> {
            Ok(self.marginal.log_prob(values)?.into_iter().map(f64::exp).collect())
        };
        let width = self.marginal.width();
        if self.draw.support() == SupportKind::OneHot {
            return (0..width).map(|place| Ok(masses(self.value(place).collect())?[0])).collect();
        }
        if !self.is_count() {
            let count = self.base().powf(width as f64);
            if width == 0 || count > LONGEST_TABLE as f64 {
                return Err(self.refuse("draws arrays that cannot be listed"));
            }
            return masses((0..count as usize).flat_map(|number| self.value(number)).collect());
        }
        let count = (self.bounds()[1] + 1.0) as usize;
        let mut length = 64;
        while length <= LONGEST_TABLE {
            let table = masses((0..length.min(count)).map(|value| value as f64).collect())?;
            if length >= count || table[length - 1] < NEGLIGIBLE && table.iter().sum::<f64>() > 0.5
            {
                return Ok(table);
            }
            length *= 4;
        }
        Err(self.refuse(&format!("has mass beyond {LONGEST_TABLE}")))
    }

    /// The discrete values that have a mass, end to end.
    pub fn possible_values(&self) -> Result<Vec<f64>> {
        let possible = self.masses()?.into_iter().enumerate().filter(|&(_, mass)| mass != 0.0);
        Ok(possible.flat_map(|(number, _)| self.value(number)).collect())
    }

    pub fn refuse(&self, why: &str) -> Error {
        let (name, family) = (self.draw.name(), self.draw.distribution());
        super::too_large(format!("site `{name}` ({family}) {why}"), "sample this model")
            .on_line(self.draw.line())
    }
}

/// A change of variable `x(t)` under which a density is one bump near `t = 0`, with tails that fall
/// at least exponentially. A logarithm or a logit takes the support to the real line, which removes
/// poles at its ends, and `sinh` draws in heavy tails.
pub(crate) struct Axis<'a> {
    element: Element<'a>,
    bounds: [f64; 2],
    center: f64,
    spread: f64,
    /// Rounds to the width of the tape.
    round: fn(f64) -> f64,
}

impl<'a> Axis<'a> {
    /// A few draws show roughly where the mass is.
    pub fn new(element: Element<'a>, seed: u64, round: fn(f64) -> f64) -> Result<Self> {
        if element.draw.support() == SupportKind::Inflated || element.marginal.width() != 1 {
            return Err(element.refuse("has no density on a line"));
        }
        let mut axis = Self { element, bounds: element.bounds(), center: 0.0, spread: 1.0, round };
        let mut draws = element.marginal.sample(seed, 33)?;
        draws.sort_by(f64::total_cmp);
        let [low, middle, high] = [4, 16, 28].map(|rank| axis.unbounded(draws[rank]));
        (axis.center, axis.spread) = (middle, 2.0 * (high - low));
        match axis.spread > 0.0 && axis.spread.is_finite() {
            true => Ok(axis),
            false => Err(element.refuse("has draws that round to one number")),
        }
    }

    /// Where the density stops being negligible, on each side.
    pub fn range(&self) -> Result<[f64; 2]> {
        let side = |sign: f64| {
            let steps = std::iter::successors(Some(0.05), |t| Some(t * 1.12));
            let grid: Vec<f64> = steps.take(64).map(|t| sign * t).collect();
            let points = self.points(&grid)?;
            let last = points.iter().rposition(|&(_, density)| density > NEGLIGIBLE).unwrap_or(0);
            let reaches_further = points.get(last + 1).is_some_and(|&(x, _)| self.is_inside(x));
            Ok(grid[last + usize::from(reaches_further)])
        };
        Ok([side(-1.0)?, side(1.0)?])
    }

    /// The gap between neighbouring numbers near the centre, in units of `t`. No integral is sharper.
    pub fn spacing(&self) -> f64 {
        let (x, slope) = self.at(0.0);
        f64::EPSILON * x.abs() / slope
    }

    /// The probability that `t` lies in `range`.
    pub fn mass(&self, range: [f64; 2], precision: f64) -> Result<f64> {
        let density = |(_, density)| Sum::of(vec![density]);
        let mut densities = |ts: &[f64]| Ok(self.points(ts)?.into_iter().map(density).collect());
        Ok(integrate(range, FIRST_PANELS, precision, &mut densities)?.parts()[0].value)
    }

    /// Values that cut the bulk of the density into cells, each with the mass from the first to it.
    /// They keep clear of the bounds, where rounding spoils a density.
    pub fn cumulative(&self, cells: usize) -> Result<Vec<(f64, f64)>> {
        let is_clear =
            |x: f64, end: f64| !end.is_finite() || (x - end).abs() > 1e-7 * end.abs().max(1e-200);
        let ts = (0..=cells).map(|i| 1.5 * (i as f64 / cells as f64 - 0.5));
        let ts: Vec<f64> =
            ts.filter(|&t| self.bounds.iter().all(|&end| is_clear(self.at(t).0, end))).collect();
        let mut total = 0.0;
        let edge = |i: usize| {
            total += if i > 0 { self.mass([ts[i - 1], ts[i]], 1e-8)? } else { 0.0 };
            Ok((self.at(ts[i]).0, total))
        };
        (0..ts.len()).map(edge).collect()
    }

    /// For each `t`, the draw `x(t)` and the density of `t`, which is 0 where `x` rounds to an edge.
    pub fn points(&self, ts: &[f64]) -> Result<Vec<(f64, f64)>> {
        let mut points: Vec<_> = ts.iter().map(|&t| self.at(t)).collect();
        let stand_in = self.at(0.0).0;
        let xs = points.iter().map(|&(x, _)| if self.is_inside(x) { x } else { stand_in });
        let log_probs = self.element.marginal.log_prob(xs.collect())?;
        for ((x, density), log_prob) in points.iter_mut().zip(log_probs) {
            *density = if self.is_inside(*x) { (density.ln() + log_prob).exp() } else { 0.0 };
        }
        Ok(points)
    }

    fn is_inside(&self, x: f64) -> bool {
        let x = (self.round)(x);
        self.bounds[0] < x && x < self.bounds[1] && (x == 0.0 || x.is_normal())
    }

    fn unbounded(&self, x: f64) -> f64 {
        let [low, high] = self.bounds;
        match self.bounds.map(f64::is_finite) {
            [false, false] => x,
            [true, false] => (x - low).ln(),
            [false, true] => -(high - x).ln(),
            [true, true] => ((x - low) / (high - x)).ln(),
        }
    }

    /// `x(t)` and its slope.
    fn at(&self, t: f64) -> (f64, f64) {
        let ([low, high], u) = (self.bounds, self.center + self.spread * t.sinh());
        let (x, slope) = match self.bounds.map(f64::is_finite) {
            [false, false] => (u, 1.0),
            [true, false] => (low + u.exp(), u.exp()),
            [false, true] => (high - (-u).exp(), (-u).exp()),
            [true, true] => {
                let tail = 1.0 / (1.0 + u.abs().exp());
                let gap = (high - low) * tail;
                (if u < 0.0 { low + gap } else { high - gap }, gap * (1.0 - tail))
            }
        };
        (x, slope * self.spread * t.cosh())
    }
}
