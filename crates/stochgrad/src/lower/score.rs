//! The score terms at first order: each `log_prob` gets, as its adjoint, the cost that is credited to
//! it less its baseline.

use super::cover::Cover;
use super::layout::{accumulate, to_site, total};
use crate::graph::{Additions, Credit, Resolution, Seed, SiteId};
use crate::tape::{Core, Recording, Var};

/// By site, whether anything needs the cost that is credited to it; empty if nothing does.
pub(super) fn sites_to_weigh(recording: &Recording, resolution: &Resolution) -> Vec<bool> {
    if resolution.reach.is_empty() {
        return Vec::new();
    }
    let sites = resolution.decisions.iter().zip(&recording.sites);
    let weighed = sites.map(|(decision, site)| {
        let has_correction = decision.reach.matters() && !site.estimator.is_plain();
        decision.log_prob.is_some() || (has_correction && site.auxiliary.is_none() && !site.forced)
    });
    let weighed: Vec<bool> = weighed.collect();
    if weighed.contains(&true) { weighed } else { Vec::new() }
}

/// The cost that is credited to a site that needs it.
#[derive(Clone, Copy)]
pub(super) struct Credited<'t> {
    pub site: SiteId,
    /// It broadcasts to the site's batch shape, and is absent if no term is credited.
    pub cost: Option<Var<'t>>,
}

/// Hands each term to its blocks, and each block's sum down to its members.
pub(super) fn credited_costs<'t>(
    core: &'t Core,
    credit: &Credit,
    weighed: &[bool],
) -> Vec<Credited<'t>> {
    if weighed.is_empty() {
        return Vec::new();
    }
    let (mut cover, mut sums) = (Cover::for_sets(credit.terms.len()), Vec::new());
    for term in &credit.terms {
        let mut last = None;
        for run in credit.set(term.sites).runs() {
            let rank = core.recording()[credit.classes.member(run.class, run.start)].batch_rank;
            let part = match last {
                Some((layout, part)) if layout == (run.map, rank) => part,
                _ => term.factor.scale(to_site(core.var(term.node), run.map, rank)),
            };
            last = Some(((run.map, rank), part));
            let block = cover.block(run);
            sums.resize(cover.blocks.len(), None);
            accumulate(&mut sums[block], part);
        }
    }
    let mut costs = vec![None; weighed.len()];
    for (index, block) in cover.blocks.iter().enumerate().rev() {
        let Some(sum) = sums[index] else { continue };
        match block.halves {
            Some(halves) => halves.into_iter().for_each(|half| accumulate(&mut sums[half], sum)),
            None => (block.span.start..block.span.end)
                .map(|place| credit.classes.member(block.span.class, place).index())
                .filter(|&site| weighed[site])
                .for_each(|site| accumulate(&mut costs[site], sum)),
        }
    }
    let mut whole = None;
    let credited = (0..weighed.len()).filter(|&site| weighed[site]).map(SiteId::new).map(|site| {
        let takes_all = core.recording()[site].total_credit;
        Credited {
            site,
            cost: if takes_all {
                *whole.get_or_insert_with(|| whole_cost(core))
            } else {
                costs[site.index()]
            },
        }
    });
    let mut all = Vec::with_capacity(weighed.len());
    credited.for_each(|credited| all.push(credited));
    all
}

/// The sum of all costs, if there are any.
pub(super) fn whole_cost(core: &Core) -> Option<Var<'_>> {
    let costs = core.recording().costs.clone();
    total(costs.iter().map(|cost| core.var(cost.node).sum()))
}

pub(super) fn seeds(
    core: &Core,
    resolution: &Resolution,
    credited: &[Credited<'_>],
    additions: &Additions,
) -> impl Iterator<Item = Seed> {
    let mut baselines = additions.baselines.iter().peekable();
    credited.iter().filter_map(move |&Credited { site, cost }| {
        let decision = &resolution.decisions[site.index()];
        let baseline = baselines.next_if(|(of, _)| *of == site).map(|&(_, node)| -core.var(node));
        let weight = total(cost.into_iter().chain(baseline)).filter(|_| decision.scored)?;
        Some(Seed { node: decision.log_prob?, weight: Some(weight.id), site: Some(site) })
    })
}
