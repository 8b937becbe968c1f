//! The chances of several classes along the last axis, given as probabilities or as logits.

use super::chance::Chance;
use crate::graph::{Domain, Parameter};
use crate::ops::pointwise;
use crate::tape::Var;

/// Up to so many classes, it is quickest to compare a draw with each.
const FEW_CLASSES: usize = 16;

#[derive(Clone, Copy, Debug)]
pub(super) struct Classes(pub Chance);

pointwise! {
    /// `-p ln p` from the logarithm: 0 for a class that is masked.
    fn entropy_term(ln_p: Smooth) as EntropyTerm { const NANOS: f32 = 0.8; }
    value = ln_p.exp().times(-ln_p);
    slopes(y) = [y - ln_p.exp()];
}

impl Classes {
    pub const LOGITS: Parameter = Parameter::new("logits", Domain::Logits);
    const PROBS: Parameter = Parameter::new("probs", Domain::Simplex);

    pub fn parameters(self) -> &'static [Parameter] {
        match self.0 {
            Chance::Logits => &[Self::LOGITS],
            Chance::Probs => &[Self::PROBS],
        }
    }

    /// Probabilities are normalised too, since they need only sum to 1 up to rounding.
    pub fn log_probs(self, x: Var<'_>) -> Var<'_> {
        match self.0 {
            Chance::Logits => x.log_softmax(-1),
            Chance::Probs => x.ln() - x.sum_axis(-1).unsqueeze(-1).ln(),
        }
    }

    pub fn probs(self, x: Var<'_>) -> Var<'_> {
        match self.0 {
            Chance::Logits => x.softmax(-1),
            Chance::Probs => x / x.sum_axis(-1).unsqueeze(-1),
        }
    }

    /// The class at the quantile `u`, which is never a masked one.
    pub fn quantile<'t>(self, x: Var<'t>, u: Var<'t>) -> Var<'t> {
        let (below, classes) = (self.probs(x).cumsum(-1), count(x));
        let level = u * below.slice(-1, classes - 1..).sum_axis(-1);
        if classes <= FEW_CLASSES || level.stored().len() * classes == below.stored().len() {
            return below.lt(level.unsqueeze(-1)).sum_axis(-1);
        }
        // Bisects, so that many draws from one table do not each pass over all of it.
        let steps = (0..=classes.ilog2()).rev().map(|power| f64::from(1u32 << power));
        steps.fold(level.zeros(), |passed, step| {
            let next = (passed + step).min(classes as f64);
            below.pick(-1, next - 1.0).lt(level).select(next, passed)
        })
    }

    pub fn entropy(self, x: Var<'_>) -> Var<'_> {
        self.log_probs(x).entropy_term().sum_axis(-1)
    }

    pub fn kl<'t>(self, q: Var<'t>, other: Self, p: Var<'t>) -> Var<'t> {
        self.log_probs(q).deviance_of_logs(other.log_probs(p)).sum_axis(-1)
    }
}

/// The length of the last axis.
pub(super) fn count(x: Var<'_>) -> usize {
    x.dims().last().copied().unwrap_or(1)
}

/// `0, 1, …` along the last axis of `x`.
pub(super) fn indices(x: Var<'_>) -> Var<'_> {
    x.constant((0..count(x)).map(|class| class as f64).collect::<Vec<_>>())
}
