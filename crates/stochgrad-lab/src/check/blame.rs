//! After a failure, what most likely caused it.

use stochgrad::estimator::Score;
use stochgrad::inspect::{FlowKind, IsolatedOp, Label, LabelKind, SiteExplanation};
use stochgrad::{Float, Result, Tape, Tensor};

use super::difference::{Point, step};
use super::findings::{Findings, Verdict};
use super::sampled::Source;
use super::subject::Subject;
use super::{Check, Settings, examine};
use crate::exact::epsilon;

/// How many replicates are searched for ops and sites, since a branch may hide one.
const REPLICATES: u64 = 8;
const MOST_OPS: usize = 500;
/// The most sites to try under another estimator.
const MOST_SWAPS: usize = 6;

/// A label that bears on a wrong entry; or else an op that fails alone; or else a site; or
/// else a value that left the tape.
pub(super) fn suspects<T: Float>(subject: &Subject<'_, T>, findings: &Findings) -> Vec<String> {
    let wrong = findings.ranking().into_iter().filter(|&place| findings.entries[place].is_off());
    let wrong: Vec<_> = wrong
        .flat_map(|place| &subject.layout.entries[place])
        .map(|&i| &subject.layout.coordinates[i])
        .collect();
    let run = |replicate| {
        let mut tape = subject.tape(&subject.controls);
        tape.reset_to(replicate);
        (subject.model)(&tape).and_then(|()| subject.estimates(&tape)).ok().map(|_| tape)
    };
    let tapes: Vec<Tape<T>> =
        (0..if subject.is_deterministic() { 1 } else { REPLICATES }).filter_map(run).collect();
    let is_wrong = |param: &str| wrong.iter().any(|at| at.name == param);
    let bears = |label: &&Label| match label.kind() {
        LabelKind::Cut => is_wrong(label.name()),
        LabelKind::Biased | LabelKind::Forced => {
            findings.entries[0].is_off() || !is_beyond_reach(&tapes, label.name(), is_wrong)
        }
        _ => true,
    };
    let labels: Vec<String> =
        subject.seen().labels.iter().filter(bears).take(4).map(Label::to_string).collect();
    if !labels.is_empty() {
        return labels;
    }
    let explanations: Vec<_> = tapes.iter().filter_map(|tape| tape.explain().ok()).collect();
    let mut sites: Vec<&SiteExplanation> =
        explanations.iter().flat_map(|found| found.sites()).collect();
    sites.sort_by_key(|site| site.name());
    sites.dedup_by_key(|site| site.name());
    let describe = |site: &SiteExplanation, why: &str| {
        format!(
            "{}: site `{}` ({} under {}): {why}",
            site.line(),
            site.name(),
            site.distribution(),
            site.estimator()
        )
    };
    let by_op = || {
        (1..=subject.settings.order).find_map(|order| {
            let common = tapes.iter().find_map(|tape| wrong_op(&tape.isolated_ops(), order));
            common.or_else(|| wrong_op(&subject.seen().rare_ops, order))
        })
    };
    let by_swap = || {
        let mut others = sites.iter().filter(|site| site.estimator() != "Score").take(MOST_SWAPS);
        let site = others.find(|site| score_cures(subject, site.name(), findings.draws))?;
        Some(describe(site, "the check passes with `Score` there"))
    };
    let by_share = || {
        let at = wrong.first()?;
        let part = |tape: &Tape<T>, site: &str| {
            let gradients = tape.backward_part(|name| name == Some(site)).ok()?;
            Some(gradients.get(&at.name).ok()?.as_slice()[at.index].to_f64().abs())
        };
        let share = |site: &SiteExplanation| {
            tapes.iter().filter_map(|tape| part(tape, site.name())).sum::<f64>()
        };
        let shares = sites.iter().take(64).map(|site| (site, share(site)));
        let (site, _) =
            shares.filter(|&(_, share)| share > 0.0).max_by(|a, b| a.1.total_cmp(&b.1))?;
        Some(describe(site, "it adds the most to the wrong entry, and every op is right by itself"))
    };
    let by_replay = || {
        acts_outside_the_tape(subject).then(|| {
            "every op is right by itself, and Rust code acts on the model's values. The tape cannot see one that comes from `peek`".into()
        })
    };
    by_op().or_else(by_swap).or_else(by_share).or_else(by_replay).into_iter().collect()
}

