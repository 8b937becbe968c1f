//! The built-in ops, a family a file. Each declares all that the engine knows of it.

mod arithmetic;
mod compare;
mod concat;
mod conv;
mod diagonal;
mod elementary;
mod inverse;
mod linalg;
mod matmul;
mod part;
mod pointwise;
mod real;
mod reduce;
mod same;
mod scatter;
mod shape;
mod softmax;
mod sort;
mod special;
mod weighted_bound;

pub use conv::Pair;

// For the formulas of other ops, and for the peepholes of plans.
pub(crate) use arithmetic::{Add, Div, Mul, MulAdd, Neg, Square, Sub, Times};
pub(crate) use elementary::{Expm1, Ln, LogSigmoid, LogisticDensity, Tanh, TanhVjp};
pub(crate) use inverse::Standardize;
pub(crate) use matmul::Matmul;
pub(crate) use part::{AddBack, Piece, add_back};
pub(crate) use pointwise::{Pointwise, compile, pointwise};
pub(crate) use real::{Num, Real};
pub(crate) use reduce::Sum;
pub(crate) use shape::{Broadcast, Permute, Reshape};
pub(crate) use special::{Digamma, Polygamma};
