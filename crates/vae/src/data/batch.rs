//! From row indices to a batch of scaled values.

use super::rows::Values;
use super::schema::Transform;
use super::{Rows, Schema, noise};
use crate::{Error, Result};

impl Schema {
    /// Writes the scaled rows at `indices` into `out`, which holds `indices.len() × columns` values.
    pub fn fill(&self, rows: &Rows, indices: &[usize], out: &mut [f32]) -> Result<()> {
        self.check_batch(rows, indices, out)?;
        for (&row, out) in indices.iter().zip(out.chunks_exact_mut(self.columns())) {
            self.scale_row(rows, row, out);
        }
        Ok(())
    }

    /// As [`fill`](Self::fill), but each scaled value `p` becomes 1 with probability `p` (to within
    /// 2⁻¹⁶), and otherwise 0.
    ///
    /// A row's bits depend only on `seed`, `epoch` and its index: they are fresh each epoch, and the
    /// same however the rows are batched. Hold `epoch` fixed for a fixed test set.
    pub fn fill_binarized(
        &self,
        rows: &Rows,
        indices: &[usize],
        seed: u64,
        epoch: u64,
        out: &mut [f32],
    ) -> Result<()> {
        self.check_batch(rows, indices, out)?;
        let width = self.columns();
        let mut uniform = vec![[0; 4]; width.div_ceil(4)];
        for (&row, out) in indices.iter().zip(out.chunks_exact_mut(width)) {
            noise::fill_uniform(noise::row_key(seed, epoch, row), &mut uniform);
            let uniform = uniform.as_flattened();
            if let (Values::Bytes(all), Transform::Pixels) = (&rows.values, &self.scaling) {
                // u / 2¹⁶ < pixel / 255, in 16-bit lanes and with no division.
                for ((x, &pixel), &u) in out.iter_mut().zip(&all[row * width..]).zip(uniform) {
                    let level = ((u32::from(u) * 255) >> 16) as i16;
                    *x = if level < i16::from(pixel) { 1.0 } else { 0.0 };
                }
            } else {
                self.scale_row(rows, row, out);
                for (x, &u) in out.iter_mut().zip(uniform) {
                    *x = if f32::from(u) < *x * 65536.0 { 1.0 } else { 0.0 };
                }
            }
        }
        Ok(())
    }

    fn scale_row(&self, rows: &Rows, row: usize, out: &mut [f32]) {
        let cells = row * out.len()..(row + 1) * out.len();
        match &rows.values {
            Values::Bytes(all) => out.iter_mut().zip(&all[cells]).for_each(|(x, &v)| *x = v.into()),
            Values::Floats(all) => out.copy_from_slice(&all[cells]),
            Values::Doubles(all) => {
                out.iter_mut().zip(&all[cells]).for_each(|(x, &v)| *x = v as f32)
            }
        }
        match &self.scaling {
            Transform::None => {}
            Transform::Pixels => out.iter_mut().for_each(|x| *x /= 255.0),
            Transform::Range { low, high, .. } => {
                out.iter_mut().for_each(|x| *x = (*x - low) / (high - low))
            }
            Transform::Standard { mean, deviation } => {
                for ((x, mean), deviation) in out.iter_mut().zip(mean).zip(deviation) {
                    *x = (*x - mean) / deviation;
                }
            }
        }
    }

    fn check_batch(&self, rows: &Rows, indices: &[usize], out: &[f32]) -> Result<()> {
        self.check_rows(rows, indices)?;
        let (count, width) = (indices.len(), self.columns());
        if count.checked_mul(width) == Some(out.len()) {
            return Ok(());
        }
        let held = out.len();
        Err(Error::Argument(format!("the batch holds {held} values; expected {count} × {width}")))
    }

    /// Refuses rows with other columns, and indices past their end.
    pub(crate) fn check_rows(&self, rows: &Rows, indices: &[usize]) -> Result<()> {
        let (layout, width) = (self.layout(), self.columns());
        let problem = if rows.columns() != width {
            format!("the rows have {} columns, but the schema has {width}", rows.columns())
        } else if !layout.agrees_in_names(&rows.layout)
            || !layout.agrees_in_categories(&rows.layout)
        {
            "the rows' columns are not the schema's; read them with `Reader::matching`".into()
        } else if let Some(row) = indices.iter().find(|&&row| row >= rows.len()) {
            format!("row index {row} is past the end of {} rows", rows.len())
        } else {
            return Ok(());
        };
        Err(Error::Argument(problem))
    }
}
