//! Ops that rearrange axes.

use stochgrad_tensor::kernel::{self, Shape};
use stochgrad_tensor::{ErrorKind, Float, Result, Tensor};

use crate::graph::{Axes, Smoothness};
use crate::tape::{Axis, Facts, Fan, Op, Range, Var};

/// What every op declares that is smooth and linear in all its inputs together.
macro_rules! linear {
    ($name:literal $(, $range:expr)?) => {
        fn name(&self) -> &str {
            $name
        }

        fn smoothness(&self, _: usize) -> Smoothness {
            Smoothness::Smooth
        }

        fn is_linear(&self, _: &[bool]) -> bool {
            true
        }

        $(fn range(&self) -> Range {
            $range
        })?
    };
}
pub(super) use linear;

pub(crate) struct Reshape(Shape);

impl Op for Reshape {
    linear!("reshape", Range::Copies);

    fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
        x[0].clone().reshape(&self.0)
    }

    fn derivative<'t>(&self, _: usize, x: &[Var<'t>], _: Var<'t>, g: Var<'t>) -> Result<Var<'t>> {
        Ok(g.reshape(&x[0].dims()))
    }

    /// An axis survives if another has its length, and as many elements before it.
    fn axes(&self, _: usize, shapes: &[&[usize]]) -> Axes {
        let place = |shape: &[usize], axis: usize| {
            (
                shape[..axis].iter().fold(1, |n: usize, &length| n.saturating_mul(length)),
                shape[axis],
            )
        };
        let (from, to) = (shapes[0], &self.0);
        Axes::new((0..from.len()).map(|a| (0..to.len()).find(|&b| place(from, a) == place(to, b))))
    }

    fn facts(&self) -> Facts {
        Facts { keeps_sum: true, fan: Some(Fan::Reshape), ..Facts::new().never_fails() }
    }
}

pub(crate) struct Broadcast(Shape);

impl Op for Broadcast {
    linear!("broadcast", Range::Copies);

    fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
        kernel::broadcast_to(x[0], &self.0)
    }

    fn derivative<'t>(&self, _: usize, _: &[Var<'t>], _: Var<'t>, g: Var<'t>) -> Result<Var<'t>> {
        Ok(g)
    }

    fn axes(&self, _: usize, _: &[&[usize]]) -> Axes {
        Axes::elementwise()
    }
}

/// Output axis `i` is input axis `self.0[i]`.
pub(crate) struct Permute(pub Shape);

impl Permute {
    /// Whether it swaps the last two axes and no others.
    pub fn is_transpose(&self) -> bool {
        let swapped = |rows: usize| (0..rows).chain([rows + 1, rows]);
        self.0.len().checked_sub(2).is_some_and(|rows| self.0.iter().copied().eq(swapped(rows)))
    }

    fn inverse(&self) -> impl Iterator<Item = Option<usize>> {
        (0..self.0.len()).map(|axis| self.0.iter().position(|&from| from == axis))
    }
}

impl Op for Permute {
    linear!("transpose", Range::Copies);

    fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
        kernel::permute(x[0], &self.0)
    }

    fn derivative<'t>(&self, _: usize, _: &[Var<'t>], _: Var<'t>, g: Var<'t>) -> Result<Var<'t>> {
        Ok(g.permute(&self.inverse().flatten().collect::<Shape>()))
    }

    fn axes(&self, _: usize, _: &[&[usize]]) -> Axes {
        Axes::new(self.inverse())
    }

    fn facts(&self) -> Facts {
        Facts::new().settings(self.0.iter().copied()).never_fails()
    }
}

impl<T> Var<'_, T> {
    /// The same elements, in row-major order, under another shape.
    #[track_caller]
    pub fn reshape(self, shape: &[usize]) -> Self {
        reshape(self.plain(), shape).typed()
    }

    /// Repeats the elements to fill `shape`, by NumPy's rules.
    #[track_caller]
    pub fn broadcast(self, shape: &[usize]) -> Self {
        broadcast(self.plain(), shape).typed()
    }

    /// Reorders the axes: axis `i` of the result is axis `axes[i]`.
    #[track_caller]
    pub fn permute(self, axes: &[usize]) -> Self {
        permute(self.plain(), axes).typed()
    }

    /// Swaps the last two axes.
    #[track_caller]
    pub fn transpose(self) -> Self {
        self.with_axis("transpose", -2, |x, rows| {
            x.permute(&(0..rows).chain([rows + 1, rows]).collect::<Shape>())
        })
    }

    /// Inserts an axis of length 1, which is `axis` of the result.
    #[track_caller]
    pub fn unsqueeze(self, axis: impl Axis) -> Self {
        let (mut dims, axis) = (self.dims(), axis.signed());
        let rank = dims.len() as i64 + 1;
        if !(-rank..rank).contains(&axis) {
            let message = format!(
                "unsqueeze: no place {axis} in shape {:?}; expected one of its {rank}",
                &*dims
            );
            return self.core.refuse(ErrorKind::Shape, message).typed();
        }
        dims.insert(axis.rem_euclid(rank) as usize, 1);
        self.reshape(&dims)
    }

    /// Zeros in the same shape.
    pub(crate) fn zeros(self) -> Self {
        self.core.number(0.0).broadcast(&self.dims()).typed()
    }

    /// Drops `axis`, which has length 1.
    pub(crate) fn squeeze(self, axis: usize) -> Self {
        self.reshape(&without(&self.dims(), axis))
    }
}

pub(super) fn without(shape: &[usize], axis: usize) -> Shape {
    shape.iter().enumerate().filter(|&(a, _)| a != axis).map(|(_, &length)| length).collect()
}

#[track_caller]
fn reshape<'t>(x: Var<'t>, shape: &[usize]) -> Var<'t> {
    if *x.dims() == *shape { x } else { x.apply(Reshape(shape.into()), &[]) }
}

#[track_caller]
fn broadcast<'t>(x: Var<'t>, shape: &[usize]) -> Var<'t> {
    if *x.dims() == *shape { x } else { x.apply(Broadcast(shape.into()), &[]) }
}

#[track_caller]
fn permute<'t>(x: Var<'t>, axes: &[usize]) -> Var<'t> {
    if axes.iter().copied().eq(0..x.rank()) { x } else { x.apply(Permute(axes.into()), &[]) }
}
