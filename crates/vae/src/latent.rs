//! The code `z`: its prior, and the family of its posterior.

use std::fmt;

use serde::{Deserialize, Serialize};
use stochgrad::Dist;
use stochgrad::prelude::*;

/// A code of independent units.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Latent {
    /// This many real units, under `N(0, 1)`. The encoder gives the locations, then the log-scales.
    Normal(usize),
    /// This many bits, under a fair coin. The encoder gives the logits.
    Bernoulli(usize),
    /// This many one-hot units of this many classes, under a uniform prior. The encoder gives the
    /// logits, unit by unit.
    Categorical(usize, usize),
}

impl Latent {
    /// The number of units.
    pub fn units(self) -> usize {
        let (Self::Normal(units) | Self::Bernoulli(units) | Self::Categorical(units, _)) = self;
        units
    }

    /// How many numbers the decoder takes.
    pub fn code_width(self) -> usize {
        match self {
            Self::Categorical(units, classes) => units.saturating_mul(classes),
            _ => self.units(),
        }
    }

    /// How many numbers the encoder gives.
    pub fn encoder_width(self) -> usize {
        match self {
            Self::Normal(units) => units.saturating_mul(2),
            _ => self.code_width(),
        }
    }

    /// The prior of one unit.
    pub(crate) fn prior<T: Float>(self, t: &Tape<T>) -> Result<Dist<'_, T>> {
        Ok(match self {
            Self::Normal(_) => Normal::new(0.0, 1.0),
            Self::Bernoulli(_) => Bernoulli::logits(0.0),
            Self::Categorical(_, classes) => {
                OneHotCategorical::logits(t.constant(Tensor::<T>::zeros(&[classes])?))
            }
        })
    }

    /// The number of rows in the encoder's output, if it has the right width.
    fn expect_width<T: Float>(self, output: Var<'_, T>) -> Result<usize> {
        let shape = output.shape()?;
        if shape.len() != 2 || shape[1] != self.encoder_width() {
            let width = self.encoder_width();
            let message =
                format!("the encoder gave {shape:?}; expected [rows, {width}] for {self}");
            return Err(Error::new(stochgrad::ErrorKind::Shape, message));
        }
        Ok(shape[0])
    }

    /// `q(z | x)`, with batch shape `[rows, units]`, from the encoder's output.
    pub(crate) fn posterior<T: Float>(self, output: Var<'_, T>) -> Result<Dist<'_, T>> {
        let rows = self.expect_width(output)?;
        Ok(match self {
            Self::Normal(units) => {
                Normal::new(output.slice(1, ..units), output.slice(1, units..).exp())
            }
            Self::Bernoulli(_) => Bernoulli::logits(output),
            Self::Categorical(units, classes) => {
                OneHotCategorical::logits(output.reshape(&[rows, units, classes]))
            }
        })
    }

    /// The mean of `q(z | x)`. A Normal's needs no scale, which may overflow at an outlier.
    pub(crate) fn mean<'t, T: Float>(
        self,
        t: &'t Tape<T>,
        output: Var<'t, T>,
    ) -> Result<Var<'t, T>> {
        self.expect_width(output)?;
        Ok(match self {
            Self::Normal(units) => output.slice(1, ..units),
            _ => t.mean(self.posterior(output)?),
        })
    }

    /// A draw as the decoder takes it: one-hot units lie side by side.
    pub(crate) fn code<T: Float>(self, z: Var<'_, T>) -> Result<Var<'_, T>> {
        let Self::Categorical(..) = self else { return Ok(z) };
        let shape = z.shape()?;
        Ok(z.reshape(&[&shape[..shape.len() - 2], &[self.code_width()]].concat()))
    }
}

impl fmt::Display for Latent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Normal(units) => write!(f, "{units} Normal latents"),
            Self::Bernoulli(units) => write!(f, "{units} Bernoulli latents"),
            Self::Categorical(units, classes) => {
                write!(f, "{units} Categorical latents of {classes} classes")
            }
        }
    }
}
