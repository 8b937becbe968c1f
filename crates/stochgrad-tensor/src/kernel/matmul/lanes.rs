//! The vector registers of each instruction set, as far as a matrix product needs them.

use crate::Float;

/// A vector of `LEN` elements, laid out as their array.
///
/// Every method requires that the machine has the vector's instructions, and that the elements
/// which it reads or writes exist. They need not be aligned.
pub(super) trait Lanes: Copy {
    type T: Float;
    const LEN: usize = size_of::<Self>() / size_of::<Self::T>();
    /// The side of the square that `transpose` moves.
    const SQUARE: usize = 4;

    unsafe fn splat(x: Self::T) -> Self;
    unsafe fn add(self, other: Self) -> Self;
    /// `self * b + c`.
    unsafe fn mul_add(self, b: Self, c: Self) -> Self;

    #[inline(always)]
    unsafe fn load(from: *const Self::T) -> Self {
        // SAFETY: the caller vouches for `LEN` elements.
        unsafe { from.cast::<Self>().read_unaligned() }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut Self::T) {
        // SAFETY: the caller vouches for `LEN` elements.
        unsafe { to.cast::<Self>().write_unaligned(self) }
    }

    /// Copies a square, turning its rows into columns.
    #[inline(always)]
    unsafe fn transpose(from: *const Self::T, from_down: usize, to: *mut Self::T, to_down: usize) {
        for i in 0..Self::SQUARE {
            for j in 0..Self::SQUARE {
                // SAFETY: the caller vouches for both squares.
                unsafe { *to.add(i * to_down + j) = *from.add(j * from_down + i) };
            }
        }
    }
}

/// Arrays serve on any machine.
impl<T: Float, const N: usize> Lanes for [T; N] {
    type T = T;

    #[inline(always)]
    unsafe fn splat(x: T) -> Self {
        [x; N]
    }

    #[inline(always)]
    unsafe fn add(self, other: Self) -> Self {
        std::array::from_fn(|i| self[i] + other[i])
    }

    #[inline(always)]
    unsafe fn mul_add(self, b: Self, c: Self) -> Self {
        std::array::from_fn(|i| self[i] * b[i] + c[i])
    }
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! lanes {
    ($vector:ty, $t:ty, $splat:ident, $add:ident, |$a:ident, $b:ident, $c:ident| $mul_add:expr
     $(, $square:literal by $transpose:ident)?) => {
        impl Lanes for $vector {
            type T = $t;

            #[inline(always)]
            unsafe fn splat(x: $t) -> Self {
                // SAFETY: the caller vouches for the instructions.
                unsafe { $splat(x) }
            }

            #[inline(always)]
            unsafe fn add(self, other: Self) -> Self {
                // SAFETY: the caller vouches for the instructions.
                unsafe { $add(self, other) }
            }

            #[inline(always)]
            unsafe fn mul_add(self, $b: Self, $c: Self) -> Self {
                let $a = self;
                // SAFETY: the caller vouches for the instructions.
                unsafe { $mul_add }
            }

            $(
                const SQUARE: usize = $square;

                #[inline(always)]
                unsafe fn transpose(from: *const $t, from_down: usize, to: *mut $t, to_down: usize) {
                    // SAFETY: the caller vouches for the instructions and for both squares.
                    unsafe { $transpose(from, from_down, to, to_down) }
                }
            )?
        }
    };
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use super::Lanes;

    lanes!(__m128, f32, _mm_set1_ps, _mm_add_ps, |a, b, c| _mm_add_ps(_mm_mul_ps(a, b), c));
    lanes!(__m128d, f64, _mm_set1_pd, _mm_add_pd, |a, b, c| _mm_add_pd(_mm_mul_pd(a, b), c));
    lanes!(__m256, f32, _mm256_set1_ps, _mm256_add_ps, |a, b, c| _mm256_fmadd_ps(a, b, c), 8 by transpose_8);
    lanes!(__m256d, f64, _mm256_set1_pd, _mm256_add_pd, |a, b, c| _mm256_fmadd_pd(a, b, c), 4 by transpose_4);
    lanes!(__m512, f32, _mm512_set1_ps, _mm512_add_ps, |a, b, c| _mm512_fmadd_ps(a, b, c), 8 by transpose_8);
    lanes!(__m512d, f64, _mm512_set1_pd, _mm512_add_pd, |a, b, c| _mm512_fmadd_pd(a, b, c), 4 by transpose_4);

    /// Loading rows `i` and `i + 4` into the halves of a register leaves only shuffles within halves.
    #[inline(always)]
    unsafe fn transpose_8(from: *const f32, from_down: usize, to: *mut f32, to_down: usize) {
        // SAFETY: the caller vouches for AVX and for both squares, within which all offsets lie.
        unsafe {
            for j in [0, 4] {
                let at = |i: usize| from.add(i * from_down + j);
                let (r0, r1) = (_mm256_loadu2_m128(at(4), at(0)), _mm256_loadu2_m128(at(5), at(1)));
                let (r2, r3) = (_mm256_loadu2_m128(at(6), at(2)), _mm256_loadu2_m128(at(7), at(3)));
                let (low01, low23) = (_mm256_unpacklo_ps(r0, r1), _mm256_unpacklo_ps(r2, r3));
                let (high01, high23) = (_mm256_unpackhi_ps(r0, r1), _mm256_unpackhi_ps(r2, r3));
                _mm256_shuffle_ps::<0x44>(low01, low23).store(to.add(j * to_down));
                _mm256_shuffle_ps::<0xee>(low01, low23).store(to.add((j + 1) * to_down));
                _mm256_shuffle_ps::<0x44>(high01, high23).store(to.add((j + 2) * to_down));
                _mm256_shuffle_ps::<0xee>(high01, high23).store(to.add((j + 3) * to_down));
            }
        }
    }

    #[inline(always)]
    unsafe fn transpose_4(from: *const f64, from_down: usize, to: *mut f64, to_down: usize) {
        // SAFETY: the caller vouches for AVX and for both squares, within which all offsets lie.
        unsafe {
            for j in [0, 2] {
                let at = |i: usize| from.add(i * from_down + j);
                let (r0, r1) =
                    (_mm256_loadu2_m128d(at(2), at(0)), _mm256_loadu2_m128d(at(3), at(1)));
                _mm256_unpacklo_pd(r0, r1).store(to.add(j * to_down));
                _mm256_unpackhi_pd(r0, r1).store(to.add((j + 1) * to_down));
            }
        }
    }
}

#[cfg(target_arch = "aarch64")]
mod neon {
    use std::arch::aarch64::*;

    use super::Lanes;

    lanes!(float32x4_t, f32, vdupq_n_f32, vaddq_f32, |a, b, c| vfmaq_f32(c, a, b));
    lanes!(float64x2_t, f64, vdupq_n_f64, vaddq_f64, |a, b, c| vfmaq_f64(c, a, b));
}
