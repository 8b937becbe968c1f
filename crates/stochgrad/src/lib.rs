//! Reverse-mode automatic differentiation through randomness.
//!
//! A model is a Rust function that draws samples and declares costs on a [`Tape`]. The engine
//! estimates the gradient of the expected sum of the costs. The estimate is **unbiased, or labelled
//! biased, or an error that names the line and the fix.**
//!
//! ```
//! use stochgrad::prelude::*;
//!
//! fn model(t: &Tape) -> Result<()> {
//!     let mu = t.param("mu", 0.5);
//!     let z = t.sample("z", Normal::new(mu, 1.0)); // becomes mu + eps
//!     let b = t.sample("b", Bernoulli::logits(z)); // gets a score-function term
//!     t.cost((z - 2.0).square() + 3.0 * b);
//!     Ok(())
//! }
//!
//! let t = Tape::new(7);
//! model(&t)?;
//! let slope: f64 = t.backward()?["mu"].item()?;
//! println!("{slope}\n{}", t.explain()?);
//! # Ok::<(), Error>(())
//! ```
//!
//! The promise assumes that derivatives are integrable, that no pathwise draw crosses a pole, that no
//! parameter sits exactly on a boundary or a kink, that all noise comes from `sample`, and that peeked
//! values are only printed.
//!
//! [`prelude`] has all that a model needs, [`extend`] what a new op, distribution or estimator needs,
//! and [`inspect`] what a tape can tell about itself.

// Each folder uses only those above it.
mod graph;

mod tape;

mod ops;

mod sweep;

pub mod dist;

mod analysis;

mod lower;

pub mod nn;

pub mod estimator;

mod plan;

pub mod inspect;

pub use dist::Dist;
pub use ops::Pair;
pub use plan::{Plan, Replicates};
pub use stochgrad_tensor::{
    Error, ErrorKind, Float, IntoTensor, Line, Result, Tensor, set_threads, threads,
};
pub use sweep::{Gradients, Hessian};
pub use tape::{Axis, Controls, Handle, Operand, Params, Tape, Var, Weighting};

/// All that a model needs: `use stochgrad::prelude::*`.
pub mod prelude {
    pub use crate::dist::*;
    pub use crate::estimator::*;
    pub use crate::nn::{
        Activation, Constraint, Conv2d, ConvTranspose2d, Linear, Mlp, Optimizer, Schedule,
    };
    pub use crate::{
        Controls, Error, Float, Gradients, Params, Plan, Result, Tape, Tensor, Var, Weighting,
    };
}

/// All that a new op, distribution or estimator needs, the prelude included.
pub mod extend {
    pub use crate::graph::{Axes, Domain, Parameter, Rng, Smoothness};
    pub use crate::lower::Outcome;
    #[doc(no_inline)]
    pub use crate::prelude::*;
    pub use crate::tape::{
        Bias, Distribution, Draw, Estimator, Facts, Gate, Link, Noise, Op, Range, Site, Support,
        SupportKind,
    };
    #[doc(no_inline)]
    pub use crate::{ErrorKind, Operand};
}
