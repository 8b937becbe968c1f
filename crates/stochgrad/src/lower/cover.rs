//! Covers runs of sites with blocks that runs share, so that sums over all of them take linear time.
//!
//! Differences of prefix sums would do the same, but would let one huge or infinite cost spoil the
//! gradient of sites that it does not depend on.

use rustc_hash::FxHashMap;

use crate::graph::Run;

/// The members `start..end` of a class, each summed down to the axes in `mask`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Span {
    pub class: u32,
    pub mask: u8,
    pub start: u32,
    pub end: u32,
}

pub(super) struct Block {
    pub span: Span,
    /// Two earlier blocks that make it up. Without them it is made of its members.
    pub halves: Option<[usize; 2]>,
}

pub(super) struct Cover {
    pub blocks: Vec<Block>,
    known: FxHashMap<Span, usize>,
    /// Whether there are so few runs that sharing cannot pay.
    is_flat: bool,
}

impl Cover {
    pub fn for_sets(count: usize) -> Self {
        Self { blocks: Vec::new(), known: FxHashMap::default(), is_flat: count <= 4 }
    }

    pub fn block(&mut self, run: Run) -> usize {
        self.span(Span { class: run.class, mask: run.map.mask(), start: run.start, end: run.end })
    }

    /// Peels off the last aligned power of two, as a Fenwick tree does. What is left of a run that
    /// has grown by one is then a block already.
    fn span(&mut self, span: Span) -> usize {
        let length = span.end - span.start;
        if self.is_flat || length == 1 {
            self.blocks.push(Block { span, halves: None });
        } else if let Some(&known) = self.known.get(&span) {
            return known;
        } else {
            let middle = span.end - (1 << span.end.trailing_zeros().min((length - 1).ilog2()));
            let halves = [
                self.span(Span { end: middle, ..span }),
                self.span(Span { start: middle, ..span }),
            ];
            self.known.insert(span, self.blocks.len());
            self.blocks.push(Block { span, halves: Some(halves) });
        }
        self.blocks.len() - 1
    }
}
