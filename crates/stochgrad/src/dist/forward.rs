//! The forward and backward algorithms of a hidden Markov model, on the plain numbers of one sequence.
//!
//! A *line* holds logarithms in rows, each as long as the number of states: the initial distribution, the
//! transitions, and the likelihoods of each step. The *uses* of an element are how often a path is expected
//! to take it, which is the slope of the log-evidence in it.

use stochgrad_tensor::kernel::{self, Math};

/// While every state is predicted with at least this chance, nothing that has underflowed can matter.
const LEAST_CHANCE: f64 = 1e-140;

/// The chances of the states are scaled up again when their sum falls below this.
const LEAST_SUM: f64 = 1e-30;

/// The log-evidence. It fills `uses`, unless that is empty. An impossible sequence has none.
///
/// It runs on chances, which is quick, and starts over on their logarithms if a state gets so unlikely
/// that underflow could lose it.
pub(super) fn log_evidence(line: &[f64], states: usize, uses: &mut [f64]) -> f64 {
    uses.fill(0.0);
    if line.len() == states * (states + 1) {
        return 0.0;
    }
    let quick = match states {
        2 => on_chances(line, [0.0; 2], uses),
        3 => on_chances(line, [0.0; 3], uses),
        4 => on_chances(line, [0.0; 4], uses),
        5 => on_chances(line, [0.0; 5], uses),
        6 => on_chances(line, [0.0; 6], uses),
        _ => on_chances(line, vec![0.0; states], uses),
    };
    quick.unwrap_or_else(|| on_logs(line, states, uses))
}

/// A number for each state. An array stays in registers, and its loops are unrolled.
trait Row: AsRef<[f64]> + AsMut<[f64]> + Clone {}

impl<R: AsRef<[f64]> + AsMut<[f64]> + Clone> Row for R {}

fn on_chances(line: &[f64], zeros: impl Row, uses: &mut [f64]) -> Option<f64> {
    kernel::vectorized(
        #[inline(always)]
        move || {
            let states = zeros.as_ref().len();
            let (mut chances, mut log_scale) = (line[states..].to_vec(), 0.0);
            // The start counts as part of the first likelihood, where a chance of 0 does no harm.
            let seen = &mut chances[states * states..];
            seen.iter_mut().zip(&line[..states]).for_each(|(first, initial)| *first += initial);
            for row in seen.chunks_exact_mut(states) {
                let top = row.iter().fold(row[0], |top, &x| if x > top { x } else { top });
                row.iter_mut().for_each(|x| *x -= top);
                log_scale += top;
            }
            chances.iter_mut().for_each(|x| *x = Math::exp(*x));
            let (transitions, seen) = chances.split_at_mut(states * states);
            let mut filtered = vec![0.0; seen.len()];
            log_scale += filter(transitions, seen, &mut filtered, zeros.clone())?;
            let total: f64 = filtered[seen.len() - states..].iter().sum();
            let log_evidence = Some(log_scale + total.ln()).filter(|x| x.is_finite())?;
            if !uses.is_empty() {
                smooth(transitions, seen, &filtered, total, uses, zeros);
            }
            Some(log_evidence)
        },
    )
}

/// `filtered[t] = (filtered[t - 1] · transitions) seen[t]`. Now and then it scales a row of `seen` up, and
/// it returns the logarithm of what undoes that, unless a chance came near to underflow.
#[inline(always)]
fn filter(
    transitions: &[f64],
    seen: &mut [f64],
    filtered: &mut [f64],
    mut now: impl Row,
) -> Option<f64> {
    let (states, mut predicted) = (now.as_ref().len(), now.clone());
    let (now, predicted) = (now.as_mut(), predicted.as_mut());
    let (mut log_scale, mut is_safe) = (0.0, true);
    predicted.fill(1.0);
    for (seen, filtered) in seen.chunks_exact_mut(states).zip(filtered.chunks_exact_mut(states)) {
        for state in 0..states {
            is_safe &= predicted[state] >= LEAST_CHANCE;
            now[state] = predicted[state] * seen[state];
        }
        let sum: f64 = now.iter().sum();
        if sum < LEAST_SUM {
            now.iter_mut().for_each(|x| *x /= sum);
            seen.iter_mut().for_each(|x| *x /= sum);
            log_scale += sum.ln();
        }
        filtered.copy_from_slice(now);
        multiply(now, transitions, predicted);
    }
    is_safe.then_some(log_scale)
}

