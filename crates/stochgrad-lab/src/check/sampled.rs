//! The comparison by sampling. Each replicate gives the estimate, and a finite difference of the
//! cost on the same noise. The steps are wide, so that draws which jump are seen to jump.

use std::collections::BTreeMap;
use std::ops::Range;

use stochgrad::{ErrorKind, Float, Result, Tape};

use super::difference::{Difference, Point, first_step, stencil};
use super::findings::{CheckedEntry, Findings, Method, Verdict};
use super::subject::Subject;
use super::tally::{Tally, critical_value};
use crate::exact::epsilon;
use crate::replicates::{Merge, Replicates};

pub(super) const FIRST_LOOK: u64 = 4096;
/// The rate of false alarms is shared among this many looks at the tallies.
const MOST_LOOKS: u32 = 48;
/// The first step, as a share of a parameter's scale.
const WIDEST: f64 = 0.125;

/// `truth` is the true side, if it is known exactly.
pub(super) fn compare<T: Float>(
    subject: &Subject<'_, T>,
    truth: Option<&[CheckedEntry]>,
) -> Result<Findings> {
    let settings = subject.settings;
    // The other half of the rate is for the tests of the samplers.
    let z = critical_value(
        settings.false_alarms / 2.0 / f64::from(MOST_LOOKS) / subject.entries.len() as f64,
    );
    let steps =
        subject.coordinates.iter().map(|coordinate| first_step(coordinate, WIDEST)).collect();
    // The runner only deals out the chunks: a replicate here takes several tapes, of either width.
    let runner =
        Replicates { title: "check".into(), ..Replicates::new(&|_| Ok(()), settings.seed) };
    let mut trial = Trial::new(subject, truth, steps);
    let (mut tallies, mut drawn, mut looks) = (trial.empty(), 0, 0);
    loop {
        let batch = tallies.count.max(settings.first_look).min(settings.max_draws - drawn);
        let fresh = runner.in_chunks(drawn..drawn + batch, false, |chunk| trial.run(chunk))?;
        if fresh.outside.is_empty() {
            tallies.merge(fresh);
            (drawn, looks) = (drawn + batch, looks + 1);
        } else if let Some(narrower) = trial.narrowed(fresh.outside.iter().map(|&i| (i, 0.25))) {
            (tallies, trial) = (narrower.empty(), narrower);
            continue;
        } else {
            (tallies, looks) = (trial.empty(), MOST_LOOKS);
        }
        let (mut findings, too_wide) = trial.judge(&tallies, z);
        if findings.verdict() != Verdict::Inconclusive
            || drawn >= settings.max_draws
            || looks >= MOST_LOOKS
            || subject.coordinates.is_empty()
        {
            findings.draws = drawn;
            findings.draws_needed = draws_needed(&findings, tallies.count);
            return Ok(findings);
        }
        if let Some(narrower) = trial.narrowed(too_wide.into_iter()) {
            (tallies, trial) = (narrower.empty(), narrower);
        }
    }
}

/// Noise falls as `1/√n`, and must leave room for a gap of about half its size.
fn draws_needed(findings: &Findings, count: u64) -> Option<u64> {
    let excess = |entry: &CheckedEntry| 1.5 * entry.margin / findings.allowed(entry.order);
    let excess = findings.derivatives().map(excess).fold(1.5, f64::max);
    let needed = if count < 2 { FIRST_LOOK as f64 } else { count as f64 * excess * excess };
    (findings.verdict() == Verdict::Inconclusive && needed.is_finite()).then_some(needed as u64)
}

/// One choice of steps.
struct Trial<'s, 'a, T: Float> {
    subject: &'s Subject<'a, T>,
    truth: Option<&'s [CheckedEntry]>,
    steps: Vec<f64>,
    /// Where the cost is needed, with the parameters' own point first.
    points: Vec<Point>,
    /// By entry: for each quotient, the places of its points and their weights.
    stencils: Vec<[Vec<(usize, f64)>; 4]>,
}

