//! What a model remembers of its data: the columns and their scaling.

use serde::{Deserialize, Serialize};

use super::Rows;
use super::layout::Layout;
use super::rows::{Origin, Values};

/// How a file's values become a model's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scaling {
    /// `x`, unchanged.
    None,
    /// `x / 255`.
    Pixels,
    /// `(x − mean) / deviation`, by column, over the training rows. A constant column is only
    /// centred.
    Standard,
    /// `(x − low) / (high − low)`, from the least and the greatest of all the training values.
    Range,
}

/// A [`Scaling`] with its numbers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Transform {
    None,
    Pixels,
    Standard { mean: Vec<f32>, deviation: Vec<f32> },
    Range { low: f32, high: f32, is_whole: bool },
}

/// The columns, image shape and scaling of a model's data.
///
/// Store it with the model, through serde; a damaged one fails to deserialise.
/// [`Reader::matching`](super::Reader::matching) then reads other files into the same columns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
pub struct Schema {
    layout: Layout,
    pub(super) scaling: Transform,
}

#[derive(Deserialize)]
struct Unchecked {
    layout: Layout,
    scaling: Transform,
}

impl TryFrom<Unchecked> for Schema {
    type Error = String;

    fn try_from(Unchecked { layout, scaling }: Unchecked) -> Result<Self, String> {
        layout.validate().map_err(|problem| format!("the data schema is damaged: {problem}"))?;
        if let Transform::Standard { mean, deviation } = &scaling
            && !([mean.len(), deviation.len()] == [layout.columns; 2]
                && mean.iter().chain(deviation).all(|x| x.is_finite())
                && deviation.iter().all(|&x| x > 0.0))
        {
            return Err(
                "the data schema lacks a mean and positive deviation for each column".into()
            );
        }
        if matches!(scaling, Transform::Range { low, high, .. } if low >= high) {
            return Err("the data schema's range is empty".into());
        }
        Ok(Self { layout, scaling })
    }
}

impl Schema {
    /// The schema of these training rows.
    pub fn fit(train: &Rows, scaling: Scaling) -> Self {
        let scaling = match scaling {
            Scaling::None => Transform::None,
            Scaling::Pixels => Transform::Pixels,
            Scaling::Standard => standardise(train),
            Scaling::Range => {
                let (low, high) = train.range();
                let cells = 0..train.len() * train.columns();
                let is_whole = cells.into_iter().all(|i| train.values.get(i).fract() == 0.0);
                let high = if low < high { high } else { low + low.abs().max(1.0) };
                Transform::Range { low, high, is_whole }
            }
        };
        Self { layout: train.layout.clone(), scaling }
    }

    /// The number of values in a row.
    pub fn columns(&self) -> usize {
        self.layout.columns
    }

    /// The columns' names, if the training file had a header.
    pub fn names(&self) -> Option<&[String]> {
        self.layout.names.as_deref()
    }

    /// Height and width, if the rows are images.
    pub fn image(&self) -> Option<[usize; 2]> {
        self.layout.image
    }

    /// The axes of a row: `[columns]`, `[height, width]`, or those and 3 colours, first or last.
    pub fn shape(&self) -> Vec<usize> {
        self.layout.shape()
    }

    /// Where each column stands in the training file, from 0.
    pub fn positions(&self) -> Vec<usize> {
        self.layout.positions().collect()
    }

    /// The name of the training file's column of labels.
    pub fn label(&self) -> Option<&str> {
        self.layout.label.as_ref().map(|(_, name)| name.as_str())
    }

    /// The values that are scaled to 0 and 1, under [`Scaling::Pixels`] and [`Scaling::Range`].
    pub fn range(&self) -> Option<[f32; 2]> {
        match self.scaling {
            Transform::Pixels => Some([0.0, 255.0]),
            Transform::Range { low, high, .. } => Some([low, high]),
            _ => None,
        }
    }

    /// Undoes the scaling of consecutive rows, in place, to give the file's units.
    pub fn unscale(&self, rows: &mut [f32]) {
        match &self.scaling {
            Transform::None => {}
            Transform::Pixels => rows.iter_mut().for_each(|x| *x *= 255.0),
            Transform::Range { low, high, .. } => {
                rows.iter_mut().for_each(|x| *x = low + *x * (high - low))
            }
            Transform::Standard { mean, deviation } => {
                for (x, (mean, deviation)) in
                    rows.iter_mut().zip(mean.iter().zip(deviation).cycle())
                {
                    *x = *x * deviation + mean;
                }
            }
        }
    }

    /// Moves a draw, in the file's units, to the nearest value that such a file could hold.
    pub(crate) fn confine(&self, x: f32) -> f32 {
        match self.scaling {
            Transform::Pixels => x.clamp(0.0, 255.0).round(),
            Transform::Range { low, high, is_whole: true } => x.clamp(low, high).round(),
            Transform::Range { low, high, .. } => x.clamp(low, high),
            _ => x,
        }
    }

    /// Rows that a model made, from their values in the file's units.
    pub(crate) fn rows(&self, values: Vec<f64>) -> Rows {
        let origin = Origin::counting("the model's rows".as_ref(), values.len() / self.columns());
        Rows::new(origin, self.layout.clone(), Values::Doubles(values), None)
    }

    pub(crate) fn layout(&self) -> &Layout {
        &self.layout
    }
}

/// Two passes in f64, because `E[x²] − E[x]²` cancels when a column sits far from 0.
fn standardise(rows: &Rows) -> Transform {
    let width = rows.columns();
    let average = |term: &dyn Fn(usize, f64) -> f64| {
        let mut sums = vec![0.0; width];
        for row in 0..rows.len() {
            for (c, sum) in sums.iter_mut().enumerate() {
                *sum += term(c, rows.values.get(row * width + c).into());
            }
        }
        sums.into_iter().map(|sum| sum / rows.len() as f64).collect::<Vec<_>>()
    };
    let mean = average(&|_, x| x);
    let variance = average(&|c, x| (x - mean[c]).powi(2));
    let deviation = variance.iter().map(|v| v.sqrt() as f32);
    Transform::Standard {
        mean: mean.iter().map(|&m| m as f32).collect(),
        deviation: deviation.map(|d| if d > 0.0 { d } else { 1.0 }).collect(),
    }
}
