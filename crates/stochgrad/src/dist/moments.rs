//! Closed forms: means, variances, entropies and divergences.

use stochgrad_tensor::{Error, ErrorKind, Float, Result, kernel};

use super::inside::lies_inside;
use super::{Dist, Instance};
use crate::graph::Line;
use crate::tape::{Core, Distribution, Tape, Var};

pub(super) type Moment = for<'t> fn(&dyn Distribution, &[Var<'t>]) -> Option<Var<'t>>;

impl<T: Float> Tape<T> {
    /// The mean of `dist`, in the shape of a draw.
    #[track_caller]
    pub fn mean<'t>(&'t self, dist: impl AsRef<Dist<'t, T>>) -> Var<'t, T> {
        moment(&self.core, dist.as_ref().0.instance(&self.core), "mean", |rule, p| rule.mean(p))
            .typed()
    }

    /// A value at which the density or mass of `dist` is greatest, in the shape of a draw.
    #[track_caller]
    pub fn mode<'t>(&'t self, dist: impl AsRef<Dist<'t, T>>) -> Var<'t, T> {
        moment(&self.core, dist.as_ref().0.instance(&self.core), "mode", |rule, p| rule.mode(p))
            .typed()
    }

    /// The variance of each element of `dist`, in the shape of a draw.
    #[track_caller]
    pub fn variance<'t>(&'t self, dist: impl AsRef<Dist<'t, T>>) -> Var<'t, T> {
        moment(&self.core, dist.as_ref().0.instance(&self.core), "variance", |rule, p| {
            rule.variance(p)
        })
        .typed()
    }

    /// `-E[ln q(x)]` in nats, in the batch shape.
    #[track_caller]
    pub fn entropy<'t>(&'t self, dist: impl AsRef<Dist<'t, T>>) -> Var<'t, T> {
        moment(&self.core, dist.as_ref().0.instance(&self.core), "entropy", |rule, p| {
            rule.entropy(p)
        })
        .typed()
    }

    /// `KL(q ‖ p) = E[ln q(x) - ln p(x)]` for `x` drawn from `q`, in nats, in the batch shape. A pair
    /// with no closed form is an error.
    #[track_caller]
    pub fn kl<'t>(&'t self, q: impl AsRef<Dist<'t, T>>, p: impl AsRef<Dist<'t, T>>) -> Var<'t, T> {
        let core = &self.core;
        kl(core, q.as_ref().0.instance(core), p.as_ref().0.instance(core))
            .unwrap_or_else(|error| core.fail(error))
            .typed()
    }
}

impl<'t, T> Dist<'t, T> {
    /// The probability of each latent class given `x`, along a new last axis: of each component of a
    /// [`Mixture`](super::Mixture), or of each state at each step of a [`HiddenMarkov`](super::HiddenMarkov).
    /// They are all 0 for an `x` that is impossible.
    #[track_caller]
    pub fn posterior(&self, x: Var<'t, T>) -> Var<'t, T> {
        let (core, line) = (x.core, x.core.line());
        let result =
            self.0.instance(core).and_then(|instance| posterior(&instance, x.plain(), line));
        result.unwrap_or_else(|error| core.fail(error)).typed()
    }
}

fn posterior<'t>(q: &Instance<'t>, x: Var<'t>, line: Line) -> Result<Var<'t>> {
    let shape = q.expect_value("posterior", x, line)?;
    let found = q.core.as_rule(line, q.precision(), || {
        let support = q.support();
        q.require_possible(x, "value", &support);
        q.note_missing(x);
        let x = x.broadcast(&shape);
        let posterior = q.family.rule.posterior(q.own(), q.untransform(x).0)?;
        if support.domain().is_some() || lies_inside(x, &support) {
            return Some(posterior);
        }
        let outside = x.outside(support.low, support.high);
        let outside = q.event().iter().fold(outside, |outside, _| outside.sum_axis(-1));
        let added = outside.rank()..posterior.rank();
        Some(added.fold(outside, |outside, _| outside.unsqueeze(-1)).select(0.0, posterior))
    });
    found.map(|posterior| q.finish(posterior)).ok_or_else(|| {
        let message = format!(
            "{} has no latent class; expected a mixture or a `HiddenMarkov`",
            q.family.name()
        );
        Error::new(ErrorKind::Unsupported, message).on_line(line)
    })
}

#[track_caller]
fn moment<'t>(
    core: &'t Core,
    instance: Result<Instance<'t>>,
    name: &str,
    formula: Moment,
) -> Var<'t> {
    let instance = match instance {
        Ok(instance) => instance,
        Err(error) => return core.fail(error),
    };
    match core.as_rule(core.line(), instance.precision(), || instance.closed_form(formula)) {
        Some(result) => instance.finish(result).broadcast(if name == "entropy" {
            instance.batch()
        } else {
            &instance.shape
        }),
        None => {
            let message = format!(
                "{} has no {name} in closed form; estimate it from draws",
                instance.family.name()
            );
            core.refuse(ErrorKind::Unsupported, message)
        }
    }
}

#[track_caller]
fn kl<'t>(core: &'t Core, q: Result<Instance<'t>>, p: Result<Instance<'t>>) -> Result<Var<'t>> {
    let (q, p, line) = (q?, p?, core.line());
    let refuse = |kind, problem: String| {
        Err(Error::new(kind, format!("kl({}, {}): {problem}", q.family.name(), p.family.name()))
            .on_line(line))
    };
    let events_agree = q.shape[q.batch_rank..] == p.shape[p.batch_rank..];
    let batch = kernel::broadcast_shapes(q.batch(), p.batch()).ok();
    let Some(batch) =
        batch.filter(|batch| events_agree && (**batch == *q.batch() || **batch == *p.batch()))
    else {
        let problem = format!(
            "draws of shapes {:?} and {:?}; expected one to broadcast to the other",
            &*q.shape, &*p.shape
        );
        return refuse(ErrorKind::Shape, problem);
    };
    match core.as_rule(line, q.precision().max(p.precision()), || q.closed_kl(&p)) {
        Some(result) => Ok(q.finish(result).broadcast(&batch)),
        None => {
            let problem = "no closed form; estimate it as `q.log_prob(z) - p.log_prob(z)` at a draw `z` of `q`";
            refuse(ErrorKind::Unsupported, problem.into())
        }
    }
}

impl<'t> Instance<'t> {
    /// One of the family's closed forms, unless it has transforms.
    pub(super) fn closed_form(&self, formula: Moment) -> Option<Var<'t>> {
        self.family.transforms().is_empty().then(|| formula(&*self.family.rule, self.own()))?
    }

    /// One invertible map of both sides changes no divergence.
    pub(super) fn closed_kl(&self, p: &Self) -> Option<Var<'t>> {
        let own = || self.family.rule.kl(self.own(), &*p.family.rule, p.own());
        self.has_transforms_of(p).then(|| own().or_else(|| self.kl_by_moments(p)))?
    }
}
