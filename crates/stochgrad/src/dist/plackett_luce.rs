//! The Plackett-Luce distribution of rankings.

use stochgrad_tensor::Result;

use super::arrangement::{self, expect_enough, length, members, repeats};
use super::chance::Chance;
use super::classes::{Classes, count};
use super::inner::split_classes;
use super::log_space::log_sums_to_end;
use super::{Dist, gumbel};
use crate::graph::{Domain, Parameter};
use crate::tape::{Distribution, Draw, Noise, Operand, Support, Var};

/// The indices of `k` classes, drawn in turn without replacement. Each is drawn from those that are left,
/// in proportion to its probability.
///
/// ```
/// use stochgrad::prelude::*;
///
/// let t = Tape::new(0);
/// let q = PlackettLuce::probs(2, t.param("p", [0.5, 0.3, 0.2]));
/// let chance = q.log_prob(t.constant([1.0, 0.0])).exp().peek()?.item()?;
/// assert!((chance - 0.3 * (0.5 / 0.7)).abs() < 1e-15);
/// # Ok::<(), Error>(())
/// ```
///
/// A draw is the `k` largest of the logits plus Gumbel noise (Yellott 1977), and has no path.
#[derive(Clone, Copy, Debug)]
pub struct PlackettLuce(Classes);

impl PlackettLuce {
    /// From log-probabilities along the last axis, up to a constant. At least `k` are finite, and the
    /// others are `-inf`.
    #[track_caller]
    pub fn logits<'t, T>(k: usize, logits: impl Into<Operand<'t, T>>) -> Dist<'t, T> {
        Dist::new(&Self(Classes(Chance::Logits)), &[(k as f64).into(), logits.into()])
    }

    /// From probabilities that sum to 1. At least `k` are above 0.
    #[track_caller]
    pub fn probs<'t, T>(k: usize, probs: impl Into<Operand<'t, T>>) -> Dist<'t, T> {
        Dist::new(&Self(Classes(Chance::Probs)), &[(k as f64).into(), probs.into()])
    }
}

const TAKEN: Parameter = Parameter::new("k", Domain::Count(f64::INFINITY));

impl Distribution for PlackettLuce {
    fn name(&self) -> &'static str {
        "PlackettLuce"
    }

    fn parameters(&self) -> &[Parameter] {
        match self.0.0 {
            Chance::Logits => &[TAKEN, Classes::LOGITS],
            Chance::Probs => &[TAKEN, Classes::PROBS],
        }
    }

    fn event_rank(&self) -> usize {
        1
    }

    fn shape(&self, p: &[Var<'_>]) -> Option<Result<Vec<usize>>> {
        let shape = || {
            let (batch, classes) = split_classes(self.parameters()[1].name(), p[1], 1)?;
            expect_enough(p[0], "k", classes)?;
            Ok([&batch[..], &[length(p[0])]].concat())
        };
        Some(shape())
    }

    fn validate(&self, p: &[Var<'_>]) {
        let possible = p[1].gt(if self.0.0 == Chance::Logits { f64::NEG_INFINITY } else { 0.0 });
        let enough = Domain::Between(length(p[0]) as f64, count(p[1]) as f64);
        possible.sum_axis(-1).require(self.name(), "the number of possible classes", enough);
    }

    fn support<'t>(&self, p: &[Var<'t>]) -> Support<'t> {
        arrangement::support(count(p[1]))
    }

    fn draw<'t>(&self, p: &[Var<'t>], noise: &Noise<'t>) -> Draw<'t> {
        let batch = &noise.shape()[..noise.shape().len() - 1];
        let eps = gumbel::standard(&noise.reshaped(&[batch, &[count(p[1])]].concat()));
        Draw::value((self.0.log_probs(p[1]) + eps).top_k(-1, length(p[0])).1)
    }

    /// Each choice is weighed against the later ones and those never made. No sum is found by taking
    /// from another, which would cancel once the likely classes are gone.
    fn log_prob<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Var<'t> {
        let logits = if self.0.0 == Chance::Logits { p[1] } else { p[1].ln() };
        let chosen = logits.unsqueeze(-2).pick(-1, x);
        let never = members(x, count(logits)).select(f64::NEG_INFINITY, logits).logsumexp(-1);
        let later = log_sums_to_end(chosen.concat(-1, &[never.unsqueeze(-1)]).slice(-1, 1..));
        repeats(x).select(f64::NEG_INFINITY, chosen.log_share(later).sum_axis(-1))
    }

    fn mode<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(p[1].top_k(-1, length(p[0])).1)
    }
}
