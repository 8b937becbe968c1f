//! Derivatives that are recorded on the tape: of a surrogate, or plain ones.

use std::sync::Arc;

use stochgrad_tensor::{Float, Result};

use super::faults::Faults;
use super::lower;
use crate::analysis::{black_box_on_path, gates_between};
use crate::graph::{
    Alias, ByNode, Decision, Derived, Flags, Kind, Line, Lowering, Mark, NodeId, Reason, Refusal,
    SiteId,
};
use crate::sweep;
use crate::tape::{Core, Gate, Inner, PathOrder, Recording, Tape, Var};

impl<T: Float> Tape<T> {
    /// The derivative of the sum of `y` in each of `xs`, recorded on the tape, so it can be used in a
    /// model or differentiated again.
    ///
    /// This is the plain derivative, and does not seal the tape. It follows a draw that you have made
    /// `Pathwise`, whose gate must then stay open, and holds still one that is discrete or `Score`. A draw
    /// that is left to `Auto` is an error. For the derivative of an expectation, see
    /// [`estimate`](Self::estimate) and [`surrogate`](Self::surrogate).
    #[track_caller]
    pub fn grad<'t>(&'t self, y: Var<'t, T>, xs: &[Var<'t, T>]) -> Result<Vec<Var<'t, T>>> {
        let core = &self.core;
        core.on_line(core.line(), || {
            let targets: Vec<NodeId> = xs.iter().map(|&x| core.own(x.into()).id).collect();
            Ok(grad(core.own(y.into()), &targets)?.into_iter().map(Var::typed).collect())
        })
    }
}

pub(super) fn grad<'t>(y: Var<'t>, targets: &[NodeId]) -> Result<Vec<Var<'t>>> {
    let (core, line) = (y.core, y.core.line());
    core.status()?;
    let origin = origin(&core.recording(), y.id, line)?;
    let mut adjoints = match origin {
        Some(origin) => sweep::grad(
            y,
            &gates_of_surrogate(core, origin, targets)?.resolution.decisions,
            targets,
        )?,
        None => sweep::grad(y, &plain_gates(core, y.id, targets)?, targets)?,
    };
    for adjoint in &mut adjoints {
        // A node of its own, since the adjoint may be one that has other uses.
        *adjoint = adjoint.alias(Alias::Identity);
        if let Some(origin) = origin {
            core.add_derived(Derived { node: adjoint.id, depth: origin.depth + 1, ..origin });
        }
    }
    core.status().map(|()| adjoints)
}

/// The gates for one more derivative of a surrogate.
fn gates_of_surrogate(core: &Core, origin: Derived, targets: &[NodeId]) -> Result<Arc<Lowering>> {
    let (order, next) = (origin.order, origin.depth + 1);
    if next > order {
        let message = format!(
            "derivative {next} of a surrogate of order {order}, which is unbiased only that far. Ask \
             for `surrogate({next})`"
        );
        return Err(Refusal::Order.error(core.line(), message));
    }
    let (lowering, recording) = (lower(core, order, core.line())?, core.recording());
    // The checks of lowering were for parameters, and a target may be any node.
    for &target in
        targets.iter().filter(|&&target| !matches!(recording.kind(target), Kind::Sample(_)))
    {
        // Every jump that a parameter moves has its boundary term.
        let is_mended = order == 1 && matches!(recording.kind(target), Kind::Param(_));
        let reach = lowering.resolution.reach(target);
        let reach = if is_mended { reach.without(Mark::RandomJump) } else { reach };
        Faults(&recording).expect_differentiable(
            target,
            &reach,
            &lowering.resolution.reach,
            order,
        )?;
    }
    Ok(lowering)
}

