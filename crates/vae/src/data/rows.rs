//! Examples in memory, each of which remembers its place in the file.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::cell::quoted;
use super::layout::{Colour, Layout};
use super::{Kind, Support};
use crate::error::expect;
use crate::{Error, Result};

/// Images or records, with values as the file holds them. There is at least one.
///
/// In a [mixed](super::Reader::mixed) table, a missing cell is NaN, and a category is its index.
#[derive(Clone)]
pub struct Rows {
    pub(super) origin: Origin,
    pub(super) layout: Layout,
    pub(super) values: Values,
    pub(super) labels: Option<Vec<String>>,
    /// The kinds that the user gave, by column.
    pub(super) stated: BTreeMap<usize, Kind>,
    pub(super) notes: Vec<String>,
}

/// The kind of file that rows came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// CSV, TSV or their kin.
    Text,
    /// One array: IDX, npy, or what a model made.
    Array,
    /// An npz archive.
    Archive,
    /// A PNG, or a folder of them.
    Pictures,
}

#[derive(Clone)]
pub(super) struct Origin {
    pub path: PathBuf,
    pub format: Format,
    /// Each row's line in a text, or else its place, from 1.
    pub numbers: Vec<usize>,
    /// Each row's file, within a folder of pictures.
    pub files: Option<Vec<String>>,
}

impl Origin {
    pub fn counting(path: &Path, rows: usize) -> Self {
        Self {
            path: path.into(),
            format: Format::Array,
            numbers: (1..=rows).collect(),
            files: None,
        }
    }

    /// What the numbers count.
    pub fn unit(&self) -> &'static str {
        if self.format == Format::Text { "line" } else { "row" }
    }
}

/// Row-major values.
#[derive(Clone)]
pub(super) enum Values {
    Bytes(Vec<u8>),
    Floats(Vec<f32>),
    Doubles(Vec<f64>),
}

impl Values {
    pub fn get(&self, index: usize) -> f32 {
        match self {
            Self::Bytes(values) => values[index].into(),
            Self::Floats(values) => values[index],
            Self::Doubles(values) => values[index] as f32,
        }
    }

    pub fn push(&mut self, value: f64) {
        match self {
            Self::Bytes(values) => values.push(value as u8),
            Self::Floats(values) => values.push(value as f32),
            Self::Doubles(values) => values.push(value),
        }
    }

    pub fn gather(&self, indices: impl Iterator<Item = usize>) -> Self {
        match self {
            Self::Bytes(values) => Self::Bytes(indices.map(|i| values[i]).collect()),
            Self::Floats(values) => Self::Floats(indices.map(|i| values[i]).collect()),
            Self::Doubles(values) => Self::Doubles(indices.map(|i| values[i]).collect()),
        }
    }

    /// As bytes, if that loses nothing.
    pub fn compact(self) -> Self {
        match self {
            Self::Floats(values) if values.iter().all(|&x| Support::Grey.contains(x)) => {
                Self::Bytes(values.iter().map(|&x| x as u8).collect())
            }
            Self::Doubles(values) if values.iter().all(|&x| f64::from(x as u8) == x) => {
                Self::Bytes(values.iter().map(|&x| x as u8).collect())
            }
            other => other,
        }
    }

    /// The least and the greatest.
    pub fn range(&self) -> (f32, f32) {
        match self {
            Self::Bytes(values) => {
                let (low, high) = values.iter().fold((255, 0), |(l, h), &x| (x.min(l), x.max(h)));
                (low.into(), high.into())
            }
            Self::Floats(values) => ends(values.iter().copied()),
            Self::Doubles(values) => ends(values.iter().map(|&x| x as f32)),
        }
    }

    /// The first index in `cells` whose value is outside `support`.
    pub fn first_outside(&self, support: Support, mut cells: Range<usize>) -> Option<usize> {
        match (self, support) {
            (Self::Bytes(_), Support::Grey | Support::Counts | Support::Real) => None,
            _ => cells.find(|&index| !support.contains(self.get(index))),
        }
    }
}

fn ends(values: impl Iterator<Item = f32>) -> (f32, f32) {
    values.fold((f32::MAX, f32::MIN), |(low, high), x| (x.min(low), x.max(high)))
}

impl Rows {
    pub(super) fn new(
        origin: Origin,
        layout: Layout,
        values: Values,
        labels: Option<Vec<String>>,
    ) -> Self {
        Self { origin, layout, values, labels, stated: BTreeMap::new(), notes: Vec::new() }
    }

    /// The number of rows.
    #[expect(clippy::len_without_is_empty, reason = "there is always a row")]
    pub fn len(&self) -> usize {
        self.origin.numbers.len()
    }

    /// The number of values in a row.
    pub fn columns(&self) -> usize {
        self.layout.columns
    }

    /// Height and width, if the rows are images.
    pub fn image(&self) -> Option<[usize; 2]> {
        self.layout.image
    }

    /// The indices of every row, or of `most` evenly spaced ones if there are more.
    pub fn spread(&self, most: usize) -> Vec<usize> {
        let count = most.min(self.len());
        (0..count as u64).map(|i| (i * self.len() as u64 / count as u64) as usize).collect()
    }

    /// A label for each row, if the data has them.
    pub fn labels(&self) -> Option<&[String]> {
        self.labels.as_deref()
    }

