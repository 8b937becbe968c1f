//! How each kind of node is put on the tape. No borrow is held while an op or a sampler computes.

use std::panic::Location;

use stochgrad_tensor::{Error, ErrorKind, Result};

use super::op::AnyOp;
use super::{Author, Core, Known, PointwiseOp, Recording, Rule, Var};
use crate::graph::{
    Axes, DomainCheck, Edge, Flags, Generator, Key, Kind, Line, NodeId, Random, Shared, Smoothness,
    Value,
};

impl Recording {
    /// Whether so many more nodes are allowed, and fit in the memory that there is.
    #[inline(always)]
    pub(super) fn has_room(&self, count: usize) -> bool {
        let (numbers, nodes) = (&self.numbers, &self.graph);
        nodes.end().index() + count <= self.limit as usize
            && numbers.capacity() - numbers.len() >= count
            && nodes.spare_capacity() >= count
    }

    /// Notes the edges of an elementwise op, and gives the flags that it takes from its inputs.
    #[inline(always)]
    pub(super) fn inherit<const N: usize>(
        &mut self,
        inputs: [NodeId; N],
        smoothness: &[Smoothness],
    ) -> Flags {
        let (mut flags, mut edges) = (Flags::NONE, 0);
        for (input, &smoothness) in inputs.into_iter().zip(smoothness) {
            flags |= self.flags(input) & (Edge::of(smoothness).inherits() | Flags::TENSOR);
            edges |= Edge::of(smoothness).bit();
        }
        self.edges |= edges & !Edge::Smooth.bit();
        flags
    }

    /// Appends a scalar node that is known to be allowed.
    #[inline(always)]
    pub(super) fn append(
        &mut self,
        kind: Kind,
        inputs: &[NodeId],
        number: f64,
        flags: Flags,
        line: Line,
    ) -> NodeId {
        self.numbers.push(number);
        self.graph.push(kind, inputs, flags, line)
    }

    /// Appends a scalar node whose flags are known.
    #[inline(always)]
    pub(super) fn push_number(
        &mut self,
        kind: Kind,
        inputs: &[NodeId],
        number: f64,
        flags: Flags,
        line: Line,
    ) -> NodeId {
        match self.end().0 < self.limit {
            true => self.append(kind, inputs, number, flags, line),
            false => self.overflow(line),
        }
    }

    /// Appends any node whose flags are known.
    pub(super) fn push_value(
        &mut self,
        kind: Kind,
        inputs: &[NodeId],
        value: Value,
        flags: Flags,
        line: Line,
    ) -> NodeId {
        let value = value.into_precision(flags.precision());
        let (number, flags) = match value.as_number() {
            Some(number) => (number, flags),
            None => (self.tensors.len() as f64, flags | Flags::TENSOR),
        };
        self.tensors.extend(flags.has(Flags::TENSOR).then_some(value));
        self.push_number(kind, inputs, number, flags, line)
    }

    /// Appends a node that takes what it can from its inputs, besides its `own` flags.
    fn push(
        &mut self,
        kind: Kind,
        inputs: &[NodeId],
        value: Result<Value>,
        own: Flags,
        line: Line,
    ) -> NodeId {
        let value = match value {
            Ok(value) => value,
            Err(error) => return self.fail(error.on_line(line)),
        };
        let (mut flags, ragged) = (own, Flags::RAGGED.when(value.as_number().is_none()));
        for (position, &input) in inputs.iter().enumerate() {
            let edge = self.edge(kind, position);
            self.edges |= edge.bit();
            flags |= self.flags(input) & (edge.inherits() | ragged);
        }
        self.push_value(kind, inputs, value, flags, line)
    }

    #[cold]
    fn overflow(&mut self, line: Line) -> NodeId {
        if self.error.is_some() {
            return NodeId::POISON;
        }
        let expected = match self.model_end() < self.end() {
            true => "fewer re-runs of the cost, of which `Score` needs none",
            false => "a model that ends, and `reset` between steps",
        };
        let message = format!(
            "the tape has more than {} nodes; expected {expected}. `Controls::node_limit` moves the limit",
            self.limit - 1
        );
        self.fail(Error::new(ErrorKind::Limit, message).on_line(line))
    }
}

