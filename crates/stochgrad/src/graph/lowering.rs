//! What lowering finds out about a tape, and what it adds to it.

use std::sync::Arc;

use super::{ByNode, Cover, Key, Line, NodeId, Reach, SiteClasses, SiteId, SiteSet};

/// A tape's stochastic graph, turned into a deterministic one. Its memory outlives `reset`.
#[derive(Default)]
pub(crate) struct Lowering {
    /// The highest order of derivative that it serves.
    pub order: usize,
    pub fallbacks: Fallbacks,
    pub resolution: Resolution,
    /// Empty until a pass asks for it.
    pub credit: Credit,
    /// The sites that need the cost that is credited to them, with that cost if there is any. It
    /// broadcasts to the site's batch shape.
    pub credited: Vec<(SiteId, Option<NodeId>)>,
    pub additions: Additions,
    /// The model's jumps that got boundary terms, each with a site that it pivots on.
    pub boundaries: Vec<(NodeId, SiteId)>,
    /// The model's nodes, each with a copy that the adjoints of boundary terms run through.
    pub boundary_copies: Vec<(NodeId, NodeId)>,
    /// The nodes at which the estimate may go wrong: the first of each kind and line.
    pub doubts: Vec<(Doubt, NodeId)>,
    /// At the start, and after each pass: the end of the tape, and the number of seeds.
    pub progress: Vec<(NodeId, usize)>,
}

impl Lowering {
    pub fn restart(&mut self, order: usize) {
        self.order = order;
        self.resolution.false_edges.clear();
        self.resolution.moving_ends.clear();
        self.resolution.has_moving_jump = false;
        self.resolution.decisions.clear();
        self.resolution.reach.clear();
        self.credit.sets.clear();
        self.credit.terms.clear();
        self.credited.clear();
        self.additions.seeds.clear();
        self.additions.baselines.clear();
        self.additions.fits.clear();
        self.additions.updates.clear();
        self.additions.proposals.clear();
        self.boundaries.clear();
        self.boundary_copies.clear();
        self.doubts.clear();
        self.progress.clear();
    }
}

/// The paths that `Auto` would not take, and takes since their scores have been refused.
#[derive(Default)]
pub(crate) struct Fallbacks {
    /// Those whose slope may rest on very rare draws, as that of a mixture does.
    pub follows_erratic: bool,
    /// Those of these sites, in order, which meet a jump and whose supports move.
    pub crossing: Vec<SiteId>,
}

/// What may be wrong at a node.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Doubt {
    /// From the second order on: its input sits exactly on a kink.
    Kink,
    Pole,
    /// A pole of a function of a matrix.
    Singular,
    /// Plain backpropagation has let it through: a jump, a gate with no path, or what was read.
    Jump,
    Gate,
    Read(u32),
}

/// The gates of a tape.
#[derive(Default)]
pub(crate) struct Resolution {
    /// By site.
    pub decisions: Vec<Decision>,
    /// By node; empty if the tape holds nothing that could end a live path.
    pub reach: Vec<Reach>,
    /// The comparisons with the edges of supports that are no jumps, in order.
    pub false_edges: Vec<NodeId>,
    /// The ends of closed sites' supports that may move with a parameter.
    pub moving_ends: Vec<(SiteId, NodeId)>,
    /// Whether a parameter moves a jump that a continuous draw can cross.
    pub has_moving_jump: bool,
}

impl Resolution {
    #[inline]
    pub fn reach(&self, node: NodeId) -> Reach {
        self.reach.get(node.index()).copied().unwrap_or(Reach::NOTHING)
    }
}

/// What became of one site.
#[derive(Clone, Copy)]
pub(crate) struct Decision {
    pub open: bool,
    /// Whether the engine attaches the score term.
    pub scored: bool,
    pub reason: Reason,
    /// A node with the derivatives of a closed site's log-probability, unless nothing needs them.
    pub score: Option<NodeId>,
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
    /// It meets this jump, and its support moves.
    MovingSupport(NodeId),
    /// A gradient inside the model has followed it.
    Followed,
    /// The read with this index depends on the draw.
    Seen(u32),
    Cut(NodeId),
    Forced,
}

/// Which sites can change which terms, element by element.
#[derive(Default)]
pub(crate) struct Credit {
    pub classes: SiteClasses,
    pub sets: Vec<SiteSet>,
    /// The sites that each node depends on.
    pub of_node: ByNode<SetId>,
    /// By site: the earlier sites that its parameters depend on.
    pub parents: Vec<SetId>,
    /// The sites that the first `n` reads depend on, by `n`.
    pub seen: Vec<SetId>,
    pub terms: Vec<Term>,
    /// Where the terms are summed on their way to the sites.
    pub cover: Cover,
}

impl Credit {
    #[inline]
    pub fn set(&self, id: SetId) -> &SiteSet {
        &self.sets[id.0 as usize]
    }
}

/// A place in [`Credit::sets`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct SetId(pub u32);

impl SetId {
    pub const EMPTY: Self = Self(0);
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

/// A number, or a scalar node that depends on no site.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Factor {
    Number(f64),
    Node(NodeId),
}

/// What the passes and the estimators add.
#[derive(Default)]
pub(crate) struct Additions {
    /// The sweep from these gives the first-order estimate.
    pub seeds: Vec<Seed>,
    /// In the order of the sites.
    pub baselines: Vec<(SiteId, NodeId)>,
    pub fits: Vec<Fit>,
    pub updates: Vec<Update>,
    /// In the order of the sites.
    pub proposals: Vec<Proposal>,
}

/// Asks for `weight · (f(value) - f(draw)) · ∇theta` at each element of a site, by a few chosen reruns.
#[derive(Clone, Copy)]
pub(crate) struct Proposal {
    pub site: SiteId,
    /// All three have the site's shape, and the value is that at the gate.
    pub theta: NodeId,
    pub weight: NodeId,
    pub value: NodeId,
    pub reruns: usize,
}

/// Where a sweep starts: `node` gets the adjoint `weight`, broadcast, or else 1.
#[derive(Clone, Copy)]
pub(crate) struct Seed {
    pub node: NodeId,
    pub weight: Option<NodeId>,
    pub role: Role,
}

/// The part of the estimate that a seed stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// One of the declared costs, from which the surrogate is built too.
    Cost,
    Score(SiteId),
    /// It adds its gradient to the estimate, and nothing to the cost. It may be a site's.
    Correction(Option<SiteId>),
    /// A correction, which is the boundary term of this jump.
    Boundary(NodeId),
}

impl Seed {
    /// For the plain gradient of the sum of `node`.
    #[inline]
    pub fn cost(node: NodeId) -> Self {
        Self { node, weight: None, role: Role::Cost }
    }

    pub fn correction(
        site: impl Into<Option<SiteId>>,
        node: NodeId,
        weight: Option<NodeId>,
    ) -> Self {
        Self { node, weight, role: Role::Correction(site.into()) }
    }

    pub fn site(&self) -> Option<SiteId> {
        match self.role {
            Role::Cost | Role::Boundary(_) => None,
            Role::Score(site) => Some(site),
            Role::Correction(site) => site,
        }
    }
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

/// A surrogate, or a derivative of one.
#[derive(Clone, Copy)]
pub(crate) struct Derived {
    pub node: NodeId,
    /// The order of the lowering that it came from.
    pub order: usize,
    /// How often it has been differentiated.
    pub depth: usize,
}
