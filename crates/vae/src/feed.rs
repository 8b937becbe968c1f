//! From a file's values to a likelihood's.

use serde::{Deserialize, Serialize};
use stochgrad::{Float, Tensor};

use crate::data::{Dataset, Rows, Scaling, Schema, Support};
use crate::{Error, Likelihood, Model, Networks, Result};

/// A seed and an epoch, which fix the bits that binarize each row, or hide some of its cells.
pub(crate) type Bits = (u64, u64);

/// The bits of every evaluation, so that all epochs and all runs are scored on the same images.
pub(crate) const FIXED: Bits = (0, u64::MAX - 1);

/// A standardised value this large is a stray. A column that is nearly constant reaches tens.
const FAR: f32 = 100.0;

/// The column that sets a row apart from all that a model was trained on.
#[derive(Clone, Copy)]
pub(crate) enum Stray {
    Impossible(usize),
    Far(usize),
}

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
            Likelihood::ByColumn => (Support::Real, Scaling::None),
            Likelihood::Poisson => (Support::Counts, Scaling::None),
            _ if data.spans_a_byte() => (Support::Grey, Scaling::Pixels),
            _ if is_image && !is_small => (Support::Real, Scaling::Range),
            Likelihood::Normal if is_image => (Support::Real, Scaling::None),
            Likelihood::Normal => (Support::Real, Scaling::Standard),
            Likelihood::Bernoulli if !is_image => (Support::Binary, Scaling::None),
            _ => (Support::UnitInterval, Scaling::None),
        };
        if likelihood != Likelihood::ByColumn {
            data.check(support)?;
        }
        let binarizes = likelihood == Likelihood::Bernoulli && is_image;
        Ok(Self { schema: Schema::fit(data.train(), scaling), support, binarizes })
    }

    /// Refuses images that would pass for grey pixels, and be scaled to black.
    pub fn check_brightness(&self, rows: &Rows) -> Result<()> {
        if self.support == Support::Grey
            && rows.check(Support::Binary).is_ok()
            && rows.range().1 == 1.0
        {
            let problem =
                "its pixels are 0 and 1, but the model's run from 0 to 255; multiply them by 255";
            return Err(Error::data(rows.path(), problem));
        }
        Ok(())
    }
}

impl<N: Networks<T>, T: Float> Model<N, T> {
    /// The rows that are unlike all of the training data: each one's index, and its cell in words. The
    /// cell holds a value that the likelihood cannot give, or lies dozens of deviations from the others.
    ///
    /// Such test rows are left out of an [`Epoch`](crate::Epoch)'s figures, which they would swamp.
    pub fn strays(&self, rows: &Rows) -> Vec<(usize, String)> {
        let describe = |row| {
            let (column, why) = match self.stray(rows, row)? {
                Stray::Impossible(column) => (column, "a value that the model cannot give"),
                Stray::Far(column) => (column, "far from the training values"),
            };
            Some((
                row,
                format!("{}: {} is {why}", rows.place(row, column), rows.shown(row, column)),
            ))
        };
        (0..rows.len()).filter_map(describe).collect()
    }

    pub(crate) fn stray(&self, rows: &Rows, row: usize) -> Option<Stray> {
        if let Some(columns) = &self.vae.columns {
            return columns.stray(rows, row);
        } else if let Some(column) = self.column_outside(rows, row) {
            return Some(Stray::Impossible(column));
        } else if self.vae.likelihood != Likelihood::Normal {
            return None;
        }
        let mut scaled = vec![0.0; rows.columns()];
        self.schema().fill(rows, &[row], &mut scaled).ok()?;
        scaled.iter().position(|x| x.abs() > FAR).map(Stray::Far)
    }

    /// For a model with one likelihood, the row's first column that it cannot give.
    pub(crate) fn column_outside(&self, rows: &Rows, row: usize) -> Option<usize> {
        let outside = rows.column_outside(row, self.feed.support);
        let Some([low, high]) = self.clipped_range() else { return outside };
        let near = f64::from(2.0 * low - high)..=f64::from(2.0 * high - low);
        (0..rows.columns()).find(|&column| !near.contains(&rows.value(row, column)))
    }

    /// The training images' range, if the likelihood ends with it. A new image may pass it a little.
    fn clipped_range(&self) -> Option<[f32; 2]> {
        let clips = self.vae.likelihood != Likelihood::Normal && self.feed.support == Support::Real;
        self.schema().range().filter(|_| clips)
    }

    /// Refuses rows that the model cannot take.
    pub(crate) fn check(&self, rows: &Rows) -> Result<()> {
        if self.vae.columns.is_some() {
            return Ok(());
        }
        self.feed.check_brightness(rows)?;
        rows.check(self.feed.support)
    }

    /// The rows at `indices`, as [`Vae::loss`](crate::Vae::loss) takes them.
    pub(crate) fn batch(&self, rows: &Rows, indices: &[usize], bits: Bits) -> Result<Tensor<T>> {
        let schema = self.schema();
        if let Some(columns) = &self.vae.columns {
            schema.check_rows(rows, indices)?;
            return Ok(columns.batch(rows, indices, bits)?);
        }
        let mut batch = Tensor::<f32>::zeros(&[indices.len(), schema.columns()])?;
        let out = batch.as_mut_slice();
        match self.feed.binarizes {
            true => schema.fill_binarized(rows, indices, bits.0, bits.1, out)?,
            false => schema.fill(rows, indices, out)?,
        }
        if self.clipped_range().is_some() {
            out.iter_mut().for_each(|x| *x = x.clamp(0.0, 1.0));
        }
        Ok(batch.cast())
    }

    /// How many values the decoder gives for a row.
    pub(crate) fn width(&self) -> usize {
        self.vae.columns.as_ref().map_or(self.schema().columns(), crate::Columns::width)
    }

    /// How many rows to put through the networks at once, to keep memory bounded.
    pub(crate) fn rows_at_once(&self) -> usize {
        ((1 << 19) / self.width()).clamp(1, 500)
    }
}
