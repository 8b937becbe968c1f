//! What a model declares beside its nodes: parameters, sites, costs, reads and checks.

use std::panic::Location;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Chosen, Family, PathOrder, ScalarForm};
use crate::graph::{DomainCheck, Key, Line, NameId, Names, NodeId, SiteId};

/// Each list is in the order of the tape.
#[derive(Default)]
pub(crate) struct Model {
    pub names: Names,
    pub params: Vec<(NameId, NodeId)>,
    pub sites: Vec<SiteRecord>,
    /// Whether a site may have a control, a baseline, or an estimator that is not plain.
    pub has_extras: bool,
    pub baselines: FxHashMap<SiteId, GivenBaseline>,
    pub costs: Vec<Cost>,
    pub reads: Vec<Read>,
    /// What the rules of ops, distributions and estimators have read.
    pub rule_reads: Vec<Read>,
    /// The ops that may meet a pole, and the `log_prob`s that may meet an edge of their support.
    pub poles: Vec<NodeId>,
    pub edges: Vec<NodeId>,
    /// Each with the tape's end when it ran. `Recording::checks` adds those of the scalar sites.
    pub(super) checks: Vec<(DomainCheck, NodeId)>,
}

impl Model {
    pub(super) fn lengths(&self) -> [usize; 8] {
        [
            self.params.len(),
            self.sites.len(),
            self.costs.len(),
            self.reads.len(),
            self.rule_reads.len(),
            self.poles.len(),
            self.edges.len(),
            self.checks.len(),
        ]
    }

    pub(super) fn truncate(&mut self, lengths: [usize; 8]) {
        let [params, sites, costs, reads, rule_reads, poles, edges, checks] = lengths;
        self.poles.truncate(poles);
        self.edges.truncate(edges);
        self.params.drain(params..).for_each(|(name, _)| self.names[name].param = None);
        self.sites[sites..].iter().for_each(|site| self.names[site.name].draws -= 1);
        self.sites.truncate(sites);
        self.costs.truncate(costs);
        self.reads.truncate(reads);
        self.rule_reads.truncate(rule_reads);
        self.checks.truncate(checks);
    }

    pub fn named_params(&self) -> impl Iterator<Item = (&Arc<str>, NodeId)> {
        self.params.iter().map(|&(name, node)| (&self.names[name].text, node))
    }

    pub fn site_name(&self, site: SiteId) -> &Arc<str> {
        &self.names[self.sites[site.index()].name].text
    }

    /// The key of a site's noise, and of its moving average.
    #[inline]
    pub fn site_key(&self, site: SiteId) -> Key {
        let site = &self.sites[site.index()];
        self.names[site.name].key.child(site.occurrence.into())
    }

    /// The site of the model's own whose draw is this node.
    pub fn site_of_draw(&self, node: NodeId) -> Option<SiteId> {
        let started = self.sites.partition_point(|site| site.start <= node);
        // A relaxed draw comes after its estimator's own, which start later.
        let is_found = |site: &SiteRecord| site.draw == node || site.auxiliary.is_none();
        let place = self.sites[..started].iter().rposition(is_found)?;
        (self.sites[place].draw == node).then_some(SiteId(place as u32))
    }
}

/// One `sample` call.
#[derive(Clone)]
pub(crate) struct SiteRecord {
    pub name: NameId,
    /// How many draws of this name came before.
    pub occurrence: u32,
    pub line: Line,
    pub family: Family,
    pub estimator: Chosen,
    /// The first node of its draw.
    pub start: NodeId,
    pub gate: NodeId,
    /// What the user holds: the gate, or a fixed function of it such as `exp`.
    pub draw: NodeId,
    pub reads_before: u32,
    pub batch_rank: u8,
    /// How far the path beneath the gate gives right derivatives.
    pub path: PathOrder,
    /// For a draw that a control has fixed, how far the path through that value does.
    pub fixed: Option<PathOrder>,
    /// For an estimator's own draw, whether its gate is open. Lowering decides all the others.
    pub auxiliary: Option<bool>,
    pub total_credit: bool,
    pub forced: bool,
    pub has_baseline: bool,
    pub inner: Inner,
    /// If it was drawn by this form: with the line that the checks of its parameters blame.
    pub scalar: Option<(&'static ScalarForm, &'static Location<'static>)>,
}

/// What a gradient inside the model has done at a site. The expected cost then depends on that.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Inner {
    None,
    /// It held the draw still.
    Held,
    /// It followed the path, and so holds the noise beneath the gate, which must stay open.
    Followed,
}

impl SiteRecord {
    /// A site that has no nodes yet.
    #[inline(always)]
    pub(super) fn new(
        (name, occurrence): (NameId, u32),
        family: Family,
        estimator: Chosen,
        line: Line,
        start: NodeId,
        reads_before: u32,
    ) -> Self {
        Self {
            name,
            occurrence,
            line,
            family,
            estimator,
            start,
            gate: NodeId::POISON,
            draw: NodeId::POISON,
            reads_before,
            batch_rank: 0,
            path: PathOrder::None,
            fixed: None,
            auxiliary: None,
            total_credit: false,
            forced: false,
            has_baseline: false,
            inner: Inner::None,
            scalar: None,
        }
    }

    /// Whether lowering has more to do for it than to attach a plain score term.
    #[inline]
    pub fn has_extras(&self) -> bool {
        !self.estimator.is_plain || self.has_baseline
    }
}

/// What `Tape::baseline` or `Tape::learned_baseline` attached to a site.
#[derive(Clone)]
pub(crate) struct GivenBaseline {
    pub node: NodeId,
    pub line: Line,
    pub reads_before: u32,
    /// The name of the network to fit to the credited cost, if any.
    pub network: Option<Arc<str>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Cost {
    pub node: NodeId,
    pub line: Line,
    pub reads_before: u32,
}

#[derive(Clone, Copy)]
pub(crate) struct Read {
    pub node: NodeId,
    pub line: Line,
}
