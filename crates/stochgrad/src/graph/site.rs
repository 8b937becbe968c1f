//! What a model declares beside its nodes: sites, costs and reads.

use std::num::NonZeroU32;
use std::sync::Arc;

use super::{Key, Line, NameId, NodeId};

/// A site's place in the order of drawing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct SiteId(NonZeroU32);

impl SiteId {
    #[inline]
    pub fn new(index: usize) -> Self {
        Self(NonZeroU32::MIN.saturating_add(index as u32))
    }

    #[inline]
    pub fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

/// One `sample` call, where `Law` and `Estimator` are the handles of its two rules.
#[derive(Clone)]
pub(crate) struct Site<Law, Estimator> {
    pub name: NameId,
    pub occurrence: u32,
    pub key: Key,
    pub line: Line,
    pub law: Law,
    pub estimator: Estimator,
    pub gate: NodeId,
    /// What the user holds: the gate, or a fixed function of it such as `exp`.
    pub draw: NodeId,
    pub batch_rank: usize,
    /// To which order the path beneath the gate gives right derivatives; 0 if there is no path.
    pub path_order: usize,
    pub reads_before: usize,
    pub baseline: Option<Box<Baseline>>,
    /// For an estimator's own draw, whether its gate is open. Lowering decides all the others.
    pub auxiliary: Option<bool>,
    /// For a fixed draw, to which order the path through it is known.
    pub fixed: Option<usize>,
    pub total_credit: bool,
    pub forced: bool,
}

#[derive(Clone)]
pub(crate) struct Baseline {
    pub node: NodeId,
    pub line: Line,
    pub reads_before: usize,
    /// The name of the network to fit to the credited cost, if any.
    pub network: Option<Arc<str>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Cost {
    pub node: NodeId,
    pub line: Line,
    pub reads_before: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct Read {
    pub node: NodeId,
    pub line: Line,
}
