//! The tape without its width in the type: where every node is recorded.

use std::array::from_fn;
use std::cell::{Cell, Ref, RefCell, RefMut};
use std::panic::Location;

use smallvec::SmallVec;
use stochgrad_tensor::{Error, ErrorKind, Result};

use super::{Controls, Kind, MOST_INPUTS, Node, Params, Recording, Rule, Shared, Table, Var};
use crate::graph::{Averages, Check, Edge, Flags, Key, Line, NodeId, Random, SiteId, Value};

/// How nodes are recorded while the engine runs a rule for the user.
#[derive(Clone, Copy)]
pub(crate) struct Scope {
    /// The user's line, which stands in for the lines of the rule.
    pub line: Option<Line>,
    /// Whether ops compute in `f64`.
    pub wide: bool,
    /// Whether `stop_gradient` is part of an estimator, rather than a cut by the user.
    pub internal: bool,
}

pub(crate) struct Core {
    recording: RefCell<Recording>,
    scope: Cell<Scope>,
    pub wide: bool,
    pub seed: u64,
    pub replicate: u64,
    pub replicate_key: Key,
    /// The values that override `param`'s, in whichever of the two is the tape's width.
    pub params: (Params<f32>, Params<f64>),
    pub controls: Controls,
    pub averages: Averages,
}

impl Core {
    pub fn new(seed: u64, wide: bool) -> Self {
        let mut core = Self {
            recording: RefCell::default(),
            scope: Cell::new(Scope { line: None, wide, internal: false }),
            wide,
            seed,
            replicate: 0,
            replicate_key: Key::default(),
            params: Default::default(),
            controls: Controls::new(),
            averages: Averages::default(),
        };
        core.restart(0);
        core
    }

    pub fn restart(&mut self, replicate: u64) {
        let recording = self.recording.get_mut();
        // Only now do moving averages learn of this replicate, so none has seen its own draw.
        if let (Some(lowering), None) = (recording.lowerings.first(), &recording.error) {
            for update in &lowering.additions.updates {
                self.averages.update(update.key, update.decay, recording[update.node].value.get(0));
            }
        }
        recording.clear();
        self.scope.set(Scope { line: None, wide: self.wide, internal: false });
        self.replicate = replicate;
        self.replicate_key = Key::of_seed(self.seed).child(replicate);
    }

