//! Matrix products: their shapes, and their blocks.
#![allow(unsafe_code)]

mod dense;
mod kernels;
mod lanes;
mod listed;
mod prefetch;
mod product;
mod route;
mod sparse;

use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

pub(super) use self::dense::ROWS;
pub(super) use self::kernels::{Element, Kernels};
pub(super) use self::listed::Listed;
pub(super) use self::product::{Matrix, Product};
use self::route::{Cut, Route};
use super::walk::Walk;
use super::{Shape, broadcast_shapes, isa, scratch};
use crate::shape::{mismatch, strides};
use crate::threads::parallel;
use crate::{Float, Result, Tensor};

/// One side of a product: a batch of matrices, each as it stands after any transposition.
struct Factor<'a, T> {
    data: &'a [T],
    batch: &'a [usize],
    rows: usize,
    columns: usize,
    transposed: bool,
}

impl<'a, T: Float> Factor<'a, T> {
    fn new(x: &'a Tensor<T>, transposed: bool) -> Option<Self> {
        let (batch, &[rows, columns]) = x.shape().split_last_chunk()?;
        let (rows, columns) = if transposed { (columns, rows) } else { (rows, columns) };
        Some(Self { data: x.as_slice(), batch, rows, columns, transposed })
    }

    fn transpose(self) -> Self {
        Self { rows: self.columns, columns: self.rows, transposed: !self.transposed, ..self }
    }

    fn matrix(&self, index: usize) -> Matrix<T> {
        let size = self.rows * self.columns;
        let (down, across) = if self.transposed { (1, self.rows) } else { (self.columns, 1) };
        Matrix { first: self.data[index * size..][..size].as_ptr(), down, across }
    }
}

/// Two factors that fit, and the shape of their product.
struct Factors<'a, T> {
    a: Factor<'a, T>,
    b: Factor<'a, T>,
    shape: Shape,
}

#[track_caller]
pub(super) fn matmul<T: Element>(
    a: &Tensor<T>,
    b: &Tensor<T>,
    transpose_a: bool,
    transpose_b: bool,
) -> Result<Tensor<T>> {
    let factors = Factors::new(a, b, transpose_a, transpose_b)?;
    let mut out = scratch(&factors.shape)?;
    factors.multiply(out.as_mut_slice(), false);
    Ok(out)
}

#[track_caller]
pub(super) fn matmul_add<T: Element>(
    into: &mut Tensor<T>,
    a: &Tensor<T>,
    b: &Tensor<T>,
    transpose_a: bool,
    transpose_b: bool,
) -> Result<()> {
    let factors = Factors::new(a, b, transpose_a, transpose_b)?;
    if into.shape() != &*factors.shape {
        let (product, into) = (&factors.shape, into.shape());
        return Err(mismatch(format!("a product of shape {product:?} does not add to {into:?}")));
    }
    factors.multiply(into.as_mut_slice(), true);
    Ok(())
}

impl<'a, T: Element> Factors<'a, T> {
    #[track_caller]
    fn new(
        x: &'a Tensor<T>,
        y: &'a Tensor<T>,
        transpose_x: bool,
        transpose_y: bool,
    ) -> Result<Self> {
        let refusal = |expected: &str| {
            let [tx, ty] = [transpose_x, transpose_y].map(|t| if t { " transposed" } else { "" });
            let (x, y) = (x.shape(), y.shape());
            format!("shapes {x:?}{tx} and {y:?}{ty} do not multiply; expected {expected}")
        };
        let (Some(a), Some(b)) = (Factor::new(x, transpose_x), Factor::new(y, transpose_y)) else {
            return Err(mismatch(refusal("at least two axes in each")));
        };
        if a.columns != b.rows {
            return Err(mismatch(refusal("as many columns on the left as rows on the right")));
        }
        let mut shape = match broadcast_shapes(a.batch, b.batch) {
            Err(e) if e.kind() == crate::ErrorKind::Shape => {
                return Err(mismatch(refusal("leading axes that broadcast together")));
            }
            batch => batch?,
        };
        shape.extend([a.rows, b.columns]);
        Ok(Self { a, b, shape })
    }

    /// Writes the product to `out`, or adds it.
    fn multiply(self, out: &mut [T], add: bool) {
        let Self { mut a, b, shape } = self;
        let (depth, n) = (a.columns, b.columns);
        if out.is_empty() || depth == 0 {
            return if !add {
                out.fill(T::ZERO)
            };
        }
        let mut batch = &shape[..shape.len() - 2];
        if !a.transposed && b.data.len() == depth * n {
            // With one matrix on the right, those on the left stack into one.
            (a.rows, a.batch, batch) = (out.len() / n, &[], &[]);
        }
        let (count, out_down) = (out.len() / (a.rows * n), n);
        let kernels = T::kernels(isa());
        // A transposed left factor takes a line of the cache for each term, beside the panel's.
        let most_step = kernels.most_step.min(if a.transposed { 128 } else { 256 });
        let step = depth.div_ceil(depth.div_ceil(most_step)).next_multiple_of(8);
        let route = Route::choose(a.data, b.data, [a.rows, depth, n], step, &kernels);
        // `a b` is the transpose of `bᵀ aᵀ`, which has the sparse factor on the left.
        let transposed = route == Route::SparseRight;
        let (a, b) = if transposed { (b.transpose(), a.transpose()) } else { (a, b) };
        let (m, n) = (a.rows, b.columns);
        let [walk_a, walk_b] = [a.batch, b.batch].map(|own| Walk::new(batch, &strides(own)));
        let cut = Cut::new(route, count, [m, depth, n], &kernels);
        let (down, across) = (m.div_ceil(cut.rows), n.div_ceil(cut.columns));
        let (blocks, out) = (count * down * across, AtomicPtr::new(out.as_mut_ptr()));
        parallel(blocks.div_ceil(cut.blocks), &|task| {
            for block in task * cut.blocks..blocks.min((task + 1) * cut.blocks) {
                let (index, block) = (block / (down * across), block % (down * across));
                let (i, j) = (block / across * cut.rows, block % across * cut.columns);
                let corner = if transposed { j * out_down + i } else { i * out_down + j };
                let product = Product {
                    a: a.matrix(walk_a.offset(index)).from(i, 0),
                    b: b.matrix(walk_b.offset(index)).from(0, j),
                    out: out.load(Relaxed).wrapping_add(index * m * n + corner),
                    out_down,
                    rows: cut.rows.min(m - i),
                    columns: cut.columns.min(n - j),
                    depth,
                    step,
                    add,
                };
                // SAFETY: the machine has the kernels' instructions, the block lies within all
                // three matrices, and the blocks of `out` are disjoint and each has one task. The
                // cut keeps a sparse block within its most rows.
                unsafe {
                    match route {
                        Route::Dense => (kernels.dense)(product),
                        _ => (kernels.sparse)(product, transposed),
                    }
                }
            }
        });
    }
}

#[cfg(all(test, unix))]
mod tests;
