//! Finds the kinks that the parameters sit exactly on. The chain rule takes one of the slopes there,
//! and is wrong even for a smooth whole: it gives `|w|²` a curvature of 0 at 0.
//!
//! An op does not say where its kinks are, so its slopes are taken just to either side of its inputs.

use rustc_hash::FxHashSet;
use smallvec::SmallVec;
use stochgrad_tensor::{Result, Tensor};

use crate::graph::{Doubt, Edge, Flags, Key, Kind, Lowering, NodeId, Precision, Resolution, Value};
use crate::sweep;
use crate::tape::{Core, Rule, Var};

/// The step to either side, as a share of the input, and at an input of 0.
const STEP: f64 = 1e-13;
const LEAST_STEP: f64 = 1e-100;
/// Slopes that differ by this share over so short a step have jumped.
const JUMP: f64 = 1e-4;

pub(super) fn find(core: &Core, lowering: &mut Lowering) -> Result<()> {
    let Lowering { order: 2.., resolution, doubts, .. } = lowering else { return Ok(()) };
    let mut lines = FxHashSet::default();
    for y in NodeId::POISON.until(NodeId(resolution.reach.len() as u32)).map(|id| core.var(id)) {
        let edges: SmallVec<[_; 4]> = core.recording().edges(y.id).collect();
        for (input, &(x, edge)) in edges.iter().enumerate() {
            let may_cross = edge == Edge::Kink && core.var(x).flags().has(Flags::LIVE);
            if !may_cross || !resolution.reach(y.id).matters() {
                continue;
            }
            let line = core.recording().line(y.id);
            let is_on_kink =
                || tied_elements(y, input)?.map_or(Ok(false), |x| moves(x, resolution));
            if !lines.contains(&line)
                && core.scratch(|| core.as_rule(line, Precision::Double, is_on_kink))?
            {
                lines.insert(line);
                doubts.push((Doubt::Kink, y.id));
            }
        }
    }
    Ok(())
}

/// A weighted sum of the elements of one input at which the slope of the op `y` jumps, if there are any.
fn tied_elements<'t>(y: Var<'t>, input: usize) -> Result<Option<Var<'t>>> {
    let (core, x, kind) = (y.core, y.inputs()[input], y.core.recording().kind(y.id));
    let Some(rule) = core.recording().rule(y.id) else { return Ok(None) };
    let step = (x.abs() * STEP + LEAST_STEP) * patternless(x)?;
    let slope = |moved: Var<'t>, of: usize| {
        let mut inputs = y.inputs();
        inputs[input] = moved;
        let y =
            core.op(rule.clone(), &inputs.iter().map(|x| x.id).collect::<Vec<_>>(), core.line());
        rule.derivative(of, &inputs, y, patternless(y)?)
    };
    // The margin of `select_continuous` has no slope of its own, and switches those of the pieces.
    let is_elementwise = matches!(rule, Rule::Pointwise(_));
    let watched = (0..y.inputs().len()).filter(|&of| of == input || is_elementwise);
    let mut ties = core.number(0.0);
    for of in watched.filter(|&of| core.recording().edge(kind, of).is_live()) {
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
    let params: Vec<NodeId> =
        core.recording().model().params.iter().map(|&(_, node)| node).collect();
    for _ in 0..2 {
        let slopes = sweep::grad(x, &resolution.decisions, &params)?;
        x = core.number(0.0);
        for slope in slopes {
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
