//! What a model makes, as rows in the file's own terms: its units, its categories and its decimals.

use stochgrad::{Float, Tensor};

use crate::data::Rows;
use crate::error::expect;
use crate::feed::FIXED;
use crate::model::Emit;
use crate::{Columns, Model, Networks, Result};

/// The importance samples from which a row's missing cells are filled in.
const FILLING_DRAWS: usize = 200;

impl<N: Networks<T>, T: Float> Model<N, T> {
    /// As [`sample`](Self::sample). Each row is complete, and is one that the training file could hold.
    pub fn sample_rows(&self, count: usize, seed: u64) -> Result<Rows> {
        self.in_units(&self.generate(count, seed, Emit::Draws)?, Emit::Draws)
    }

    /// As [`sample_means`](Self::sample_means).
    pub fn sample_mean_rows(&self, count: usize, seed: u64) -> Result<Rows> {
        self.in_units(&self.generate(count, seed, Emit::Means)?, Emit::Means)
    }

    /// As [`decode`](Self::decode).
    pub fn decode_rows(&self, codes: &Tensor<T>) -> Result<Rows> {
        self.in_units(&self.decoded(codes)?, Emit::Means)
    }

    /// As [`reconstruct`](Self::reconstruct), with missing cells as [`fill_rows`](Self::fill_rows)
    /// gives them. The rows keep their numbers and labels.
    pub fn reconstruct_rows(&self, rows: &Rows, indices: &[usize]) -> Result<Rows> {
        let rebuilt = self.in_units(&self.rebuilt(rows, indices)?, Emit::Means)?;
        self.with_gaps_filled(rows, indices, |place, column| rebuilt.value(place, column))
    }

    /// The rows as they are, with each missing cell filled in from the others of its row.
    pub fn fill_rows(&self, rows: &Rows, indices: &[usize]) -> Result<Rows> {
        self.schema().check_rows(rows, indices)?;
        self.with_gaps_filled(rows, indices, |place, column| rows.value(indices[place], column))
    }

    fn in_units(&self, scaled: &Tensor<f64>, emit: Emit) -> Result<Rows> {
        let schema = self.schema();
        expect(scaled.shape()[0] > 0, "the number of rows", 0, "at least 1")?;
        if self.vae.columns.is_some() {
            return Ok(schema.rows(scaled.to_vec()));
        }
        let mut values = scaled.cast::<f32>().to_vec();
        schema.unscale(&mut values);
        // Cross-entropy has no draws, and gives its means.
        let confines =
            emit == Emit::Draws && self.vae.likelihood != crate::Likelihood::CrossEntropy;
        let value = |x| f64::from(if confines { schema.confine(x) } else { x });
        Ok(schema.rows(values.into_iter().map(value).collect()))
    }

    /// The rows at `indices`, with the values of `known` where they have any.
    fn with_gaps_filled(
        &self,
        rows: &Rows,
        indices: &[usize],
        known: impl Fn(usize, usize) -> f64,
    ) -> Result<Rows> {
        let (chosen, width) = (rows.select(indices)?, rows.columns());
        let value = |i: usize| match chosen.value(i / width, i % width).is_nan() {
            true => f64::NAN,
            false => known(i / width, i % width),
        };
        let mut values: Vec<_> = (0..indices.len() * width).map(value).collect();
        if let Some(columns) = &self.vae.columns {
            self.fill(columns, &chosen, &mut values)?;
        }
        Ok(chosen.with_values(values))
    }

    /// Replaces each NaN by a guess under `p(x | the row's other cells)`. Weighted draws from `q` stand
    /// for the true posterior (Mattei and Frellsen 2019).
    fn fill(&self, columns: &Columns, rows: &Rows, values: &mut [f64]) -> Result<()> {
        let (latent, width, mut t) = (self.vae.latent, rows.columns(), self.tape(0));
        let gapped: Vec<_> = (0..rows.len()).filter(|&row| rows.missing(row) > 0).collect();
        for part in gapped.chunks(self.rows_at_once().div_ceil(FILLING_DRAWS)) {
            let x = t.constant(self.batch(rows, part, FIXED)?);
            let q = latent.posterior(self.vae.encoder_output(&t, x))?;
            let z = t.sample("z", q.iid(&[FILLING_DRAWS]));
            let output = self.vae.decoder_output(&t, x, z)?;
            let log_ratio = (latent.prior(&t)?.log_prob(z) - q.log_prob(z)).sum_axis(-1);
            let weights = (columns.log_likelihood(&t, output, x)? + log_ratio).softmax(0);
            let (weights, output) = (weights.peek()?.cast::<f64>(), output.peek()?.cast::<f64>());
            let outputs = output.as_slice().chunks(columns.width());
            let draws = weights.as_slice().iter().copied().zip(outputs);
            for (place, row) in part.iter().enumerate() {
                let own: Vec<_> = draws.clone().skip(place).step_by(part.len()).collect();
                let cells = values[row * width..][..width].iter_mut().enumerate();
                cells.filter(|(_, x)| x.is_nan()).for_each(|(c, x)| *x = columns.guess(c, &own));
            }
            t.reset();
        }
        Ok(())
    }
}
