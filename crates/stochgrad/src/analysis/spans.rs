//! Which continuous draws each element of a node may depend on.
//!
//! The elements of all continuous sites are numbered from 1, in the order of drawing. An element of a
//! node gets the span from the first to the last of those that it depends on, by any edges.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use stochgrad_tensor::{Result, Tensor};

use crate::graph::{Edge, Flags, Kind, NodeId, Precision, SiteId, Value};
use crate::tape::{Fan, Range, Recording, Rule};

/// The numbers from `first` to `last`, both included.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct DrawSpan {
    pub first: usize,
    pub last: usize,
}

impl DrawSpan {
    pub const NONE: Self = Self { first: usize::MAX, last: 0 };
    pub const ALL: Self = Self { first: 1, last: usize::MAX };
    /// Noise that is no site's: a draw that Rust code has read, or what lies beneath a gate.
    const HIDDEN: Self = Self { first: 0, last: 0 };

    pub fn is_empty(self) -> bool {
        self.first > self.last
    }

    pub fn holds(self, number: usize) -> bool {
        (self.first..=self.last).contains(&number)
    }

    pub fn hull(self, other: Self) -> Self {
        Self { first: self.first.min(other.first), last: self.last.max(other.last) }
    }

    pub fn meet(self, other: Self) -> Self {
        Self { first: self.first.max(other.first), last: self.last.min(other.last) }
    }

    /// Those of its numbers that lie after all of `other`, or if there are none, before it.
    pub fn beside(self, other: Self) -> Self {
        if other.is_empty() {
            return self;
        }
        let after = self.meet(Self { first: other.last + 1, last: usize::MAX });
        if after.is_empty() {
            self.meet(Self { first: 1, last: other.first.saturating_sub(1) })
        } else {
            after
        }
    }
}

/// The elements of one input that each element of a node may depend on, by the op's axes.
pub(crate) struct Fibres {
    /// For each axis that is kept apart: its stride in the node, its length, and its stride in the input.
    apart: Vec<[usize; 3]>,
    /// How far each element of a fibre lies from its first.
    pub offsets: Vec<usize>,
}

impl Fibres {
    pub fn new(recording: &Recording, id: NodeId, position: usize) -> Self {
        let target = recording.axis_targets(id, position, &mut Vec::new());
        let (from, to) = (recording.shape(recording.inputs(id)[position]), recording.shape(id));
        let stride = |shape: &[usize], axis: usize| shape[axis + 1..].iter().product::<usize>();
        let (mut apart, mut offsets) = (Vec::new(), vec![0]);
        for (axis, &length) in from.iter().enumerate() {
            let step = stride(from, axis);
            match target(axis) {
                Some(own) => apart.push([stride(to, own), length, step]),
                None => {
                    let line = |offset: usize| (0..length).map(move |i| offset + i * step);
                    offsets = offsets.into_iter().flat_map(line).collect();
                }
            }
        }
        Self { apart, offsets }
    }

    pub fn line(&self, element: usize) -> impl Iterator<Item = usize> {
        let start = self.start(element);
        self.offsets.iter().map(move |offset| start + offset)
    }

    /// The first element of the fibre of this element of the node.
    pub fn start(&self, element: usize) -> usize {
        self.apart.iter().map(|&[own, length, step]| element / own % length * step).sum()
    }
}

/// For each element of a node that only copies: the position of the input that it comes from, and the
/// element there.
pub(crate) type Sources = Rc<[(usize, usize)]>;

#[derive(Default)]
pub(crate) struct Spans {
    of: FxHashMap<NodeId, Vec<DrawSpan>>,
    sources: FxHashMap<NodeId, Sources>,
    /// By site, the number of its first element.
    firsts: Vec<usize>,
    /// For each node that some op has copied from alone, its elements' own indices.
    indices: FxHashMap<NodeId, Value>,
}

impl Spans {
    pub fn of(&self, node: NodeId, element: usize) -> DrawSpan {
        self.of.get(&node).map_or(DrawSpan::NONE, |spans| spans[element])
    }

    pub fn sources(&self, node: NodeId) -> Option<Sources> {
        self.sources.get(&node).cloned()
    }

    pub fn number(&self, site: SiteId, element: usize) -> usize {
        self.firsts[site.index()] + element
    }

    /// The site of the element with this number.
    pub fn site_of(&self, number: usize) -> Option<SiteId> {
        self.firsts
            .partition_point(|&first| first <= number)
            .checked_sub(1)
            .map(|site| SiteId(site as u32))
    }

