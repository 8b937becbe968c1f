//! Whether the density sums to 1, and the draws follow it.

use std::collections::BTreeMap;
use std::f64::consts::PI;

use stochgrad::dist::Cauchy;
use stochgrad::{Error, ErrorKind, Float, Result};

use super::chart::Chart;
use super::points::{Bulk, Points, Weights};
use super::subject::Rows;
use super::{Conformance, Finding, LIMIT};

/// The line is cut at so many quantiles of the draws.
const QUANTILES: usize = 256;
/// Each tail is cut into pieces that double in length so many times.
const DOUBLINGS: i32 = 48;
/// The steps of Simpson's rule in one piece.
const STEPS: usize = 32;
/// A piece with no more whole numbers than this is summed exactly.
const EXACT: f64 = 1024.0;

pub(super) struct Fit {
    pub points: Points,
    pub weights: Weights,
    pub findings: Vec<Finding>,
}

/// For one coordinate: a quadrature, and a chi-square test on its pieces.
pub(super) fn on_a_line<T: Float>(
    subject: &Conformance<T>,
    chart: &Chart,
    draws: &Rows,
) -> Result<Fit> {
    let sorted = draws.sorted_column(0);
    let cuts = cuts(&sorted, chart.most());
    let pieces: Vec<_> =
        cuts.windows(2).map(|ends| rule(ends[0], ends[1], chart.most().is_some())).collect();
    let (nodes, lengths): (Vec<f64>, Vec<f64>) = pieces.iter().flatten().copied().unzip();
    let points = Points::at(subject, chart, Rows::new(nodes, 1))?;
    let weights: Vec<f64> = lengths.iter().zip(&points.density).map(|(a, b)| a * b).collect();

    let (mut rest, below) = (weights.iter(), |cut: f64| sorted.partition_point(|&u| u <= cut));
    let counts = pieces.iter().zip(cuts.windows(2)).map(|(piece, ends)| {
        let mass: f64 = rest.by_ref().take(piece.len()).sum();
        [(below(ends[1]) - below(ends[0])) as f64, mass * sorted.len() as f64]
    });
    // Few wide bins have the most power against a smooth error, but a rare value keeps its own.
    let values = sorted.chunk_by(|a, b| a == b).count();
    let least = if values > 64 { (sorted.len() as f64 / 32.0).max(100.0) } else { 100.0 };
    let fit = chi_square(counts, least);

    let weights = Weights::rule::<T>(weights, chart.most().is_none().then_some(STEPS + 1));
    let mass = weights.mean(|_| 1.0);
    Ok(Fit {
        points,
        weights,
        findings: vec![Finding::new("mass", mass.mean, 1.0, mass.error), fit],
    })
}

/// The ends of the pieces, in order. Those between whole numbers lie halfway.
fn cuts(sorted: &[f64], most: Option<f64>) -> Vec<f64> {
    let finite: Vec<f64> = sorted.iter().copied().filter(|u| u.is_finite()).collect();
    let mut cuts: Vec<f64> = finite.iter().copied().step_by(sorted.len() / QUANTILES).collect();
    let (first, last) = (*finite.first().unwrap_or(&0.0), *finite.last().unwrap_or(&0.0));
    let (inner_low, inner_high) =
        (*cuts.get(1).unwrap_or(&first), *cuts.iter().nth_back(1).unwrap_or(&last));
    let step =
        finite.get(finite.len() * 3 / 4).map_or(0.0, |high| high - finite[finite.len() / 4]) / 64.0;
    for doubling in 0..DOUBLINGS {
        let reach = step.max(if most.is_some() { 1.0 } else { 0.0 }) * 2f64.powi(doubling);
        cuts.extend([inner_low - reach, inner_high + reach]);
    }
    let mut cuts = graded(&in_order(cuts));
    if let Some(most) = most {
        cuts.iter_mut().for_each(|cut| *cut = cut.floor().clamp(-1.0, most) + 0.5);
    }
    in_order(cuts)
}

fn in_order(mut cuts: Vec<f64>) -> Vec<f64> {
    cuts.sort_by(f64::total_cmp);
    cuts.dedup();
    cuts
}

/// More cuts where a long piece meets a short one, so that the flank of a narrow peak is resolved.
fn graded(cuts: &[f64]) -> Vec<f64> {
    let mut all = cuts.to_vec();
    for around in cuts.windows(3) {
        let (before, after) = (around[0] - around[1], around[2] - around[1]);
        for (short, long) in [(before, after), (after, before)] {
            let reaches = (1..DOUBLINGS).map(|doubling| -short * 2f64.powi(doubling));
            all.extend(
                reaches.take_while(|reach| reach / long < 0.4).map(|reach| around[1] + reach),
            );
        }
    }
    all
}

/// The nodes of one piece, each with the length that it stands for.
fn rule(low: f64, high: f64, whole: bool) -> Vec<(f64, f64)> {
    if whole && high - low <= EXACT {
        return (0..(high - low) as usize).map(|k| (low + 0.5 + k as f64, 1.0)).collect();
    }
    let step = (high - low) / STEPS as f64;
    let node = |k: usize| {
        let u = low + k as f64 * step;
        let share = if k.is_multiple_of(STEPS) { 1.0 } else { [2.0, 4.0][k % 2] };
        (if whole { u.round().clamp(low + 0.5, high - 0.5) } else { u }, share * step / 3.0)
    };
    (0..=STEPS).map(node).collect()
}

