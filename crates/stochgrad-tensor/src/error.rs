//! The one error type of the engine.

use std::fmt;
use std::panic::Location;
use std::sync::Arc;

/// A result whose error is, by default, the engine's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, and on which line of the user's code.
///
/// It prints as `model.rs:41: Normal: scale[3, 1] = -0.2; expected positive and finite`.
#[derive(Clone, PartialEq, Eq)]
pub struct Error(Arc<Details>);

#[derive(Clone, PartialEq, Eq)]
struct Details {
    kind: ErrorKind,
    location: &'static Location<'static>,
    message: String,
}

/// The broad cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Shapes that do not fit together, or an axis that does not exist.
    Shape,
    /// A value outside its domain, such as a negative scale.
    Domain,
    /// The gradient that was asked for would be biased, and nothing labels it so.
    Bias,
    /// A request that the op, distribution, estimator or tool cannot serve.
    Unsupported,
    /// A size past a stated limit.
    Limit,
    /// Calls out of order, an unknown name, or a `Var` of another tape.
    Usage,
}

impl Error {
    /// An error at the caller's line.
    #[cold]
    #[track_caller]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Arc::new(Details { kind, location: Location::caller(), message: message.into() }))
    }

    /// The same error, blamed on another line.
    #[cold]
    #[must_use]
    pub fn at(mut self, location: &'static Location<'static>) -> Self {
        Arc::make_mut(&mut self.0).location = location;
        self
    }

    /// The broad cause.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The file and line at fault.
    pub fn location(&self) -> &'static Location<'static> {
        self.0.location
    }

    /// The text after the file and line.
    pub fn message(&self) -> &str {
        &self.0.message
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}: {}", self.0.location.file(), self.0.location.line(), self.0.message)
    }
}

/// The same as `Display`, since `unwrap` and a `main` that returns `Result` print this form.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
