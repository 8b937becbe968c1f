//! Blocks of a matrix in memory, and their products. All the unsafe code of this folder is here.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::{Index, IndexMut, Range};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use crate::kernel::isa;
use crate::kernel::matmul::{Element, Matrix, Product};
use crate::threads::parallel;

/// A block to read. One of its two strides is 1.
#[derive(Clone, Copy)]
pub(super) struct View<'a, N> {
    first: *const N,
    size: [usize; 2],
    down: usize,
    across: usize,
    borrow: PhantomData<&'a N>,
}

// SAFETY: it is a shared borrow of its elements.
unsafe impl<N: Sync> Sync for View<'_, N> {}

impl<'a, N> View<'a, N> {
    #[inline(always)]
    pub fn new(elements: &'a [N], [rows, columns]: [usize; 2]) -> Self {
        assert_eq!(elements.len(), rows * columns);
        let (first, size) = (elements.as_ptr(), [rows, columns]);
        Self { first, size, down: columns, across: 1, borrow: PhantomData }
    }

    #[inline(always)]
    pub fn rows(&self) -> usize {
        self.size[0]
    }

    #[inline(always)]
    pub fn transposed(self) -> Self {
        Self { size: [self.size[1], self.size[0]], down: self.across, across: self.down, ..self }
    }

    #[inline(always)]
    pub fn block(self, rows: Range<usize>, columns: Range<usize>) -> Self {
        assert!(rows.end <= self.size[0] && columns.end <= self.size[1]);
        let first = self.first.wrapping_add(rows.start * self.down + columns.start * self.across);
        Self { first, size: [rows.len(), columns.len()], ..self }
    }

    fn matrix(self) -> Matrix<N> {
        Matrix { first: self.first, down: self.down, across: self.across }
    }
}

impl<N> Index<[usize; 2]> for View<'_, N> {
    type Output = N;

    #[inline(always)]
    fn index(&self, [i, j]: [usize; 2]) -> &N {
        assert!(i < self.size[0] && j < self.size[1]);
        // SAFETY: the element lies within the block.
        unsafe { &*self.first.add(i * self.down + j * self.across) }
    }
}

/// A block to write, whose rows are contiguous.
pub(super) struct ViewMut<'a, N> {
    first: *mut N,
    size: [usize; 2],
    down: usize,
    borrow: PhantomData<&'a mut N>,
}

impl<'a, N> ViewMut<'a, N> {
    #[inline(always)]
    pub fn new(elements: &'a mut [N], [rows, columns]: [usize; 2]) -> Self {
        assert_eq!(elements.len(), rows * columns);
        let (first, size) = (elements.as_mut_ptr(), [rows, columns]);
        Self { first, size, down: columns, borrow: PhantomData }
    }

    #[inline(always)]
    pub fn rows(&self) -> usize {
        self.size[0]
    }

