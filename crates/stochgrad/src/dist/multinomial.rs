//! The multinomial distribution.

use super::Dist;
use super::binomial::{self, TRIALS};
use super::chance::Chance;
use super::classes::{Classes, count};
use super::log_space::padded;
use crate::graph::Parameter;
use crate::tape::{Distribution, Draw, Noise, Operand, Support, SupportKind, Var};

/// How often each class along the last axis comes up in `n` trials, with mass `n! Π pᵢˣⁱ / xᵢ!`.
///
/// `n` may be on the tape, as a [`Binomial`](super::Binomial::new)'s may. A value whose sum is not such
/// an `n` has a `log_prob` of `-inf`. The time of a draw does not grow with `n`, and it has no path.
#[derive(Clone, Copy, Debug)]
pub struct Multinomial(Classes);

impl Multinomial {
    /// From log-probabilities, up to a constant. A logit of `-inf` masks its class.
    #[track_caller]
    pub fn logits<'t, T>(
        n: impl Into<Operand<'t, T>>,
        logits: impl Into<Operand<'t, T>>,
    ) -> Dist<'t, T> {
        Dist::new(&Self(Classes(Chance::Logits)), &[n.into(), logits.into()])
    }

    /// From probabilities that sum to 1.
    #[track_caller]
    pub fn probs<'t, T>(
        n: impl Into<Operand<'t, T>>,
        probs: impl Into<Operand<'t, T>>,
    ) -> Dist<'t, T> {
        Dist::new(&Self(Classes(Chance::Probs)), &[n.into(), probs.into()])
    }

    /// The trials are a tree of binomials, each of which shares a count between two groups of classes.
    /// These are the log-odds of the first group, level by level from the single classes up.
    fn splits<'t>(&self, chances: Var<'t>) -> Vec<Var<'t>> {
        let logits = if self.0.0 == Chance::Logits { chances } else { chances.ln() };
        let (mut groups, mut splits) = (padded(logits, count(logits).next_power_of_two()), vec![]);
        while count(groups) > 1 {
            let [first, second] = halves(groups);
            splits.push(first.log_ratio(second));
            groups = first.log_add(second);
        }
        splits
    }
}

fn halves(x: Var<'_>) -> [Var<'_>; 2] {
    [x.slice(-1, ..count(x) / 2), x.slice(-1, count(x) / 2..)]
}

impl Distribution for Multinomial {
    fn name(&self) -> &'static str {
        "Multinomial"
    }

    fn parameters(&self) -> &[Parameter] {
        match self.0.0 {
            Chance::Logits => &[TRIALS, Classes::LOGITS],
            Chance::Probs => &[TRIALS, Classes::PROBS],
        }
    }

    fn event_rank(&self) -> usize {
        1
    }

    fn support<'t>(&self, p: &[Var<'t>]) -> Support<'t> {
        let n = if p[0].rank() == 0 { p[0] } else { p[0].unsqueeze(-1) };
        Support::new(SupportKind::Tallies, 0.0, n)
    }

    fn draw<'t>(&self, p: &[Var<'t>], noise: &Noise<'t>) -> Draw<'t> {
        let batch = &noise.shape()[..noise.shape().len() - 1];
        let all = p[0].broadcast(batch).unsqueeze(-1);
        let counts = self.splits(p[1]).into_iter().rev().fold(all, |counts, log_odds| {
            let noise = noise.reshaped(&counts.dims());
            let first = noise.each(&[counts, log_odds], |p, rng| binomial::draw(p[0], p[1], rng));
            first.concat(-1, &[counts - first])
        });
        Draw::value(counts.slice(-1, ..count(p[1])))
    }

    fn log_prob<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Var<'t> {
        let unused = count(x).next_power_of_two() - count(x);
        let mut counts = x.pad(-1, 0, unused, 0.0);
        let mut log_prob = x.core.number(0.0);
        for log_odds in self.splits(p[1]) {
            let [first, second] = halves(counts);
            log_prob += first.trials_log_prob(second, log_odds).sum_axis(-1);
            counts = first + second;
        }
        counts.sum_axis(-1).equals(p[0]).select(log_prob, f64::NEG_INFINITY)
    }

    fn mean<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(p[0].unsqueeze(-1) * self.0.probs(p[1]))
    }

    fn variance<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(-self.mean(p)? * self.0.log_probs(p[1]).expm1())
    }

    /// For the same number of trials.
    fn kl<'t>(&self, q: &[Var<'t>], other: &dyn Distribution, p: &[Var<'t>]) -> Option<Var<'t>> {
        let other = other.downcast::<Self>()?.0;
        q[0].is_same(p[0]).then(|| q[0].times(self.0.kl(q[1], other, p[1])))
    }
}
