//! Sums, products and extremes.

use stochgrad_tensor::kernel::{self, Shape};
use stochgrad_tensor::{Error, ErrorKind, Float, Result, Tensor};

use super::shape::{linear, without};
use crate::graph::{Axes, Smoothness};
use crate::tape::{Axis, Facts, Fan, Op, Range, Var};

/// Sums down to the shape `kept`, which broadcasts to the input's. Then drops `axis`, if one is given.
pub(crate) struct Sum {
    pub kept: Shape,
    axis: Option<usize>,
}

impl Op for Sum {
    linear!("sum");

    fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
        let sum = kernel::sum_to(x[0], &self.kept)?;
        match self.axis {
            Some(axis) => sum.reshape(&without(&self.kept, axis)),
            None => Ok(sum),
        }
    }

    fn derivative<'t>(&self, _: usize, x: &[Var<'t>], _: Var<'t>, g: Var<'t>) -> Result<Var<'t>> {
        Ok(g.reshape(&self.kept).broadcast(&x[0].dims()))
    }

    fn axes(&self, _: usize, shapes: &[&[usize]]) -> Axes {
        self.axis.map_or(Axes::elementwise(), |axis| Axes::without(axis, shapes[0].len()))
    }

    fn facts(&self) -> Facts {
        Facts { keeps_sum: true, fan: Some(Fan::Sum), ..Facts::new().never_fails() }
    }
}

struct CumSum {
    axis: usize,
    reversed: bool,
}

impl Op for CumSum {
    linear!("cumsum");

    fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
        kernel::along(x[0], self.axis, x[0].shape()[self.axis], &|line, out| {
            let mut total = 0.0;
            let add = |(x, out): (&T, &mut T)| {
                total += x.to_f64();
                *out = T::from_f64(total);
            };
            let pairs = line.iter().zip(out);
            if self.reversed { pairs.rev().for_each(add) } else { pairs.for_each(add) }
        })
    }

    fn derivative<'t>(&self, _: usize, _: &[Var<'t>], _: Var<'t>, g: Var<'t>) -> Result<Var<'t>> {
        Ok(g.apply(Self { axis: self.axis, reversed: !self.reversed }, &[]))
    }

    fn axes(&self, _: usize, shapes: &[&[usize]]) -> Axes {
        Axes::along(self.axis, shapes[0].len())
    }

    fn facts(&self) -> Facts {
        let fan = (!self.reversed).then_some(Fan::Running(self.axis));
        Facts { fan, ..Facts::along([self.axis, self.reversed.into()]) }
    }
}

/// The place of the largest element. The first of equals wins, and a NaN beats all.
struct ArgMax {
    axis: usize,
}

impl Op for ArgMax {
    fn name(&self) -> &str {
        "argmax"
    }

    fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
        largest(x[0], self.axis, |_, place| T::from_f64(place as f64))
    }

    fn smoothness(&self, _: usize) -> Smoothness {
        Smoothness::Jump
    }

    fn axes(&self, _: usize, shapes: &[&[usize]]) -> Axes {
        Axes::without(self.axis, shapes[0].len())
    }

    fn facts(&self) -> Facts {
        Facts { fan: Some(Fan::Winner(self.axis)), ..Facts::along([self.axis]) }
    }
}

struct Max {
    axis: usize,
}

impl Op for Max {
    fn name(&self) -> &str {
        "max_axis"
    }

    fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
        largest(x[0], self.axis, |line, place| line[place])
    }

    fn derivative<'t>(&self, _: usize, x: &[Var<'t>], y: Var<'t>, g: Var<'t>) -> Result<Var<'t>> {
        let winners = x[0].equals(y.unsqueeze(self.axis));
        Ok(g.unsqueeze(self.axis).times(winners / winners.sum_keeping(self.axis)))
    }

    fn smoothness(&self, _: usize) -> Smoothness {
        Smoothness::Kink
    }

    fn axes(&self, _: usize, shapes: &[&[usize]]) -> Axes {
        Axes::without(self.axis, shapes[0].len())
    }

    fn range(&self) -> Range {
        Range::Copies
    }

    fn facts(&self) -> Facts {
        Facts { fan: Some(Fan::Largest), ..Facts::along([self.axis]) }
    }
}

fn largest<T: Float>(
    x: &Tensor<T>,
    axis: usize,
    result: fn(&[T], usize) -> T,
) -> Result<Tensor<T>> {
    if x.shape()[axis] == 0 {
        let message =
            format!("axis {axis} of shape {:?} is empty; expected at least one element", x.shape());
        return Err(Error::new(ErrorKind::Shape, message));
    }
    reduce(x, axis, &|line| {
        let better = |best: usize, i: usize| {
            line[i] > line[best] || (line[i].is_nan() && !line[best].is_nan())
        };
        result(line, (1..line.len()).fold(0, |best, i| if better(best, i) { i } else { best }))
    })
}

/// One number for each line along `axis`.
pub(super) fn reduce<T: Float>(
    x: &Tensor<T>,
    axis: usize,
    f: &(dyn Fn(&[T]) -> T + Sync),
) -> Result<Tensor<T>> {
    kernel::along(x, axis, 1, &|line, out| out[0] = f(line))?.reshape(&without(x.shape(), axis))
}

