//! The reverse pass on the tape.

use smallvec::SmallVec;
use stochgrad_tensor::Result;

use super::Routes;
use super::routes::derivative;
use crate::graph::{Flags, NodeId, Seed};
use crate::tape::{Core, Scope, Var};

/// Records the sweep from `seeds`, and gives the adjoint of each target.
pub(crate) fn record<'t>(
    core: &'t Core,
    routes: &Routes<'_>,
    seeds: &[Seed],
    targets: &[NodeId],
) -> Result<Vec<Var<'t>>> {
    let end = seeds.iter().map(|seed| seed.node.index() + 1).fold(routes.start, usize::max);
    let mut adjoints: Vec<Option<Var<'t>>> = vec![None; end - routes.start];
    let add = |adjoints: &mut [Option<Var<'t>>], node: NodeId, part: Var<'t>| {
        let slot = &mut adjoints[node.index() - routes.start];
        *slot = Some(slot.map_or(part, |sum| sum + part));
    };
    for seed in seeds.iter().filter(|seed| routes.wants(&core.recording(), seed.node)) {
        let weight = seed.weight.map_or_else(|| core.number(1.0), |weight| core.var(weight));
        add(&mut adjoints, seed.node, weight.broadcast(&core.var(seed.node).dims()));
    }
    for index in (routes.start..end).rev() {
        let Some(g) = adjoints[index - routes.start] else { continue };
        let y = core.var(NodeId(index as u32));
        let node = core.recording()[y.id].clone();
        let x: SmallVec<[Var<'t>; 4]> = node.inputs.iter().map(|&input| core.var(input)).collect();
        let scope =
            Scope { line: Some(node.line), wide: node.flags.has(Flags::WIDE), ..core.scope() };
        core.within(scope, || {
            for input in
                (0..x.len()).filter(|&input| routes.carries(&core.recording(), &node, input))
            {
                add(&mut adjoints, x[input].id, derivative(&node.kind, input, &x, y, g)?);
            }
            core.status()
        })?;
    }
    let adjoint = |&target: &NodeId| {
        let found = adjoints.get(target.index().wrapping_sub(routes.start)).copied().flatten();
        found.unwrap_or_else(|| core.number(0.0).broadcast(&core.var(target).dims()))
    };
    let found = targets.iter().map(adjoint).collect();
    core.status().map(|()| found)
}
