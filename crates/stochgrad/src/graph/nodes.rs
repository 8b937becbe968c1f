//! The nodes of a tape, packed into 24 bytes each. Their values are in a column of their own.

use std::panic::Location;

use super::{Alias, Flags, Key, Kind, Line, NameId, NodeId, PointwiseId, SiteId};

/// Nodes in the order that they were made, so that nothing needs to sort or recurse.
#[derive(Default)]
pub(crate) struct Graph {
    nodes: Vec<Node>,
    /// The inputs that do not fit in their nodes.
    spilled: Vec<NodeId>,
    /// The nodes whose lines are not Rust, in order.
    foreign: Vec<(NodeId, Line)>,
}

/// How long each list of a [`Graph`] is.
pub(crate) type GraphLengths = [usize; 3];

#[derive(Clone, Copy)]
pub(crate) struct Node {
    location: &'static Location<'static>,
    /// The inputs from the front, and what the tag leaves out of the kind from the back. Inputs that
    /// are spilled leave their first place and their number here.
    words: [NodeId; 3],
    tag: Tag,
    inputs: u8,
    pub flags: Flags,
}

const SPILLED: u8 = u8::MAX;

/// As much of a [`Kind`] as fits in two bytes.
#[derive(Clone, Copy)]
enum Tag {
    Constant,
    Param,
    Input,
    Average,
    Normal { mirrored: bool },
    Uniform { mirrored: bool },
    Sampler,
    Pointwise(PointwiseId),
    Op,
    Alias(Alias),
    Shortcut(PointwiseId),
    Sample,
}

/// The tag and the words of a kind, and how many words it leaves for inputs.
#[inline(always)]
fn pack(kind: Kind) -> (Tag, [u32; 3], usize) {
    match kind {
        Kind::Constant => (Tag::Constant, [0; 3], 3),
        Kind::Pointwise(op) => (Tag::Pointwise(op), [0; 3], 3),
        Kind::Alias(alias) => (Tag::Alias(alias), [0; 3], 3),
        Kind::Shortcut(op) => (Tag::Shortcut(op), [0; 3], 3),
        Kind::Param(name) => (Tag::Param, [0, 0, name.0], 2),
        Kind::Input(name) => (Tag::Input, [0, 0, name.0], 2),
        Kind::Average(site) => (Tag::Average, [0, 0, site.0], 2),
        Kind::Sampler(sampler) => (Tag::Sampler, [0, 0, sampler], 2),
        Kind::Op(op) => (Tag::Op, [0, 0, op], 2),
        Kind::Sample(site) => (Tag::Sample, [0, 0, site.0], 2),
        Kind::Noise { key, is_normal, mirrored } => {
            let tag = if is_normal { Tag::Normal { mirrored } } else { Tag::Uniform { mirrored } };
            (tag, [0, (key.0 >> 32) as u32, key.0 as u32], 0)
        }
    }
}

impl Node {
    #[inline(always)]
    pub fn kind(&self) -> Kind {
        let Node { tag, words: [_, NodeId(high), NodeId(last)], .. } = *self;
        let key = Key(u64::from(high) << 32 | u64::from(last));
        match tag {
            Tag::Constant => Kind::Constant,
            Tag::Param => Kind::Param(NameId(last)),
            Tag::Input => Kind::Input(NameId(last)),
            Tag::Average => Kind::Average(SiteId(last)),
            Tag::Normal { mirrored } => Kind::Noise { key, is_normal: true, mirrored },
            Tag::Uniform { mirrored } => Kind::Noise { key, is_normal: false, mirrored },
            Tag::Sampler => Kind::Sampler(last),
            Tag::Pointwise(op) => Kind::Pointwise(op),
            Tag::Op => Kind::Op(last),
            Tag::Alias(alias) => Kind::Alias(alias),
            Tag::Shortcut(op) => Kind::Shortcut(op),
            Tag::Sample => Kind::Sample(SiteId(last)),
        }
    }

