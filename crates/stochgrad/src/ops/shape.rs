//! Ops that rearrange axes.

use stochgrad_tensor::kernel::{self, Shape};
use stochgrad_tensor::{ErrorKind, Float, Result, Tensor};

use crate::graph::{Axes, Smoothness};
use crate::tape::{Axis, Facts, Fan, MatrixRole, Op, Range, Var};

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
        let lanes = self.0.len()..x[0].shape().len();
        kernel::permute(x[0], &self.0.iter().copied().chain(lanes).collect::<Shape>())
    }

    fn derivative<'t>(&self, _: usize, _: &[Var<'t>], _: Var<'t>, g: Var<'t>) -> Result<Var<'t>> {
        Ok(g.permute(&self.inverse().flatten().collect::<Shape>()))
    }

    fn axes(&self, _: usize, _: &[&[usize]]) -> Axes {
        Axes::new(self.inverse())
    }

    fn facts(&self) -> Facts {
        let matrix = self.is_transpose().then_some(MatrixRole::Transpose);
        Facts { matrix, ..Facts::along(self.0.iter().copied()) }
    }
}

impl<T> Var<'_, T> {
    /// The same elements, in row-major order, under another shape.
    #[track_caller]
    pub fn reshape(self, shape: &[usize]) -> Self {
        reshape(self.plain(), shape).typed()
    }

    /// [`reshape`](Self::reshape), where one length may be -1, and is then inferred: `x.view(&[-1, 3])`.
    #[track_caller]
    pub fn view(self, shape: &[isize]) -> Self {
        view(self.plain(), shape).typed()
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

    /// Drops `axis`, which must have length 1.
    #[track_caller]
    pub fn squeeze(self, axis: impl Axis) -> Self {
        self.with_axis("squeeze", axis.signed(), squeeze)
    }

    /// Zeros in the same shape.
    pub(crate) fn zeros(self) -> Self {
        self.core.number(0.0).broadcast(&self.dims()).typed()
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
fn view<'t>(x: Var<'t>, shape: &[isize]) -> Var<'t> {
    let (len, given) = (x.stored().len(), || shape.iter().filter_map(|&n| usize::try_from(n).ok()));
    let (known, unknowns) = (given().fold(1, usize::saturating_mul), shape.len() - given().count());
    let expected = match unknowns {
        _ if unknowns > 1 || shape.iter().any(|&n| n < -1) => "no negative length but a single -1",
        0 if known != len => "as many elements",
        1 if known == 0 => "no 0 beside the -1, which could then be any length",
        1 if len % known != 0 => "lengths whose product divides the number of elements",
        _ => {
            let length = |&n: &isize| usize::try_from(n).unwrap_or_else(|_| len / known);
            return reshape(x, &shape.iter().map(length).collect::<Shape>());
        }
    };
    let message = format!("view: shape {:?} as {shape:?}; expected {expected}", x.dims());
    x.core.refuse(ErrorKind::Shape, message)
}

fn squeeze(x: Var<'_>, axis: usize) -> Var<'_> {
    let shape = x.dims();
    if shape[axis] != 1 {
        let message = format!("squeeze: axis {axis} of shape {shape:?}; expected one of length 1");
        return x.core.refuse(ErrorKind::Shape, message);
    }
    x.reshape(&without(&shape, axis))
}

#[track_caller]
fn broadcast<'t>(x: Var<'t>, shape: &[usize]) -> Var<'t> {
    if *x.dims() == *shape { x } else { x.apply(Broadcast(shape.into()), &[]) }
}

#[track_caller]
fn permute<'t>(x: Var<'t>, axes: &[usize]) -> Var<'t> {
    if axes.iter().copied().eq(0..x.rank()) { x } else { x.apply(Permute(axes.into()), &[]) }
}
