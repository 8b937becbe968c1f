//! Elementary functions as straight-line code, which the compiler turns into vector loops.
//!
//! Every `if` is a select between two values. Nothing is fused, so a result has the same bits in
//! scalar and vector form, on every instruction set.

/// Functions of one element. The transcendental ones are good to about 3 units in the last place.
///
/// On a concrete `f32` or `f64`, write `Math::exp(x)`: `x.exp()` is the standard library's.
pub trait Math: Copy {
    /// `|x|`.
    fn abs(self) -> Self;
    /// `√x`.
    fn sqrt(self) -> Self;
    /// The largest whole number that is at most `x`.
    fn floor(self) -> Self;
    /// The nearest whole number; halves go away from zero.
    fn round(self) -> Self;
    /// Whether `x` is NaN.
    fn is_nan(self) -> bool;
    /// Whether `x` is neither infinite nor NaN.
    fn is_finite(self) -> bool;
    /// `eˣ`.
    fn exp(self) -> Self;
    /// `eˣ - 1`.
    fn exp_m1(self) -> Self;
    /// `ln x`.
    fn ln(self) -> Self;
    /// `ln(1 + x)`.
    fn ln_1p(self) -> Self;
    /// `ln(1 + x)` for `x` from 0 to 1 alone, which is quicker.
    fn ln_1p_of_fraction(self) -> Self;
    /// `tanh x`.
    fn tanh(self) -> Self;
    /// `1 / (1 + e⁻ˣ)`.
    fn sigmoid(self) -> Self;
    /// `ln(1 + eˣ)`.
    fn softplus(self) -> Self;
}

/// `c₀ + c₁x + c₂x² + …` by Estrin's scheme, which halves the list of terms at each level.
macro_rules! estrin {
    ($x:expr; $c:expr) => { $c };
    ($x:expr; $($c:expr),+) => {{ let x = $x; estrin!(@pair x [] $($c),+) }};
    (@pair $x:ident [$($done:expr),*] $a:expr, $b:expr $(, $rest:expr)*) => {
        estrin!(@pair $x [$($done,)* $a + $b * $x] $($rest),*)
    };
    (@pair $x:ident [$($done:expr),*] $($last:expr)?) => { estrin!($x * $x; $($done),* $(, $last)?) };
}

macro_rules! from_std {
    ($t:ident: $($name:ident -> $out:ty),*) => {$(
        #[inline(always)]
        fn $name(self) -> $out {
            $t::$name(self)
        }
    )*};
}

