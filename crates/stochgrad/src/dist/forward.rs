//! The forward algorithm of a hidden Markov model as one op, whose gradient is the backward algorithm.

use stochgrad_tensor::kernel::{self, Math};
use stochgrad_tensor::{Float, Result, Tensor};

use super::classes::count;
use super::inner::common;
use crate::graph::{Alias, Axes, Smoothness};
use crate::sweep::grad;
use crate::tape::{Facts, Op, Var};

/// While every state is predicted with at least this chance, nothing that has underflowed can matter.
const LEAST_CHANCE: f64 = 1e-140;

/// All the logarithms that a sequence's evidence follows from, in one line. Its rows, each as long as the
/// number of states, are the initial distribution, the transitions, and the likelihoods of each step.
#[derive(Clone, Copy)]
pub(super) struct Trellis<'t> {
    lines: Var<'t>,
    layout: Layout,
}

#[derive(Clone, Copy)]
struct Layout {
    axis: usize,
    states: usize,
    steps: usize,
}

impl<'t> Trellis<'t> {
    /// From the shapes `[.., states]`, `[.., states, states]` and `[.., steps, states]`, which broadcast.
    pub fn new(initial: Var<'t>, transitions: Var<'t>, seen: Var<'t>) -> Result<Self> {
        let (states, parts) = (count(initial), [initial.unsqueeze(-2), transitions, seen]);
        initial.core.status()?;
        let shapes = parts.map(Var::dims);
        let batch = common(&shapes.each_ref().map(|shape| &shape[..shape.len() - 2]))?;
        let steps = shapes[2][shapes[2].len() - 2];
        let [first, rest @ ..] =
            [(parts[0], 1), (transitions, states), (seen, steps)].map(|(x, rows)| {
                let full = x.broadcast(&[&batch[..], &[rows, states]].concat());
                full.reshape(&[&batch[..], &[rows * states]].concat())
            });
        let layout = Layout { axis: batch.len(), states, steps };
        Ok(Self { lines: first.concat(-1, &rest), layout })
    }

    /// The log of the sum over all paths.
    pub fn log_evidence(self) -> Var<'t> {
        self.lines.apply(Forward(self.layout), &[])
    }

    /// The probability of each state at each step, which is the slope of the evidence in its likelihood.
    pub fn marginals(self) -> Var<'t> {
        let Layout { states, steps, .. } = self.layout;
        let visits = self.lines.apply(Backward(self.layout), &[]);
        self.rows(visits, states + 1, steps)
    }

    /// Some rows of `lines`, as a matrix.
    fn rows(self, lines: Var<'t>, first: usize, count: usize) -> Var<'t> {
        let (states, mut shape) = (self.layout.states, lines.dims());
        shape.pop();
        shape.extend([count, states]);
        lines.slice(-1, first * states..(first + count) * states).reshape(&shape)
    }

    /// [`log_evidence`](Self::log_evidence) in plain ops, which have every derivative.
    fn unrolled(self) -> Var<'t> {
        let Layout { states, steps, .. } = self.layout;
        let row = |index: usize| self.lines.slice(-1, index * states..(index + 1) * states);
        let transitions = self.rows(self.lines, 1, states);
        let next = |before: Var<'t>, step: usize| {
            (before.unsqueeze(-1) + transitions).logsumexp(-2) + row(states + 1 + step)
        };
        (1..steps).fold(row(0) + row(states + 1), next).logsumexp(-1)
    }
}

struct Forward(Layout);

impl Op for Forward {
    fn name(&self) -> &str {
        "forward algorithm"
    }

    fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
        let (Layout { axis, states, .. }, mut shape) = (self.0, x[0].shape().to_vec());
        let each =
            |line: &[f64], out: &mut [f64]| out[0] = Pass::forward(line, states).log_evidence;
        shape.remove(axis);
        kernel::along(&x[0].cast(), axis, 1, &each)?.cast().reshape(&shape)
    }

    fn derivative<'t>(&self, _: usize, x: &[Var<'t>], _: Var<'t>, g: Var<'t>) -> Result<Var<'t>> {
        Ok(g.unsqueeze(-1).times(x[0].apply(Backward(self.0), &[])))
    }

    fn smoothness(&self, _: usize) -> Smoothness {
        Smoothness::Smooth
    }

    fn axes(&self, _: usize, shapes: &[&[usize]]) -> Axes {
        Axes::without(self.0.axis, shapes[0].len())
    }

    fn facts(&self) -> Facts {
        Facts::along([self.0.axis, self.0.states])
    }
}