    /// Loops over all nodes ask these two, which is quicker than to unpack each kind.
    #[inline(always)]
    pub fn as_pointwise(&self) -> Option<PointwiseId> {
        if let Tag::Pointwise(op) = self.tag { Some(op) } else { None }
    }

    #[inline(always)]
    pub fn as_gate(&self) -> Option<SiteId> {
        matches!(self.tag, Tag::Sample).then_some(SiteId(self.words[2].0))
    }

    /// The inputs of an elementwise op, which are never spilled, and then any others.
    #[inline(always)]
    pub fn first_inputs(&self) -> &[NodeId; 3] {
        &self.words
    }
}

/// Makes room for one more entry, so that the `push` after it writes the fields in place. Copying an
/// entry that was only just written stalls the processor for as long as a scalar op takes.
#[inline(always)]
pub(crate) fn with_room<T>(list: &mut Vec<T>) -> &mut Vec<T> {
    while list.len() == list.capacity() {
        list.reserve(1);
    }
    list
}

impl Graph {
    /// The id that the next node will get.
    #[inline]
    pub fn end(&self) -> NodeId {
        NodeId(self.nodes.len() as u32)
    }

    #[inline(always)]
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    #[inline(always)]
    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id.index()]
    }

    #[inline(always)]
    pub fn kind(&self, id: NodeId) -> Kind {
        self.nodes[id.index()].kind()
    }

    #[inline(always)]
    pub fn inputs(&self, id: NodeId) -> &[NodeId] {
        let Node { words, inputs, .. } = &self.nodes[id.index()];
        let spilled = || &self.spilled[words[0].index()..][..words[1].index()];
        words.get(..usize::from(*inputs)).unwrap_or_else(spilled)
    }

    #[inline(always)]
    pub fn flags(&self, id: NodeId) -> Flags {
        self.nodes[id.index()].flags
    }

    /// The line of the user's code that made a node.
    pub fn line(&self, id: NodeId) -> Line {
        let foreign = self.foreign.binary_search_by_key(&id, |&(node, _)| node);
        foreign.map_or(self.nodes[id.index()].location.into(), |place| self.foreign[place].1)
    }

    #[inline(always)]
    pub fn spare_capacity(&self) -> usize {
        self.nodes.capacity() - self.nodes.len()
    }

    #[inline(always)]
    pub fn push(&mut self, kind: Kind, inputs: &[NodeId], flags: Flags, line: Line) -> NodeId {
        let (id, (tag, words, room)) = (self.end(), pack(kind));
        let (mut words, mut count) = (words.map(NodeId), inputs.len() as u8);
        if inputs.len() <= room {
            words.iter_mut().zip(inputs).for_each(|(word, &input)| *word = input);
        } else {
            (words[0].0, words[1].0) = (self.spilled.len() as u32, inputs.len() as u32);
            self.spilled.extend_from_slice(inputs);
            count = SPILLED;
        }
        with_room(&mut self.nodes).push(Node {
            location: line.location(),
            words,
            tag,
            inputs: count,
            flags,
        });
        if line.is_foreign() {
            self.add_foreign(id, line);
        }
        id
    }

    #[cold]
    fn add_foreign(&mut self, id: NodeId, line: Line) {
        self.foreign.push((id, line));
    }

    #[inline]
    pub fn lengths(&self) -> GraphLengths {
        [self.nodes.len(), self.spilled.len(), self.foreign.len()]
    }

    #[inline]
    pub fn truncate(&mut self, [nodes, spilled, foreign]: GraphLengths) {
        self.nodes.truncate(nodes);
        self.spilled.truncate(spilled);
        self.foreign.truncate(foreign);
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_scalar_node_takes_32_bytes_with_its_value() {
        assert_eq!(size_of::<super::Node>() + size_of::<f64>(), 32);
    }
}
