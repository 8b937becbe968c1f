//! Products that are large enough, and have zeros enough, to take a sparse route.

use stochgrad_tensor::{Float, Tensor, kernel, set_threads};

use crate::{mix, noise, on_every_isa, whole};

const FLAGS: [[bool; 2]; 4] = [[false, false], [false, true], [true, false], [true, true]];

/// `x`, with nine in ten of its elements replaced by `zero`.
fn thinned<T: Float>(x: &Tensor<T>, zero: f64) -> Tensor<T> {
    let keep = |i| if mix(i).is_multiple_of(10) { x.as_slice()[i] } else { T::from_f64(zero) };
    Tensor::from_fn(x.shape(), keep).unwrap()
}

/// The product of two batches of matrices, which the kernel is given transposed where flagged.
fn product<T: Float>(
    factors: &[Tensor<T>; 2],
    flags: [bool; 2],
    onto: Option<&Tensor<T>>,
) -> Tensor<T> {
    let stored =
        |i: usize| kernel::permute(&factors[i], if flags[i] { &[0, 2, 1] } else { &[0, 1, 2] });
    let ([a, b], [ta, tb]) = ([0, 1].map(|i| stored(i).unwrap()), flags);
    let Some(mut sum) = onto.cloned() else { return kernel::matmul(&a, &b, ta, tb).unwrap() };
    kernel::matmul_add(&mut sum, &a, &b, ta, tb).unwrap();
    sum
}

fn by_three_loops<T: Float>([a, b]: &[Tensor<T>; 2]) -> Tensor<T> {
    let (&[left, m, depth], &[right, _, n]) = (a.shape(), b.shape()) else { panic!("not batches") };
    let element = |flat: usize| {
        let (index, i, j) = (flat / (m * n), flat / n % m, flat % n);
        let (a, b) =
            (&a.as_slice()[index % left * m * depth..], &b.as_slice()[index % right * depth * n..]);
        (0..depth).fold(T::ZERO, |sum, k| sum + a[i * depth + k] * b[k * n + j])
    };
    Tensor::from_fn(&[left.max(right), m, n], element).unwrap()
}

/// The bits of each element, with all NaNs alike.
fn bits<T: Float>(x: &Tensor<T>) -> Vec<Option<u64>> {
    x.as_slice().iter().map(|x| (!x.is_nan()).then(|| x.to_f64().to_bits())).collect()
}

/// Checks every transposition and instruction set.
fn check<T: Float>(factors: &[Tensor<T>; 2]) {
    let expected = by_three_loops(factors);
    let (once, twice) = (bits(&expected), bits(&expected.map(|x| x + x)));
    on_every_isa(|| {
        for flags in FLAGS {
            assert!(bits(&product(factors, flags, None)) == once, "{flags:?}");
            assert!(bits(&product(factors, flags, Some(&expected))) == twice, "{flags:?}");
        }
    });
}

#[test]
fn a_sparse_factor_on_either_side_gives_the_exact_product() {
    fn at_width<T: Float>() {
        for (a, b) in [
            ([1, 301, 270], [1, 270, 181]),
            ([2, 95, 61], [1, 61, 283]),
            ([1, 96, 64], [3, 64, 96]),
        ] {
            for side in 0..2 {
                let mut factors = [whole::<T>(&a, 1), whole(&b, 2)];
                factors[side] = thinned(&factors[side], 0.0);
                check(&factors);
            }
        }
    }
    at_width::<f32>();
    at_width::<f64>();
}

#[test]
fn a_zero_silences_no_infinity_or_nan_in_the_other_factor() {
    fn at_width<T: Float>() {
        for side in 0..2 {
            let mut factors = [whole::<T>(&[1, 190, 300], 1), whole(&[1, 300, 190], 2)];
            factors[side] = thinned(&factors[side], -0.0);
            for (which, place, x) in [
                (0, 7, f64::NAN),
                (1, 56_999, f64::NAN),
                (0, 40_000, f64::INFINITY),
                (1, 100, f64::NEG_INFINITY),
            ] {
                factors[which].as_mut_slice()[place] = T::from_f64(x);
            }
            check(&factors);
        }
    }
    at_width::<f32>();
    at_width::<f64>();
}

#[test]
fn neither_the_route_nor_the_threads_change_a_bit() {
    fn at_width<T: Float>() {
        for side in 0..2 {
            let mut sparse = [noise::<T>(&[1, 290, 531], 1), noise(&[1, 531, 203], 2)];
            let mut dense = sparse.clone();
            sparse[side] = thinned(&sparse[side], 0.0);
            // So small a number is no zero, but adds nothing to a sum that has begun. One that has
            // not is lost in the terms that follow.
            dense[side] = thinned(&dense[side], if size_of::<T>() == 4 { 1e-25 } else { 1e-200 });
            on_every_isa(|| {
                for flags in FLAGS {
                    set_threads(1);
                    let expected = bits(&product(&dense, flags, None));
                    for threads in [1, 3, 7, 2] {
                        set_threads(threads);
                        assert!(
                            bits(&product(&sparse, flags, None)) == expected,
                            "{flags:?}, {threads} threads"
                        );
                    }
                }
            });
        }
    }
    at_width::<f32>();
    at_width::<f64>();
}
