//! Tensors, vector kernels and special functions for `stochgrad`. This crate knows no gradient and
//! no random number.

mod buffer;
mod convert;
mod error;
mod float;
#[doc(hidden)]
pub mod kernel;
mod line;
mod pool;
mod shape;
#[doc(hidden)]
pub mod special;
mod tensor;
mod threads;

pub use convert::IntoTensor;
pub use error::{Error, ErrorKind, Result};
pub use float::Float;
pub use line::Line;
pub use tensor::Tensor;
pub use threads::{set_threads, threads};
