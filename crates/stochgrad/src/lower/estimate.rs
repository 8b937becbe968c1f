//! An estimate of a gradient that the model itself can use, as meta-learning does.

use stochgrad_tensor::{Float, Result};

use super::faults::Faults;
use super::grad::settle;
use super::lower_into;
use crate::analysis::gates_between;
use crate::graph::{Alias, Kind, Lowering, NodeId, Refusal, Role, SiteId};
use crate::sweep::{self, Purpose, Routes};
use crate::tape::{Core, PathOrder, Tape, Var};

impl<T: Float> Tape<T> {
    /// One unbiased estimate of the gradient of `E[cost]` in each of `xs`, score terms included, as
    /// ordinary nodes. It does not seal the tape, and `cost` is no part of the model's own.
    ///
    /// Later costs may depend on it, and their gradient is unbiased for the expectation over these draws
    /// too. The draws that it follows must stay pathwise: whatever would later close one is an error.
    ///
    /// ```
    /// use stochgrad::prelude::*;
    ///
    /// let t = Tape::new(0);
    /// let theta = t.param("theta", 0.3);
    /// let inner = 3.0 * t.sample("b", Bernoulli::logits(theta));
    /// let stepped = theta - 0.5 * t.estimate(inner, &[theta])?[0];
    /// t.cost(3.0 * t.sample("c", Bernoulli::logits(stepped)));
    /// assert!(t.backward()?.is_unbiased());
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// It serves paths and scores, with baselines. Estimators that draw or rerun more are refused, and so
    /// are boundary terms.
    #[track_caller]
    pub fn estimate<'t>(&'t self, cost: Var<'t, T>, xs: &[Var<'t, T>]) -> Result<Vec<Var<'t, T>>> {
        let (core, line) = (&self.core, self.core.line());
        core.recording().expect_open("an estimate", line)?;
        let cost = core.own(cost.into()).id;
        let targets: Vec<NodeId> = xs.iter().map(|&x| core.own(x.into()).id).collect();
        let mut slopes = Vec::new();
        core.on_line(line, || {
            core.attempt(|| estimate(core, cost, &targets).map(|found| slopes = found))
        })?;
        Ok(slopes.into_iter().map(Var::typed).collect())
    }
}

fn estimate<'t>(core: &'t Core, cost: NodeId, targets: &[NodeId]) -> Result<Vec<Var<'t>>> {
    let (line, mut lowering) = (core.line(), Lowering::default());
    let sites = core.recording().model().sites.len();
    core.with_only_cost(cost, line, || lower_into(core, &mut lowering, 1, line))?;
    let (recording, Lowering { resolution, additions, .. }) = (core.recording(), &lowering);
    let is_plain =
        additions.seeds.iter().all(|seed| matches!(seed.role, Role::Cost | Role::Score(_)));
    if !is_plain || recording.model().sites.len() > sites {
        let message = "estimate: this cost needs a boundary term, or an estimator that draws or reruns more; expected \
                       paths and scores alone. Choose `Score` for its sites, and compare their draws with plain numbers";
        return Err(Refusal::Grad.error(line, message));
    }
    for &target in
        targets.iter().filter(|&&target| !matches!(recording.kind(target), Kind::Sample(_)))
    {
        Faults(&recording).expect_differentiable(
            target,
            &resolution.reach(target),
            &resolution.reach,
            1,
        )?;
    }
    let seeded = additions.seeds.iter().filter_map(|seed| seed.site());
    let crossed: Vec<SiteId> =
        gates_between(&recording, cost, targets).into_iter().chain(seeded).collect();
    let is_followed = |site: SiteId| resolution.decisions[site.index()].open;
    if let Some(&site) =
        crossed.iter().find(|&&site| is_followed(site) && recording[site].path != PathOrder::Any)
    {
        return Err(Faults(&recording).grad_crosses(site, true, line));
    }
    let routes =
        Routes::to_nodes(&recording, &resolution.decisions, targets.to_vec(), recording.end());
    drop(recording);
    let slopes = sweep::record(core, &routes, &additions.seeds, targets, Purpose::Differentiable)?;
    crossed.into_iter().for_each(|site| settle(core, site, is_followed(site)));
    Ok(slopes.into_iter().map(|slope| slope.alias(Alias::Identity)).collect())
}
