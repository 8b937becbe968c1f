//! A tensor of either precision.
//!
//! The engine is not generic over the precision, so it is compiled once, and one rule serves both.

use stochgrad_tensor::{Float, Result, Tensor, kernel};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Precision {
    Single,
    Double,
}

impl Precision {
    pub fn of<T: Float>() -> Self {
        if size_of::<T>() == 8 { Self::Double } else { Self::Single }
    }

    #[inline(always)]
    pub fn round(self, x: f64) -> f64 {
        // A branch that is predicted keeps the conversion off the path that a chain of scalars waits on.
        #[cold]
        fn single(x: f64) -> f64 {
            f64::from(x as f32)
        }
        if self == Self::Double { x } else { single(x) }
    }
}

/// The value of a node or of an adjoint. A scalar is always `Double`, rounded to its node's precision.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value {
    Single(Tensor<f32>),
    Double(Tensor<f64>),
}

/// Runs one expression on the tensor inside a [`Value`], whatever its precision.
macro_rules! with_tensor {
    ($value:expr, |$tensor:ident| $body:expr) => {
        match $value {
            $crate::graph::Value::Single($tensor) => $body,
            $crate::graph::Value::Double($tensor) => $body,
        }
    };
}
pub(crate) use with_tensor;

impl Value {
    /// What stands in a place whose value is gone, or still to come.
    pub const NOTHING: Self = Self::Double(Tensor::scalar(0.0));

    #[inline]
    pub fn scalar(x: f64) -> Self {
        Self::Double(Tensor::scalar(x))
    }

    pub fn zeros(shape: &[usize], precision: Precision) -> Result<Self> {
        match precision {
            Precision::Single => Tensor::<f32>::zeros(shape).map(Self::of),
            Precision::Double => Tensor::<f64>::zeros(shape).map(Self::of),
        }
    }

    pub fn of<T: Float>(tensor: Tensor<T>) -> Self {
        if size_of::<T>() == 8 || tensor.shape().is_empty() {
            Self::Double(tensor.cast())
        } else {
            Self::Single(tensor.cast())
        }
    }

    #[inline]
    pub fn as_number(&self) -> Option<f64> {
        match self {
            Self::Double(tensor) => kernel::as_scalar(tensor),
            Self::Single(_) => None,
        }
    }

    pub fn tensor<T: Float>(&self) -> Tensor<T> {
        with_tensor!(self, |tensor| tensor.cast())
    }

    #[inline]
    pub fn into_precision(self, precision: Precision) -> Self {
        match (&self, self.as_number(), precision) {
            (_, Some(x), _) => Self::scalar(precision.round(x)),
            (Self::Single(tensor), _, Precision::Double) => Self::Double(tensor.cast()),
            (Self::Double(tensor), _, Precision::Single) => Self::Single(tensor.cast()),
            _ => self,
        }
    }

    #[inline]
    pub fn shape(&self) -> &[usize] {
        with_tensor!(self, |tensor| tensor.shape())
    }

    pub fn len(&self) -> usize {
        with_tensor!(self, |tensor| tensor.len())
    }

    pub fn get(&self, index: usize) -> f64 {
        with_tensor!(self, |tensor| tensor.as_slice()[index].to_f64())
    }

    pub fn numbers(&self) -> impl Iterator<Item = f64> {
        (0..self.len()).map(|index| self.get(index))
    }

    /// Whether the two are equal, counting NaN as equal to itself.
    pub fn is_same(&self, other: &Self) -> bool {
        let same = |(x, y): (f64, f64)| x == y || (x.is_nan() && y.is_nan());
        self.shape() == other.shape() && self.numbers().zip(other.numbers()).all(same)
    }

    pub fn is_finite(&self) -> bool {
        with_tensor!(self, |tensor| kernel::all_finite(tensor.as_slice()))
    }

    pub fn broadcast(&self, shape: &[usize]) -> Result<Self> {
        if self.shape() == shape {
            return Ok(self.clone());
        }
        with_tensor!(self, |tensor| kernel::broadcast_to(tensor, shape).map(Self::of))
    }

    /// Undoes a broadcast from `shape`.
    pub fn sum_to(self, shape: &[usize]) -> Result<Self> {
        if self.shape() == shape {
            return Ok(self);
        }
        with_tensor!(&self, |tensor| kernel::sum_to(tensor, shape).map(Self::of))
    }

    /// Adds a value of the same shape.
    pub fn add_assign(&mut self, other: &Self) {
        with_tensor!(self, |tensor| kernel::add_assign(tensor, &other.tensor()));
    }
}
