//! A convolution of a few images, as matrix products.
//!
//! Beside its positions, each tensor has two of three axes: the batch, the channels and the filters.
//! In `out = a b`, the *outer* axis is the one that `b` lacks, the *columns* the one that `a` lacks,
//! and the *inner* axis the one that `out` lacks. The vectors run along the columns, so `b` is packed
//! and the sums are found with that axis last; `a` is read where it lies.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use super::bands::{Band, Grid, Parts, Run, bands};
use super::geometry::{Geometry, Role};
use crate::kernel::matmul::{Element, Kernels, Listed, Matrix, Product, ROWS};
use crate::kernel::{isa, scratch};
use crate::threads::parallel;
use crate::{Result, Tensor};

/// The longest lists, which keep what they name in the nearest caches.
const MOST_ROWS: usize = 40 * ROWS;
const MOST_TERMS: usize = 256;
/// The most columns of a thin product. A panel of any instruction set holds them.
const THIN: usize = 4;

pub(super) struct Convolution<'g, T> {
    geometry: &'g Geometry,
    parts: Parts,
    /// For the height and the width.
    bands: [Vec<Band>; 2],
    columns: usize,
    /// The columns of a panel.
    width: usize,
    kernels: Kernels<T>,
}

impl<'g, T: Element> Convolution<'g, T> {
    /// The weight is never `a`, so the columns are never the batch. No size may be 0.
    pub fn new(geometry: &'g Geometry, parts: Parts) -> Self {
        let columns = if parts.a == Role::Image { geometry.filters } else { geometry.channels };
        let kernels = T::kernels(isa());
        let bands = geometry.directions.map(|direction| bands(&direction, parts));
        Self { geometry, parts, bands, columns, width: columns.min(kernels.dense_columns), kernels }
    }

    /// The lengths of the outer and the inner axis, for so many images.
    fn lengths(&self, images: usize) -> [usize; 2] {
        let lacked_by = [self.geometry.filters, images, self.geometry.channels];
        [self.parts.b, self.parts.out].map(|role| lacked_by[role as usize])
    }

    /// The stride in a tensor of the axis that another one lacks.
    fn stride(&self, tensor: Role, lacked_by: Role) -> usize {
        let Geometry { channels, filters, .. } = *self.geometry;
        self.geometry.plane(tensor)
            * match (tensor, lacked_by) {
                (Role::Image, Role::Weight) | (Role::Weight, Role::Image) => channels,
                (Role::Features, Role::Weight) => filters,
                _ => 1,
            }
    }

    /// `b` as `[panel, inner, position, column]`, and room for a vector to run over its end.
    pub fn pack(&self, b: &[T]) -> Result<Tensor<T>> {
        let Parts { out, a, b: own } = self.parts;
        let (plane, width, terms) = (self.geometry.plane(own), self.width, b.len() / self.columns);
        let mut packed =
            scratch(&[terms * self.columns.next_multiple_of(width) + self.kernels.dense_columns])?;
        let (panels, across) = (packed.as_mut_slice(), self.stride(own, a));
        // What is left over in the pool may be subnormal, and slow.
        panels[terms * (self.columns - self.columns % width)..].fill(T::ZERO);
        for inner in 0..terms / plane {
            for j in (0..self.columns).step_by(width) {
                let from = &b[inner * self.stride(own, out) + j * across..];
                let to = &mut panels[j * terms + inner * plane * width..];
                self.transpose(from, across, to, width, [width.min(self.columns - j), plane]);
            }
        }
        Ok(packed)
    }

    /// Puts `sums`, which are `[outer, position, column]`, in the order of `out`.
    pub fn unpack(&self, sums: &[T], out: &mut [T]) {
        let Parts { out: own, a, b } = self.parts;
        let (plane, columns) = (self.geometry.plane(own), self.columns);
        for (outer, sums) in sums.chunks(plane * columns).enumerate() {
            let to = &mut out[outer * self.stride(own, b)..];
            self.transpose(sums, columns, to, self.stride(own, a), [plane, columns]);
        }
    }

    fn transpose(&self, from: &[T], down: usize, to: &mut [T], to_down: usize, size: [usize; 2]) {
        let [rows, columns] = size;
        let from = &from[..(rows - 1) * down + columns];
        let to = &mut to[..(columns - 1) * to_down + rows];
        // SAFETY: the slices hold both matrices, and the machine has the kernels' instructions.
        unsafe { (self.kernels.transpose)(from.as_ptr(), down, to.as_mut_ptr(), to_down, size) }
    }

    /// The work for an `outer` and an `inner` axis, in blocks: a grid of rows, some of those rows,
    /// and the terms of each. A position of `a` takes `size` elements.
    fn blocks(
        &self,
        outer: Run,
        inner: Run,
        size: usize,
    ) -> impl Iterator<Item = (Grid, Range<usize>, Grid)> {
        let Parts { out, a, b } = self.parts;
        let [out, a, b] =
            [out, a, b].map(|role| self.geometry.directions[1].lengths[role as usize]);
        let (columns, width, [heights, widths]) = (self.columns, self.width, &self.bands);
        let pairs = heights.iter().flat_map(move |y| widths.iter().map(move |x| (y, x)));
        pairs.flat_map(move |(y, x)| {
            let rows = [y.rows.scaled([a * size, out * columns]), x.rows.scaled([size, columns])];
            let terms = [y.terms.scaled([a * size, b * width]), x.terms.scaled([size, width])];
            let (rows, terms) =
                (Grid([outer, rows[0], rows[1]]), Grid([inner, terms[0], terms[1]]));
            rows.pieces(MOST_ROWS, ROWS).map(move |piece| (rows, piece, terms))
        })
    }

