//! Why a gradient was refused, for programs that must tell the cases apart.

use std::error::Error as _;
use std::fmt;

use stochgrad_tensor::{Error, ErrorKind};

use super::Line;

/// The cause of an error that refuses a gradient. The error's message has the line and the fix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Refusal {
    /// A gradient, a re-run or a baseline would have to follow a number into Rust code.
    Read,
    /// A path from a draw meets a jump, or ends where the estimator needs all of it.
    Jump,
    /// A jump, or the edge of a scored support, moves with a parameter.
    MovingJump,
    /// A parameter enters an op that declares no smoothness.
    BlackBox,
    /// A `stop_gradient` follows a draw whose estimator is left to `Auto`.
    Cut,
    /// A site, an estimator or a surrogate does not serve the order of derivative that was asked for.
    Order,
    /// A baseline depends on its own draw, or a cost on the network of a baseline.
    Baseline,
    /// DReG or VIMCO cannot serve the bound.
    Weighting,
    /// `grad` crosses a draw that is not decided, or a nonlinear function of a surrogate.
    Grad,
    /// A plan would freeze something that changes. The eager tape can run the model.
    Plan,
}

impl Refusal {
    /// The refusal that `error` reports, if it is one.
    pub fn of(error: &Error) -> Option<Self> {
        error.source()?.downcast_ref().copied()
    }

    #[cold]
    pub(crate) fn error(self, line: Line, message: impl Into<String>) -> Error {
        let kind = if self == Self::Plan { ErrorKind::Unsupported } else { ErrorKind::Bias };
        Error::new(kind, message).on_line(line).caused_by(self)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a refusal of kind {self:?}")
    }
}

impl std::error::Error for Refusal {}
