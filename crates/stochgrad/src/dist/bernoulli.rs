//! The Bernoulli distribution.

use stochgrad_tensor::Float;

use super::Dist;
use super::chance::Chance;
use crate::graph::{NodeId, Parameter};
use crate::ops::{LogisticDensity, Num, Pointwise, Real, pointwise};
use crate::tape::{
    Core, Distribution, Draw, Noise, Operand, ScalarForm, ScalarRequest, Support, Var,
};

/// A coin: 1 with probability `p`, and otherwise 0.
///
/// Its log-mass is `x ln p + (1 - x) ln(1 - p)`, with `0 ln 0 = 0`.
///
/// ```
/// use stochgrad::prelude::*;
///
/// let t = Tape::new(0);
/// let b = t.sample("b", Bernoulli::logits(t.param("l", [-1.0, 0.0, 2.0])));
/// t.cost(3.0 * b); // each element is credited with its own cost alone
/// assert_eq!(t.backward()?["l"].shape(), [3]);
/// # Ok::<(), Error>(())
/// ```
///
/// Prefer logits: a probability rounds to 1 from a logit of 17 on in `f32`. A draw has no path.
#[derive(Clone, Copy, Debug)]
pub struct Bernoulli(Chance);

impl Bernoulli {
    /// From `ln(p / (1 - p))`, which may be infinite.
    #[track_caller]
    pub fn logits<'t, T>(logits: impl Into<Operand<'t, T>>) -> Dist<'t, T> {
        Dist::scalar(SCALAR, &[logits.into()])
    }

    /// From `p`, between 0 and 1.
    #[track_caller]
    pub fn probs<'t, T>(probs: impl Into<Operand<'t, T>>) -> Dist<'t, T> {
        Dist::new(&Self(Chance::Probs), &[probs.into()])
    }
}

pointwise! {
    /// 1 where the uniform `u` is below `σ(logit)`.
    fn flip(u: Jump, logit: Jump) as Flip { const NANOS: f32 = 0.8; }
    value = Num::truth(u < logit.sigmoid());
}

pointwise! {
    /// `x ln σ(l) + (1 - x) ln σ(-l)`, with one `softplus` for both.
    fn bernoulli_log_prob(l: Smooth, x: Smooth) as BernoulliLogProb { const NANOS: f32 = 1.6; }
    value = Self::given(l, x, Num((-l.0.abs()).softplus()));
    slopes(_) = [BernoulliScore::of([l, x]), l];
}

pointwise! {
    /// `x - σ(l)`, accurate where `σ(l)` rounds to 1.
    fn bernoulli_score(l: Smooth, x: Smooth) as BernoulliScore { const NANOS: f32 = 0.9; }
    value = BernoulliLogProb::score_given(l, x, Num(-l.0.abs()).sigmoid());
    adjoints(_, g) = [g.times(-LogisticDensity::of([l])), g];
}

pointwise! {
    fn coin_score(x: Smooth, l: Smooth) as CoinScore named "score"
    value = Num(F::ZERO);
    slopes(_) = [l, BernoulliScore::of([l, x])];
}

const SCALAR: &ScalarForm = &ScalarForm {
    family: &Bernoulli(Chance::Logits),
    parameters: &[Chance::LOGITS],
    is_normal: false,
    draw: Flip::OP,
    score: CoinScore::OP,
    record: record_scalar,
};

fn record_scalar(core: &Core, request: ScalarRequest<'_>) -> Option<NodeId> {
    core.scalar_site(SCALAR, Flip::SMOOTHNESS, |x| Flip::value(x.map(Num)).0, request)
}

impl BernoulliLogProb {
    /// The value, given `softplus(-|l|)`.
    #[inline(always)]
    pub(crate) fn given<F: Float>(l: Num<F>, x: Num<F>, softplus: Num<F>) -> Num<F> {
        let unlikely = if l.0 > F::ZERO { -x + 1.0 } else { x };
        -unlikely.times(Num(l.0.abs())) - softplus
    }

    /// The slope in `l`, given `σ(-|l|)`.
    #[inline(always)]
    pub(crate) fn score_given<F: Float>(l: Num<F>, x: Num<F>, tail: Num<F>) -> Num<F> {
        if l.0 > F::ZERO { (x - 1.0) + tail } else { x - tail }
    }
}

impl Distribution for Bernoulli {
    fn name(&self) -> &'static str {
        "Bernoulli"
    }

    fn parameters(&self) -> &[Parameter] {
        match self.0 {
            Chance::Logits => &[Chance::LOGITS],
            Chance::Probs => &[Chance::PROBS],
        }
    }

    fn support<'t>(&self, _: &[Var<'t>]) -> Support<'t> {
        Support::binary()
    }

    fn draw<'t>(&self, p: &[Var<'t>], noise: &Noise<'t>) -> Draw<'t> {
        Draw::value(match self.0 {
            Chance::Logits => noise.uniform().flip(p[0]),
            Chance::Probs => noise.uniform().lt(p[0]),
        })
    }

    fn log_prob<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Var<'t> {
        match self.0 {
            Chance::Logits => p[0].bernoulli_log_prob(x),
            Chance::Probs => x.times(p[0].ln()) + (1.0 - x).times(p[0].ln_complement()),
        }
    }

    fn logit_cdf<'t>(&self, p: &[Var<'t>], _: Var<'t>) -> Option<Var<'t>> {
        Some(-self.0.logit(p[0]))
    }

    fn mode<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(self.0.logit(p[0]).gt(0.0))
    }

    fn needs_f64(&self) -> bool {
        false
    }

    fn mean<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(self.0.success(p[0]))
    }

    fn variance<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(self.0.success(p[0]) * self.0.failure(p[0]))
    }

    fn entropy<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(self.0.entropy(p[0]))
    }

    fn kl<'t>(&self, q: &[Var<'t>], other: &dyn Distribution, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(self.0.kl(q[0], other.downcast::<Self>()?.0, p[0]))
    }
}
