//! Opens or closes each gate, in one pass from the last node to the first.
//!
//! Each node learns what lies downstream of it. Sites are met last to first, as they must be: closing
//! one ends the live paths of those before it, and brings in its `log_prob`, which is checked like a
//! cost. What reaches a parameter is a fault that no choice of gates can mend.

use stochgrad_tensor::Result;

use super::faults::Faults;
use crate::dist::Bound;
use crate::graph::{Decision, Edge, Flags, Mark, NodeId, Reach, Reason, Resolution, SiteId};
use crate::tape::{Bias, Core, Gate, Kind, Node, Recording, Scope, SiteRecord};

pub(super) fn resolve(core: &Core, order: usize) -> Result<Resolution> {
    let (end, sites) = {
        let recording = core.recording();
        let end = recording.model_end();
        (end, recording.sites.iter().rposition(|site| site.gate < end).map_or(0, |last| last + 1))
    };
    let open = Decision {
        open: true,
        scored: false,
        reason: Reason::Smooth,
        reach: Reach::NOTHING,
        log_prob: None,
    };
    let mut pass =
        Pass { core, order, found: Resolution { decisions: vec![open; sites], reach: Vec::new() } };
    if pass.nothing_can_close() {
        return Ok(pass.found);
    }
    pass.plant(end);
    let mut cursor = end.index();
    while let Some((site, gate)) = pass.spread(1, cursor)? {
        pass.settle(site, gate)?;
        cursor = gate.index();
    }
    Ok(pass.found)
}

struct Pass<'t> {
    core: &'t Core,
    order: usize,
    found: Resolution,
}

impl Pass<'_> {
    /// Whether every gate opens whatever is downstream, as in a smooth model of normal draws.
    fn nothing_can_close(&mut self) -> bool {
        let recording = self.core.recording();
        let rough =
            Edge::Jump.bit() | Edge::Stop.bit() | if self.order > 1 { Edge::Kink.bit() } else { 0 };
        let mut opens = |(site, decision): (&SiteRecord, &mut Decision)| {
            let gate = site.estimator.gate();
            decision.reason = if gate == Gate::Auto { Reason::Smooth } else { Reason::Chosen };
            matches!(gate, Gate::Auto | Gate::Pathwise)
                && site.estimator.is_plain()
                && site.path_order >= self.order
                && site.fixed.is_none()
                && !site.forced
                && !is_erratic(&recording, site)
        };
        recording.edges & rough == 0
            && recording.reads.is_empty()
            && recording.bounds.is_empty()
            && recording.sites.iter().zip(&mut self.found.decisions).all(&mut opens)
    }

    fn plant(&mut self, end: NodeId) {
        let (recording, reach) = (self.core.recording(), &mut self.found.reach);
        reach.reserve(end.index() + 2 * recording.sites.len());
        reach.resize(end.index(), Reach::NOTHING);
        for cost in &recording.costs {
            reach[cost.node.index()].add(Mark::Cost, 0);
        }
        let before_a_cost = recording.costs.last().map_or(0, |cost| cost.reads_before);
        for (index, read) in recording.reads.iter().enumerate() {
            let marks = &mut reach[read.node.index()];
            marks.add(Mark::Seen, index as u32);
            marks.add(Mark::Read, index as u32);
            if index < before_a_cost {
                marks.add(Mark::Cost, 0);
            }
        }
    }

    /// Hands marks down through the nodes from `end` back to `start`, and stops at a gate to decide.
    fn spread(&mut self, start: usize, end: usize) -> Result<Option<(SiteId, NodeId)>> {
        let recording = self.core.recording();
        for index in (start..end).rev() {
            let (id, node) = (NodeId(index as u32), &recording.nodes[index]);
            match node.kind {
                Kind::Sample(site) if recording[site].auxiliary.is_none() => {
                    return Ok(Some((site, id)));
                }
                _ if !self.found.reach[index].matters() => {}
                Kind::Param(_) => Faults(&recording).expect_differentiable(
                    id,
                    &self.found.reach[index],
                    self.order,
                )?,
                _ => self.hand_down(&recording, id, node, self.found.reach[index]),
            }
        }
        Ok(None)
    }

    #[inline(always)]
    fn hand_down(&mut self, recording: &Recording, id: NodeId, node: &Node, reach: Reach) {
        let order = self.order;
        let jumps = |edge| edge == Edge::Jump || (edge == Edge::Kink && order > 1);
        // Found once, and only for a node that has a jump.
        let mut is_random = None;
        for (position, input) in node.inputs.iter().enumerate() {
            let edge = recording.edge(&node.kind, position);
            let mut marks = match edge {
                Edge::Held => continue,
                Edge::Smooth | Edge::Kink => reach,
                Edge::Jump => reach.dependence(),
                Edge::Stop if reach.get(Mark::Cost).is_none() => {
                    reach.dependence().with(Mark::Cut, id.0)
                }
                Edge::Stop => reach.dependence().with(Mark::Cut, id.0).with(Mark::CutCost, id.0),
            };
            if jumps(edge) {
                let continuous = |(i, &input): (usize, &NodeId)| {
                    jumps(recording.edge(&node.kind, i))
                        && recording[input].flags.has(Flags::CONTINUOUS)
                };
                let find = || {
                    node.flags.has(Flags::CAPTURES)
                        || node.inputs.iter().enumerate().any(continuous)
                };
                marks = marks.with(Mark::Jump, id.0);
                if node.is_black_box_in(position) || *is_random.get_or_insert_with(find) {
                    marks = marks.with(Mark::RandomJump, id.0);
                }
            }
            self.found.reach[input.index()].merge(&marks);
        }
    }

    fn settle(&mut self, id: SiteId, gate: NodeId) -> Result<()> {
        let reach = self.found.reach[gate.index()];
        let (mut decision, matters) = {
            let recording = self.core.recording();
            let (site, inputs) = (&recording[id], &recording[gate].inputs);
            let decision = decide(&recording, id, reach, self.order)?;
            let mut to_parameters = reach.dependence();
            if decision.open {
                let marks = if site.forced {
                    reach.without(Mark::Jump).without(Mark::RandomJump)
                } else {
                    reach
                };
                self.found.reach[inputs[0].index()].merge(&marks);
            } else if reach.matters() {
                to_parameters = to_parameters.with(Mark::Closed, gate.0);
            }
            inputs[1..]
                .iter()
                .for_each(|input| self.found.reach[input.index()].merge(&to_parameters));
            // A baseline of an estimator's own, or the total cost, makes a score term of any site.
            let has_term =
                site.baseline.is_some() || site.total_credit || !site.estimator.is_plain();
            (decision, reach.matters() || (decision.scored && has_term))
        };
        if !decision.open && matters {
            decision.log_prob = Some(self.score(id, gate)?);
        }
        self.found.decisions[id.index()] = decision;
        Ok(())
    }

    /// Records a closed site's `log_prob`, and checks it like a cost, with its edges as jumps.
    fn score(&mut self, id: SiteId, gate: NodeId) -> Result<NodeId> {
        let core = self.core;
        let (start, line, draw) = {
            let recording = core.recording();
            (recording.end(), recording[id].line, core.var(recording[id].draw))
        };
        let bound = Bound::of_site(core, id);
        let scope = Scope { line: Some(line), wide: core.wide, internal: false };
        let (log_prob, support) = core.within(scope, || (bound.density(draw), bound.support()));
        core.status()?;
        let end = core.recording().end().index();
        self.found.reach.resize(end, Reach::NOTHING);
        let cost = Reach::NOTHING.with(Mark::Cost, 0);
        self.found.reach[log_prob.id.index()].add(Mark::Cost, 0);
        for edge in [support.low, support.high].into_iter().filter_map(|edge| edge.as_var()) {
            self.found.reach[edge.id.index()]
                .merge(&cost.with(Mark::Jump, gate.0).with(Mark::RandomJump, gate.0));
        }
        self.spread(start.index(), end)?;
        Ok(log_prob.id)
    }
}