    #[inline]
    pub fn recording(&self) -> Ref<'_, Recording> {
        self.recording.borrow()
    }

    #[inline]
    pub fn recording_mut(&self) -> RefMut<'_, Recording> {
        self.recording.borrow_mut()
    }

    #[inline]
    pub fn var(&self, id: NodeId) -> Var<'_> {
        Var::new(self, id)
    }

    #[inline]
    pub fn scope(&self) -> Scope {
        self.scope.get()
    }

    #[inline]
    pub fn within<R>(&self, scope: Scope, body: impl FnOnce() -> R) -> R {
        let outer = self.scope.replace(scope);
        let result = body();
        self.scope.set(outer);
        result
    }

    /// Runs a rule of the engine's own on behalf of the user's `line`.
    #[inline]
    pub fn internally<R>(&self, line: Line, body: impl FnOnce() -> R) -> R {
        self.within(Scope { line: Some(line), wide: self.wide, internal: true }, body)
    }

    /// The user's line.
    #[inline]
    #[track_caller]
    pub fn line(&self) -> Line {
        self.scope.get().line.unwrap_or(Location::caller())
    }

    #[inline]
    pub fn status(&self) -> Result<()> {
        self.recording().status()
    }

    /// Makes `error` the tape's, unless it has one.
    #[cold]
    pub fn fail(&self, error: Error) -> Var<'_> {
        self.recording_mut().error.get_or_insert(error);
        self.var(NodeId::POISON)
    }

    #[cold]
    #[track_caller]
    pub fn refuse(&self, kind: ErrorKind, message: impl Into<String>) -> Var<'_> {
        self.fail(Error::new(kind, message).at(self.line()))
    }

    /// Refuses `what` on a sealed tape.
    #[inline]
    pub fn expect_unsealed(&self, what: &str, line: Line) -> Result<()> {
        let recording = self.recording();
        recording.status()?;
        recording.sealed.map_or(Ok(()), |(sealed, _)| Err(too_late(what, sealed).at(line)))
    }

    /// A node with no inputs.
    #[inline]
    pub fn leaf(&self, kind: Kind, value: Value, line: Line) -> Var<'_> {
        let recording = &mut *self.recording_mut();
        let flags = match kind {
            Kind::Param(_) => Flags::LIVE,
            _ => recording.after_reads,
        };
        let wide = self.scope.get().wide;
        self.push(
            recording,
            kind,
            &[],
            Ok(value.into_width(wide)),
            flags | Flags::WIDE.when(wide),
            line,
        )
    }

    #[track_caller]
    pub fn number(&self, x: f64) -> Var<'_> {
        let (recording, wide) = (&mut *self.recording_mut(), self.scope.get().wide);
        let heritage = Heritage::of(recording.after_reads | Flags::WIDE.when(wide));
        self.push_with(recording, listed(&[]), heritage, self.line(), || {
            (Kind::Constant, Value::number(x, wide))
        })
    }

    /// An elementwise op. Scalars take a short road, since eager models spend their time here.
    #[inline(never)]
    pub fn pointwise<const N: usize>(
        &self,
        table: &'static Table,
        inputs: [NodeId; N],
        line: Line,
    ) -> Var<'_> {
        let (mut recording, mut numbers) = (self.recording_mut(), [0.0; MOST_INPUTS]);
        let (mut heritage, wide) = (Heritage::default(), self.scope.get().wide);
        for (position, input) in inputs.into_iter().enumerate() {
            let Some(x) = recording[input].value.as_number() else {
                drop(recording);
                return self.op(Rule::Pointwise(table), &inputs, line);
            };
            numbers[position] = x;
            heritage.add(&recording[input], table.smoothness[position].into());
        }
        let y = (table.number)(&numbers);
        heritage.flags |= Flags::WIDE.when(wide);
        let contents = || (Kind::Op(Rule::Pointwise(table)), Value::number(y, wide));
        self.push_with(&mut recording, listed(&inputs), heritage, line, contents)
    }

    /// Any other op.
    pub fn op(&self, rule: Rule, inputs: &[NodeId], line: Line) -> Var<'_> {
        let wide = self.scope.get().wide;
        let recording = &mut *self.recording_mut();
        let value = recording.status().and_then(|()| rule.value(&values(recording, inputs), wide));
        let captures =
            matches!(rule, Rule::General(Shared::Owned(_))) && recording.after_reads != Flags::NONE;
        let flags = Flags::WIDE.when(wide) | (Flags::CAPTURES | Flags::CONTINUOUS).when(captures);
        self.push(recording, Kind::Op(rule), inputs, value, flags, line)
    }

    /// A node that has the value of its first input.
    pub fn pass(&self, kind: Kind, inputs: &[NodeId], line: Line) -> Var<'_> {
        let wide = self.scope.get().wide;
        let recording = &mut *self.recording_mut();
        let value = recording[inputs[0]].value.clone().into_width(wide);
        self.push(recording, kind, inputs, Ok(value), Flags::WIDE.when(wide), line)
    }

    /// The gate of `site`, over its `draw`.
    #[inline]
    pub fn gate(
        &self,
        site: SiteId,
        draw: NodeId,
        parameters: &[Var<'_>],
        is_continuous: bool,
    ) -> Var<'_> {
        let (recording, wide) = (&mut *self.recording_mut(), self.scope.get().wide);
        let mut heritage = Heritage::default();
        heritage.add(&recording[draw], recording.edge(&Kind::Sample(site), 0));
        // The noise beneath a discrete draw is continuous, but nothing downstream can tell.
        heritage.flags = (heritage.flags & Flags::LIVE) | Flags::CONTINUOUS.when(is_continuous);
        heritage.flags |= recording.after_reads | Flags::WIDE.when(wide);
        parameters.iter().for_each(|parameter| heritage.add(&recording[parameter.id], Edge::Held));
        heritage.last_site = heritage.last_site.max(Some(site));
        let (line, value) = (self.line(), &recording[draw].value);
        let input = |i: usize| i.checked_sub(1).map_or(draw, |i| parameters[i].id);
        let inputs = (1 + parameters.len(), input);
        if let Some(x) = value.as_number() {
            self.push_with(recording, inputs, heritage, line, || {
                (Kind::Sample(site), Value::number(x, wide))
            })
        } else {
            let value = value.clone().into_width(wide);
            self.push_with(recording, inputs, heritage, line, || (Kind::Sample(site), value))
        }
    }

    #[inline(always)]
    pub fn random(
        &self,
        random: Random,
        shape: &[usize],
        inputs: &[NodeId],
        line: Line,
    ) -> Var<'_> {
        if !shape.is_empty() || !inputs.is_empty() {
            return self.random_tensor(random, shape, inputs, line);
        }
        let wide = self.scope.get().wide;
        let mut rng = self.replicate_key.join(random.key).stream(0, random.mirrored);
        let x = random.number(&mut rng, &[], wide);
        let heritage = Heritage::of(Flags::CONTINUOUS | Flags::WIDE.when(wide));
        let contents = || (Kind::Random(random), Value::number(x, wide));
        self.push_with(&mut self.recording_mut(), listed(&[]), heritage, line, contents)
    }

    fn random_tensor(
        &self,
        random: Random,
        shape: &[usize],
        inputs: &[NodeId],
        line: Line,
    ) -> Var<'_> {
        let wide = self.scope.get().wide;
        let recording = &mut *self.recording_mut();
        // A sampler must never see parameters that failed their checks.
        let value = recording.status().and_then(|()| {
            random.draw(self.replicate_key, shape, &values(recording, inputs), wide)
        });
        let flags = Flags::CONTINUOUS | Flags::WIDE.when(wide);
        self.push(recording, Kind::Random(random), inputs, value, flags, line)
    }

    /// Records `original` again, on other inputs.
    pub fn copy(&self, original: NodeId, inputs: &[NodeId]) -> Var<'_> {
        let recording = &mut *self.recording_mut();
        let node = &recording[original];
        let value = recording
            .status()
            .and_then(|()| node.recompute(&values(recording, inputs), self.replicate_key));
        let (kind, flags, line) = (node.kind.clone(), node.flags & Flags::WIDE, node.line);
        self.push(recording, kind, inputs, value, flags, line)
    }

    /// Fails the tape unless the node lies in the domain.
    #[inline(always)]
    pub fn check(&self, check: Check) {
        let recording = &mut *self.recording_mut();
        let node = &recording[check.node];
        match check.run(&node.value) {
            Err(error) => _ = recording.error.get_or_insert(error),
            Ok(()) if matches!(node.kind, Kind::Constant) => {}
            Ok(()) => {
                let end = recording.end();
                append(&mut recording.checks, || (check, end));
            }
        }
    }

    #[inline]
    fn push(
        &self,
        recording: &mut Recording,
        kind: Kind,
        inputs: &[NodeId],
        value: Result<Value>,
        flags: Flags,
        line: Line,
    ) -> Var<'_> {
        let value = match value {
            Ok(value) => value,
            Err(error) => return self.reject(recording, Some(error), line),
        };
        let mut heritage = Heritage::of(flags);
        for (position, &input) in inputs.iter().enumerate() {
            heritage.add(&recording[input], recording.edge(&kind, position));
        }
        self.push_with(recording, listed(inputs), heritage, line, || (kind, value))
    }

    /// Appends a node with `count` inputs. Nothing is built until it is known to have a place.
    #[inline(always)]
    fn push_with(
        &self,
        recording: &mut Recording,
        (count, input): (usize, impl Fn(usize) -> NodeId),
        Heritage { flags, last_site, edges }: Heritage,
        line: Line,
        contents: impl FnOnce() -> (Kind, Value),
    ) -> Var<'_> {
        let id = recording.end();
        if recording.error.is_some() || id.index() > self.controls.most_nodes() {
            return self.reject(recording, None, line);
        }
        recording.edges |= edges;
        append(
            &mut recording.nodes,
            #[inline(always)]
            || {
                let first = from_fn(|i| if i < count { input(i) } else { NodeId::POISON });
                let inputs = SmallVec::from_buf_and_len(first, count.min(first.len()));
                let (kind, value) = contents();
                let node = Node { kind, inputs, value, line, last_site, flags };
                if node.owns_memory() {
                    recording.owners_end = id.index() + 1;
                }
                node
            },
        );
        if count > 4 {
            recording.nodes[id.index()].inputs = (0..count).map(input).collect();
            recording.owners_end = id.index() + 1;
        }
        self.var(id)
    }

    #[cold]
    fn reject(&self, recording: &mut Recording, error: Option<Error>, line: Line) -> Var<'_> {
        let too_long = || {
            let limit = self.controls.most_nodes();
            let message = format!(
                "the tape has more than {limit} nodes; expected a model that ends, and `reset` between \
                 steps. `Controls::node_limit` moves the limit"
            );
            Error::new(ErrorKind::Limit, message)
        };
        recording.error.get_or_insert_with(|| error.unwrap_or_else(too_long).at(line));
        self.var(NodeId::POISON)
    }
}

