//! The chance of success in one trial, given as a probability or as its logit.

use crate::graph::{Domain, Parameter};
use crate::tape::Var;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Chance {
    Logits,
    Probs,
}

impl Chance {
    pub const LOGITS: Parameter = Parameter::new("logits", Domain::Extended);
    pub const PROBS: Parameter = Parameter::new("probs", Domain::Between(0.0, 1.0));

    /// Refuses a chance of 0, with which a wait for a success would not end.
    pub fn require_possible(self, owner: &'static str, x: Var<'_>) {
        match self {
            Self::Logits => x.require(owner, "logits", Domain::Real),
            Self::Probs => x.require(owner, "probs", Domain::Positive),
        };
    }

    pub fn success(self, x: Var<'_>) -> Var<'_> {
        match self {
            Self::Logits => x.sigmoid(),
            Self::Probs => x,
        }
    }

    pub fn failure(self, x: Var<'_>) -> Var<'_> {
        match self {
            Self::Logits => (-x).sigmoid(),
            Self::Probs => 1.0 - x,
        }
    }

    pub fn log_success(self, x: Var<'_>) -> Var<'_> {
        match self {
            Self::Logits => x.log_sigmoid(),
            Self::Probs => x.ln(),
        }
    }

    pub fn log_failure(self, x: Var<'_>) -> Var<'_> {
        match self {
            Self::Logits => (-x).log_sigmoid(),
            Self::Probs => x.ln_complement(),
        }
    }

    pub fn logit(self, x: Var<'_>) -> Var<'_> {
        match self {
            Self::Logits => x,
            Self::Probs => x.logit(),
        }
    }

    /// The entropy of one trial.
    pub fn entropy(self, x: Var<'_>) -> Var<'_> {
        -(self.success(x).times(self.log_success(x)) + self.failure(x).times(self.log_failure(x)))
    }

    /// The divergence of one trial.
    pub fn kl<'t>(self, q: Var<'t>, other: Self, p: Var<'t>) -> Var<'t> {
        let successes =
            self.success(q).deviance(other.success(p), self.log_success(q) - other.log_success(p));
        successes
            + self.failure(q).deviance(other.failure(p), self.log_failure(q) - other.log_failure(p))
    }
}