/// Whether a gradient reaches a parameter in which the site's implicit path is erratic.
#[inline]
fn is_erratic(recording: &Recording, site: &SiteRecord) -> bool {
    site.path_order == 1
        && (site.law.rule.parameters().iter().zip(&recording[site.gate].inputs[1..]))
            .any(|(declared, &node)| declared.is_erratic && recording[node].flags.has(Flags::LIVE))
}

/// The first rule that fits decides.
#[inline(always)]
fn decide(recording: &Recording, id: SiteId, reach: Reach, order: usize) -> Result<Decision> {
    let (site, faults) = (&recording[id], Faults(recording));
    let gate = if site.forced { Gate::Pathwise } else { site.estimator.gate() };
    let served = match site.estimator.bias() {
        _ if site.forced => usize::MAX,
        Bias::None => usize::MAX,
        Bias::NoneToOrder(served) => served,
        Bias::Biased => 1,
    };
    if served < order {
        return Err(faults.order_not_served(id, served, order));
    }
    let closed = |reason| {
        Ok(Decision { open: false, scored: gate != Gate::Closed, reason, reach, log_prob: None })
    };
    let open = |reason| match site.fixed {
        Some(known) if known < order && gate != Gate::Relaxed => {
            Err(faults.fixed_without_path(id, order))
        }
        _ => Ok(Decision { open: true, scored: false, reason, reach, log_prob: None }),
    };
    let auto = gate == Gate::Auto;
    if matches!(gate, Gate::Score | Gate::Closed) {
        closed(Reason::Chosen)
    } else if site.path_order < order {
        let reason = if site.path_order == 0 { Reason::NoPath } else { Reason::ShortPath };
        if auto { closed(reason) } else { Err(faults.no_path(id, order)) }
    } else if let Some(read) = reach.get(Mark::Read) {
        Err(faults.draw_is_read(id, read as usize))
    } else if site.forced {
        open(Reason::Forced)
    } else if gate == Gate::Relaxed {
        faults.expect_smooth_for_relaxed(id, &reach, false)?;
        open(Reason::Chosen)
    } else if let Some(jump) = reach.node(Mark::Jump) {
        if auto { closed(Reason::Jump(jump)) } else { Err(faults.path_jumps(id, jump, order)) }
    } else if let Some(cut) = reach.node(Mark::CutCost) {
        if auto { Err(faults.draw_is_cut(id, cut)) } else { open(Reason::Cut(cut)) }
    } else if let Some(read) = reach.get(Mark::Seen).filter(|_| auto) {
        // Rust code may now build another graph for another draw, and the choice must not vary with it.
        closed(Reason::Seen(read as usize))
    } else if auto && is_erratic(recording, site) {
        closed(Reason::ErraticPath)
    } else {
        open(if auto { Reason::Smooth } else { Reason::Chosen })
    }
}
