//! Learning rates that change with the step.

use std::f64::consts::PI;
use std::fmt;
use std::sync::Arc;

/// A learning rate for each step, counting from 0. A number converts to a constant one.
#[derive(Clone)]
pub struct Schedule(Arc<dyn Fn(u64) -> f64 + Send + Sync>);

impl Schedule {
    /// Any function of the step.
    pub fn from_fn(rate: impl Fn(u64) -> f64 + Send + Sync + 'static) -> Self {
        Self(Arc::new(rate))
    }

    /// Falls from `rate` to 0 along half a cosine over `steps`, and stays there.
    pub fn cosine(rate: f64, steps: u64) -> Self {
        Self::from_fn(move |step| {
            rate * (1.0 + (PI * step.min(steps) as f64 / steps.max(1) as f64).cos()) / 2.0
        })
    }

    /// Starts at `rate`, and falls smoothly by `factor` in each `steps`.
    pub fn exponential(rate: f64, factor: f64, steps: u64) -> Self {
        Self::from_fn(move |step| rate * factor.powf(step as f64 / steps.max(1) as f64))
    }

    /// The same schedule, scaled up in a straight line over the first `steps`.
    #[must_use]
    pub fn warm_up(self, steps: u64) -> Self {
        Self::from_fn(move |step| self.at(step) * ((step as f64 + 1.0) / steps as f64).min(1.0))
    }

    /// The rate at this step.
    pub fn at(&self, step: u64) -> f64 {
        self.0(step)
    }
}

impl From<f64> for Schedule {
    fn from(rate: f64) -> Self {
        Self::from_fn(move |_| rate)
    }
}

impl fmt::Debug for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Schedule").field("first", &self.at(0)).finish_non_exhaustive()
    }
}
