//! What the test binaries share.

mod close;
mod plans;

pub use close::*;
pub use plans::*;
