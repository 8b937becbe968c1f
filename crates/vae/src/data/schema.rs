//! What a model remembers of its data: the columns and their scaling.

use serde::{Deserialize, Serialize};

use super::Rows;
use super::layout::Layout;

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
}

/// A [`Scaling`] with its numbers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Transform {
    None,
    Pixels,
    Standard { mean: Vec<f32>, deviation: Vec<f32> },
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

    /// Undoes the scaling of consecutive rows, in place, to give the file's units.
    pub fn unscale(&self, rows: &mut [f32]) {
        match &self.scaling {
            Transform::None => {}
            Transform::Pixels => rows.iter_mut().for_each(|x| *x *= 255.0),
            Transform::Standard { mean, deviation } => {
                for (x, (mean, deviation)) in
                    rows.iter_mut().zip(mean.iter().zip(deviation).cycle())
                {
                    *x = *x * deviation + mean;
                }
            }
        }
    }

    pub(super) fn layout(&self) -> &Layout {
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
