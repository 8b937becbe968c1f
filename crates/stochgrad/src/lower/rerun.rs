//! Records again all that depends on one node, with another value in its place and the same noise.

use smallvec::SmallVec;
use stochgrad_tensor::Result;

use crate::graph::{DomainCheck, NodeId};
use crate::tape::{Users, Var};

pub(super) struct Rerun<'a, 't> {
    originals: &'a [NodeId],
    copies: Vec<Var<'t>>,
}

impl<'a, 't> Rerun<'a, 't> {
    /// Puts `value` in the place of the first of `downstream`, which [`Users::downstream`] gave. The
    /// copies must pass the checks that the originals did.
    pub fn new(users: &Users, downstream: &'a [NodeId], value: Var<'t>) -> Result<Self> {
        let (core, mut rerun) = (value.core, Self { originals: downstream, copies: vec![value] });
        for (place, &node) in downstream.iter().enumerate() {
            if place > 0 {
                let inputs: SmallVec<[NodeId; 4]> =
                    core.recording().inputs(node).iter().map(|&input| rerun.of(input).id).collect();
                rerun.copies.push(core.copy(node, &inputs));
            }
            for &check in &users.of[node.index()].checks {
                core.check(DomainCheck {
                    node: rerun.copies[place].id,
                    ..users.checks[check as usize]
                });
            }
        }
        core.status().map(|()| rerun)
    }

    /// What a node of the model has become.
    pub fn of(&self, node: NodeId) -> Var<'t> {
        let place = self.originals.binary_search(&node);
        place.map_or(self.copies[0].core.var(node), |place| self.copies[place])
    }
}
