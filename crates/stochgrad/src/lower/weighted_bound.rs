//! DReG and VIMCO, each as a correction of mean 0 to the plain gradient of an importance-weighted bound.
//!
//! With `w̃` the normalised weights, and `l` the log-probability of a site at its draw, held still:
//! - DReG adds `Σ w̃ ∇l - Σ w̃ (1 - w̃) (∂ ln w / ∂z) ∇z`. Both sums estimate the gradient of `E[w̃]`,
//!   one by the score and one by the path, and the first cancels the score that is inside the weights.
//! - VIMCO subtracts `Σ b ∇l`, where `b` is the bound with that draw's weight left out.

use stochgrad_tensor::{Error, Float, Result, Tensor, kernel};

use super::faults::Faults;
use super::layout::to_site;
use super::{assign_credit, gates};
use crate::dist::Instance;
use crate::graph::{
    AxisMap, Credit, Flags, Lowering, Mark, NodeId, Refusal, Resolution, Seed, SiteId, Term,
};
use crate::sweep::{self, Purpose, Routes};
use crate::tape::{Core, Facts, Gate, Op, Var, Weighting};

pub(super) fn correct(core: &Core, lowering: &mut Lowering) -> Result<()> {
    let mut bounds = weighted_bounds(core);
    if bounds.is_empty() {
        return Ok(());
    }
    gates::find_reach(core, lowering)?;
    let Lowering { order, resolution, credit, additions, .. } = lowering;
    assign_credit(core, credit, resolution.decisions.len());
    bounds.retain(|&(node, ..)| resolution.reach(node).get(Mark::Cost).is_some());
    let mut is_term = vec![false; bounds.len()];
    for term in &credit.terms {
        if let Ok(place) = bounds.binary_search_by_key(&term.node, |&(node, ..)| node) {
            is_term[place] = true;
            let ((node, axis, weighting), line) = (bounds[place], core.recording().line(term.node));
            let weights = Weights { term, log_w: core.var(node).inputs()[0], axis, weighting };
            core.as_engine(line, || {
                weights.correct(*order, resolution, credit, &mut additions.seeds)
            })?;
        }
    }
    let Some(place) = is_term.iter().position(|is_term| !is_term) else { return Ok(()) };
    let message = "log_mean_exp: DReG and VIMCO estimate the gradient of the bound itself, and this bound reaches its \
                   cost through more than sums, means and scaling by a number. Declare the bound as a cost of its \
                   own, or choose `Weighting::Plain`";
    Err(Refusal::Weighting.error(core.recording().line(bounds[place].0), message))
}

/// The model's bounds that depend on a draw and ask for more than the plain gradient, with their axes.
fn weighted_bounds(core: &Core) -> Vec<(NodeId, usize, Weighting)> {
    let recording = core.recording();
    let bound = |node: NodeId| {
        let (axis, weighting) = recording.rule(node)?.facts().weighting?;
        let is_random = recording.flags(node).has(Flags::RANDOM);
        (is_random && weighting != Weighting::Plain).then_some((node, axis, weighting))
    };
    recording
        .general_ops()
        .take_while(|&node| node < recording.model_end())
        .filter_map(bound)
        .collect()
}

struct Weights<'a, 't> {
    term: &'a Term,
    log_w: Var<'t>,
    axis: usize,
    weighting: Weighting,
}

