//! The numbers of a column: the scale on which they are modelled, and how the file writes them.

use serde::{Deserialize, Serialize};

/// Beyond about this many deviations, distance counts by its logarithm, so that no score overflows.
const TAIL: f64 = 30.0;
/// The least scale of a cell's Normal, in deviations of its column.
const LEAST_SCALE: f64 = 0.02;

/// The map that takes a column's numbers to the whole line.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Link {
    Identity,
    Log,
    /// Between these bounds.
    Logit(f64, f64),
}

impl Link {
    pub fn bounds(self) -> [f64; 2] {
        match self {
            Self::Identity => [f64::NEG_INFINITY, f64::INFINITY],
            Self::Log => [0.0, f64::INFINITY],
            Self::Logit(low, high) => [low, high],
        }
    }

    pub fn is_inside(self, x: f64) -> bool {
        let [low, high] = self.bounds();
        low < x && x < high
    }

    fn apply(self, x: f64) -> f64 {
        match self {
            Self::Identity => x,
            Self::Log => x.ln(),
            Self::Logit(low, high) => ((x - low) / (high - x)).ln(),
        }
    }

    fn undo(self, y: f64) -> f64 {
        match self {
            Self::Identity => y,
            Self::Log => y.exp(),
            Self::Logit(low, high) => low + (high - low) / (1.0 + (-y).exp()),
        }
    }

    fn slope(self, x: f64) -> f64 {
        match self {
            Self::Identity => 1.0,
            Self::Log => 1.0 / x,
            Self::Logit(low, high) => 1.0 / (x - low) + 1.0 / (high - x),
        }
    }

    /// The mean log-density of the best Normal under this link, but for a constant.
    pub fn fit(self, sorted: &[f64]) -> f64 {
        let slopes = sorted.iter().map(|&x| self.slope(x).ln());
        slopes.sum::<f64>() / sorted.len() as f64 - self.moments(sorted)[1].ln()
    }

    /// The mean and the deviation, once wild values are pulled in.
    fn moments(self, sorted: &[f64]) -> [f64; 2] {
        let count = sorted.len();
        let [low, high] = [count / 20, count - 1 - count / 20].map(|i| self.apply(sorted[i]));
        let reach = if low < high { 3.0 * (high - low) } else { f64::INFINITY };
        let values = || sorted.iter().map(|&x| self.apply(x).clamp(low - reach, high + reach));
        let mean = if low < high { values().sum::<f64>() / count as f64 } else { low };
        [mean, (values().map(|y| (y - mean).powi(2)).sum::<f64>() / count as f64).sqrt()]
    }
}

/// Multiples of `units / 10^decimals`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Step {
    units: u64,
    decimals: i32,
}

impl Step {
    /// The fewest decimals that write nineteen values of twenty, and what divides all of those.
    fn of(sorted: &[f64]) -> Option<Self> {
        const MOST_DECIMALS: i32 = 12;
        /// Fewer values than this share a divisor by chance.
        const ENOUGH: usize = 10;
        let digits = |x: f64, decimals| {
            let (power, is_single) = (10f64.powi(decimals), f64::from(x as f32) == x);
            let written = (x * power).round() / power;
            let is_exact = written == x || is_single && written as f32 == x as f32;
            is_exact.then(|| (x * power).round().abs() as u64)
        };
        let written = |decimals| sorted.iter().filter_map(move |&x| digits(x, decimals));
        let decimals =
            (0..=MOST_DECIMALS).find(|&d| 20 * written(d).count() >= 19 * sorted.len())?;
        let is_varied = sorted.chunk_by(|a, b| a == b).nth(ENOUGH).is_some();
        let units = if is_varied { written(decimals).fold(0, gcd).max(1) } else { 1 };
        Some(Self { units, decimals })
    }

    fn size(self) -> f64 {
        self.units as f64 / 10f64.powi(self.decimals)
    }

    /// The division comes last, so that the result prints with these decimals.
    fn round(self, x: f64) -> f64 {
        (x / self.size()).round() * self.units as f64 / 10f64.powi(self.decimals) + 0.0
    }
}

fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Number {
    link: Link,
    mean: f64,
    deviation: f64,
    /// Without it, the density at a rounded value that recurs would grow without bound.
    pub least_scale: f64,
    /// The least and the greatest that the file has.
    pub range: [f64; 2],
    step: Option<Step>,
}

impl Number {
    /// For some values inside the link's bounds.
    pub fn fit(link: Link, sorted: &[f64]) -> Self {
        let (step, median) = (Step::of(sorted), sorted[sorted.len() / 2]);
        let gap = step.map_or(0.0, Step::size) * link.slope(median);
        let [mean, deviation] = link.moments(sorted);
        let deviation = Some(deviation.max(gap)).filter(|&d| d > 0.0).unwrap_or(1.0);
        // Rounding to a step adds noise of deviation step / √12.
        let least_scale = LEAST_SCALE.max(gap / deviation / 12f64.sqrt());
        let range = [sorted[0], sorted[sorted.len() - 1]];
        Self { link, mean, deviation, least_scale, range, step }
    }

    pub fn mean(&self) -> f64 {
        self.mean
    }

    pub fn admits(&self, x: f64) -> bool {
        let [low, high] = self.link.bounds();
        x.is_finite() && low <= x && x <= high
    }

    /// How many deviations from the mean. A value on a bound counts as just inside it.
    pub fn distance(&self, x: f64) -> f64 {
        let [low, high] = self.link.bounds();
        let margin = || self.step.map_or(1e-12, Step::size).min(high - low) / 2.0;
        let x = if self.link.is_inside(x) { x } else { x.max(low + margin()).min(high - margin()) };
        (self.link.apply(x) - self.mean) / self.deviation
    }

    /// The value that a cell's Normal is over.
    ///
    /// Only one new value in as many as the file has rows should pass its range. So the part beyond is
    /// counted once more, in a straight line, which keeps a logarithm from hiding an outlier.
    pub fn scale(&self, x: f64) -> f64 {
        let end = self.confine(x);
        let beyond = (x - end) * self.link.slope(end) / self.deviation;
        TAIL * ((self.distance(x) + beyond).clamp(-1e300, 1e300) / TAIL).asinh()
    }

    /// The inverse of [`scale`](Self::scale), within the file's range.
    pub fn unscale(&self, u: f64) -> f64 {
        self.link.undo(self.mean + self.deviation * TAIL * (u / TAIL).sinh())
    }

    pub fn round(&self, x: f64) -> f64 {
        self.step.map_or(x, |step| step.round(x))
    }

    /// The nearest value within the file's range.
    pub fn confine(&self, x: f64) -> f64 {
        x.max(self.range[0]).min(self.range[1])
    }
}
