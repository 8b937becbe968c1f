//! The one error type of the engine.

use std::fmt;
use std::panic::{AssertUnwindSafe, Location};
use std::sync::Arc;

use crate::Line;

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
    line: Line,
    message: String,
    cause: Option<Cause>,
}

/// Nothing can write to a cause, so a panic cannot leave it half changed.
struct Cause(AssertUnwindSafe<Arc<dyn std::error::Error + Send + Sync>>);

impl Clone for Cause {
    fn clone(&self) -> Self {
        Self(AssertUnwindSafe(self.0.clone()))
    }
}

impl PartialEq for Cause {
    fn eq(&self, other: &Self) -> bool {
        self.0.to_string() == other.0.to_string()
    }
}

impl Eq for Cause {}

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
    /// The user stopped the work before it was done.
    Cancelled,
}

impl Error {
    /// An error at the caller's line.
    #[cold]
    #[track_caller]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let line = Location::caller().into();
        Self(Arc::new(Details { kind, line, message: message.into(), cause: None }))
    }

    /// The same error, blamed on another line.
    #[cold]
    #[must_use]
    pub fn at(self, location: &'static Location<'static>) -> Self {
        self.on_line(location.into())
    }

    /// The same error, blamed on another line, which need not be Rust.
    #[cold]
    #[must_use]
    pub fn on_line(mut self, line: Line) -> Self {
        Arc::make_mut(&mut self.0).line = line;
        self
    }

    /// The same error, with `cause` as its [`source`](std::error::Error::source). The engine hands it on
    /// unchanged, so an error of your own that a rule returns comes out of `backward` as itself.
    #[cold]
    #[must_use]
    pub fn caused_by(mut self, cause: impl std::error::Error + Send + Sync + 'static) -> Self {
        Arc::make_mut(&mut self.0).cause = Some(Cause(AssertUnwindSafe(Arc::new(cause))));
        self
    }

    /// The same error, with `context` and a colon before its message, unless that starts so.
    #[cold]
    #[must_use]
    pub fn context(mut self, context: impl fmt::Display) -> Self {
        let start = format!("{context}: ");
        if !self.message().starts_with(&start) {
            Arc::make_mut(&mut self.0).message.insert_str(0, &start);
        }
        self
    }

    /// The broad cause.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The file and line at fault.
    pub fn line(&self) -> Line {
        self.0.line
    }

    /// The [`line`](Self::line) at fault, as Rust knows it.
    pub fn location(&self) -> &'static Location<'static> {
        self.0.line.location()
    }

    /// The text after the file and line.
    pub fn message(&self) -> &str {
        &self.0.message
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.0.line, self.0.message)
    }
}

/// The same as `Display`, since `unwrap` and a `main` that returns `Result` print this form.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.cause.as_ref().map(|cause| &**cause.0 as _)
    }
}
