//! The two ways to walk a graph: from inputs to outputs, and back.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{Graph, NodeId};

/// A fact about each node of a stretch of the tape. Any other node has the default.
#[derive(Default)]
pub(crate) struct ByNode<T> {
    start: usize,
    facts: Vec<T>,
}

impl<T: Copy + Default> ByNode<T> {
    /// Walks forward: `fact` gives that of each node in turn, from those of the nodes before it.
    #[inline]
    pub fn forward(nodes: Range<NodeId>, fact: impl FnMut(NodeId, &Self) -> T) -> Self {
        let mut facts = Self::default();
        facts.refill(nodes, fact);
        facts
    }

    /// [`Self::forward`], in the memory of an earlier walk.
    #[inline(always)]
    pub fn refill(&mut self, nodes: Range<NodeId>, mut fact: impl FnMut(NodeId, &Self) -> T) {
        self.start = nodes.start.index();
        self.facts.clear();
        for id in nodes.start.until(nodes.end) {
            let fact = fact(id, self);
            self.facts.push(fact);
        }
    }

    #[inline]
    pub fn of(&self, id: NodeId) -> T {
        self.facts.get(id.index().wrapping_sub(self.start)).copied().unwrap_or_default()
    }
}

/// Walks backward: it yields the latest node that has been sent a fact, so a node has heard from all
/// its users before its turn. Nodes that are sent nothing cost nothing.
pub(crate) struct Backward<T> {
    root: Option<(NodeId, T)>,
    waiting: BTreeMap<NodeId, T>,
}

impl<T> Backward<T> {
    #[inline]
    pub fn from(root: NodeId, fact: T) -> Self {
        Self { root: Some((root, fact)), waiting: BTreeMap::new() }
    }

    /// Sends `fact` to a node before the present one, to `join` with any that it has.
    pub fn send(&mut self, to: NodeId, fact: T, join: impl FnOnce(T, T) -> T) {
        let fact = match self.waiting.remove(&to) {
            Some(earlier) => join(earlier, fact),
            None => fact,
        };
        self.waiting.insert(to, fact);
    }
}

impl<T> Iterator for Backward<T> {
    type Item = (NodeId, T);
    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.root.take().or_else(|| self.waiting.pop_last())
    }
}

impl Graph {
    /// The `roots` and what they depend on, latest first, along the edges from a node to its input in
    /// some position that `follows` accepts.
    pub fn upstream(
        &self,
        roots: impl IntoIterator<Item = NodeId>,
        mut follows: impl FnMut(NodeId, usize) -> bool,
    ) -> impl Iterator<Item = NodeId> {
        let waiting = roots.into_iter().map(|root| (root, ())).collect();
        let mut walk = Backward { root: None, waiting };
        std::iter::from_fn(move || {
            let (id, ()) = walk.next()?;
            let inputs = self.inputs(id).iter().enumerate();
            for (_, &input) in inputs.filter(|&(position, _)| follows(id, position)) {
                walk.send(input, (), |(), ()| ());
            }
            Some(id)
        })
    }
}
