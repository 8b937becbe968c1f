//! Covers runs of sites with blocks that runs share, so that sums over all of them take linear time.
//!
//! Differences of prefix sums would do the same, but would let one huge or infinite cost spoil the
//! gradient of sites that it does not depend on.

use rustc_hash::FxHashMap;

use super::{NodeId, Run, SiteClasses, SiteId};

/// The members `start..end` of a class, each summed down to the axes in `mask`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Span {
    pub class: u32,
    pub mask: u8,
    pub start: u32,
    pub end: u32,
}

impl Span {
    #[inline]
    pub fn members(self, classes: &SiteClasses) -> impl Iterator<Item = SiteId> {
        (self.start..self.end).map(move |place| classes.member(self.class, place))
    }
}

/// One block of a cover.
#[derive(Clone, Copy)]
pub(crate) struct SharedSum {
    pub span: Span,
    /// Two earlier blocks that make it up. Without them it is made of its members.
    pub halves: Option<[usize; 2]>,
    pub sum: Option<NodeId>,
}

#[derive(Default)]
pub(crate) struct Cover {
    pub blocks: Vec<SharedSum>,
    known: FxHashMap<Span, usize>,
    /// Whether there are so few runs that sharing cannot pay.
    is_flat: bool,
}

impl Cover {
    /// Empties it, for the runs of this many sets.
    pub fn restart(&mut self, sets: usize) {
        self.blocks.clear();
        self.known.clear();
        self.is_flat = sets <= 4;
    }

    pub fn block(&mut self, run: Run) -> usize {
        self.span(Span { class: run.class, mask: run.map.mask(), start: run.start, end: run.end })
    }

    /// Peels off the last aligned power of two, as a Fenwick tree does. What is left of a run that
    /// has grown by one is then a block already.
    fn span(&mut self, span: Span) -> usize {
        let length = span.end - span.start;
        if self.is_flat || length == 1 {
            self.blocks.push(SharedSum { span, halves: None, sum: None });
        } else if let Some(&known) = self.known.get(&span) {
            return known;
        } else {
            let middle = span.end - (1 << span.end.trailing_zeros().min((length - 1).ilog2()));
            let halves = [
                self.span(Span { end: middle, ..span }),
                self.span(Span { start: middle, ..span }),
            ];
            self.known.insert(span, self.blocks.len());
            self.blocks.push(SharedSum { span, halves: Some(halves), sum: None });
        }
        self.blocks.len() - 1
    }
}
