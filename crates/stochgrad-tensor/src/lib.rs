//! Tensors, vector kernels and special functions for `stochgrad`. This crate knows no gradient and
//! no random number.

mod error;
#[doc(hidden)]
pub mod special;

pub use error::{Error, ErrorKind, Result};
