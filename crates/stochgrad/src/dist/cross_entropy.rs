//! Divergences between unlike families. Where `ln p` is linear in a few statistics, `KL(q ‖ p)` needs
//! only their means under `q`, and its entropy.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, SQRT_2};

use super::gumbel::EULER;
use super::{
    Beta, ContinuousBernoulli, Exponential, Gamma, Gumbel, HalfNormal, Instance, Laplace,
    LogNormal, Normal, TruncatedNormal, Uniform, Weibull,
};
use crate::tape::{Distribution, SupportKind, Var};

impl<'t> Instance<'t> {
    /// `KL(self ‖ p)`, for families that have the same transforms.
    pub(super) fn kl_by_moments(&self, p: &Self) -> Option<Var<'t>> {
        let [(rule, q), (other, p)] = [self, p].map(|side| (&*side.family.rule, side.own()));
        let (inner, outer) = (rule.support(q), other.support(p));
        if inner.kind != SupportKind::Interval || rule.event_rank() > 0 {
            return None;
        }
        let kl = -mean_log_prob(rule, q, other, p)? - rule.entropy(q)?;
        let [low, high] = [inner.low, inner.high].map(|end| self.core.own(end));
        let overhangs = low.lt(outer.low) + high.gt(outer.high);
        Some(overhangs.select(f64::INFINITY, kl.nonnegative()))
    }
}

fn is<D: Distribution>(rule: &dyn Distribution) -> bool {
    rule.downcast::<D>().is_some()
}

/// `E[ln p(x)]` for `x` drawn from `q`, with no regard to the ends of `p`.
fn mean_log_prob<'t>(
    rule: &dyn Distribution,
    q: &[Var<'t>],
    other: &dyn Distribution,
    p: &[Var<'t>],
) -> Option<Var<'t>> {
    let at_mean = || Some(other.log_prob(p, rule.mean(q)?));
    let curved = |scale: Var<'t>| Some(at_mean()? - 0.5 * rule.variance(q)? / scale.square());
    if is::<Normal>(other) || is::<TruncatedNormal>(other) {
        curved(p[1])
    } else if is::<HalfNormal>(other) {
        curved(p[0])
    } else if is::<Gamma>(other) {
        Some(at_mean()? + (p[0] - 1.0) * (mean_log(rule, q)? - rule.mean(q)?.ln()))
    } else if is::<Exponential>(other) || is::<Uniform>(other) || is::<ContinuousBernoulli>(other) {
        at_mean()
    } else if is::<Normal>(rule) && is::<Laplace>(other) {
        let z = q[0].standardize(p[0], q[1]) * FRAC_1_SQRT_2;
        let distance = SQRT_2 * z * z.erf() + FRAC_2_PI.sqrt() * (-z.square()).exp();
        Some(-distance * (q[1] / p[1]) - (2.0 * p[1]).ln())
    } else if is::<Normal>(rule) && is::<Gumbel>(other) {
        let z = q[0].standardize(p[0], p[1]);
        Some(-z - (0.5 * (q[1] / p[1]).square() - z).exp() - p[1].ln())
    } else {
        None
    }
}

/// `E[ln x]`.
fn mean_log<'t>(rule: &dyn Distribution, q: &[Var<'t>]) -> Option<Var<'t>> {
    if is::<Exponential>(rule) {
        Some(-q[0].ln() - EULER)
    } else if is::<Weibull>(rule) {
        Some(q[0].ln() - EULER / q[1])
    } else if is::<Beta>(rule) {
        Some(-q[0].polygamma_gap(q[1], 0.0))
    } else {
        is::<LogNormal>(rule).then(|| q[0])
    }
}