    /// Writes or adds to `sums` the product of some images' `a` and a packed `b`, in so many `tasks`.
    pub fn multiply(&self, a: &[T], packed: &[T], sums: &mut [T], add: bool, tasks: usize) {
        let (Parts { out, a: own, b }, columns, width) = (self.parts, self.columns, self.width);
        let [outer, inner] = self.lengths(a.len() / self.stride(own, Role::Weight));
        let (row, terms) = (self.geometry.plane(out) * columns, inner * self.geometry.plane(b));
        assert!(sums.len() == outer * row);
        assert!(
            packed.len() == terms * columns.next_multiple_of(width) + self.kernels.dense_columns
        );
        let outer = Run::of(outer, [self.stride(own, b), row]);
        let inner = Run::of(inner, [self.stride(own, out), self.geometry.plane(b) * width]);
        let sums = AtomicPtr::new(sums.as_mut_ptr());
        parallel(tasks, &|task| {
            let mut lists = [MOST_ROWS, MOST_TERMS].map(Vec::with_capacity);
            for (rows, piece, all) in self.blocks(outer, inner, 1).skip(task).step_by(tasks) {
                rows.list(piece, &mut lists[0]);
                for piece in all.pieces(MOST_TERMS, 1) {
                    let add = add || piece.start > 0;
                    all.list(piece, &mut lists[1]);
                    for j in (0..columns).step_by(width) {
                        let product = Listed {
                            a: a.as_ptr(),
                            b: packed[j * terms..].as_ptr(),
                            out: sums.load(Relaxed).wrapping_add(j),
                            rows: &lists[0],
                            terms: &lists[1],
                            columns: width.min(columns - j),
                            add,
                        };
                        // SAFETY: a band's terms lie within their tensors, whose lengths fit the
                        // geometry. Each output is in one block, and each block in one task. The
                        // machine has the kernels' instructions.
                        unsafe { (self.kernels.listed)(product) }
                    }
                }
            }
        });
    }

    /// Whether [`multiply_thin`](Self::multiply_thin) is the quicker, where `b` is the weight.
    pub fn is_thin(&self) -> bool {
        let Geometry { channels, filters, .. } = *self.geometry;
        let [own, taps, places] = [self.parts.a, Role::Weight, Role::Features]
            .map(|role| self.geometry.plane(role) as f64);
        let (columns, inner) = (self.columns as f64, (channels * filters / self.columns) as f64);
        // In multiply-adds of full vectors, for one tap. A lone addition takes as long as about 32.
        let (listed, thin) = (12.0 * places * inner, columns * (own * inner + 32.0 * places));
        self.columns <= THIN && thin < listed && own * taps * columns < f64::from(1 << 24)
    }

    /// As [`multiply`](Self::multiply), for columns that are too few to fill a vector. The taps join
    /// them, in a product over the inner axis alone, and each output then adds up its own taps.
    pub fn multiply_thin(&self, a: &[T], packed: &[T], sums: &mut [T]) -> Result<()> {
        let (plane, [_, depth]) = (self.geometry.plane(self.parts.a), self.lengths(1));
        let columns = self.geometry.plane(Role::Weight) * self.columns;
        let (mut room, b) = (scratch(&[plane, columns])?, &packed[..depth * columns]);
        let (products, one) = (room.as_mut_slice(), Run::of(1, [0; 2]));
        let mut lists = [MOST_ROWS, MOST_TERMS].map(Vec::with_capacity);
        sums.fill(T::ZERO);
        let each = sums.chunks_mut(self.geometry.plane(self.parts.out) * self.columns);
        for (a, sums) in a.chunks_exact(depth * plane).zip(each) {
            let product = Product {
                a: Matrix { first: a.as_ptr(), down: 1, across: plane },
                b: Matrix { first: b.as_ptr(), down: columns, across: 1 },
                out: products.as_mut_ptr(),
                out_down: columns,
                rows: plane,
                columns,
                depth,
                step: self.kernels.most_step.min(128),
                add: false,
            };
            // SAFETY: the slices hold the three matrices, and the machine has the kernels' instructions.
            unsafe { (self.kernels.dense)(product) }
            for (rows, piece, terms) in self.blocks(one, one, columns) {
                rows.list(piece, &mut lists[0]);
                terms.list(0..terms.len(), &mut lists[1]);
                for j in 0..self.columns {
                    for &[position, tap] in &lists[1] {
                        let (from, to) = (&products[position + tap + j..], &mut sums[j..]);
                        lists[0].iter().for_each(|&[i, o]| to[o] += from[i]);
                    }
                }
            }
        }
        Ok(())
    }
}