impl<'t> Weights<'_, 't> {
    fn refuse(&self, problem: String) -> Error {
        let weighting = self.weighting;
        let message =
            format!("log_mean_exp with {weighting:?}: {problem}, or choose `Weighting::Plain`");
        Refusal::Weighting.error(self.log_w.core.line(), message)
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
            let rank = core.recording()[site].batch_rank.into();
            Some(self.term.factor.scale(to_site(weight, map, rank)).id)
        };
        if self.weighting == Weighting::Vimco {
            let baseline = -self.log_w.apply(LeftOut { axis: self.axis }, &[]);
            for (site, map) in sites {
                let score = resolution.decisions[site.index()].score;
                seeds.extend(
                    score.map(|node| Seed::correction(site, node, weigh(site, map, baseline))),
                );
            }
            return Ok(());
        }
        let normalised = self.log_w.softmax(self.axis);
        let gates: Vec<NodeId> =
            sites.iter().map(|&(site, _)| core.recording()[site].gate).collect();
        let (decisions, end) = (&resolution.decisions, self.log_w.id.next());
        let routes = Routes::to_nodes(&core.recording(), decisions, gates.clone(), end);
        let weight = Some(self.term.factor.scale(normalised * (normalised - 1.0)).id);
        let seed = Seed { weight, ..Seed::cost(self.log_w.id) };
        let slopes = sweep::record(core, &routes, &[seed], &gates, Purpose::Differentiable)?;
        for (((site, map), gate), slope) in sites.into_iter().zip(gates).zip(slopes) {
            let (q, draw) = (Instance::of_site(core, site), core.var(core.recording()[site].draw));
            seeds.push(Seed::correction(
                site,
                q.density(q.held(draw)).id,
                weigh(site, map, normalised),
            ));
            seeds.push(Seed::correction(site, gate, Some(slope.id)));
        }
        Ok(())
    }

    /// The sites to correct, once all that have a gradient are known to give one draw to each weight.
    fn sites(&self, resolution: &Resolution, credit: &Credit) -> Result<Vec<(SiteId, AxisMap)>> {
        let (core, mut sites) = (self.log_w.core, Vec::new());
        let is_single = self.log_w.dims()[self.axis] == 1;
        for (site, map) in credit.set(credit.of_node.of(self.log_w.id)).members(&credit.classes) {
            let (decision, q) =
                (&resolution.decisions[site.index()], Instance::of_site(core, site));
            let support = q.support();
            let (recording, reach) =
                (core.recording(), resolution.reach(core.recording()[site].gate));
            let is_live = |x: &Var<'_>| x.flags().has(Flags::LIVE);
            if recording[site].auxiliary.is_some()
                || !reach.matters()
                || !q.parameters.iter().any(is_live)
            {
                continue;
            }
            let name = Faults(&recording).site(site);
            let reads_before = recording.model().costs[self.term.cost].reads_before;
            let is_seen = reach.get(Mark::Seen).is_some_and(|read| read < reads_before);
            if is_seen || !(is_single || map.pairs().any(|(_, axis)| axis == self.axis)) {
                return Err(self.refuse(format!(
                    "along axis {}, a log-weight depends on more than its own draw of {name}, so the other weights are \
                     not independent of that draw. Draw the site with `iid` along that axis, and mix or read nothing \
                     across it",
                    self.axis
                )));
            }
            if self.weighting == Weighting::Dreg && decision.open {
                let ends = [Mark::Jump, Mark::Closed, Mark::Cut];
                let moves = [support.low, support.high]
                    .iter()
                    .filter_map(|end| end.as_var())
                    .any(|end| is_live(&end));
                if let Some((node, end)) = Faults(&recording).end_of_path(&reach, &ends) {
                    let line = recording.line(node);
                    return Err(self.refuse(format!(
                        "it needs the whole path from {name}, which ends at {end} ({line}). Remove that"
                    )));
                } else if recording[site].estimator.gate == Gate::Relaxed {
                    return Err(self.refuse(format!(
                        "it needs the density of {name}, whose draw is relaxed. Choose `Score` and VIMCO"
                    )));
                } else if moves {
                    return Err(self.refuse(format!(
                        "it needs the score of {name}, whose support moves. Use a fixed support"
                    )));
                }
            }
            let is_served =
                if self.weighting == Weighting::Dreg { decision.open } else { decision.scored };
            if is_served {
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

    fn facts(&self) -> Facts {
        Facts::along([self.axis])
    }
}
