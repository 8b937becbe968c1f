//! Real draws against `log_prob`, which the exact methods trust.

use stochgrad::{Float, Result};

use super::subject::Subject;
use crate::exact::{Axis, Element, obstacle};
use crate::text::number;

/// The fewest and the most draws of one element, whatever the check's budget.
const DRAWS: [u64; 2] = [1000, 40_000];
/// The most elements of one site to test.
const MOST_ELEMENTS: usize = 8;
/// About how many cells the values are sorted into.
const CELLS: usize = 20;

/// Each site whose sampler puts a share of its draws in some interval that its density rules out.
pub(super) fn disagreements<T: Float>(subject: &Subject<'_, T>) -> Result<Vec<String>> {
    let seen = subject.seen();
    let some =
        |draw| Element::all(draw).step_by(draw.log_prob().len().div_ceil(MOST_ELEMENTS).max(1));
    let tests = seen.draws.iter().flat_map(some).count() as f64;
    let (seed, rate) = (subject.settings.seed, subject.settings.false_alarms / 2.0 / tests);
    let draws = subject.settings.max_draws.clamp(DRAWS[0], DRAWS[1]) as usize;
    let mut found = Vec::new();
    for draw in &seen.draws {
        match some(draw).find_map(|element| disagreement(element, draws, seed, rate).transpose()) {
            // A density that cannot be summed was not trusted either.
            Some(Err(error)) if obstacle(&error).is_some() => {}
            other => found.extend(other.transpose()?),
        }
    }
    Ok(found)
}

fn disagreement(
    element: Element<'_>,
    draws: usize,
    seed: u64,
    rate: f64,
) -> Result<Option<String>> {
    let (kind, width) = (element.draw.support(), element.marginal.width());
    let edges = match kind {
        _ if kind.is_discrete() => discrete_edges(&element.masses()?),
        _ if width == 1 => Axis::new(element, !seed, |x| x)?.cumulative(CELLS)?,
        _ => return Ok(None),
    };
    let mut below = vec![0_usize; edges.len() + 1];
    let count = draws.min(100 * draws / width).max(1);
    for value in element.marginal.sample(seed, count)?.chunks(width) {
        let x = element.number(value);
        below[edges.partition_point(|&(edge, _)| edge <= x)] += 1;
    }
    (1..below.len()).for_each(|i| below[i] += below[i - 1]);
    let intervals = (0..edges.len()).flat_map(|high| (0..high).map(move |low| (low, high)));
    let shares = |(low, high): (usize, usize)| {
        ((below[high] - below[low]) as f64 / count as f64, edges[high].1 - edges[low].1)
    };
    let surprise = |interval| count as f64 * divergence(shares(interval));
    // By Chernoff's bound, a surprise of `s` has a probability of at most `2 exp(-s)`.
    let threshold = ((edges.len() * edges.len()) as f64 / rate).ln();
    let worst = intervals.max_by(|&a, &b| surprise(a).total_cmp(&surprise(b)));
    Ok(worst.filter(|&worst| surprise(worst) > threshold).map(|(low, high)| {
        let ((drawn, expected), line) = (shares((low, high)), element.draw.line());
        let [low, high] = [low, high].map(|edge| edges[edge].0);
        let digits = (3..17).find(|&n| number(low, n - 1) != number(high, n - 1)).unwrap_or(17);
        format!(
            "{line}: the sampler of site `{}` ({}) disagrees with its `log_prob`: {}% of {count} draws lie in [{}, {}); expected {}%",
            element.draw.name(),
            element.draw.distribution(),
            number(100.0 * drawn, 3),
            number(low, digits),
            number(high, digits),
            number(100.0 * expected, 3),
        )
    }))
}

/// Some values, each with the mass below it.
fn discrete_edges(masses: &[f64]) -> Vec<(f64, f64)> {
    let (mut edges, mut total) = (vec![(0.0, 0.0)], 0.0);
    for (value, mass) in masses.iter().enumerate() {
        total += mass;
        let is_full = total - edges[edges.len() - 1].1 > 0.5 / CELLS as f64;
        if is_full && edges.len() < 4 * CELLS || masses.len() <= CELLS || value + 1 == masses.len()
        {
            edges.push((value as f64 + 1.0, total));
        }
    }
    edges
}

/// The Kullback-Leibler divergence of one coin from another, whose chance is known to about 10⁻⁶.
fn divergence((drawn, expected): (f64, f64)) -> f64 {
    let expected = drawn.max(expected - 1e-6).min(expected + 1e-6);
    if !(0.0..=1.0).contains(&expected) {
        return f64::INFINITY;
    }
    let term = |q: f64, p: f64| if q == 0.0 { 0.0 } else { q * (q / p).ln() };
    term(drawn, expected) + term(1.0 - drawn, 1.0 - expected)
}
