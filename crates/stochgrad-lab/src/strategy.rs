//! [`proptest`] strategies for tensors, shapes and valid parameters. They need the `proptest` feature.
//!
//! A case shrinks towards fewer and shorter axes, and towards plain values.
//!
//! ```
//! use proptest::prelude::*;
//! use stochgrad_lab::{Check, strategy};
//!
//! proptest!(|(x in strategy::tensor(strategy::shape(), -3.0..3.0))| {
//!     Check::new(|t| Ok(t.cost(t.param("x", &x).softplus()))).run()?.expect_pass()?;
//! });
//! ```

use std::ops::RangeInclusive;

use proptest::collection::vec;
use proptest::prelude::Strategy;
use stochgrad::Tensor;

/// Shapes of up to three axes, each from 1 to 3 long.
pub fn shape() -> impl Strategy<Value = Vec<usize>> + Clone {
    shape_in(0..=3, 1..=3)
}

/// Shapes with this many axes, of these lengths.
pub fn shape_in(
    ranks: RangeInclusive<usize>,
    lengths: RangeInclusive<usize>,
) -> impl Strategy<Value = Vec<usize>> + Clone {
    vec(lengths, ranks)
}

/// `N` shapes that each broadcast to one of `shapes`: leading axes are dropped, and others become 1.
pub fn broadcastable_shapes<const N: usize>(
    shapes: impl Strategy<Value = Vec<usize>>,
) -> impl Strategy<Value = [Vec<usize>; N]> {
    shapes.prop_flat_map(|whole| {
        let rank = whole.len();
        let part = (0..=rank, vec(proptest::bool::weighted(0.3), rank)).prop_map(
            move |(dropped, squeezed)| {
                let lengths = whole
                    .iter()
                    .zip(squeezed)
                    .map(|(&length, squeezed)| if squeezed { 1 } else { length });
                lengths.skip(dropped).collect()
            },
        );
        proptest::array::uniform(part)
    })
}

/// Tensors of these shapes, whose elements are drawn from `elements`: a range such as `-3.0..3.0`,
/// or any other strategy. For one shape, pass `Just(vec![2, 3])`.
///
/// # Panics
///
/// If a shape has more axes or elements than a tensor can hold.
pub fn tensor(
    shapes: impl Strategy<Value = Vec<usize>>,
    elements: impl Strategy<Value = f64> + Clone,
) -> impl Strategy<Value = Tensor> {
    shapes.prop_flat_map(move |shape| filled(shape, elements.clone()))
}

/// `N` tensors that broadcast together, each with its own `elements`.
pub fn broadcastable<const N: usize>(
    shapes: impl Strategy<Value = Vec<usize>>,
    elements: [impl Strategy<Value = f64> + Clone; N],
) -> impl Strategy<Value = [Tensor; N]> {
    broadcastable_shapes::<N>(shapes).prop_flat_map(move |shapes| {
        std::array::from_fn(|i| filled(shapes[i].clone(), elements[i].clone()))
    })
}

/// Tensors for a scale or a rate: from 0.1 to 10, even in the logarithm. They shrink towards 1.
pub fn positive(shapes: impl Strategy<Value = Vec<usize>>) -> impl Strategy<Value = Tensor> {
    tensor(shapes, (-1.0..1.0).prop_map(|power| 10.0_f64.powf(power)))
}

/// Tensors of logits, from -4 to 4. They shrink towards 0.
pub fn logits(shapes: impl Strategy<Value = Vec<usize>>) -> impl Strategy<Value = Tensor> {
    tensor(shapes, -4.0..4.0)
}

/// Tensors of positive probabilities that sum to 1 along the last axis. They shrink towards uniform.
pub fn simplex(shapes: impl Strategy<Value = Vec<usize>>) -> impl Strategy<Value = Tensor> {
    positive(shapes).prop_map(|mut weights| {
        let width = weights.shape().last().map_or(1, |&width| width.max(1));
        for row in weights.as_mut_slice().chunks_mut(width) {
            let total: f64 = row.iter().sum();
            row.iter_mut().for_each(|weight| *weight /= total);
        }
        weights
    })
}

fn filled<S: Strategy<Value = f64>>(
    shape: Vec<usize>,
    elements: S,
) -> impl Strategy<Value = Tensor> {
    let count: usize = shape.iter().product();
    vec(elements, count)
        .prop_map(move |data| Tensor::new(&shape, data).expect("a tensor can have this shape"))
}
