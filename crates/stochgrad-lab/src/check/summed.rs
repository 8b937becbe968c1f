//! The comparison without sampling: exact means on both sides, and ever smaller steps.

use std::collections::BTreeMap;

use stochgrad::{Controls, Error, ErrorKind, Float, Params, Result};

use super::difference::{Difference, Point, first_step, stencil};
use super::findings::{CheckedEntry, Findings, Method, Verdict};
use super::subject::{Model, Subject};
use crate::exact::{Exact, Part, epsilon};

/// How often a step may be halved, once it is inside the parameter's domain.
const MOST_HALVINGS: i32 = 40;
/// The differences may cost this many times the budget of one expectation, for each order.
const EXPECTATIONS: u64 = 8;

pub(super) enum Attempt {
    Settled(Findings),
    /// Sampling must decide. It may be given the true side.
    Declined {
        truth: Option<Vec<CheckedEntry>>,
        why: String,
    },
}

pub(super) fn compare<T: Float>(subject: &Subject<'_, T>) -> Result<Attempt> {
    let declined =
        |truth, why: &str| Ok(Attempt::Declined { truth, why: format!("Not exact: {why}.") });
    let refused = |truth, error: Error| match error.kind() {
        ErrorKind::Limit | ErrorKind::Unsupported if !subject.is_deterministic() => {
            let message = error.message().trim_start_matches("Exact: ");
            declined(truth, message.split(';').next().unwrap_or(message))
        }
        _ => Err(error),
    };
    let mut costs = match Costs::new(subject) {
        Ok(costs) => costs,
        Err(error) => return refused(None, error),
    };
    let estimates = exact(subject, &subject.controls, subject.params.clone()).sum(|tape| {
        let estimates = subject.estimates(tape)?;
        subject.note_draws(tape).map(|()| estimates)
    });
    let estimates = match estimates {
        Err(error) if !matches!(error.kind(), ErrorKind::Limit | ErrorKind::Unsupported) => {
            return Err(error);
        }
        other => other,
    };
    let part = |index: usize| {
        estimates.as_ref().ok().and_then(|found| found.sum.parts().get(index).copied())
    };
    let entries = subject
        .entries
        .iter()
        .enumerate()
        .map(|(index, entry)| costs.derivative(entry, part(index)));
    let entries = match entries.collect::<Result<Vec<_>>>() {
        Ok(entries) => entries,
        Err(error) => return refused(None, error),
    };
    let integrated = match estimates {
        Ok(estimates) => estimates.integrated || costs.integrated,
        Err(error) => {
            let agreed =
                entries.iter().map(|entry| CheckedEntry { estimate: entry.truth, ..entry.clone() });
            let is_sharp =
                subject.findings(Method::Enumeration, agreed.collect()).verdict() == Verdict::Pass;
            return refused(is_sharp.then_some(entries), error);
        }
    };
    let method = match (subject.is_deterministic(), integrated) {
        (true, _) => Method::Differences,
        (_, false) => Method::Enumeration,
        (_, true) => Method::Quadrature,
    };
    let findings = subject.findings(method, entries);
    // With no label, the two sides integrate the same cost. If they differ, one has missed a spike.
    let has_missed = findings.entries[0].is_off() && subject.seen().labels.is_empty();
    let is_open = findings.verdict() == Verdict::Inconclusive && !subject.coordinates.is_empty();
    match method {
        Method::Quadrature if is_open || has_missed => {
            declined(None, "the quadrature did not settle")
        }
        _ => Ok(Attempt::Settled(findings)),
    }
}

/// The exact differences, with no estimate beside them.
pub(super) fn true_side<T: Float>(subject: &Subject<'_, T>) -> Result<Vec<CheckedEntry>> {
    let mut costs = Costs::new(subject)?;
    subject.entries.iter().map(|entry| costs.derivative(entry, None)).collect()
}

fn exact<'a, T: Float>(
    subject: &Subject<'a, T>,
    controls: &Controls,
    params: Params<T>,
) -> Exact<&'a Model<'a, T>, T> {
    let runs = subject.settings.max_runs.max(subject.is_deterministic().into());
    let exact = Exact::of(subject.model).seed(subject.settings.seed).max_runs(runs).tolerance(1e-8);
    exact.controls(controls.clone()).params(params)
}

/// The expected cost at the points near the parameters.
struct Costs<'s, 'a, T: Float> {
    subject: &'s Subject<'a, T>,
    known: BTreeMap<Point, Part>,
    integrated: bool,
}

/// A derivative at one step.
#[derive(Clone, Copy)]
struct Rung {
    difference: Difference,
    /// The error that the costs' own errors can cause.
    noise: f64,
}

