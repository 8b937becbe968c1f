//! Finds the sites that each node depends on, and along which axes, in one pass down the tape.

use std::mem::take;

use crate::graph::{
    AxisMap, ByNode, Credit, Flags, NodeId, Run, SetId, SiteClasses, SiteId, SiteSet, with_room,
};
use crate::tape::{Fan, Recording};

impl Credit {
    /// Fills in all but the terms, for a sealed tape whose model drew this many `sites`.
    pub fn follow(&mut self, recording: &Recording, sites: usize) {
        self.sets.push(SiteSet::default());
        self.classes.refill((0..sites as u32).map(|site| recording.batch_shape(SiteId(site))));
        self.parents.clear();
        self.parents.resize(sites, SetId::EMPTY);
        let mut of_node = take(&mut self.of_node);
        of_node.refill(NodeId::POISON..recording.model_end(), |id, of_node| {
            if !recording.flags(id).has(Flags::RANDOM) {
                return SetId::EMPTY;
            }
            let inherited = self.inherit(recording, of_node, id);
            let Some(site) = recording.node(id).as_gate() else { return inherited };
            self.parents[site.index()] = inherited;
            let own = self.add(SiteSet::of(self.classes.alone(site, recording.batch_shape(site))));
            self.union(inherited, own)
        });
        self.of_node = of_node;
        // Rust code may do anything with what it reads, so a read keeps no axis apart.
        self.seen.clear();
        self.seen.push(SetId::EMPTY);
        for (index, read) in recording.model().reads.iter().enumerate() {
            let read = self.through(self.of_node.of(read.node), |_, _| AxisMap::NONE);
            let seen = self.union(self.seen[index], read);
            self.seen.push(seen);
        }
        // A baseline is credited to all that its site depends on, through reads too.
        for (index, site) in recording.model().sites[..sites]
            .iter()
            .enumerate()
            .take_while(|_| recording.model().has_extras)
        {
            if site.has_extras() {
                let seen = self.seen[site.reads_before as usize];
                self.parents[index] = self.union(self.parents[index], seen);
            }
        }
    }

    /// The sites of a node's inputs, with their axes as the node sees them.
    #[inline]
    fn inherit(&mut self, recording: &Recording, of_node: &ByNode<SetId>, id: NodeId) -> SetId {
        let (inputs, mut shapes, mut set) = (recording.inputs(id), Vec::new(), SetId::EMPTY);
        // What lies beneath a gate depends on no site that the parameters do not.
        let first = usize::from(recording.node(id).as_gate().is_some());
        for (position, &input) in inputs.iter().enumerate().skip(first) {
            let mut sites = of_node.of(input);
            if self.classes.has_axes() && self.set(sites).has_axes() {
                sites = self.through_op(recording, (id, position), sites, &mut shapes);
            }
            set = self.union(set, sites);
        }
        set
    }

    /// The `sites` of one input, as the node sees them. `shapes` keeps those of all its inputs.
    fn through_op<'r>(
        &mut self,
        recording: &'r Recording,
        (id, position): (NodeId, usize),
        sites: SetId,
        shapes: &mut Vec<&'r [usize]>,
    ) -> SetId {
        let target = recording.axis_targets(id, position, shapes);
        if recording.rule(id).is_none_or(|rule| rule.facts().fan != Some(Fan::Reshape)) {
            return self.through(sites, |run, _| run.map.then(&target));
        }
        self.through(sites, |run, classes| {
            let batch = recording.batch_shape(classes.member(run.class, run.start));
            run.map.reshaped(batch, shapes[0], recording.shape(id))
        })
    }

    #[inline(always)]
    fn add(&mut self, set: SiteSet) -> SetId {
        with_room(&mut self.sets).push(set);
        SetId(self.sets.len() as u32 - 1)
    }

    #[inline]
    fn through(&mut self, id: SetId, align: impl Fn(&Run, &SiteClasses) -> AxisMap) -> SetId {
        if !(self.classes.has_axes() && self.set(id).has_axes()) {
            return id;
        }
        let set = self.set(id).through(|run| align(run, &self.classes), &self.classes);
        if set == *self.set(id) { id } else { self.add(set) }
    }

    #[inline(always)]
    pub fn union(&mut self, a: SetId, b: SetId) -> SetId {
        if a == b || b == SetId::EMPTY {
            return a;
        } else if a == SetId::EMPTY {
            return b;
        }
        self.add_union(a, b)
    }

    fn add_union(&mut self, a: SetId, b: SetId) -> SetId {
        if let Some(run) = self.set(a).continued_by(self.set(b)) {
            return self.add(SiteSet::of(run));
        }
        let set = self.set(a).union(self.set(b), &self.classes);
        [a, b].into_iter().find(|&id| *self.set(id) == set).unwrap_or_else(|| self.add(set))
    }
}
