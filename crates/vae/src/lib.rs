//! Variational autoencoders for images and tables.

pub mod data;
mod error;

pub use error::{Error, Result};
