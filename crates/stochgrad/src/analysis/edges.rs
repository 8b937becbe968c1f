//! Finds the edges of supports that are no jumps.
//!
//! Outside its support a `log_prob` is `-inf`. If only sums and scalings lie between it and the costs,
//! then either no draw crosses the edge, or the expected cost is infinite. Anything else may absorb the
//! `-inf`, as `exp` does, and leave a true jump.

use crate::graph::{Edge, Flags, Kind, NodeId};
use crate::tape::Recording;

/// The worst that lies between a node and the costs.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Route {
    None,
    Linear,
    Absorbing,
}

/// The comparisons with those edges, in the order of the tape.
pub(crate) fn false_edges(recording: &Recording) -> Vec<NodeId> {
    let (model, end) = (recording.model(), recording.model_end());
    let edges = &model.edges[..model.edges.partition_point(|&edge| edge < end)];
    let Some(&first) = edges.first() else { return Vec::new() };
    let mut routes = vec![Route::None; end.index()];
    model.costs.iter().for_each(|cost| routes[cost.node.index()] = Route::Linear);
    model.reads.iter().for_each(|read| routes[read.node.index()] = Route::Absorbing);
    for id in first.until(end).rev() {
        let own = routes[id.index()];
        if own == Route::None {
            continue;
        }
        let is_linear = own == Route::Linear && is_linear(recording, id);
        for (input, edge) in recording.edges(id) {
            let route =
                if is_linear && edge != Edge::Jump { Route::Linear } else { Route::Absorbing };
            if route > routes[input.index()] {
                routes[input.index()] = route;
            }
        }
    }
    let comparison = |&log_prob: &NodeId| {
        // For a vector, the comparisons of its elements are summed.
        let outside = recording.inputs(log_prob)[0];
        if let Kind::Op(_) = recording.kind(outside) {
            recording.inputs(outside)[0]
        } else {
            outside
        }
    };
    edges.iter().filter(|edge| routes[edge.index()] == Route::Linear).map(comparison).collect()
}

/// Whether a node is linear in all that is random among its inputs.
fn is_linear(recording: &Recording, id: NodeId) -> bool {
    let is_random = |&input: &NodeId| recording.flags(input).has(Flags::RANDOM | Flags::CONTINUOUS);
    let varying: Vec<bool> = recording.inputs(id).iter().map(is_random).collect();
    match recording.rule(id) {
        _ if matches!(recording.kind(id), Kind::Alias(_)) => true,
        Some(rule) => rule.is_linear(&varying),
        None => false,
    }
}