/// Walks back with `later`: the chance of the steps after this one from each state, over the `total`.
#[inline(always)]
fn smooth(
    transitions: &[f64],
    seen: &[f64],
    filtered: &[f64],
    total: f64,
    uses: &mut [f64],
    mut later: impl Row,
) {
    let (states, mut ahead) = (later.as_ref().len(), later.clone());
    let (later, ahead) = (later.as_mut(), ahead.as_mut());
    let (starts, rest) = uses.split_at_mut(states);
    let (moves, visits) = rest.split_at_mut(states * states);
    let transposed: Vec<f64> =
        (0..states * states).map(|i| transitions[i % states * states + i / states]).collect();
    later.fill(total.recip());
    let steps = filtered.chunks_exact(states).zip(seen.chunks_exact(states));
    for (visits, (filtered, seen)) in visits.chunks_exact_mut(states).zip(steps).rev() {
        for (from, moves) in moves.chunks_exact_mut(states).enumerate() {
            (0..states).for_each(|to| moves[to] += filtered[from] * ahead[to]);
        }
        for state in 0..states {
            visits[state] = filtered[state] * later[state];
            ahead[state] = seen[state] * later[state];
        }
        multiply(ahead, &transposed, later);
    }
    moves.iter_mut().zip(transitions).for_each(|(uses, chance)| *uses *= chance);
    starts.copy_from_slice(&visits[..states]);
}

/// `out = row · matrix`.
#[inline(always)]
fn multiply(row: &[f64], matrix: &[f64], out: &mut [f64]) {
    let states = row.len();
    let matrix = &matrix[..states * states];
    (0..states).for_each(|to| out[to] = row[0] * matrix[to]);
    for from in 1..states {
        (0..states).for_each(|to| out[to] += row[from] * matrix[from * states + to]);
    }
}

fn on_logs(line: &[f64], states: usize, uses: &mut [f64]) -> f64 {
    let (initial, rest) = line.split_at(states);
    let (transitions, seen) = rest.split_at(states * states);
    // By step, the distribution of the state given the steps before it, and given its own too.
    let (mut predicted, mut filtered, mut log_evidence) = (initial.to_vec(), seen.to_vec(), 0.0);
    for now in filtered.chunks_exact_mut(states) {
        now.iter_mut()
            .zip(&predicted[predicted.len() - states..])
            .for_each(|(x, prior)| *x += prior);
        let total = log_sum(now.iter().copied());
        now.iter_mut().filter(|_| total != f64::NEG_INFINITY).for_each(|x| *x -= total);
        log_evidence += total;
        let arrivals = |to| (0..states).map(move |from| (from, transitions[from * states + to]));
        predicted
            .extend((0..states).map(|to| log_sum(arrivals(to).map(|(from, x)| now[from] + x))));
    }
    if uses.is_empty() || !log_evidence.is_finite() {
        uses.fill(if log_evidence.is_nan() { f64::NAN } else { 0.0 });
        return log_evidence;
    }
    let (starts, rest) = uses.split_at_mut(states);
    let (moves, visits) = rest.split_at_mut(states * states);
    let last = seen.len() - states;
    (last..seen.len()).for_each(|place| visits[place] = filtered[place].exp());
    for place in (0..last).rev() {
        let (from, next) = (place % states, place - place % states + states);
        for to in (0..states).filter(|to| predicted[next + to] != f64::NEG_INFINITY) {
            let origin = filtered[place] + transitions[from * states + to] - predicted[next + to];
            let taken = visits[next + to] * origin.exp();
            moves[from * states + to] += taken;
            visits[place] += taken;
        }
    }
    starts.copy_from_slice(&visits[..states]);
    log_evidence
}

/// `ln Σ eˣ`.
fn log_sum(terms: impl Iterator<Item = f64> + Clone) -> f64 {
    let top =
        terms.clone().fold(f64::NEG_INFINITY, |top, x| if x > top || x.is_nan() { x } else { top });
    if top.is_finite() { top + terms.map(|x| (x - top).exp()).sum::<f64>().ln() } else { top }
}
