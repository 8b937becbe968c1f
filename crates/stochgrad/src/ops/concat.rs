//! Ops that join tensors along an axis.

use stochgrad_tensor::{ErrorKind, Float, Result, Tensor, kernel};

use super::shape::linear;
use crate::graph::{Axes, Smoothness};
use crate::tape::{Axis, Facts, Fan, Op, Operand, Range, Tape, Var};

/// Part `i` runs from `starts[i]` to `starts[i + 1]`.
struct Concat {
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
        Ok(g.slice(self.axis, self.starts[part]..self.starts[part + 1]))
    }

    fn axes(&self, part: usize, shapes: &[&[usize]]) -> Axes {
        Axes::along(self.axis, shapes[part].len())
    }

    fn facts(&self) -> Facts {
        Facts { fan: Some(Fan::Join(self.axis)), ..Facts::along([self.axis]) }
    }
}

impl<'t, T> Var<'t, T> {
    /// Joins `self` and then `others` along an axis that they have.
    #[track_caller]
    pub fn concat(self, axis: impl Axis, others: &[Self]) -> Self {
        let others: Vec<_> = others.iter().map(|other| other.plain()).collect();
        self.with_axis("concat", axis.signed(), |first, axis| concat(first, &others, axis))
    }

    /// Joins `self` and then `others`, all of one shape, along a new axis, which is `axis` of the result.
    #[track_caller]
    pub fn stack(self, axis: impl Axis, others: &[Self]) -> Self {
        let axis = axis.signed();
        self.core.on_line(self.core.line(), || {
            let others: Vec<_> = others.iter().map(|other| other.unsqueeze(axis)).collect();
            self.unsqueeze(axis).concat(axis, &others)
        })
    }

    /// Lengthens `axis` by so many copies of `value` `before` the elements, and so many `after` them.
    #[track_caller]
    pub fn pad(
        self,
        axis: impl Axis,
        before: usize,
        after: usize,
        value: impl Into<Operand<'t, T>>,
    ) -> Self {
        let value = value.into();
        self.with_axis("pad", axis.signed(), |x, axis| {
            let (mut shape, value) = (x.dims(), x.core.own(value));
            let [before, after] = [before, after].map(|length| {
                shape[axis] = length;
                (length > 0).then(|| value.broadcast(&shape))
            });
            let parts: Vec<_> = before.into_iter().chain([x]).chain(after).collect();
            concat(parts[0], &parts[1..], axis)
        })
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
                    concat(x.slice(axis, cut..), &[x.slice(axis, ..cut)], axis)
                }
            }
        })
    }
}

impl<T: Float> Tape<T> {
    /// Joins `parts` along an axis that they have.
    #[track_caller]
    pub fn concat<'t>(&'t self, axis: impl Axis, parts: &[Var<'t, T>]) -> Var<'t, T> {
        self.first(parts).concat(axis, parts.get(1..).unwrap_or_default())
    }

    /// Joins `parts` of one shape along a new axis, which is `axis` of the result.
    #[track_caller]
    pub fn stack<'t>(&'t self, axis: impl Axis, parts: &[Var<'t, T>]) -> Var<'t, T> {
        self.first(parts).stack(axis, parts.get(1..).unwrap_or_default())
    }

    #[track_caller]
    fn first<'t>(&'t self, parts: &[Var<'t, T>]) -> Var<'t, T> {
        match parts.first() {
            Some(&first) => self.core.own(first.into()).typed(),
            None => self
                .core
                .refuse(ErrorKind::Shape, "concat: no parts; expected at least one")
                .typed(),
        }
    }
}

fn concat<'t>(first: Var<'t>, rest: &[Var<'t>], axis: usize) -> Var<'t> {
    let mut starts = vec![0usize];
    for part in [first].iter().chain(rest) {
        let length = part.dims().get(axis).copied().unwrap_or(0);
        starts.push(starts[starts.len() - 1].saturating_add(length));
    }
    first.apply(Concat { axis, starts }, rest)
}
