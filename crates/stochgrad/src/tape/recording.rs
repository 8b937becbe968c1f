//! Everything that one replicate has put on a tape. Other folders can only look at it.

use std::ops::{Deref, Index};

use smallvec::SmallVec;
use stochgrad_tensor::{Error, ErrorKind, Result};

use super::model::Model;
use super::op::AnyOp;
use super::{Known, PathOrder, Rule, SiteRecord};
use crate::graph::{
    Alias, Axes, Derived, DomainCheck, Edge, Flags, Generator, Graph, GraphLengths, Kind, Line,
    NodeId, Random, Shared, SiteId, Smoothness, Value,
};

/// It derefs to its [`Graph`].
#[derive(Default)]
pub(crate) struct Recording {
    pub(super) graph: Graph,
    /// By node: a scalar's value, or a tensor's place among the `tensors`.
    pub(super) numbers: Vec<f64>,
    pub(super) tensors: Vec<Value>,
    /// The rules that nodes point to, each op with the first node that uses it.
    pub(super) ops: Vec<(NodeId, Shared<dyn AnyOp>)>,
    pub(super) samplers: Vec<Random>,
    pub(super) model: Model,
    /// The surrogates and their derivatives, in the order of the tape.
    pub(super) derived: Vec<Derived>,
    /// By node, as far as anything has asked: where its values lie.
    pub(super) ranges: Vec<Option<Known>>,
    /// The kinds of edge that occur, so that lowering can skip what cannot apply.
    pub(super) edges: u8,
    /// `CONTINUOUS` once a read has depended on a continuous site: any later constant may hold it.
    pub(super) after_reads: Flags,
    pub(super) phase: Phase,
    pub(super) error: Option<Error>,
    /// The error of the first NaN in a `log_prob`, which may yet be masked.
    pub(super) deferred: Option<Error>,
    /// No node gets this id or a later one. It is 0 once there is an error, so one test serves both.
    pub(super) limit: u32,
}

#[derive(Clone, Copy, Default)]
pub(super) enum Phase {
    /// The model is running.
    #[default]
    Open,
    /// A gradient was asked for at `line`, and the nodes from `end` on are not the model's.
    Sealed { line: Line, end: NodeId },
}

/// A state of a recording, to which it can go back.
#[derive(Clone, Copy, Default)]
pub(super) struct Snapshot {
    graph: GraphLengths,
    lists: [usize; 4],
    model: [usize; 8],
    edges: u8,
    after_reads: Flags,
}

impl Recording {
    pub(super) fn snapshot(&self) -> Snapshot {
        Snapshot {
            graph: self.graph.lengths(),
            lists: [self.tensors.len(), self.ops.len(), self.samplers.len(), self.derived.len()],
            model: self.model.lengths(),
            edges: self.edges,
            after_reads: self.after_reads,
        }
    }

    /// Forgets all that was recorded since the snapshot, and keeps the memory. An error stays.
    #[inline]
    pub(super) fn restore(&mut self, snapshot: Snapshot) {
        let [tensors, ops, samplers, derived] = snapshot.lists;
        self.graph.truncate(snapshot.graph);
        self.numbers.truncate(self.graph.end().index());
        self.ranges.truncate(self.graph.end().index());
        self.tensors.truncate(tensors);
        self.ops.truncate(ops);
        self.samplers.truncate(samplers);
        self.derived.truncate(derived);
        self.model.truncate(snapshot.model);
        (self.edges, self.after_reads) = (snapshot.edges, snapshot.after_reads);
    }

    /// Makes `error` the tape's, unless it has one.
    #[cold]
    pub(super) fn fail(&mut self, error: Error) -> NodeId {
        self.error.get_or_insert(error);
        self.limit = 0;
        NodeId::POISON
    }

    #[inline]
    pub fn status(&self) -> Result<()> {
        self.error.as_ref().map_or(Ok(()), |error| Err(error.clone()))
    }

    /// Whether the tape holds missing data that no check has refused.
    pub fn has_missing(&self) -> bool {
        self.deferred.is_some()
    }

    /// The error of the missing data, if some of these numbers, which are to leave the tape, are NaN.
    #[inline]
    pub fn expect_masked(&self, mut numbers: impl Iterator<Item = f64>) -> Result<()> {
        self.deferred
            .as_ref()
            .filter(|_| numbers.any(f64::is_nan))
            .map_or(Ok(()), |error| Err(error.clone()))
    }

