//! One block of a matrix product as the kernels see it, and the packing that they share.

use std::mem::MaybeUninit;

use super::lanes::Lanes;
use crate::Float;

/// The longest step of a [`Product`], so that a place within one fits in a byte.
pub(super) const MOST_STEP: usize = 256;

/// A matrix in memory, in which one of the two strides is 1.
#[derive(Clone, Copy)]
pub(in crate::kernel) struct Matrix<T> {
    pub first: *const T,
    pub down: usize,
    pub across: usize,
}

impl<T> Matrix<T> {
    /// The part from row `i` and column `j` on.
    #[inline(always)]
    pub(super) fn from(self, i: usize, j: usize) -> Self {
        Self { first: self.first.wrapping_add(i * self.down + j * self.across), ..self }
    }
}

/// `out = a b`, or `out += a b`. It is *valid* if no size is 0, its kernel allows its step, `a`
/// (`rows` by `depth`) and `b` (`depth` by `columns`) may be read, and nothing else uses `out`
/// (`rows` by `columns`).
#[derive(Clone, Copy)]
pub(in crate::kernel) struct Product<T> {
    pub a: Matrix<T>,
    pub b: Matrix<T>,
    pub out: *mut T,
    pub out_down: usize,
    pub rows: usize,
    pub columns: usize,
    pub depth: usize,
    /// How many terms of an element are summed before they are added to it.
    pub step: usize,
    pub add: bool,
}

impl<T> Product<T> {
    /// The length of the step that starts at `k`, which is 0 past the last.
    #[inline(always)]
    pub(super) fn step_at(&self, k: usize) -> usize {
        self.step.min(self.depth.saturating_sub(k))
    }
}

/// Room for a packed panel, aligned to a cache line.
#[repr(align(64))]
pub(super) struct Panel<V, const W: usize, const STEP: usize>(MaybeUninit<[[V; W]; STEP]>);

impl<V: Lanes, const W: usize, const STEP: usize> Panel<V, W, STEP> {
    pub const EMPTY: Self = Self(MaybeUninit::uninit());

    #[inline(always)]
    pub fn rows(&mut self) -> *mut [V; W] {
        self.0.as_mut_ptr().cast()
    }
}

/// Copies `depth` by `columns` of `b` to rows of `W` vectors, padded with zeros.
///
/// # Safety
/// That part of `b` may be read, `panel` has room, and the machine has the instructions of `V`.
#[inline(always)]
pub(super) unsafe fn pack<V: Lanes, const W: usize>(
    b: Matrix<V::T>,
    depth: usize,
    columns: usize,
    panel: *mut V::T,
) {
    let width = W * V::LEN;
    // SAFETY: every read is of a row below `depth` and a column below `columns`, and every write
    // is to a row below `depth` and a column below `width`.
    unsafe {
        if columns < width {
            (0..depth * W).for_each(|i| V::splat(Float::ZERO).store(panel.add(i * V::LEN)));
        }
        // Whole vectors or squares first; then, one by one, what lies right of them and below.
        let (rows_done, columns_done);
        if b.across == 1 {
            (rows_done, columns_done) = (depth, columns - columns % V::LEN);
            for k in 0..depth {
                for j in (0..W).map(|w| w * V::LEN) {
                    if j < columns_done {
                        V::load(b.from(k, 0).first.add(j)).store(panel.add(k * width + j));
                    }
                }
            }
        } else {
            (rows_done, columns_done) = (depth - depth % V::SQUARE, columns - columns % V::SQUARE);
            for j in (0..columns_done).step_by(V::SQUARE) {
                for k in (0..rows_done).step_by(V::SQUARE) {
                    V::transpose(
                        b.from(0, j).first.add(k),
                        b.across,
                        panel.add(k * width + j),
                        width,
                    );
                }
            }
        }
        for j in 0..columns {
            for k in if j < columns_done { rows_done } else { 0 }..depth {
                *panel.add(k * width + j) = *b.from(k, j).first;
            }
        }
    }
}
