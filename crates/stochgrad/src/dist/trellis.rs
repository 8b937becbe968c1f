//! The evidence of a hidden Markov model and its marginals as ops. One pass finds both, since the
//! marginals are the gradient of the evidence.

use stochgrad_tensor::kernel;
use stochgrad_tensor::{Float, Result, Tensor};

use super::classes::count;
use super::forward;
use super::inner::common;
use crate::graph::{Alias, Axes, Flags, Smoothness};
use crate::sweep::grad;
use crate::tape::{Facts, Op, Var};

/// All the logarithms that each sequence's evidence follows from, as a [line](forward) along the last axis.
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
        self.read(self.pass(self.lines.flags().has(Flags::LIVE)), Part::LogEvidence)
    }

    /// The probability of each state at each step, which is the slope of the evidence in its likelihood.
    pub fn marginals(self) -> Var<'t> {
        let Layout { states, steps, .. } = self.layout;
        self.rows(self.read(self.pass(true), Part::Uses), states + 1, steps)
    }

    fn pass(self, has_uses: bool) -> Var<'t> {
        self.lines.apply(Pass { layout: self.layout, has_uses }, &[]).alias(Alias::Hold)
    }

    fn read(self, pass: Var<'t>, part: Part) -> Var<'t> {
        self.lines.apply(Reading { layout: self.layout, part }, &[pass])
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

/// The numbers of each line: its [uses](forward) if they are wanted, and then its log-evidence.
struct Pass {
    layout: Layout,
    has_uses: bool,
}

impl Op for Pass {
    fn name(&self) -> &str {
        if self.has_uses { "forward-backward algorithm" } else { "forward algorithm" }
    }

    fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
        let Layout { axis, states, .. } = self.layout;
        let uses = if self.has_uses { x[0].shape()[axis] } else { 0 };
        let each = |line: &[f64], out: &mut [f64]| {
            out[uses] = forward::log_evidence(line, states, &mut out[..uses]);
        };
        Ok(kernel::along(&x[0].cast(), axis, uses + 1, &each)?.cast())
    }

    fn smoothness(&self, _: usize) -> Smoothness {
        Smoothness::Smooth
    }

    fn axes(&self, _: usize, shapes: &[&[usize]]) -> Axes {
        Axes::along(self.layout.axis, shapes[0].len())
    }

    fn facts(&self) -> Facts {
        Facts::along([self.layout.axis, self.layout.states, self.has_uses.into()])
    }
}

/// One part of a [`Pass`], with its derivative. The inputs are the lines, and their pass held still.
struct Reading {
    layout: Layout,
    part: Part,
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Uses,
    LogEvidence,
}

impl Op for Reading {
    fn name(&self) -> &str {
        if self.part == Part::Uses { "marginals of a chain" } else { "evidence of a chain" }
    }

    fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
        let (axis, mut shape) = (self.layout.axis, x[1].shape().to_vec());
        let last = shape.remove(axis) - 1;
        match self.part {
            Part::Uses => kernel::slice(x[1], axis, 0, last),
            Part::LogEvidence => kernel::slice(x[1], axis, last, last + 1)?.reshape(&shape),
        }
    }

    fn derivative<'t>(&self, _: usize, x: &[Var<'t>], _: Var<'t>, g: Var<'t>) -> Result<Var<'t>> {
        let trellis = Trellis { lines: x[0], layout: self.layout };
        if self.part == Part::LogEvidence {
            let pass = if count(x[1]) > 1 { x[1] } else { trellis.pass(true) };
            return Ok(g.unsqueeze(-1).times(trellis.read(pass, Part::Uses)));
        }
        if self.layout.steps == 0 {
            return Ok(g.zeros());
        }
        // The Hessian of the evidence times `g`. The copy keeps these sweeps out of `g`'s own history.
        let lines = x[0].alias(Alias::Identity);
        let slopes = grad(Trellis { lines, ..trellis }.unrolled(), &[], &[lines.id])?[0];
        Ok(grad(g.times(slopes), &[], &[lines.id])?[0])
    }

    fn smoothness(&self, _: usize) -> Smoothness {
        Smoothness::Smooth
    }

    fn axes(&self, _: usize, shapes: &[&[usize]]) -> Axes {
        let axes = if self.part == Part::Uses { Axes::along } else { Axes::without };
        axes(self.layout.axis, shapes[0].len())
    }

    fn facts(&self) -> Facts {
        Facts::along([self.layout.axis, self.layout.states, self.part as usize])
    }
}
