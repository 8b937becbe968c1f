//! Visiting the elements of a strided view in row-major order.

use smallvec::SmallVec;

use crate::Float;

#[derive(Clone, Copy)]
struct Axis {
    len: usize,
    stride: usize,
}

/// Where each element of a view lies in memory. Axes that continue one another are merged, so
/// that the innermost runs are as long as they can be.
pub(super) struct Walk {
    inner: Axis,
    /// From the inside out.
    outer: SmallVec<[Axis; 3]>,
}

impl Walk {
    /// The view of this shape. `strides` belong to its last axes, and the others repeat.
    pub(super) fn new(shape: &[usize], strides: &[usize]) -> Self {
        let mut walk = Self { inner: Axis { len: 1, stride: 0 }, outer: SmallVec::new() };
        let strides = strides.iter().rev().chain(std::iter::repeat(&0));
        for (&len, &stride) in shape.iter().rev().zip(strides).filter(|(len, _)| **len > 1) {
            let last = walk.outer.last_mut().unwrap_or(&mut walk.inner);
            if last.len == 1 {
                *last = Axis { len, stride };
            } else if stride == last.len * last.stride {
                last.len *= len;
            } else {
                walk.outer.push(Axis { len, stride });
            }
        }
        walk
    }

    /// Where element `flat` of the view lies.
    pub(super) fn offset(&self, mut flat: usize) -> usize {
        let mut offset = 0;
        for axis in std::iter::once(&self.inner).chain(&self.outer) {
            offset += flat % axis.len * axis.stride;
            flat /= axis.len;
        }
        offset
    }

    /// Where each element lies, from the first on, without end.
    pub(super) fn offsets(&self) -> impl Iterator<Item = usize> {
        let Axis { len, stride } = self.inner;
        self.runs(0).flat_map(move |start| (0..len).map(move |i| start + i * stride))
    }

    /// Where each innermost run starts, from run `first` on, without end.
    fn runs(&self, first: usize) -> impl Iterator<Item = usize> {
        let Axis { len, stride } =
            self.outer.first().copied().unwrap_or(Axis { len: 1, stride: 0 });
        let (mut run, mut left, mut offset) = (first, 0, 0);
        std::iter::repeat_with(move || {
            if left == 0 {
                (left, offset) = (len - run % len, self.offset(run * self.inner.len));
            } else {
                offset += stride;
            }
            (run, left) = (run + 1, left - 1);
            offset
        })
    }

    /// Copies the view of `data`, from element `first` on, to `out`.
    pub(super) fn copy<T: Float>(&self, data: &[T], first: usize, out: &mut [T]) {
        // A view whose outermost axis repeats is walked for one period, and then doubled.
        let mut done = match self.outer.split_last() {
            Some((Axis { stride: 0, .. }, rest)) => {
                rest.iter().fold(self.inner.len, |period, axis| period * axis.len).min(out.len())
            }
            _ => out.len(),
        };
        self.copy_runs(data, first, &mut out[..done]);
        while done < out.len() {
            let more = done.min(out.len() - done);
            out.copy_within(..more, done);
            done += more;
        }
    }

    fn copy_runs<T: Float>(&self, data: &[T], first: usize, mut out: &mut [T]) {
        let Axis { len, stride } = self.inner;
        let mut skip = first % len;
        for start in self.runs(first / len) {
            if out.is_empty() {
                return;
            }
            let (run, rest) = out.split_at_mut(out.len().min(len - skip));
            let from = &data[start + skip * stride..];
            match stride {
                0 => run.fill(from[0]),
                1 => run.copy_from_slice(&from[..run.len()]),
                _ => run.iter_mut().enumerate().for_each(|(i, y)| *y = from[i * stride]),
            }
            (out, skip) = (rest, 0);
        }
    }
}