    /// Refuses `what` on a tape that has failed or is sealed.
    #[inline]
    pub fn expect_open(&self, what: &str, line: Line) -> Result<()> {
        self.status()?;
        let Phase::Sealed { line: sealed, .. } = self.phase else { return Ok(()) };
        let message = format!(
            "{what} after the gradient was asked for at {sealed}, which sealed the tape; expected it \
             before that, or `reset` to start the next step. A surrogate is only for \
             differentiating, and cannot be part of a cost"
        );
        Err(Error::new(ErrorKind::Usage, message).on_line(line))
    }

    /// Where the model's own nodes end, and those of lowering begin.
    #[inline]
    pub fn model_end(&self) -> NodeId {
        match self.phase {
            Phase::Open => self.end(),
            Phase::Sealed { end, .. } => end,
        }
    }

    #[inline]
    pub fn model(&self) -> &Model {
        &self.model
    }

    pub fn known_range(&self, id: NodeId) -> Option<Known> {
        *self.ranges.get(id.index())?
    }

    pub fn derived(&self) -> &[Derived] {
        &self.derived
    }

    #[inline]
    pub fn has_edge(&self, edge: Edge) -> bool {
        self.edges & edge.bit() != 0
    }

    /// The values of the scalar nodes, by node.
    #[inline]
    pub fn numbers(&self) -> &[f64] {
        &self.numbers
    }

    /// The value of a node, if it has no axes.
    #[inline(always)]
    pub fn number(&self, id: NodeId) -> Option<f64> {
        (!self.flags(id).has(Flags::TENSOR)).then(|| self.numbers[id.index()])
    }

    /// The value of a node, if it is a scalar constant.
    pub fn literal(&self, id: NodeId) -> Option<f64> {
        self.number(id).filter(|_| self.kind(id) == Kind::Constant)
    }

    #[inline]
    fn tensor(&self, id: NodeId) -> Option<&Value> {
        self.flags(id).has(Flags::TENSOR).then(|| &self.tensors[self.numbers[id.index()] as usize])
    }

    #[inline]
    pub fn value(&self, id: NodeId) -> Value {
        self.tensor(id).map_or_else(|| Value::scalar(self.numbers[id.index()]), Value::clone)
    }

    pub fn values(&self, ids: &[NodeId]) -> SmallVec<[Value; 5]> {
        let mut values = SmallVec::new();
        ids.iter().for_each(|&id| values.push(self.value(id)));
        values
    }

    #[inline]
    pub fn shape(&self, id: NodeId) -> &[usize] {
        self.tensor(id).map_or(&[], Value::shape)
    }

    #[inline(always)]
    pub fn batch_shape(&self, site: SiteId) -> &[usize] {
        match self[site].batch_rank {
            0 => &[],
            rank => &self.shape(self[site].gate)[..rank.into()],
        }
    }

    /// The rule of a node that is an op.
    pub fn rule(&self, id: NodeId) -> Option<Rule> {
        match self.kind(id) {
            Kind::Pointwise(op) => Some(Rule::Pointwise(op.get())),
            Kind::Op(op) => Some(Rule::General(self.ops[op as usize].1.clone())),
            _ => None,
        }
    }

    /// The nodes whose ops are not elementwise, without their copies.
    pub fn general_ops(&self) -> impl Iterator<Item = NodeId> {
        self.ops.iter().map(|&(node, _)| node)
    }

    /// What a node draws, if it is noise.
    pub fn random(&self, id: NodeId) -> Option<Random> {
        match self.kind(id) {
            Kind::Noise { key, is_normal, mirrored } => {
                let generator = if is_normal { Generator::Normal } else { Generator::Uniform };
                Some(Random { generator, key, mirrored })
            }
            Kind::Sampler(sampler) => Some(self.samplers[sampler as usize].clone()),
            _ => None,
        }
    }

