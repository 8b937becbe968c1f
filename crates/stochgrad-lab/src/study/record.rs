//! What a study has measured, as plain data. These types are also the saved format.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use stochgrad::Params;

use super::Measurement;
use super::json::{Reals, real};
use super::moments::{Moments, Timing};
use super::split::Split;
use crate::Diagram;

/// By parameter, something for each of its elements.
pub(super) type ByEntry<T> = BTreeMap<String, Vec<T>>;

/// Cuts a flat list into the parameters that it runs over.
pub(super) fn by_entry<T>(params: &Params, flat: impl IntoIterator<Item = T>) -> ByEntry<T> {
    let mut flat = flat.into_iter();
    params
        .iter()
        .map(|(name, value)| (name.to_owned(), flat.by_ref().take(value.len()).collect()))
        .collect()
}

/// The result of a [`Study`](crate::Study). It prints as a table.
#[derive(Clone, Debug)]
pub struct Comparison {
    pub(super) seed: u64,
    /// In order, with gaps between them.
    pub(super) ranges: Vec<Range<u64>>,
    pub(super) sweep: Option<String>,
    /// At least one, and all with equally many rows.
    pub(super) points: Vec<Point>,
}

/// One value of a sweep, or the whole of a study that sweeps nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Point {
    pub x: Option<f64>,
    pub params: BTreeMap<String, Param>,
    /// The mean cost of the first few replicates, by which a changed model is told apart.
    #[serde(with = "real")]
    pub fingerprint: f64,
    pub reference: Reference,
    pub rows: Vec<Row>,
    /// With the label of its variant.
    #[serde(skip)]
    pub diagram: Option<(String, Diagram)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Param {
    pub shape: Vec<usize>,
    pub value: Reals,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Reference {
    /// How it was found, or why it was not.
    pub method: String,
    pub gradient: ByEntry<Measurement>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Row {
    pub label: String,
    #[serde(flatten)]
    pub outcome: Outcome,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Outcome {
    Refused(String),
    Measured(Box<Measured>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Measured {
    /// The engine's reasons to call it biased.
    pub biased: Vec<String>,
    /// The sites of replicate 0.
    pub sites: Vec<Site>,
    /// A parameter that is absent got no gradient.
    pub moments: ByEntry<Moments>,
    pub exact: Exactness,
    pub timing: Timing,
    pub split: Split,
    /// By entry, the estimates of the first replicates.
    pub draws: BTreeMap<String, Reals>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Exactness {
    Known(ByEntry<ExactMoments>),
    /// Why not, unless the study asked for sampling.
    Unknown(Option<String>),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct ExactMoments {
    #[serde(with = "real")]
    pub mean: f64,
    #[serde(with = "real")]
    pub variance: f64,
}

/// The sites that differ only in the digits of their names.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Site {
    pub name: String,
    pub count: usize,
    pub distribution: String,
    pub estimator: String,
    pub reason: String,
}

impl Comparison {
    /// How many replicates each variant ran.
    pub fn replicates(&self) -> u64 {
        self.ranges.iter().map(|range| range.end - range.start).sum()
    }

    /// The label of each variant that the engine refused, with its reason.
    pub fn refusals(&self) -> impl Iterator<Item = (&str, &str)> {
        self.points.iter().flat_map(|point| &point.rows).filter_map(|row| match &row.outcome {
            Outcome::Refused(reason) => Some((&*row.label, &**reason)),
            Outcome::Measured(_) => None,
        })
    }
}

impl Point {
    /// A report has the histograms of a sweep's first point alone.
    pub fn forget_draws(&mut self) {
        for row in &mut self.rows {
            if let Outcome::Measured(measured) = &mut row.outcome {
                measured.draws.clear();
            }
        }
    }

    /// The name of each parameter's every element.
    pub fn entries(&self) -> impl Iterator<Item = (&str, usize)> {
        let params = self.params.iter();
        params.flat_map(|(name, param)| (0..param.value.0.len()).map(move |i| (&**name, i)))
    }
}

impl Row {
    pub fn measured(&self) -> Option<&Measured> {
        match &self.outcome {
            Outcome::Measured(measured) => Some(measured),
            Outcome::Refused(_) => None,
        }
    }

    pub fn is_biased(&self) -> bool {
        self.measured().is_some_and(|measured| !measured.biased.is_empty())
    }

    /// The label as every output shows it.
    pub fn title(&self) -> String {
        format!("{}{}", self.label, if self.is_biased() { " (biased)" } else { "" })
    }
}

/// `w[1, 0]` for an element of a tensor, and `w` for a scalar.
pub(super) fn entry_name(name: &str, shape: &[usize], mut index: usize) -> String {
    let mut places = vec![String::new(); shape.len()];
    for (place, length) in places.iter_mut().zip(shape).rev() {
        (*place, index) = ((index % length).to_string(), index / length);
    }
    if shape.is_empty() { name.to_owned() } else { format!("{name}[{}]", places.join(", ")) }
}
