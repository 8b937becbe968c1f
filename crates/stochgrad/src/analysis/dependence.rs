//! What lies between two nodes.

use rustc_hash::FxHashSet;

use crate::graph::{ByNode, Credit, Kind, NodeId, SiteId};
use crate::tape::Recording;

/// Whether any chain of edges joins `node` to the gate of `site`.
pub(crate) fn depends_on_draw(
    recording: &Recording,
    credit: &Credit,
    node: NodeId,
    site: SiteId,
) -> bool {
    // Credit never misses a site of one of the model's nodes, so it rules most of them out at once.
    let may_depend = |node: NodeId| {
        let sites = credit.set(credit.of_node.of(node));
        node >= recording.model_end() || sites.find(site, &credit.classes).is_some()
    };
    let follows = |user, position| may_depend(recording.inputs(user)[position]);
    recording.upstream([node], follows).any(|node| node == recording[site].gate)
}

/// How a node depends on the targets of a derivative, along live paths.
#[derive(Clone, Copy, Default)]
enum Dependence {
    #[default]
    None,
    /// On this target, and by no route through a black box.
    Plain(NodeId),
    /// On a target, through a black box.
    Opaque(NodeId, NodeId),
}

/// A target whose live path to `y` runs through an op of unknown smoothness, and that op.
pub(crate) fn black_box_on_path(
    recording: &Recording,
    y: NodeId,
    targets: &[NodeId],
) -> Option<(NodeId, NodeId)> {
    let start = targets.iter().copied().fold(y, NodeId::min);
    let targets: FxHashSet<NodeId> = targets.iter().copied().collect();
    let dependence = ByNode::forward(start..y.next(), |id, known| {
        let mut found =
            if targets.contains(&id) { Dependence::Plain(id) } else { Dependence::None };
        for (position, (input, edge)) in recording.edges(id).enumerate() {
            match (known.of(input), recording.is_black_box(id, position)) {
                (Dependence::Plain(target), true) => return Dependence::Opaque(target, id),
                (opaque @ Dependence::Opaque(..), true) => return opaque,
                _ if !edge.is_live() => {}
                (opaque @ Dependence::Opaque(..), _) => return opaque,
                (plain @ Dependence::Plain(_), _) => found = plain,
                (Dependence::None, _) => {}
            }
        }
        found
    });
    let Dependence::Opaque(target, op) = dependence.of(y) else { return None };
    Some((target, op))
}

/// The sites through which `y` depends on a target, by any edges.
pub(crate) fn gates_between(recording: &Recording, y: NodeId, targets: &[NodeId]) -> Vec<SiteId> {
    let start = targets.iter().copied().fold(y, NodeId::min);
    let targets: FxHashSet<NodeId> = targets.iter().copied().collect();
    let has_target_input =
        |id, depends: &ByNode<bool>| recording.inputs(id).iter().any(|&input| depends.of(input));
    let depends = ByNode::forward(start..y.next(), |id, depends| {
        targets.contains(&id) || has_target_input(id, depends)
    });
    let between =
        recording.upstream([y], |id, position| depends.of(recording.inputs(id)[position]));
    let crossed = between.filter(|&id| has_target_input(id, &depends));
    crossed.filter_map(|id| recording.node(id).as_gate()).collect()
}

/// For each node, a parameter that has a live path to it, through the gates that `is_open` accepts.
pub(crate) fn live_sources(
    recording: &Recording,
    is_open: impl Fn(SiteId) -> bool,
) -> ByNode<Option<NodeId>> {
    ByNode::forward(NodeId::POISON..recording.end(), |id, sources: &ByNode<Option<NodeId>>| {
        match recording.kind(id) {
            Kind::Param(_) => Some(id),
            Kind::Sample(site) if !is_open(site) => None,
            _ => recording
                .edges(id)
                .find_map(|(input, edge)| sources.of(input).filter(|_| edge.is_live())),
        }
    })
}
