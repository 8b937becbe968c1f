//! The reverse pass on the tape.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use stochgrad_tensor::{Error, ErrorKind, Result, kernel};

use super::Routes;
use crate::graph::{Decision, Kind, NodeId, Seed};
use crate::ops::{Piece, add_back};
use crate::tape::{Core, Rule, Var};

/// What will be done with the adjoints.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// They may be differentiated in turn.
    Differentiable,
    /// Only their values count, and those must be what the sweep on numbers gives.
    Final,
}

/// The derivative of the sum of `y` in each target, through the `gates` as they are set.
pub(crate) fn grad<'t>(y: Var<'t>, gates: &[Decision], targets: &[NodeId]) -> Result<Vec<Var<'t>>> {
    let routes = Routes::to_nodes(&y.core.recording(), gates, targets.to_vec(), y.id.next());
    record(y.core, &routes, &[Seed::cost(y.id)], targets, Purpose::Differentiable)
}

/// Records the sweep from `seeds`, and gives the adjoint of each target.
pub(crate) fn record<'t>(
    core: &'t Core,
    routes: &Routes<'_>,
    seeds: &[Seed],
    targets: &[NodeId],
    purpose: Purpose,
) -> Result<Vec<Var<'t>>> {
    let end = seeds.iter().map(|seed| seed.node.next()).fold(routes.start, NodeId::max);
    let mut adjoints = FxHashMap::<NodeId, Var<'t>>::default();
    // The adjoints of slices wait for their whole, and then all go into it at once.
    let mut pieces = FxHashMap::<NodeId, Vec<Piece<'t>>>::default();
    let add = |adjoints: &mut FxHashMap<_, Var<'t>>, to: Var<'t>, part: Var<'t>| {
        let sum = |sum: Var<'t>| core.as_rule(core.line(), to.precision(), || sum + part);
        adjoints.entry(to.id).and_modify(|known| *known = sum(*known)).or_insert(part);
    };
    for seed in seeds.iter().filter(|seed| routes.wants(&core.recording(), seed.node)) {
        let weight = seed.weight.map_or_else(|| core.number(1.0), |weight| core.var(weight));
        let node = core.var(seed.node);
        add(&mut adjoints, node, weight.broadcast(&node.dims()));
    }
    for y in routes.start.until(end).rev().map(|id| core.var(id)) {
        if !adjoints.contains_key(&y.id) && !pieces.contains_key(&y.id) {
            continue;
        }
        let line = core.recording().line(y.id);
        core.as_rule(line, y.precision(), || {
            let g = adjoints.get(&y.id).copied().unwrap_or_else(|| y.zeros());
            let g = pieces.remove(&y.id).map_or(g, |pieces| add_back(g, &pieces));
            adjoints.insert(y.id, g);
            let (x, rule) = (y.inputs(), core.recording().rule(y.id));
            let carried = routes.carried(&core.recording(), y.id);
            for input in carried {
                if let Some(part) = rule.as_ref().and_then(|rule| rule.facts().part) {
                    let piece = Piece { part, values: g, index: x.get(1).copied() };
                    pieces.entry(x[0].id).or_default().push(piece);
                    continue;
                }
                let part = vjp(y, &x, input, g)?;
                // The sweep on numbers skips a scalar whose adjoint is 0, whatever a rule makes of that.
                let is_guarded = purpose == Purpose::Final && y.rank() == 0 && may_leak(&rule, &x);
                add(&mut adjoints, x[input], if is_guarded { g.select(part, 0.0) } else { part });
            }
            core.status()
        })?;
    }
    let adjoint = |&target: &NodeId| match adjoints.get(&target) {
        Some(&adjoint) => adjoint,
        None => core.var(target).zeros(),
    };
    let found = targets.iter().map(adjoint).collect();
    core.status().map(|()| found)
}

/// Whether a rule might turn an adjoint of 0 into NaN.
fn may_leak(rule: &Option<Rule>, inputs: &[Var<'_>]) -> bool {
    let varying = SmallVec::<[bool; 8]>::from_elem(true, inputs.len());
    matches!(rule, Some(rule @ Rule::General(_)) if !rule.is_linear(&varying))
}

/// The adjoint of one input of `y`, from its adjoint `g`: on the tape, and in that input's shape.
pub(super) fn vjp<'t>(y: Var<'t>, x: &[Var<'t>], input: usize, g: Var<'t>) -> Result<Var<'t>> {
    let (core, reads) = (y.core, y.core.rule_reads());
    let (kind, rule) = (core.recording().kind(y.id), core.recording().rule(y.id));
    let adjoint = match (kind, &rule) {
        (_, Some(rule)) => rule.derivative(input, x, y, g),
        (Kind::Shortcut(op), _) if input > 0 => {
            Ok((op.get().vjp_on_tape)(input - 1, &x[1..], y, g))
        }
        _ => return Ok(g),
    };
    let adjoint = core.own(adjoint.map_err(|error| error.on_line(core.line()))?.into());
    core.status()?;
    let (found, shape) = (adjoint.dims(), x[input].dims());
    if found != shape && !kernel::broadcast_shapes(&found, &shape).is_ok_and(|all| all == found) {
        let message = format!(
            "{}: the derivative for input {input} has shape {found:?}; expected {shape:?}, or a shape \
             that it broadcasts to",
            rule.as_ref().map_or("", Rule::name)
        );
        return Err(Error::new(ErrorKind::Shape, message).on_line(core.line()));
    }
    Ok(adjoint.sum_to(&shape).given_reads(reads))
}
