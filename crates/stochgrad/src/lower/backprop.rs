//! Plain backpropagation: every gate that has a path is open, and what that gets wrong is labelled.

use rustc_hash::FxHashSet;
use stochgrad_tensor::Result;

use super::gates::through_gate;
use crate::analysis::{false_edges, jumps_at_random, live_sources, mark_ends, spread};
use crate::graph::{Decision, Doubt, Edge, Lowering, NodeId, Reason};
use crate::tape::{Core, PathOrder};

pub(super) fn open_all(core: &Core, lowering: &mut Lowering) -> Result<()> {
    let (Lowering { order, resolution, doubts, .. }, recording) = (lowering, core.recording());
    let (model, mut end) = (recording.model(), recording.model_end());
    let sites = model.sites.iter().take_while(|site| site.start < end);
    resolution.decisions.extend(sites.map(|site| {
        let open = site.path != PathOrder::None;
        let reason = if open { Reason::Forced } else { Reason::NoPath };
        Decision { open, scored: false, reason, score: None }
    }));
    resolution.false_edges = false_edges(&recording);
    let (reach, false_edges) = (&mut resolution.reach, &resolution.false_edges);
    mark_ends(&recording, reach);
    while let Some(id) = spread(&recording, reach, NodeId::POISON..end, *order, false_edges) {
        if let Some(site) = recording.node(id).as_gate() {
            through_gate(&recording, reach, site, resolution.decisions[site.index()].open);
        }
        end = id;
    }

    let sources = live_sources(&recording, |site| resolution.decisions[site.index()].open);
    let moves = |node: NodeId| sources.of(node).is_some();
    let doubt = |id: NodeId| match recording.node(id).as_gate() {
        Some(site) => {
            let is_unserved = !recording[site].path.serves(*order);
            (is_unserved && recording.inputs(id)[1..].iter().any(|&p| moves(p)))
                .then_some(Doubt::Gate)
        }
        None => {
            let mut edges = recording.edges(id).enumerate();
            let is_wrong = edges.any(|(position, (input, edge))| {
                let jumps = edge == Edge::Jump || (edge == Edge::Kink && *order > 1);
                let is_crossed = || jumps_at_random(&recording, id, *order);
                jumps && moves(input) && (is_crossed() || recording.is_black_box(id, position))
            });
            (is_wrong && false_edges.binary_search(&id).is_err()).then_some(Doubt::Jump)
        }
    };
    let matters = |id: &NodeId| reach[id.index()].matters();
    let nodes = NodeId::POISON.until(recording.model_end()).filter(matters);
    let found = nodes.filter_map(|id| Some((doubt(id)?, id, recording.line(id))));
    let reads = (0..).zip(&model.reads).filter(|(_, read)| moves(read.node));
    let reads = reads.map(|(index, read)| (Doubt::Read(index), read.node, read.line));
    let mut lines = FxHashSet::default();
    let firsts = found
        .chain(reads)
        .filter(|&(doubt, _, line)| lines.insert((std::mem::discriminant(&doubt), line)));
    doubts.extend(firsts.map(|(doubt, id, _)| (doubt, id)));
    Ok(())
}
