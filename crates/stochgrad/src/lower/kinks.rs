//! Finds the kinks that the parameters sit exactly on. The chain rule takes one of the slopes there,
//! and is wrong even for a smooth whole: it gives `|w|²` a curvature of 0 at 0.
//!
//! An op does not say where its kinks are, so its slopes are taken just to either side of its inputs.

use rustc_hash::FxHashSet;
use smallvec::SmallVec;
use stochgrad_tensor::{Result, Tensor};

use crate::graph::{Edge, Flags, Key, NodeId, Resolution, Seed, Value};
use crate::sweep::{self, Routes};
use crate::tape::{Core, Kind, Node, Rule, Scope, Var};

/// The step to either side, as a share of the input, and at an input of 0.
const STEP: f64 = 1e-13;
const LEAST_STEP: f64 = 1e-100;
/// Slopes that differ by this share over so short a step have jumped.
const JUMP: f64 = 1e-4;

pub(super) fn find(core: &Core, resolution: &Resolution) -> Result<Vec<NodeId>> {
    let (mut kinks, mut lines) = (Vec::new(), FxHashSet::default());
    for id in (0..resolution.reach.len() as u32).map(NodeId) {
        let (node, sides, end) = {
            let recording = core.recording();
            let node = &recording[id];
            let has_kink = |&input: &usize| {
                recording.edge(&node.kind, input) == Edge::Kink
                    && recording[node.inputs[input]].flags.has(Flags::LIVE)
            };
            let sides: SmallVec<[usize; 4]> = (0..node.inputs.len()).filter(has_kink).collect();
            if sides.is_empty() || !resolution.reach(id).matters() || lines.contains(&node.line) {
                continue;
            }
            (node.clone(), sides, recording.end())
        };
        let scope = Scope { line: Some(node.line), wide: true, internal: true };
        for input in sides {
            let is_on_kink = core.within(scope, || {
                let tied = tied_elements(core, &node, input)?;
                tied.map_or(Ok(false), |tied| moves(tied, resolution))
            });
            core.recording_mut().truncate(end);
            if is_on_kink? && lines.insert(node.line) {
                kinks.push(id);
            }
        }
    }
    Ok(kinks)
}

/// A weighted sum of the elements of one input at which the op's slope jumps, if there are any.
fn tied_elements<'t>(core: &'t Core, node: &Node, input: usize) -> Result<Option<Var<'t>>> {
    let Some(rule) = node.rule() else { return Ok(None) };
    let x = core.var(node.inputs[input]);
    let step = (x.abs() * STEP + LEAST_STEP) * patternless(x)?;
    let slope = |moved: Var<'t>, of: usize| {
        let mut ids = node.inputs.clone();
        ids[input] = moved.id;
        let y = core.op(rule.clone(), &ids, node.line);
        let inputs: SmallVec<[Var<'t>; 4]> = ids.iter().map(|&id| core.var(id)).collect();
        rule.derivative(of, &inputs, y, patternless(y)?)
    };
    // The margin of `select_continuous` has no slope of its own, and switches those of the pieces.
    let is_elementwise = matches!(rule, Rule::Pointwise(_));
    let watched = (0..node.inputs.len()).filter(|&of| of == input || is_elementwise);
    let mut ties = core.number(0.0);
    for of in watched.filter(|&of| Edge::from(rule.smoothness(of)).is_live()) {
        let (below, above) = (slope(x - step, of)?, slope(x + step, of)?);
        ties += (above - below).abs().gt(JUMP * (above.abs() + below.abs()) + LEAST_STEP.sqrt());
    }
    let tied = ties.select(x * patternless(x)?, 0.0).sum();
    Ok((ties.sum().peek()?.item()? > 0.0).then_some(tied))
}

/// Whether `x` has a first or a second derivative in a parameter. If not, it rests on its kink, as a
/// masked unit does, and no harm is done.
fn moves(mut x: Var<'_>, resolution: &Resolution) -> Result<bool> {
    let core = x.core;
    let params: Vec<NodeId> = core.recording().params.iter().map(|&(_, node)| node).collect();
    for _ in 0..2 {
        let routes = Routes::to_nodes(&core.recording(), &resolution.decisions, &params, x.id);
        let seed = Seed { node: x.id, weight: None, site: None };
        x = core.number(0.0);
        for slope in sweep::record(core, &routes, &[seed], &params)? {
            if slope.stored().numbers().any(|slope| slope != 0.0) {
                return Ok(true);
            }
            x += (slope * patternless(slope)?).sum();
        }
    }
    Ok(false)
}

/// Numbers from 1 to 2 in the shape of `like`, so that no two elements stay tied or cancel.
fn patternless(like: Var<'_>) -> Result<Var<'_>> {
    let number = |index| 1.0 + Key::of_seed(1).stream(index, false).uniform();
    let numbers = Value::of(Tensor::from_fn(&like.dims(), number)?);
    Ok(like.core.leaf(Kind::Constant, numbers, like.core.line()))
}
