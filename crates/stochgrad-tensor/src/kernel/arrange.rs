//! Moving elements between axes and tensors.

use super::walk::Walk;
use super::{Shape, broadcast_shapes, scratch, unravel};
use crate::shape::{around, check_broadcast, mismatch, resized, strides};
use crate::threads::{grain, parallel_chunks};
use crate::{Error, ErrorKind, Float, Result, Tensor};

/// The work on one line: `(input, output)`.
pub(super) type Line<'a, T> = &'a (dyn Fn(&[T], &mut [T]) + Sync);

/// A contiguous copy of a strided view of `data`.
#[track_caller]
fn copy_view<T: Float>(data: &[T], shape: &[usize], strides: &[usize]) -> Result<Tensor<T>> {
    let mut out = scratch(shape)?;
    let (walk, chunk) = (Walk::new(shape, strides), grain(out.len(), 0.15));
    parallel_chunks(out.as_mut_slice(), chunk, &|task, out| walk.copy(data, task * chunk, out));
    Ok(out)
}

#[track_caller]
pub(super) fn broadcast_to<T: Float>(x: &Tensor<T>, shape: &[usize]) -> Result<Tensor<T>> {
    if x.shape() == shape {
        return Ok(x.clone());
    }
    check_broadcast(x.shape(), shape)?;
    copy_view(x.as_slice(), shape, &strides(x.shape()))
}

#[track_caller]
pub(super) fn permute<T: Float>(x: &Tensor<T>, axes: &[usize]) -> Result<Tensor<T>> {
    let (shape, rank) = (x.shape(), x.shape().len());
    if axes.len() != rank || !(0..rank).all(|axis| axes.contains(&axis)) {
        return Err(mismatch(format!(
            "axes {axes:?} do not reorder shape {shape:?}; expected each axis below {rank} once"
        )));
    }
    if axes.is_sorted() {
        return Ok(x.clone());
    }
    let reorder = |of: &[usize]| axes.iter().map(|&axis| of[axis]).collect::<Shape>();
    copy_view(x.as_slice(), &reorder(shape), &reorder(&strides(shape)))
}

#[track_caller]
pub(super) fn slice<T: Float>(
    x: &Tensor<T>,
    axis: usize,
    start: usize,
    end: usize,
) -> Result<Tensor<T>> {
    let shape = x.shape();
    let (_, len, inner) = around(shape, axis)?;
    if start > end || end > len {
        return Err(mismatch(format!(
            "range {start}..{end} on axis {axis} of shape {shape:?}; expected a range within 0..{len}"
        )));
    }
    let data = x.as_slice().get(start * inner..).unwrap_or_default();
    copy_view(data, &resized(shape, axis, end - start), &strides(shape))
}

#[track_caller]
pub(super) fn concat<T: Float>(xs: &[&Tensor<T>], axis: usize) -> Result<Tensor<T>> {
    let Some(first) = xs.first().map(|x| x.shape()) else {
        return Err(mismatch("no tensors to join; expected at least one".into()));
    };
    let (outer, _, inner) = around(first, axis)?;
    let mut total: usize = 0;
    for shape in xs.iter().map(|x| x.shape()) {
        if shape.len() != first.len() || *resized(shape, axis, first[axis]) != *first {
            return Err(mismatch(format!(
                "shapes {first:?} and {shape:?} do not join; expected them to differ only on axis {axis}"
            )));
        }
        total = total.saturating_add(shape[axis]);
    }
    let mut out = scratch(&resized(first, axis, total))?;
    let (rows, mut start) = (out.as_mut_slice(), 0);
    for x in xs.iter().filter(|x| !x.is_empty()) {
        let width = x.len() / outer;
        for (row, part) in rows.chunks_mut(total * inner).zip(x.as_slice().chunks(width)) {
            row[start..start + width].copy_from_slice(part);
        }
        start += width;
    }
    Ok(out)
}

#[track_caller]
pub(super) fn along<T: Float>(
    x: &Tensor<T>,
    axis: usize,
    out_len: usize,
    f: Line<'_, T>,
) -> Result<Tensor<T>> {
    let (outer, len, inner) = around(x.shape(), axis)?;
    if inner != 1 {
        // Lines are contiguous along the last axis, and swapping two axes undoes itself.
        let last = x.shape().len() - 1;
        let mut axes: Shape = (0..=last).collect();
        axes.swap(axis, last);
        return permute(&along(&permute(x, &axes)?, last, out_len, f)?, &axes);
    }
    let mut out = scratch(&resized(x.shape(), axis, out_len))?;
    let lines = grain(outer, 5.0 + len.max(out_len) as f32);
    parallel_chunks(out.as_mut_slice(), lines * out_len, &|task, out| {
        for (i, out) in out.chunks_mut(out_len).enumerate() {
            f(&x.as_slice()[(task * lines + i) * len..][..len], out);
        }
    });
    Ok(out)
}

