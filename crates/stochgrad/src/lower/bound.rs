//! DReG and VIMCO, each as a correction of mean 0 to the plain gradient of an importance-weighted bound.
//!
//! With `w̃` the normalised weights, and `l` the log-probability of a site at its draw, held still:
//! - DReG adds `Σ w̃ ∇l - Σ w̃ (1 - w̃) (∂ ln w / ∂z) ∇z`. Both sums estimate the gradient of `E[w̃]`,
//!   one by the score and one by the path, and the first cancels the score that is inside the weights.
//! - VIMCO subtracts `Σ b ∇l`, where `b` is the bound with that draw's weight left out.

use stochgrad_tensor::{Error, ErrorKind, Float, Result, Tensor, kernel};

use super::faults::Faults;
use super::layout::to_site;
use crate::dist::Bound;
use crate::graph::{AxisMap, Credit, Flags, Mark, NodeId, Resolution, Seed, SiteId, Term};
use crate::ops::{LogMeanExp, Weighting};
use crate::sweep::{self, Routes};
use crate::tape::{Core, Gate, Op, Var};

pub(super) fn correct(
    core: &Core,
    order: usize,
    resolution: &Resolution,
    credit: &Credit,
    seeds: &mut Vec<Seed>,
) -> Result<()> {
    let mut waiting: Vec<NodeId> = core.recording().bounds.clone();
    waiting.retain(|&node| {
        resolution.reach(node).get(Mark::Cost).is_some()
            && core.recording()[node].last_site.is_some()
    });
    let mut is_term = vec![false; waiting.len()];
    for term in &credit.terms {
        if let Ok(place) = waiting.binary_search(&term.node) {
            is_term[place] = true;
            let bound = Weights::of(core, term);
            core.internally(bound.line(), || bound.correct(order, resolution, credit, seeds))?;
        }
    }
    let Some(place) = is_term.iter().position(|is_term| !is_term) else { return Ok(()) };
    let message = "log_mean_exp: DReG and VIMCO estimate the gradient of the bound itself, and this bound reaches its \
                   cost through more than sums, means and scaling by a number. Declare the bound as a cost of its \
                   own, or choose `Weighting::Plain`";
    Err(Error::new(ErrorKind::Bias, message).at(core.recording()[waiting[place]].line))
}

struct Weights<'a, 't> {
    term: &'a Term,
    log_w: Var<'t>,
    axis: usize,
    weighting: Weighting,
}

impl<'a, 't> Weights<'a, 't> {
    fn of(core: &'t Core, term: &'a Term) -> Self {
        let node = &core.recording()[term.node];
        let op = node.rule().and_then(|rule| rule.downcast::<LogMeanExp>());
        let (axis, weighting) = op.map_or((0, Weighting::Plain), |op| (op.axis, op.weighting));
        Self { term, log_w: core.var(node.inputs[0]), axis, weighting }
    }

    fn line(&self) -> crate::graph::Line {
        self.log_w.core.recording()[self.term.node].line
    }

    fn refuse(&self, problem: String) -> Error {
        let message = format!(
            "log_mean_exp with {:?}: {problem}, or choose `Weighting::Plain`",
            self.weighting
        );
        Error::new(ErrorKind::Bias, message).at(self.line())
    }