    /// How a node of this kind hangs on its `input`. A gate counts as open if it has a path.
    pub fn edge(&self, kind: Kind, input: usize) -> Edge {
        match kind {
            Kind::Pointwise(op) => Edge::of(op.get().smoothness[input]),
            Kind::Op(op) => Edge::of(self.ops[op as usize].1.smoothness(input)),
            Kind::Shortcut(_) | Kind::Alias(Alias::Identity) => Edge::Smooth,
            Kind::Alias(Alias::Stop) => Edge::Stop,
            Kind::Alias(Alias::Through) if input == 1 => Edge::Smooth,
            Kind::Sample(site) if input == 0 && self[site].path != PathOrder::None => Edge::Smooth,
            _ => Edge::Held,
        }
    }

    /// Each input of a node, with the edge to it.
    #[inline(always)]
    pub fn edges(&self, id: NodeId) -> impl Iterator<Item = (NodeId, Edge)> {
        let (kind, inputs) = (self.kind(id), self.inputs(id).iter().enumerate());
        let pointwise = if let Kind::Pointwise(op) = kind { op.get().smoothness } else { &[] };
        inputs.map(move |(position, &input)| match pointwise.get(position) {
            Some(&smoothness) => (input, Edge::of(smoothness)),
            None => (input, self.edge(kind, position)),
        })
    }

    /// Where a node sends each axis of one input. `shapes` keeps those of all its inputs, for the next call.
    pub fn axis_targets<'r>(
        &'r self,
        id: NodeId,
        position: usize,
        shapes: &mut Vec<&'r [usize]>,
    ) -> impl Fn(usize) -> Option<usize> + use<'r> {
        if shapes.is_empty() {
            shapes.extend(self.inputs(id).iter().map(|&input| self.shape(input)));
        }
        let (mut from, mut to) = (shapes[position], self.shape(id));
        if let Kind::Sample(site) = self.kind(id) {
            from =
                &from[..from.len().saturating_sub(self[site].family.event_rank_of(position - 1))];
            to = self.batch_shape(site);
        }
        let axes = self.rule(id).map_or(Axes::elementwise(), |rule| rule.axes(position, shapes));
        move |axis| axes.target(axis, from, to)
    }

    /// Whether nothing is known of how a node moves with this input.
    pub fn is_black_box(&self, id: NodeId, input: usize) -> bool {
        let is_unknown = |op: u32| self.ops[op as usize].1.smoothness(input) == Smoothness::Unknown;
        matches!(self.kind(id), Kind::Op(op) if is_unknown(op))
    }

    /// Every check of a node that can change, each with the first node that it must run before.
    pub fn checks(&self) -> Vec<(DomainCheck, NodeId)> {
        let mut checks = self.model.checks.clone();
        for site in &self.model.sites {
            let Some((form, made)) = site.scalar else { continue };
            let line = if site.line.is_foreign() { site.line } else { made.into() };
            for (parameter, &node) in form.parameters.iter().zip(&self.inputs(site.gate)[1..]) {
                let check = DomainCheck::of(node, site.family.rule.name(), parameter, line);
                checks.extend((self.kind(node) != Kind::Constant).then_some((check, site.start)));
            }
        }
        checks.sort_by_key(|&(_, before)| before);
        checks
    }

    /// A node's name in errors and diagrams.
    pub fn describe(&self, id: NodeId) -> String {
        let names = &self.model.names;
        match self.kind(id) {
            Kind::Constant => "a constant".into(),
            Kind::Param(name) => format!("parameter `{}`", names[name].text),
            Kind::Input(name) => format!("input `{}`", names[name].text),
            Kind::Average(_) => "a moving average".into(),
            Kind::Noise { .. } | Kind::Sampler(_) => "noise".into(),
            Kind::Pointwise(op) | Kind::Shortcut(op) => format!("`{}`", op.get().name),
            Kind::Op(op) => format!("`{}`", self.ops[op as usize].1.name()),
            Kind::Alias(Alias::Stop | Alias::Hold) => "`stop_gradient`".into(),
            Kind::Alias(_) => self.describe(self.inputs(id)[0]),
            Kind::Sample(site) => format!("site `{}`", self.model.site_name(site)),
        }
    }
}

impl Deref for Recording {
    type Target = Graph;
    #[inline(always)]
    fn deref(&self) -> &Graph {
        &self.graph
    }
}

impl Index<SiteId> for Recording {
    type Output = SiteRecord;
    #[inline]
    fn index(&self, id: SiteId) -> &SiteRecord {
        &self.model.sites[id.index()]
    }
}
