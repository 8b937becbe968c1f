//! The comparison by sampling. Each replicate gives the estimate, and a finite difference of the
//! cost on the same noise.
//!
//! A step must be wide, so that draws which jump are seen to jump. A few replicates, each taken as a
//! function by itself, show how wide it can be. It then narrows whenever the tallies object.

use stochgrad::{Float, Result};

use super::difference::{Point, ordinary_rung};
use super::findings::{CheckedEntry, Findings, Method, Verdict};
use super::ladder::Ladder;
use super::layout::Layout;
use super::tally::{Tally, critical_value};
use super::trial::{Judgement, Trial};
use crate::exact::Part;
use crate::runner::{Merge, Work, chunk_size};

/// No verdict comes from fewer draws, unless `max_draws` says so.
pub(super) const LEAST_DRAWS: u64 = 4096;
/// The first batch, which mostly serves to put the steps right.
const FIRST_BATCH: u64 = 256;
/// The rate of false alarms is shared among this many looks at the tallies.
const MOST_LOOKS: u32 = 64;
/// How often the draws are doubled after a pass, while some entry looks wrong but is not yet shown so.
const MOST_SECOND_LOOKS: u32 = 6;
/// The replicates that choose the first steps.
const PROBES: u64 = 15;

/// Where the two sides come from: a model on a tape, or a pair of functions.
pub(super) trait Source<T: Float>: Sync {
    fn layout(&self) -> &Layout<T>;

    /// From a replicate to the estimator's number for each entry.
    fn estimator(&self) -> impl FnMut(u64) -> Result<Vec<f64>>;

    /// From a replicate and a point to the cost there, which is NaN outside the parameters' domain.
    fn cost(&self) -> impl FnMut(u64, &Point) -> Result<f64>;

    /// Whether the estimator may weigh the cost by the score of a discrete draw.
    fn may_be_discrete(&self) -> bool;
}

/// `truth` is the true side, if it is known exactly.
pub(super) fn compare<T: Float>(
    source: &impl Source<T>,
    truth: Option<&[CheckedEntry]>,
) -> Result<Findings> {
    let (layout, settings) = (source.layout(), &source.layout().settings);
    // The other half of the rate is for the tests of the samplers.
    let z = critical_value(
        settings.false_alarms / 2.0 / f64::from(MOST_LOOKS) / layout.entries.len() as f64,
    );
    let rungs = if truth.is_none() { Some(first_rungs(source)?) } else { None };
    let mut trial = Trial::new(source, truth, rungs);
    let (mut tallies, mut drawn, mut batch) = (trial.empty(), 0, FIRST_BATCH);
    let (mut looks, mut second_looks) = (0, 0);
    loop {
        batch = batch.max(tallies.count).min(settings.max_draws - drawn);
        let range = drawn..drawn + batch;
        let size = chunk_size(&range);
        let fresh = settings
            .runner
            .in_chunks("check", range, size, Work::Model, |chunk| trial.run(chunk))?;
        if !fresh.outside.is_empty() {
            trial = trial.kept_inside(&fresh.outside);
            tallies = trial.empty();
            continue;
        }
        tallies.merge(fresh);
        (drawn, looks) = (drawn + batch, looks + 1);
        let Judgement { entries, too_wide, is_suspect } = trial.judge(&tallies, z);
        let mut findings = layout.findings(Method::Sampling, entries);
        let narrower = trial.narrowed(too_wide.iter().copied());
        let is_stuck = !too_wide.is_empty() && narrower.is_none() || trial.has_edges();
        let is_enough = tallies.count >= settings.least_draws;
        let is_decided = match findings.verdict() {
            Verdict::Pass if is_suspect && is_enough => {
                second_looks += 1;
                second_looks > MOST_SECOND_LOOKS
            }
            Verdict::Inconclusive => is_stuck || layout.is_empty(),
            Verdict::Pass | Verdict::Fail => true,
        };
        if is_decided && is_enough || drawn >= settings.max_draws || looks >= MOST_LOOKS {
            findings.draws = drawn;
            findings.draws_needed = draws_needed(&findings, tallies.count);
            findings.notes.push(trial.describe(&tallies).into());
            return Ok(findings);
        }
        // Only differences on the same draws can tell a wrong estimator from an event not yet drawn.
        let next = match is_suspect && !trial.has_steps() {
            true => Some(Trial::new(source, truth, Some(first_rungs(source)?))),
            false => narrower,
        };
        if let Some(next) = next {
            (tallies, trial) = (next.empty(), next);
        }
    }
}

/// For each coordinate, the widest rung that serves half of the first few replicates. It changes the
/// cost by no more than the noise does, or it could step over what only a rare draw shows.
fn first_rungs<T: Float>(source: &impl Source<T>) -> Result<Vec<i32>> {
    let (layout, mut cost, mut spread) = (source.layout(), source.cost(), Tally::EMPTY);
    for replicate in 0..PROBES {
        spread.add(cost(replicate, &Point::default())?);
    }
    let mut median = |entry: &[usize]| -> Result<i32> {
        let mut rungs = Vec::new();
        for replicate in 0..PROBES {
            let function = |point: &Point| cost(replicate, point).map(Part::exact);
            rungs.extend(Ladder::new(layout, entry, function).widest(spread.range() / 2.0)?);
        }
        rungs.sort_unstable();
        Ok(rungs.get(rungs.len() / 2).copied().unwrap_or(ordinary_rung::<T>()))
    };
    let first = |i: usize| match layout.settings.order {
        _ if layout.is_pinned(&[i]) => Ok(0),
        1 => median(&[i]),
        _ => Ok(median(&[i])?.max(median(&[i, i])?)),
    };
    (0..layout.coordinates.len()).map(first).collect()
}

/// Noise falls as `1/√n`, and must leave room for a gap of about half its size.
fn draws_needed(findings: &Findings, count: u64) -> Option<u64> {
    let excess = |entry: &CheckedEntry| 1.5 * entry.margin / findings.allowed(entry.order);
    let excess = findings.derivatives().map(excess).fold(1.5, f64::max);
    let needed = if count < 2 { LEAST_DRAWS as f64 } else { count as f64 * excess * excess };
    (findings.verdict() == Verdict::Inconclusive && needed.is_finite()).then_some(needed as u64)
}
