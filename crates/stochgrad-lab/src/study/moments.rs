//! The first four moments of a stream, in a form that merges.

use serde::{Deserialize, Serialize};

use super::Measurement;
use super::json::real;
use crate::replicates::Accumulator;
use crate::runner::Merge;

/// A count, a mean, and the sums of the deviations from it to the powers 2, 3 and 4.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Moments {
    pub count: u64,
    #[serde(with = "real")]
    pub mean: f64,
    #[serde(with = "real")]
    m2: f64,
    #[serde(with = "real")]
    m3: f64,
    #[serde(with = "real")]
    m4: f64,
}

impl Moments {
    /// The number `x`, `count` times.
    #[inline]
    pub fn repeated(x: f64, count: u64) -> Self {
        Self { count, mean: x, ..Self::default() }
    }

    #[inline]
    fn of(xs: &[f64]) -> Self {
        if let [x] = *xs {
            return Self::repeated(x, 1);
        }
        let mean = xs.iter().sum::<f64>() / xs.len() as f64;
        let add =
            |[m2, m3, m4]: [f64; 3], d: f64| [m2 + d * d, m3 + d * d * d, m4 + (d * d) * (d * d)];
        let [m2, m3, m4] = xs.iter().map(|x| x - mean).fold([0.0; 3], add);
        Self { count: xs.len() as u64, mean, m2, m3, m4 }
    }

    pub fn mean(&self) -> Measurement {
        Measurement { value: self.mean, error: (self.variance().value / self.count as f64).sqrt() }
    }

    /// The sample variance `s²`, whose own variance is `(μ₄ - σ⁴ (n - 3) / (n - 1)) / n`.
    pub fn variance(&self) -> Measurement {
        let n = self.count as f64;
        let spread = self.m4 / n - (self.m2 / n).powi(2) * (n - 3.0) / (n - 1.0);
        Measurement { value: self.m2 / (n - 1.0), error: (spread / n).abs().sqrt() }
    }

    /// The covariance of the sample mean and the sample variance: `μ₃ / n`.
    pub fn mean_with_variance(&self) -> f64 {
        self.m3 / (self.count as f64).powi(2)
    }
}

/// Each sum is moved to the joint mean by the binomial theorem, so nothing large is subtracted.
impl Merge for Moments {
    #[inline]
    fn merge(&mut self, later: Self) {
        if self.count == 0 {
            *self = later;
            return;
        }
        let count = self.count + later.count;
        let gap = later.mean - self.mean;
        let step = gap * (later.count as f64 / count as f64);
        let moved = |side: &Self, d: f64| {
            let Self { m2, m3, m4, .. } = *side;
            let n = side.count as f64;
            [
                m2 + n * d * d,
                m3 + d * (3.0 * m2 + n * d * d),
                m4 + d * (4.0 * m3 + d * (6.0 * m2 + n * d * d)),
            ]
        };
        let (a, b) = (moved(self, -step), moved(&later, gap - step));
        *self = Self {
            count,
            mean: self.mean + step,
            m2: a[0] + b[0],
            m3: a[1] + b[1],
            m4: a[2] + b[2],
        };
    }
}

/// The seconds that one thread takes for a replicate, over the chunks of a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Timing {
    pub chunks: u64,
    /// Each chunk counts once for each of its replicates.
    pub seconds: Moments,
    /// Whether a plan ran the replicates.
    pub planned: bool,
}

impl Timing {
    pub fn seconds(&self) -> Measurement {
        let error = (self.seconds.variance().value / (self.chunks as f64 - 1.0)).sqrt();
        Measurement { value: self.seconds.mean, error }
    }
}

impl Merge for Timing {
    fn merge(&mut self, later: Self) {
        self.chunks += later.chunks;
        self.planned |= later.planned;
        self.seconds.merge(later.seconds);
    }
}

/// The moments of each entry of a flat gradient.
pub(super) struct Tally {
    pub entries: Vec<Moments>,
    pub timing: Timing,
}

impl Tally {
    pub fn new(entries: usize) -> Self {
        Self { entries: vec![Moments::default(); entries], timing: Timing::default() }
    }
}

impl Accumulator for Tally {
    fn add<'v>(&mut self, entries: impl Iterator<Item = &'v [f64]>) {
        self.entries.iter_mut().zip(entries).for_each(|(entry, xs)| entry.merge(Moments::of(xs)));
    }

    fn timed(&mut self, replicates: u64, seconds: f64, planned: bool) {
        let seconds = Moments::repeated(seconds / replicates as f64, replicates);
        self.timing.merge(Timing { chunks: 1, seconds, planned });
    }
}

impl Merge for Tally {
    fn merge(&mut self, later: Self) {
        self.entries.iter_mut().zip(later.entries).for_each(|(entry, later)| entry.merge(later));
        self.timing.merge(later.timing);
    }
}
