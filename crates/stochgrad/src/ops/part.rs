//! Taking some elements out of a tensor, and its transpose: adding them back into one.

use std::ops::{Bound, RangeBounds};

use stochgrad_tensor::{Float, Result, Tensor, kernel};

use crate::graph::{Axes, Smoothness};
use crate::tape::{Axis, Facts, Op, Part, Range, Var};

impl Part {
    /// Adds `values` to these elements of `whole`. Only a pick looks at `index`.
    pub fn add_to<T: Float>(
        self,
        whole: &mut Tensor<T>,
        values: &Tensor<T>,
        index: &Tensor<T>,
    ) -> Result<()> {
        match self {
            Self::Slice { axis, start, .. } => kernel::add_to_slice(whole, axis, start, values),
            Self::Pick { axis } => kernel::add_to_picked(whole, axis, index, values),
        }
    }

    fn settings(self) -> [usize; 3] {
        match self {
            Self::Slice { axis, start, end } => [axis, start, end],
            Self::Pick { axis } => [axis, usize::MAX, 0],
        }
    }
}

impl Op for Part {
    fn name(&self) -> &str {
        if matches!(self, Self::Slice { .. }) { "slice" } else { "gather" }
    }

    fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
        match *self {
            Self::Slice { axis, start, end } => kernel::slice(x[0], axis, start, end),
            Self::Pick { axis } => kernel::pick(x[0], axis, x[1]),
        }
    }

    fn derivative<'t>(&self, _: usize, x: &[Var<'t>], _: Var<'t>, g: Var<'t>) -> Result<Var<'t>> {
        Ok(add_back(x[0].zeros(), &[Piece { part: *self, values: g, index: x.get(1).copied() }]))
    }

    /// A look-up is smooth in the values, and jumps with the index.
    fn smoothness(&self, input: usize) -> Smoothness {
        [Smoothness::Smooth, Smoothness::Jump][input]
    }

    fn axes(&self, input: usize, shapes: &[&[usize]]) -> Axes {
        let rank = shapes[0].len();
        match *self {
            Self::Slice { axis, .. } => Axes::along(axis, rank),
            Self::Pick { .. } if input == 1 => Axes::elementwise(),
            Self::Pick { axis } => {
                let added = shapes[1].len().saturating_sub(rank - 1);
                Axes::new((0..rank).map(|a| (a != axis).then(|| a + added - usize::from(a > axis))))
            }
        }
    }

    fn is_linear(&self, varying: &[bool]) -> bool {
        varying.get(1) != Some(&true)
    }

    fn range(&self) -> Range {
        Range::Copies
    }

    fn facts(&self) -> Facts {
        let can_fail = matches!(self, Self::Pick { .. });
        Facts { can_fail, part: Some(*self), ..Facts::along(self.settings()) }
    }
}

/// Values that belong in one part of a tensor.
#[derive(Clone, Copy)]
pub(crate) struct Piece<'t> {
    pub part: Part,
    pub values: Var<'t>,
    pub index: Option<Var<'t>>,
}

/// `whole`, with each piece added to its part. However many there are, `whole` is copied once.
pub(crate) fn add_back<'t>(whole: Var<'t>, pieces: &[Piece<'t>]) -> Var<'t> {
    // A slice has no index, and gives its values twice to keep the inputs in pairs.
    let pairs = pieces.iter().flat_map(|piece| [piece.values, piece.index.unwrap_or(piece.values)]);
    let op = AddBack(pieces.iter().map(|piece| piece.part).collect());
    whole.apply(op, &pairs.collect::<Vec<_>>())
}

/// Its inputs are a whole, and then the values and the index of each of these parts.
pub(crate) struct AddBack(pub Vec<Part>);

impl AddBack {
    /// The part whose values or index this input is, unless it is the whole.
    fn part(&self, input: usize) -> Option<Part> {
        input.checked_sub(1).map(|place| self.0[place / 2])
    }
}

impl Op for AddBack {
    fn name(&self) -> &str {
        "add_back"
    }

    fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
        let (mut whole, mut pieces) = (x[0].clone(), self.0.iter().zip(x[1..].chunks(2)));
        pieces.try_for_each(|(part, pair)| part.add_to(&mut whole, pair[0], pair[1]))?;
        Ok(whole)
    }

    fn derivative<'t>(
        &self,
        input: usize,
        x: &[Var<'t>],
        _: Var<'t>,
        g: Var<'t>,
    ) -> Result<Var<'t>> {
        Ok(match self.part(input) {
            None => g,
            Some(_) if input.is_multiple_of(2) => x[input].zeros(),
            Some(part @ Part::Slice { .. }) => g.apply(part, &[]),
            Some(part @ Part::Pick { .. }) => g.apply(part, &[x[input + 1]]),
        })
    }

    fn smoothness(&self, input: usize) -> Smoothness {
        match self.part(input) {
            Some(Part::Pick { .. }) if input.is_multiple_of(2) => Smoothness::Jump,
            _ => Smoothness::Smooth,
        }
    }

    fn axes(&self, input: usize, shapes: &[&[usize]]) -> Axes {
        match self.part(input) {
            None => Axes::elementwise(),
            Some(Part::Slice { axis, .. }) => Axes::along(axis, shapes[0].len()),
            Some(Part::Pick { .. }) => Axes::mixed(),
        }
    }

    fn is_linear(&self, varying: &[bool]) -> bool {
        (0..varying.len())
            .all(|input| !varying[input] || self.smoothness(input) != Smoothness::Jump)
    }

    /// Its indices have been through the look-ups that it undoes.
    fn facts(&self) -> Facts {
        Facts::along(self.0.iter().flat_map(|part| part.settings()))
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
            take(x, Part::Slice { axis, start, end }, &[])
        })
    }

    /// Element or row `index` of the first axis, without that axis.
    #[track_caller]
    pub fn at(self, index: usize) -> Self {
        self.with_axis("at", 0, |x, axis| x.slice(axis, index..=index).squeeze(axis))
    }

    /// Looks up whole slices, as NumPy's `take` does: `axis` is replaced by the axes of `index`. For a
    /// vector, `table.gather(0, k)` is `table[k]`. It jumps with `index`.
    #[track_caller]
    pub fn gather(self, axis: impl Axis, index: Self) -> Self {
        self.with_axis("gather", axis.signed(), |table, axis| {
            let (mut table_shape, mut index_shape) = (table.dims(), index.dims());
            let after = table_shape.len() - axis - 1;
            // Axes of length 1 make room for the index. In front, broadcasting makes that room itself.
            table_shape.insert_many(axis + 1, index_shape.iter().filter(|_| axis > 0).map(|_| 1));
            index_shape.extend((0..after).map(|_| 1));
            let index = index.plain().reshape(&index_shape);
            take(table.reshape(&table_shape), Part::Pick { axis }, &[index])
        })
    }

    /// Looks up one element of each line along `axis`: `x.pick(1, k)[i]` is `x[i, k[i]]`. The other
    /// axes broadcast against `index`, with which it jumps.
    #[track_caller]
    pub fn pick(self, axis: impl Axis, index: Self) -> Self {
        self.with_axis("pick", axis.signed(), |x, axis| {
            take(x, Part::Pick { axis }, &[index.plain()])
        })
    }
}

/// It is not generic, so the op is compiled here and not in each crate that uses it.
fn take<'t>(whole: Var<'t>, part: Part, index: &[Var<'t>]) -> Var<'t> {
    whole.apply(part, index)
}
