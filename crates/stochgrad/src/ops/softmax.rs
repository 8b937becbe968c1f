//! Normalising in log space. `-inf` masks an element: it gets probability 0 and gradient 0. A line
//! that is all masked has `logsumexp` `-inf`, and gradient 0.

use stochgrad_tensor::{Float, Result, Tensor, kernel};

use super::reduce::reduce;
use crate::graph::{Axes, Smoothness};
use crate::tape::{Axis, Facts, Op, Range, Var};

/// `ln Σ eˣ` in two parts: the largest element, and `ln Σ eˣ⁻ᵗᵒᵖ`. They are kept apart because
/// `(x - top) - rest` has digits that `x - (top + rest)` has lost.
pub(super) fn log_total<T: Float>(line: &[T]) -> (T, T) {
    let lowest = T::from_f64(f64::NEG_INFINITY);
    let top = line.iter().fold(lowest, |top, &x| if x > top || x.is_nan() { x } else { top });
    if !top.is_finite() {
        return (top, T::ZERO);
    }
    // One largest element is left out, so that a sum near 1 keeps the digits of the others.
    let (mut others, mut tops) = (0.0, 0.0);
    for chunk in line.chunks(64) {
        let mut terms = [T::ZERO; 64];
        kernel::vectorized(
            #[inline(always)]
            || terms.iter_mut().zip(chunk).for_each(|(term, &x)| *term = (x - top).exp()),
        );
        for (term, &x) in terms.iter().zip(chunk) {
            if x == top { tops += 1.0 } else { others += term.to_f64() }
        }
    }
    (top, T::from_f64(f64::ln_1p(others + (tops - 1.0))))
}

fn log_softmax_line<T: Float>(line: &[T], out: &mut [T]) {
    let (top, rest) = log_total(line);
    let masked = T::from_f64(f64::NEG_INFINITY);
    for (out, &x) in out.iter_mut().zip(line) {
        *out = if x == masked { x } else { (x - top) - rest };
    }
}

struct LogSumExp {
    axis: usize,
}

impl Op for LogSumExp {
    fn name(&self) -> &str {
        "logsumexp"
    }

    fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
        reduce(x[0], self.axis, &|line| {
            let (top, rest) = log_total(line);
            top + rest
        })
    }

    fn derivative<'t>(&self, _: usize, x: &[Var<'t>], _: Var<'t>, g: Var<'t>) -> Result<Var<'t>> {
        Ok(g.unsqueeze(self.axis).times(softmax(x[0], self.axis)))
    }

    fn smoothness(&self, _: usize) -> Smoothness {
        Smoothness::Smooth
    }

    fn axes(&self, _: usize, shapes: &[&[usize]]) -> Axes {
        Axes::without(self.axis, shapes[0].len())
    }

    fn facts(&self) -> Facts {
        Facts::along([self.axis])
    }
}

struct LogSoftmax {
    axis: usize,
}

impl Op for LogSoftmax {
    fn name(&self) -> &str {
        "log_softmax"
    }

    fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
        kernel::along(x[0], self.axis, x[0].shape()[self.axis], &log_softmax_line)
    }

    fn derivative<'t>(&self, _: usize, _: &[Var<'t>], y: Var<'t>, g: Var<'t>) -> Result<Var<'t>> {
        Ok(g - g.sum_keeping(self.axis).times(y.exp()))
    }

    fn smoothness(&self, _: usize) -> Smoothness {
        Smoothness::Smooth
    }

    fn axes(&self, _: usize, shapes: &[&[usize]]) -> Axes {
        Axes::along(self.axis, shapes[0].len())
    }

    fn facts(&self) -> Facts {
        Facts::along([self.axis])
    }
}

struct Softmax {
    axis: usize,
}

impl Op for Softmax {
    fn name(&self) -> &str {
        "softmax"
    }

    fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
        kernel::along(x[0], self.axis, x[0].shape()[self.axis], &|line, out| {
            log_softmax_line(line, out);
            kernel::vectorized(
                #[inline(always)]
                || out.iter_mut().for_each(|y| *y = y.exp()),
            );
        })
    }

    fn derivative<'t>(&self, _: usize, _: &[Var<'t>], y: Var<'t>, g: Var<'t>) -> Result<Var<'t>> {
        let weighted = g.times(y);
        Ok(weighted - weighted.sum_keeping(self.axis).times(y))
    }

    fn smoothness(&self, _: usize) -> Smoothness {
        Smoothness::Smooth
    }

    fn axes(&self, _: usize, shapes: &[&[usize]]) -> Axes {
        Axes::along(self.axis, shapes[0].len())
    }

    fn range(&self) -> Range {
        Range::Simplex(self.axis)
    }

    fn log_value<'t>(&self, x: &[Var<'t>]) -> Option<Var<'t>> {
        Some(log_softmax(x[0], self.axis))
    }

    fn facts(&self) -> Facts {
        Facts::along([self.axis])
    }
}

impl<T> Var<'_, T> {
    /// `ln Σ eˣ` along `axis`, without that axis, and without overflow.
    #[track_caller]
    pub fn logsumexp(self, axis: impl Axis) -> Self {
        self.with_axis("logsumexp", axis.signed(), logsumexp)
    }

    /// `eˣ / Σ eˣ` along `axis`.
    #[track_caller]
    pub fn softmax(self, axis: impl Axis) -> Self {
        self.with_axis("softmax", axis.signed(), softmax)
    }

    /// `x - ln Σ eˣ` along `axis`.
    #[track_caller]
    pub fn log_softmax(self, axis: impl Axis) -> Self {
        self.with_axis("log_softmax", axis.signed(), log_softmax)
    }
}

fn logsumexp(x: Var<'_>, axis: usize) -> Var<'_> {
    x.apply(LogSumExp { axis }, &[])
}

fn softmax(x: Var<'_>, axis: usize) -> Var<'_> {
    x.apply(Softmax { axis }, &[])
}

fn log_softmax(x: Var<'_>, axis: usize) -> Var<'_> {
    x.apply(LogSoftmax { axis }, &[])
}