impl<'s, 'a, T: Float> Costs<'s, 'a, T> {
    fn new(subject: &'s Subject<'a, T>) -> Result<Self> {
        let center = exact(subject, &subject.plain, subject.params.clone())
            .sum(|t| Ok(vec![t.total_cost()?]))?;
        let points = 6 * subject.entries.len() as u64;
        let budget =
            subject.settings.max_runs.saturating_mul(EXPECTATIONS << subject.settings.order);
        if center.runs.saturating_mul(points) > budget && !subject.is_deterministic() {
            let message =
                format!("{points} expectations of {} runs each would take too long", center.runs);
            return Err(Error::new(ErrorKind::Limit, message));
        }
        let known = center.sum.parts().iter().map(|&part| (Point::default(), part)).collect();
        Ok(Self { subject, known, integrated: center.integrated })
    }

    /// It is NaN outside the parameters' domain.
    fn at(&mut self, point: &Point) -> Result<Part> {
        if let Some(&known) = self.known.get(point) {
            return Ok(known);
        }
        let mut params = self.subject.params.clone();
        self.subject.shift(&mut params, point, 1.0);
        let exact = exact(self.subject, &self.subject.plain, params);
        let cost = match exact.sum(|tape| Ok(vec![tape.total_cost()?])) {
            Err(error) if error.kind() == ErrorKind::Limit => return Err(error),
            cost => cost.ok().and_then(|cost| cost.sum.parts().first().copied()),
        };
        let cost = cost.unwrap_or(Part { value: f64::NAN, ..Part::default() });
        self.known.insert(point.clone(), cost);
        Ok(cost)
    }

    fn rung(&mut self, entry: &[usize], halvings: i32) -> Result<Rung> {
        let (coordinates, center) = (&self.subject.coordinates, self.at(&Point::default())?);
        // This step balances an error of order h⁴ against noise of order 1/h².
        let precision = epsilon::<T>().max(if self.integrated { 1e-11 } else { 0.0 });
        let step = |i: usize| {
            first_step(&coordinates[i], precision.powf(1.0 / 6.0)) * 0.5_f64.powi(halvings)
        };
        // Rounding a parameter moves the cost by this many times what one step does.
        let leverage =
            entry.iter().map(|&i| coordinates[i].value.abs() / step(i)).fold(0.0, f64::max);
        let (mut quotients, mut noise) = ([0.0; 4], 0.0);
        for (quotient, terms) in quotients.iter_mut().zip(stencil(entry, step)) {
            for (point, weight) in terms {
                let cost = self.at(&point)?;
                let rounding =
                    epsilon::<T>() * (cost.size + leverage * (cost.value - center.value).abs());
                *quotient += weight * cost.value;
                noise += weight.abs() * (cost.error + 2.0 * rounding);
            }
        }
        Ok(Rung { difference: Difference::of(quotients), noise })
    }

    /// Halves the step until a sharp difference agrees with `estimate`, or noise takes over. So a
    /// failure means that no step agrees.
    fn derivative(&mut self, entry: &[usize], estimate: Option<Part>) -> Result<CheckedEntry> {
        let subject = self.subject;
        let (tolerance, floor) = subject.tolerances(false);
        let own = estimate.unwrap_or_default();
        let own_error = own.error + 16.0 * epsilon::<T>() * own.size;
        let mut best = subject.entry(entry, own.value, f64::NAN, f64::INFINITY);
        if !own.value.is_finite() || !self.at(&Point::default())?.value.is_finite() {
            return Ok(best);
        }
        let sizes = entry.iter().map(|&i| subject.coordinates[i].value.abs());
        let smallest = sizes.filter(|&size| size > 0.0).fold(1.0, f64::min);
        let (mut coarse, mut least) = (self.rung(entry, 0)?, f64::INFINITY);
        for halvings in 1..=MOST_HALVINGS - smallest.log2().max(-200.0) as i32 {
            let fine = self.rung(entry, halvings)?;
            let (now, before) = (fine.difference, std::mem::replace(&mut coarse, fine).difference);
            let error = 2.0 * ((now.value - before.value).abs() + (now.kink - before.kink).abs())
                + fine.noise;
            let width = error + now.kink.abs();
            let mut found = subject.entry(entry, own.value, now.value, error + own_error);
            // A gap that shrinks with the step, or drowns in noise, is no kink.
            let gap =
                if now.kink.abs() > 10.0 * error { &mut found.kink } else { &mut found.margin };
            *gap += now.kink.abs();
            let goal = (tolerance * now.value.abs()).max(floor) / 50.0;
            if width <= goal && (estimate.is_none() || !found.is_off()) {
                return Ok(found);
            }
            // A step that is far too wide can look sharp, as it does on a sine. A finer one that
            // contradicts it and agrees with the estimate overrules it.
            let contradicts = (found.truth - best.truth).abs() > width + best.margin + best.kink;
            let blur = found.margin + found.kink * tolerance / 5.0;
            if blur < least || contradicts && estimate.is_some() && best.is_off() && !found.is_off()
            {
                (best, least) = (found, blur);
            }
            let dispute = if estimate.is_some() {
                (best.estimate - best.truth).abs() - best.kink
            } else {
                0.0
            };
            if fine.noise > least.max(goal).max(dispute) {
                break;
            }
        }
        Ok(best)
    }
}
