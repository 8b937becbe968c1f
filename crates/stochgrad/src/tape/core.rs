//! The tape without its width in the type: where every node is recorded.

use std::cell::{Cell, Ref, RefCell, RefMut};
use std::panic::Location;

use smallvec::SmallVec;
use stochgrad_tensor::{Error, ErrorKind, Result};

use super::{Controls, Kind, MOST_INPUTS, Node, Params, Recording, Rule, Shared, Table, Var};
use crate::graph::{Averages, Check, Flags, Key, Line, NodeId, Random, Value};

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
        let Some((sealed, _)) = recording.sealed else { return Ok(()) };
        let message = format!(
            "{what} after the gradient was asked for at {}:{}, which sealed the tape; expected it before \
             that, or `reset` to start the next step. A surrogate is only for differentiating, and \
             cannot be part of a cost",
            sealed.file(),
            sealed.line(),
        );
        Err(Error::new(ErrorKind::Usage, message).at(line))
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
        self.leaf(Kind::Constant, Value::number(x, true), self.line())
    }

    /// An elementwise op. Scalars take a short road, since eager models spend their time here.
    pub fn pointwise(&self, table: &'static Table, inputs: &[NodeId], line: Line) -> Var<'_> {
        let wide = self.scope.get().wide;
        let recording = &mut *self.recording_mut();
        let mut numbers = [0.0; MOST_INPUTS];
        let scalars = inputs.iter().zip(&mut numbers).all(|(&input, number)| {
            recording[input].value.as_number().map(|x| *number = x).is_some()
        });
        let rule = Rule::Pointwise(table);
        let value = match scalars {
            true => Ok(Value::number((table.number)(&numbers), wide)),
            false => rule.value(&values(recording, inputs), wide),
        };
        self.push(recording, Kind::Op(rule), inputs, value, Flags::WIDE.when(wide), line)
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

    pub fn random(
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
    pub fn check(&self, check: Check) {
        let recording = &mut *self.recording_mut();
        let node = &recording[check.node];
        match check.run(&node.value) {
            Err(error) => _ = recording.error.get_or_insert(error),
            Ok(()) if matches!(node.kind, Kind::Constant) => {}
            Ok(()) => recording.checks.push((check, recording.end())),
        }
    }

    #[inline(always)]
    fn push(
        &self,
        recording: &mut Recording,
        kind: Kind,
        inputs: &[NodeId],
        value: Result<Value>,
        mut flags: Flags,
        line: Line,
    ) -> Var<'_> {
        let id = recording.end();
        let value = match value {
            Ok(value) if recording.error.is_none() && id.index() <= self.controls.most_nodes() => {
                value
            }
            other => return self.reject(recording, other.err(), line),
        };
        let mut last_site = None;
        for (position, &input) in inputs.iter().enumerate() {
            let edge = recording.edge(&kind, position);
            recording.edges |= edge.bit();
            let input = &recording[input];
            flags |= input.flags & (Flags::CONTINUOUS | Flags::LIVE.when(edge.is_live()));
            last_site = last_site.max(input.last_site);
        }
        let inputs = match *inputs {
            [] => SmallVec::new(),
            [a] => SmallVec::from_buf_and_len([a; 4], 1),
            [a, b] => SmallVec::from_buf_and_len([a, b, b, b], 2),
            [a, b, c] => SmallVec::from_buf_and_len([a, b, c, c], 3),
            _ => SmallVec::from_slice(inputs),
        };
        recording.nodes.push(Node { kind, inputs, value, line, last_site, flags });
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

fn values<'r>(recording: &'r Recording, inputs: &[NodeId]) -> SmallVec<[&'r Value; 4]> {
    inputs.iter().map(|&input| &recording[input].value).collect()
}
