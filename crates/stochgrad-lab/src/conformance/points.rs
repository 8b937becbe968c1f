//! Weighted points that stand for the distribution, and expectations over them.

use stochgrad::{Float, Result};

use super::Conformance;
use super::chart::Chart;
use super::subject::{Rows, spacing};

/// The distribution at given coordinates.
pub(super) struct Points {
    pub coordinates: Rows,
    pub values: Rows,
    pub log_prob: Vec<f64>,
    /// The density of the coordinates.
    pub density: Vec<f64>,
    pub scores: Vec<Rows>,
}

impl Points {
    pub fn at<T: Float>(
        subject: &Conformance<T>,
        chart: &Chart,
        coordinates: Rows,
    ) -> Result<Self> {
        let t = subject.tape();
        let (x, log_slope) = chart.value(&t, coordinates.on(&t)?);
        let log_prob = subject.copies(&t, coordinates.len())?.log_prob(x);
        t.cost(log_prob);
        let (log_prob, log_slope) =
            (Rows::peek(log_prob)?.values().to_vec(), Rows::peek(log_slope)?);
        // Far in a tail a value overflows or rounds to an edge. If that loses mass, the total shows it.
        let density = log_prob.iter().zip(log_slope.values()).map(|(a, b)| (a + b).exp());
        let density =
            density.map(|density| if density.is_finite() { density } else { 0.0 }).collect();
        Ok(Self {
            coordinates,
            values: Rows::peek(x)?,
            log_prob,
            density,
            scores: subject.gradients(&t)?,
        })
    }
}

/// The probability of each point.
pub(super) enum Weights {
    /// So many independent draws.
    Draws(usize),
    /// So many draws of whole numbers, which may have missed a value as rare as one of them.
    Tally(usize),
    /// A quadrature, with its relative error. If it is Simpson's rule in pieces of so many nodes, a
    /// rule of half the steps tells what a jump or a kink inside a piece adds to that.
    Rule { weights: Vec<f64>, accuracy: f64, piece: Option<usize> },
}

/// A mean, and its standard error.
#[derive(Clone, Copy)]
pub(super) struct Estimate {
    pub mean: f64,
    pub error: f64,
}

impl Weights {
    pub fn rule<T: Float>(weights: Vec<f64>, piece: Option<usize>) -> Self {
        Self::Rule { weights, accuracy: 2e-5 + 1e3 * spacing::<T>(1.0), piece }
    }

    /// The expectation of a function of the point's index.
    pub fn mean(&self, f: impl Fn(usize) -> f64) -> Estimate {
        let of_draws = |count: usize| {
            let (n, values) = (count as f64, (0..count).map(&f).collect::<Vec<_>>());
            let mean = values.iter().sum::<f64>() / n;
            let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
            Estimate { mean, error: (squares / (n * (n - 1.0))).sqrt() }
        };
        match self {
            Self::Draws(count) => of_draws(*count),
            Self::Tally(count) => {
                let Estimate { mean, error } = of_draws(*count);
                Estimate { mean, error: error + 1.0 / *count as f64 }
            }
            Self::Rule { weights, accuracy, piece } => {
                // A very light point may lie where `f` has overflowed.
                let term = |(index, &weight): (usize, &f64)| {
                    Some(weight * f(index))
                        .filter(|term| term.is_finite() || weight > 1e-30)
                        .unwrap_or(0.0)
                };
                let terms: Vec<f64> = weights.iter().enumerate().map(term).collect();
                let size: f64 = terms.iter().map(|term| term.abs()).sum();
                let gap = |terms: &[f64]| -> f64 {
                    terms
                        .iter()
                        .zip([-1.0, 1.0, -3.0, 1.0].iter().cycle())
                        .map(|(a, b)| a * b)
                        .sum()
                };
                let pieces = piece.iter().flat_map(|&nodes| terms.chunks(nodes));
                let roughness: f64 = pieces.map(|terms| gap(terms).abs()).sum();
                Estimate { mean: terms.iter().sum(), error: accuracy * size + roughness }
            }
        }
    }
}

/// The middle and the width of the draws' coordinates.
pub(super) struct Bulk {
    pub median: Rows,
    /// Half the distance between the quartiles.
    pub spread: Rows,
}

impl Bulk {
    pub fn of(draws: &Rows) -> Self {
        let of_column = |column| {
            let sorted = draws.sorted_column(column);
            let [low, median, high] = [1, 2, 3].map(|quartile| sorted[sorted.len() * quartile / 4]);
            (median, if high > low { 0.5 * (high - low) } else { 1.0 })
        };
        let (median, spread) = (0..draws.width).map(of_column).unzip();
        Self { median: Rows::new(median, draws.width), spread: Rows::new(spread, draws.width) }
    }

    /// The coordinates of one point, in spreads from the median.
    pub fn standardized<'a>(&'a self, point: &'a [f64]) -> impl Iterator<Item = f64> + 'a {
        let scales = self.median.values().iter().zip(self.spread.values());
        point.iter().zip(scales).map(|(u, (median, spread))| (u - median) / spread)
    }
}
