//! Why a model cannot be summed, as a value that those who would then sample it can ask for.

use std::error::Error as _;
use std::fmt;

use stochgrad::{Error, ErrorKind};

/// The cause of an error that [`too_large`] made.
#[derive(Debug)]
struct TooLarge(String);

impl fmt::Display for TooLarge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for TooLarge {}

#[track_caller]
pub(crate) fn too_large(problem: String, advice: &str) -> Error {
    Error::new(ErrorKind::Limit, format!("Exact: {problem}; {advice}")).caused_by(TooLarge(problem))
}

/// What kept a sum from its answer, if sampling may still give one. The engine's own limits count, and
/// so does an estimator that needs the noise beneath a draw.
pub(crate) fn obstacle(error: &Error) -> Option<&str> {
    match (error.source(), error.kind()) {
        (Some(cause), _) => cause.downcast_ref().map(|TooLarge(problem)| problem.as_str()),
        (None, ErrorKind::Limit | ErrorKind::Unsupported) => Some(error.message()),
        (None, _) => None,
    }
}