/// The gradient of [`Forward`]: how often a path is expected to use each element of the line.
struct Backward(Layout);

impl Op for Backward {
    fn name(&self) -> &str {
        "backward algorithm"
    }

    fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
        let Layout { axis, states, .. } = self.0;
        let each = |line: &[f64], out: &mut [f64]| Pass::forward(line, states).backward(out);
        Ok(kernel::along(&x[0].cast(), axis, x[0].shape()[axis], &each)?.cast())
    }

    /// The Hessian of the evidence times `g`. The copy keeps these sweeps out of `g`'s own history.
    fn derivative<'t>(&self, _: usize, x: &[Var<'t>], _: Var<'t>, g: Var<'t>) -> Result<Var<'t>> {
        if self.0.steps == 0 {
            return Ok(g.zeros());
        }
        let lines = x[0].alias(Alias::Identity);
        let slopes = grad(Trellis { lines, layout: self.0 }.unrolled(), &[], &[lines.id])?[0];
        Ok(grad(g.times(slopes), &[], &[lines.id])?[0])
    }

    fn smoothness(&self, _: usize) -> Smoothness {
        Smoothness::Smooth
    }

    fn axes(&self, _: usize, shapes: &[&[usize]]) -> Axes {
        Axes::along(self.0.axis, shapes[0].len())
    }

    fn facts(&self) -> Facts {
        Facts::along([self.0.axis, self.0.states])
    }
}

/// The filter of one sequence. It runs on probabilities, which is quick, and starts over on their
/// logarithms if a state gets so unlikely that underflow could lose it.
struct Pass {
    states: usize,
    is_in_logs: bool,
    transitions: Vec<f64>,
    /// By step, the distribution of the state given the steps before it.
    predicted: Vec<f64>,
    /// The same, given its own step too.
    filtered: Vec<f64>,
    log_evidence: f64,
}

/// Evaluates `body` with a constant for a few `states`, so that its loops are unrolled.
macro_rules! with_states {
    ($count:expr, |$states:ident| $body:expr) => {
        match $count {
            $states @ 2 => $body,
            $states @ 3 => $body,
            $states @ 4 => $body,
            $states @ 5 => $body,
            $states => $body,
        }
    };
}

impl Pass {
    fn forward(line: &[f64], states: usize) -> Self {
        let (initial, rest) = line.split_at(states);
        let (transitions, seen) = rest.split_at(states * states);
        let start = |is_in_logs| {
            let (mut filtered, predicted) = (seen.to_vec(), vec![1.0; seen.len()]);
            filtered.iter_mut().zip(initial).for_each(|(first, initial)| *first += initial);
            let transitions = transitions.to_vec();
            Self { states, is_in_logs, transitions, predicted, filtered, log_evidence: 0.0 }
        };
        let mut pass = start(false);
        let is_safe = kernel::vectorized(
            #[inline(always)]
            || with_states!(states, |states| pass.filter(states)),
        );
        if !is_safe {
            pass = start(true);
            pass.filter_logs();
        }
        pass
    }

    /// Whether it kept clear of underflow.
    #[inline(always)]
    fn filter(&mut self, states: usize) -> bool {
        for row in self.filtered.chunks_exact_mut(states) {
            let top = row.iter().fold(f64::NEG_INFINITY, |top, &x| if x > top { x } else { top });
            row.iter_mut().for_each(|x| *x -= top);
            self.log_evidence += top;
        }
        self.filtered.iter_mut().for_each(|x| *x = Math::exp(*x));
        self.transitions.iter_mut().for_each(|x| *x = Math::exp(*x));
        let (mut product, mut is_safe) = (1.0, true);
        let steps =
            self.filtered.chunks_exact_mut(states).zip(self.predicted.chunks_exact_mut(states));
        let mut before: &[f64] = &[];
        for (filtered, predicted) in steps {
            if !before.is_empty() {
                predicted.fill(0.0);
                for (from, row) in
                    before[..states].iter().zip(self.transitions.chunks_exact(states))
                {
                    predicted.iter_mut().zip(row).for_each(|(to, chance)| *to += from * chance);
                }
            }
            let mut total = 0.0;
            for (filtered, &predicted) in filtered.iter_mut().zip(&*predicted) {
                is_safe &= predicted >= LEAST_CHANCE;
                *filtered *= predicted;
                total += *filtered;
            }
            let scale = total.recip();
            filtered.iter_mut().for_each(|x| *x *= scale);
            product *= total;
            if product < LEAST_CHANCE {
                self.log_evidence += std::mem::replace(&mut product, 1.0).ln();
            }
            before = filtered;
        }
        self.log_evidence += product.ln();
        is_safe && self.log_evidence.is_finite()
    }

