//! Elementwise work, in blocks that stay in the first-level cache.

use smallvec::SmallVec;

use super::walk::Walk;
use super::{scratch, vectorized};
use crate::shape::{check_broadcast, strides};
use crate::threads::{grain, parallel_chunks};
use crate::{Float, Result, Tensor};

/// The number of elements in a block.
pub const BLOCK: usize = 1024;

/// The work on one block: `(first flat index, output, inputs)`.
pub(super) type BlockFn<'a, T> = &'a (dyn Fn(usize, &mut [T], &[&[T]]) + Sync);

/// How to read a tensor of one shape as if it were broadcast to another. It holds no elements, so
/// it can be made once and used on many tensors.
pub struct Operand(Walk);

impl Operand {
    /// The reading of shape `from` as shape `to`.
    #[track_caller]
    pub fn new(from: &[usize], to: &[usize]) -> Result<Self> {
        super::elements(to)?;
        check_broadcast(from, to)?;
        Ok(Self(Walk::new(to, &strides(from))))
    }

    /// Fills `out` with the broadcast of `data`, from flat index `first` on.
    pub fn expand<T: Float>(&self, data: &[T], first: usize, out: &mut [T]) {
        self.0.copy(data, first, out);
    }
}

#[track_caller]
pub(super) fn map<T: Float>(
    shape: &[usize],
    inputs: &[&Tensor<T>],
    nanos_each: f32,
    block: BlockFn<'_, T>,
) -> Result<Tensor<T>> {
    let mut out = scratch(shape)?;
    let len = out.len();
    // The inputs that are too short to be borrowed, each with a block of room to expand into.
    let mut short = SmallVec::<[(&[T], Operand); 8]>::new();
    for x in inputs {
        check_broadcast(x.shape(), shape)?;
        if x.len() != len {
            short.push((x.as_slice(), Operand(Walk::new(shape, &strides(x.shape())))));
        }
    }
    let width = len.min(BLOCK);
    let chunk = BLOCK * grain(len.div_ceil(BLOCK), nanos_each * BLOCK as f32);
    parallel_chunks(out.as_mut_slice(), chunk, &|task, out| {
        with_room(short.len() * width, |room| {
            for (i, out) in out.chunks_mut(BLOCK).enumerate() {
                let (first, n) = (task * chunk + i * BLOCK, out.len());
                for (j, (data, operand)) in short.iter().enumerate() {
                    if i == 0 || data.len() > 1 {
                        operand.expand(data, first, &mut room[j * width..][..n]);
                    }
                }
                let mut slices = SmallVec::<[&[T]; 8]>::new();
                let mut expanded = &*room;
                for x in inputs {
                    if x.len() == len {
                        slices.push(&x.as_slice()[first..first + n]);
                    } else {
                        slices.push(&expanded[..n]);
                        expanded = &expanded[width..];
                    }
                }
                block(first, out, &slices);
            }
        });
    });
    Ok(out)
}

/// Lends `f` working room for `len` elements: on the stack if they are few, else from the pool.
pub(super) fn with_room<T: Float>(len: usize, f: impl FnOnce(&mut [T])) {
    let (mut small, mut large);
    f(if len <= 32 {
        small = [T::ZERO; 32];
        &mut small[..len]
    } else {
        large = scratch(&[len]).unwrap_or_else(|_| crate::buffer::out_of_memory());
        large.as_mut_slice()
    });
}

pub(super) fn add_assign<T: Float>(into: &mut Tensor<T>, x: &Tensor<T>) {
    debug_assert_eq!(into.shape(), x.shape());
    let x = x.as_slice();
    let chunk = grain(x.len(), 0.15).next_multiple_of(BLOCK);
    parallel_chunks(into.as_mut_slice(), chunk, &|task, into| {
        let x = x.get(task * chunk..).unwrap_or_default();
        vectorized(
            #[inline(always)]
            || into.iter_mut().zip(x).for_each(|(y, &x)| *y += x),
        );
    });
}
