//! Sets of sites, small enough that every node of a long chain can have one.
//!
//! A set may grow to hold sites that were never put in, and may forget alignments. Both only add
//! variance. What is added depends only on the tape so far, so never on a draw that no read has seen.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use stochgrad_tensor::kernel::Shape;

use super::{AxisMap, SiteId};

/// The most runs that a set holds before it starts to merge them.
const MOST_RUNS: usize = 16;

/// The sites, grouped by batch shape: only sites of one shape can share an axis map.
#[derive(Default)]
pub(crate) struct SiteClasses {
    by_shape: FxHashMap<Shape, u32>,
    members: Vec<Vec<SiteId>>,
    /// Each site's class, and its place among the members.
    places: Vec<(u32, u32)>,
}

impl SiteClasses {
    /// The class that holds every site, in order, with no axes.
    pub const ALL: u32 = u32::MAX;

    /// Sorts the sites, in order, by these batch shapes.
    pub fn refill<'a>(&mut self, batches: impl Iterator<Item = &'a [usize]>) {
        self.by_shape.clear();
        self.places.clear();
        self.members.resize(1, Vec::new());
        self.members[0].clear();
        for (site, batch) in (0..).map(SiteId).zip(batches) {
            let fresh = self.members.len() as u32;
            let class = if batch.is_empty() {
                0
            } else {
                *self.by_shape.entry(batch.into()).or_insert(fresh)
            };
            if class == fresh {
                self.members.push(Vec::new());
            }
            let members = &mut self.members[class as usize];
            self.places.push((class, members.len() as u32));
            members.push(site);
        }
    }

    /// Whether any site has a batch.
    #[inline]
    pub fn has_axes(&self) -> bool {
        self.members.len() > 1
    }

    /// The run that holds one site, aligned with itself.
    #[inline]
    pub fn alone(&self, site: SiteId, batch: &[usize]) -> Run {
        let (class, start) = self.places[site.index()];
        Run { class, start, end: start + 1, map: AxisMap::identity(batch) }
    }

    #[inline]
    pub fn member(&self, class: u32, place: u32) -> SiteId {
        match class {
            Self::ALL => SiteId(place),
            _ => self.members[class as usize][place as usize],
        }
    }
}

/// Consecutive members of one class, all aligned with a node in the same way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Run {
    pub class: u32,
    pub start: u32,
    pub end: u32,
    pub map: AxisMap,
}

/// The first `before` sites, unaligned, and disjoint runs of later ones, by class and then by place.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct SiteSet {
    before: u32,
    runs: SmallVec<[Run; 2]>,
}

impl SiteSet {
    #[inline(always)]
    pub fn of(run: Run) -> Self {
        Self { before: 0, runs: SmallVec::from_buf_and_len([run; 2], 1) }
    }

    pub fn runs(&self) -> impl Iterator<Item = Run> {
        let first = Run { class: SiteClasses::ALL, start: 0, end: self.before, map: AxisMap::NONE };
        (self.before > 0).then_some(first).into_iter().chain(self.runs.iter().copied())
    }

    pub fn members(&self, classes: &SiteClasses) -> impl Iterator<Item = (SiteId, AxisMap)> {
        self.runs().flat_map(move |run| {
            (run.start..run.end).map(move |place| (classes.member(run.class, place), run.map))
        })
    }

    /// How `site` is aligned, if it is in the set.
    pub fn find(&self, site: SiteId, classes: &SiteClasses) -> Option<AxisMap> {
        if site.index() < self.before as usize {
            return Some(AxisMap::NONE);
        }
        let (class, place) = classes.places[site.index()];
        let holds = |run: &&Run| run.class == class && (run.start..run.end).contains(&place);
        self.runs.iter().find(holds).map(|run| run.map)
    }

    #[inline]
    pub fn has_axes(&self) -> bool {
        self.runs.iter().any(|run| run.map != AxisMap::NONE)
    }

    /// The same sites, seen from the output of an op, which gives each run its new alignment.
    pub fn through(&self, align: impl Fn(&Run) -> AxisMap, classes: &SiteClasses) -> Self {
        let mut set = Self { before: self.before, runs: SmallVec::new() };
        for run in &self.runs {
            set.push(Run { map: align(run), ..*run }, classes);
        }
        set
    }

    /// The union, if it is one run that `other` lengthens, as each step of a chain or a loop does.
    #[inline(always)]
    pub fn continued_by(&self, other: &Self) -> Option<Run> {
        let ([a], [b], 0) = (&self.runs[..], &other.runs[..], self.before | other.before) else {
            return None;
        };
        ((a.class, a.end, a.map) == (b.class, b.start, b.map)).then_some(Run { end: b.end, ..*a })
    }

