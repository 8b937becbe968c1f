//! Folds a tape into a few blocks and the links between them, in one pass each way.
//!
//! A node's work is bounded by the number of blocks, so the time is linear in the tape.

use std::collections::BTreeMap;

use stochgrad::inspect::{FlowKind, FlowNode, SiteExplanation};

use super::block::{Block, Blocks, Role};

/// A set of blocks, one bit each.
type Set = u64;

fn members(set: Set) -> impl Iterator<Item = usize> {
    (0..Set::BITS - set.leading_zeros()).map(|i| i as usize).filter(move |i| set >> i & 1 == 1)
}

/// A run of plain ops: its length, and the names of the first few.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Ops<'g> {
    pub count: usize,
    pub first: [&'g str; 3],
}

impl<'g> Ops<'g> {
    fn then(mut self, name: &'g str) -> Self {
        if let Some(slot) = self.first.get_mut(self.count) {
            *slot = name;
        }
        Self { count: self.count + 1, ..self }
    }

    fn longer(self, other: Self) -> Self {
        if other.count > self.count { other } else { self }
    }
}

/// Which gradients run back along something.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Flow {
    pub pathwise: bool,
    pub score: bool,
    pub boundary: bool,
}

impl Flow {
    const PATHWISE: Self = Self { pathwise: true, score: false, boundary: false };
    const SCORE: Self = Self { pathwise: false, score: true, boundary: false };
    const BOUNDARY: Self = Self { pathwise: false, score: false, boundary: true };

    fn add(&mut self, other: Self) {
        self.pathwise |= other.pathwise;
        self.score |= other.score;
        self.boundary |= other.boundary;
    }
}

/// All that joins one block to another.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Link<'g> {
    /// The longest run of ops by which a value passes, if one does.
    pub ops: Option<Ops<'g>>,
    pub flow: Flow,
    /// It joins a closed site to a cost that the site is credited with.
    pub credit: bool,
    /// It joins a read to a cost that was declared after it.
    pub after_read: bool,
}

pub(super) struct Folded<'g> {
    pub blocks: Vec<Block<'g>>,
    /// By source and target.
    pub links: BTreeMap<(usize, usize), Link<'g>>,
}

/// The nearest blocks upstream of a node, each with the ops since.
type Trails<'g> = Vec<(usize, Ops<'g>)>;

#[derive(Default)]
struct Folder<'g> {
    blocks: Blocks<'g>,
    links: BTreeMap<(usize, usize), Link<'g>>,
    trails: Vec<Trails<'g>>,
    /// The blocks of closed sites that each node depends on.
    depends: Vec<Set>,
    /// The blocks of the reads so far, and of the closed sites that those depend on.
    reads: Set,
    seen: Set,
}

pub(super) fn fold<'g>(nodes: &'g [FlowNode], sites: &'g [SiteExplanation]) -> Folded<'g> {
    let mut sites = sites.iter();
    let site = |node: &FlowNode| (node.kind() == FlowKind::Site).then(|| sites.next())?;
    let sites: Vec<_> = nodes.iter().map(site).collect();
    let mut folder = Folder::default();
    for ((node, &site), flow) in nodes.iter().zip(&sites).zip(flows(nodes, &sites)) {
        folder.visit(node, site, flow);
    }
    Folded { blocks: folder.blocks.list, links: folder.links }
}

/// What each node hands back to its live inputs.
fn flows(nodes: &[FlowNode], sites: &[Option<&SiteExplanation>]) -> Vec<Flow> {
    let mut flows = vec![Flow::default(); nodes.len()];
    for (i, node) in nodes.iter().enumerate().rev() {
        if node.kind() == FlowKind::Cost {
            flows[i] = Flow::PATHWISE;
        } else if sites[i].is_some_and(|site| !site.is_open()) {
            flows[i] = Flow::SCORE;
        }
        let flow = flows[i];
        node.inputs()
            .iter()
            .filter(|(_, live)| *live)
            .for_each(|&(input, _)| flows[input].add(flow));
        if node.has_boundary_term() {
            node.inputs().iter().for_each(|&(input, _)| flows[input].add(Flow::BOUNDARY));
        }
    }
    flows
}

impl<'g> Folder<'g> {
    fn visit(&mut self, node: &'g FlowNode, site: Option<&'g SiteExplanation>, flow: Flow) {
        let mut depends =
            node.inputs().iter().fold(0, |set, &(input, _)| set | self.depends[input]);
        let name = node.name();
        let prefix = || name.split('.').find(|part| !part.is_empty()).unwrap_or(name);
        let (role, name) = match (node.kind(), site) {
            (_, Some(site)) => {
                (Role::Site { open: site.is_open(), biased: site.is_biased() }, name)
            }
            (FlowKind::Param, _) => (Role::Param, prefix()),
            (FlowKind::Input, _) => (Role::Input, name),
            (FlowKind::Read, _) => (Role::Read, name),
            (FlowKind::Cost, _) => (Role::Cost, name),
            _ => {
                let trails = self.through_op(node);
                self.trails.push(trails);
                self.depends.push(depends);
                return;
            }
        };
        let block = self.blocks.join(role, name, node, site);
        node.inputs().iter().for_each(|&(input, _)| self.link(input, block, flow));
        match role {
            Role::Site { open: false, .. } => depends |= 1 << block,
            Role::Read => (self.reads, self.seen) = (self.reads | 1 << block, self.seen | depends),
            Role::Cost => {
                for read in members(self.reads) {
                    self.links.entry((read, block)).or_default().after_read = true;
                }
                for site in members(self.seen | depends) {
                    self.links.entry((site, block)).or_default().credit = true;
                }
            }
            _ => {}
        }
        self.trails.push(vec![(block, Ops::default())]);
        self.depends.push(depends);
    }

    /// Extends the inputs' trails by an op. One that cuts a path becomes a block itself.
    fn through_op(&mut self, node: &'g FlowNode) -> Trails<'g> {
        let (mut trails, mut cut, name) = (Trails::new(), None, node.name());
        for &(input, is_live) in node.inputs() {
            let has_path = |&(block, _): &(usize, Ops)| {
                matches!(self.blocks.list[block].role, Role::Param | Role::Site { .. })
            };
            if is_live || !self.trails[input].iter().any(has_path) {
                trails.extend(self.trails[input].iter().map(|&(from, ops)| (from, ops.then(name))));
                continue;
            }
            let role = if node.kind() == FlowKind::Stop { Role::Stop } else { Role::Jump };
            let block = *cut.get_or_insert_with(|| self.blocks.join(role, name, node, None));
            self.link(input, block, Flow { boundary: node.has_boundary_term(), ..Flow::default() });
        }
        trails.extend(cut.map(|block| (block, Ops::default())));
        trails.sort_by_key(|&(block, ops)| (block, std::cmp::Reverse(ops.count)));
        trails.dedup_by_key(|&mut (block, _)| block);
        trails.shrink_to_fit();
        trails
    }

    /// Links the blocks just upstream of a node to `target`.
    fn link(&mut self, node: usize, target: usize, flow: Flow) {
        for &(source, ops) in &self.trails[node] {
            let link = self.links.entry((source, target)).or_default();
            link.ops = Some(link.ops.unwrap_or_default().longer(ops));
            if self.blocks.list[source].role != Role::Input {
                link.flow.add(flow);
            }
        }
    }
}
