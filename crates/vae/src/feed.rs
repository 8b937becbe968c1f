//! From a file's values to a likelihood's.

use serde::{Deserialize, Serialize};
use stochgrad::{Float, Tensor};

use crate::data::{Dataset, Rows, Scaling, Schema, Support};
use crate::{Error, Likelihood, Result};

/// A seed and an epoch, which fix the bits that binarize each row.
pub(crate) type Bits = (u64, u64);

/// The bits of every evaluation, so that all epochs and all runs are scored on the same images.
pub(crate) const FIXED: Bits = (0, u64::MAX - 1);

/// What a model accepts, and what it does to it first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Feed {
    pub schema: Schema,
    pub support: Support,
    pub binarizes: bool,
}

impl Feed {
    /// Refuses data that the likelihood cannot give.
    pub fn fit(data: &Dataset, likelihood: Likelihood) -> Result<Self> {
        let (found, is_image) = (data.support(), data.train().image().is_some());
        let is_small = matches!(found, Support::Binary | Support::UnitInterval);
        let (support, scaling) = match likelihood {
            Likelihood::Poisson => (Support::Counts, Scaling::None),
            Likelihood::Normal if found == Support::Grey => (Support::Grey, Scaling::Pixels),
            Likelihood::Normal if is_image && is_small => (Support::Real, Scaling::None),
            Likelihood::Normal => (Support::Real, Scaling::Standard),
            _ if is_image && !is_small => (Support::Grey, Scaling::Pixels),
            Likelihood::Bernoulli if !is_image => (Support::Binary, Scaling::None),
            _ => (Support::UnitInterval, Scaling::None),
        };
        data.check(support)?;
        let binarizes = likelihood == Likelihood::Bernoulli && is_image;
        Ok(Self { schema: Schema::fit(data.train(), scaling), support, binarizes })
    }

    /// Refuses rows that the model cannot take.
    pub fn check(&self, rows: &Rows) -> Result<()> {
        // These would pass for grey pixels, and be scaled to black.
        if self.support == Support::Grey
            && rows.check(Support::Binary).is_ok()
            && rows.greatest() == 1.0
        {
            let problem =
                "its pixels are 0 and 1, but the model's run from 0 to 255; multiply them by 255";
            return Err(Error::data(rows.path(), problem));
        }
        rows.check(self.support)
    }

    /// The rows at `indices`, as `[rows, columns]`.
    pub fn batch<T: Float>(&self, rows: &Rows, indices: &[usize], bits: Bits) -> Result<Tensor<T>> {
        let mut batch = Tensor::<f32>::zeros(&[indices.len(), self.schema.columns()])?;
        let out = batch.as_mut_slice();
        match self.binarizes {
            true => self.schema.fill_binarized(rows, indices, bits.0, bits.1, out)?,
            false => self.schema.fill(rows, indices, out)?,
        }
        Ok(batch.cast())
    }

    /// How many rows to put through the networks at once, to keep memory bounded.
    pub fn rows_at_once(&self) -> usize {
        ((1 << 19) / self.schema.columns()).clamp(1, 500)
    }
}