/// Whether these runs draw `site`, and none has a route to it from a parameter that `is_wrong`.
fn is_beyond_reach<T: Float>(
    tapes: &[Tape<T>],
    site: &str,
    is_wrong: impl Fn(&str) -> bool,
) -> bool {
    let mut draws = Vec::new();
    for flow in tapes.iter().filter_map(|tape| tape.flow().ok()) {
        let mut is_reached = Vec::new();
        for node in &flow {
            let is_source = node.kind() == FlowKind::Param && is_wrong(node.name());
            let reached = is_source || node.inputs().iter().any(|&(input, _)| is_reached[input]);
            is_reached.push(reached);
            draws.extend((node.kind() == FlowKind::Site && node.name() == site).then_some(reached));
        }
    }
    !draws.is_empty() && !draws.contains(&true)
}

/// Whether the graph of one run fails to give the costs of others, on other noise and at nearby
/// parameters. A graph that has no plan, since the model reads a value, does not give them either.
fn acts_outside_the_tape<T: Float>(subject: &Subject<'_, T>) -> bool {
    let Ok(mut plan) = subject.tape(&subject.plain).plan(subject.model) else { return true };
    let (layout, mut cost) = (&subject.layout, subject.cost());
    let movable = layout.coordinates.iter().enumerate().filter(|(_, at)| !at.is_pinned);
    let nearby =
        movable.fold(Point::default(), |point, (i, at)| point.moved(i, step::<T>(at.value, 0)));
    [Point::default(), nearby].iter().any(|point| {
        layout.shift(plan.params_mut(), point, 1.0);
        (0..REPLICATES).any(|replicate| {
            plan.reset_to(replicate);
            match (plan.run().map(|gradients| gradients.cost()), cost(replicate, point)) {
                (Ok(replayed), Ok(cost)) => {
                    (replayed - cost).abs() > 1e3 * epsilon::<T>() * cost.abs()
                }
                _ => false,
            }
        })
    })
}

fn wrong_op(ops: &[IsolatedOp], order: usize) -> Option<String> {
    ops.iter().take(MOST_OPS).find_map(|op| {
        let check = Check::new(|t: &Tape| alone(op, t)).order(order).spot_check(6);
        let (_, findings) = examine(&check.model, &check.settings).ok()?;
        let entry = findings.derivatives().find(|entry| entry.is_off())?;
        Some(format!(
            "{}: the derivative of `{}` is wrong by itself: for a weighted sum of its output, {} is {}; expected {}",
            op.line(),
            op.name(),
            entry.name,
            crate::text::number(entry.estimate, 7),
            crate::text::number(entry.truth, 7),
        ))
    })
}

/// A model whose cost is the op's output, weighted unevenly so that errors do not cancel.
fn alone(op: &IsolatedOp, t: &Tape) -> Result<()> {
    let output = op.record(t);
    let weights = Tensor::from_fn(&output.shape()?, |index| (index as f64).cos())?;
    t.cost(output * t.constant(weights));
    Ok(())
}

fn score_cures<T: Float>(subject: &Subject<'_, T>, site: &str, draws: u64) -> bool {
    let settings = Settings {
        controls: subject.settings.controls.clone().estimator(site, Score),
        max_draws: draws.saturating_mul(8).max(1 << 16).min(subject.settings.max_draws),
        tolerance: Some(subject.layout.tolerances(draws > 0).0 * 4.0),
        ..subject.settings.clone()
    };
    examine(subject.model, &settings).is_ok_and(|(_, findings)| findings.verdict() == Verdict::Pass)
}
