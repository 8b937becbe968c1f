//! Asking for memory before it is needed. The processor does so itself for long runs, but not for
//! the short, scattered ones that make up part of a matrix.

use super::product::{Matrix, Product};
use crate::buffer::LINE;

/// Starts to bring a line into the caches. The address need not be valid.
#[inline(always)]
pub(super) fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 machine has the instruction, which never faults.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// Prefetches part of a matrix in equal shares, so that the waiting hides behind other work.
pub(super) struct Prefetcher {
    /// The run of neighbouring elements that is being fetched, and how far that has come.
    run: *const u8,
    offset: usize,
    /// In bytes, from the start of one run to its end, and to the next.
    length: usize,
    stride: usize,
    runs_left: usize,
    lines_a_share: usize,
}

impl Prefetcher {
    /// A larger share would itself have to wait, so then nothing is fetched.
    const MOST_LINES: usize = 32;

    /// For `rows` by `columns` of `x`, either of which may be 0.
    #[inline(always)]
    pub fn new<T>(x: Matrix<T>, rows: usize, columns: usize, shares: usize) -> Self {
        let (runs, length, stride) =
            if x.across == 1 { (rows, columns, x.down) } else { (columns, rows, x.across) };
        let [length, stride] = [length, stride].map(|n| n * size_of::<T>());
        let lines = runs * length.div_ceil(LINE);
        let can_hide = (1..=Self::MOST_LINES * shares).contains(&lines);
        let lines_a_share = if can_hide { lines.div_ceil(shares) } else { 0 };
        Self { run: x.first.cast(), offset: 0, length, stride, runs_left: runs, lines_a_share }
    }

    /// For the first `rows` of the left factor, in the step after that at `k`.
    #[inline(always)]
    pub fn next_step<T: Copy>(p: &Product<T>, k: usize, rows: usize, shares: usize) -> Self {
        Self::new(p.a.from(0, k + p.step), rows, p.step_at(k + p.step), shares)
    }

    /// For the panel of the right factor that follows the one at row `k` and column `j`.
    #[inline(always)]
    pub fn next_panel<T: Copy>(
        p: &Product<T>,
        k: usize,
        j: usize,
        width: usize,
        shares: usize,
    ) -> Self {
        let (k, j) = if j + width < p.columns { (k, j + width) } else { (k + p.step, 0) };
        Self::new(p.b.from(k, j), p.step_at(k), width.min(p.columns - j), shares)
    }

    #[inline(always)]
    pub fn fetch_share(&mut self) {
        for _ in 0..self.lines_a_share {
            if self.runs_left == 0 {
                return;
            }
            prefetch(self.run.wrapping_add(self.offset));
            self.offset += LINE;
            if self.offset >= self.length {
                (self.run, self.offset) = (self.run.wrapping_add(self.stride), 0);
                self.runs_left -= 1;
            }
        }
    }
}
