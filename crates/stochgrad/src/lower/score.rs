//! The score terms at first order: each `log_prob` gets, as its adjoint, the cost that is credited to
//! it less its baseline.

use stochgrad_tensor::Result;

use super::assign_credit;
use super::layout::{to_site, total};
use crate::graph::{Credit, Lowering, NodeId, Role, Seed, SiteId};
use crate::tape::{Core, Var};

/// Finds the sites that need the cost that is credited to them, and sums it for each.
pub(super) fn sum_credited_costs(core: &Core, lowering: &mut Lowering) -> Result<()> {
    let Lowering { resolution, credit, credited, .. } = lowering;
    if resolution.reach.is_empty() {
        return Ok(());
    }
    let (recording, mut takes_all) = (core.recording(), false);
    for ((id, site), decision) in
        (0..).map(SiteId).zip(&recording.model().sites).zip(&resolution.decisions)
    {
        let may_correct = !site.estimator.is_plain && site.auxiliary.is_none() && !site.forced;
        if decision.score.is_some() || (may_correct && resolution.reach(site.gate).matters()) {
            credited.push((id, None));
            takes_all |= site.total_credit;
        }
    }
    drop(recording);
    if !credited.is_empty() {
        assign_credit(core, credit, resolution.decisions.len());
        hand_out_terms(core, credit, credited, resolution.decisions.len());
    }
    if takes_all {
        let whole = whole_cost(core).map(|whole| whole.id);
        let chosen = credited.iter_mut().filter(|(site, _)| core.recording()[*site].total_credit);
        chosen.for_each(|(_, cost)| *cost = whole);
    }
    Ok(())
}

/// Adds each term to its blocks, and hands each block's sum down to its members.
fn hand_out_terms(
    core: &Core,
    credit: &mut Credit,
    credited: &mut [(SiteId, Option<NodeId>)],
    sites: usize,
) {
    let add = |sum: &mut Option<NodeId>, part: NodeId| {
        *sum = Some(sum.map_or(part, |sum| (core.var(sum) + core.var(part)).id));
    };
    let Credit { classes, sets, terms, cover, .. } = credit;
    cover.restart(terms.len());
    for term in terms {
        let mut last = None;
        for run in sets[term.sites.0 as usize].runs() {
            let rank = core.recording()[classes.member(run.class, run.start)].batch_rank;
            let part = match last {
                Some((layout, part)) if layout == (run.map, rank) => part,
                _ => term.factor.scale(to_site(core.var(term.node), run.map, rank.into())).id,
            };
            last = Some(((run.map, rank), part));
            let block = cover.block(run);
            add(&mut cover.blocks[block].sum, part);
        }
    }
    for index in (0..cover.blocks.len()).rev() {
        let block = cover.blocks[index];
        let Some(sum) = block.sum else { continue };
        if let Some(halves) = block.halves {
            halves.into_iter().for_each(|half| add(&mut cover.blocks[half].sum, sum));
            continue;
        }
        for site in block.span.members(classes) {
            let place = match credited.len() == sites {
                true => Ok(site.index()),
                false => credited.binary_search_by_key(&site, |&(site, _)| site),
            };
            place.into_iter().for_each(|place| add(&mut credited[place].1, sum));
        }
    }
}

/// The sum of all costs, if there are any.
pub(super) fn whole_cost(core: &Core) -> Option<Var<'_>> {
    let costs = core.recording().model().costs.clone();
    total(costs.iter().map(|cost| core.var(cost.node).sum()))
}

pub(super) fn seed_scores(core: &Core, lowering: &mut Lowering) -> Result<()> {
    let mut baselines = lowering.additions.baselines.iter().peekable();
    for &(site, cost) in &lowering.credited {
        let decision = &lowering.resolution.decisions[site.index()];
        let weight = match baselines.next_if(|(of, _)| *of == site) {
            Some(&(_, baseline)) => {
                let cost = cost.map_or_else(|| core.number(0.0), |cost| core.var(cost));
                Some((cost - core.var(baseline)).id)
            }
            None => cost,
        };
        if let (Some(node), Some(_), true) = (decision.score, weight, decision.scored) {
            let seed = Seed { node, weight, role: Role::Score(site) };
            lowering.additions.seeds.push(seed);
        }
    }
    Ok(())
}
