//! Adaptive Clenshaw-Curtis quadrature. Its nodes include the ends of each panel, so a jump cannot
//! hide between two panels, and the last Chebyshev coefficients bound the error of jumps and kinks.

use std::array::from_fn;
use std::f64::consts::PI;
use std::sync::LazyLock;

use stochgrad::Result;

use super::Sum;

const DEGREE: usize = 24;
pub(crate) const FIRST_PANELS: usize = 4;
const MOST_HALVINGS: usize = 596;

type Row = [f64; DEGREE + 1];

/// The rule on [-1, 1].
struct Rule {
    nodes: Row,
    weights: Row,
    /// The maps from the values at the nodes to the last coefficients.
    tail: [Row; 3],
}

static RULE: LazyLock<Rule> = LazyLock::new(|| {
    let angle = |j: usize| PI * j as f64 / DEGREE as f64;
    let halved = |j: usize| if j.is_multiple_of(DEGREE) { 0.5 } else { 1.0 };
    let coefficient = |k, j| 2.0 / DEGREE as f64 * halved(k) * halved(j) * angle(j * k).cos();
    // The integral of T_k is 2 / (1 - k²) for even k, and otherwise 0.
    let share = |k: usize, j| coefficient(k, j) * 2.0 / (1.0 - (k * k) as f64);
    Rule {
        nodes: from_fn(|j| angle(j).cos()),
        weights: from_fn(|j| (0..=DEGREE).step_by(2).map(|k| share(k, j)).sum()),
        tail: from_fn(|back| from_fn(|j| coefficient(DEGREE - back, j))),
    }
});

struct Panel {
    ends: [f64; 2],
    sum: Sum,
    /// The rule's own error in each part, beside what the integrand brought.
    errors: Vec<f64>,
}

/// Gives the integrand at each of several points.
type Integrand<'a> = dyn FnMut(&[f64]) -> Result<Vec<Sum>> + 'a;

impl Panel {
    fn new(ends: [f64; 2], integrand: &mut Integrand<'_>) -> Result<Self> {
        let (middle, half) = (ends[0].midpoint(ends[1]), (ends[1] - ends[0]) / 2.0);
        let values = integrand(&RULE.nodes.map(|node| middle + half * node))?;
        let mut sum = Sum::default();
        values
            .iter()
            .zip(RULE.weights)
            .try_for_each(|(value, weight)| sum.add(half * weight, value))?;
        let error = |part: usize| {
            let at = |value: &Sum| value.parts().get(part).map_or(0.0, |part| part.value);
            let coefficient =
                |row: &Row| values.iter().zip(row).map(|(v, c)| c * at(v)).sum::<f64>();
            2.0 * half * RULE.tail.iter().map(|row| coefficient(row).abs()).sum::<f64>()
        };
        Ok(Self { ends, errors: (0..sum.parts().len()).map(error).collect(), sum })
    }
}

/// Halves the worst panel until each part has the relative error `precision`, or no longer gains.
pub(super) fn integrate(
    range: [f64; 2],
    first_panels: usize,
    precision: f64,
    integrand: &mut Integrand<'_>,
) -> Result<Sum> {
    let edge = |i: usize| range[0] + (range[1] - range[0]) * i as f64 / first_panels as f64;
    let first = (0..first_panels).map(|i| Panel::new([edge(i), edge(i + 1)], integrand));
    let mut panels = first.collect::<Result<Vec<_>>>()?;
    loop {
        let mut total = Sum::default();
        panels.iter().try_for_each(|panel| total.add(1.0, &panel.sum))?;
        let allowed =
            total.scales().zip(total.parts()).map(|(scale, part)| precision * scale + part.error);
        let allowed: Vec<f64> = allowed.collect();
        let excess = |panel: &Panel| {
            panel
                .errors
                .iter()
                .zip(&allowed)
                .map(|(error, allowed)| error / allowed)
                .fold(0.0, f64::max)
        };
        let excesses: Vec<f64> = panels.iter().map(excess).collect();
        if excesses.iter().sum::<f64>() <= 1.0
            || panels.len() >= first_panels + MOST_HALVINGS
            || !total.is_finite()
        {
            for panel in &panels {
                total
                    .parts_mut()
                    .iter_mut()
                    .zip(&panel.errors)
                    .for_each(|(part, error)| part.error += error);
            }
            return Ok(total);
        }
        let worst =
            (0..panels.len()).max_by(|&a, &b| excesses[a].total_cmp(&excesses[b])).unwrap_or(0);
        let [low, high] = panels[worst].ends;
        panels[worst] = Panel::new([low, low.midpoint(high)], integrand)?;
        panels.push(Panel::new([low.midpoint(high), high], integrand)?);
    }
}
