//! Each array kernel against its definition, index by index.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use stochgrad_tensor::kernel::{self, AdamStep, Shape, unravel};
use stochgrad_tensor::{Float, Tensor};

use crate::{mix, noise, on_every_isa, whole};

/// The flat position of an index, under broadcasting.
fn ravel(index: &[usize], shape: &[usize]) -> usize {
    let index = &index[index.len() - shape.len()..];
    shape.iter().zip(index).fold(0, |flat, (len, i)| flat * len + i % len)
}

fn at<T: Float>(x: &Tensor<T>, index: &[usize]) -> T {
    x.as_slice()[ravel(index, x.shape())]
}

fn build<T: Float>(shape: &[usize], f: impl Fn(Shape) -> T) -> Tensor<T> {
    Tensor::from_fn(shape, |flat| f(unravel(flat, shape))).unwrap()
}

fn with(index: &[usize], axis: usize, value: usize) -> Shape {
    let mut index = Shape::from_slice(index);
    index[axis] = value;
    index
}

fn dot(a: &Tensor, b: &Tensor) -> f64 {
    a.as_slice().iter().zip(b.as_slice()).map(|(a, b)| a * b).sum()
}

fn shapes(least_rank: usize) -> impl Strategy<Value = Vec<usize>> {
    let len = prop_oneof![1 => Just(0), 14 => 1..5usize, 4 => 15..40usize, 1 => 250..1100usize];
    vec(len, least_rank..6)
        .prop_filter("small", |s| s.iter().map(|&n| n.max(1)).product::<usize>() < 30_000)
}

