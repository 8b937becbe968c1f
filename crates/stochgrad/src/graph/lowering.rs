//! What lowering finds out about a tape, and what it adds to it.

use std::sync::Arc;

use super::{Classes, Key, Line, NodeId, SiteId, SiteSet};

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

    #[inline]
    pub fn merge(&mut self, other: &Self) {
        self.0 = std::array::from_fn(|i| self.0[i].min(other.0[i]));
    }
}

/// Why a gate is open or closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    Chosen,
    Smooth,
    NoPath,
    ShortPath,
    ErraticPath,
    Jump(NodeId),
    Seen(usize),
    Cut(NodeId),
    Forced,
}

/// What became of one site.
#[derive(Clone, Copy)]
pub(crate) struct Decision {
    pub open: bool,
    /// Whether the engine attaches the score term.
    pub scored: bool,
    pub reason: Reason,
    /// What lies downstream of the gate.
    pub reach: Reach,
    /// The log-probability of a closed site's draw, unless nothing depends on the draw.
    pub log_prob: Option<NodeId>,
}

/// The gates of a tape, for derivatives up to one order.
#[derive(Default)]
pub(crate) struct Resolution {
    pub decisions: Vec<Decision>,
    /// By node; empty if the tape holds nothing that could end a live path.
    pub reach: Vec<Reach>,
}

impl Resolution {
    pub fn reach(&self, node: NodeId) -> Reach {
        self.reach.get(node.index()).copied().unwrap_or(Reach::NOTHING)
    }
}

/// A number, or a scalar node that depends on no site.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Factor {
    Number(f64),
    Node(NodeId),
}

/// One piece of a cost: `factor` times the sum of the elements of `node`.
#[derive(Clone, Copy)]
pub(crate) struct Term {
    pub node: NodeId,
    pub factor: Factor,
    /// The index of its cost.
    pub cost: usize,
    /// The sites that it is credited to.
    pub sites: SetId,
}

/// A place in [`Credit::sets`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct SetId(pub u32);

impl SetId {
    pub const EMPTY: Self = Self(0);
}

/// Which sites can change which terms, element by element.
#[derive(Default)]
pub(crate) struct Credit {
    pub classes: Classes,
    pub sets: Vec<SiteSet>,
    /// By node: the sites that it depends on.
    pub of_node: Vec<SetId>,
    /// By site: the earlier sites that it depends on, which its baseline is credited to.
    pub parents: Vec<SetId>,
    /// The sites that the first `n` reads depend on, by `n`.
    pub seen: Vec<SetId>,
    pub terms: Vec<Term>,
}

impl Credit {
    #[inline]
    pub fn set(&self, id: SetId) -> &SiteSet {
        &self.sets[id.0 as usize]
    }
}

/// Where a sweep starts: `node` gets the adjoint `weight`, broadcast, or else 1.
#[derive(Clone, Copy)]
pub(crate) struct Seed {
    pub node: NodeId,
    pub weight: Option<NodeId>,
    /// The site whose estimator planted it; a cost has none.
    pub site: Option<SiteId>,
}

/// A loss that trains a baseline or a control variate, and is no part of the expected cost.
#[derive(Clone)]
pub(crate) struct Fit {
    pub loss: NodeId,
    /// A parameter's name, or the part of several names before a dot.
    pub network: Arc<str>,
    pub line: Line,
}

/// A moving average's next observation.
#[derive(Clone, Copy)]
pub(crate) struct Update {
    pub key: Key,
    pub decay: f64,
    pub node: NodeId,
}

/// What the estimators add to the tape.
#[derive(Default)]
pub(crate) struct Additions {
    /// Each is worth 0, and adds its gradient to the estimate.
    pub corrections: Vec<Seed>,
    pub baselines: Vec<(SiteId, NodeId)>,
    pub fits: Vec<Fit>,
    pub updates: Vec<Update>,
}

/// A tape's stochastic graph, turned into a deterministic one.
pub(crate) struct Lowering {
    pub order: usize,
    pub resolution: Resolution,
    /// Empty if no site needs it.
    pub credit: Credit,
    pub additions: Additions,
    /// The seeds of the first-order estimate: costs, score terms and corrections.
    pub seeds: Vec<Seed>,
    /// From the second order on, the ops whose inputs sit exactly on a kink: the first of each line.
    pub kinks: Vec<NodeId>,
}

/// A surrogate, or a derivative of one.
#[derive(Clone, Copy)]
pub(crate) struct Derived {
    pub node: NodeId,
    /// The order of the lowering that it came from.
    pub order: usize,
    /// How often it has been differentiated.
    pub depth: usize,
}
