//! The categorical distribution, drawn as an index.

use super::Dist;
use super::chance::Chance;
use super::classes::{Classes, count, indices};
use super::log_space::{log_sums_to_end, padded};
use crate::graph::Parameter;
use crate::tape::{Distribution, Draw, Noise, Operand, Support, Var};

/// One of the classes along the last axis of its parameter, as an index from 0.
///
/// ```
/// use stochgrad::prelude::*;
///
/// let t = Tape::new(0);
/// let class = t.sample("class", Categorical::logits(t.param("l", [f64::NEG_INFINITY, 0.0])));
/// assert_eq!(class.peek()?.item()?, 1.0); // a logit of -inf masks its class
/// # Ok::<(), Error>(())
/// ```
///
/// A draw has no path. Estimators that relax a draw need a
/// [`OneHotCategorical`](super::OneHotCategorical).
#[derive(Clone, Copy, Debug)]
pub struct Categorical(Classes);

impl Categorical {
    /// From log-probabilities, up to a constant. Each is finite or `-inf`.
    #[track_caller]
    pub fn logits<'t, T>(logits: impl Into<Operand<'t, T>>) -> Dist<'t, T> {
        Dist::new(&Self(Classes(Chance::Logits)), &[logits.into()])
    }

    /// From probabilities that sum to 1.
    #[track_caller]
    pub fn probs<'t, T>(probs: impl Into<Operand<'t, T>>) -> Dist<'t, T> {
        Dist::new(&Self(Classes(Chance::Probs)), &[probs.into()])
    }
}

impl Distribution for Categorical {
    fn name(&self) -> &'static str {
        "Categorical"
    }

    fn parameters(&self) -> &[Parameter] {
        self.0.parameters()
    }

    fn support<'t>(&self, p: &[Var<'t>]) -> Support<'t> {
        Support::counts(count(p[0]) as f64 - 1.0)
    }

    fn draw<'t>(&self, p: &[Var<'t>], noise: &Noise<'t>) -> Draw<'t> {
        Draw::value(self.0.quantile(p[0], noise.uniform()))
    }

    fn log_prob<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Var<'t> {
        self.0.log_probs(p[0]).pick(-1, x)
    }

    fn logit_cdf<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Var<'t>> {
        let (log_probs, last) = (self.0.log_probs(p[0]), count(p[0]) as f64 - 1.0);
        let reversed = log_probs.gather(-1, last - indices(p[0]));
        let after = padded(log_sums_to_end(log_probs).slice(-1, 1..), count(p[0]));
        Some(log_sums_to_end(reversed).pick(-1, last - x) - after.pick(-1, x))
    }

    fn mode<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(p[0].argmax(-1))
    }

    fn mean<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some((self.0.probs(p[0]) * indices(p[0])).sum_axis(-1))
    }

    fn variance<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        let deviations = indices(p[0]) - self.mean(p)?.unsqueeze(-1);
        Some((self.0.probs(p[0]) * deviations.square()).sum_axis(-1))
    }

    fn entropy<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(self.0.entropy(p[0]))
    }

    /// For the same number of classes.
    fn kl<'t>(&self, q: &[Var<'t>], other: &dyn Distribution, p: &[Var<'t>]) -> Option<Var<'t>> {
        let other = other.downcast::<Self>()?.0;
        (count(q[0]) == count(p[0])).then(|| self.0.kl(q[0], other, p[0]))
    }
}
