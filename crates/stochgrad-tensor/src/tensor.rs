//! The tensor type.

use std::fmt;

use crate::buffer::{Buffer, out_of_memory};
use crate::shape::{elements, mismatch};
use crate::{Error, ErrorKind, Float, Result};

/// An array of `f32` or `f64` with any number of axes, stored row by row.
///
/// A clone shares its elements until one of the two is written to. A tensor has at most 16 axes
/// and 2³¹ elements; a larger shape is an error of kind [`ErrorKind::Limit`].
///
/// ```
/// # use stochgrad_tensor::Tensor;
/// let x = Tensor::from([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]);
/// assert_eq!(x.shape(), [2, 3]);
/// assert_eq!(x.map(|x| x * x).to_string(), "[[1, 4, 9], [16, 25, 36]]");
/// ```
#[derive(Clone)]
pub struct Tensor<T = f64>(Repr<T>);

#[derive(Clone)]
enum Repr<T> {
    Scalar(T),
    /// Has at least one axis.
    Array(Buffer),
}

impl<T: Float> Tensor<T> {
    /// A tensor of this shape that holds `data`, row by row.
    #[track_caller]
    pub fn new(shape: &[usize], data: Vec<T>) -> Result<Self> {
        check_len(shape, data.len())?;
        let mut tensor = scratch(shape)?;
        tensor.as_mut_slice().copy_from_slice(&data);
        Ok(tensor)
    }

    /// A tensor with `value` in every element.
    #[track_caller]
    pub fn full(shape: &[usize], value: T) -> Result<Self> {
        let mut tensor = scratch(shape)?;
        tensor.as_mut_slice().fill(value);
        Ok(tensor)
    }

    /// A tensor of zeros.
    #[track_caller]
    pub fn zeros(shape: &[usize]) -> Result<Self> {
        Self::full(shape, T::ZERO)
    }

    /// A tensor whose elements, row by row, are `f(0)`, `f(1)` and so on.
    #[track_caller]
    pub fn from_fn(shape: &[usize], mut f: impl FnMut(usize) -> T) -> Result<Self> {
        let mut tensor = scratch(shape)?;
        tensor.as_mut_slice().iter_mut().enumerate().for_each(|(i, x)| *x = f(i));
        Ok(tensor)
    }

    /// A tensor with no axes. It allocates nothing.
    #[inline]
    pub const fn scalar(value: T) -> Self {
        Self(Repr::Scalar(value))
    }

    /// The length of each axis, outermost first.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        match &self.0 {
            Repr::Scalar(_) => &[],
            Repr::Array(buffer) => buffer.shape(),
        }
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.as_slice().len()
    }

    /// Whether some axis has length 0.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The only element of a tensor that has exactly one.
    #[inline]
    #[track_caller]
    pub fn item(&self) -> Result<T> {
        match self.as_slice() {
            [x] => Ok(*x),
            _ => Err(mismatch(format!("item: shape {:?}; expected one element", self.shape()))),
        }
    }

    /// A copy of the elements, row by row.
    pub fn to_vec(&self) -> Vec<T> {
        self.as_slice().to_vec()
    }

    /// The elements, row by row.
    #[inline]
    pub fn as_slice(&self) -> &[T] {
        match &self.0 {
            Repr::Scalar(x) => std::slice::from_ref(x),
            Repr::Array(buffer) => buffer.elements(),
        }
    }

    /// The elements, to write to. They are copied first if a clone shares them.
    #[inline]
    pub fn as_mut_slice(&mut self) -> &mut [T] {
        match &mut self.0 {
            Repr::Scalar(x) => std::slice::from_mut(x),
            Repr::Array(buffer) => buffer.elements_mut(),
        }
    }

    /// The same elements under another shape. None is copied: clones go on sharing them.
    #[track_caller]
    pub fn reshape(mut self, shape: &[usize]) -> Result<Self> {
        check_len(shape, self.len())?;
        match &mut self.0 {
            Repr::Array(buffer) if buffer.shape() == shape => {}
            Repr::Array(buffer) if !shape.is_empty() => buffer.reshape(shape),
            _ => return Self::full(shape, self.as_slice()[0]),
        }
        Ok(self)
    }

    /// The tensor at another width, rounded to nearest. At the same width it is a clone.
    pub fn cast<U: Float>(&self) -> Tensor<U> {
        match &self.0 {
            Repr::Array(buffer) if size_of::<T>() == size_of::<U>() => {
                Tensor(Repr::Array(buffer.clone()))
            }
            _ => Tensor::converted(self.shape(), self.as_slice(), |x| x),
        }
    }

    /// `f` of each element.
    #[must_use]
    pub fn map(&self, f: impl Fn(f64) -> f64) -> Self {
        Self::converted(self.shape(), self.as_slice(), f)
    }

    /// `f` of each of `data`. Like any copy of what is already in memory, it returns no error.
    #[inline]
    pub(crate) fn converted<S: Float>(shape: &[usize], data: &[S], f: impl Fn(f64) -> f64) -> Self {
        let mut tensor = Self::allocate(shape, data.len()).unwrap_or_else(|| out_of_memory());
        for (y, x) in tensor.as_mut_slice().iter_mut().zip(data) {
            *y = T::from_f64(f(x.to_f64()));
        }
        tensor
    }

    #[inline]
    fn allocate(shape: &[usize], len: usize) -> Option<Self> {
        if shape.is_empty() {
            return Some(Self::default());
        }
        Buffer::new(shape, len.checked_mul(size_of::<T>())?).map(|b| Self(Repr::Array(b)))
    }
}

