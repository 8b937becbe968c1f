//! Variational inference. Write a model's joint density once, on a [`Joint`]. [`Fit`] builds a guide,
//! fits it, and gives a [`Posterior`] that says whether to trust it.
//!
//! ```
//! use stochgrad::prelude::*;
//! use stochgrad_infer::{Fit, Joint};
//!
//! fn heights(m: &Joint) -> Result<()> {
//!     let mean = m.latent("mean", Normal::new(170.0, 30.0));
//!     m.observe(Normal::new(mean, 8.0), [181.0, 165.0, 174.0, 176.0]);
//!     Ok(())
//! }
//!
//! let posterior = Fit::new(heights).run()?;
//! assert!(posterior.is_trusted() && (posterior.mean("mean")?.item()? - 173.93).abs() < 0.3);
//! println!("{posterior}");
//! # Ok::<(), Error>(())
//! ```

mod climb;
mod draws;
mod elbo;
mod fit;
mod gaussian;
mod guide;
mod joint;
mod latents;
mod lbfgs;
mod observe;
mod page;
mod posterior;
mod replay;
mod search;
mod straighten;
mod summary;
mod weights;

pub use fit::Fit;
pub use guide::{Guide, Proposal};
pub use joint::Joint;
pub use observe::{Data, Rows};
pub use posterior::Posterior;
