//! The product's loops, compiled for each width and instruction set.

use super::lanes::Lanes;
use super::listed::{self, Listed};
use super::prefetch::Prefetcher;
use super::product::{self, MOST_STEP, Product};
use super::{dense, sparse};
use crate::Float;
use crate::kernel::Isa;

/// All require valid arguments, and that the machine has the instruction set.
pub(in crate::kernel) struct Kernels<T> {
    pub dense: unsafe fn(Product<T>),
    /// As [`sparse::multiply`].
    pub sparse: unsafe fn(Product<T>, bool),
    pub listed: unsafe fn(Listed<'_, T>),
    /// As [`product::transpose`].
    pub transpose: unsafe fn(*const T, usize, *mut T, usize, [usize; 2]),
    /// The width of a panel.
    pub dense_columns: usize,
    pub sparse_columns: usize,
    /// The longest step that they allow.
    pub most_step: usize,
}

/// The kernels with dense tiles `$w` vectors wide, under the given target features.
macro_rules! kernels {
    ($vector:ty, $w:literal $(, $features:literal)?) => {{
        type T = <$vector as Lanes>::T;
        /// A dense panel fits in the first-level cache.
        const STEP: usize = match (32 << 10) / size_of::<[$vector; $w]>() {
            rows if rows < MOST_STEP => rows,
            _ => MOST_STEP,
        };
        $(#[target_feature(enable = $features)])?
        unsafe fn dense(product: Product<T>) {
            // `inline(never)` does not hold for a function with target features that is passed on.
            let strip = std::hint::black_box(strip as unsafe fn(&Product<T>, [&mut Prefetcher; 2]));
            // SAFETY: the caller vouches for the product and the instructions.
            unsafe { dense::multiply::<$vector, $w, STEP>(product, strip) }
        }
        $(#[target_feature(enable = $features)])?
        unsafe fn strip(product: &Product<T>, ahead: [&mut Prefetcher; 2]) {
            // SAFETY: likewise.
            unsafe { dense::strip::<$vector, $w>(product, ahead) }
        }
        $(#[target_feature(enable = $features)])?
        unsafe fn sparse(product: Product<T>, transposed: bool) {
            // SAFETY: likewise.
            unsafe { sparse::multiply::<$vector, STEP>(product, transposed) }
        }
        $(#[target_feature(enable = $features)])?
        unsafe fn listed(product: Listed<'_, T>) {
            // SAFETY: likewise.
            unsafe { listed::multiply::<$vector, $w>(product) }
        }
        $(#[target_feature(enable = $features)])?
        unsafe fn transpose(from: *const T, down: usize, to: *mut T, to_down: usize, size: [usize; 2]) {
            // SAFETY: likewise.
            unsafe { product::transpose::<$vector>(from, down, to, to_down, size) }
        }
        let [dense_columns, sparse_columns] = [$w, sparse::VECTORS].map(|w| w * <$vector>::LEN);
        Kernels { dense, sparse, listed, transpose, dense_columns, sparse_columns, most_step: STEP }
    }};
}

/// A width that has kernels.
pub(in crate::kernel) trait Element: Float {
    fn kernels(isa: Isa) -> Kernels<Self>;
}

/// Six rows of two vectors fill 16 registers, and six rows of four fill 32.
macro_rules! element {
    ($t:ty, $sse2:ident, $avx2:ident, $avx512:ident, $neon:ident) => {
        impl Element for $t {
            fn kernels(isa: Isa) -> Kernels<$t> {
                match isa {
                    #[cfg(target_arch = "x86_64")]
                    Isa::Avx512 => kernels!(std::arch::x86_64::$avx512, 4, "avx512f"),
                    #[cfg(target_arch = "x86_64")]
                    Isa::Avx2 => kernels!(std::arch::x86_64::$avx2, 2, "avx2,fma"),
                    #[cfg(target_arch = "x86_64")]
                    Isa::Portable => kernels!(std::arch::x86_64::$sse2, 2),
                    #[cfg(target_arch = "aarch64")]
                    _ => kernels!(std::arch::aarch64::$neon, 4),
                    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
                    _ => kernels!([$t; 4], 2),
                }
            }
        }
    };
}
element!(f32, __m128, __m256, __m512, float32x4_t);
element!(f64, __m128d, __m256d, __m512d, float64x2_t);
