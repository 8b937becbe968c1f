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
}
