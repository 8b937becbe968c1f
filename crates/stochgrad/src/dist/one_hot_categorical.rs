//! The categorical distribution, drawn as a vector with a single 1.

use super::Dist;
use super::chance::Chance;
use super::classes::{Classes, indices};
use crate::graph::Parameter;
use crate::tape::{Distribution, Draw, Noise, Operand, Support, Var};

/// One of the classes along the last axis of its parameter, as a vector with a single 1.
///
/// Its log-mass is `Σ x ln p`, with `0 ln 0 = 0`. A draw has no path.
#[derive(Clone, Copy, Debug)]
pub struct OneHotCategorical(Classes);

impl OneHotCategorical {
    /// From log-probabilities, up to a constant. A logit of `-inf` masks its class.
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

impl Distribution for OneHotCategorical {
    fn name(&self) -> &'static str {
        "OneHotCategorical"
    }

    fn parameters(&self) -> &[Parameter] {
        self.0.parameters()
    }

    fn event_rank(&self) -> usize {
        1
    }

    fn support<'t>(&self, _: &[Var<'t>]) -> Support<'t> {
        Support::one_hot()
    }

    fn draw<'t>(&self, p: &[Var<'t>], noise: &Noise<'t>) -> Draw<'t> {
        let batch = &noise.shape()[..noise.shape().len() - 1];
        let class = self.0.quantile(p[0], noise.reshaped(batch).uniform());
        Draw::value(class.unsqueeze(-1).equals(indices(p[0])))
    }

    fn log_prob<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Var<'t> {
        x.times(self.0.log_probs(p[0])).sum_axis(-1)
    }

    fn mode<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(p[0].argmax(-1).unsqueeze(-1).equals(indices(p[0])))
    }

    fn mean<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(self.0.probs(p[0]))
    }

    fn variance<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        let log_probs = self.0.log_probs(p[0]);
        Some(-log_probs.exp() * log_probs.expm1())
    }

    fn entropy<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(self.0.entropy(p[0]))
    }

    fn kl<'t>(&self, q: &[Var<'t>], other: &dyn Distribution, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(self.0.kl(q[0], other.downcast::<Self>()?.0, p[0]))
    }
}
