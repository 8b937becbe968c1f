//! Which edges a sweep follows.

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use crate::graph::{ByNode, Decision, Flags, Kind, NodeId, SiteId};
use crate::tape::Recording;

#[derive(Clone, Copy, Default, PartialEq)]
enum Want {
    #[default]
    No,
    /// A target has a live path to the node.
    OnRoute,
    Target,
}

/// The live paths from some targets, with each gate as one lowering has set it.
pub(crate) struct Routes<'a> {
    gates: &'a [Decision],
    /// No node before this one is wanted.
    pub start: NodeId,
    /// Without it, the targets are the parameters, and the flags tell what is wanted.
    wants: Option<ByNode<Want>>,
}

impl<'a> Routes<'a> {
    /// The routes to the parameters. The flags of the nodes overstate them, past closed gates. That
    /// only costs time, unless a rule has read such a draw, which no route may cross.
    #[inline]
    pub fn to_params(recording: &Recording, gates: &'a [Decision]) -> Self {
        if recording.model().rule_reads.is_empty() {
            return Self { gates, start: NodeId::POISON, wants: None };
        }
        let params = recording.model().params.iter().map(|&(_, node)| node);
        Self::to_nodes(recording, gates, params, recording.end())
    }

    /// The routes to `targets`, for a sweep whose seeds all lie before `end`.
    pub fn to_nodes(
        recording: &Recording,
        gates: &'a [Decision],
        targets: impl IntoIterator<Item = NodeId>,
        end: NodeId,
    ) -> Self {
        let targets: FxHashSet<NodeId> = targets.into_iter().collect();
        let start = targets.iter().copied().fold(end, NodeId::min);
        let wants = ByNode::forward(start..end, |id, wants| {
            let carries = |input| carries(recording, gates, &|node| wants.of(node), id, input);
            if targets.contains(&id) {
                Want::Target
            } else if (0..recording.inputs(id).len()).any(carries) {
                Want::OnRoute
            } else {
                Want::No
            }
        });
        Self { gates, start, wants: Some(wants) }
    }

    #[inline(always)]
    pub fn wants_node(&self, id: NodeId, flags: Flags) -> bool {
        self.wants.as_ref().map_or(flags.has(Flags::LIVE), |wants| wants.of(id) != Want::No)
    }

    #[inline]
    pub fn wants(&self, recording: &Recording, id: NodeId) -> bool {
        self.wants_node(id, recording.flags(id))
    }

    #[inline]
    pub fn is_open(&self, recording: &Recording, site: SiteId) -> bool {
        is_open(recording, self.gates, site)
    }

    /// The positions of the inputs that the adjoint of a node goes on to.
    pub fn carried(&self, recording: &Recording, id: NodeId) -> SmallVec<[usize; 4]> {
        let want = |node| match &self.wants {
            Some(wants) => wants.of(node),
            None if self.wants(recording, node) => Want::OnRoute,
            None => Want::No,
        };
        let positions = 0..recording.inputs(id).len();
        positions.filter(|&input| carries(recording, self.gates, &want, id, input)).collect()
    }
}

#[inline]
fn is_open(recording: &Recording, gates: &[Decision], site: SiteId) -> bool {
    let own = || recording[site].auxiliary == Some(true);
    gates.get(site.index()).map_or_else(own, |decision| decision.open)
}

fn carries(
    recording: &Recording,
    gates: &[Decision],
    want: &dyn Fn(NodeId) -> Want,
    id: NodeId,
    input: usize,
) -> bool {
    want(recording.inputs(id)[input]) != Want::No
        && match recording.kind(id) {
            Kind::Sample(site) => input == 0 && is_open(recording, gates, site),
            Kind::Shortcut(_) => (input > 0) == skips_a_target(recording, want, id),
            kind => recording.edge(kind, input).is_live(),
        }
}

/// Whether a target lies among the nodes that a shortcut, and those it builds on, pass over.
fn skips_a_target(recording: &Recording, want: &dyn Fn(NodeId) -> Want, shortcut: NodeId) -> bool {
    let skipped = recording.inputs(shortcut)[1];
    let builds_on_another = matches!(recording.kind(skipped), Kind::Shortcut(_));
    want(skipped) == Want::Target
        || builds_on_another
            && (want(recording.inputs(skipped)[0]) == Want::Target
                || skips_a_target(recording, want, skipped))
}
