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

/// How a node depends on the targets of a derivative.
#[derive(Clone, Copy, Default)]
enum Dependence<Obstacle> {
    #[default]
    None,
    /// On this target, and by no route that has an obstacle.
    Plain(NodeId),
    Obstructed(NodeId, Obstacle),
}

/// What an edge does to a route.
enum Crossing<Obstacle> {
    Ends,
    Free,
    Meets(Obstacle),
}

/// A target with a route to `y` that meets an obstacle. `cross` judges each edge, by node and input.
fn obstacle<Obstacle: Copy>(
    recording: &Recording,
    y: NodeId,
    targets: &[NodeId],
    cross: impl Fn(NodeId, usize) -> Crossing<Obstacle>,
) -> Option<(NodeId, Obstacle)> {
    let start = targets.iter().copied().fold(y, NodeId::min);
    let targets: FxHashSet<NodeId> = targets.iter().copied().collect();
    let dependence = ByNode::forward(start..y.next(), |id, known| {
        let mut found =
            if targets.contains(&id) { Dependence::Plain(id) } else { Dependence::None };
        for (position, &input) in recording.inputs(id).iter().enumerate() {
            match (known.of(input), cross(id, position)) {
                (Dependence::None, _) | (_, Crossing::Ends) => {}
                (plain @ Dependence::Plain(_), Crossing::Free) => found = plain,
                (Dependence::Plain(target), Crossing::Meets(obstacle))
                | (Dependence::Obstructed(target, obstacle), _) => {
                    return Dependence::Obstructed(target, obstacle);
                }
            }
        }
        found
    });
    let Dependence::Obstructed(target, obstacle) = dependence.of(y) else { return None };
    Some((target, obstacle))
}

/// A target whose live path to `y` runs through an op of unknown smoothness, and that op.
pub(crate) fn black_box_on_path(
    recording: &Recording,
    y: NodeId,
    targets: &[NodeId],
) -> Option<(NodeId, NodeId)> {
    obstacle(recording, y, targets, |id, input| match recording.edge(recording.kind(id), input) {
        _ if recording.is_black_box(id, input) => Crossing::Meets(id),
        edge if edge.is_live() => Crossing::Free,
        _ => Crossing::Ends,
    })
}

/// A site through which `y` depends on a target, and whose gate is not known to be open.
pub(crate) fn undecided_gate_on_path(
    recording: &Recording,
    y: NodeId,
    targets: &[NodeId],
    is_open: impl Fn(SiteId) -> bool,
) -> Option<SiteId> {
    let cross = |id, _| match recording.kind(id) {
        Kind::Sample(site) if !is_open(site) => Crossing::Meets(site),
        _ => Crossing::Free,
    };
    obstacle(recording, y, targets, cross).map(|(_, site)| site)
}
