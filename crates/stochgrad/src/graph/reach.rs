//! What lies downstream of a node.

use std::fmt;

use super::NodeId;

/// Something that may lie downstream of a node. Each is witnessed by the earliest such thing.
#[derive(Clone, Copy)]
pub(crate) enum Mark {
    /// A cost depends on the node.
    Cost,
    /// A read depends on the node. The witness is the read's index.
    Seen,
    /// A live path leads to a read. The witness is the read's index.
    Read,
    /// A live path leads to a jump.
    Jump,
    /// A live path leads to a jump that depends on a continuous site, to a black box, or to the edge
    /// of a closed site's support, whose witness is that site's gate.
    RandomJump,
    /// A live path leads to a `stop_gradient` that a cost or a read depends on.
    Cut,
    /// A live path leads to a `stop_gradient` that a cost depends on.
    CutCost,
    /// A live path leads to a closed gate.
    Closed,
}

/// The marks of one node.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Reach([u32; 8]);

impl Reach {
    const ABSENT: u32 = u32::MAX;
    pub const NOTHING: Self = Self([Self::ABSENT; 8]);

    #[inline]
    pub fn get(&self, mark: Mark) -> Option<u32> {
        Some(self.0[mark as usize]).filter(|&witness| witness != Self::ABSENT)
    }

    #[inline]
    pub fn node(&self, mark: Mark) -> Option<NodeId> {
        self.get(mark).map(NodeId)
    }

    /// Whether a cost or a read depends on the node. Nothing else counts.
    #[inline]
    pub fn matters(&self) -> bool {
        self.0[Mark::Cost as usize] & self.0[Mark::Seen as usize] != Self::ABSENT
    }

    #[inline]
    pub fn add(&mut self, mark: Mark, witness: u32) {
        self.0[mark as usize] = self.0[mark as usize].min(witness);
    }

    #[inline]
    #[must_use]
    pub fn with(mut self, mark: Mark, witness: u32) -> Self {
        self.add(mark, witness);
        self
    }

    #[inline]
    #[must_use]
    pub fn without(mut self, mark: Mark) -> Self {
        self.0[mark as usize] = Self::ABSENT;
        self
    }

    /// What is left where a live path ends.
    #[inline]
    #[must_use]
    pub fn dependence(mut self) -> Self {
        self.0[Mark::Read as usize..].fill(Self::ABSENT);
        self
    }

    /// Merges the [`dependence`](Self::dependence) of `other`.
    #[inline]
    pub fn merge_dependence(&mut self, other: &Self) {
        [Mark::Cost, Mark::Seen]
            .into_iter()
            .for_each(|mark| self.add(mark, other.0[mark as usize]));
    }

    #[inline]
    pub fn merge(&mut self, other: &Self) {
        self.0 = std::array::from_fn(|i| self.0[i].min(other.0[i]));
    }
}

impl fmt::Display for Reach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ends = [(Mark::Cost, "a cost"), (Mark::Seen, "a read")];
        let ends =
            ends.iter().filter_map(|&(mark, words)| self.get(mark).map(|_| words.to_owned()));
        let stops =
            [(Mark::Jump, "the jump"), (Mark::Cut, "the cut"), (Mark::Closed, "the closed gate")];
        let stops =
            stops.iter().filter_map(|&(mark, words)| Some(format!("{words} {}", self.node(mark)?)));
        f.write_str(&ends.chain(stops).collect::<Vec<_>>().join(", "))
    }
}
