//! Limited-memory BFGS (Liu and Nocedal 1989), on a diagonal metric that may change at each step.

use std::collections::VecDeque;

use stochgrad::Result;

const MEMORY: usize = 20;
/// It has arrived once this many steps together gain less than `SMALL_GAIN`.
const PATIENCE: usize = 8;
const SMALL_GAIN: f64 = 1e-3;

/// A place, with the objective and its gradient there.
#[derive(Clone, Debug)]
pub(crate) struct Point {
    pub x: Vec<f64>,
    pub value: f64,
    pub gradient: Vec<f64>,
}

pub(crate) trait Objective {
    /// None where the objective has no finite value.
    fn at(&mut self, x: Vec<f64>) -> Result<Option<Point>>;

    /// A guess at the diagonal of the inverse Hessian.
    fn metric(&self, x: &[f64]) -> Vec<f64>;
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// `a + factor b`.
fn plus(a: &[f64], factor: f64, b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a + factor * b).collect()
}

/// Goes downhill for at most `budget` evaluations, and says whether it has arrived.
pub(crate) fn descend(
    objective: &mut impl Objective,
    point: &mut Point,
    mut budget: u64,
) -> Result<bool> {
    let (mut history, mut values) = (VecDeque::new(), vec![point.value]);
    while budget > 0 {
        let direction = direction(&point.gradient, &objective.metric(&point.x), &history);
        let Some(next) = along(objective, point, &direction, &mut budget)? else {
            if history.is_empty() {
                return Ok(budget > 0);
            }
            history.clear();
            continue;
        };
        let (step, turn) =
            (plus(&next.x, -1.0, &point.x), plus(&next.gradient, -1.0, &point.gradient));
        if dot(&step, &turn) > 0.0 {
            history.truncate(MEMORY - 1);
            history.push_front((step, turn));
        }
        *point = next;
        values.push(point.value);
        if values
            .iter()
            .nth_back(PATIENCE)
            .is_some_and(|earlier| earlier - point.value < SMALL_GAIN)
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The two-loop recursion, over steps and changes of gradient, latest first.
fn direction(
    gradient: &[f64],
    metric: &[f64],
    history: &VecDeque<(Vec<f64>, Vec<f64>)>,
) -> Vec<f64> {
    let scaled = |x: &[f64]| x.iter().zip(metric).map(|(x, m)| x * m).collect::<Vec<_>>();
    let (mut q, mut weights) = (gradient.to_vec(), Vec::new());
    for (step, turn) in history {
        let weight = dot(step, &q) / dot(step, turn);
        q = plus(&q, -weight, turn);
        weights.push(weight);
    }
    let size = match history.front() {
        Some((step, turn)) => dot(step, turn) / dot(turn, &scaled(turn)),
        None => dot(gradient, &scaled(gradient)).sqrt().max(1.0).recip(),
    };
    let mut r: Vec<f64> = scaled(&q).iter().map(|x| size * x).collect();
    for ((step, turn), weight) in history.iter().zip(weights).rev() {
        r = plus(&r, weight - dot(turn, &r) / dot(step, turn), step);
    }
    r.iter().map(|x| -x).collect()
}

/// A step that meets the weak Wolfe conditions, or else the last one found that gains enough.
fn along(
    objective: &mut impl Objective,
    from: &Point,
    direction: &[f64],
    budget: &mut u64,
) -> Result<Option<Point>> {
    let slope = dot(&from.gradient, direction);
    let (mut short, mut long, mut length, mut found) = (0.0, f64::INFINITY, 1.0, None);
    for _ in 0..(*budget).min(30) {
        *budget -= 1;
        match objective.at(plus(&from.x, length, direction))? {
            Some(next) if next.value < from.value + 1e-4 * length * slope.min(0.0) => {
                if dot(&next.gradient, direction) >= 0.9 * slope {
                    return Ok(Some(next));
                }
                (short, found) = (length, Some(next));
            }
            _ => long = length,
        }
        length = match (short > 0.0, long.is_finite()) {
            (false, _) => long / 4.0,
            (true, false) => 4.0 * short,
            (true, true) => short.midpoint(long),
        };
    }
    Ok(found)
}
