//! What lies downstream of each node: costs, reads, jumps and cuts. Marks go from the last node to the
//! first, and stop at each gate, since whether they go on depends on what is decided there.

use std::ops::Range;

use crate::graph::{Edge, Flags, Kind, Mark, NodeId, Reach, SiteId};
use crate::tape::Recording;

/// Starts `reach` off, by node, with the marks of the costs and the reads themselves.
pub(crate) fn mark_ends(recording: &Recording, reach: &mut Vec<Reach>) {
    let model = recording.model();
    reach.resize(recording.model_end().index(), Reach::NOTHING);
    for cost in &model.costs {
        reach[cost.node.index()].add(Mark::Cost, 0);
    }
    let before_a_cost = model.costs.last().map_or(0, |cost| cost.reads_before);
    for (index, read) in (0..).zip(&model.reads) {
        let marks = &mut reach[read.node.index()];
        marks.add(Mark::Seen, index);
        marks.add(Mark::Read, index);
        if index < before_a_cost {
            marks.add(Mark::Cost, 0);
        }
    }
}

/// Hands marks back through `nodes`, for derivatives of this `order`. It stops at a parameter, or at a
/// gate that is to be decided, and returns that node.
#[inline]
pub(crate) fn spread(
    recording: &Recording,
    reach: &mut [Reach],
    nodes: Range<NodeId>,
    order: usize,
    false_edges: &[NodeId],
) -> Option<NodeId> {
    for id in nodes.start.until(nodes.end).rev() {
        let is_undecided = |site: SiteId| recording[site].auxiliary.is_none();
        if recording.node(id).as_gate().is_some_and(is_undecided) {
            return Some(id);
        } else if reach[id.index()].matters() {
            match recording.kind(id) {
                Kind::Param(_) => return Some(id),
                _ => hand_back(recording, reach, id, order, false_edges),
            }
        }
    }
    None
}

fn jumps(edge: Edge, order: usize) -> bool {
    edge == Edge::Jump || (edge == Edge::Kink && order > 1)
}

/// Whether a continuous draw can bring a node to one of its jumps.
pub(crate) fn jumps_at_random(recording: &Recording, id: NodeId, order: usize) -> bool {
    let is_continuous = |input| recording.flags(input).has(Flags::CONTINUOUS);
    recording.flags(id).has(Flags::CAPTURES)
        || recording.edges(id).any(|(input, edge)| jumps(edge, order) && is_continuous(input))
}

#[inline(never)]
fn hand_back(
    recording: &Recording,
    reach: &mut [Reach],
    id: NodeId,
    order: usize,
    false_edges: &[NodeId],
) {
    let own = reach[id.index()];
    // Found once, and only for a node that has a jump.
    let mut is_random = None;
    for (position, (input, edge)) in recording.edges(id).enumerate() {
        let mut marks = match edge {
            Edge::Held => continue,
            Edge::Smooth => {
                reach[input.index()].merge(&own);
                continue;
            }
            Edge::Kink => own,
            Edge::Jump => own.dependence(),
            Edge::Stop if own.get(Mark::Cost).is_none() => own.dependence().with(Mark::Cut, id.0),
            Edge::Stop => own.dependence().with(Mark::Cut, id.0).with(Mark::CutCost, id.0),
        };
        if jumps(edge, order) && false_edges.binary_search(&id).is_err() {
            marks.add(Mark::Jump, id.0);
            let is_random = *is_random.get_or_insert_with(|| jumps_at_random(recording, id, order));
            if is_random || recording.is_black_box(id, position) {
                marks.add(Mark::RandomJump, id.0);
            }
        }
        reach[input.index()].merge(&marks);
    }
}