/// What the replicates have shown of one entry.
#[derive(Clone, Copy)]
struct Sides {
    estimate: Tally,
    /// The estimate less the finite difference.
    gap: Tally,
    difference: Tally,
    removed: Tally,
    kink: Tally,
}

struct Tallies {
    count: u64,
    entries: Vec<Sides>,
    /// The coordinates whose steps left the model's domain.
    outside: Vec<usize>,
}

impl Merge for Tallies {
    fn merge(&mut self, later: Self) {
        self.count += later.count;
        self.outside.extend(later.outside);
        for (own, later) in self.entries.iter_mut().zip(&later.entries) {
            own.estimate.merge(&later.estimate);
            own.gap.merge(&later.gap);
            own.difference.merge(&later.difference);
            own.removed.merge(&later.removed);
            own.kink.merge(&later.kink);
        }
    }
}

impl<'s, 'a, T: Float> Trial<'s, 'a, T> {
    fn new(
        subject: &'s Subject<'a, T>,
        truth: Option<&'s [CheckedEntry]>,
        steps: Vec<f64>,
    ) -> Self {
        let (mut places, mut points) = (BTreeMap::new(), Vec::new());
        let mut place = |(point, weight): (Point, f64)| {
            let place = places.entry(point).or_insert_with_key(|point| {
                points.push(point.clone());
                points.len() - 1
            });
            (*place, weight)
        };
        let entries = subject.entries.iter().filter(|_| truth.is_none());
        let stencils = entries
            .map(|entry| {
                stencil(entry, |i| steps[i])
                    .map(|terms| terms.into_iter().map(&mut place).collect())
            })
            .collect();
        Self { subject, truth, steps, points, stencils }
    }

    /// With these coordinates' steps cut by these factors, unless none can be.
    fn narrowed(&self, factors: impl Iterator<Item = (usize, f64)>) -> Option<Self> {
        let mut steps = self.steps.clone();
        for (i, factor) in factors {
            let value = self.subject.coordinates[i].value.abs();
            let least = 64.0 * epsilon::<T>() * if value > 0.0 { value } else { 1.0 };
            if self.steps[i] * factor > least {
                steps[i] = steps[i].min(self.steps[i] * factor);
            }
        }
        (steps != self.steps).then(|| Self::new(self.subject, self.truth, steps))
    }

    fn empty(&self) -> Tallies {
        let none = Tally::EMPTY;
        let sides =
            Sides { estimate: none, gap: none, difference: none, removed: none, kink: none };
        Tallies { count: 0, entries: vec![sides; self.subject.entries.len()], outside: Vec::new() }
    }

    fn run(&self, chunk: Range<u64>) -> Result<Tallies> {
        let (subject, mut tallies) = (self.subject, self.empty());
        let mut tape = subject.tape(&subject.controls, subject.params.clone());
        let mut plain = subject.tape(&subject.plain, subject.params.clone());
        let (mut costs, awaits_a_site) = (vec![0.0; self.points.len()], subject.awaits_a_site());
        for replicate in chunk {
            tape.reset_to(replicate);
            (subject.model)(&tape)?;
            let estimates = subject.estimates(&tape)?;
            if awaits_a_site {
                subject.note_draws(&tape)?;
            }
            for (cost, point) in costs.iter_mut().zip(&self.points) {
                *cost = self.cost(&mut plain, replicate, point)?;
                if !cost.is_finite() && estimates[0].is_finite() {
                    tallies.outside.extend(point.offsets().map(|(coordinate, _)| coordinate));
                }
            }
            if !tallies.outside.is_empty() {
                break;
            }
            tallies.count += 1;
            for (sides, estimate) in tallies.entries.iter_mut().zip(&estimates) {
                sides.estimate.add(*estimate);
            }
            for ((sides, estimate), stencil) in
                tallies.entries.iter_mut().zip(estimates).zip(&self.stencils)
            {
                let quotient = |terms: &Vec<(usize, f64)>| {
                    terms.iter().map(|&(place, weight)| weight * costs[place]).sum()
                };
                let difference = Difference::of(stencil.each_ref().map(quotient));
                sides.gap.add(estimate - difference.value);
                sides.difference.add(difference.value);
                sides.removed.add(difference.removed);
                sides.kink.add(difference.kink);
            }
        }
        Ok(tallies)
    }

