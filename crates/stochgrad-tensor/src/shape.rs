//! Shapes: their limits, and NumPy's rule for broadcasting.

use smallvec::SmallVec;

use crate::{Error, ErrorKind, Result};

/// The length of each axis, outermost first.
pub type Shape = SmallVec<[usize; 4]>;

const MAX_RANK: usize = 16;
const MAX_ELEMENTS: usize = 1 << 31;

/// The number of elements of a shape, which must be within the limits.
///
/// The other axes of an empty shape are held to the limit too, so no product of axes overflows.
#[track_caller]
pub fn elements(shape: &[usize]) -> Result<usize> {
    if shape.len() > MAX_RANK {
        let message = format!("a shape has {} axes; expected at most {MAX_RANK}", shape.len());
        return Err(Error::new(ErrorKind::Limit, message));
    }
    if shape.iter().fold(1, |n: usize, &len| n.saturating_mul(len.max(1))) > MAX_ELEMENTS {
        let message = format!("shape {shape:?} is too large; expected at most 2^31 elements");
        return Err(Error::new(ErrorKind::Limit, message));
    }
    Ok(shape.iter().product())
}

/// The shape to which both `a` and `b` broadcast.
#[track_caller]
pub fn broadcast_shapes(a: &[usize], b: &[usize]) -> Result<Shape> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = Shape::from_slice(long);
    for (len, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        if *len == 1 {
            *len = other;
        } else if other != 1 && other != *len {
            return Err(mismatch(format!("shapes {a:?} and {b:?} do not broadcast together")));
        }
    }
    elements(&shape)?;
    Ok(shape)
}

/// The index along each axis of the element at position `flat`.
pub fn unravel(mut flat: usize, shape: &[usize]) -> Shape {
    let mut index = Shape::from_slice(shape);
    for i in index.iter_mut().rev() {
        let len = (*i).max(1);
        (*i, flat) = (flat % len, flat / len);
    }
    index
}

#[cold]
#[track_caller]
pub(crate) fn mismatch(message: String) -> Error {
    Error::new(ErrorKind::Shape, message)
}

#[track_caller]
pub(crate) fn check_broadcast(from: &[usize], to: &[usize]) -> Result<()> {
    let fits = |(&from, &to)| from == to || from == 1;
    if from.len() > to.len() || !from.iter().rev().zip(to.iter().rev()).all(fits) {
        return Err(mismatch(format!("shape {from:?} does not broadcast to {to:?}")));
    }
    Ok(())
}

/// The number of elements before, along and after `axis`.
#[track_caller]
pub(crate) fn around(shape: &[usize], axis: usize) -> Result<(usize, usize, usize)> {
    if axis >= shape.len() {
        let rank = shape.len();
        return Err(mismatch(format!(
            "shape {shape:?} has no axis {axis}; expected an axis below {rank}"
        )));
    }
    Ok((shape[..axis].iter().product(), shape[axis], shape[axis + 1..].iter().product()))
}

/// `shape`, with `len` elements along `axis`.
pub(crate) fn resized(shape: &[usize], axis: usize, len: usize) -> Shape {
    let mut shape = Shape::from_slice(shape);
    shape[axis] = len;
    shape
}

/// The distance in memory between neighbours along each axis; 0 where there are none, so that
/// the axis broadcasts.
pub(crate) fn strides(shape: &[usize]) -> Shape {
    let mut strides = Shape::from_slice(shape);
    let mut size = 1;
    for stride in strides.iter_mut().rev() {
        let len = *stride;
        *stride = if len == 1 { 0 } else { size };
        size *= len;
    }
    strides
}
