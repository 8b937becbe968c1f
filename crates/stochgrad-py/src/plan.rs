//! The requests of a plan.

use std::ops::Range;
use std::time::Instant;

use stochgrad::{Float, Plan, Replicates, Result, Tape, Tensor};
use stochgrad_lab::Snapshot;

use crate::nodes::Nodes;
use crate::object::{Exclusive, Request, Serve, token};
use crate::python::check_signals;
use crate::reply::Reply;
use crate::{snapshot, tape, training};

pub fn new<T: Float>(tape: &Tape<T>, request: &Request<'_>) -> Result<Reply> {
    let model = request.arg(0).function()?;
    if request.arg(1).flag()? {
        tape.plan_checked(|t| tape::run(model, t))?;
    }
    let plan = tape.plan_watching(|t| {
        let token = token();
        let watched = tape::run_as(&token, model, t)?;
        let on = Nodes::of(&token, t);
        on.vars(&watched)?.iter().map(|x| t.recall(x.handle())).collect()
    })?;
    Ok(Reply::object(Exclusive::new(plan)))
}

impl<T: Float> Serve for Exclusive<Plan<T>> {
    fn serve(&self, request: &Request<'_>) -> Result<Reply> {
        let (plan, first) = (&mut *self.take()?, request.arg(0));
        Ok(match request.name {
            "run" => training::gradients(plan.run()?.clone()),
            "run_many" => {
                // One run on a copy shows the gradient's names, shapes and labels.
                let (range, mut copy) = (first.range()?, plan.clone());
                copy.reset_to(range.start);
                let one = copy.run()?.clone();
                let elements = one.iter().map(|(_, value)| value.len()).sum();
                Reply::list([many(plan, range, Some(elements))?, training::gradients(one)])
            }
            "run_costs" => many(plan, first.range()?, None)?,
            "step" => training::step_planned(plan, request)?,
            "watched" => Reply::list(plan.watched()),
            "expect_finite" => plan.expect_finite()?.into(),
            "set_input" => plan.set_input(first.text()?, request.arg(1).tensor::<T>()?)?.into(),
            "params" => training::show(plan.params(), first)?,
            "change_params" => training::change(plan.params_mut(), request)?,
            "snapshot" => snapshot::with_optimizers(Snapshot::of_plan(plan), first)?,
            "replicate" => plan.replicate().into(),
            "reset_to" => plan.reset_to(first.count()?).into(),
            "clone" => Reply::object(Self::new(plan.clone())),
            "dump" => plan.dump().into(),
            _ => return Err(request.unknown()),
        })
    }
}

/// A row of the costs and, if asked, one for each of so many `elements` of the flat gradient.
fn many<T: Float>(plan: &mut Plan<T>, range: Range<u64>, elements: Option<usize>) -> Result<Reply> {
    let count = usize::try_from(range.end.saturating_sub(range.start)).unwrap_or(usize::MAX);
    let mut table = Tensor::zeros(&[1 + elements.unwrap_or(0), count])?;
    let mut visit = |block: &Replicates| {
        let start = (block.range().start - range.start) as usize;
        let rows = [block.costs()].into_iter().chain(block.gradient());
        for (row, values) in table.as_mut_slice().chunks_mut(count).zip(rows) {
            row[start..][..values.len()].copy_from_slice(values);
        }
    };
    // Bursts grow until they are long enough to hide the look at Ctrl-C between them.
    let (mut first, mut burst) = (range.start, 1);
    while first < range.end {
        let (part, start) = (first..range.end.min(first.saturating_add(burst)), Instant::now());
        first = part.end;
        match elements {
            Some(_) => plan.run_many(part, &mut visit)?,
            None => plan.run_costs(part, &mut visit)?,
        }
        match start.elapsed().as_millis() {
            ..5 => burst = burst.saturating_mul(16),
            5..50 => burst = burst.saturating_mul(2),
            _ => check_signals()?,
        }
    }
    Ok(Reply::Double(table))
}