    #[inline(always)]
    pub fn view(&self) -> View<'_, N> {
        let Self { first, size, down, .. } = *self;
        View { first, size, down, across: 1, borrow: PhantomData }
    }

    /// The rows before `i`, and the rest.
    #[inline(always)]
    pub fn split_rows(&mut self, i: usize) -> [ViewMut<'_, N>; 2] {
        let [rows, columns] = self.size;
        assert!(i <= rows);
        let first = self.first.wrapping_add(i * self.down);
        [Self { size: [i, columns], ..*self }, Self { first, size: [rows - i, columns], ..*self }]
    }

    /// The columns before `j`, and the rest.
    #[inline(always)]
    pub fn split_columns(&mut self, j: usize) -> [ViewMut<'_, N>; 2] {
        let [rows, columns] = self.size;
        assert!(j <= columns);
        let first = self.first.wrapping_add(j);
        [Self { size: [rows, j], ..*self }, Self { first, size: [rows, columns - j], ..*self }]
    }

    /// The four blocks that meet at `[at, at]`, by rows.
    #[inline(always)]
    pub fn quarters(&mut self, at: usize) -> [ViewMut<'_, N>; 4] {
        let [rows, columns] = self.size;
        assert!(at <= rows && at <= columns);
        let block = |i: usize, j: usize, size| Self {
            first: self.first.wrapping_add(i * self.down + j),
            size,
            ..*self
        };
        let (below, right) = (rows - at, columns - at);
        [
            block(0, 0, [at, at]),
            block(0, at, [at, right]),
            block(at, 0, [below, at]),
            block(at, at, [below, right]),
        ]
    }

    #[inline(always)]
    pub fn row(&mut self, i: usize) -> &mut [N] {
        assert!(i < self.size[0]);
        // SAFETY: the row lies within the block, which is borrowed.
        unsafe { std::slice::from_raw_parts_mut(self.first.add(i * self.down), self.size[1]) }
    }

    /// Two different rows.
    #[inline(always)]
    pub fn two_rows(&mut self, i: usize, k: usize) -> [&mut [N]; 2] {
        assert!(i != k && i < self.size[0] && k < self.size[0]);
        let (first, down, columns) = (self.first, self.down, self.size[1]);
        // SAFETY: both lie within the block, which is borrowed, and rows do not overlap.
        let row =
            |i: usize| unsafe { std::slice::from_raw_parts_mut(first.add(i * down), columns) };
        [row(i), row(k)]
    }
}

impl<N> Index<[usize; 2]> for ViewMut<'_, N> {
    type Output = N;

    #[inline(always)]
    fn index(&self, [i, j]: [usize; 2]) -> &N {
        assert!(i < self.size[0] && j < self.size[1]);
        // SAFETY: the element lies within the block.
        unsafe { &*self.first.add(i * self.down + j) }
    }
}

impl<N> IndexMut<[usize; 2]> for ViewMut<'_, N> {
    #[inline(always)]
    fn index_mut(&mut self, [i, j]: [usize; 2]) -> &mut N {
        &mut self.row(i)[j]
    }
}

/// Which elements of a product are needed. The others may be left out.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Needed {
    All,
    UpperTriangle,
}

/// `out += a b`, by the dense kernel, in blocks that do not depend on the number of threads.
pub(super) fn add_product<T: Element>(
    out: &mut ViewMut<'_, T>,
    a: View<'_, T>,
    b: View<'_, T>,
    needed: Needed,
) {
    const ROWS: usize = 72;
    const COLUMNS: usize = 256;
    /// The fewest multiply-adds that are worth waking another thread for.
    const SHARED: usize = 1 << 19;
    let ([m, n], depth, out_down) = (out.size, a.size[1], out.down);
    assert!(a.size == [m, depth] && b.size == [depth, n]);
    if depth == 0 {
        return;
    }
    let kernels = T::kernels(isa());
    let step = depth.div_ceil(depth.div_ceil(kernels.most_step.min(128))).next_multiple_of(8);
    let (across, first) = (n.div_ceil(COLUMNS), AtomicPtr::new(out.first));
    let multiply = |block: usize| {
        let (i, j) = (block / across * ROWS, block % across * COLUMNS);
        let start = if needed == Needed::UpperTriangle { j.max(i) } else { j };
        let (rows, columns) = (i..m.min(i + ROWS), start..n.min(j + COLUMNS));
        if columns.is_empty() {
            return;
        }
        let product = Product {
            a: a.block(rows.clone(), 0..depth).matrix(),
            b: b.block(0..depth, columns.clone()).matrix(),
            out: first.load(Relaxed).wrapping_add(i * out_down + start),
            out_down,
            rows: rows.len(),
            columns: columns.len(),
            depth,
            step,
            add: true,
        };
        // SAFETY: the machine has the kernel's instructions, and the block is not empty and lies within
        // all three matrices. `out` is borrowed uniquely, and its blocks are disjoint.
        unsafe { (kernels.dense)(product) }
    };
    let blocks = m.div_ceil(ROWS) * across;
    if (m * n).saturating_mul(depth) < SHARED {
        (0..blocks).for_each(multiply);
    } else {
        parallel(blocks, &multiply);
    }
}
