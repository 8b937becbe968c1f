//! Opens or closes each gate, in one pass from the last node to the first.
//!
//! Sites are met last to first, as they must be: closing one ends the live paths of those before it,
//! and brings in its `log_prob`, which is checked like a cost. A jump that a parameter moves is left
//! to the pass for boundaries.

use stochgrad_tensor::{Error, Result};

use super::faults::Faults;
use crate::analysis::{false_edges, live_sources, mark_ends, spread};
use crate::dist::Instance;
use crate::graph::{
    Decision, Edge, Fallbacks, Flags, Lowering, Mark, NodeId, Reach, Reason, Refusal, Resolution,
    SiteId,
};
use crate::tape::{Author, Core, Gate, Inner, PathOrder, Recording, Scope, SiteRecord};

pub(super) fn resolve(core: &Core, lowering: &mut Lowering) -> Result<()> {
    let (recording, order) = (core.recording(), lowering.order);
    let (model, end) = (recording.model(), recording.model_end());
    let sites = &model.sites[..model.sites.partition_point(|site| site.start < end)];
    let is_rough = recording.has_edge(Edge::Jump)
        || recording.has_edge(Edge::Stop)
        || (order > 1 && recording.has_edge(Edge::Kink));
    let has_path = |site: &SiteRecord| site.path.serves(order) && !is_erratic(&recording, site);
    let mut may_close = is_rough || model.has_extras || !model.reads.is_empty();
    lowering.resolution.decisions.extend(sites.iter().map(|site| {
        let reason =
            if site.estimator.gate == Gate::Auto { Reason::Smooth } else { Reason::Chosen };
        may_close = may_close
            || !matches!(site.estimator.gate, Gate::Auto | Gate::Pathwise)
            || !has_path(site);
        Decision { open: site.auxiliary != Some(false), scored: false, reason, score: None }
    }));
    drop(recording);
    if may_close { find_reach(core, lowering) } else { Ok(()) }
}

/// Finds what lies downstream of each node, unless that is known, and decides each gate on the way.
pub(super) fn find_reach(core: &Core, lowering: &mut Lowering) -> Result<()> {
    let Lowering { order, fallbacks, resolution, .. } = lowering;
    let order = *order;
    if !resolution.reach.is_empty() {
        return Ok(());
    }
    mark_ends(&core.recording(), &mut resolution.reach);
    if !core.recording().model().edges.is_empty() {
        resolution.false_edges = false_edges(&core.recording());
    }
    let mut end = core.recording().model_end();
    loop {
        let (recording, Resolution { reach, false_edges, .. }) =
            (core.recording(), &mut *resolution);
        let Some(id) = spread(&recording, reach, NodeId::POISON..end, order, false_edges) else {
            return Ok(());
        };
        end = id;
        let own = reach[id.index()];
        let Some(site) = recording.node(id).as_gate() else {
            resolution.has_moving_jump |= own.get(Mark::RandomJump).is_some();
            let unmended = if order == 1 { own.without(Mark::RandomJump) } else { own };
            Faults(&recording).expect_differentiable(id, &unmended, &resolution.reach, order)?;
            continue;
        };
        let mut decision = match decide(&recording, site, &own, order, fallbacks) {
            Ok(decision) => decision,
            Err(error) => {
                drop(recording);
                return Err(for_its_support(core, site, reach, order, error));
            }
        };
        through_gate(&recording, reach, site, decision.open);
        // A baseline, or the total cost, makes a score term even where no cost depends on the draw.
        let has_term = recording[site].has_extras() || recording[site].total_credit;
        drop(recording);
        if !decision.open && (own.matters() || (decision.scored && has_term)) {
            decision.score = Some(match core.scalar_score(site) {
                Some(score) => {
                    // It is a cost of the parameters, smooth and with no edge that moves.
                    let recording = core.recording();
                    recording.inputs(id)[1..]
                        .iter()
                        .for_each(|p| reach[p.index()].add(Mark::Cost, 0));
                    score
                }
                None => log_prob(core, resolution, site, order)?,
            });
        }
        resolution.decisions[site.index()] = decision;
    }
}

/// The refusals of [`decide`] offer a score. This rewords one for a site whose support a parameter moves.
#[cold]
fn for_its_support(
    core: &Core,
    site: SiteId,
    reach: &[Reach],
    order: usize,
    error: Error,
) -> Error {
    let support = Instance::of_site(core, site).support();
    let recording = core.recording();
    let sources = live_sources(&recording, |_| false);
    let source =
        [support.low, support.high].into_iter().find_map(|end| sources.of(end.as_var()?.id));
    match source.zip(Refusal::of(&error)) {
        Some((source, refusal)) => refusal
            .error(error.line(), Faults(&recording).moving_support(source, site, reach, order)),
        None => error,
    }
}

/// Hands the marks of a gate on to the draw beneath it, if it is open, and to its parameters.
#[inline]
pub(super) fn through_gate(
    recording: &Recording,
    reach: &mut [Reach],
    site: SiteId,
    is_open: bool,
) {
    let SiteRecord { gate, forced, .. } = recording[site];
    let (own, inputs) = (reach[gate.index()], recording.inputs(gate));
    if is_open {
        let marks = if forced { own.without(Mark::Jump).without(Mark::RandomJump) } else { own };
        reach[inputs[0].index()].merge(&marks);
    }
    for parameter in inputs[1..].iter().filter(|_| own.matters()) {
        let marks = &mut reach[parameter.index()];
        marks.merge_dependence(&own);
        if !is_open {
            marks.add(Mark::Closed, gate.0);
        }
    }
}

