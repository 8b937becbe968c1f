//! The tests of gradients and of moments, and the order in which all tests run.

use stochgrad::estimator::Pathwise;
use stochgrad::inspect::DrawRecord;
use stochgrad::{Dist, ErrorKind, Float, Result, Tape, Var};

use super::chart::Chart;
use super::fit::{self, Fit};
use super::points::{Bulk, Weights};
use super::subject::{Rows, spacing};
use super::{Conformance, Conformity, Finding};
use crate::exact::Element;

/// The bump's distance from the median. Off centre, it tells a shift as well as a stretch.
const OFFSET: f64 = 1.0;

const LEVELS: [f64; 3] = [0.1, 0.5, 0.9];

#[track_caller]
pub(super) fn run<T: Float>(subject: &Conformance<T>) -> Result<Conformity> {
    let record = subject.record()?;
    let chart = Chart::of(&record)?;

    let t = subject.tape();
    let dist = subject.copies(&t, subject.draws)?;
    let x = t.sample("x", dist);
    let (draws, log_prob) = (Rows::peek(chart.coordinates(x))?, dist.log_prob(x));
    t.cost(log_prob);
    let gradients = subject.gradients(&t)?;
    let explanation = t.explain()?;
    let has_path = explanation.sites()[0].is_open();
    // A `stop_gradient` in `log_prob` leaves a score of 0, whose mean would pass.
    let cuts = explanation.labels().len();
    let mut findings = vec![
        finite("finite: log_prob", &[Rows::peek(log_prob)?]),
        finite("finite: gradient", &gradients),
        Finding::new("cuts in log_prob", cuts as f64, 0.0, 0.0),
    ];

    let bulk = Bulk::of(&draws);
    let mut fit = match draws.width {
        _ if chart.has_tuples() => {
            match Element::all(&record).next().map(|one| one.possible_values()) {
                Some(Ok(values)) => fit::by_list(subject, &chart, &draws, values)?,
                _ => fit::by_halves(subject, &chart, &draws)?,
            }
        }
        1 => fit::on_a_line(subject, &chart, &draws)?,
        _ => fit::in_space(subject, &chart, &draws, &bulk)?,
    };
    findings.append(&mut fit.findings);
    findings.extend(scores(subject, &record, &fit));
    if has_path {
        findings.extend(pathwise(subject, &chart, &bulk, &fit)?);
    }
    findings.extend(moments(subject, &fit)?);
    findings.extend(if_declared(mode(subject, &fit))?);
    findings.extend(if_declared(quantiles(subject, &chart, &draws))?.into_iter().flatten());
    Ok(Conformity { distribution: record.distribution().into(), findings })
}

/// Counts the numbers that are not finite.
fn finite(test: &str, numbers: &[Rows]) -> Finding {
    let faults = numbers.iter().flat_map(Rows::values).filter(|x| !x.is_finite()).count();
    Finding::new(test, faults as f64, 0.0, 0.0)
}

/// `name`, with the index of an element if there are several.
fn element(name: &str, index: usize, width: usize) -> String {
    if width == 1 { name.into() } else { format!("{name}[{index}]") }
}

/// Each element of each parameter: its position, its index, its name, and the rounding error of a
/// derivative in it that is 0 on paper.
fn elements<'a, T: Float>(
    subject: &'a Conformance<T>,
) -> impl Iterator<Item = (usize, usize, String, f64)> + 'a {
    subject.params.iter().enumerate().flat_map(|(position, (name, value))| {
        value.as_slice().iter().enumerate().map(move |(index, x)| {
            let rounding = 10.0 * spacing::<T>(1.0 / x.to_f64().abs().max(1.0));
            (position, index, element(name, index, value.len()), rounding)
        })
    })
}

fn scores<T: Float>(subject: &Conformance<T>, record: &DrawRecord, fit: &Fit) -> Vec<Finding> {
    let fixed =
        elements(subject).filter(|(position, ..)| !subject.moves_support(*position, record));
    let test = |(position, index, name, rounding): (usize, usize, String, f64)| {
        let score = fit.weights.mean(|point| fit.points.scores[position].row(point)[index]);
        Finding::new(format!("score: {name}"), score.mean, 0.0, score.error + rounding)
    };
    fixed.map(test).collect()
}

/// A cost that vanishes at the edges, so that its score gradient is right even if they move.
fn bump<'t, T: Float>(t: &'t Tape<T>, bulk: &Bulk, u: Var<'t, T>) -> Result<Var<'t, T>> {
    let z = (u - bulk.median.on(t)?) / bulk.spread.on(t)? - OFFSET;
    Ok((-0.5 * z.square().mean_axis(-1)).exp())
}

