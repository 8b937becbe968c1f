//! Derivatives that are recorded on the tape: of a surrogate, or plain ones.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use stochgrad_tensor::{Error, ErrorKind, Float, Result};

use super::faults::Faults;
use super::lower;
use crate::graph::{Derived, Line, Lowering, NodeId, Pass, Seed, SiteId};
use crate::sweep::{self, Routes};
use crate::tape::{Core, Kind, Recording, Scope, Tape, Var};

impl<T: Float> Tape<T> {
    /// The derivative of the sum of `y` in each of `xs`, recorded on the tape, so it can be used in a
    /// model or differentiated again.
    ///
    /// This is the plain derivative, and does not seal the tape. To cross a draw, differentiate a
    /// [`surrogate`](Self::surrogate) instead, or something linear in one or in its derivatives.
    #[track_caller]
    pub fn grad<'t>(&'t self, y: Var<'t, T>, xs: &[Var<'t, T>]) -> Result<Vec<Var<'t, T>>> {
        let core = &self.core;
        let (line, y, mut targets) =
            (core.line(), core.own(y.into()).id, Vec::with_capacity(xs.len()));
        for &x in xs {
            targets.push(core.own(x.into()).id);
        }
        Ok(grad(core, y, &targets, line)?.into_iter().map(Var::typed).collect())
    }
}

pub(super) fn grad<'t>(
    core: &'t Core,
    y: NodeId,
    targets: &[NodeId],
    line: Line,
) -> Result<Vec<Var<'t>>> {
    core.status()?;
    let origin = origin(&core.recording(), y).map_err(|error| error.at(line))?;
    let lowering = match origin {
        Some(Derived { order, depth, .. }) if depth >= order => {
            let message = format!(
                "derivative {} of a surrogate of order {order}, which is unbiased only that far. Ask for `surrogate({})`",
                depth + 1,
                depth + 1,
            );
            return Err(Error::new(ErrorKind::Bias, message).at(line));
        }
        Some(Derived { order, .. }) => {
            let (lowering, recording) = (lower(core, order, line)?, core.recording());
            // The checks of lowering were for parameters, and a target may be any node.
            for &target in
                targets.iter().filter(|&&target| !matches!(recording[target].kind, Kind::Sample(_)))
            {
                Faults(&recording).expect_differentiable(
                    target,
                    &lowering.resolution.reach(target),
                    order,
                )?;
            }
            Some(lowering)
        }
        None => {
            expect_no_black_box(&core.recording(), y, targets)?;
            plain_gates(&core.recording(), y, targets).map_err(|error| error.at(line))?
        }
    };
    let gates = lowering.as_ref().map_or(&[][..], |lowering| &lowering.resolution.decisions);
    let routes = Routes::to_nodes(&core.recording(), gates, targets, y);
    let adjoints = core.within(Scope { line: Some(line), ..core.scope() }, || {
        let adjoints =
            sweep::record(core, &routes, &[Seed { node: y, weight: None, site: None }], targets)?;
        Ok::<Vec<_>, Error>(
            adjoints.into_iter().map(|adjoint| adjoint.pass(Pass::Identity)).collect(),
        )
    })?;
    core.status()?;
    if let Some(origin) = origin {
        let derived = adjoints.iter().map(|adjoint| Derived {
            node: adjoint.id,
            depth: origin.depth + 1,
            ..origin
        });
        core.recording_mut().derived.extend(derived);
    }
    Ok(adjoints)
}

