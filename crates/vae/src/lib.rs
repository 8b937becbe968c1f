//! Variational autoencoders for images and tables.

pub mod data;
mod error;
pub mod linear;

pub use error::{Error, Result};