    fn filter_logs(&mut self) {
        let (states, mut before): (_, &[f64]) = (self.states, &[]);
        let steps =
            self.filtered.chunks_exact_mut(states).zip(self.predicted.chunks_exact_mut(states));
        for (filtered, predicted) in steps {
            for to in (0..states).filter(|_| !before.is_empty()) {
                let moves = self.transitions[to..].iter().step_by(states);
                predicted[to] =
                    log_sum(before.iter().zip(moves).map(|(from, chance)| from + chance));
                filtered[to] += predicted[to];
            }
            let total = log_sum(filtered.iter().copied());
            filtered.iter_mut().filter(|_| total != f64::NEG_INFINITY).for_each(|x| *x -= total);
            (self.log_evidence, before) = (self.log_evidence + total, filtered);
        }
    }

    /// Fills `out` with the expected uses of each element of the line. An impossible sequence has none.
    fn backward(&self, out: &mut [f64]) {
        out.fill(if self.log_evidence.is_nan() { f64::NAN } else { 0.0 });
        if self.filtered.is_empty() || !self.log_evidence.is_finite() {
            return;
        }
        if self.is_in_logs {
            let origin = |from: f64, chance: f64, to: f64| {
                if to == f64::NEG_INFINITY { 0.0 } else { (from + chance - to).exp() }
            };
            return self.smooth(self.states, out, f64::exp, origin);
        }
        let origin = |from: f64, chance: f64, to: f64| from * chance * to.recip();
        kernel::vectorized(
            #[inline(always)]
            || with_states!(self.states, |states| self.smooth(states, out, |x| x, origin)),
        );
    }

    /// `origin` gives the chance that a state came from a given one, from that one's filtered value, the
    /// transition and the prediction.
    #[inline(always)]
    fn smooth(
        &self,
        states: usize,
        out: &mut [f64],
        probability: impl Fn(f64) -> f64,
        origin: impl Fn(f64, f64, f64) -> f64,
    ) {
        let (starts, rest) = out.split_at_mut(states);
        let (moves, visits) = rest.split_at_mut(states * states);
        let (earlier, last) = visits.split_at_mut(visits.len() - states);
        let end = &self.filtered[earlier.len()..];
        last.iter_mut().zip(end).for_each(|(last, &filtered)| *last = probability(filtered));
        let mut after: &[f64] = last;
        let filters =
            self.filtered.chunks_exact(states).zip(self.predicted[states..].chunks_exact(states));
        for (visits, (filtered, predicted)) in earlier.chunks_exact_mut(states).zip(filters).rev() {
            let (next, transitions) = (&after[..states], &self.transitions[..states * states]);
            for from in 0..states {
                let mut total = 0.0;
                for to in 0..states {
                    let place = from * states + to;
                    let uses = next[to] * origin(filtered[from], transitions[place], predicted[to]);
                    moves[place] += uses;
                    total += uses;
                }
                visits[from] = total;
            }
            after = visits;
        }
        starts.copy_from_slice(after);
    }
}

/// `ln Σ eˣ`.
fn log_sum(terms: impl Iterator<Item = f64> + Clone) -> f64 {
    let top =
        terms.clone().fold(f64::NEG_INFINITY, |top, x| if x > top || x.is_nan() { x } else { top });
    if top.is_finite() { top + terms.map(|x| (x - top).exp()).sum::<f64>().ln() } else { top }
}
