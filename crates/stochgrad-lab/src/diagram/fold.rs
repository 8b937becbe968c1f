//! Folds a tape into a few blocks and the links between them, in one pass each way.
//!
//! A node's work is bounded by the number of blocks, so the time is linear in the tape.

use std::collections::BTreeMap;

use super::block::{Block, Blocks, Role};
use super::graph::{Edge, Graph, Kind, Node};

/// A set of blocks, one bit each.
type Set = u64;

fn members(set: Set) -> impl Iterator<Item = usize> {
    (0..Set::BITS - set.leading_zeros()).map(|i| i as usize).filter(move |i| set >> i & 1 == 1)
}

/// A run of plain ops: its length, and the names of the first few.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Ops {
    pub count: usize,
    pub first: [&'static str; 3],
}

impl Ops {
    fn then(mut self, name: &'static str) -> Self {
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
}

impl Flow {
    const PATHWISE: Self = Self { pathwise: true, score: false };
    const SCORE: Self = Self { pathwise: false, score: true };

    fn add(&mut self, other: Self) {
        self.pathwise |= other.pathwise;
        self.score |= other.score;
    }
}

/// All that joins one block to another.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Link {
    /// The longest run of ops by which a value passes, if one does.
    pub ops: Option<Ops>,
    pub flow: Flow,
    /// It joins a closed site to a cost that the site is credited with.
    pub credit: bool,
    /// It joins a read to a cost that was declared after it.
    pub after_read: bool,
}

pub(super) struct Folded<'g> {
    pub blocks: Vec<Block<'g>>,
    /// By source and target.
    pub links: BTreeMap<(usize, usize), Link>,
}

/// The nearest blocks upstream of a node, each with the ops since.
type Trails = Vec<(usize, Ops)>;

struct Folder<'g> {
    graph: &'g Graph,
    blocks: Blocks<'g>,
    links: BTreeMap<(usize, usize), Link>,
    trails: Vec<Trails>,
    /// The blocks of closed sites that each node depends on.
    depends: Vec<Set>,
}

pub(super) fn fold(graph: &Graph) -> Folded<'_> {
    let (blocks, links, trails, depends) = Default::default();
    let mut folder = Folder { graph, blocks, links, trails, depends };
    for (node, flow) in graph.nodes.iter().zip(flows(graph)) {
        folder.visit(node, flow);
    }
    folder.join_reads_and_costs();
    Folded { blocks: folder.blocks.list, links: folder.links }
}

/// What each node hands back to its live inputs; `None` if no cost, read or site depends on it.
fn flows(graph: &Graph) -> Vec<Option<Flow>> {
    let mut flows: Vec<Option<Flow>> = vec![None; graph.nodes.len()];
    graph.reads.iter().for_each(|read| flows[read.node] = Some(Flow::default()));
    graph.costs.iter().for_each(|cost| flows[cost.node] = Some(Flow::PATHWISE));
    for (i, node) in graph.nodes.iter().enumerate().rev() {
        if let Kind::Site { index } = node.kind {
            let open = graph.sites[index].open;
            flows[i] = Some(if open { flows[i].unwrap_or_default() } else { Flow::SCORE });
        }
        let Some(flow) = flows[i] else { continue };
        for &(input, edge) in &node.inputs {
            flows[input].get_or_insert_default().add(if edge.is_live() {
                flow
            } else {
                Flow::default()
            });
        }
    }
    flows
}

impl<'g> Folder<'g> {
    fn visit(&mut self, node: &'g Node, flow: Option<Flow>) {
        let mut depends = node.inputs.iter().fold(0, |set, &(input, _)| set | self.depends[input]);
        let mut join = |role, name, site| self.blocks.join(role, name, node.line, node, site);
        let trails = match (&node.kind, flow) {
            (Kind::Param { name }, _) => {
                let prefix = name.split('.').find(|part| !part.is_empty()).unwrap_or(name);
                vec![(join(Role::Param, prefix, None), Ops::default())]
            }
            (Kind::Constant, _) | (_, None) => Vec::new(),
            (Kind::Input { name }, _) => vec![(join(Role::Input, name, None), Ops::default())],
            (Kind::Site { index }, Some(flow)) => {
                let site = &self.graph.sites[*index];
                let role = Role::Site { open: site.open, biased: site.biased };
                let block = join(role, &site.name, Some(site));
                depends |= Set::from(!site.open) << block;
                for &(input, edge) in &node.inputs {
                    self.link(input, block, if edge.is_live() { flow } else { Flow::default() });
                }
                vec![(block, Ops::default())]
            }
            (Kind::Op { name }, _) => self.through_op(node, name),
        };
        self.trails.push(trails);
        self.depends.push(depends);
    }

    /// Extends the inputs' trails by an op. One that cuts a path becomes a block itself.
    fn through_op(&mut self, node: &'g Node, name: &'static str) -> Trails {
        let mut trails = Trails::new();
        let mut cut = None;
        for &(input, edge) in &node.inputs {
            let has_path = |&(block, _): &(usize, Ops)| {
                matches!(self.blocks.list[block].role, Role::Param | Role::Site { .. })
            };
            if edge.is_live() || !self.trails[input].iter().any(has_path) {
                trails.extend(self.trails[input].iter().map(|&(from, ops)| (from, ops.then(name))));
                continue;
            }
            let role = if edge == Edge::Stop { Role::Stop } else { Role::Jump };
            let block =
                *cut.get_or_insert_with(|| self.blocks.join(role, name, node.line, node, None));
            self.link(input, block, Flow::default());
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

    fn join_reads_and_costs(&mut self) {
        let Graph { nodes, reads, costs, .. } = self.graph;
        // Entry `n` holds the blocks of the first `n` reads, and the sites that those depend on.
        let mut seen: Vec<(Set, Set)> = vec![(0, 0)];
        for (n, read) in reads.iter().enumerate() {
            let block = self.blocks.join(Role::Read, "read", read.line, &nodes[read.node], None);
            self.link(read.node, block, Flow::default());
            seen.push((seen[n].0 | 1 << block, seen[n].1 | self.depends[read.node]));
        }
        for cost in costs {
            let block = self.blocks.join(Role::Cost, "cost", cost.line, &nodes[cost.node], None);
            self.link(cost.node, block, Flow::PATHWISE);
            let (reads, sites) = seen[cost.reads_before];
            for read in members(reads) {
                self.links.entry((read, block)).or_default().after_read = true;
            }
            for site in members(sites | self.depends[cost.node]) {
                self.links.entry((site, block)).or_default().credit = true;
            }
        }
    }
}
