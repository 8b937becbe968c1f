//! Putting the elements along an axis in order.

use smallvec::SmallVec;
use stochgrad_tensor::{Error, ErrorKind, Float, Result, Tensor, kernel};

use super::scatter::scatter;
use crate::graph::{Axes, Smoothness};
use crate::tape::{Axis, Facts, Op, Range, Var};

/// An order of the `length` elements along `axis`. Equals keep their places, and a NaN is the largest.
#[derive(Clone, Copy)]
struct Order {
    axis: usize,
    length: usize,
    /// So many of the largest, from the top down. Otherwise all, from the bottom up.
    top: Option<usize>,
}

impl Order {
    /// `result(line, place)` for each place of each line, in this order.
    fn map<T: Float>(self, x: &Tensor<T>, result: fn(&[T], usize) -> T) -> Result<Tensor<T>> {
        let flip = if self.top.is_some() { u64::MAX } else { 0 };
        kernel::along(x, self.axis, self.top.unwrap_or(self.length), &|line, out| {
            let keys = line.iter().map(|x| rank(x.to_f64()) ^ flip);
            let mut places: SmallVec<[(u64, usize); 32]> = keys.zip(0..).collect();
            if out.len() < line.len() {
                places.select_nth_unstable(out.len());
            }
            places[..out.len()].sort_unstable();
            out.iter_mut().zip(&places).for_each(|(out, &(_, place))| *out = result(line, place));
        })
    }

    fn facts(self) -> Facts {
        Facts::along([self.axis].into_iter().chain(self.top))
    }
}

/// An integer that sorts as `x` does.
fn rank(x: f64) -> u64 {
    const ZERO: u64 = 1 << 63;
    match x.abs().to_bits() {
        _ if x.is_nan() => u64::MAX,
        size if x < 0.0 => ZERO - size,
        size => ZERO + size,
    }
}

struct Sort(Order);

impl Op for Sort {
    fn name(&self) -> &str {
        if self.0.top.is_some() { "top_k" } else { "sort" }
    }

    fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
        self.0.map(x[0], |line, place| line[place])
    }

    fn derivative<'t>(&self, _: usize, x: &[Var<'t>], _: Var<'t>, g: Var<'t>) -> Result<Var<'t>> {
        Ok(scatter(g, self.0.axis, places(x[0], self.0), self.0.length))
    }

    fn smoothness(&self, _: usize) -> Smoothness {
        Smoothness::Kink
    }

    fn axes(&self, _: usize, shapes: &[&[usize]]) -> Axes {
        Axes::along(self.0.axis, shapes[0].len())
    }

    fn range(&self) -> Range {
        Range::Copies
    }

    fn facts(&self) -> Facts {
        self.0.facts()
    }
}

struct ArgSort(Order);

impl Op for ArgSort {
    fn name(&self) -> &str {
        if self.0.top.is_some() { "top_k" } else { "argsort" }
    }

    fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
        if size_of::<T>() == 4 && self.0.length > 1 << f32::MANTISSA_DIGITS {
            let message = format!(
                "an axis of {} elements; expected at most 2^24, since `f32` holds no larger index",
                self.0.length
            );
            return Err(Error::new(ErrorKind::Limit, message));
        }
        self.0.map(x[0], |_, place| T::from_f64(place as f64))
    }

    fn smoothness(&self, _: usize) -> Smoothness {
        Smoothness::Jump
    }

    fn axes(&self, _: usize, shapes: &[&[usize]]) -> Axes {
        Axes::along(self.0.axis, shapes[0].len())
    }

    fn range(&self) -> Range {
        Range::Between(0.0, self.0.length.saturating_sub(1) as f64)
    }

    fn facts(&self) -> Facts {
        self.0.facts()
    }
}

impl<T> Var<'_, T> {
    /// The elements along `axis`, from the smallest to the largest, and then any NaN. A kink.
    #[track_caller]
    pub fn sort(self, axis: impl Axis) -> Self {
        self.with_axis("sort", axis.signed(), |x, axis| values(x, order(x, axis, None)))
    }

    /// The places that [`sort`](Self::sort) takes its elements from, the first of equals first. A jump.
    /// [`take_along_axis`](Self::take_along_axis) puts another tensor in that order.
    #[track_caller]
    pub fn argsort(self, axis: impl Axis) -> Self {
        self.with_axis("argsort", axis.signed(), |x, axis| places(x, order(x, axis, None)))
    }

    /// The `k` largest elements along `axis`, from the top down, and their places. The first of equals
    /// wins, and a NaN beats all. The elements are a kink, and the places a jump.
    #[track_caller]
    pub fn top_k(self, axis: impl Axis, k: usize) -> (Self, Self) {
        let axis = axis.signed();
        (
            self.with_axis("top_k", axis, |x, axis| top(x, axis, k, values)),
            self.with_axis("top_k", axis, |x, axis| top(x, axis, k, places)),
        )
    }
}

fn order(x: Var<'_>, axis: usize, top: Option<usize>) -> Order {
    Order { axis, length: x.dims()[axis], top }
}

fn values(x: Var<'_>, order: Order) -> Var<'_> {
    x.apply(Sort(order), &[])
}

fn places(x: Var<'_>, order: Order) -> Var<'_> {
    x.apply(ArgSort(order), &[])
}

fn top(x: Var<'_>, axis: usize, k: usize, result: fn(Var<'_>, Order) -> Var<'_>) -> Var<'_> {
    let shape = x.dims();
    if k > shape[axis] {
        let message = format!(
            "top_k: k = {k} on axis {axis} of shape {shape:?}; expected at most {}",
            shape[axis]
        );
        return x.core.refuse(ErrorKind::Shape, message);
    }
    result(x, order(x, axis, Some(k)))
}
