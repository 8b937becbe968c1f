//! Expectations without Monte Carlo: a sum over discrete draws, and quadrature over continuous ones.

mod element;
mod obstacle;
mod quadrature;
mod sum;
mod walk;

use std::fmt;

use stochgrad::{Controls, Float, Params, Result, Tape};

pub(crate) use element::{Axis, Element};
pub(crate) use obstacle::{obstacle, too_large};
pub(crate) use quadrature::FIRST_PANELS;
pub(crate) use sum::Part;
use sum::Sum;
use walk::{Means, Walk};

/// The most nodes in one run, unless the user sets another limit.
pub(crate) const NODE_LIMIT: usize = 2_000_000;

/// The gap between 1 and the next number of this width.
pub(crate) fn epsilon<T: Float>() -> f64 {
    if size_of::<T>() == 4 { f32::EPSILON.into() } else { f64::EPSILON }
}

/// The exact mean of anything that is computed from one run of a small model.
///
/// It visits every outcome of the discrete draws, through Rust's branches and loops, and integrates
/// over up to two continuous scalars. An estimator's own draws count like the model's.
///
/// ```
/// use stochgrad::prelude::*;
/// use stochgrad_lab::Exact;
///
/// let exact = Exact::new(|t: &Tape| {
///     t.cost(3.0 * t.sample("b", Bernoulli::logits(t.param("a", 0.0))));
///     Ok(())
/// });
/// let means = exact.expectation(|t| Ok(vec![t.total_cost()?, t.backward()?["a"].item()?]))?;
/// assert_eq!(means, [1.5, 0.75]);
/// # Ok::<(), Error>(())
/// ```
///
/// The weights come from `log_prob`, which it trusts. Moving averages stay at their start.
pub struct Exact<M, T: Float = f64> {
    model: M,
    controls: Controls,
    params: Params<T>,
    seed: u64,
    max_runs: u64,
    tolerance: f64,
    panels: usize,
}

impl<M: Fn(&Tape) -> Result<()>> Exact<M> {
    /// For a model on a tape of `f64`.
    pub fn new(model: M) -> Self {
        Self::of(model)
    }
}

impl<T: Float, M: Fn(&Tape<T>) -> Result<()>> Exact<M, T> {
    /// For a model on a tape of either width.
    pub fn of(model: M) -> Self {
        Self {
            model,
            controls: Controls::new().node_limit(NODE_LIMIT),
            params: Params::new(),
            seed: 0,
            max_runs: 200_000,
            tolerance: 1e-7_f64.max(1e3 * epsilon::<T>()),
            panels: FIRST_PANELS,
        }
    }

    /// Runs the model under these controls. A draw that they fix is not summed over.
    #[must_use]
    pub fn controls(self, controls: Controls) -> Self {
        Self { controls, ..self }
    }

    /// Overrides the model's parameters.
    #[must_use]
    pub fn params(self, params: Params<T>) -> Self {
        Self { params, ..self }
    }

    /// The tape's seed, which gives layers their first weights.
    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// The most runs of the model in one expectation. The default is 200,000.
    #[must_use]
    pub fn max_runs(self, max_runs: u64) -> Self {
        Self { max_runs, ..self }
    }

    /// The largest estimated error to accept, relative to the mean of the absolute value. Quadrature
    /// aims at a thousandth of it. The default is 10⁻⁷, or about 10⁻⁴ for `f32`.
    #[must_use]
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance, ..self }
    }

    /// Starts the outermost integral from this many panels. More of them find narrower spikes.
    pub(crate) fn panels(self, panels: usize) -> Self {
        Self { panels, ..self }
    }

    /// The mean of each number that `measure` returns, when it is called after the model. It is also
    /// called on some runs that are thrown away.
    ///
    /// The error is of kind `Limit` if the model is too large or the sum does not settle, and
    /// `Unsupported` if an estimator needs the noise beneath a draw, as a what-if across a later site
    /// does. Any other error is the model's own.
    #[track_caller]
    pub fn expectation(&self, measure: impl Fn(&Tape<T>) -> Result<Vec<f64>>) -> Result<Vec<f64>> {
        let sum = self.sum(measure)?.sum;
        let errors = sum.parts().iter().map(|part| part.error);
        match errors.zip(sum.scales()).position(|(error, scale)| error > self.tolerance * scale) {
            None => Ok(sum.parts().iter().map(|part| part.value).collect()),
            Some(index) => {
                let Part { value, error, .. } = sum.parts()[index];
                let problem = format!(
                    "the sum did not settle, with mean {index} at {value:.3e} ± {error:.1e}"
                );
                let advice = format!(
                    "expected a relative error under {:e}. It may have heavy tails or many jumps: \
                     sample it",
                    self.tolerance
                );
                Err(too_large(problem, &advice))
            }
        }
    }

    /// The means with their errors.
    pub(crate) fn sum(&self, measure: impl Fn(&Tape<T>) -> Result<Vec<f64>>) -> Result<Means> {
        let mut tape = Tape::seeded(self.seed);
        tape.params_mut().clone_from(&self.params);
        let precision = (self.tolerance / 1e3).max(16.0 * epsilon::<T>());
        Walk::new(&self.model, &measure, tape, self.max_runs, precision, self.panels)
            .all(&self.controls)
    }
}

impl<M, T: Float> fmt::Debug for Exact<M, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Exact").field("max_runs", &self.max_runs).finish_non_exhaustive()
    }
}