/// The gates for a plain derivative. Each that it crosses must be decided, by the user or by the latest
/// lowering, and is settled from then on.
fn plain_gates(core: &Core, y: NodeId, targets: &[NodeId]) -> Result<Vec<Decision>> {
    let (recording, lowering) = (core.recording(), core.lowerings.borrow().last().cloned());
    if let Some((target, op)) = black_box_on_path(&recording, y, targets) {
        return Err(Faults(&recording).source_enters_black_box(target, op));
    }
    let lowered = lowering.as_ref().map_or(&[][..], |lowering| &lowering.resolution.decisions);
    let crossed = gates_between(&recording, y, targets);
    let closed = Decision { open: false, scored: false, reason: Reason::Chosen, score: None };
    let mut gates = vec![closed; crossed.first().map_or(0, |last| last.index() + 1)];
    for &id in &crossed {
        let (site, is_backprop) = (&recording[id], core.controls().is_backprop);
        let is_pathwise = is_backprop
            || site.inner == Inner::Followed
            || (site.estimator.gate == Gate::Pathwise && site.estimator.is_plain)
            || lowered.get(id.index()).is_some_and(|gate| gate.open);
        let is_held = site.path == PathOrder::None
            || matches!(site.estimator.gate, Gate::Score | Gate::Closed);
        if !(is_held || is_pathwise && site.path == PathOrder::Any) {
            return Err(Faults(&recording).grad_crosses(id, is_pathwise, core.line()));
        }
        gates[id.index()].open = !is_held;
    }
    drop(recording);
    crossed.into_iter().for_each(|site| settle(core, site, gates[site.index()].open));
    Ok(gates)
}

/// Notes that a gradient inside the model has crossed a site.
pub(super) fn settle(core: &Core, site: SiteId, is_followed: bool) {
    if core.recording().expect_open("", core.line()).is_ok() {
        let inner = if is_followed { Inner::Followed } else { Inner::Held };
        core.edit_site(site, |site| site.inner = site.inner.max(inner));
    }
}

/// What a node has to do with surrogates.
#[derive(Clone, Copy, Default)]
enum Origin {
    #[default]
    None,
    /// It is linear in surrogates and their derivatives, of which this is the deepest.
    Linear(Derived),
    /// It depends on this node, whose mean is no function of the expected cost, for this reason.
    Spoiled(NodeId, &'static str),
}

/// The surrogate that `y` comes from, and how often it has been differentiated.
///
/// An expectation commutes only with linear maps that hold no draw, so anything else is refused.
fn origin(recording: &Recording, y: NodeId, line: Line) -> Result<Option<Derived>> {
    let Some(first) = recording.derived().first() else { return Ok(None) };
    let mut tagged = recording.derived().iter().peekable();
    let origins = ByNode::forward(first.node..y.next(), |id, known| {
        let tag = tagged.next_if(|derived| derived.node == id);
        tag.map_or_else(|| inherited_origin(recording, known, id), |&tag| Origin::Linear(tag))
    });
    match origins.of(y) {
        Origin::None => Ok(None),
        Origin::Linear(derived) => Ok(Some(derived)),
        Origin::Spoiled(id, problem) => {
            let message =
                format!("grad: {} at {} {problem}", recording.describe(id), recording.line(id));
            Err(Refusal::Grad.error(line, message))
        }
    }
}

fn inherited_origin(recording: &Recording, known: &ByNode<Origin>, id: NodeId) -> Origin {
    const MIXED: &str = "mixes surrogates of different orders, whose gates may differ. Use one \
                         surrogate, of the higher order";
    const NONLINEAR: &str = "is not linear in the surrogate with fixed coefficients, so its mean is not \
                             that function of the expected cost. Declare the whole objective as a cost; \
                             for a square, multiply the costs of two independent draws";
    let (mut deepest, mut holds_draw) = (None::<Derived>, false);
    for &input in recording.inputs(id) {
        match (known.of(input), deepest) {
            (Origin::None, _) => holds_draw |= recording.flags(input).has(Flags::RANDOM),
            (spoiled @ Origin::Spoiled(..), _) => return spoiled,
            (Origin::Linear(a), Some(b)) if a.order != b.order => {
                return Origin::Spoiled(id, MIXED);
            }
            (Origin::Linear(a), b) => deepest = b.filter(|b| b.depth > a.depth).or(Some(a)),
        }
    }
    let Some(deepest) = deepest else { return Origin::None };
    let varies = |&input: &NodeId| matches!(known.of(input), Origin::Linear(_));
    let varying: Vec<bool> = recording.inputs(id).iter().map(varies).collect();
    let is_linear = matches!(recording.kind(id), Kind::Alias(_))
        || recording.rule(id).is_some_and(|rule| rule.is_linear(&varying));
    match recording.model().sites.is_empty() || (is_linear && !holds_draw) {
        true => Origin::Linear(deepest),
        false => Origin::Spoiled(id, NONLINEAR),
    }
}