    /// The cost of one replicate at `point`, which is NaN outside the parameters' domain.
    fn cost(&self, tape: &mut Tape<T>, replicate: u64, point: &Point) -> Result<f64> {
        tape.reset_to(replicate);
        self.subject.shift(tape.params_mut(), point, 1.0);
        let cost = (self.subject.model)(tape).and_then(|()| tape.total_cost());
        tape.reset_to(replicate);
        self.subject.shift(tape.params_mut(), point, 0.0);
        match cost {
            Err(error) if matches!(error.kind(), ErrorKind::Domain | ErrorKind::Limit) => {
                Ok(f64::NAN)
            }
            cost => cost,
        }
    }

    /// The findings so far, and the factors by which steps that are too wide should shrink.
    fn judge(&self, tallies: &Tallies, z: f64) -> (Findings, Vec<(usize, f64)>) {
        let (subject, cost) = (self.subject, tallies.entries[0].estimate);
        // An event that is rarer than this may not have happened yet.
        let unseen = z * z / 2.0 / tallies.count as f64;
        let judge = |(index, (entry, sides)): (usize, (&Vec<usize>, &Sides))| {
            let Sides { estimate, gap, difference, removed, kink } = sides;
            if let Some(truth) = self.truth.map(|truth| &truth[index]) {
                let found = subject.entry(
                    entry,
                    estimate.mean,
                    truth.truth,
                    truth.margin + estimate.margin(z),
                );
                return CheckedEntry { doubt: unseen * cost.peak(), kink: truth.kink, ..found };
            }
            let volume: f64 = entry.iter().map(|&i| self.steps[i]).product();
            let rounding = 16.0 * epsilon::<T>() * cost.peak() / volume;
            let margin = gap.margin(z) + removed.mean.abs() + beyond_noise(kink, z) + rounding;
            let doubt = removed.margin(z)
                + kink.mean.abs()
                + unseen * (cost.range() / volume + cost.peak());
            CheckedEntry {
                doubt,
                truth_error: difference.margin(1.0)
                    + beyond_noise(removed, z)
                    + beyond_noise(kink, z),
                ..subject.entry(entry, estimate.mean, estimate.mean - gap.mean, margin)
            }
        };
        let entries = subject.entries.iter().zip(&tallies.entries).enumerate().map(judge).collect();
        let mut findings = subject.findings(Method::Sampling, entries);
        let (allowed, mut too_wide) = ([0, 1, 2].map(|order| findings.allowed(order)), Vec::new());
        for (index, (entry, sides)) in subject.entries.iter().zip(&tallies.entries).enumerate() {
            let excess = (beyond_noise(&sides.removed, z) + beyond_noise(&sides.kink, z))
                / (allowed[entry.len()] / 3.0);
            if excess > 1.0 {
                // Such a step may be wrong by any amount, so it convicts nothing.
                findings.entries[index].doubt = f64::INFINITY;
                let factor = (-excess.log2() / 2.0).floor().exp2().max(0.125);
                too_wide.extend(entry.iter().map(|&coordinate| (coordinate, factor)));
            }
        }
        let note = match self.truth {
            Some(_) => "The true side is exact; only the estimator was sampled.",
            None => {
                "Both sides were sampled on common noise; a margin is that of their difference."
            }
        };
        findings.notes.push(note.into());
        (findings, too_wide)
    }
}

/// The least that the size of a mean can be.
fn beyond_noise(tally: &Tally, z: f64) -> f64 {
    (tally.mean.abs() - tally.margin(z)).max(0.0)
}