/// Pearson's test on `[observed, expected]` counts, merged until each expects `least`.
fn chi_square(counts: impl Iterator<Item = [f64; 2]>, least: f64) -> Finding {
    let mut bins = vec![[0.0; 2]];
    for [observed, expected] in counts {
        let [seen, due] = bins.pop_if(|bin| bin[1] < least).unwrap_or_default();
        bins.push([seen + observed, due + expected]);
    }
    // The last bin may expect next to nothing. Counts that small are not normal, and the floor says so.
    let statistic =
        bins.iter().map(|[seen, due]| (seen - due).powi(2) / due.max(least / 4.0)).sum();
    // The cube root of a chi-square is close to normal (Wilson and Hilferty 1931).
    let freedom = (bins.len() as f64 - 1.0).max(1.0);
    let variance = 2.0 / (9.0 * freedom);
    let highest = freedom * (1.0 - variance + LIMIT * variance.sqrt()).powi(3);
    Finding::new("draws", statistic, freedom, (highest - freedom) / LIMIT)
}

/// For arrays of whole numbers that are few enough to list: a sum, and a chi-square test.
pub(super) fn by_list<T: Float>(
    subject: &Conformance<T>,
    chart: &Chart,
    draws: &Rows,
    values: Vec<f64>,
) -> Result<Fit> {
    let points = Points::at(subject, chart, Rows::new(values, draws.width))?;
    let cell = |(row, mass): (usize, &f64)| {
        (key(&points.coordinates, row), [0.0, mass * draws.len() as f64])
    };
    let mut cells: BTreeMap<_, _> = points.density.iter().enumerate().map(cell).collect();
    (0..draws.len()).for_each(|row| cells.entry(key(draws, row)).or_default()[0] += 1.0);
    let weights = Weights::rule::<T>(points.density.clone(), None);
    let mass = weights.mean(|_| 1.0);
    let fit = chi_square(cells.into_values(), 100.0);
    let findings = vec![Finding::new("mass", mass.mean, 1.0, mass.error), fit];
    Ok(Fit { points, weights, findings })
}

fn key(rows: &Rows, row: usize) -> Vec<u64> {
    rows.row(row).iter().map(|&x| x as u64).collect()
}

/// For arrays of whole numbers that are too many to list. The first half of the draws lists the likely values, and the second half
/// must hit each as often as its mass says. If the masses do not sum to 1, it hits the list too often,
/// or too seldom.
pub(super) fn by_halves<T: Float>(
    subject: &Conformance<T>,
    chart: &Chart,
    draws: &Rows,
) -> Result<Fit> {
    let (points, half) = (Points::at(subject, chart, draws.clone())?, draws.len() / 2);
    let count = (draws.len() - half) as f64;
    let mut listed: BTreeMap<_, _> =
        (0..half).map(|row| (key(draws, row), [0.0, count * points.density[row]])).collect();
    for row in half..draws.len() {
        listed.entry(key(draws, row)).and_modify(|[seen, _]| *seen += 1.0);
    }
    let [seen, due] = [0, 1].map(|side| listed.values().map(|cell| cell[side]).sum::<f64>());
    if seen < 100.0 {
        let message = "Conformance: hardly any draw comes twice; expected a distribution with fewer \
                       likely values, or more draws";
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    let error = (seen * (1.0 - seen / count) + 1.0).sqrt() / seen;
    let fit = chi_square(listed.into_values(), 100.0);
    let findings = vec![Finding::new("mass", due / seen, 1.0, error), fit];
    Ok(Fit { points, weights: Weights::Tally(draws.len()), findings })
}

/// For several coordinates. With a known density `r`, `E_p[f r / (p + r)] = E_r[f p / (p + r)]` for
/// any `f`, and both weights are bounded (Meng and Wong 1996). `f = 1` tests the mass.
pub(super) fn in_space<T: Float>(
    subject: &Conformance<T>,
    chart: &Chart,
    draws: &Rows,
    bulk: &Bulk,
) -> Result<Fit> {
    let (t, dimension) = (subject.tape(), draws.width);
    let known = Cauchy::new(bulk.median.on(&t)?.at(0), bulk.spread.on(&t)?.at(0));
    let others =
        Points::at(subject, chart, Rows::peek(t.sample("known", known.iid(&[draws.len()])))?)?;
    let (points, weights) =
        (Points::at(subject, chart, draws.clone())?, Weights::Draws(draws.len()));

    let compare = |test: String, f: &dyn Fn(&[f64]) -> bool| {
        let [own, other] = [(&points, 1.0), (&others, 0.0)].map(|(side, flip): (_, f64)| {
            weights.mean(|index| {
                let z: Vec<f64> = bulk.standardized(side.coordinates.row(index)).collect();
                let heights =
                    z.iter().zip(bulk.spread.values()).map(|(z, s)| 1.0 / (PI * s * (1.0 + z * z)));
                let (p, r) = (side.density[index], heights.product::<f64>());
                if f(&z) { (flip - p / (p + r)).abs() } else { 0.0 }
            })
        });
        Finding::new(test, own.mean, other.mean, own.error.hypot(other.error))
    };
    let mut findings = vec![compare("mass".into(), &|_| true)];
    for j in 0..dimension {
        let next = (j + 1) % dimension;
        findings.extend([
            compare(format!("draws: above median {j}"), &|z| z[j] > 0.0),
            compare(format!("draws: near median {j}"), &|z| z[j].abs() < 1.0),
            compare(format!("draws: {j} sides with {next}"), &|z| z[j] * z[next] > 0.0),
        ]);
    }
    Ok(Fit { points, weights, findings })
}
