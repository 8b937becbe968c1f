//! One block of a matrix product, on one thread.
//!
//! A narrow panel of the right factor is packed into the first-level cache. The rows of the left
//! factor then pass by it, a few at a time, while a tile of the output stays in registers.

use std::mem::MaybeUninit;

use super::lanes::Lanes;
use crate::Float;

/// The rows of a full tile.
pub(super) const ROWS: usize = 6;

/// Room for a packed panel.
#[repr(align(64))]
struct Panel(MaybeUninit<[u8; 32 << 10]>);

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

/// `out = a b`, or `out += a b`. It is *valid* if no size is 0, `a` (`rows` by `depth`) and `b`
/// (`depth` by `columns`) may be read, and nothing else uses `out` (`rows` by `columns`).
#[derive(Clone, Copy)]
pub(in crate::kernel) struct Product<T> {
    pub a: Matrix<T>,
    pub b: Matrix<T>,
    pub out: *mut T,
    pub out_down: usize,
    pub rows: usize,
    pub columns: usize,
    pub depth: usize,
    pub add: bool,
}

/// Computes a product in tiles that are `W` vectors wide, at most 4.
///
/// # Safety
/// The product is valid, and the machine has the instructions of `V`.
#[inline(always)]
pub(super) unsafe fn multiply<V: Lanes, const W: usize>(p: Product<V::T>) {
    let mut room = Panel(MaybeUninit::uninit());
    let panel = room.0.as_mut_ptr().cast::<V::T>();
    let width = W * V::LEN;
    // A transposed left factor takes a line of the cache for each step, beside the panel's.
    let most =
        (size_of::<Panel>() / size_of::<[V; W]>()).min(if p.a.across == 1 { 256 } else { 128 });
    let step = p.depth.div_ceil(p.depth.div_ceil(most)).next_multiple_of(8);
    for k in (0..p.depth).step_by(step) {
        for j in (0..p.columns).step_by(width) {
            let (depth, columns) = (step.min(p.depth - k), width.min(p.columns - j));
            let (a, b) = (p.a.from(0, k), Matrix { first: panel, down: width, across: 1 });
            let out = p.out.wrapping_add(j);
            let strip = Product { a, b, out, columns, depth, add: p.add || k > 0, ..p };
            // SAFETY: the strip is part of a valid product, and the panel has room for `most`
            // rows of `width`, which `pack` fills as far as the strip reads.
            unsafe {
                pack::<V, W>(p.b.from(k, j), depth, columns, panel);
                match columns.div_ceil(V::LEN) {
                    1 => tiles::<V, 1>(strip),
                    2 if W > 2 => tiles::<V, 2>(strip),
                    3 if W > 3 => tiles::<V, 3>(strip),
                    _ => tiles::<V, W>(strip),
                }
            }
        }
    }
}

/// Copies `depth` by `columns` of `b` to rows of `W` vectors, padded with zeros.
///
/// # Safety
/// That part of `b` may be read, `panel` has room, and the machine has the instructions of `V`.
#[inline(always)]
unsafe fn pack<V: Lanes, const W: usize>(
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

/// Covers a strip of the output, `W` vectors wide, with tiles.
///
/// # Safety
/// As for [`tile`], with any number of rows.
#[inline(always)]
unsafe fn tiles<V: Lanes, const W: usize>(mut p: Product<V::T>) {
    while p.rows > 0 {
        // SAFETY: no tile has more rows than are left.
        let done = unsafe {
            match p.rows {
                1 => tile::<V, 1, W>(p),
                2 | 3 => tile::<V, 2, W>(p),
                // Two tiles of four keep more sums in flight than one of six and one of two.
                4 | 5 | 8 => tile::<V, 4, W>(p),
                _ => tile::<V, ROWS, W>(p),
            }
        };
        (p.a, p.out) = (p.a.from(done, 0), p.out.wrapping_add(done * p.out_down));
        p.rows -= done;
    }
}

/// Computes the first `R` rows of a strip, and returns `R`.
///
/// # Safety
/// The product is valid, with at least `R` rows and with columns that end in the `W`-th vector.
/// The rows of `b` hold `W` whole vectors. The machine has the instructions of `V`.
#[inline(always)]
unsafe fn tile<V: Lanes, const R: usize, const W: usize>(p: Product<V::T>) -> usize {
    // SAFETY: the loops stay within `R` rows, `depth` steps and, in `out`, `columns` columns.
    unsafe {
        let mut sums = [[V::splat(Float::ZERO); W]; R];
        for k in 0..p.depth {
            let mut b = sums[0];
            for (w, b) in b.iter_mut().enumerate() {
                *b = V::load(p.b.from(k, w * V::LEN).first);
            }
            for (i, row) in sums.iter_mut().enumerate() {
                let a = V::splat(*p.a.from(i, k).first);
                for (sum, &b) in row.iter_mut().zip(&b) {
                    *sum = a.mul_add(b, *sum);
                }
            }
        }
        if p.columns == W * V::LEN {
            for (i, row) in sums.iter().enumerate() {
                for (w, &sum) in row.iter().enumerate() {
                    let out = p.out.add(i * p.out_down + w * V::LEN);
                    (if p.add { V::load(out).add(sum) } else { sum }).store(out);
                }
            }
        } else {
            let spilled = sums;
            for (i, row) in spilled.iter().enumerate() {
                for j in 0..p.columns {
                    let (out, sum) =
                        (p.out.add(i * p.out_down + j), *row.as_ptr().cast::<V::T>().add(j));
                    *out = if p.add { *out + sum } else { sum };
                }
            }
        }
    }
    R
}