/// A shape that broadcasts to `shape`.
fn narrowed(shape: &[usize], bits: u8) -> Vec<usize> {
    let kept = |(i, &len): (usize, &usize)| if bits >> i & 1 == 0 { len } else { 1 };
    shape.iter().enumerate().skip(usize::from(bits >> 6).saturating_sub(1)).map(kept).collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn map_sees_every_input_broadcast(shape in shapes(0), bits in vec(any::<u8>(), 0..9)) {
        let xs: Vec<Tensor> = bits.iter().map(|&b| whole(&narrowed(&shape, b), b.into())).collect();
        let inputs: Vec<_> = xs.iter().collect();
        let y = kernel::map(&shape, &inputs, 3.0, &|first, out, xs| {
            assert!(xs.iter().all(|x| x.len() == out.len()));
            for (i, y) in out.iter_mut().enumerate() {
                *y = xs.iter().fold((first + i) as f64, |y, x| 19.0 * y + x[i]);
            }
        })?;
        let entry = |i: Shape| xs.iter().fold(ravel(&i, &shape) as f64, |y, x| 19.0 * y + at(x, &i));
        prop_assert_eq!(y, build(&shape, entry));
    }

    #[test]
    fn broadcast_to_repeats_and_sum_to_gathers(shape in shapes(0), bits: u8) {
        let small = narrowed(&shape, bits);
        let (x, y) = (whole::<f32>(&small, 1), whole::<f32>(&shape, 2));
        prop_assert_eq!(&*kernel::broadcast_shapes(&small, &shape)?, &*shape);
        prop_assert_eq!(kernel::broadcast_to(&x, &shape)?, build(&shape, |i| at(&x, &i)));
        let mut sums = Tensor::zeros(&small)?;
        for (flat, y) in y.as_slice().iter().enumerate() {
            sums.as_mut_slice()[ravel(&unravel(flat, &shape), &small)] += y;
        }
        on_every_isa(|| assert_eq!(kernel::sum_to(&y, &small).unwrap(), sums));
    }

    #[test]
    fn permute_moves_each_element(shape in shapes(0), seed in 0..1000usize) {
        let mut axes: Vec<_> = (0..shape.len()).collect();
        axes.sort_by_key(|axis| mix(axis + 8 * seed));
        let reorder = |of: &[usize]| axes.iter().map(|&axis| of[axis]).collect::<Vec<_>>();
        let x = noise::<f64>(&shape, 1);
        let y = kernel::permute(&x, &axes)?;
        prop_assert_eq!(y.shape(), reorder(&shape));
        prop_assert_eq!(build(&shape, |i| at(&y, &reorder(&i))), x);
    }

    #[test]
    fn slices_are_ranges_that_concat_rejoins(shape in shapes(1), [axis, a, b]: [usize; 3]) {
        let (axis, x) = (axis % shape.len(), noise::<f32>(&shape, 1));
        let (a, b) = (a % (shape[axis] + 1), b % (shape[axis] + 1));
        let (a, b) = (a.min(b), a.max(b));
        let parts = [(0, a), (a, b), (b, shape[axis])].map(|(a, b)| kernel::slice(&x, axis, a, b).unwrap());
        prop_assert_eq!(&parts[1], &build(&with(&shape, axis, b - a), |i| at(&x, &with(&i, axis, i[axis] + a))));
        prop_assert_eq!(kernel::concat(&parts.each_ref(), axis)?, x);
    }

    #[test]
    fn adding_to_a_slice_is_its_transpose(shape in shapes(1), [axis, a, b]: [usize; 3]) {
        let (axis, x) = (axis % shape.len(), whole::<f64>(&shape, 1));
        let [a, b] = [a, b].map(|end| end % (shape[axis] + 1));
        let slice = kernel::slice(&x, axis, a.min(b), a.max(b))?;
        let (part, before) = (whole(slice.shape(), 2), whole(&shape, 3));
        let mut after = before.clone();
        kernel::add_to_slice(&mut after, axis, a.min(b), &part)?;
        prop_assert_eq!(dot(&after, &x) - dot(&before, &x), dot(&part, &slice));
    }

    #[test]
    fn along_hands_over_each_line_in_order(shape in shapes(1), axis: usize, len in 0..4usize) {
        let (axis, x) = (axis % shape.len(), whole::<f64>(&shape, 1));
        let y = kernel::along(&x, axis, len, &|line, out| {
            for (j, y) in out.iter_mut().enumerate() {
                *y = line.iter().enumerate().map(|(k, x)| (j + k) as f64 * x).sum();
            }
        })?;
        let entry = |i: Shape| (0..shape[axis]).map(|k| (i[axis] + k) as f64 * at(&x, &with(&i, axis, k))).sum();
        prop_assert_eq!(y, build(&with(&shape, axis, len), entry));
    }

    #[test]
    fn pick_looks_up_and_adding_back_is_its_transpose(shape in shapes(0), bits: [u8; 2], axis: usize) {
        let [mut table_shape, index_shape] = bits.map(|bits| narrowed(&shape, bits));
        let shape = kernel::broadcast_shapes(&table_shape, &index_shape)?;
        let (axis, extra) = (axis % (table_shape.len() + 1), shape.len() - table_shape.len());
        table_shape.insert(axis, 3);
        let table = whole::<f64>(&table_shape, 1);
        let index = Tensor::from_fn(&index_shape, |i| (mix(i) % 3) as f64)?;
        let expected = build(&shape, |mut i| {
            i.insert(extra + axis, at(&index, &i) as usize);
            at(&table, &i)
        });
        prop_assert_eq!(&kernel::pick(&table, axis, &index)?, &expected);
        let values = whole(&shape, 2);
        let mut scattered = Tensor::zeros(&table_shape)?;
        kernel::add_to_picked(&mut scattered, axis, &index, &values)?;
        prop_assert_eq!(dot(&scattered, &table), dot(&values, &expected));
    }

    #[test]
    fn matmul_sums_products_over_broadcast_batches(
        batch in vec(0..4usize, 0..3),
        bits: [u8; 2],
        sizes in [0..20usize, 0..20usize, 0..20usize],
        flags: [bool; 2],
    ) {
        let [a, b] = bits.map(|bits| narrowed(&batch, bits));
        check_product::<f32>(&a, &b, sizes, flags);
        check_product::<f64>(&a, &b, sizes, flags);
    }
}

fn check_product<T: Float>(a: &[usize], b: &[usize], [m, depth, n]: [usize; 3], flags: [bool; 2]) {
    let join = |batch: &[usize], i, j, swap| [batch, &if swap { [j, i] } else { [i, j] }].concat();
    let shape = join(&kernel::broadcast_shapes(a, b).unwrap(), m, n, false);
    let [ta, tb] = flags;
    let (a, b) = (whole::<T>(&join(a, m, depth, ta), 1), whole::<T>(&join(b, depth, n, tb), 2));
    let expected = build(&shape, |index| {
        let (batch, &[i, j]) = index.split_last_chunk().unwrap();
        let term = |k| at(&a, &join(batch, i, k, ta)) * at(&b, &join(batch, k, j, tb));
        (0..depth).fold(T::ZERO, |sum, k| sum + term(k))
    });
    on_every_isa(|| {
        let mut product = kernel::matmul(&a, &b, ta, tb).unwrap();
        assert_eq!(product, expected);
        kernel::matmul_add(&mut product, &a, &b, ta, tb).unwrap();
        assert_eq!(product, expected.map(|x| 2.0 * x));
    });
}

