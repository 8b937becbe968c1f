//! Ops that cut and join along an axis.

use std::ops::{Bound, RangeBounds};

use smallvec::SmallVec;
use stochgrad_tensor::{ErrorKind, Float, Result, Tensor, kernel};

use super::shape::linear;
use crate::graph::{Axes, Smoothness};
use crate::tape::{Axis, Op, Range, Tape, Var};

pub(super) struct Slice {
    axis: usize,
    start: usize,
    end: usize,
}

impl Op for Slice {
    linear!("slice", Range::Copies);

    fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
        kernel::slice(x[0], self.axis, self.start, self.end)
    }

    fn derivative<'t>(&self, _: usize, x: &[Var<'t>], _: Var<'t>, g: Var<'t>) -> Result<Var<'t>> {
        let mut shape = x[0].dims();
        let after = shape[self.axis] - self.end;
        let mut zeros = |length| {
            shape[self.axis] = length;
            (length > 0).then(|| g.core.number(0.0).broadcast(&shape))
        };
        let parts: SmallVec<[_; 3]> =
            [zeros(self.start), Some(g), zeros(after)].into_iter().flatten().collect();
        Ok(concat(parts[0], &parts[1..], self.axis))
    }

    fn axes(&self, _: usize, shapes: &[&[usize]]) -> Axes {
        Axes::along(self.axis, shapes[0].len())
    }
}

/// Part `i` runs from `starts[i]` to `starts[i + 1]`.
pub(super) struct Concat {
    axis: usize,
    starts: Vec<usize>,
}

impl Op for Concat {
    linear!("concat", Range::Copies);

    fn value<T: Float>(&self, parts: &[&Tensor<T>]) -> Result<Tensor<T>> {
        kernel::concat(parts, self.axis)
    }

    fn derivative<'t>(
        &self,
        part: usize,
        _: &[Var<'t>],
        _: Var<'t>,
        g: Var<'t>,
    ) -> Result<Var<'t>> {
        Ok(slice(g, self.axis, self.starts[part], self.starts[part + 1]))
    }

    fn axes(&self, part: usize, shapes: &[&[usize]]) -> Axes {
        Axes::along(self.axis, shapes[part].len())
    }
}

impl<T> Var<'_, T> {
    /// The part that lies in `range` along `axis`, as in `x.slice(-1, 20..)`.
    #[track_caller]
    pub fn slice(self, axis: impl Axis, range: impl RangeBounds<usize>) -> Self {
        self.with_axis("slice", axis.signed(), |x, axis| {
            let start = match range.start_bound() {
                Bound::Included(&start) => start,
                Bound::Excluded(&start) => start.saturating_add(1),
                Bound::Unbounded => 0,
            };
            let end = match range.end_bound() {
                Bound::Included(&end) => end.saturating_add(1),
                Bound::Excluded(&end) => end,
                Bound::Unbounded => x.dims()[axis],
            };
            slice(x, axis, start, end)
        })
    }

    /// Element or row `index` of the first axis, without that axis.
    #[track_caller]
    pub fn at(self, index: usize) -> Self {
        self.with_axis("at", 0, |x, axis| x.slice(axis, index..=index).squeeze(axis))
    }

    /// Moves each element `shift` places up `axis`. Those that fall off the end come back in front.
    #[track_caller]
    pub fn roll(self, axis: impl Axis, shift: isize) -> Self {
        self.with_axis("roll", axis.signed(), |x, axis| {
            let length = x.dims()[axis];
            match shift.checked_rem_euclid(length as isize) {
                None | Some(0) => x,
                Some(shift) => {
                    let cut = length - shift as usize;
                    concat(slice(x, axis, cut, length), &[slice(x, axis, 0, cut)], axis)
                }
            }
        })
    }
}

impl<T: Float> Tape<T> {
    /// Joins `parts` along an axis that they have.
    #[track_caller]
    pub fn concat<'t>(&'t self, axis: impl Axis, parts: &[Var<'t, T>]) -> Var<'t, T> {
        let mut own = Vec::with_capacity(parts.len());
        for &part in parts {
            own.push(self.core.own(part.into()));
        }
        match own.split_first() {
            Some((first, rest)) => {
                first.with_axis("concat", axis.signed(), |x, axis| concat(x, rest, axis))
            }
            None => self.core.refuse(ErrorKind::Shape, "concat: no parts; expected at least one"),
        }
        .typed()
    }

    /// Joins `parts` of one shape along a new axis, which is `axis` of the result.
    #[track_caller]
    pub fn stack<'t>(&'t self, axis: impl Axis, parts: &[Var<'t, T>]) -> Var<'t, T> {
        let (axis, mut raised) = (axis.signed(), Vec::with_capacity(parts.len()));
        for part in parts {
            raised.push(part.unsqueeze(axis));
        }
        self.concat(axis, &raised)
    }
}

fn slice(x: Var<'_>, axis: usize, start: usize, end: usize) -> Var<'_> {
    x.apply(Slice { axis, start, end }, &[])
}

pub(crate) fn concat<'t>(first: Var<'t>, rest: &[Var<'t>], axis: usize) -> Var<'t> {
    let mut starts = vec![0usize];
    for part in [first].iter().chain(rest) {
        let length = part.dims().get(axis).copied().unwrap_or(0);
        starts.push(starts[starts.len() - 1].saturating_add(length));
    }
    first.apply(Concat { axis, starts }, rest)
}
