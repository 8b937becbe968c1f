//! Layers, constrained parameters and optimisers.
//!
//! A layer holds no weights. It declares named parameters on the tape, and an [`Optimizer`] keeps
//! what it learns in that tape's [`params`](crate::Tape::params). So one tape serves a whole fit:
//!
//! ```
//! use stochgrad::prelude::*;
//!
//! let net = Mlp::new("net", &[1, 16, 1], Activation::Tanh);
//! let model = |t: &Tape| {
//!     let x = t.sample("x", Normal::new(0.0, 1.0).iid(&[32, 1]));
//!     t.cost((net.forward(x) - x.sin()).square().mean());
//!     Ok(())
//! };
//!
//! let (mut t, mut adam) = (Tape::new(0), Optimizer::adam(0.02));
//! for _ in 0..500 {
//!     adam.step(&mut t, model)?;
//! }
//! let y = net.forward(t.constant([1.0])).peek()?.item()?;
//! assert!((y - 1f64.sin()).abs() < 0.1);
//! # Ok::<(), Error>(())
//! ```

mod constraint;
mod conv;
mod layers;
mod norm;
mod optimizer;
mod schedule;

pub use constraint::Constraint;
pub use conv::{Conv2d, ConvTranspose2d};
pub use layers::{Activation, Linear, Mlp};
pub use optimizer::{Optimizer, OptimizerState};
pub use schedule::Schedule;
