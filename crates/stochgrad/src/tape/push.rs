//! How each kind of node is put on the tape.

use smallvec::SmallVec;
use stochgrad_tensor::{Error, ErrorKind, Result};

use super::{Core, Kind, MOST_INPUTS, Node, Recording, Rule, Shared, Table, Var};
use crate::graph::{Axes, Check, Edge, Flags, Line, NodeId, Random, SiteId, Value};

impl Core {
    /// A node with no inputs.
    #[inline]
    pub fn leaf(&self, kind: Kind, value: Value, line: Line) -> Var<'_> {
        let recording = &mut *self.recording_mut();
        let flags = recording.after_reads | Flags::LIVE.when(matches!(kind, Kind::Param(_)));
        let wide = self.scope().wide;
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
        let (recording, wide) = (&mut *self.recording_mut(), self.scope().wide);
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
        let (mut heritage, wide) = (Heritage::default(), self.scope().wide);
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
        let wide = self.scope().wide;
        let recording = &mut *self.recording_mut();
        let value = recording.status().and_then(|()| rule.value(&values(recording, inputs), wide));
        let captures =
            matches!(rule, Rule::General(Shared::Owned(_))) && recording.after_reads != Flags::NONE;
        let is_tensor = value.as_ref().is_ok_and(|value| value.as_number().is_none());
        let flags = Flags::WIDE.when(wide)
            | (Flags::CAPTURES | Flags::CONTINUOUS).when(captures)
            | Flags::RAGGED.when(is_tensor && may_resize(recording, &rule, inputs));
        self.push(recording, Kind::Op(rule), inputs, value, flags, line)
    }

    /// A node that has the value of its first input.
    pub fn pass(&self, kind: Kind, inputs: &[NodeId], line: Line) -> Var<'_> {
        let wide = self.scope().wide;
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
        let (recording, wide) = (&mut *self.recording_mut(), self.scope().wide);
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
        let wide = self.scope().wide;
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
        let wide = self.scope().wide;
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
        let (mut heritage, is_tensor) = (Heritage::of(flags), value.as_number().is_none());
        for (position, &input) in inputs.iter().enumerate() {
            heritage.add(&recording[input], recording.edge(&kind, position));
            heritage.flags |= recording[input].flags & Flags::RAGGED.when(is_tensor);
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
                let mut first = [NodeId::POISON; 4];
                for (i, id) in first.iter_mut().enumerate() {
                    if i < count {
                        *id = input(i);
                    }
                }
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

/// Whether an op's shape may follow a draw: a shape can only jump, and only where all is mixed.
fn may_resize(recording: &Recording, rule: &Rule, inputs: &[NodeId]) -> bool {
    let shapes = || inputs.iter().map(|&x| recording[x].value.shape()).collect::<Vec<_>>();
    inputs.iter().enumerate().any(|(position, &input)| {
        matches!(rule, Rule::General(_))
            && recording[input].last_site.is_some()
            && !Edge::from(rule.smoothness(position)).is_live()
            && rule.axes(position, &shapes()) == Axes::mixed()
    })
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