/// Records a closed site's `log_prob`, and checks it like a cost, with the edges of its support as jumps.
#[inline(never)]
fn log_prob(
    core: &Core,
    resolution: &mut Resolution,
    site: SiteId,
    order: usize,
) -> Result<NodeId> {
    let Resolution { reach, moving_ends, .. } = resolution;
    let cost = Reach::NOTHING.with(Mark::Cost, 0);
    let (start, instance) = (core.recording().end(), Instance::of_site(core, site));
    let SiteRecord { line, gate, draw, .. } = core.recording()[site];
    let scope = Scope { line: Some(line), precision: core.precision, author: Author::Rule };
    let (log_prob, support) =
        core.within(scope, || (instance.density(core.var(draw)), instance.support()));
    let recording = core.recording();
    recording.status()?;
    reach.resize(recording.end().index(), Reach::NOTHING);
    let own = reach[gate.index()];
    reach[log_prob.id.index()].merge(&cost);
    for edge in [support.low, support.high].into_iter().filter_map(|edge| edge.as_var()) {
        reach[edge.id.index()].merge(&cost.with(Mark::Jump, gate.0).with(Mark::RandomJump, gate.0));
        moving_ends.extend(recording.flags(edge.id).has(Flags::LIVE).then_some((site, edge.id)));
    }
    let mut end = recording.end();
    while let Some(param) = spread(&recording, reach, start..end, order, &[]) {
        end = param;
    }
    // The site's own `log_prob` is nothing downstream of it.
    reach[gate.index()] = own;
    Ok(log_prob.id)
}

/// Whether a gradient reaches a parameter in which the site's implicit path is erratic.
#[inline]
fn is_erratic(recording: &Recording, site: &SiteRecord) -> bool {
    let parameters = || site.family.rule.parameters().iter().zip(&recording.inputs(site.gate)[1..]);
    site.path == PathOrder::First
        && parameters().any(|(own, &node)| own.is_erratic && recording.flags(node).has(Flags::LIVE))
}

/// The first rule that fits decides.
#[inline(always)]
fn decide(
    recording: &Recording,
    id: SiteId,
    reach: &Reach,
    order: usize,
    fallbacks: &Fallbacks,
) -> Result<Decision> {
    let (site, faults) = (&recording[id], Faults(recording));
    let is_bound = site.inner == Inner::Followed && site.estimator.gate == Gate::Auto;
    let gate = if site.forced || is_bound { Gate::Pathwise } else { site.estimator.gate };
    if !site.forced && (site.estimator.highest_order as usize) < order {
        return Err(faults.order_not_served(id, site.estimator.highest_order, order));
    }
    let closed =
        |reason| Ok(Decision { open: false, scored: gate != Gate::Closed, reason, score: None });
    let open = |reason| match site.fixed {
        Some(path) if !path.serves(order) && gate != Gate::Relaxed => {
            Err(faults.fixed_without_path(id, order))
        }
        _ => Ok(Decision { open: true, scored: false, reason, score: None }),
    };
    let auto = gate == Gate::Auto;
    if matches!(gate, Gate::Score | Gate::Closed) {
        closed(Reason::Chosen)
    } else if !site.path.serves(order) {
        let reason = if site.path == PathOrder::None { Reason::NoPath } else { Reason::ShortPath };
        if auto { closed(reason) } else { Err(faults.no_path(id, order)) }
    } else if let Some(read) = reach.get(Mark::Read) {
        let moves = recording.flags(site.gate).has(Flags::LIVE);
        if auto && !moves { closed(Reason::Seen(read)) } else { Err(faults.draw_is_read(id, read)) }
    } else if site.forced {
        open(Reason::Forced)
    } else if gate == Gate::Relaxed {
        faults.expect_whole_path(id, reach, &[Mark::Jump, Mark::Closed])?;
        open(Reason::Chosen)
    } else if let Some(jump) = reach.node(Mark::Jump).filter(|_| gate != Gate::Boundary) {
        match auto {
            true if fallbacks.crossing.binary_search(&id).is_err() => closed(Reason::Jump(jump)),
            true => match reach.node(Mark::CutCost) {
                Some(cut) => Err(faults.draw_is_cut(id, cut)),
                None => open(Reason::MovingSupport(jump)),
            },
            false => Err(faults.path_jumps(id, jump, order)),
        }
    } else if let Some(cut) = reach.node(Mark::CutCost) {
        if auto { Err(faults.draw_is_cut(id, cut)) } else { open(Reason::Cut(cut)) }
    } else if let Some(read) = reach.get(Mark::Seen).filter(|_| auto) {
        // Rust code may now build another graph for another draw, and the choice must not vary with it.
        closed(Reason::Seen(read))
    } else if auto && !fallbacks.follows_erratic && is_erratic(recording, site) {
        closed(Reason::ErraticPath)
    } else {
        open(if auto {
            Reason::Smooth
        } else if is_bound {
            Reason::Followed
        } else {
            Reason::Chosen
        })
    }
}
