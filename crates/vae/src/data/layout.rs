//! Which of a file's columns a row keeps, and what they are called.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::cell::quoted;
use super::{Parsed, limits};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    pub columns: usize,
    /// Of the kept columns, if the file has a header.
    pub names: Option<Vec<String>>,
    /// The file's other columns, by position from 0, ascending.
    pub left_out: Vec<usize>,
    /// Height and width.
    pub image: Option<[usize; 2]>,
    #[serde(default)]
    pub colour: Option<Colour>,
    /// Whether the images are PNGs of 16 bits a value.
    #[serde(default)]
    pub is_deep: bool,
    /// The position and name of the column of labels, if the file has a header.
    #[serde(default)]
    pub label: Option<(usize, String)>,
    /// For each kept column of text, the names that its values 0, 1, 2 and so on stand for.
    #[serde(default)]
    pub categories: BTreeMap<usize, Vec<String>>,
    /// The kept columns whose numbers have a currency or a percent sign.
    #[serde(default)]
    pub signed: BTreeSet<usize>,
}

/// Where an image's red, green and blue lie among its axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Colour {
    First,
    Last,
}

impl Layout {
    /// The axes of one row.
    pub fn shape(&self) -> Vec<usize> {
        match (self.image, self.colour) {
            (None, _) => vec![self.columns],
            (Some([h, w]), None) => vec![h, w],
            (Some([h, w]), Some(Colour::First)) => vec![3, h, w],
            (Some([h, w]), Some(Colour::Last)) => vec![h, w, 3],
        }
    }

    pub fn shape_fits(&self) -> bool {
        self.shape().into_iter().try_fold(1, usize::checked_mul) == Some(self.columns)
    }

    /// Whether `other` gives our categories the same numbers. It may have more.
    pub fn agrees_in_categories(&self, other: &Self) -> bool {
        let agree = |(ours, theirs): (&Vec<String>, &Vec<String>)| theirs.starts_with(ours);
        self.categories.keys().eq(other.categories.keys())
            && self.categories.values().zip(other.categories.values()).all(agree)
    }

    /// The kept columns' positions in the file.
    pub fn positions(&self) -> impl Iterator<Item = usize> {
        (0..).filter(|c| self.left_out.binary_search(c).is_err()).take(self.columns)
    }

    pub fn describe(&self, column: usize) -> String {
        match &self.names {
            Some(names) => format!("column {}", quoted(&names[column])),
            None => format!("column {}", self.positions().nth(column).unwrap_or(column) + 1),
        }
    }

    /// A value as a file would hold it.
    pub fn spell(&self, column: usize, value: f64) -> String {
        let is_single = f64::from(value as f32) == value;
        match self.categories.get(&column).and_then(|names| names.get(value as usize)) {
            _ if value.is_nan() => String::new(),
            Some(name) => name.clone(),
            // An f32's digits, unless they would be taken for another whole number.
            None if is_single && value.fract() != 0.0 => (value as f32).to_string(),
            None => value.to_string(),
        }
    }

    pub fn agrees_in_names(&self, other: &Self) -> bool {
        let mut pairs = self.names.iter().flatten().zip(other.names.iter().flatten());
        pairs.all(|(a, b)| a == b || a.to_lowercase() == b.to_lowercase())
    }

    /// Checks a layout that was stored.
    pub fn validate(&self) -> Parsed<()> {
        limits::check_size(1, self.columns)?;
        let width = self.columns + self.left_out.len();
        let consistent = self.columns > 0
            && self.names.as_ref().is_none_or(|names| names.len() == self.columns)
            && self.shape_fits()
            && self.left_out.is_sorted_by(|a, b| a < b)
            && self.left_out.iter().all(|&c| c < width);
        if consistent { Ok(()) } else { Err("its names, shape and column count disagree".into()) }
    }
}
