use stochgrad_tensor::Float;
use stochgrad_tensor::kernel::{Math, vectorized};

use crate::{mix, on_every_isa, spread};

/// Edge cases, then every magnitude, then the ranges in which the functions bend.
fn inputs<T: Float>(any_bits: impl Fn(u64) -> T) -> Vec<T> {
    let edges = [0.0, 1.0, f64::INFINITY, f64::NAN, f64::MAX, f32::MAX.into(), 5e-324, 1e-45];
    let limits =
        [88.72283, 88.72284, 103.97, 103.98, 709.782712893384, 709.7827128934, 745.13, 745.14];
    let edges = edges.into_iter().chain(limits).flat_map(|x| [x, -x]);
    let ranges = [(0.0, 0.01), (0.0, 1.0), (1.0, 0.5), (0.0, 5.0), (0.0, 110.0), (0.0, 750.0)];
    let dense =
        ranges.into_iter().flat_map(|(at, by)| (0..50_000).map(move |i| at + by * spread(i)));
    edges.chain(dense).map(T::from_f64).chain((0..100_003).map(|i| any_bits(mix(i)))).collect()
}

macro_rules! check {
    ($t:ident, $name:ident, $reference:expr, $ulps:expr) => {{
        let xs = inputs(|bits| $t::from_bits(bits as _));
        let ys: Vec<$t> = xs.iter().map(|&x| Math::$name(std::hint::black_box(x))).collect();
        let same = |a: $t, b: $t| a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan());
        for (&x, &y) in xs.iter().zip(&ys) {
            let expected = $reference(f64::from(x)) as $t;
            let ulps = y.to_bits().abs_diff(expected.to_bits());
            let close = x != 0.0 && y.is_finite() && expected.is_finite() && ulps <= $ulps;
            assert!(same(y, expected) || close, "{x:e} gave {y:e}, not {expected:e}");
        }
        on_every_isa(|| {
            let mut vector = xs.clone();
            vectorized(
                #[inline(always)]
                || vector.iter_mut().for_each(|x| *x = Math::$name(*x)),
            );
            assert!(vector.iter().zip(&ys).all(|(&a, &b)| same(a, b)));
        });
    }};
}

/// The reference is rounded once for `f32`. For `f64` it has an error of its own.
macro_rules! functions {
    ($($name:ident: $reference:expr, $ulps:literal;)*) => {$(
        mod $name {
            use super::*;

            #[test]
            fn is_accurate_and_has_the_same_bits_in_vector_form() {
                check!(f32, $name, $reference, $ulps);
                check!(f64, $name, $reference, $ulps + 1);
            }
        }
    )*};
}

functions! {
    exp: libm::exp, 1;
    exp_m1: libm::expm1, 2;
    ln: libm::log, 1;
    ln_1p: libm::log1p, 2;
    tanh: libm::tanh, 3;
    sigmoid: |x: f64| libm::exp(x.min(0.0)) / (1.0 + libm::exp(-x.abs())), 2;
    softplus: |x: f64| x.max(0.0) + libm::log1p(libm::exp(-x.abs())), 3;
}

#[test]
fn round_values_are_exact() {
    fn check<T: Float>() {
        let (zero, one, infinity) = (T::ZERO, T::ONE, T::from_f64(f64::INFINITY));
        assert_eq!([zero.exp(), one.ln(), zero.sigmoid()], [one, zero, T::from_f64(0.5)]);
        assert_eq!([infinity.tanh(), infinity.sigmoid(), -(-infinity).exp_m1()], [one; 3]);
        assert_eq!([(-infinity).exp(), (-infinity).sigmoid(), (-infinity).softplus()], [zero; 3]);
    }
    check::<f32>();
    check::<f64>();
}
