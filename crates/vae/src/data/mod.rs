//! Images and tables: from files to batches, and back to files.
//!
//! A [`Reader`] gives a [`Dataset`] of training and test [`Rows`], which hold values as the file
//! does. A [`Schema`] scales them into batches, and is stored with the model.
//!
//! ```
//! use vae::data::{Dataset, Scaling, Schema, Support, shuffled};
//!
//! let data = Dataset::fashion_mnist()?;
//! assert_eq!(data.support(), Support::Grey);
//! let schema = Schema::fit(data.train(), Scaling::Pixels);
//!
//! let (seed, epoch) = (7, 0);
//! let order = shuffled(data.train().len(), seed, epoch);
//! let mut batch = vec![0.0; 128 * schema.columns()];
//! schema.fill_binarized(data.train(), &order[..128], seed, epoch, &mut batch)?;
//! assert!(batch.iter().all(|&x| x == 0.0 || x == 1.0));
//! # Ok::<(), vae::Error>(())
//! ```

mod array;
mod batch;
mod cell;
mod dataset;
mod dialect;
mod file;
mod folder;
mod idx;
mod layout;
mod limits;
mod noise;
mod npy;
mod reader;
mod rows;
mod schema;
mod support;
mod table;
mod write;

pub use dataset::Dataset;
pub use noise::shuffled;
pub use reader::Reader;
pub use rows::Rows;
pub use schema::{Scaling, Schema};
pub use support::Support;
pub use write::{encode_csv, encode_npy, encode_png_grid, write_atomically};

/// A result whose error says what is wrong inside a file. The caller adds the file's name.
type Parsed<T> = Result<T, String>;
