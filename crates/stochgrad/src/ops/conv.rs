//! Convolutions in two dimensions, and their transposes.

use stochgrad_tensor::kernel::conv::{Geometry, Role, Terms};
use stochgrad_tensor::{Float, Result, Tensor, kernel};

use super::matmul::present;
use crate::graph::{Axes, Smoothness};
use crate::tape::{Facts, Fan, Op, Var};

/// A height and a width: `[usize; 2]`, or one `usize` for both.
pub trait Pair: sealed::Both {}

mod sealed {
    pub trait Both {
        fn both(self) -> [usize; 2];
    }
}

impl Pair for usize {}
impl sealed::Both for usize {
    fn both(self) -> [usize; 2] {
        [self; 2]
    }
}

impl Pair for [usize; 2] {}
impl sealed::Both for [usize; 2] {
    fn both(self) -> [usize; 2] {
        self
    }
}

/// One of a convolution's image, weight and features, from the other two in that order.
struct Conv {
    terms: Terms,
    /// That of its first input, which has one more axis in a plan's lanes.
    rank: usize,
}

impl Op for Conv {
    fn name(&self) -> &str {
        match self.terms.wanted {
            Role::Features => "conv2d",
            Role::Image => "conv_transpose2d",
            Role::Weight => "conv2d_weight",
        }
    }

    fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
        match x[0].shape().len() == self.rank {
            true => kernel::convolve(&self.terms.geometry, self.terms.wanted, [x[0], x[1]]),
            false => kernel::convolve_lanes(&self.terms, [x[0], x[1]]),
        }
    }

    /// Each of the three is a gradient of one sum, which is linear in all of them. So the adjoint
    /// takes the place of the output, and the input becomes the one that is wanted.
    fn derivative<'t>(
        &self,
        input: usize,
        x: &[Var<'t>],
        _: Var<'t>,
        g: Var<'t>,
    ) -> Result<Var<'t>> {
        let (wanted, other) = (self.terms.wanted.others()[input], present(x[1 - input]));
        let given = wanted.others().map(|role| if role == self.terms.wanted { g } else { other });
        Ok(convolve(self.terms.geometry, wanted, given))
    }

    fn smoothness(&self, _: usize) -> Smoothness {
        Smoothness::Smooth
    }

    /// The axis that an input shares with the output. A kernel that sees one pixel keeps those apart too.
    fn axes(&self, input: usize, shapes: &[&[usize]]) -> Axes {
        let (role, batched) =
            (self.terms.wanted.others()[input], usize::from(self.terms.wanted == Role::Image));
        let channel = shapes[batched].len() - 3;
        match (role, self.terms.wanted) {
            (Role::Weight, Role::Features) => Axes::new([Some(channel)]),
            (Role::Weight, _) => Axes::new([None, Some(channel)]),
            (_, Role::Weight) => Axes::new(
                (0..channel).map(|_| None).chain([Some(usize::from(role == Role::Image))]),
            ),
            _ => {
                let planes = (channel + 1..).zip(self.terms.geometry.is_pointwise());
                let planes = planes.map(|(axis, is_kept)| is_kept.then_some(axis));
                Axes::new((0..channel).map(Some).chain([None]).chain(planes))
            }
        }
    }

    fn is_linear(&self, varying: &[bool]) -> bool {
        varying[0] != varying[1]
    }

    fn facts(&self) -> Facts {
        let settings = self.terms.geometry.numbers().chain([self.terms.wanted as usize]);
        let (fan, takes_lanes) = (Some(Fan::Window(self.terms)), self.terms.suit_lanes());
        Facts { fan, takes_lanes, ..Facts::new().settings(settings).never_fails() }
    }
}

#[track_caller]
fn convolve<'t>(geometry: Geometry, wanted: Role, [first, second]: [Var<'t>; 2]) -> Var<'t> {
    let batched = if wanted == Role::Image { second } else { first };
    let images = batched.dims().iter().rev().skip(3).product();
    first.apply(Conv { terms: Terms { geometry, wanted, images }, rank: first.rank() }, &[second])
}

impl<T> Var<'_, T> {
    /// Slides the kernels in `weight`, of shape `[outputs, inputs, height, width]`, over images of
    /// shape `[.., inputs, height, width]`, with `padding` zeros on each side. As in PyTorch, the kernels
    /// are not flipped, and a length `n` becomes `(n + 2 padding - kernel) / stride + 1`, rounded down.
    ///
    /// As in [`matmul`](Self::matmul), an adjoint of 0 does not silence an infinity or a NaN. More than
    /// 2⁴⁴ multiplications are refused.
    ///
    /// ```
    /// use stochgrad::prelude::*;
    ///
    /// let t = Tape::new(0);
    /// let image = t.constant([1.0, 2.0, 4.0, 8.0]).reshape(&[1, 1, 4]);
    /// let difference = t.constant([-1.0, 1.0]).reshape(&[1, 1, 1, 2]);
    /// assert_eq!(image.conv2d(difference, 1, [0, 1]).value()?.to_vec(), [1.0, 1.0, 2.0, 4.0, -8.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn conv2d(self, weight: Self, stride: impl Pair, padding: impl Pair) -> Self {
        let (x, weight) = (self.plain(), self.core.own(weight.into()));
        match Geometry::of_image(&x.dims(), &weight.dims(), stride.both(), padding.both()) {
            Ok(geometry) => convolve(geometry, Role::Features, [x, weight]).typed(),
            Err(error) => {
                self.core.refuse(error.kind(), format!("conv2d: {}", error.message())).typed()
            }
        }
    }

    /// The transpose of [`conv2d`](Self::conv2d): each element adds its multiple of the kernels to the
    /// output. Here `weight` has shape `[inputs, outputs, height, width]`. As in PyTorch, a length `n`
    /// becomes `(n - 1) stride + kernel - 2 padding + output_padding`.
    ///
    /// `output_padding` is below the stride. It chooses among the sizes that `conv2d` would round to `n`.
    #[track_caller]
    pub fn conv_transpose2d(
        self,
        weight: Self,
        stride: impl Pair,
        padding: impl Pair,
        output_padding: impl Pair,
    ) -> Self {
        let (x, weight) = (self.plain(), self.core.own(weight.into()));
        let (stride, padding, extra) = (stride.both(), padding.both(), output_padding.both());
        match Geometry::of_features(&x.dims(), &weight.dims(), stride, padding, extra) {
            Ok(geometry) => convolve(geometry, Role::Image, [weight, x]).typed(),
            Err(error) => self
                .core
                .refuse(error.kind(), format!("conv_transpose2d: {}", error.message()))
                .typed(),
        }
    }
}