/// The surrogate that `y` comes from, and how often it has been differentiated.
///
/// An expectation commutes only with linear maps that hold no draw, so anything else is refused.
fn origin(recording: &Recording, y: NodeId) -> Result<Option<Derived>> {
    let Some(first) = recording.derived.first() else { return Ok(None) };
    let tag = |node| {
        recording
            .derived
            .binary_search_by_key(&node, |derived| derived.node)
            .ok()
            .map(|i| recording.derived[i])
    };
    let (mut between, mut waiting) = (Vec::new(), BTreeSet::from([y]));
    let mut origins = BTreeMap::new();
    while let Some(node) = waiting.pop_last().filter(|&node| node >= first.node) {
        match tag(node) {
            Some(derived) => _ = origins.insert(node, derived),
            None => {
                waiting.extend(&recording[node].inputs);
                between.push(node);
            }
        }
    }
    for &id in between.iter().rev() {
        let node = &recording[id];
        let sources: Vec<Derived> =
            node.inputs.iter().filter_map(|input| origins.get(input)).copied().collect();
        let Some(&deepest) = sources.iter().max_by_key(|source| source.depth) else { continue };
        let varying: Vec<bool> =
            node.inputs.iter().map(|input| origins.contains_key(input)).collect();
        let holds_draw = node
            .inputs
            .iter()
            .zip(&varying)
            .any(|(&input, &varies)| !varies && recording[input].last_site.is_some());
        let is_linear = matches!(node.kind, Kind::Pass(_))
            || node.rule().is_some_and(|rule| rule.is_linear(&varying));
        let problem = if sources.iter().any(|source| source.order != deepest.order) {
            "mixes surrogates of different orders, whose gates may differ. Use one surrogate, of the higher order"
        } else if !recording.sites.is_empty() && (holds_draw || !is_linear) {
            "is not linear in the surrogate with fixed coefficients, so its mean is not that function of the expected \
             cost. Declare the whole objective as a cost; for a square, multiply the costs of two independent draws"
        } else {
            origins.insert(id, deepest);
            continue;
        };
        let message =
            format!("grad: {} at {} {problem}", recording.describe(id), super::place(node.line));
        return Err(Error::new(ErrorKind::Bias, message));
    }
    Ok(origins.get(&y).copied())
}

/// Refuses a plain derivative whose path runs through an op of unknown smoothness.
fn expect_no_black_box(recording: &Recording, y: NodeId, targets: &[NodeId]) -> Result<()> {
    let start = targets.iter().fold(y, |start, &target| start.min(target)).index();
    // By node: whether a path leads from it to `y`, and through which black box.
    let mut paths: Vec<Option<Option<NodeId>>> = vec![None; y.index() + 1 - start];
    paths[y.index() - start] = Some(None);
    for (place, node) in recording.nodes[start..=y.index()].iter().enumerate().rev() {
        let Some(through) = paths[place] else { continue };
        for (position, input) in node.inputs.iter().enumerate() {
            let own = node.is_black_box_in(position).then_some(NodeId((start + place) as u32));
            if let Some(input) = input.index().checked_sub(start)
                && (own.is_some() || recording.edge(&node.kind, position).is_live())
            {
                paths[input] = paths[input].max(Some(own.or(through)));
            }
        }
    }
    let lost = |&target: &NodeId| Some((target, (*paths.get(target.index() - start)?)??));
    match targets.iter().find_map(lost) {
        Some((target, op)) => Err(Faults(recording).source_enters_black_box(target, op)),
        None => Ok(()),
    }
}

/// The gates for a plain derivative. It may cross only one that the latest lowering has opened.
fn plain_gates(
    recording: &Recording,
    y: NodeId,
    targets: &[NodeId],
) -> Result<Option<Arc<Lowering>>> {
    let lowering = recording.lowerings.last().cloned();
    let is_open = |site: SiteId| {
        let decision =
            lowering.as_ref().and_then(|lowering| lowering.resolution.decisions.get(site.index()));
        decision.is_some_and(|decision| decision.open) && recording[site].path_order == usize::MAX
    };
    let start = targets.iter().fold(y, |start, &target| start.min(target)).index();
    // By node: whether it depends on a target, and through which gate that is not open.
    let mut states: Vec<Option<Option<SiteId>>> = vec![None; y.index() + 1 - start];
    for target in targets.iter().filter(|&&target| target <= y) {
        states[target.index() - start] = Some(None);
    }
    for (place, node) in recording.nodes[start..=y.index()].iter().enumerate() {
        let inherited = node
            .inputs
            .iter()
            .filter_map(|input| *states.get(input.index().checked_sub(start)?)?)
            .max();
        let state = match (inherited, &node.kind) {
            (Some(None), Kind::Sample(site)) if !is_open(*site) => Some(Some(*site)),
            _ => inherited,
        };
        states[place] = states[place].max(state);
    }
    let Some(Some(site)) = states[y.index() - start] else { return Ok(lowering) };
    let message = format!(
        "grad: the derivative crosses the draw of {}, and what that needs depends on all that is downstream. Declare \
         the costs and differentiate `surrogate(order)`, or call `backward`",
        Faults(recording).site(site),
    );
    Err(Error::new(ErrorKind::Bias, message))
}
