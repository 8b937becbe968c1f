//! The tape, its handles, and the three traits by which users add ops, distributions and estimators.

mod controls;
mod core;
mod distribution;
mod estimator;
mod op;
mod params;
mod push;
mod read;
mod recording;
mod table;
#[allow(clippy::module_inception)]
mod tape;
mod var;

pub use controls::Controls;
pub use distribution::{Distribution, Draw, Link, Noise, Support, SupportKind};
pub use estimator::{Bias, Estimator, Gate, Site};
pub use op::{Op, Range};
pub use params::Params;
pub use tape::Tape;
pub use var::{Axis, Operand, Var};

pub(crate) use self::core::{Core, Scope};
pub(crate) use distribution::Law;
pub(crate) use estimator::{Averaging, SharedEstimator, Stage, Users};
pub(crate) use op::{Rule, Shared};
pub(crate) use push::append;
pub(crate) use recording::{Kind, Node, Recording, SiteRecord};
pub(crate) use table::{Block, Kernels, Linearity, MOST_INPUTS, PullNumber, Table};