    /// Where each row is in its file, from 1: the line of a text table, or the row of an array.
    pub fn numbers(&self) -> &[usize] {
        &self.origin.numbers
    }

    /// The kind of file that they came from.
    pub fn format(&self) -> Format {
        self.origin.format
    }

    /// Each row's file, if the rows are a folder's pictures.
    pub fn files(&self) -> Option<&[String]> {
        self.origin.files.as_deref()
    }

    /// What the reader made of the file, a sentence or two each: its header, and all that it left out.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// A value, or NaN if it is missing or there is no such cell.
    pub fn value(&self, row: usize, column: usize) -> f64 {
        if row >= self.len() || column >= self.columns() {
            return f64::NAN;
        }
        match &self.values {
            Values::Doubles(values) => values[row * self.columns() + column],
            values => values.get(row * self.columns() + column).into(),
        }
    }

    /// How many of a row's cells are missing.
    pub fn missing(&self, row: usize) -> usize {
        (0..self.columns()).filter(|&column| self.value(row, column).is_nan()).count()
    }

    /// A value as a file would hold it: a category's name, a number, or nothing if it is missing.
    pub fn text(&self, row: usize, column: usize) -> String {
        self.layout.spell(column, self.value(row, column))
    }

    /// Whether a column's values stand for text.
    pub fn is_text(&self, column: usize) -> bool {
        self.layout.categories.contains_key(&column)
    }

    /// The rows at `indices`, in that order.
    pub fn select(&self, indices: &[usize]) -> Result<Self> {
        expect(!indices.is_empty(), "the number of rows", 0, "at least 1")?;
        let (last, below) = (indices.iter().max().unwrap_or(&0), format!("below {}", self.len()));
        expect(*last < self.len(), "a row's index", last, &below)?;
        Ok(self.subset(indices))
    }

    /// Checks every value, and names the first that is outside `support` by file, row and column.
    pub fn check(&self, support: Support) -> Result<()> {
        self.first_outside(support).map_or(Ok(()), |index| {
            Err(self.fault(index / self.columns(), index % self.columns(), support))
        })
    }

    pub(super) fn first_outside(&self, support: Support) -> Option<usize> {
        self.values.first_outside(support, 0..self.len() * self.columns())
    }

    /// The row's first column whose value is outside `support`.
    pub(crate) fn column_outside(&self, row: usize, support: Support) -> Option<usize> {
        let start = row * self.columns();
        Some(self.values.first_outside(support, start..start + self.columns())? - start)
    }

    /// The error of a cell that is not what was `expected`.
    pub(crate) fn fault(&self, row: usize, column: usize, expected: impl fmt::Display) -> Error {
        let (place, found) = (self.place(row, column), self.shown(row, column));
        Error::data(self.path(), format!("{place}: found {found}; expected {expected}"))
    }

    /// A value for a message.
    pub(crate) fn shown(&self, row: usize, column: usize) -> String {
        match self.value(row, column) {
            x if x.is_nan() || x.abs() > 1e15 => format!("{x:e}"),
            _ if self.is_text(column) => quoted(&self.text(row, column)),
            _ => self.text(row, column),
        }
    }

    /// Such as `line 5, column "age"`.
    pub(crate) fn place(&self, row: usize, column: usize) -> String {
        let (Origin { numbers, files, .. }, unit) = (&self.origin, self.origin.unit());
        let column = self.layout.describe(column);
        match files {
            Some(files) => format!("{:?}, {column}", files[row]),
            None => format!("{unit} {}, {column}", numbers[row]),
        }
    }

    pub(crate) fn is_colour(&self) -> bool {
        self.layout.colour.is_some()
    }

    /// Whether each pixel's three colours lie side by side.
    pub(crate) fn is_interleaved(&self) -> bool {
        self.layout.colour == Some(Colour::Last)
    }

    /// The kind that the user gave a column.
    pub(crate) fn stated(&self, column: usize) -> Option<Kind> {
        self.stated.get(&column).copied()
    }

    pub(crate) fn describe(&self, column: usize) -> String {
        self.layout.describe(column)
    }

    /// These rows with other values, in row-major order.
    pub(crate) fn with_values(mut self, values: Vec<f64>) -> Self {
        self.values = Values::Doubles(values);
        self
    }

    pub(crate) fn path(&self) -> &Path {
        &self.origin.path
    }

    /// The least and the greatest value.
    pub(crate) fn range(&self) -> (f32, f32) {
        self.values.range()
    }

    pub(super) fn subset(&self, rows: &[usize]) -> Self {
        let (width, Origin { path, format, numbers, .. }) = (self.columns(), &self.origin);
        let pick = |all: &[String]| rows.iter().map(|&row| all[row].clone()).collect();
        let numbers = rows.iter().map(|&row| numbers[row]).collect();
        Self {
            origin: Origin {
                path: path.clone(),
                format: *format,
                numbers,
                files: self.files().map(pick),
            },
            layout: self.layout.clone(),
            values: self.values.gather(rows.iter().flat_map(|row| row * width..(row + 1) * width)),
            labels: self.labels().map(pick),
            stated: self.stated.clone(),
            notes: self.notes.clone(),
        }
    }
}

impl fmt::Debug for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Rows({} × {} of {:?})", self.len(), self.columns(), self.origin.path)
    }
}
