//! A product whose rows and terms are given by lists of offsets, on one thread. The left factor is
//! read where it lies, so a convolution never has to copy its overlapping windows out.

use super::dense::ROWS;
use super::lanes::Lanes;
use super::product::write_tile;
use crate::Float;

/// `out[o + j] = Σ a[i + k] b[l + j]`, or `+=`, for each row `[i, o]` and each `j` below `columns`.
/// The sum runs over the terms `[k, l]` in their order.
///
/// It is *valid* if `columns` is from 1 to the width of a dense panel, all of that may be read, as
/// may `b` up to the end of a vector, and nothing else uses those elements of `out`.
#[derive(Clone, Copy)]
pub(in crate::kernel) struct Listed<'a, T> {
    pub a: *const T,
    pub b: *const T,
    pub out: *mut T,
    pub rows: &'a [[usize; 2]],
    pub terms: &'a [[usize; 2]],
    pub columns: usize,
    pub add: bool,
}

/// Computes a product that is at most `W` vectors wide, where `W` is at most 4.
///
/// # Safety
/// The product is valid, and the machine has the instructions of `V`.
#[inline(always)]
pub(super) unsafe fn multiply<V: Lanes, const W: usize>(p: Listed<'_, V::T>) {
    // SAFETY: the columns end in the last vector of each tile.
    unsafe {
        match p.columns.div_ceil(V::LEN) {
            1 => tiles::<V, 1>(p),
            2 if W > 2 => tiles::<V, 2>(p),
            3 if W > 3 => tiles::<V, 3>(p),
            _ => tiles::<V, W>(p),
        }
    }
}

/// # Safety
/// As for [`tile`], with any number of rows.
#[inline(always)]
unsafe fn tiles<V: Lanes, const W: usize>(mut p: Listed<'_, V::T>) {
    while !p.rows.is_empty() {
        // SAFETY: the caller vouches for all rows.
        let done = unsafe {
            match p.rows.len() {
                1 => tile::<V, 1, W>(p),
                2 | 3 => tile::<V, 2, W>(p),
                4 | 5 | 8 => tile::<V, 4, W>(p),
                _ => tile::<V, ROWS, W>(p),
            }
        };
        p.rows = &p.rows[done..];
    }
}

/// Computes the first `R` rows, and returns `R`.
///
/// # Safety
/// The product is valid, with columns that end in the `W`-th vector. The machine has the
/// instructions of `V`.
#[inline(always)]
unsafe fn tile<V: Lanes, const R: usize, const W: usize>(p: Listed<'_, V::T>) -> usize {
    let rows = &p.rows[..R];
    let starts: [_; R] = std::array::from_fn(|i| p.a.wrapping_add(rows[i][0]));
    // SAFETY: only the listed elements are read and written, and `b` in whole vectors.
    unsafe {
        let mut sums = [[V::splat(Float::ZERO); W]; R];
        for &[k, l] in p.terms {
            let mut b = sums[0];
            for (w, b) in b.iter_mut().enumerate() {
                *b = V::load(p.b.add(l + w * V::LEN));
            }
            for (start, row) in starts.iter().zip(&mut sums) {
                let a = V::splat(*start.add(k));
                for (sum, &b) in row.iter_mut().zip(&b) {
                    *sum = a.mul_add(b, *sum);
                }
            }
        }
        write_tile(sums, |i| p.out.add(rows[i][1]), p.columns, p.add);
    }
    R
}
