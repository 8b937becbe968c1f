//! `p(x | z)`: what the decoder's output means.

use std::fmt;

use serde::{Deserialize, Serialize};
use stochgrad::Dist;
use stochgrad::prelude::*;

use crate::data::{Dataset, Support};

/// A constant column would otherwise drive its scale to 0, and the bound to infinity.
const LEAST_SCALE: f64 = 0.01;

/// The distribution of each value of a row, given the decoder's output for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Likelihood {
    /// For 0 and 1, from logits. Grey pixels are binarized afresh at each use.
    Bernoulli,
    /// A density from 0 to 1, from logits.
    ContinuousBernoulli,
    /// For real numbers, from means, with a learned scale for each column.
    Normal,
    /// For counts, from log-rates.
    Poisson,
    /// Bernoulli's formula on grey values. It is no likelihood, so its "ELBO" bounds nothing.
    CrossEntropy,
    /// For tables: each column has its own, and cells may be missing.
    ByColumn,
}

impl Likelihood {
    /// The usual choice for this data, if all of its values are to have one likelihood.
    pub fn suiting(data: &Dataset) -> Self {
        let (is_image, is_colour) = (data.train().image().is_some(), data.train().is_colour());
        match data.support() {
            Support::Binary => Self::Bernoulli,
            _ if is_colour => Self::Normal,
            Support::Grey if data.spans_a_byte() => Self::Bernoulli,
            Support::UnitInterval if is_image => Self::Bernoulli,
            _ if is_image => Self::Normal,
            Support::UnitInterval => Self::ContinuousBernoulli,
            Support::Counts => Self::Poisson,
            Support::Grey | Support::Real => Self::Normal,
        }
    }

    /// What the encoder sees. Counts span orders of magnitude, so it gets `ln(1 + x)` of those.
    pub(crate) fn features<T: Float>(self, x: Var<'_, T>) -> Var<'_, T> {
        if self == Self::Poisson { x.log1p() } else { x }
    }

    /// The distribution, unless this is cross-entropy, which has none.
    pub(crate) fn dist<'t, T: Float>(
        self,
        t: &'t Tape<T>,
        output: Var<'t, T>,
    ) -> Result<Option<Dist<'t, T>>> {
        Ok(Some(match self {
            Self::Bernoulli => Bernoulli::logits(output),
            Self::ContinuousBernoulli => ContinuousBernoulli::logits(output),
            Self::Normal => {
                let columns = output.shape()?.pop().unwrap_or(1);
                let log_scale = t.param("decoder.log_scale", Tensor::<T>::zeros(&[columns])?);
                Normal::new(output, log_scale.exp() + LEAST_SCALE)
            }
            Self::Poisson => Poisson::new(output.exp()),
            Self::CrossEntropy => return Ok(None),
            Self::ByColumn => {
                let message = "a likelihood by column needs its columns; use `Vae::by_column`";
                return Err(Error::new(stochgrad::ErrorKind::Usage, message));
            }
        }))
    }

    /// `ln p(x | z)` for each value.
    pub(crate) fn log_prob<'t, T: Float>(
        self,
        t: &'t Tape<T>,
        output: Var<'t, T>,
        x: Var<'t, T>,
    ) -> Result<Var<'t, T>> {
        Ok(match self.dist(t, output)? {
            Some(dist) => dist.log_prob(x),
            // x ln σ(l) + (1 - x) ln σ(-l)
            None => {
                let x =
                    x.require("cross-entropy", "x", stochgrad::extend::Domain::Between(0.0, 1.0));
                x * output - output.softplus()
            }
        })
    }

    /// An output that gives values of about this mean.
    pub(crate) fn link(self, mean: f64) -> f64 {
        const MARGIN: f64 = 1e-3;
        match self {
            Self::Normal | Self::ByColumn => mean,
            Self::Poisson => mean.max(MARGIN).ln(),
            Self::Bernoulli | Self::ContinuousBernoulli | Self::CrossEntropy => {
                let p = mean.clamp(MARGIN, 1.0 - MARGIN);
                (p / (1.0 - p)).ln()
            }
        }
    }
}

impl fmt::Display for Likelihood {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        crate::spell(self, f)
    }
}