    /// The sites of both sets. One that is in both keeps the alignments that they agree on.
    pub fn union(&self, other: &Self, classes: &SiteClasses) -> Self {
        let mut set = Self { before: self.before.max(other.before), runs: SmallVec::new() };
        let (mut left, mut right) = (Cursor::new(&self.runs), Cursor::new(&other.runs));
        loop {
            let run = match (left.head, right.head) {
                (None, None) => break,
                (Some(run), None) | (None, Some(run)) => run,
                (Some(a), Some(b)) => {
                    let (a, b) =
                        if (a.class, a.start) <= (b.class, b.start) { (a, b) } else { (b, a) };
                    if a.class != b.class {
                        a
                    } else if a.start < b.start {
                        Run { end: a.end.min(b.start), ..a }
                    } else {
                        Run { end: a.end.min(b.end), map: a.map.meet(b.map), ..a }
                    }
                }
            };
            left.skip(run);
            right.skip(run);
            set.push(run, classes);
        }
        while set.runs.len() > MOST_RUNS {
            set.coarsen(classes);
        }
        set
    }

    /// Appends a run that sorts after all the others.
    fn push(&mut self, mut run: Run, classes: &SiteClasses) {
        if self.before > 0 {
            let members = &classes.members[run.class as usize];
            let covered = members.partition_point(|site| site.index() < self.before as usize);
            run.start = run.start.max(covered as u32);
        }
        match self.runs.last_mut() {
            _ if run.start >= run.end => {}
            Some(last) if (last.class, last.end, last.map) == (run.class, run.start, run.map) => {
                last.end = run.end;
            }
            _ => self.runs.push(run),
        }
    }

    /// Drops at least one run: by closing the least harmful gap, or else by growing `before`.
    fn coarsen(&mut self, classes: &SiteClasses) {
        let runs = &mut self.runs;
        let neighbours = (1..runs.len()).filter(|&i| runs[i - 1].class == runs[i].class);
        let harm = |&i: &usize| (runs[i - 1].map != runs[i].map, runs[i].start - runs[i - 1].end);
        if let Some(i) = neighbours.min_by_key(harm) {
            let right = runs.remove(i);
            let left = &mut runs[i - 1];
            (left.end, left.map) = (right.end, left.map.meet(right.map));
            return;
        }
        let ends = runs.iter().map(|run| classes.member(run.class, run.end - 1).index() as u32 + 1);
        self.before = ends.min().unwrap_or(self.before);
        for run in std::mem::take(runs) {
            self.push(run, classes);
        }
    }
}

/// What is left of a sorted list of runs.
struct Cursor<'a> {
    head: Option<Run>,
    tail: std::slice::Iter<'a, Run>,
}

impl<'a> Cursor<'a> {
    fn new(runs: &'a [Run]) -> Self {
        let mut tail = runs.iter();
        Self { head: tail.next().copied(), tail }
    }

    /// Moves past `done`, if the list starts with it.
    fn skip(&mut self, done: Run) {
        match &mut self.head {
            Some(head) if (head.class, head.start) != (done.class, done.start) => {}
            Some(head) if done.end < head.end => head.start = done.end,
            _ => self.head = self.tail.next().copied(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::super::Key;
    use super::*;

    /// Against a plain map from site to alignment: each site is held once, and never more aligned.
    #[test]
    fn a_union_covers_each_site_once_and_invents_no_alignment() {
        for seed in 0..200 {
            let mut rng = Key::of_seed(seed).stream(0, false);
            let mut pick = |n: u64| (rng.bits() % n) as usize;
            let mut classes = SiteClasses::default();
            let shapes: Vec<_> = (0..120).map(|_| [2, 2 + pick(1 + seed % 40)]).collect();
            classes.refill(shapes.iter().map(|shape| &shape[..]));
            let runs: Vec<Run> =
                (0..).zip(&shapes).map(|(i, shape)| classes.alone(SiteId(i), shape)).collect();
            let mut sets = [SiteSet::default(), SiteSet::default()];
            let mut exact = BTreeMap::new();
            for _ in 0..70 {
                let (site, lost, side) = (pick(120), pick(4), pick(2));
                let map = runs[site].map.then(|axis| (axis != lost).then_some(axis));
                exact
                    .entry(site)
                    .and_modify(|old: &mut AxisMap| *old = old.meet(map))
                    .or_insert(map);
                sets[side] = sets[side].union(&SiteSet::of(Run { map, ..runs[site] }), &classes);
            }
            let set = sets[0].union(&sets[1], &classes);
            assert!(set.runs.len() <= MOST_RUNS);
            for (site, map) in exact {
                let held: Vec<_> =
                    set.members(&classes).filter(|(s, _)| s.index() == site).collect();
                assert_eq!(held.len(), 1);
                assert_eq!(held[0].1.meet(map), held[0].1);
                assert_eq!(set.find(held[0].0, &classes), Some(held[0].1));
            }
        }
    }
}
