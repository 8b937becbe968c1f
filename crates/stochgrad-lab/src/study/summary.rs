//! The figures of one variant, over one entry of the gradient or several.

use stochgrad::Result;

use super::moments::Moments;
use super::record::{Comparison, Exactness, Measured, Outcome, Point, Row, entry_name};
use super::{Measurement, listed, misuse};

/// A sampled variance has settled once its standard error is at most this share of it.
pub(super) const SETTLED: f64 = 0.1;

/// Whether a ratio of two variances times times could be 1. Times differ by a fifth from run to run.
pub(super) fn is_within_noise(ratio: Measurement) -> bool {
    let is_clear = ratio.value - 2.0 * ratio.error > 1.2;
    !is_clear
}

/// A variance times a time, in which a variance that is only rounding counts as a fixed tiny one. So the
/// quicker of two exact estimators wins.
pub(super) fn inefficiency(mean: f64, variance: Measurement, seconds: Measurement) -> Measurement {
    let rounding = rounding(mean);
    if variance.value <= rounding { Measurement::exact(rounding) } else { variance }.times(seconds)
}

fn rounding(mean: f64) -> f64 {
    (1e-9 * mean).powi(2).max(1e-28)
}

/// The figures of one variant, for one entry of the gradient, one parameter, or the whole gradient.
///
/// Over several entries the mean and the bias are Euclidean norms, and the variance is the sum of the
/// entries' variances, with the sum of their standard errors, which bounds its own.
#[derive(Clone, Debug)]
pub struct Summary<'a> {
    row: &'a Row,
    measured: &'a Measured,
    x: Option<f64>,
    mean: Measurement,
    bias: Option<Measurement>,
    variance: Measurement,
    /// The covariance of the two estimates above, where it is known.
    mean_with_variance: f64,
    is_exact: bool,
}

/// A part of the gradient.
#[derive(Clone, Copy)]
pub(super) enum Scope<'a> {
    Entry(&'a str, usize),
    Param(&'a str),
    Whole,
}

impl Point {
    pub(super) fn name(&self, scope: Scope<'_>) -> String {
        match scope {
            Scope::Entry(name, index) => entry_name(name, &self.params[name].shape, index),
            Scope::Param(name) => name.to_owned(),
            Scope::Whole => "(all)".to_owned(),
        }
    }

    pub(super) fn summary<'a>(&'a self, row: &'a Row, scope: Scope<'_>) -> Option<Summary<'a>> {
        row.measured().map(|measured| self.summarise(row, measured, scope))
    }

    fn summarise<'a>(&self, row: &'a Row, measured: &'a Measured, scope: Scope<'_>) -> Summary<'a> {
        let entries = match scope {
            Scope::Entry(name, index) => vec![(name, index)],
            Scope::Param(name) => (0..self.params[name].value.0.len()).map(|i| (name, i)).collect(),
            Scope::Whole => self.entries().collect(),
        };
        let entry = |&(name, index): &(&str, usize)| self.entry(row, measured, name, index);
        if let [only] = &entries[..] {
            return entry(only);
        }
        let zero = Measurement::exact(0.0);
        let (mut mean, mut bias, mut variance, mut is_exact) = (zero, Some(zero), zero, true);
        let norm = |a: Measurement, b: Measurement| Measurement {
            value: a.value.hypot(b.value),
            error: a.error.hypot(b.error),
        };
        for entry in entries.iter().map(entry) {
            mean = norm(mean, entry.mean);
            bias = bias.zip(entry.bias).map(|(a, b)| norm(a, b));
            variance.value += entry.variance.value;
            variance.error += entry.variance.error;
            is_exact &= entry.is_exact;
        }
        Summary {
            row,
            measured,
            x: self.x,
            mean,
            bias,
            variance,
            mean_with_variance: 0.0,
            is_exact,
        }
    }

    fn entry<'a>(
        &self,
        row: &'a Row,
        measured: &'a Measured,
        name: &str,
        index: usize,
    ) -> Summary<'a> {
        let exact = match &measured.exact {
            Exactness::Known(exact) => exact.get(name).map(|entries| entries[index]),
            Exactness::Unknown(_) => None,
        };
        let zeros = Moments::repeated(0.0, measured.timing.seconds.count);
        let moments = measured.moments.get(name).map_or(zeros, |entries| entries[index]);
        let (mean, variance, mean_with_variance) = match exact {
            Some(exact) => {
                (Measurement::exact(exact.mean), Measurement::exact(exact.variance), 0.0)
            }
            None => (moments.mean(), moments.variance(), moments.mean_with_variance()),
        };
        let bias = self.reference.gradient.get(name).map(|truth| Measurement {
            value: mean.value - truth[index].value,
            error: mean.error.hypot(truth[index].error),
        });
        let is_exact = exact.is_some();
        Summary { row, measured, x: self.x, mean, bias, variance, mean_with_variance, is_exact }
    }
}

