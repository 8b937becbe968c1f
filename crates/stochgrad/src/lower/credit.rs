//! Finds the sites that each term depends on, and along which axes, in one pass down the tape.

use smallvec::SmallVec;

use super::terms::Splitter;
use crate::graph::{Axes, Classes, Credit, Run, SetId, SiteId, SiteSet, Term};
use crate::tape::{Core, Kind, Node, Recording, append};

/// The credit of a sealed tape whose model drew this many `sites`.
pub(super) fn assign(core: &Core, sites: usize) -> Credit {
    let mut credit = Credit { classes: Classes::with_capacity(sites), ..Credit::default() };
    credit.follow(&core.recording(), sites);
    let (mut splitter, count) = (Splitter::new(core), core.recording().costs.len());
    for index in 0..count {
        let cost = core.recording().costs[index];
        splitter.split(cost.node, |node, factor| {
            let sites = credit.union(credit.of_node[node.index()], credit.seen[cost.reads_before]);
            credit.terms.push(Term { node, factor, cost: index, sites });
        });
    }
    credit
}

impl Credit {
    fn follow(&mut self, recording: &Recording, sites: usize) {
        self.sets.reserve(2 * sites + recording.reads.len() + 1);
        self.sets.push(SiteSet::default());
        let runs: Vec<Run> = (0..sites)
            .map(|site| self.classes.push(recording.batch_shape(SiteId::new(site))))
            .collect();
        self.parents = vec![SetId::EMPTY; sites];
        let nodes = &recording.nodes[..recording.model_end().index()];
        self.of_node.reserve(nodes.len());
        for node in nodes {
            let set = match node.kind {
                _ if node.last_site.is_none() => SetId::EMPTY,
                Kind::Sample(site) => {
                    let parents = self.inherit(recording, node);
                    self.parents[site.index()] = parents;
                    let own = self.add(SiteSet::of(runs[site.index()]));
                    self.union(parents, own)
                }
                _ => self.inherit(recording, node),
            };
            self.of_node.push(set);
        }
        // Rust code may do anything with what it reads, so a read keeps no axis apart.
        self.seen.reserve(recording.reads.len() + 1);
        self.seen.push(SetId::EMPTY);
        for (index, read) in recording.reads.iter().enumerate() {
            let read = self.through(self.of_node[read.node.index()], |_| None);
            let seen = self.union(self.seen[index], read);
            self.seen.push(seen);
        }
        for (index, site) in recording.sites[..sites]
            .iter()
            .enumerate()
            .filter(|(_, site)| !site.estimator.is_plain() || site.baseline.is_some())
        {
            self.parents[index] = self.union(self.parents[index], self.seen[site.reads_before]);
        }
    }

    /// The sites of a node's inputs, with their axes as the node sees them.
    fn inherit(&mut self, recording: &Recording, node: &Node) -> SetId {
        let mut shapes = SmallVec::<[&[usize]; 4]>::new();
        let mut set = SetId::EMPTY;
        // What lies beneath a gate depends on no site that the parameters do not.
        let first = usize::from(matches!(node.kind, Kind::Sample(_)));
        for (position, input) in node.inputs.iter().enumerate().skip(first) {
            let mut sites = self.of_node[input.index()];
            if self.set(sites).has_axes() {
                if shapes.is_empty() {
                    shapes.extend(node.inputs.iter().map(|&input| recording[input].value.shape()));
                }
                let (mut from, mut to) = (shapes[position], node.value.shape());
                let axes = match &node.kind {
                    Kind::Op(rule) => rule.axes(position, &shapes),
                    Kind::Sample(site) => {
                        from = &from[..from
                            .len()
                            .saturating_sub(recording[*site].law.event_rank_of(position - 1))];
                        to = recording.batch_shape(*site);
                        Axes::elementwise()
                    }
                    _ => Axes::elementwise(),
                };
                sites = self.through(sites, |axis| axes.target(axis, from, to));
            }
            set = self.union(set, sites);
        }
        set
    }

    #[inline(always)]
    fn add(&mut self, set: SiteSet) -> SetId {
        append(&mut self.sets, || set);
        SetId(self.sets.len() as u32 - 1)
    }

    #[inline]
    fn through(&mut self, id: SetId, target: impl Fn(usize) -> Option<usize>) -> SetId {
        if !self.set(id).has_axes() {
            return id;
        }
        let set = self.set(id).through(target, &self.classes);
        if set == *self.set(id) { id } else { self.add(set) }
    }

    #[inline]
    fn union(&mut self, a: SetId, b: SetId) -> SetId {
        if a == b || b == SetId::EMPTY {
            return a;
        } else if a == SetId::EMPTY {
            return b;
        }
        self.add_union(a, b)
    }

    fn add_union(&mut self, a: SetId, b: SetId) -> SetId {
        let set = self.set(a).union(self.set(b), &self.classes);
        [a, b].into_iter().find(|&id| *self.set(id) == set).unwrap_or_else(|| self.add(set))
    }
}
