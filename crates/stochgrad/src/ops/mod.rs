//! The built-in ops, a family a file. Each declares its value, derivative, smoothness and axes.

mod arithmetic;
mod bound;
mod compare;
mod elementary;
mod gather;
mod inverse;
mod matmul;
mod pointwise;
mod real;
mod reduce;
mod shape;
mod slice;
mod softmax;
mod special;

pub use bound::Weighting;

pub(crate) use arithmetic::{Add, Div, Mul, MulAdd, Neg, Sub, Times};
pub(crate) use bound::LogMeanExp;
pub(crate) use compare::Select;
pub(crate) use elementary::{LogSigmoid, LogisticDensity, Sigmoid};
pub(crate) use matmul::Matmul;
pub(crate) use pointwise::{Pointwise, Tabled, pointwise, table_of};
pub(crate) use real::{Num, Real};
pub(crate) use reduce::Sum;
pub(crate) use shape::{Broadcast, Permute, Reshape};
pub(crate) use softmax::Softmax;
pub(crate) use special::{Digamma, Polygamma};