fn pathwise<T: Float>(
    subject: &Conformance<T>,
    chart: &Chart,
    bulk: &Bulk,
    fit: &Fit,
) -> Result<Vec<Finding>> {
    let t = subject.tape();
    let heights = Rows::peek(bump(&t, bulk, fit.points.coordinates.on(&t)?)?)?;
    let x = t.sample_with("x", subject.copies(&t, subject.draws)?, Pathwise);
    t.cost(bump(&t, bulk, chart.coordinates(x))?);
    let slopes = subject.gradients(&t)?;

    let test = |(position, index, name, rounding): (usize, usize, String, f64)| {
        let by_path = Weights::Draws(subject.draws).mean(|draw| slopes[position].row(draw)[index]);
        let scores = &fit.points.scores[position];
        let by_score = fit.weights.mean(|point| heights.values()[point] * scores.row(point)[index]);
        // The two may share their draws, and a sum of standard errors holds at any correlation.
        let error = by_path.error + by_score.error + rounding;
        Finding::new(format!("pathwise: {name}"), by_path.mean, by_score.mean, error)
    };
    Ok(elements(subject).map(test).collect())
}

fn moments<T: Float>(
    subject: &Conformance<T>,
    Fit { points, weights, .. }: &Fit,
) -> Result<Vec<Finding>> {
    let value = |point: usize, index: usize| points.values.row(point)[index];
    let total = weights.mean(|_| 1.0).mean;
    let mut findings = Vec::new();
    // Each is compared by its mean difference, so that a large value does not hide a small error.
    let mut compare = |name: &str, declared: Vec<f64>, f: &dyn Fn(usize, usize) -> f64| {
        for (index, &own) in declared.iter().enumerate() {
            let gap = weights.mean(|point| f(point, index) - own);
            let error = gap.error + 10.0 * spacing::<T>(own);
            findings.push(Finding::new(
                element(name, index, declared.len()),
                own,
                own + gap.mean,
                error,
            ));
        }
    };
    compare("mean", declared(subject, |t, dist| t.mean(dist))?, &value);
    let means: Vec<f64> = (0..points.values.width)
        .map(|index| weights.mean(|point| value(point, index)).mean / total)
        .collect();
    let square = |point, index: usize| (value(point, index) - means[index]).powi(2);
    compare("variance", declared(subject, |t, dist| t.variance(dist))?, &square);
    compare("entropy", declared(subject, |t, dist| t.entropy(dist))?, &|point, _| {
        -points.log_prob[point]
    });
    Ok(findings)
}

/// The elements of a moment: none if it has no closed form, or does not exist at these parameters.
fn declared<T: Float>(
    subject: &Conformance<T>,
    moment: for<'t> fn(&'t Tape<T>, Dist<'t, T>) -> Var<'t, T>,
) -> Result<Vec<f64>> {
    let t = subject.tape();
    let rows = if_declared(Rows::peek(moment(&t, subject.copies(&t, 1)?)))?;
    Ok(rows.map_or(Vec::new(), |rows| rows.values().to_vec()))
}

fn if_declared<R>(result: Result<R>) -> Result<Option<R>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::Domain) => {
            Ok(None)
        }
        result => result.map(Some),
    }
}

/// By how much the likeliest point beats the mode.
fn mode<T: Float>(subject: &Conformance<T>, fit: &Fit) -> Result<Finding> {
    let t = subject.tape();
    let dist = subject.copies(&t, 1)?;
    let own = Rows::peek(dist.log_prob(t.mode(dist)))?.values()[0];
    let best = fit.points.log_prob.iter().copied().fold(f64::MIN, f64::max);
    let excess = if own >= best { 0.0 } else { best - own };
    Ok(Finding::new("mode", excess, 0.0, 1e-6 + 100.0 * spacing::<T>(1.0 + best.abs().min(1e3))))
}

/// The CDF must reach each level at its quantile, and be the share of the draws up to there.
fn quantiles<T: Float>(
    subject: &Conformance<T>,
    chart: &Chart,
    draws: &Rows,
) -> Result<Vec<Finding>> {
    let t = subject.tape();
    let dist = subject.copies(&t, LEVELS.len())?;
    let x = dist.quantile(t.constant(LEVELS));
    let (cdf, places) = (Rows::peek(dist.cdf(x))?, Rows::peek(chart.coordinates(x))?);
    let (count, mut findings) = (draws.len() as f64, Vec::new());
    for ((level, &cdf), &place) in LEVELS.into_iter().zip(cdf.values()).zip(places.values()) {
        let is_below = |&&u: &&f64| if chart.falls() { u >= place } else { u <= place };
        let share = draws.values().iter().filter(is_below).count() as f64 / count;
        let error = (cdf * (1.0 - cdf) / count).sqrt() + 1.0 / count;
        findings.push(Finding::new(format!("cdf: {level}"), cdf, share, error));
        let reached = if chart.most().is_some() && cdf > level { level } else { cdf };
        findings.push(Finding::new(format!("quantile: {level}"), reached, level, 2e-4));
    }
    Ok(findings)
}
