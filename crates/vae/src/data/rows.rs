//! Examples in memory, each of which remembers its place in the file.

use std::fmt;
use std::path::{Path, PathBuf};

use super::Support;
use super::layout::Layout;
use crate::{Error, Result};

/// Images or records, with finite values as the file holds them. There is at least one.
#[derive(Clone)]
pub struct Rows {
    pub(super) origin: Origin,
    pub(super) layout: Layout,
    pub(super) values: Values,
    pub(super) labels: Option<Vec<String>>,
}

#[derive(Clone)]
pub(super) struct Origin {
    pub path: PathBuf,
    /// "line" or "row": what `numbers` count, from 1.
    pub unit: &'static str,
    pub numbers: Vec<usize>,
}

/// Row-major values.
#[derive(Clone)]
pub(super) enum Values {
    Bytes(Vec<u8>),
    Floats(Vec<f32>),
}

impl Values {
    pub fn get(&self, index: usize) -> f32 {
        match self {
            Self::Bytes(values) => values[index].into(),
            Self::Floats(values) => values[index],
        }
    }

    pub fn gather(&self, indices: impl Iterator<Item = usize>) -> Self {
        match self {
            Self::Bytes(values) => Self::Bytes(indices.map(|i| values[i]).collect()),
            Self::Floats(values) => Self::Floats(indices.map(|i| values[i]).collect()),
        }
    }

    /// As bytes, if that loses nothing.
    pub fn compact(self) -> Self {
        match self {
            Self::Floats(values) if values.iter().all(|&x| Support::Grey.contains(x)) => {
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
            Self::Floats(values) => {
                values.iter().fold((f32::MAX, f32::MIN), |(l, h), &x| (x.min(l), x.max(h)))
            }
        }
    }

    pub fn first_outside(&self, support: Support) -> Option<usize> {
        match (self, support) {
            (Self::Floats(values), _) => values.iter().position(|&x| !support.contains(x)),
            (Self::Bytes(_), Support::Grey | Support::Counts | Support::Real) => None,
            (Self::Bytes(values), Support::Binary | Support::UnitInterval) => {
                values.iter().position(|&x| x > 1)
            }
        }
    }
}

impl Rows {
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

    /// Checks every value, and names the first that is outside `support` by file, row and column.
    pub fn check(&self, support: Support) -> Result<()> {
        let Some(index) = self.values.first_outside(support) else { return Ok(()) };
        let Origin { path, unit, numbers } = &self.origin;
        let number = numbers[index / self.columns()];
        let column = self.layout.describe(index % self.columns());
        let value = self.values.get(index);
        Err(Error::data(
            path,
            format!("{unit} {number}, {column}: found {value}; expected {support}"),
        ))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.origin.path
    }

    pub(crate) fn greatest(&self) -> f32 {
        self.values.range().1
    }

    pub(super) fn subset(&self, rows: &[usize]) -> Self {
        let width = self.columns();
        let numbers = rows.iter().map(|&row| self.origin.numbers[row]).collect();
        Self {
            origin: Origin { path: self.origin.path.clone(), unit: self.origin.unit, numbers },
            layout: self.layout.clone(),
            values: self.values.gather(rows.iter().flat_map(|row| row * width..(row + 1) * width)),
            labels: self.labels().map(|all| rows.iter().map(|&row| all[row].clone()).collect()),
        }
    }
}

impl fmt::Debug for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Rows({} × {} of {:?})", self.len(), self.columns(), self.origin.path)
    }
}
