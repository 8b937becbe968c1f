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
mod categories;
mod cell;
mod dataset;
mod dialect;
mod file;
mod folder;
mod grid;
mod idx;
mod kind;
mod layout;
mod limits;
mod noise;
mod npy;
mod npz;
mod pngs;
mod reader;
mod records;
mod request;
mod rows;
mod schema;
mod support;
mod survey;
mod table;
mod write;

pub use dataset::Dataset;
pub use kind::Kind;
pub use noise::shuffled;
pub use reader::Reader;
pub use rows::{Format, Rows};
pub use schema::{Scaling, Schema};
pub use support::Support;
pub use write::{
    encode_csv, encode_npy, encode_png_grid, encode_records, remove_drafts, write_atomically,
};

pub(crate) use {cell::quoted, noise::row_key, write::replace};

/// A result whose error says what is wrong inside a file. The caller adds the file's name.
type Parsed<T> = Result<T, String>;

/// Such as "line 4" or "lines 1 to 3, 7", unless there are none. The numbers ascend.
fn listed(unit: &str, numbers: impl IntoIterator<Item = usize>) -> Option<String> {
    const MOST_RUNS: usize = 10;
    let numbers = Vec::from_iter(numbers);
    let runs: Vec<_> = numbers.chunk_by(|a, b| a + 1 == *b).take(MOST_RUNS).collect();
    let spell = |run: &&[usize]| match run {
        [first, .., last] => format!("{first} to {last}"),
        _ => run[0].to_string(),
    };
    let shown = runs.iter().map(spell).collect::<Vec<_>>().join(", ");
    match (numbers.len(), numbers.len() - runs.concat().len()) {
        (0, _) => None,
        (1, _) => Some(format!("{unit} {shown}")),
        (_, 0) => Some(format!("{unit}s {shown}")),
        (_, more) => Some(format!("{unit}s {shown} and {more} more")),
    }
}