impl Comparison {
    /// The figures of the variant `label` for a parameter, such as `w`, or for one of its elements,
    /// such as `w[1, 0]`. For a variant that was refused, the error gives the reason. In a sweep, choose
    /// a point by [`at`](Self::at) first.
    #[track_caller]
    pub fn get(&self, label: &str, entry: &str) -> Result<Summary<'_>> {
        let [point] = &self.points[..] else {
            return Err(misuse(format!(
                "`get` on a sweep of {} points; expected one, chosen by `at`",
                self.points.len()
            )));
        };
        let Some(row) = point.rows.iter().find(|row| row.label == label) else {
            let labels = listed(point.rows.iter().map(|row| &row.label));
            return Err(misuse(format!("no variant `{label}`; expected one of {labels}")));
        };
        let measured = match &row.outcome {
            Outcome::Measured(measured) => measured,
            Outcome::Refused(reason) => {
                return Err(misuse(format!("`{label}` was refused: {reason}")));
            }
        };
        let params = point.params.keys().map(|name| Scope::Param(name));
        let entries = point.entries().filter(|(name, _)| entry.starts_with(name));
        let mut scopes = params.chain(entries.map(|(name, index)| Scope::Entry(name, index)));
        let Some(scope) = scopes.find(|&scope| point.name(scope) == entry) else {
            let names = listed(point.params.keys());
            return Err(misuse(format!(
                "no entry `{entry}`; expected one of {names}, or an element such as `w[1, 0]`"
            )));
        };
        Ok(point.summarise(row, measured, scope))
    }

    /// The part of a sweep at one of its values.
    #[track_caller]
    pub fn at(&self, x: f64) -> Result<Self> {
        let Some(point) = self.points.iter().find(|point| point.x == Some(x)) else {
            let values = listed(self.points.iter().filter_map(|point| point.x));
            return Err(misuse(format!(
                "no point at {x}; expected one of the swept values {values}"
            )));
        };
        let (ranges, sweep) = (self.ranges.clone(), self.sweep.clone());
        Ok(Self { seed: self.seed, ranges, sweep, points: vec![point.clone()] })
    }

    /// The figures of the whole gradient, for each variant that ran, at each point of a sweep.
    pub fn totals(&self) -> impl Iterator<Item = Summary<'_>> {
        let points = self.points.iter();
        points
            .flat_map(|point| point.rows.iter().filter_map(|row| point.summary(row, Scope::Whole)))
    }
}

impl Summary<'_> {
    /// The variant's label.
    pub fn label(&self) -> &str {
        &self.row.label
    }

    /// The swept value, in a sweep.
    pub fn swept(&self) -> Option<f64> {
        self.x
    }

    /// The mean of the estimate.
    pub fn mean(&self) -> Measurement {
        self.mean
    }

    /// The mean less the true gradient, if the study has one.
    pub fn bias(&self) -> Option<Measurement> {
        self.bias
    }

    /// The variance of one replicate's estimate.
    pub fn variance(&self) -> Measurement {
        self.variance
    }

    /// `|mean| / √variance`.
    pub fn signal_to_noise(&self) -> Measurement {
        let (m, v) = (self.mean, self.variance);
        // To first order the ratio moves by (dm - m dv / 2v) / √v.
        let slope = m.value / (2.0 * v.value);
        let spread =
            m.error.powi(2) - 2.0 * slope * self.mean_with_variance + (slope * v.error).powi(2);
        let error = if self.is_exact { 0.0 } else { (spread / v.value).abs().sqrt() };
        Measurement { value: m.value.abs() / v.value.sqrt(), error }
    }

    /// The seconds that one thread takes for one replicate's whole gradient.
    pub fn seconds(&self) -> Measurement {
        self.measured.timing.seconds()
    }

    /// The variance of the mean of one second's replicates. Lower is better.
    pub fn variance_times_seconds(&self) -> Measurement {
        self.variance.times(self.seconds())
    }

    pub(super) fn inefficiency(&self) -> Measurement {
        inefficiency(self.mean.value, self.variance, self.seconds())
    }

    pub(super) fn has_no_variance(&self) -> bool {
        self.variance.value <= rounding(self.mean.value)
    }

    /// The share of the whole gradient's variance that comes from one part: `pathwise`, `boundaries`, or `site b` for
    /// the score term and correction of `b`. It is `Cov(part, whole) / Var(whole)`.
    pub fn share(&self, part: &str) -> Option<f64> {
        self.measured.split.shares().find(|share| share.0 == part).map(|share| share.2)
    }

    /// Whether the engine labels the variant as biased.
    pub fn is_biased(&self) -> bool {
        self.row.is_biased()
    }

    /// Whether the mean and the variance come from a sum over outcomes or from quadrature.
    pub fn is_exact(&self) -> bool {
        self.is_exact
    }

    /// Whether the variance is finite, with a standard error of at most a tenth of it. Under heavy
    /// tails a few replicates make most of the variance, and it does not settle.
    pub fn is_settled(&self) -> bool {
        let Measurement { value, error } = self.variance;
        let rounding = (1e-12 * self.mean.value).powi(2);
        value.is_finite() && error <= SETTLED * value + rounding
    }
}
