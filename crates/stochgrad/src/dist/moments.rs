//! Closed forms: means, variances, entropies and divergences.

use stochgrad_tensor::{Error, ErrorKind, Float, Result, kernel};

use super::{Bound, Dist};
use crate::tape::{Core, Distribution, Scope, Tape, Var};

type Formula = for<'t> fn(&dyn Distribution, &[Var<'t>]) -> Option<Var<'t>>;

impl<T: Float> Tape<T> {
    /// The mean of `dist`, in the shape of a draw.
    #[track_caller]
    pub fn mean<'t>(&'t self, dist: impl AsRef<Dist<'t, T>>) -> Var<'t, T> {
        moment(&self.core, dist.as_ref().bind(&self.core), "mean", |rule, p| rule.mean(p)).typed()
    }

    /// The variance of each element of `dist`, in the shape of a draw.
    #[track_caller]
    pub fn variance<'t>(&'t self, dist: impl AsRef<Dist<'t, T>>) -> Var<'t, T> {
        moment(&self.core, dist.as_ref().bind(&self.core), "variance", |rule, p| rule.variance(p))
            .typed()
    }

    /// `-E[ln q(x)]` in nats, in the batch shape.
    #[track_caller]
    pub fn entropy<'t>(&'t self, dist: impl AsRef<Dist<'t, T>>) -> Var<'t, T> {
        moment(&self.core, dist.as_ref().bind(&self.core), "entropy", |rule, p| rule.entropy(p))
            .typed()
    }

    /// `KL(q ‖ p) = E[ln q(x) - ln p(x)]` for `x` drawn from `q`, in nats, in the batch shape. A pair
    /// with no closed form is an error.
    #[track_caller]
    pub fn kl<'t>(&'t self, q: impl AsRef<Dist<'t, T>>, p: impl AsRef<Dist<'t, T>>) -> Var<'t, T> {
        let core = &self.core;
        kl(core, q.as_ref().bind(core), p.as_ref().bind(core))
            .unwrap_or_else(|error| core.fail(error))
            .typed()
    }
}

#[track_caller]
fn moment<'t>(core: &'t Core, bound: Result<Bound<'t>>, name: &str, formula: Formula) -> Var<'t> {
    let bound = match bound {
        Ok(bound) => bound,
        Err(error) => return core.fail(error),
    };
    let plain = bound.law.transforms().is_empty();
    match core
        .within(bound.scope(core.line()), || plain.then(|| formula(bound.law.rule, bound.own()))?)
    {
        Some(result) => bound.finish(result).broadcast(if name == "entropy" {
            bound.batch()
        } else {
            &bound.shape
        }),
        None => {
            let message = format!(
                "{} has no {name} in closed form; estimate it from draws",
                bound.law.name()
            );
            core.refuse(ErrorKind::Unsupported, message)
        }
    }
}

#[track_caller]
fn kl<'t>(core: &'t Core, q: Result<Bound<'t>>, p: Result<Bound<'t>>) -> Result<Var<'t>> {
    let (q, p, line) = (q?, p?, core.line());
    let refuse = |kind, problem: String| {
        Err(Error::new(kind, format!("kl({}, {}): {problem}", q.law.name(), p.law.name())).at(line))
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
    let scope = Scope { wide: q.scope(line).wide || p.scope(line).wide, ..q.scope(line) };
    match core.within(scope, || alike.then(|| q.law.rule.kl(q.own(), p.law.rule, p.own()))?) {
        Some(result) => Ok(q.finish(result).broadcast(&batch)),
        None => {
            let problem = "no closed form; estimate it as `q.log_prob(z) - p.log_prob(z)` at a draw `z` of `q`";
            refuse(ErrorKind::Unsupported, problem.into())
        }
    }
}
