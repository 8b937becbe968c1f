//! The tape, its handles, and the three traits by which users add ops, distributions and estimators.

mod controls;
mod core;
mod distribution;
mod estimator;
mod facts;
mod handle;
mod model;
mod op;
mod params;
mod pointwise;
mod push;
mod read;
mod recording;
mod site;
#[allow(clippy::module_inception)]
mod tape;
mod var;

pub use controls::Controls;
pub use distribution::{Distribution, Draw, Link, Noise, Support, SupportKind};
pub use estimator::{Auto, Bias, Estimator, Gate, Site};
pub use facts::{Facts, Range, Weighting};
pub use handle::Handle;
pub use op::Op;
pub use params::Params;
pub use tape::Tape;
pub use var::{Axis, Operand, Var};

pub(crate) use self::core::{Author, Core, Scope};
pub(crate) use distribution::{Family, PathOrder, Transforms};
pub(crate) use estimator::{Averaging, Chosen, Stage, Users};
pub(crate) use facts::{
    Fan, Inverse, Invert, Known, Linearity, Margins, MatrixRole, Part, Pole, Trend, Undo,
};
pub(crate) use model::{Cost, GivenBaseline, Inner, SiteRecord};
pub(crate) use op::Rule;
pub(crate) use pointwise::{Kernel, Kernels, MOST_INPUTS, PointwiseOp, Scalars};
pub(crate) use recording::Recording;
pub(crate) use site::{ScalarForm, ScalarRequest};
