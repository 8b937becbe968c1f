//! Who uses each node, so that what depends on one can be found without a walk over the whole tape.

use std::collections::BTreeSet;

use crate::graph::{Credit, NodeId};
use crate::tape::{Recording, Users};

/// The users of the model's nodes, leaving out those that lead to no term and no check.
pub(crate) fn users(recording: &Recording, credit: &Credit) -> Users {
    let end = recording.model_end();
    let mut users = Users { of: vec![Default::default(); end.index()], checks: Vec::new() };
    for (index, term) in (0..).zip(&credit.terms) {
        users.of[term.node.index()].terms.push(index);
    }
    for (check, _) in recording.checks().into_iter().filter(|&(_, before)| before <= end) {
        users.of[check.node.index()].checks.push(users.checks.len() as u32);
        users.checks.push(check);
    }
    for id in NodeId::POISON.until(end).rev() {
        let uses = &users.of[id.index()];
        if !(uses.nodes.is_empty() && uses.terms.is_empty() && uses.checks.is_empty()) {
            recording.inputs(id).iter().for_each(|input| users.of[input.index()].nodes.push(id));
        }
    }
    users
}

impl Users {
    /// The `roots`, and each node that depends on one and leads to a term or a check, in the order of the tape.
    pub fn downstream(&self, roots: impl IntoIterator<Item = NodeId>) -> Vec<NodeId> {
        let (mut found, mut waiting) = (Vec::new(), BTreeSet::from_iter(roots));
        while let Some(node) = waiting.pop_first() {
            waiting.extend(&self.of[node.index()].nodes);
            found.push(node);
        }
        found
    }
}
