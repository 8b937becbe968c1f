//! One block of a dense product, on one thread.
//!
//! A narrow panel of the right factor is packed into the first-level cache. The rows of the left
//! factor then pass by it, a few at a time, while a tile of the output stays in registers.

use super::lanes::Lanes;
use super::prefetch::{Prefetcher, prefetch};
use super::product::{Matrix, Panel, Product, pack, write_tile};
use crate::Float;

/// The rows of a full tile.
pub(in crate::kernel) const ROWS: usize = 6;

/// Computes a product in strips that are `W` vectors wide. `cover` is [`strip`], compiled as a
/// function of its own: inlined among these loops, the innermost one may lose its registers to them.
///
/// # Safety
/// The product is valid, `STEP` is at least its step, and the machine has the instructions of `V`.
#[inline(always)]
pub(super) unsafe fn multiply<V: Lanes, const W: usize, const STEP: usize>(
    p: Product<V::T>,
    cover: unsafe fn(&Product<V::T>, [&mut Prefetcher; 2]),
) {
    let mut room = Panel::<V, W, STEP>::EMPTY;
    let (panel, width) = (room.rows().cast::<V::T>(), W * V::LEN);
    let (strips, tiles_a_strip) = (p.columns.div_ceil(width), p.rows.div_ceil(ROWS));
    for k in (0..p.depth).step_by(p.step) {
        // The processor foresees the rows of the left factor, unless it is transposed.
        let rows = if p.a.across == 1 { 0 } else { p.rows };
        let mut next_a = Prefetcher::next_step(&p, k, rows, strips * tiles_a_strip);
        for j in (0..p.columns).step_by(width) {
            let (depth, columns) = (p.step_at(k), width.min(p.columns - j));
            let (a, b) = (p.a.from(0, k), Matrix { first: panel, down: width, across: 1 });
            let out = p.out.wrapping_add(j);
            let strip = Product { a, b, out, columns, depth, add: p.add || k > 0, ..p };
            let mut next_b = Prefetcher::next_panel(&p, k, j, width, tiles_a_strip);
            let ahead = [&mut next_a, &mut next_b];
            // SAFETY: the strip is part of a valid product, and the panel has room for `STEP`
            // rows of `width`, which `pack` fills as far as the strip reads.
            unsafe {
                pack::<V, W>(p.b.from(k, j), depth, columns, panel);
                cover(&strip, ahead);
            }
        }
    }
}

/// Computes a strip that is at most `W` vectors wide, where `W` is at most 4.
///
/// # Safety
/// The product is valid, `b` is a packed panel, and the machine has the instructions of `V`.
#[inline(always)]
pub(super) unsafe fn strip<V: Lanes, const W: usize>(
    p: &Product<V::T>,
    ahead: [&mut Prefetcher; 2],
) {
    // The compiler is told the strides of a panel.
    let p = Product { b: Matrix { down: W * V::LEN, across: 1, ..p.b }, ..*p };
    // SAFETY: the columns end in the last vector of each tile.
    unsafe {
        match p.columns.div_ceil(V::LEN) {
            1 => tiles::<V, 1>(p, ahead),
            2 if W > 2 => tiles::<V, 2>(p, ahead),
            3 if W > 3 => tiles::<V, 3>(p, ahead),
            _ => tiles::<V, W>(p, ahead),
        }
    }
}

/// Covers a strip of the output, `W` vectors wide, with tiles, and meanwhile fetches what lies `ahead`.
///
/// # Safety
/// As for [`tile`], with any number of rows.
#[inline(always)]
unsafe fn tiles<V: Lanes, const W: usize>(mut p: Product<V::T>, mut ahead: [&mut Prefetcher; 2]) {
    while p.rows > 0 {
        ahead.iter_mut().for_each(|part| part.fetch_share());
        (0..ROWS).for_each(|i| prefetch(p.out.wrapping_add(i * p.out_down)));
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
        write_tile(sums, |i| p.out.add(i * p.out_down), p.columns, p.add);
    }
    R
}