struct Norm;

impl Op for Norm {
    fn name(&self) -> &str {
        "norm"
    }

    fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
        let norm = x[0].as_slice().iter().fold(0.0, |norm: f64, x| norm.hypot(x.to_f64()));
        Ok(Tensor::scalar(T::from_f64(norm)))
    }

    fn derivative<'t>(&self, _: usize, x: &[Var<'t>], y: Var<'t>, g: Var<'t>) -> Result<Var<'t>> {
        // The comparison shows the jump of this slope at the origin.
        Ok(g.times(x[0].times(y.gt(0.0).times(1.0 / y))))
    }

    fn smoothness(&self, _: usize) -> Smoothness {
        Smoothness::Kink
    }

    fn range(&self) -> Range {
        Range::POSITIVE
    }

    fn facts(&self) -> Facts {
        Facts::new().settings([]).never_fails()
    }
}

impl<T> Var<'_, T> {
    /// The sum of all elements.
    #[track_caller]
    pub fn sum(self) -> Self {
        self.plain().sum_to(&[]).typed()
    }

    /// The mean of all elements.
    #[track_caller]
    pub fn mean(self) -> Self {
        self.sum() / self.stored().len() as f64
    }

    /// The sums along `axis`, without that axis.
    #[track_caller]
    pub fn sum_axis(self, axis: impl Axis) -> Self {
        self.with_axis("sum_axis", axis.signed(), sum_axis)
    }

    /// The means along `axis`, without that axis.
    #[track_caller]
    pub fn mean_axis(self, axis: impl Axis) -> Self {
        self.with_axis("mean_axis", axis.signed(), |x, axis| {
            sum_axis(x, axis) / x.dims()[axis] as f64
        })
    }

    /// The running sums along `axis`.
    #[track_caller]
    pub fn cumsum(self, axis: impl Axis) -> Self {
        self.with_axis("cumsum", axis.signed(), cumsum)
    }

    /// The product of all elements. Its derivatives are right where elements are 0.
    #[track_caller]
    pub fn prod(self) -> Self {
        self.reshape(&[self.stored().len()]).prod_axis(0)
    }

    /// The products along `axis`, without that axis.
    #[track_caller]
    pub fn prod_axis(self, axis: impl Axis) -> Self {
        self.with_axis("prod_axis", axis.signed(), prod_axis)
    }

    /// `√(Σ x²)` over all elements, with gradient 0 at the origin, which is a kink.
    #[track_caller]
    pub fn norm(self) -> Self {
        self.plain().apply(Norm, &[]).typed()
    }

    /// The largest element along `axis`, without that axis. Equals share the gradient. A kink.
    #[track_caller]
    pub fn max_axis(self, axis: impl Axis) -> Self {
        self.with_axis("max_axis", axis.signed(), max_axis)
    }

    /// The smallest element along `axis`, without that axis. Equals share the gradient. A kink.
    #[track_caller]
    pub fn min_axis(self, axis: impl Axis) -> Self {
        self.with_axis("min_axis", axis.signed(), |x, axis| -max_axis(-x, axis))
    }

    /// The place of the largest element along `axis`, the first of equals. A jump.
    #[track_caller]
    pub fn argmax(self, axis: impl Axis) -> Self {
        self.with_axis("argmax", axis.signed(), argmax)
    }
}

impl Var<'_> {
    /// Undoes a broadcast from `shape`.
    #[track_caller]
    pub(crate) fn sum_to(self, shape: &[usize]) -> Self {
        if *self.dims() == *shape {
            self
        } else {
            self.apply(Sum { kept: shape.into(), axis: None }, &[])
        }
    }

    /// The sums along `axis`, which stays with length 1.
    pub(crate) fn sum_keeping(self, axis: usize) -> Self {
        self.sum_to(&flattened(&self.dims(), axis))
    }
}

fn flattened(shape: &[usize], axis: usize) -> Shape {
    shape.iter().enumerate().map(|(a, &length)| if a == axis { 1 } else { length }).collect()
}

fn sum_axis(x: Var<'_>, axis: usize) -> Var<'_> {
    x.apply(Sum { kept: flattened(&x.dims(), axis), axis: Some(axis) }, &[])
}

fn cumsum(x: Var<'_>, axis: usize) -> Var<'_> {
    x.apply(CumSum { axis, reversed: false }, &[])
}

fn max_axis(x: Var<'_>, axis: usize) -> Var<'_> {
    x.apply(Max { axis }, &[])
}

fn argmax(x: Var<'_>, axis: usize) -> Var<'_> {
    x.apply(ArgMax { axis }, &[])
}

/// Multiplies halves together until one slice is left, so no derivative ever divides.
fn prod_axis(mut x: Var<'_>, axis: usize) -> Var<'_> {
    while let Some(&length @ 2..) = x.dims().get(axis) {
        let half = length / 2;
        let pairs = x.slice(axis, ..half) * x.slice(axis, half..2 * half);
        x = if length % 2 == 0 { pairs } else { pairs.concat(axis, &[x.slice(axis, 2 * half..)]) };
    }
    match x.dims().get(axis) {
        Some(0) => x.core.number(1.0).broadcast(&without(&x.dims(), axis)),
        _ => x.squeeze(axis),
    }
}