    fn correct(
        &self,
        order: usize,
        resolution: &Resolution,
        credit: &Credit,
        seeds: &mut Vec<Seed>,
    ) -> Result<()> {
        let (core, draws) = (self.log_w.core, self.log_w.dims()[self.axis]);
        if order > 1 {
            return Err(self.refuse(format!("it serves the first order alone, and order {order} was asked for. Ask for the gradient")));
        } else if self.weighting == Weighting::Vimco && draws < 2 {
            return Err(self.refuse(format!(
                "{draws} draws along axis {}; expected at least 2. Draw more",
                self.axis
            )));
        }
        let sites = self.sites(resolution, credit)?;
        let weigh = |site: SiteId, map, weight: Var<'t>| {
            let rank = core.recording()[site].batch_rank;
            Some(self.term.factor.scale(to_site(weight, map, rank)).id)
        };
        if self.weighting == Weighting::Vimco {
            let baseline = -self.log_w.apply(LeftOut { axis: self.axis }, &[]);
            for (site, map) in sites {
                let log_prob = resolution.decisions[site.index()].log_prob;
                seeds.extend(log_prob.map(|node| Seed {
                    node,
                    weight: weigh(site, map, baseline),
                    site: Some(site),
                }));
            }
            return Ok(());
        }
        let normalised = self.log_w.softmax(self.axis);
        let gates: Vec<NodeId> =
            sites.iter().map(|&(site, _)| core.recording()[site].gate).collect();
        let routes =
            Routes::to_nodes(&core.recording(), &resolution.decisions, &gates, self.log_w.id);
        let weight = Some(self.term.factor.scale(normalised * (normalised - 1.0)).id);
        let slopes = sweep::record(
            core,
            &routes,
            &[Seed { node: self.log_w.id, weight, site: None }],
            &gates,
        )?;
        for (((site, map), gate), slope) in sites.into_iter().zip(gates).zip(slopes) {
            let bound = Bound::of_site(core, site);
            let draw = core.var(core.recording()[site].draw);
            seeds.push(Seed {
                node: bound.density(bound.held(draw)).id,
                weight: weigh(site, map, normalised),
                site: Some(site),
            });
            seeds.push(Seed { node: gate, weight: Some(slope.id), site: Some(site) });
        }
        Ok(())
    }

    /// The sites to correct, once all that have a gradient are known to give one draw to each weight.
    fn sites(&self, resolution: &Resolution, credit: &Credit) -> Result<Vec<(SiteId, AxisMap)>> {
        let (core, mut sites) = (self.log_w.core, Vec::new());
        let is_single = self.log_w.dims()[self.axis] == 1;
        for (site, map) in
            credit.set(credit.of_node[self.log_w.id.index()]).members(&credit.classes)
        {
            let (decision, bound) =
                (&resolution.decisions[site.index()], Bound::of_site(core, site));
            let support = bound.support();
            let recording = core.recording();
            let is_live = |x: &Var<'_>| x.flags().has(Flags::LIVE);
            if recording[site].auxiliary.is_some()
                || !decision.reach.matters()
                || !bound.parameters.iter().any(is_live)
            {
                continue;
            }
            let name = Faults(&recording).site(site);
            let reads_before = recording.costs[self.term.cost].reads_before;
            let is_seen =
                decision.reach.get(Mark::Seen).is_some_and(|read| (read as usize) < reads_before);
            if is_seen || !(is_single || map.pairs().any(|(_, axis)| axis == self.axis)) {
                return Err(self.refuse(format!(
                    "along axis {}, a log-weight depends on more than its own draw of {name}, so the other weights are \
                     not independent of that draw. Draw the site with `iid` along that axis, and mix or read nothing \
                     across it",
                    self.axis
                )));
            }
            if self.weighting == Weighting::Dreg && decision.open {
                let ends = [Mark::Jump, Mark::Closed, Mark::Cut]
                    .into_iter()
                    .find_map(|mark| decision.reach.node(mark));
                let moves = [support.low, support.high]
                    .iter()
                    .filter_map(|end| end.as_var())
                    .any(|end| is_live(&end));
                if let Some(end) = ends {
                    let end = format!(
                        "{} ({})",
                        recording.describe(end),
                        super::place(recording[end].line)
                    );
                    return Err(self.refuse(format!(
                        "it needs the whole path from {name}, which ends at {end}. Remove that"
                    )));
                } else if recording[site].estimator.gate() == Gate::Relaxed {
                    return Err(self.refuse(format!(
                        "it needs the density of {name}, whose draw is relaxed. Choose `Score` and VIMCO"
                    )));
                } else if moves {
                    return Err(self.refuse(format!(
                        "it needs the score of {name}, whose support moves. Use a fixed support"
                    )));
                }
            }
            if if self.weighting == Weighting::Dreg { decision.open } else { decision.scored } {
                sites.push((site, map));
            }
        }
        Ok(sites)
    }
}

/// For each log-weight, the bound with that one replaced by the mean of the others.
struct LeftOut {
    axis: usize,
}

impl Op for LeftOut {
    fn name(&self) -> &str {
        "leave-one-out bound"
    }

    /// Each is built from the sums before it and after it, so not even rounding lets it see itself.
    fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
        let log_add = |a: f64, b: f64| {
            if a.min(b) == f64::NEG_INFINITY {
                a.max(b)
            } else {
                a.max(b) + (-(a - b).abs()).exp().ln_1p()
            }
        };
        let join =
            |(log_sum, sum): (f64, f64), x: &T| (log_add(log_sum, x.to_f64()), sum + x.to_f64());
        let (empty, count) = ((f64::NEG_INFINITY, 0.0), x[0].shape()[self.axis]);
        kernel::along(x[0], self.axis, count, &|line, out| {
            let mut after = smallvec::SmallVec::<[(f64, f64); 64]>::from_elem(empty, count);
            (1..count).rev().for_each(|k| after[k - 1] = join(after[k], &line[k]));
            let mut before = empty;
            for ((out, x), after) in out.iter_mut().zip(line).zip(after) {
                let stand_in = (before.1 + after.1) / (count - 1) as f64;
                let bound = log_add(log_add(before.0, after.0), stand_in) - (count as f64).ln();
                *out = T::from_f64(if bound.is_finite() { bound } else { 0.0 });
                before = join(before, x);
            }
        })
    }
}