#[track_caller]
fn check_len(shape: &[usize], len: usize) -> Result<()> {
    match elements(shape)? {
        n if n == len => Ok(()),
        n => Err(mismatch(format!("{len} elements do not fit shape {shape:?}; expected {n}"))),
    }
}

/// The value of a tensor with no axes.
#[inline(always)]
pub fn as_scalar<T: Float>(x: &Tensor<T>) -> Option<T> {
    match x.0 {
        Repr::Scalar(x) => Some(x),
        Repr::Array(_) => None,
    }
}

/// A tensor with arbitrary contents, to be overwritten.
#[track_caller]
pub fn scratch<T: Float>(shape: &[usize]) -> Result<Tensor<T>> {
    match Tensor::allocate(shape, elements(shape)?) {
        Some(tensor) => Ok(tensor),
        None => Err(Error::new(ErrorKind::Limit, format!("no memory is left for shape {shape:?}"))),
    }
}

/// The scalar 0.
impl<T: Float> Default for Tensor<T> {
    #[inline]
    fn default() -> Self {
        Self::scalar(T::ZERO)
    }
}

impl<T: Float> PartialEq for Tensor<T> {
    fn eq(&self, other: &Self) -> bool {
        self.shape() == other.shape() && self.as_slice() == other.as_slice()
    }
}

/// Nested brackets on one line. A precision applies to each element, and a large tensor shows
/// only the ends of each axis.
impl<T: Float> fmt::Display for Tensor<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return f.write_str("[]");
        }
        write_nested(f, self.shape(), self.as_slice(), SHOWN)
    }
}

impl<T: Float> fmt::Debug for Tensor<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tensor<{}>{:?} ", T::NAME, self.shape())?;
        fmt::Display::fmt(self, f)
    }
}

/// The most elements that are printed.
const SHOWN: usize = 100;

fn write_nested<T: Float>(
    f: &mut fmt::Formatter<'_>,
    shape: &[usize],
    data: &[T],
    budget: usize,
) -> fmt::Result {
    let Some((&len, inner)) = shape.split_first() else {
        return fmt::Display::fmt(&data[0], f);
    };
    let size = data.len() / len;
    let shown = if data.len() <= budget { len } else { len.min(budget).min(6) };
    let (head, tail) = (shown.div_ceil(2), shown / 2);
    f.write_str("[")?;
    for i in (0..head).chain(len - tail..len) {
        f.write_str(if i == 0 { "" } else { ", " })?;
        write_nested(f, inner, &data[i * size..][..size], budget / shown)?;
        f.write_str(if i + 1 == head && shown < len { ", ..." } else { "" })?;
    }
    f.write_str("]")
}
