//! The comparison without sampling: exact means on both sides, and ever smaller steps.

use std::collections::BTreeMap;

use stochgrad::{Controls, Error, ErrorKind, Float, Params, Result};

use super::difference::Point;
use super::findings::{CheckedEntry, Findings, Method, Verdict};
use super::ladder::{Descent, Ladder};
use super::sampled::Source;
use super::subject::{Model, Subject};
use crate::exact::{Exact, FIRST_PANELS, Part, epsilon, obstacle, too_large};

/// The most panels that a search for spikes starts from. Its nodes are then under a hundredth of a
/// standard deviation apart.
const MOST_PANELS: u64 = 125;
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
    let refused = |truth, error: Error| match obstacle(&error) {
        Some(why) if !subject.is_deterministic() => declined(truth, why),
        _ => Err(error),
    };
    let mut costs = match Costs::new(subject) {
        Ok(costs) => costs,
        Err(error) => return refused(None, error),
    };
    let estimates = exact(subject, &subject.controls, subject.layout.params.clone())
        .panels(costs.panels)
        .sum(|tape| {
            let estimates = subject.estimates(tape)?;
            subject.note_draws(tape).map(|()| estimates)
        });
    let estimates = match estimates {
        Err(error) if obstacle(&error).is_none() => return Err(error),
        other => other,
    };
    let part = |index: usize| {
        estimates.as_ref().ok().and_then(|found| found.sum.parts().get(index).copied())
    };
    let entries = subject
        .layout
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
            let is_sharp = subject.layout.findings(Method::Enumeration, agreed.collect()).verdict()
                == Verdict::Pass;
            return refused(is_sharp.then_some(entries), error);
        }
    };
    let method = match (subject.is_deterministic(), integrated) {
        (true, _) => Method::Differences,
        (_, false) => Method::Enumeration,
        (_, true) => Method::Quadrature,
    };
    let findings = subject.layout.findings(method, entries);
    // With no label, the two sides integrate the same cost. If they differ, one has missed a spike.
    let has_missed = findings.entries[0].is_off() && subject.seen().labels.is_empty();
    let is_open = findings.verdict() == Verdict::Inconclusive && !subject.layout.is_empty();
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
    subject.layout.entries.iter().map(|entry| costs.derivative(entry, None)).collect()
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

struct MeanCost {
    cost: Part,
    runs: u64,
    integrated: bool,
}

/// The sum is taken about `baseline`, so that errors in the weights do not multiply a large constant.
fn mean_cost<T: Float>(
    subject: &Subject<'_, T>,
    params: Params<T>,
    baseline: f64,
    panels: usize,
) -> Result<MeanCost> {
    let exact = exact(subject, &subject.plain, params).panels(panels);
    let means = exact.sum(|tape| tape.total_cost().map(|cost| vec![cost - baseline, cost]))?;
    let cost = match *means.sum.parts() {
        [rest, whole] if rest.size >= whole.size => whole,
        [rest, whole] => Part { value: baseline + rest.value, error: rest.error, size: whole.size },
        _ => Part::exact(f64::NAN),
    };
    // Terms that cancel inside the cost round as larger numbers do.
    let cost = Part { size: cost.size.max(subject.seen().rounding / epsilon::<T>() / 2.0), ..cost };
    Ok(MeanCost { cost, runs: means.runs, integrated: means.integrated })
}

/// The expected cost at the points near the parameters.
struct Costs<'s, 'a, T: Float> {
    subject: &'s Subject<'a, T>,
    known: BTreeMap<Point, Part>,
    integrated: bool,
    baseline: f64,
    /// How many panels quadrature starts from.
    panels: usize,
}

impl<'s, 'a, T: Float> Costs<'s, 'a, T> {
    fn new(subject: &'s Subject<'a, T>) -> Result<Self> {
        let settings = subject.settings;
        let typical = subject.cost()(0, &Point::default())?;
        // In `f32`, rounding would drown the rest.
        let baseline = if typical.is_finite() && size_of::<T>() == 8 { typical } else { 0.0 };
        let center = |panels| mean_cost(subject, subject.layout.params.clone(), baseline, panels);
        let give_up = |problem: String| Err(too_large(problem, "sample this model"));
        let (mut panels, mut found) = (FIRST_PANELS, center(FIRST_PANELS)?);
        // Quadrature cannot refine a spike that falls between its nodes, so a denser rule looks for one.
        let dense = MOST_PANELS.min(settings.max_runs / found.runs.max(1)) as usize;
        if found.integrated && dense > panels {
            let truth = center(dense)?.cost;
            if truth.size == 0.0 {
                return give_up("the cost is 0 wherever quadrature looked".into());
            }
            let has_missed = |own: Part| {
                let rounding = 1e3 * epsilon::<T>() * truth.size;
                (own.value - truth.value).abs() > 4.0 * (own.error + truth.error) + rounding
            };
            while panels < dense && has_missed(found.cost) {
                panels = dense.min(4 * panels);
                found = center(panels)?;
            }
        }
        let points = 6 * subject.layout.entries.len() as u64;
        let budget = settings.max_runs.saturating_mul(EXPECTATIONS << settings.order);
        if found.runs.saturating_mul(points) > budget && !subject.is_deterministic() {
            let runs = found.runs;
            return give_up(format!(
                "{points} expectations of {runs} runs each would take too long"
            ));
        }
        let known = BTreeMap::from([(Point::default(), found.cost)]);
        Ok(Self { subject, known, integrated: found.integrated, baseline, panels })
    }

    /// It is NaN outside the parameters' domain.
    fn at(&mut self, point: &Point) -> Result<Part> {
        if let Some(&known) = self.known.get(point) {
            return Ok(known);
        }
        let mut params = self.subject.layout.params.clone();
        self.subject.layout.shift(&mut params, point, 1.0);
        let cost = match mean_cost(self.subject, params, self.baseline, self.panels) {
            Err(error) if error.kind() == ErrorKind::Domain => Part::exact(f64::NAN),
            found => found?.cost,
        };
        self.known.insert(point.clone(), cost);
        Ok(cost)
    }

    /// The true side of one entry, which does not depend on the `estimate` that is put beside it.
    fn derivative(&mut self, entry: &[usize], estimate: Option<Part>) -> Result<CheckedEntry> {
        let (layout, own) = (&self.subject.layout, estimate.unwrap_or_default());
        let unknown = layout.entry(entry, own.value, f64::NAN, f64::INFINITY);
        let center = self.at(&Point::default())?;
        if layout.is_pinned(entry) || !own.value.is_finite() || !center.value.is_finite() {
            return Ok(unknown);
        }
        let own_error = own.error + 16.0 * epsilon::<T>() * own.size;
        if entry.is_empty() {
            let error = center.error + 16.0 * epsilon::<T>() * center.size;
            return Ok(layout.entry(entry, own.value, center.value, error + own_error));
        }
        let Descent { best, rivals } =
            Ladder::new(layout, entry, |point| self.at(point)).descend()?;
        let Some(best) = best else { return Ok(unknown) };
        let margin = best.error + own_error;
        let found =
            CheckedEntry { kink: best.kink, ..layout.entry(entry, own.value, best.value, margin) };
        let has_support =
            rivals.iter().any(|rival| (rival.value - own.value).abs() <= rival.width());
        Ok(if has_support && estimate.is_some() { found.excused() } else { found })
    }
}