    /// The spans of the `roots`, and of all that they depend on.
    pub fn new(recording: &Recording, roots: impl IntoIterator<Item = NodeId>) -> Result<Self> {
        let (mut spans, mut next) = (Self::default(), 1);
        for site in &recording.model().sites {
            spans.firsts.push(next);
            next += length(recording, site.gate);
        }
        let follows = |id, position: usize| {
            positions(recording, id).contains(&position)
                && recording
                    .flags(recording.inputs(id)[position])
                    .has(Flags::RANDOM | Flags::CONTINUOUS)
        };
        let nodes: Vec<NodeId> = recording.upstream(roots, follows).collect();
        for id in nodes.into_iter().rev() {
            let own = spans.find(recording, id)?;
            spans.of.insert(id, own);
        }
        Ok(spans)
    }

    fn find(&mut self, recording: &Recording, id: NodeId) -> Result<Vec<DrawSpan>> {
        let (inputs, flags, rule) = (recording.inputs(id), recording.flags(id), recording.rule(id));
        if let Some(rule) = rule.as_ref().filter(|rule| only_copies(recording, id, rule)) {
            let sources = self.find_sources(recording, id, rule)?;
            let spans =
                sources.iter().map(|&(position, at)| self.of(inputs[position], at)).collect();
            self.sources.insert(id, sources);
            return Ok(spans);
        }
        let is_noise = inputs.is_empty() || recording.random(id).is_some();
        let is_hidden = flags.has(Flags::CAPTURES) || (is_noise && flags.has(Flags::CONTINUOUS));
        let mut spans =
            vec![if is_hidden { DrawSpan::HIDDEN } else { DrawSpan::NONE }; length(recording, id)];
        if let Some(Fan::Running(axis)) = rule.and_then(|rule| rule.facts().fan) {
            let shape = recording.shape(id);
            let stride: usize = shape[axis + 1..].iter().product();
            for i in 0..spans.len() {
                let before = if (i / stride).is_multiple_of(shape[axis]) {
                    spans[i]
                } else {
                    spans[i - stride]
                };
                spans[i] = before.hull(self.of(inputs[0], i));
            }
            return Ok(spans);
        }
        for position in positions(recording, id) {
            let Some(input) = self.of.get(&inputs[position]) else { continue };
            let (fibres, mut hulls) =
                (Fibres::new(recording, id, position), vec![None; input.len()]);
            for (i, span) in spans.iter_mut().enumerate().filter(|_| !input.is_empty()) {
                let start = fibres.start(i);
                let fibre = fibres.offsets.iter().map(|offset| input[start + offset]);
                let hull =
                    hulls[start].get_or_insert_with(|| fibre.fold(DrawSpan::NONE, DrawSpan::hull));
                *span = span.hull(*hull);
            }
        }
        if let (Kind::Sample(site), true) = (recording.kind(id), flags.has(Flags::CONTINUOUS)) {
            for (span, number) in spans.iter_mut().zip(self.number(site, 0)..) {
                *span = span.hull(DrawSpan { first: number, last: number });
            }
        }
        Ok(spans)
    }

    /// Runs the op on the indices of its inputs' elements.
    fn find_sources(&mut self, recording: &Recording, id: NodeId, rule: &Rule) -> Result<Sources> {
        let (mut starts, mut next, mut indices) = (Vec::new(), 0, Vec::new());
        for &input in recording.inputs(id) {
            let fresh =
                || Tensor::from_fn(recording.shape(input), |i| (next + i) as f64).map(Value::of);
            let own = match self.indices.get(&input).filter(|_| next == 0) {
                Some(known) => known.clone(),
                None => fresh()?,
            };
            if next == 0 {
                self.indices.insert(input, own.clone());
            }
            starts.push(next);
            next += own.len();
            indices.push(own);
        }
        let source = |index: f64| {
            let position = starts.partition_point(|&start| start <= index as usize) - 1;
            (position, index as usize - starts[position])
        };
        Ok(rule.value(&indices, Precision::Double)?.numbers().map(source).collect())
    }
}

fn length(recording: &Recording, id: NodeId) -> usize {
    recording.shape(id).iter().product()
}

/// The inputs that a node's value depends on. A gate's draw depends on nothing but its parameters.
fn positions(recording: &Recording, id: NodeId) -> std::ops::Range<usize> {
    match recording.kind(id) {
        Kind::Sample(_) => 1..recording.inputs(id).len(),
        Kind::Alias(_) | Kind::Shortcut(_) => 0..1,
        _ => 0..recording.inputs(id).len(),
    }
}

/// Whether each element is a copy of one that the shapes alone decide.
fn only_copies(recording: &Recording, id: NodeId, rule: &Rule) -> bool {
    rule.range() == Range::Copies
        && recording.edges(id).all(|(_, edge)| edge == Edge::Smooth)
        && rule.is_linear(&vec![true; recording.inputs(id).len()])
}
