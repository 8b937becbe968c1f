//! The binomial distribution.

use stochgrad_tensor::kernel::Math;
use stochgrad_tensor::special::log_beta;

use super::Dist;
use super::beta::{self, saddle_point};
use super::chance::Chance;
use super::functions::PolygammaGap;
use super::poisson;
use crate::graph::{Domain, Parameter, Rng};
use crate::ops::{LogSigmoid, pointwise};
use crate::tape::{Distribution, Draw, Noise, Operand, Support, Var};

/// The number of successes in `n` trials, with mass `C(n, x) pˣ (1 - p)ⁿ⁻ˣ`.
///
/// Its parameters are `n`, which is at most 2⁵³, and then the chance. A draw has no path.
///
/// ```
/// use stochgrad::prelude::*;
///
/// let t = Tape::new(0);
/// let born = t.sample("born", Poisson::new(t.param("rate", 3.0)).iid(&[100]));
/// let alive = t.sample("alive", Binomial::new(born, 0.25)); // each row has its own `n`
/// assert_eq!(alive.gt(born).sum().peek()?.item()?, 0.0);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Binomial(Chance);

impl Binomial {
    /// From `ln(p / (1 - p))`, which may be infinite.
    #[track_caller]
    pub fn logits<'t, T>(n: u64, logits: impl Into<Operand<'t, T>>) -> Dist<'t, T> {
        Self::from_logits(n as f64, logits)
    }

    /// From `p`, between 0 and 1.
    #[track_caller]
    pub fn probs<'t, T>(n: u64, probs: impl Into<Operand<'t, T>>) -> Dist<'t, T> {
        Self::new(n as f64, probs)
    }

    /// [`probs`](Self::probs), with an `n` that may be on the tape: data, or an earlier draw. A value
    /// above such an `n` is no error, and has a `log_prob` of `-inf`.
    #[track_caller]
    pub fn new<'t, T>(
        n: impl Into<Operand<'t, T>>,
        probs: impl Into<Operand<'t, T>>,
    ) -> Dist<'t, T> {
        Dist::new(&Self(Chance::Probs), &[n.into(), probs.into()])
    }

    /// [`new`](Self::new), from logits.
    #[track_caller]
    pub fn from_logits<'t, T>(
        n: impl Into<Operand<'t, T>>,
        logits: impl Into<Operand<'t, T>>,
    ) -> Dist<'t, T> {
        Dist::new(&Self(Chance::Logits), &[n.into(), logits.into()])
    }
}

pub(super) const TRIALS: Parameter = Parameter::new("n", Domain::Count((1u64 << 53) as f64));

/// Counts the rarer outcome, whose chance has all its digits.
pub(super) fn draw(n: f64, logit: f64, rng: &mut Rng) -> f64 {
    let chance = (-logit.abs()).sigmoid();
    // Below this chance `1 - p` has lost more than the Poisson limit does.
    let rare = if chance < 1e-9 {
        poisson::draw(n * chance, rng).min(n)
    } else {
        rand_distr::Binomial::new(n as u64, chance)
            .map_or(f64::NAN, |family| rng.sample(family) as f64)
    };
    if logit > 0.0 { n - rare } else { rare }
}

pointwise! {
    /// The log-mass of so many successes and failures in any order, where neither need be whole. A
    /// negative number of them has no mass.
    pub(super) fn trials_log_prob(wins: Smooth, losses: Smooth, logit: Smooth) as TrialsLogProb {
        const NANOS: f32 = 80.0;
    }
    value = {
        let (a, b) = (wins.get(), losses.get());
        let one_order = wins.times(LogSigmoid::of([logit])) + losses.times(LogSigmoid::of([-logit]));
        if a < 0.0 || b < 0.0 {
            Num::new(f64::NEG_INFINITY)
        } else if a == 0.0 || b == 0.0 {
            one_order
        } else {
            let kernel = saddle_point(a, b, logit.get());
            Num::new(kernel.unwrap_or_else(|| one_order.get() - log_beta(a, b)) + (1.0 / a + 1.0 / b).ln())
        }
    };
    slopes(_) = [
        LogSigmoid::of([logit]) + PolygammaGap::of([wins + 1.0, losses, wins.lift(0.0)]),
        LogSigmoid::of([-logit]) + PolygammaGap::of([losses + 1.0, wins, wins.lift(0.0)]),
        wins * (-logit).sigmoid() - losses * logit.sigmoid(),
    ];
}

impl Distribution for Binomial {
    fn name(&self) -> &'static str {
        "Binomial"
    }

    fn parameters(&self) -> &[Parameter] {
        match self.0 {
            Chance::Logits => &[TRIALS, Chance::LOGITS],
            Chance::Probs => &[TRIALS, Chance::PROBS],
        }
    }

    fn support<'t>(&self, p: &[Var<'t>]) -> Support<'t> {
        Support::counts(p[0])
    }

    fn draw<'t>(&self, p: &[Var<'t>], noise: &Noise<'t>) -> Draw<'t> {
        Draw::value(noise.each(&[p[0], self.0.logit(p[1])], |p, rng| draw(p[0], p[1], rng)))
    }

    fn log_prob<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Var<'t> {
        x.trials_log_prob(p[0] - x, self.0.logit(p[1]))
    }

    fn logit_cdf<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Var<'t>> {
        Some(-beta::CDF.at(self.0.logit(p[1]), &[x + 1.0, p[0] - x]))
    }

    fn mode<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(((p[0] + 1.0) * self.0.success(p[1])).floor().min(p[0]))
    }

    fn mean<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(p[0] * self.0.success(p[1]))
    }

    fn variance<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(p[0] * self.0.success(p[1]) * self.0.failure(p[1]))
    }

    /// For the same number of trials.
    fn kl<'t>(&self, q: &[Var<'t>], other: &dyn Distribution, p: &[Var<'t>]) -> Option<Var<'t>> {
        let other = other.downcast::<Self>()?.0;
        q[0].is_same(p[0]).then(|| q[0].times(self.0.kl(q[1], other, p[1])))
    }
}
