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
mod same;
mod shape;
mod slice;
mod softmax;
mod special;

pub use bound::Weighting;

pub(crate) use arithmetic::{Add, Div, Mul, MulAdd, Neg, Sub, Times};
pub(crate) use bound::LogMeanExp;
pub(crate) use compare::Select;
pub(crate) use elementary::{Exp, Expm1, LogSigmoid, LogisticDensity, Sigmoid, Tanh};
pub(crate) use matmul::Matmul;
pub(crate) use pointwise::{Pointwise, Tabled, pointwise, table_of};
pub(crate) use real::{Num, Real};
pub(crate) use reduce::Sum;
pub(crate) use same::PATIENCE;
pub(crate) use shape::{Broadcast, Permute, Reshape};
pub(crate) use softmax::Softmax;
pub(crate) use special::{Digamma, Polygamma};

/// Whether an op gives each slice its own result when its inputs all get one more axis at the end.
/// These ops count their axis from the front, and hold no shape.
pub(crate) fn ignores_trailing_axes(rule: &crate::tape::Rule) -> bool {
    macro_rules! is_any {
        ($($Op:ty),*) => { $(rule.downcast::<$Op>().is_some())||* };
    }
    is_any!(slice::Slice, slice::Concat, gather::Pick, LogMeanExp)
        || is_any!(reduce::CumSum, reduce::ArgMax, reduce::Max)
        || is_any!(softmax::LogSumExp, softmax::LogSoftmax, Softmax)
}