impl Core {
    /// A node with no inputs.
    pub fn leaf(&self, kind: Kind, value: Value, line: Line) -> Var<'_> {
        let recording = &mut *self.recording_mut();
        let flags = recording.after_reads | Flags::LIVE.when(matches!(kind, Kind::Param(_)));
        let flags = flags | Flags::of(self.scope().precision);
        self.var(recording.push_value(kind, &[], value, flags, line))
    }

    #[track_caller]
    pub fn number(&self, x: f64) -> Var<'_> {
        let (recording, precision) = (&mut *self.recording_mut(), self.scope().precision);
        let flags = recording.after_reads | Flags::of(precision);
        self.var(recording.push_number(Kind::Constant, &[], precision.round(x), flags, self.line()))
    }

    /// An elementwise op. Scalars take a short road, since eager models spend their time here. It is
    /// compiled for each op, with that op's `smoothness` and `value` built in.
    #[inline(always)]
    pub fn pointwise<const N: usize>(
        &self,
        op: &'static PointwiseOp,
        smoothness: &[Smoothness],
        value: impl Fn([f64; N]) -> f64,
        inputs: [NodeId; N],
        caller: &'static Location<'static>,
    ) -> NodeId {
        let (mut recording, scope) = (self.recording_mut(), self.scope());
        let line = scope.line.unwrap_or(caller.into());
        let flags = recording.inherit(inputs, smoothness) | Flags::of(scope.precision);
        match op.id.get() {
            Some(&id)
                if !flags.has(Flags::TENSOR) && !line.is_foreign() && recording.has_room(1) =>
            {
                let y = scope.precision.round(value(inputs.map(|x| recording.numbers[x.index()])));
                recording.append(Kind::Pointwise(id), &inputs, y, flags, line)
            }
            _ => {
                drop(recording);
                self.pointwise_in_general(op, inputs, caller)
            }
        }
    }

    #[inline(never)]
    fn pointwise_in_general<const N: usize>(
        &self,
        op: &'static PointwiseOp,
        inputs: [NodeId; N],
        caller: &'static Location<'static>,
    ) -> NodeId {
        self.op(Rule::Pointwise(op), &inputs, self.scope().line.unwrap_or(caller.into())).id
    }

    /// Any op.
    #[inline(never)]
    pub fn op(&self, rule: Rule, inputs: &[NodeId], line: Line) -> Var<'_> {
        let (x, precision) = (self.recording().values(inputs), self.scope().precision);
        let value = self.status().and_then(|()| rule.value(&x, precision));
        let mut flags = Flags::of(precision);
        let kind = match rule {
            Rule::Pointwise(op) => Kind::Pointwise(op.id()),
            Rule::General(op) => {
                let is_tensor = value.as_ref().is_ok_and(|value| value.as_number().is_none());
                flags |= Flags::RAGGED.when(is_tensor && self.may_resize(&*op, inputs, &x));
                let is_opaque = |(position, &input): (usize, &NodeId)| {
                    self.var(input).flags().has(Flags::CONTINUOUS)
                        && op.smoothness(position) == Smoothness::Unknown
                };
                flags |= Flags::CONTINUOUS.when(inputs.iter().enumerate().any(is_opaque));
                let may_hold_numbers = || op.facts().fan.is_none() && op.facts().part.is_none();
                let captures = self.recording().after_reads != Flags::NONE
                    && matches!(op, Shared::Owned(_))
                    && may_hold_numbers();
                let recording = &mut *self.recording_mut();
                flags |= (Flags::CAPTURES | Flags::CONTINUOUS).when(captures);
                recording.ops.push((recording.graph.end(), op));
                Kind::Op(recording.ops.len() as u32 - 1)
            }
        };
        self.var(self.recording_mut().push(kind, inputs, value, flags, line))
    }

    /// Whether an op's shape may follow a draw: a shape can only jump, and only where all is mixed.
    fn may_resize(&self, op: &dyn AnyOp, inputs: &[NodeId], x: &[Value]) -> bool {
        let shapes = || x.iter().map(Value::shape).collect::<Vec<_>>();
        let jumps = |(position, &input): (usize, &NodeId)| {
            self.var(input).flags().has(Flags::RANDOM)
                && Edge::of(op.smoothness(position)) == Edge::Jump
                && op.axes(position, &shapes()) == Axes::mixed()
        };
        op.facts().can_fail && inputs.iter().enumerate().any(jumps)
    }

    /// A node that has the value of its first input.
    pub fn alias(&self, kind: Kind, inputs: &[NodeId], line: Line) -> Var<'_> {
        let (recording, flags) = (&mut *self.recording_mut(), Flags::of(self.scope().precision));
        self.var(recording.push(kind, inputs, Ok(recording.value(inputs[0])), flags, line))
    }

    pub fn random(&self, random: Random, shape: &[usize], inputs: &[NodeId]) -> Var<'_> {
        let (x, precision) = (self.recording().values(inputs), self.scope().precision);
        // A sampler must never see parameters that failed their checks.
        let value =
            self.status().and_then(|()| random.draw(self.replicate_key, shape, &x, precision));
        let (recording, key, mirrored) = (&mut *self.recording_mut(), random.key, random.mirrored);
        let kind = match random.generator {
            Generator::Normal => Kind::Noise { key, is_normal: true, mirrored },
            Generator::Uniform => Kind::Noise { key, is_normal: false, mirrored },
            Generator::Function(_) | Generator::Closure(_) => {
                recording.samplers.push(random);
                Kind::Sampler(recording.samplers.len() as u32 - 1)
            }
        };
        let flags = Flags::CONTINUOUS | Flags::of(precision);
        self.var(recording.push(kind, inputs, value, flags, self.line()))
    }

    /// Records `original` again, on other inputs.
    pub fn copy(&self, original: NodeId, inputs: &[NodeId]) -> Var<'_> {
        let shape = self.var(original).dims();
        let value = self.status().and_then(|()| self.recompute(original, inputs, &shape));
        let recording = &mut *self.recording_mut();
        let (kind, line) = (recording.kind(original), recording.line(original));
        let flags = recording.flags(original) & (Flags::DOUBLE | Flags::RANDOM);
        self.var(recording.push(kind, inputs, value, flags, line))
    }

    /// The value that a node takes on other inputs, or in another replicate. Noise gets this `shape`.
    pub fn recompute(&self, id: NodeId, inputs: &[NodeId], shape: &[usize]) -> Result<Value> {
        let recording = self.recording();
        let (rule, random, x) =
            (recording.rule(id), recording.random(id), recording.values(inputs));
        let precision = recording.flags(id).precision();
        drop(recording);
        match (rule, random, x.first()) {
            (Some(rule), ..) => rule.value(&x, precision),
            (_, Some(random), _) => random.draw(self.replicate_key, shape, &x, precision),
            (.., Some(first)) => Ok(first.clone()),
            _ => Ok(self.var(id).stored()),
        }
    }

    /// Gives a node another value, for a replay. A scalar must stay a scalar.
    pub fn overwrite(&mut self, id: NodeId, value: Value) {
        let recording = &mut *self.recording_mut();
        let (flags, number) = (recording.flags(id), &mut recording.numbers[id.index()]);
        let value = value.into_precision(flags.precision());
        match flags.has(Flags::TENSOR) {
            true => recording.tensors[*number as usize] = value,
            false => *number = value.get(0),
        }
    }

    /// Readies a tape that may have failed for a replay of the replicate with this key.
    pub fn rewind(&mut self, replicate: Key) {
        self.replicate_key = replicate;
        self.recording_mut().error = None;
        self.set_controls(self.controls.clone());
    }

    /// Has lowering look at a node of the model's own that divides, or takes a power.
    #[inline]
    pub fn note_pole(&self, node: NodeId) {
        let (recording, is_own) =
            (&mut *self.recording_mut(), self.scope().author == Author::Model);
        let flags = recording.flags(node);
        if is_own && flags.has(Flags::CONTINUOUS) && flags.has(Flags::LIVE) {
            recording.model.poles.push(node);
        }
    }

    /// Notes a `log_prob` that drops to `-inf` where its first input says that it is outside its support.
    pub fn note_edge(&self, log_prob: NodeId) {
        self.recording_mut().model.edges.extend(Some(log_prob).filter(|&id| id != NodeId::POISON));
    }

    /// Keeps what is known of a node's values.
    pub fn note_range(&self, node: NodeId, known: Known) {
        let ranges = &mut self.recording_mut().ranges;
        ranges.resize(ranges.len().max(node.index() + 1), None);
        ranges[node.index()] = Some(known);
    }

    /// Fails the tape unless the node lies in the domain.
    pub fn check(&self, check: DomainCheck) {
        let recording = &mut *self.recording_mut();
        match check.run(&recording.value(check.node)) {
            Err(error) => _ = recording.fail(error),
            Ok(()) if recording.kind(check.node) == Kind::Constant => {}
            Ok(()) => recording.model.checks.push((check, recording.graph.end())),
        }
    }
}
