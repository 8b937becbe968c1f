//! What becomes of `Sample` nodes. Lowering runs when a gradient is asked for, since only then is
//! everything downstream of each site known.
//!
//! It runs the `PASSES` in turn, which leave seeds. `backward` sweeps from those, and `surrogate`
//! builds the same estimate as a node that can be differentiated to any order.

mod backprop;
mod backward;
mod boundaries;
mod chosen;
mod corrections;
mod definite;
mod estimate;
mod faults;
mod finite;
mod gates;
mod grad;
mod hessian;
mod kinks;
mod labels;
mod layout;
mod poles;
mod proposals;
mod rerun;
mod roots;
mod score;
mod surrogate;
mod terms;
mod weighted_bound;
mod what_if;

use std::sync::Arc;

use stochgrad_tensor::{Error, ErrorKind, Result};

pub use what_if::Outcome;

pub(crate) use faults::Faults;
pub(crate) use labels::{crossed_edge, labels, notes, scored_paths};
pub(crate) use terms::assign_credit;

use crate::graph::{Decision, Fallbacks, Line, Lowering, Reason, Seed};
use crate::tape::Core;

/// A step of lowering. It may record nodes, and add to what the passes before it have found.
type Pass = fn(&Core, &mut Lowering) -> Result<()>;

/// Each pass with its name in a dump.
const PASSES: &[(&str, Pass)] = &[
    ("gates", gates::resolve),
    ("costs", seed_costs),
    ("credit", score::sum_credited_costs),
    ("estimators", corrections::ask_estimators),
    ("scores", score::seed_scores),
    ("weighted bounds", weighted_bound::correct),
    ("chosen reruns", proposals::rerun_chosen),
    ("boundaries", boundaries::add_terms),
    ("kinks", kinks::find),
    ("poles", poles::find),
];

/// Those that this tape's controls call for.
#[inline]
pub(crate) fn passes(core: &Core) -> &'static [(&'static str, Pass)] {
    const PLAIN_BACKPROP: &[(&str, Pass)] =
        &[("gates", backprop::open_all), ("costs", seed_costs), ("poles", poles::find)];
    if core.controls().is_backprop { PLAIN_BACKPROP } else { PASSES }
}

/// Seals the tape and lowers it, for derivatives up to `order`.
pub(crate) fn lower(core: &Core, order: usize, line: Line) -> Result<Arc<Lowering>> {
    core.status()?;
    if let Some(known) = core.lowerings.borrow().iter().find(|known| known.order == order) {
        return Ok(known.clone());
    } else if order == 0 {
        let message = "a surrogate of order 0; expected at least 1";
        return Err(Error::new(ErrorKind::Usage, message).on_line(line));
    }
    core.seal(line);
    let spare = core.spare_lowering.take().filter(|spare| Arc::strong_count(spare) == 1);
    let mut shared = spare.unwrap_or_default();
    let lowering = Arc::get_mut(&mut shared).expect("nothing else holds it");
    lower_into(core, lowering, order, line)?;
    core.lowerings.borrow_mut().push(shared.clone());
    Ok(shared)
}

/// Runs the passes. Where they refuse a score that `Auto` chose, they run again with its path.
#[inline]
fn lower_into(core: &Core, lowering: &mut Lowering, order: usize, line: Line) -> Result<()> {
    lowering.fallbacks = Fallbacks::default();
    let mut outcome = run_passes(core, lowering, order, line);
    while outcome.is_err() && order_a_fallback(lowering) {
        outcome = run_passes(core, lowering, order, line);
    }
    outcome
}

/// Whether there was one more to try. An erratic path is noisy, and boundary terms take time, but both
/// are unbiased.
#[cold]
fn order_a_fallback(Lowering { order, resolution, fallbacks, .. }: &mut Lowering) -> bool {
    let is_erratic = |decision: &Decision| decision.reason == Reason::ErraticPath;
    if resolution.decisions.iter().any(is_erratic) {
        fallbacks.follows_erratic = true;
        return true;
    } else if *order > 1 || !fallbacks.crossing.is_empty() {
        return false;
    }
    let moving = resolution.moving_ends.iter().rev().map(|&(site, _)| site);
    let meets_jump =
        moving.filter(|site| matches!(resolution.decisions[site.index()].reason, Reason::Jump(_)));
    fallbacks.crossing.extend(meets_jump);
    !fallbacks.crossing.is_empty()
}

fn run_passes(core: &Core, lowering: &mut Lowering, order: usize, line: Line) -> Result<()> {
    lowering.restart(order);
    let run = || {
        lowering.progress.push((core.recording().end(), 0));
        for (_, pass) in passes(core) {
            pass(core, lowering)?;
            lowering.progress.push((core.recording().end(), lowering.additions.seeds.len()));
        }
        core.status()
    };
    core.attempt(|| core.as_engine(line, run))
}

/// The costs' own gradient, which runs through every open gate.
fn seed_costs(core: &Core, lowering: &mut Lowering) -> Result<()> {
    let recording = core.recording();
    let costs = recording.model().costs.iter();
    lowering.additions.seeds.extend(costs.map(|cost| Seed::cost(cost.node)));
    Ok(())
}
