//! A mixture of any family.

use stochgrad_tensor::Result;

use super::chance::Chance;
use super::classes::{Classes, count};
use super::inner::{Inner, Wrapper, common, split_classes};
use super::moments::Moment;
use super::{Dist, Instance};
use crate::graph::{Parameter, Precision};
use crate::tape::{Distribution, Draw, Link, Noise, Operand, Support, SupportKind, Var};

/// Up to so many components are scored one by one, each along all the rows. That keeps vector registers
/// full, and lets a plan fuse the whole density.
const FEW_COMPONENTS: usize = 8;

/// A draw from one of several components, which lie along the last batch axis of a distribution.
///
/// ```
/// use stochgrad::prelude::*;
///
/// let t = Tape::new(0);
/// let components = Poisson::new(t.param("rates", [1.0, 20.0]));
/// let mixture = Mixture::logits(t.param("logits", [0.0, 0.0]), components);
/// let y = t.constant([0.0, 2.0, 25.0]);
/// t.cost(-mixture.log_prob(y)); // the component is summed out
/// assert_eq!(mixture.posterior(y).argmax(-1).peek()?.to_vec(), [0.0, 0.0, 1.0]);
/// # Ok::<(), Error>(())
/// ```
///
/// The components may be transformed, and may draw vectors: see [`Dist::joint`]. A draw has no path.
#[derive(Clone, Debug)]
pub struct Mixture {
    pub(super) components: Inner,
    weights: Classes,
}

impl Mixture {
    /// From the components' log-probabilities along the last axis, up to a constant. A logit of `-inf`
    /// masks its component.
    #[track_caller]
    pub fn logits<'t, T>(
        logits: impl Into<Operand<'t, T>>,
        components: Dist<'t, T>,
    ) -> Dist<'t, T> {
        components.wrapped(Wrapper::MixtureOfLogits, &[logits.into()])
    }

    /// From probabilities that sum to 1.
    #[track_caller]
    pub fn probs<'t, T>(probs: impl Into<Operand<'t, T>>, components: Dist<'t, T>) -> Dist<'t, T> {
        components.wrapped(Wrapper::MixtureOfProbs, &[probs.into()])
    }

    pub(super) fn of(components: Inner, chance: Chance) -> Self {
        let weights = Classes(chance);
        Self { components: components.within(1, weights.parameters()), weights }
    }

    fn log_weights<'t>(&self, p: &[Var<'t>]) -> Var<'t> {
        self.weights.log_probs(self.components.rest(p)[0])
    }

    fn component<'t>(&self, p: &[Var<'t>], k: usize) -> Instance<'t> {
        self.components.changed(p, |own, axis| element(own, axis, k))
    }

    /// The log-density of `x` together with each component.
    fn log_joint<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Var<'t> {
        self.log_weights(p) + self.components.at(p).density_in_hull(self.components.spread(x))
    }

    /// A closed form of each component, in the shape of their draws. The mean of angles has none.
    fn of_each<'t>(&self, p: &[Var<'t>], moment: Moment) -> Option<Var<'t>> {
        let components = self.components.at(p);
        (components.support().kind != SupportKind::Circle)
            .then(|| components.closed_form(moment))?
    }

    /// The mean of `x` over the components.
    fn weighted<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Var<'t> {
        let weights = self.weights.probs(self.components.rest(p)[0]);
        let weights = (0..self.event_rank()).fold(weights, |weights, _| weights.unsqueeze(-1));
        (weights * x).sum_axis(self.components.class_axis())
    }
}

/// Slice `k` along an axis, which broadcasts if it has length 1.
fn element(x: Var<'_>, axis: usize, k: usize) -> Var<'_> {
    let k = if x.dims().get(axis) == Some(&1) { 0 } else { k };
    x.slice(axis, k..=k).squeeze(axis)
}

/// The log-odds of a mixture's CDF, from those of its components along the last axis.
pub(super) fn odds<'t>(log_weights: Var<'t>, each: Var<'t>) -> Var<'t> {
    let [below, above] = [each, -each].map(|odds| (log_weights + odds.log_sigmoid()).logsumexp(-1));
    below - above
}

impl Distribution for Mixture {
    fn name(&self) -> &'static str {
        "Mixture"
    }

    fn parameters(&self) -> &[Parameter] {
        &self.components.declared
    }

    fn event_rank(&self) -> usize {
        self.components.event_rank()
    }

    fn shape(&self, p: &[Var<'_>]) -> Option<Result<Vec<usize>>> {
        let shape = || {
            let name = self.weights.parameters()[0].name();
            let (own, classes) = split_classes(name, self.components.rest(p)[0], 1)?;
            let [batch, event] = self.components.shapes_given(p, name, classes)?;
            Ok([common(&[&own, &batch])?, event].concat())
        };
        Some(shape())
    }

    fn validate(&self, p: &[Var<'_>]) {
        self.components.at(p).validate();
    }

    fn support<'t>(&self, p: &[Var<'t>]) -> Support<'t> {
        self.components.hull(&self.components.at(p))
    }

    fn link(&self) -> Option<Link> {
        self.components.link()
    }

    fn needs_f64(&self) -> bool {
        self.components.family.rule.needs_f64()
    }

    fn draw<'t>(&self, p: &[Var<'t>], noise: &Noise<'t>) -> Draw<'t> {
        let (weights, core) = (self.components.rest(p)[0], p[0].core);
        let batch = &noise.shape()[..noise.shape().len() - self.event_rank()];
        let class = core.as_rule(core.line(), Precision::Double, || {
            self.weights.quantile(weights, noise.reshaped(batch).uniform())
        });
        let components = self.components.at(p);
        Draw::value(self.components.draw_given(&components, (class, count(weights)), noise))
    }

    fn log_prob<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Var<'t> {
        let classes = count(self.components.rest(p)[0]);
        if classes > FEW_COMPONENTS {
            return self.log_joint(p, x).logsumexp(-1);
        }
        let log_weights = self.log_weights(p);
        let last = log_weights.rank().saturating_sub(1);
        let term = |k| element(log_weights, last, k) + self.component(p, k).density_in_hull(x);
        (1..classes).fold(term(0), |sum, k| sum.log_add(term(k)))
    }

    fn logit_cdf<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Var<'t>> {
        let components = self.components.at(p);
        let each = components.logit_cdf(self.components.spread(x))?;
        (components.support().kind != SupportKind::Circle).then(|| odds(self.log_weights(p), each))
    }

    fn posterior<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Var<'t>> {
        Some(self.log_joint(p, x).softmax(-1))
    }

    fn mean<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(self.weighted(p, self.of_each(p, |rule, p| rule.mean(p))?))
    }

    fn variance<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        let means = self.of_each(p, |rule, p| rule.mean(p))?;
        let gaps = means - self.weighted(p, means).unsqueeze(self.components.class_axis());
        Some(self.weighted(p, self.of_each(p, |rule, p| rule.variance(p))? + gaps.square()))
    }
}