/// `exp` holds the Chebyshev fit of `(eʳ - 1 - r) / r²` on `|r| ≤ ln 2 / 2`, and `ln` that of
/// `(2 atanh s - 2s) / s³` in `s² ≤ 1/9`. `ln 2` is split so that its first part has exact
/// products with exponents. Past `±$range`, `eˣ` is 0 or infinite.
macro_rules! math {
    ($t:ident, $bits:ty, range: $range:expr, ln_2: [$high:expr, $low:expr],
     exp: [$($exp:expr),*], ln: [$($ln:expr),*]) => { const _: () = {
        use std::$t::consts::{FRAC_1_SQRT_2, LOG2_E};

        const FRACTION: u32 = $t::MANTISSA_DIGITS - 1;
        const BIAS: $t = ($t::MAX_EXP - 1) as $t;
        const ONE: $bits = $t::to_bits(1.0);
        /// From here to its double, the last bit of a number counts units.
        const UNITS: $t = 1.0 / $t::EPSILON;

        /// `min(x, high)`, but NaN stays.
        #[inline(always)]
        fn at_most(x: $t, high: $t) -> $t {
            if x > high { high } else { x }
        }

        /// `max(x, low)`, but NaN stays.
        #[inline(always)]
        fn at_least(x: $t, low: $t) -> $t {
            if x < low { low } else { x }
        }

        /// `(p, a, b)` with `eˣ = (1 + p) a b`, for `|x|` in range. `a` and `b` are powers of two:
        /// one alone could not reach the subnormal results, or the largest.
        #[inline(always)]
        fn exp_parts(x: $t) -> ($t, $t, $t) {
            const ROUNDER: $t = 1.5 * UNITS + 2.0 * BIAS;
            let rounded = x * LOG2_E + ROUNDER;
            let n = rounded - ROUNDER;
            let r = (x - n * $high) - n * $low;
            let (both, half) = (rounded.to_bits(), rounded.to_bits() >> 1);
            let power = |exponent: $bits| $t::from_bits(exponent << FRACTION);
            (r + r * r * estrin!(r; $($exp),*), power(half), power(both - half))
        }

        /// `e^-|x|`.
        #[inline(always)]
        fn decay(x: $t) -> $t {
            let (p, a, b) = exp_parts(at_least(-x.abs(), -$range));
            (1.0 + p) * a * b
        }

        /// `ln(1 + f) = 2 atanh s` with `s = f / (2 + f)`, for `1 + f` from 1/2 to 2.
        #[inline(always)]
        fn ln_1p_near_zero(f: $t) -> $t {
            let s = f / (2.0 + f);
            // The added speck keeps the powers of `z` from the subnormals, which are slow.
            let z = s * s + $t::EPSILON * $t::EPSILON;
            // 2s = f - h + s h, in which the rounding of `s` touches only the smallest term.
            let h = 0.5 * f * f;
            (f - h) + s * (h + z * estrin!(z; $($ln),*))
        }

        /// `ln x + nudge`, where the nudge counts only if `ln x` is finite.
        #[inline(always)]
        fn ln_plus(x: $t, nudge: $t) -> $t {
            const LOW: $bits = FRAC_1_SQRT_2.to_bits();
            let subnormal = x < $t::MIN_POSITIVE;
            let bits = (if subnormal { x * UNITS } else { x }).to_bits().wrapping_add(ONE - LOW);
            let bias = if subnormal { UNITS + BIAS + FRACTION as $t } else { UNITS + BIAS };
            // x = 2ⁿ m, with m from 1/√2 to √2.
            let n = $t::from_bits(UNITS.to_bits() | bits >> FRACTION) - bias;
            let m = $t::from_bits((bits & ((1 << FRACTION) - 1)) + LOW);
            let y = n * $high + (ln_1p_near_zero(m - 1.0) + (n * $low + nudge));
            let y = if x < $t::INFINITY { y } else { x };
            let y = if x == 0.0 { $t::NEG_INFINITY } else { y };
            if x < 0.0 { $t::NAN } else { y }
        }

        impl Math for $t {
            from_std!($t: abs -> $t, sqrt -> $t, floor -> $t, round -> $t);
            from_std!($t: is_nan -> bool, is_finite -> bool);

            #[inline(always)]
            fn exp(self) -> $t {
                let (p, a, b) = exp_parts(at_most(at_least(self, -$range), $range));
                (1.0 + p) * a * b
            }

            #[inline(always)]
            fn exp_m1(self) -> $t {
                let (p, a, b) = exp_parts(at_most(at_least(self, -40.0), $range));
                let inverse_b = $t::from_bits((2 * ONE).wrapping_sub(b.to_bits()));
                ((p * a + (a - inverse_b)) * b).copysign(self)
            }

            #[inline(always)]
            fn ln(self) -> $t {
                ln_plus(self, 0.0)
            }

            #[inline(always)]
            fn ln_1p(self) -> $t {
                // To first order, the nudge restores what rounding the sum lost.
                let sum = 1.0 + self;
                ln_plus(sum, (self - (sum - 1.0)) / sum).copysign(self)
            }

            #[inline(always)]
            fn ln_1p_of_fraction(self) -> $t {
                ln_1p_near_zero(self)
            }

            #[inline(always)]
            fn tanh(self) -> $t {
                let (p, a, b) = exp_parts(2.0 * at_most(self.abs(), 20.0));
                let (scale, scaled) = (a * b, p * (a * b));
                ((scaled + (scale - 1.0)) / (scaled + (scale + 1.0))).copysign(self)
            }

            #[inline(always)]
            fn sigmoid(self) -> $t {
                let e = decay(self);
                (if self < 0.0 { e } else { 1.0 }) / (1.0 + e)
            }

            #[inline(always)]
            fn softplus(self) -> $t {
                at_least(self, 0.0) + ln_1p_near_zero(decay(self))
            }
        }
    };};
}

math! {
    f32, u32, range: 105.0, ln_2: [2839.0 / 4096.0, 3.1946183e-05],
    exp: [0.5, 0.16666578, 0.041666556, 0.008363173, 0.0013926176],
    ln: [0.6666664, 0.4000756, 0.2823662, 0.268515]
}

math! {
    f64, u64, range: 746.0, ln_2: [2977044471.0 / 4294967296.0, 1.9082149292705877e-10],
    exp: [
        0.5000000000000001, 0.16666666666666669, 0.041666666666624164,
        0.008333333333330065, 0.0013888888917196719, 0.00019841269863040545,
        2.4801521322368692e-05, 2.7557268480310024e-06, 2.7620075879983367e-07,
        2.5100375832561234e-08
    ],
    ln: [
        0.6666666666666666, 0.40000000000014585, 0.2857142856710876,
        0.22222222717427864, 0.18181789436132859, 0.15385570064958623,
        0.13314144209654935, 0.12001072809590713, 0.08800738486144674,
        0.1616404561194353
    ]
}