/// The places in a table that an index names.
struct Places<'a, T> {
    shape: Shape,
    has_one_line: bool,
    lines: Walk,
    stride: usize,
    index: &'a [T],
    entries: Walk,
}

impl<'a, T: Float> Places<'a, T> {
    #[track_caller]
    fn new(table: &[usize], axis: usize, index: &'a Tensor<T>) -> Result<Self> {
        let (_, len, stride) = around(table, axis)?;
        let (mut lines, mut line_strides) = (Shape::from_slice(table), strides(table));
        lines.remove(axis);
        line_strides.remove(axis);
        let shape = broadcast_shapes(&lines, index.shape())?;
        check_index(index, len)?;
        let has_one_line = lines.iter().all(|&length| length == 1);
        let lines = Walk::new(&shape, &line_strides);
        let entries = Walk::new(&shape, &strides(index.shape()));
        Ok(Self { shape, has_one_line, lines, stride, index: index.as_slice(), entries })
    }

    /// Pairs each of the `items`, which have the shape of the result, with its place.
    #[inline(always)]
    fn pair<I>(&self, items: impl Iterator<Item = I>, mut visit: impl FnMut(I, usize)) {
        let step = |index: &T| index.to_f64() as u32 as usize * self.stride;
        if self.has_one_line {
            return items.zip(self.index).for_each(|(item, index)| visit(item, step(index)));
        }
        let places = self.lines.offsets().zip(self.entries.offsets());
        items.zip(places).for_each(|(item, (line, i))| visit(item, line + step(&self.index[i])));
    }
}

#[track_caller]
fn check_index<T: Float>(index: &Tensor<T>, len: usize) -> Result<()> {
    let valid = |i: f64| i < len as f64 && i == f64::from(i as u32);
    let Some(flat) = index.as_slice().iter().position(|i| !valid(i.to_f64())) else {
        return Ok(());
    };
    let place = match index.shape() {
        [] => String::new(),
        shape => format!("{:?}", unravel(flat, shape)),
    };
    let expected = match len {
        0 => "the axis is empty".into(),
        _ => format!("expected a whole number from 0 to {}", len - 1),
    };
    let value = index.as_slice()[flat];
    Err(Error::new(ErrorKind::Domain, format!("index{place} = {value}; {expected}")))
}

#[track_caller]
pub(super) fn pick<T: Float>(
    table: &Tensor<T>,
    axis: usize,
    index: &Tensor<T>,
) -> Result<Tensor<T>> {
    let places = Places::new(table.shape(), axis, index)?;
    let (mut out, table) = (scratch(&places.shape)?, table.as_slice());
    places.pair(out.as_mut_slice().iter_mut(), |y, place| *y = table[place]);
    Ok(out)
}

#[track_caller]
pub(super) fn add_to_picked<T: Float>(
    table: &mut Tensor<T>,
    axis: usize,
    index: &Tensor<T>,
    values: &Tensor<T>,
) -> Result<()> {
    let places = Places::new(table.shape(), axis, index)?;
    let (values, table) = (broadcast_to(values, &places.shape)?, table.as_mut_slice());
    places.pair(values.as_slice().iter(), |&x, place| table[place] += x);
    Ok(())
}

#[track_caller]
pub(super) fn add_to_slice<T: Float>(
    whole: &mut Tensor<T>,
    axis: usize,
    start: usize,
    part: &Tensor<T>,
) -> Result<()> {
    let ((_, len, inner), (_, taken, _)) =
        (around(whole.shape(), axis)?, around(part.shape(), axis)?);
    if start.saturating_add(taken) > len || *resized(whole.shape(), axis, taken) != *part.shape() {
        let (part, whole) = (part.shape(), whole.shape());
        return Err(mismatch(format!(
            "shape {part:?} from {start} on axis {axis}; expected it to lie within {whole:?}"
        )));
    }
    let rows = whole.as_mut_slice().chunks_mut((len * inner).max(1));
    for (row, part) in rows.zip(part.as_slice().chunks((taken * inner).max(1))) {
        row[start * inner..].iter_mut().zip(part).for_each(|(sum, &x)| *sum += x);
    }
    Ok(())
}
