//! Records again all that depends on some nodes, with other values in their place and the same noise.

use smallvec::SmallVec;
use stochgrad_tensor::Result;

use crate::graph::{DomainCheck, NodeId};
use crate::tape::{Core, Users, Var};

pub(super) struct Rerun<'a, 't> {
    core: &'t Core,
    originals: &'a [NodeId],
    copies: Vec<Var<'t>>,
}

impl<'a, 't> Rerun<'a, 't> {
    /// Runs through `downstream`, which [`Users::downstream`] gave. For each node and its new inputs,
    /// `copy` gives what takes its place: mostly [`Core::copy`]. The copies must pass the checks that
    /// the originals did.
    pub fn new(
        core: &'t Core,
        users: &Users,
        downstream: &'a [NodeId],
        mut copy: impl FnMut(NodeId, &mut [NodeId]) -> Var<'t>,
    ) -> Result<Self> {
        let mut rerun = Self { core, originals: downstream, copies: Vec::new() };
        for &node in downstream {
            let mut inputs: SmallVec<[NodeId; 4]> =
                core.recording().inputs(node).iter().map(|&input| rerun.of(input).id).collect();
            let copy = copy(node, &mut inputs);
            rerun.copies.push(copy);
            for &check in &users.of[node.index()].checks {
                core.check(DomainCheck { node: copy.id, ..users.checks[check as usize] });
            }
        }
        core.status().map(|()| rerun)
    }

    /// Each node that was run again, with its copy.
    pub fn pairs(&self) -> impl Iterator<Item = (NodeId, NodeId)> {
        self.originals.iter().zip(&self.copies).map(|(&node, copy)| (node, copy.id))
    }

    /// What a node of the model has become.
    pub fn of(&self, node: NodeId) -> Var<'t> {
        let place = self.originals.binary_search(&node);
        place.map_or(self.core.var(node), |place| self.copies[place])
    }
}
