//! Which kernel computes a product, and how it is shared among threads.

use super::kernels::Kernels;
use super::{dense, sparse};
use crate::Float;
use crate::threads::threads;

/// Which factor's zeros are skipped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Route {
    Dense,
    SparseLeft,
    SparseRight,
}

impl Route {
    /// The fewest multiply-adds for which the factors are worth a look.
    const LEAST_WORK: usize = 1 << 18;

    /// The route that seems quickest for matrices of `m` rows from `a` and `n` columns from `b`.
    /// A wrong guess costs only time.
    pub fn choose<T: Float>(
        a: &[T],
        b: &[T],
        [m, depth, n]: [usize; 3],
        step: usize,
        kernels: &Kernels<T>,
    ) -> Self {
        if (m * n).saturating_mul(depth) < Self::LEAST_WORK {
            return Self::Dense;
        }
        // Times are shares of the dense kernel's, fitted to measurements with AVX2.
        let (mut best, mut least_time) = (Self::Dense, 0.95);
        // The last number is the cost of writing a sum out, in multiply-adds.
        for (route, x, rows, columns, write) in
            [(Self::SparseLeft, a, m, n, 8.0), (Self::SparseRight, b, n, m, 18.0)]
        {
            let padding = columns.next_multiple_of(kernels.sparse_columns) as f32 / columns as f32;
            let (listing, packing) = (16.0 / columns as f32, 2.0 / rows as f32);
            let fixed = listing + packing + padding * write / step as f32;
            // A term takes twice as long, since no vector of the panel serves several rows.
            let full = 2.0 * padding;
            if let Some(density) = density_below(x, (least_time - fixed) / full) {
                (best, least_time) = (route, fixed + full * density);
            }
        }
        best
    }
}

/// An estimate of the share of `x` that is not zero, if that is below `limit`. On dense data it
/// reads 16 elements.
fn density_below<T: Float>(x: &[T], limit: f32) -> Option<f32> {
    const GROUP: u32 = 16;
    const SAMPLES: u32 = 16 * GROUP;
    // Multiples of the golden ratio spread evenly over both the rows and the columns.
    let sample =
        |i: u32| x[((u64::from(i.wrapping_mul(0x9e37_79b9)) * x.len() as u64) >> 32) as usize];
    if limit <= 0.0 {
        return None;
    }
    let mut count = 0;
    for seen in (GROUP..=SAMPLES).step_by(GROUP as usize) {
        count += (seen - GROUP..seen).filter(|&i| sample(i) != T::ZERO).count();
        // The margin keeps a few unlucky samples from ending the search.
        if count as f32 > limit * seen as f32 + 8.0 {
            return None;
        }
    }
    Some(count as f32 / SAMPLES as f32).filter(|&density| density < limit)
}

/// How the output is cut into blocks, and how many blocks make a task. An element's sum runs in
/// the same order wherever the cuts fall.
pub(super) struct Cut {
    pub rows: usize,
    pub columns: usize,
    pub blocks: usize,
}

impl Cut {
    /// The rows of a dense block, which keep its part of the left factor in the second-level cache.
    const MOST_ROWS: usize = 264;
    /// The bytes of a second-level cache, at the least.
    const CACHE: usize = 512 << 10;
    /// The columns of a block that pay for reading its rows from further away.
    const WIDE: usize = 128;
    /// The fewest multiply-adds that are worth handing to another thread.
    const TASK: usize = 150_000;

    pub fn new<T>(
        route: Route,
        count: usize,
        [m, depth, n]: [usize; 3],
        kernels: &Kernels<T>,
    ) -> Self {
        let worthwhile = (count * m * n).saturating_mul(depth) / Self::TASK;
        let tasks =
            if worthwhile < 2 || threads() == 1 { 1 } else { worthwhile.min(16 * threads()) };
        // Sparse blocks are as few as can be, since each makes its lists anew.
        let (tile, most_rows, panel, blocks) = match route {
            Route::Dense => (dense::ROWS, Self::MOST_ROWS, kernels.dense_columns, tasks),
            _ => (sparse::ROWS, sparse::MOST_ROWS, kernels.sparse_columns, tasks.min(threads())),
        };
        if tasks == 1 && m <= most_rows {
            return Self { rows: m, columns: n, blocks: count };
        }
        let (each, down) = (blocks.div_ceil(count), m.div_ceil(most_rows));
        // Cuts between columns come first, since each block of rows packs the right factor anew.
        // But blocks side by side each read the same rows, and long ones are not in cache any more.
        let is_cached = m.div_ceil(down) * depth <= Self::CACHE / size_of::<T>();
        let most_across = if is_cached { n.div_ceil(panel) } else { (n / Self::WIDE).max(1) };
        let across = each.div_ceil(down).min(most_across);
        let down = match across {
            // Equal shares leave no thread waiting at the end.
            1 => down.max(each.min(2 * threads())).next_multiple_of(each.min(threads())),
            _ => down.max(each.min(2 * threads()).div_ceil(across)),
        };
        Self {
            rows: m.div_ceil(down).next_multiple_of(tile),
            columns: n.div_ceil(across).next_multiple_of(panel),
            blocks: (count * down * across / tasks).max(1),
        }
    }
}
