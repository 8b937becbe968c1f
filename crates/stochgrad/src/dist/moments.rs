//! Closed forms: means, variances, entropies and divergences.

use stochgrad_tensor::{Error, ErrorKind, Float, Result, kernel};

use super::{Dist, Instance};
use crate::tape::{Core, Distribution, Tape, Var};

type Moment = for<'t> fn(&dyn Distribution, &[Var<'t>]) -> Option<Var<'t>>;

impl<T: Float> Tape<T> {
    /// The mean of `dist`, in the shape of a draw.
    #[track_caller]
    pub fn mean<'t>(&'t self, dist: impl AsRef<Dist<'t, T>>) -> Var<'t, T> {
        moment(&self.core, dist.as_ref().0.instance(&self.core), "mean", |rule, p| rule.mean(p))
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
    let plain = instance.family.transforms().is_empty();
    let closed_form = || plain.then(|| formula(&*instance.family.rule, instance.own()))?;
    match core.as_rule(core.line(), instance.precision(), closed_form) {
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
    // One invertible map of both sides changes no divergence.
    let alike = q.has_transforms_of(&p);
    let closed_form = || alike.then(|| q.family.rule.kl(q.own(), &*p.family.rule, p.own()))?;
    match core.as_rule(line, q.precision().max(p.precision()), closed_form) {
        Some(result) => Ok(q.finish(result).broadcast(&batch)),
        None => {
            let problem = "no closed form; estimate it as `q.log_prob(z) - p.log_prob(z)` at a draw `z` of `q`";
            refuse(ErrorKind::Unsupported, problem.into())
        }
    }
}