#[cold]
fn too_late(what: &str, sealed: Line) -> Error {
    let message = format!(
        "{what} after the gradient was asked for at {}:{}, which sealed the tape; expected it before \
         that, or `reset` to start the next step. A surrogate is only for differentiating, and \
         cannot be part of a cost",
        sealed.file(),
        sealed.line(),
    );
    Error::new(ErrorKind::Usage, message)
}

/// What a new node takes from its inputs.
#[derive(Clone, Copy, Default)]
struct Heritage {
    flags: Flags,
    last_site: Option<SiteId>,
    /// The kinds of edge that it hangs on.
    edges: u8,
}

impl Heritage {
    #[inline(always)]
    fn of(flags: Flags) -> Self {
        Self { flags, ..Self::default() }
    }

    #[inline(always)]
    fn add(&mut self, input: &Node, edge: Edge) {
        self.edges |= edge.bit();
        self.flags |= input.flags & (Flags::CONTINUOUS | Flags::LIVE.when(edge.is_live()));
        self.last_site = self.last_site.max(input.last_site);
    }
}

/// `list.push(make())`, with the room made first, so that the fields are written in place. Copying an
/// entry that was only just written stalls the processor for as long as a scalar op takes.
#[inline(always)]
pub(crate) fn append<T>(list: &mut Vec<T>, make: impl FnOnce() -> T) {
    while list.len() == list.capacity() {
        list.reserve(1);
    }
    list.push(make());
}

#[inline(always)]
fn listed(inputs: &[NodeId]) -> (usize, impl Fn(usize) -> NodeId) {
    (inputs.len(), |i| inputs[i])
}

fn values<'r>(recording: &'r Recording, inputs: &[NodeId]) -> SmallVec<[&'r Value; 4]> {
    inputs.iter().map(|&input| &recording[input].value).collect()
}
