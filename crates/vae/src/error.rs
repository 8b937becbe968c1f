//! The library's one error type.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, and where. Its `Display` is one complete line.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The system could not read or write a file.
    #[error("{}: {cause}", path.display())]
    #[non_exhaustive]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// A file does not hold what it should.
    #[error("{}: {problem}", path.display())]
    #[non_exhaustive]
    Data {
        /// The file or folder.
        path: PathBuf,
        /// The place in it, the value found, and what was expected.
        problem: String,
    },
    /// An argument makes no sense.
    #[error("{0}")]
    Argument(String),
    /// The engine refused the model.
    #[error("{0}")]
    Engine(#[from] stochgrad::Error),
    /// A training step failed, and left the weights as they were.
    #[error("training stopped at step {step}, in epoch {epoch}: {cause}")]
    #[non_exhaustive]
    Step {
        /// The epoch, from 1.
        epoch: u64,
        /// The step of the whole run, from 1.
        step: u64,
        /// What the engine said.
        cause: stochgrad::Error,
    },
}

impl Error {
    pub(crate) fn io(path: &Path, cause: io::Error) -> Self {
        Self::Io { path: path.into(), cause }
    }

    pub(crate) fn data(path: &Path, problem: impl Display) -> Self {
        Self::Data { path: path.into(), problem: problem.to_string() }
    }
}

/// Refuses a setting unless `holds`.
pub(crate) fn expect(holds: bool, name: &str, value: impl Display, expected: &str) -> Result<()> {
    match holds {
        true => Ok(()),
        false => Err(Error::Argument(format!("{name} is {value}; expected {expected}"))),
    }
}
