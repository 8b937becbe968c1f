//! The importance-weighted bound, as one node. Lowering gives it the gradient that was chosen.

use stochgrad_tensor::{Float, Result, Tensor};

use super::reduce::reduce;
use super::softmax::log_total;
use crate::graph::{Axes, Smoothness};
use crate::tape::{Axis, Facts, Op, Var, Weighting};

struct LogMeanExp {
    axis: usize,
    weighting: Weighting,
}

impl Op for LogMeanExp {
    fn name(&self) -> &str {
        "log_mean_exp"
    }

    fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
        reduce(x[0], self.axis, &|line| {
            let (top, rest) = log_total(line);
            top + (rest - T::from_f64((line.len() as f64).ln()))
        })
    }

    fn derivative<'t>(&self, _: usize, x: &[Var<'t>], _: Var<'t>, g: Var<'t>) -> Result<Var<'t>> {
        Ok(g.unsqueeze(self.axis).times(x[0].softmax(self.axis)))
    }

    fn smoothness(&self, _: usize) -> Smoothness {
        Smoothness::Smooth
    }

    fn axes(&self, _: usize, shapes: &[&[usize]]) -> Axes {
        Axes::without(self.axis, shapes[0].len())
    }

    fn facts(&self) -> Facts {
        Facts { weighting: Some((self.axis, self.weighting)), ..Facts::along([self.axis]) }
    }
}

impl<T> Var<'_, T> {
    /// `ln (1/k Σ eˣ)` over the `k` log-weights along `axis`: the importance-weighted bound.
    ///
    /// For [`Weighting::Dreg`] and [`Weighting::Vimco`], log-weight `i` must depend on draw `i` alone,
    /// and the bound must reach a cost through sums, and masks and scalings that no draw changes. The engine checks both.
    ///
    /// ```
    /// use stochgrad::prelude::*;
    ///
    /// let t = Tape::new(0);
    /// let q = Normal::new(t.param("m", 0.3), 0.8);
    /// let z = t.sample("z", q.iid(&[50]));
    /// let log_p = Normal::new(0.0, 1.0).log_prob(z) + Normal::new(z, 1.0).log_prob(t.constant(1.4));
    /// t.cost(-(log_p - q.log_prob(z)).log_mean_exp(0, Weighting::Dreg));
    /// assert!(t.backward()?.is_unbiased());
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn log_mean_exp(self, axis: impl Axis, weighting: Weighting) -> Self {
        self.with_axis("log_mean_exp", axis.signed(), |x, axis| log_mean_exp(x, axis, weighting))
    }
}

fn log_mean_exp(x: Var<'_>, axis: usize, weighting: Weighting) -> Var<'_> {
    x.apply(LogMeanExp { axis, weighting }, &[])
}
