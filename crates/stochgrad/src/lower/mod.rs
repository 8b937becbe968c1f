//! What becomes of `Sample` nodes. Lowering runs when a gradient is asked for, since only then is
//! everything downstream of each site known.
//!
//! It runs the [`PASSES`] in turn, which leave seeds. `backward` sweeps from those, and `surrogate`
//! builds the same estimate as a node that can be differentiated to any order.

mod backward;
mod corrections;
mod faults;
mod finite;
mod gates;
mod grad;
mod hessian;
mod kinks;
mod labels;
mod layout;
mod rerun;
mod score;
mod surrogate;
mod terms;
mod weighted_bound;
mod what_if;

use std::sync::Arc;

use stochgrad_tensor::{Error, ErrorKind, Result};

pub use what_if::Outcome;

pub(crate) use faults::Faults;
pub(crate) use labels::{labels, notes};
pub(crate) use terms::assign_credit;

use crate::graph::{Decision, Erratic, Line, Lowering, Reason, Seed};
use crate::tape::Core;

/// A step of lowering. It may record nodes, and add to what the passes before it have found.
type Pass = fn(&Core, &mut Lowering) -> Result<()>;

/// Each pass with its name in a dump.
pub(crate) const PASSES: &[(&str, Pass)] = &[
    ("gates", gates::resolve),
    ("costs", seed_costs),
    ("credit", score::sum_credited_costs),
    ("estimators", corrections::ask_estimators),
    ("scores", score::seed_scores),
    ("weighted bounds", weighted_bound::correct),
    ("kinks", kinks::find),
];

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
    let mut outcome = run_passes(core, lowering, order, line, Erratic::Score);
    // An erratic path is noisy but unbiased, so it is better than a refusal that its score would bring.
    let is_erratic = |decision: &Decision| decision.reason == Reason::ErraticPath;
    if outcome.is_err() && lowering.resolution.decisions.iter().any(is_erratic) {
        outcome = run_passes(core, lowering, order, line, Erratic::Follow);
    }
    outcome?;
    core.lowerings.borrow_mut().push(shared.clone());
    Ok(shared)
}

fn run_passes(
    core: &Core,
    lowering: &mut Lowering,
    order: usize,
    line: Line,
    erratic: Erratic,
) -> Result<()> {
    lowering.restart(order, erratic);
    let passes = || {
        lowering.progress.push((core.recording().end(), 0));
        for (_, pass) in PASSES {
            pass(core, lowering)?;
            lowering.progress.push((core.recording().end(), lowering.additions.seeds.len()));
        }
        core.status()
    };
    core.attempt(|| core.as_engine(line, passes))
}

/// The costs' own gradient, which runs through every open gate.
fn seed_costs(core: &Core, lowering: &mut Lowering) -> Result<()> {
    let recording = core.recording();
    let costs = recording.model().costs.iter();
    lowering.additions.seeds.extend(costs.map(|cost| Seed::cost(cost.node)));
    Ok(())
}
