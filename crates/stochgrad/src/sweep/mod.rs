//! The reverse pass. It prunes, undoes broadcasting and accumulates, so that no op has to.
//!
//! It comes in two forms over the same [`Routes`]: on numbers, for a gradient that is final, and
//! recorded on the tape, for one that is differentiated, used again, or made into a plan.

mod gradients;
mod numeric;
mod recorded;
mod routes;

pub use gradients::{Gradients, Hessian, Label, LabelKind};

pub(crate) use numeric::{Adjoints, Keep};
pub(crate) use recorded::{Purpose, grad, record};
pub(crate) use routes::Routes;
