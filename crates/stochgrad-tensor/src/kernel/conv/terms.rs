//! A convolution by its definition: each element is a sum of products, which are listed one by one.

use super::geometry::{Geometry, Role};
use crate::kernel::{scratch, vectorized};
use crate::{Float, Result, Tensor};

/// Beyond so many multiplications, the tiles of each replicate alone are quicker than lanes.
const MOST_IN_LANES: usize = 4096;

/// The sums that give the `wanted` tensor of a convolution of so many `images`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Terms {
    /// The sizes.
    pub geometry: Geometry,
    /// The tensor that the sums are the elements of.
    pub wanted: Role,
    /// The product of the leading axes.
    pub images: usize,
}

impl Terms {
    /// The length of the axis that the wanted tensor lacks, and that each sum runs along.
    fn inner(&self) -> usize {
        [self.geometry.filters, self.images, self.geometry.channels][self.wanted as usize]
    }

    /// Bounds on the number of products in an element.
    pub fn bounds(&self) -> [usize; 2] {
        let [height, width] = self.geometry.directions.map(|d| d.term_bounds(self.wanted));
        [0, 1].map(|end| self.inner() * height[end] * width[end])
    }

    /// For each product in an element, the flat indices of its factors in the other two tensors.
    pub fn of(self, element: usize) -> impl ExactSizeIterator<Item = [usize; 2]> {
        let (Geometry { channels, filters, directions }, wanted) = (self.geometry, self.wanted);
        let [height, width] = directions.map(|d| d.lengths[wanted as usize]);
        let (plane, position) =
            (element / width / height, [element / width % height, element % width]);
        let runs = [0, 1].map(|i| directions[i].terms(wanted, position[i]));
        let (rows, columns) = (runs[0].1, runs[1].1);
        (0..self.inner() * rows * columns).map(move |term| {
            let (inner, steps) = (term / columns / rows, [term / columns % rows, term % columns]);
            let (n, k, c) = match wanted {
                Role::Image => (plane / channels, inner, plane % channels),
                Role::Weight => (inner, plane / channels, plane % channels),
                Role::Features => (plane / filters, plane % filters, inner),
            };
            let planes = [n * channels + c, k * channels + c, n * filters + k];
            wanted.others().map(|role| role as usize).map(|role| {
                (0..2).fold(planes[role], |flat, i| {
                    let at = runs[i].0[role] + steps[i] as i64 * directions[i].step(wanted)[role];
                    flat * directions[i].lengths[role] + at as usize
                })
            })
        })
    }

    /// Whether it is small enough for [`convolve_lanes`](crate::kernel::convolve_lanes) to pay.
    pub fn suit_lanes(&self) -> bool {
        let Self { geometry, images, .. } = *self;
        let pixels = geometry.plane(Role::Image).saturating_mul(geometry.channels * images);
        (1..=MOST_IN_LANES).contains(&geometry.multiplications(images)) && pixels <= MOST_IN_LANES
    }
}

#[track_caller]
pub(in crate::kernel) fn convolve_lanes<T: Float>(
    terms: &Terms,
    given: [&Tensor<T>; 2],
) -> Result<Tensor<T>> {
    let lanes = given[0].shape().last().copied().unwrap_or(1);
    let (shape, _) = super::fit(&terms.geometry, terms.wanted, given, &[lanes])?;
    let (mut out, [a, b]) = (scratch(&shape)?, given.map(Tensor::as_slice));
    vectorized(
        #[inline(always)]
        || {
            for (element, sums) in out.as_mut_slice().chunks_mut(lanes.max(1)).enumerate() {
                sums.fill(T::ZERO);
                for [i, j] in terms.of(element) {
                    let factors = a[i * lanes..].iter().zip(&b[j * lanes..]);
                    sums.iter_mut().zip(factors).for_each(|(sum, (&a, &b))| *sum += a * b);
                }
            }
        },
    );
    Ok(out)
}