#[test]
fn products_that_span_many_blocks_are_exact() {
    for flags in [[false, false], [false, true], [true, false], [true, true]] {
        check_product::<f32>(&[], &[], [301, 270, 21], flags);
        check_product::<f64>(&[2], &[], [31, 67, 150], flags);
        check_product::<f32>(&[7, 1], &[5], [20, 31, 33], flags);
    }
}

#[test]
fn a_non_finite_factor_spoils_only_its_row_or_column() {
    let a = build(&[7, 9], |i| if *i == [2, 8] { f32::INFINITY } else { 1.0 });
    let b = build(&[9, 19], |i| if *i == [0, 17] { f32::NAN } else { 1.0 });
    on_every_isa(|| {
        for (flat, &y) in
            kernel::matmul(&a, &b, false, false).unwrap().as_slice().iter().enumerate()
        {
            match (flat / 19, flat % 19) {
                (_, 17) => assert!(y.is_nan()),
                (2, _) => assert_eq!(y, f32::INFINITY),
                _ => assert_eq!(y, 9.0),
            }
        }
    });
}

#[test]
fn a_million_single_precision_terms_sum_to_the_nearest_number() {
    for (shape, to) in [([2, 1_000_000], [2, 1]), ([1_000_000, 2], [1, 2])] {
        let sums = kernel::sum_to(&Tensor::full(&shape, 0.1f32).unwrap(), &to).unwrap();
        assert_eq!(sums.to_vec(), [(1e6 * f64::from(0.1f32)) as f32; 2]);
    }
}

#[test]
fn whole_slice_kernels_see_every_element_of_a_ragged_length() {
    on_every_isa(|| {
        for len in (0..70).chain([300_001]) {
            let x = whole::<f32>(&[len], 1);
            assert_eq!(kernel::sum_of_squares(x.as_slice()), dot(&x.cast(), &x.cast()));
            assert!(kernel::all_finite(x.as_slice()));
            let mut doubled = x.clone();
            kernel::add_assign(&mut doubled, &x);
            assert_eq!(doubled, x.map(|x| 2.0 * x));
            for place in (0..len).rev().step_by(1 + len / 70) {
                let mut x = x.clone();
                let bad = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY][place % 3];
                x.as_mut_slice()[place] = bad;
                assert!(!kernel::all_finite(x.as_slice()));
                assert!(!kernel::sum_of_squares(x.as_slice()).is_finite());
                assert!(!kernel::sum_to(&x, &[]).unwrap().item().unwrap().is_finite());
            }
        }
    });
}

pub const STEP: AdamStep = AdamStep {
    rate: 0.01,
    beta1: 0.9,
    beta2: 0.99,
    epsilon: 0.001,
    correction1: 0.19,
    correction2: 0.0199,
    decay: 0.5,
    gradient_scale: 0.25,
};

#[test]
fn adam_follows_the_papers_formula() {
    on_every_isa(|| {
        for len in [0, 1, 37, 50_003] {
            let [w, g, m, v] = [1, 2, 3, 4].map(|seed| noise::<f64>(&[len], seed).to_vec());
            let v: Vec<_> = v.iter().map(|v| v * v).collect();
            let (mut weight, mut mean, mut square) = (w.clone(), m.clone(), v.clone());
            kernel::adam(&STEP, &mut weight, &g, &mut mean, &mut square);
            for i in 0..len {
                let g = 0.25 * g[i];
                let (m, v) = (0.9 * m[i] + 0.1 * g, 0.99 * v[i] + 0.01 * g * g);
                let w = 0.995 * w[i] - 0.01 * (m / 0.19) / ((v / 0.0199).sqrt() + 0.001);
                assert!(
                    (weight[i] - w).abs() + (mean[i] - m).abs() + (square[i] - v).abs() < 1e-14
                );
            }
        }
    });
}

#[test]
fn adams_moments_reach_zero_without_passing_through_the_subnormals() {
    let (mut weight, mut mean, mut square) = ([1.0f32], [1.0], [1.0]);
    for _ in 0..12_000 {
        kernel::adam(&STEP, &mut weight, &[0.0], &mut mean, &mut square);
        assert!(!mean[0].is_subnormal() && !square[0].is_subnormal());
    }
    assert_eq!((mean, square), ([0.0], [0.0]));
}
