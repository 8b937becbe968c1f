//! DReG and VIMCO, each as a correction of mean 0 to the plain gradient of an importance-weighted bound.
//!
//! With `w̃` the normalised weights, and `l` the log-probability of a site at its draw, held still:
//! - DReG adds `Σ w̃ ∇l - Σ w̃ (1 - w̃) (∂ ln w / ∂z) ∇z`. Both sums estimate the gradient of `E[w̃]`,
//!   one by the score and one by the path, and the first cancels the score that is inside the weights.
//! - VIMCO subtracts `Σ b ∇l`, where `b` is the bound with that draw's weight left out.

use std::cell::OnceCell;

use rustc_hash::FxHashSet;
use stochgrad_tensor::{Error, Float, Result, Tensor, kernel};

use super::faults::Faults;
use super::layout::to_site;
use super::{assign_credit, gates};
use crate::analysis::only_slices;
use crate::dist::Instance;
use crate::graph::{
    AxisMap, Credit, Factor, Flags, Lowering, Mark, NodeId, Refusal, Resolution, Seed, SiteId,
};
use crate::sweep::{self, Purpose, Routes};
use crate::tape::{Core, Facts, Gate, Inner, Op, Var, Weighting};

pub(super) fn correct(core: &Core, lowering: &mut Lowering) -> Result<()> {
    let mut bounds = weighted_bounds(core);
    if bounds.is_empty() {
        return Ok(());
    }
    gates::find_reach(core, lowering)?;
    let Lowering { order, resolution, credit, additions, .. } = lowering;
    assign_credit(core, credit, resolution.decisions.len());
    bounds.retain(|&(node, ..)| resolution.reach(node).get(Mark::Cost).is_some());
    let terms = credit.terms.iter().filter_map(|term| {
        let place = bounds.binary_search_by_key(&term.node, |&(node, ..)| node).ok()?;
        Some((place, (term.factor, term.cost)))
    });
    let mut uses: Vec<_> = terms.collect();
    let terms: FxHashSet<usize> = uses.iter().map(|&(place, _)| place).collect();
    for place in (0..bounds.len()).filter(|place| !terms.contains(place)) {
        let last_cost = core.recording().model().costs.len() - 1;
        uses.push((
            place,
            (slope_of_costs(core, resolution, bounds[place].0, bounds[place].1)?, last_cost),
        ));
    }
    uses.into_iter().try_for_each(|(place, (factor, cost))| {
        let ((node, axis, weighting), line) =
            (bounds[place], core.recording().line(bounds[place].0));
        let weights = Weights { factor, cost, log_w: core.var(node).inputs()[0], axis, weighting };
        core.as_engine(line, || weights.correct(*order, resolution, credit, &mut additions.seeds))
    })
}

/// The factor of a bound that is no term by itself, such as one under a mask. No draw may change it.
fn slope_of_costs(
    core: &Core,
    resolution: &Resolution,
    bound: NodeId,
    axis: usize,
) -> Result<Factor> {
    let seeds: Vec<Seed> =
        core.recording().model().costs.iter().map(|cost| Seed::cost(cost.node)).collect();
    let routes = Routes::to_nodes(
        &core.recording(),
        &resolution.decisions,
        [bound],
        core.recording().model_end(),
    );
    let slope = sweep::record(core, &routes, &seeds, &[bound], Purpose::Differentiable)?[0];
    let ends = [Mark::Jump, Mark::Closed].map(|mark| resolution.reach(bound).get(mark));
    if !slope.flags().has(Flags::RANDOM | Flags::CONTINUOUS) && ends == [None; 2] {
        return Ok(Factor::Node(slope.unsqueeze(axis).id));
    }
    let message = "log_mean_exp: DReG and VIMCO estimate the gradient of the bound itself, and this bound reaches its \
                   cost through more than sums, masks and scalings that no draw changes. Declare the bound as a cost of \
                   its own, or choose `Weighting::Plain`";
    Err(Refusal::Weighting.error(core.recording().line(bound), message))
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

struct Weights<'t> {
    /// What the bound is multiplied by, on its way to the cost of this index. It broadcasts to `log_w`.
    factor: Factor,
    cost: usize,
    log_w: Var<'t>,
    axis: usize,
    weighting: Weighting,
}

/// A site that gives one draw to each weight, or all its draws to the weights of one `slice`.
struct Served {
    site: SiteId,
    map: AxisMap,
    slice: Option<usize>,
}

impl<'t> Weights<'t> {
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
        let weigh = |&Served { site, map, slice }: &Served, weight: Var<'t>| {
            let own = slice.map_or(weight, |slice| weight.slice(self.axis, slice..=slice));
            let rank = core.recording()[site].batch_rank.into();
            Some(to_site(own, map, rank).id)
        };
        if self.weighting == Weighting::Vimco {
            let baseline = self.factor.scale(-self.log_w.apply(LeftOut { axis: self.axis }, &[]));
            for own in &sites {
                let score = resolution.decisions[own.site.index()].score;
                seeds.extend(
                    score.map(|node| Seed::correction(own.site, node, weigh(own, baseline))),
                );
            }
            return Ok(());
        }
        let normalised = self.log_w.softmax(self.axis);
        let gates: Vec<NodeId> = sites.iter().map(|own| core.recording()[own.site].gate).collect();
        let (decisions, end) = (&resolution.decisions, self.log_w.id.next());
        let routes = Routes::to_nodes(&core.recording(), decisions, gates.clone(), end);
        let weight = Some(self.factor.scale(normalised * (normalised - 1.0)).id);
        let shares = self.factor.scale(normalised);
        let seed = Seed { weight, ..Seed::cost(self.log_w.id) };
        let slopes = sweep::record(core, &routes, &[seed], &gates, Purpose::Differentiable)?;
        for ((own @ &Served { site, .. }, gate), slope) in sites.iter().zip(gates).zip(slopes) {
            let (q, draw) = (Instance::of_site(core, site), core.var(core.recording()[site].draw));
            seeds.push(Seed::correction(site, q.density(q.held(draw)).id, weigh(own, shares)));
            seeds.push(Seed::correction(site, gate, Some(slope.id)));
        }
        Ok(())
    }

    /// The sites to correct, once all that have a gradient are known to give one draw to each weight.
    fn sites(&self, resolution: &Resolution, credit: &Credit) -> Result<Vec<Served>> {
        let (core, mut sites) = (self.log_w.core, Vec::new());
        let slices = OnceCell::new();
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
            let reads_before = recording.model().costs[self.cost].reads_before;
            let is_seen = reach.get(Mark::Seen).is_some_and(|read| read < reads_before);
            let is_aligned = is_single || map.pairs().any(|(_, axis)| axis == self.axis);
            let slices =
                || slices.get_or_init(|| only_slices(&recording, credit, self.log_w.id, self.axis));
            let slice = if is_aligned { None } else { slices().get(&site).copied().flatten() };
            if is_seen || !(is_aligned || slice.is_some()) {
                return Err(self.refuse(format!(
                    "along axis {}, a log-weight depends on more than its own draw of {name}, so the other weights are \
                     not independent of that draw. Draw the site with `iid` along that axis, or `stack` separate draws there, and mix or read nothing \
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
                } else if recording[site].inner == Inner::Followed {
                    return Err(self.refuse(format!(
                        "it needs the weights to depend on {name} through its draw alone, and an inner gradient holds its noise. Remove that"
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
                sites.push(Served { site, map, slice });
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
