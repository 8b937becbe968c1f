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
        if b.across != 1 {
            return transpose::<V>(b.first, b.across, panel, width, [columns, depth]);
        }
        // Whole vectors first; then, one by one, what lies right of them.
        let whole = columns - columns % V::LEN;
        for k in 0..depth {
            for j in (0..W).map(|w| w * V::LEN) {
                if j < whole {
                    V::load(b.from(k, 0).first.add(j)).store(panel.add(k * width + j));
                }
            }
        }
        for j in whole..columns {
            for k in 0..depth {
                *panel.add(k * width + j) = *b.from(k, j).first;
            }
        }
    }
}

/// Copies `rows` by `columns` of one matrix to `columns` by `rows` of another.
///
/// # Safety
/// The first may be read, nothing else uses the second, and the machine has the instructions of `V`.
#[inline(always)]
pub(super) unsafe fn transpose<V: Lanes>(
    from: *const V::T,
    from_down: usize,
    to: *mut V::T,
    to_down: usize,
    [rows, columns]: [usize; 2],
) {
    // Whole squares first; then, one by one, what lies right of them and below.
    let [rows_done, columns_done] = [rows, columns].map(|n| n - n % V::SQUARE);
    // SAFETY: `i` stays below `rows`, and `j` below `columns`.
    unsafe {
        for i in (0..rows_done).step_by(V::SQUARE) {
            for j in (0..columns_done).step_by(V::SQUARE) {
                V::transpose(
                    from.add(i * from_down + j),
                    from_down,
                    to.add(j * to_down + i),
                    to_down,
                );
            }
        }
        for j in columns_done..columns {
            (0..rows_done).for_each(|i| *to.add(j * to_down + i) = *from.add(i * from_down + j));
        }
        for i in rows_done..rows {
            (0..columns).for_each(|j| *to.add(j * to_down + i) = *from.add(i * from_down + j));
        }
    }
}

/// Writes or adds the first `columns` of each row `i` of `sums` to `out(i)`.
///
/// # Safety
/// Nothing else uses those places, `columns` fit in a row, and the machine has the instructions of `V`.
#[inline(always)]
pub(super) unsafe fn write_tile<V: Lanes, const R: usize, const W: usize>(
    sums: [[V; W]; R],
    out: impl Fn(usize) -> *mut V::T,
    columns: usize,
    add: bool,
) {
    // SAFETY: the caller vouches for all of it.
    unsafe {
        if columns == W * V::LEN {
            for (i, row) in sums.iter().enumerate() {
                let out = out(i);
                for (w, &sum) in row.iter().enumerate() {
                    let out = out.add(w * V::LEN);
                    (if add { V::load(out).add(sum) } else { sum }).store(out);
                }
            }
        } else {
            let spilled = sums;
            for (i, row) in spilled.iter().enumerate() {
                for j in 0..columns {
                    let (out, sum) = (out(i).add(j), *row.as_ptr().cast::<V::T>().add(j));
                    *out = if add { *out + sum } else { sum };
                }
            }
        }
    }
}
