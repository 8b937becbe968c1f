//! What a model declares beside its nodes: sites, costs and reads.

use std::num::NonZeroU32;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Key, Line, NameId, NodeId};

/// A site's place in the order of drawing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct SiteId(NonZeroU32);

impl SiteId {
    #[inline]
    pub fn new(index: usize) -> Self {
        Self(NonZeroU32::MIN.saturating_add(index as u32))
    }

    #[inline]
    pub fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

/// One `sample` call, where `Law` and `Estimator` are the handles of its two rules.
#[derive(Clone)]
pub(crate) struct Site<Law, Estimator> {
    pub name: NameId,
    pub occurrence: u32,
    pub key: Key,
    pub line: Line,
    pub law: Law,
    pub estimator: Estimator,
    pub gate: NodeId,
    /// What the user holds: the gate, or a fixed function of it such as `exp`.
    pub draw: NodeId,
    pub batch_rank: usize,
    /// To which order the path beneath the gate gives right derivatives; 0 if there is no path.
    pub path_order: usize,
    pub reads_before: usize,
    pub baseline: Option<Box<Baseline>>,
    /// For an estimator's own draw, whether its gate is open. Lowering decides all the others.
    pub auxiliary: Option<bool>,
    /// For a fixed draw, to which order the path through it is known.
    pub fixed: Option<usize>,
    pub total_credit: bool,
    pub forced: bool,
}

#[derive(Clone)]
pub(crate) struct Baseline {
    pub node: NodeId,
    pub line: Line,
    pub reads_before: usize,
    /// The name of the network to fit to the credited cost, if any.
    pub network: Option<Arc<str>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Cost {
    pub node: NodeId,
    pub line: Line,
    pub reads_before: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct Read {
    pub node: NodeId,
    pub line: Line,
}

/// Moving averages by site, each as a weighted sum and its total weight, so that it starts unbiased.
#[derive(Clone, Default)]
pub(crate) struct Averages(FxHashMap<Key, (f64, f64)>);

impl Averages {
    pub fn get(&self, key: Key) -> f64 {
        self.0.get(&key).map_or(0.0, |(sum, weight)| sum / weight)
    }

    pub fn to_list(&self) -> Vec<(u64, [f64; 2])> {
        let mut list: Vec<_> = self.0.iter().map(|(key, &state)| (key.0, state.into())).collect();
        list.sort_by_key(|&(key, _)| key);
        list
    }

    pub fn from_list(list: &[(u64, [f64; 2])]) -> Self {
        Self(list.iter().map(|&(key, state)| (Key(key), state.into())).collect())
    }

    pub fn update(&mut self, key: Key, decay: f64, x: f64) {
        if x.is_finite() {
            let (sum, weight) = self.0.entry(key).or_default();
            (*sum, *weight) = (decay * *sum + x, decay * *weight + 1.0);
        }
    }
}
