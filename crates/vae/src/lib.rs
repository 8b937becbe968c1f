//! Variational autoencoders for images and tables, on the public API of [`stochgrad`].
//!
//! A [`Vae`] is the mathematics: two [`Networks`], a [`Latent`] code and a [`Likelihood`]. A [`Model`]
//! adds weights and the scaling of its data, and a [`Trainer`] fits one by an [`Objective`].
//!
//! ```
//! use stochgrad::prelude::*;
//! use vae::data::Dataset;
//! use vae::{Latent, Likelihood, Model, Networks, Objective, Trainer, Training, Vae};
//!
//! struct Affine;
//!
//! impl<T: Float> Networks<T> for Affine {
//!     fn encode<'t>(&self, _: &'t Tape<T>, x: Var<'t, T>) -> Var<'t, T> {
//!         Linear::new("encoder", 784, 2 * 8).forward(x) // locations, then log-scales
//!     }
//!
//!     fn decode<'t>(&self, _: &'t Tape<T>, z: Var<'t, T>) -> Var<'t, T> {
//!         Linear::new("decoder", 8, 784).forward(z)
//!     }
//! }
//!
//! let data = Dataset::fashion_mnist()?;
//! let vae = Vae::new(Affine, Latent::Normal(8), Likelihood::Bernoulli);
//! let model = Model::<_, f32>::new(vae, &data, 0)?;
//! let mut trainer = Trainer::new(model, Objective::default(), Training::default())?;
//! let (first, second) = (trainer.epoch(&data)?, trainer.epoch(&data)?);
//! assert!(second.test_elbo > first.test_elbo);
//! # Ok::<(), vae::Error>(())
//! ```

mod checkpoint;
mod columns;
mod convolutions;
pub mod data;
mod error;
mod estimator;
mod evaluation;
mod feed;
mod latent;
mod likelihood;
pub mod linear;
mod model;
mod networks;
mod objective;
mod records;
mod stepper;
mod tensor_file;
mod trainer;
mod training;

pub use columns::Columns;
pub use convolutions::Convolutions;
pub use error::{Error, Result};
pub use estimator::Estimator;
pub use evaluation::{Evaluation, RowScore};
pub use latent::Latent;
pub use likelihood::Likelihood;
pub use model::Model;
pub use networks::{Activation, Networks, Perceptrons};
pub use objective::{Objective, Vae};
pub use trainer::{Epoch, Trainer};
pub use training::Training;

/// Writes a choice as the command line spells it.
fn spell(choice: &impl clap::ValueEnum, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
    choice.to_possible_value().map_or(Ok(()), |value| f.pad(value.get_name()))
}
