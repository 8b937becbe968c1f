//! From a path to rows.

use std::path::{Path, PathBuf};

use super::layout::Request;
use super::table::Hints;
use super::{Dataset, Parsed, Rows, Schema, Support, file, folder, idx, noise, npy, table};
use crate::{Error, Result};

/// Reads a folder of IDX files under MNIST's names, or one IDX, npy or CSV/TSV file.
///
/// Any file may be gzipped. Its format is told from its contents, never from its name.
///
/// ```no_run
/// let data = vae::data::Reader::new().ignore("id").label("species").read("iris.csv")?;
/// println!("{}", data.summary());
/// # Ok::<(), vae::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Reader {
    request: Request,
    hints: Hints,
    test_file: Option<PathBuf>,
    test_fraction: Option<f64>,
    seed: u64,
}

impl Reader {
    /// A reader that keeps every column, and holds out a tenth of the rows with seed 0.
    pub fn new() -> Self {
        Self::default()
    }

    /// Leaves out a column, given by name or by number from 1. Call it once for each.
    pub fn ignore(mut self, column: impl Into<String>) -> Self {
        self.request.ignore.push(column.into());
        self
    }

    /// Takes a column, given by name or by number from 1, as the rows' labels instead of as values.
    pub fn label(mut self, column: impl Into<String>) -> Self {
        self.request.label = Some(column.into());
        self
    }

    /// Takes each record as an image, written row by row.
    pub fn image(mut self, height: usize, width: usize) -> Self {
        self.request.image = Some([height, width]);
        self
    }

    /// Says whether a text table has a header, for files where that is in doubt.
    pub fn header(mut self, present: bool) -> Self {
        self.hints.header = Some(present);
        self
    }

    /// Says whether a text table's decimal mark is a comma or a point, for files where that is in
    /// doubt.
    pub fn decimal_comma(mut self, comma: bool) -> Self {
        self.hints.decimal_mark = Some(if comma { ',' } else { '.' });
        self
    }

    /// Keeps the columns of a model's schema, in its order, and no others. The label column may
    /// then be absent.
    pub fn matching(mut self, schema: &Schema) -> Self {
        self.request.like = Some(schema.layout().clone());
        self
    }

    /// Takes the test rows from this file, whose columns are matched to the training file's.
    pub fn test_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.test_file = Some(path.into());
        self
    }

    /// The share of the rows that is held out when there is no test file.
    pub fn test_fraction(mut self, fraction: f64) -> Self {
        self.test_fraction = Some(fraction);
        self
    }

    /// The seed that picks the held-out rows.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = seed;
        self
    }

    /// Reads training and test rows.
    pub fn read(&self, path: impl AsRef<Path>) -> Result<Dataset> {
        let path = path.as_ref();
        let fraction = self.test_fraction.unwrap_or(0.1);
        if !(fraction > 0.0 && fraction < 1.0) {
            let problem = format!("the test fraction is {fraction}; expected above 0 and below 1");
            return Err(Error::Argument(problem));
        }
        let train = self.part(path, &[folder::TRAIN])?;
        let mut later = self.clone();
        later.request.like.get_or_insert_with(|| train.layout.clone());
        let test = match &self.test_file {
            Some(file) => Some(later.read_rows(file)?),
            None if path.is_dir() => folder::read(path, folder::TEST, &later.request)?,
            None => None,
        };
        match test {
            Some(test) => Ok(Dataset { train, test }),
            None => hold_out(&train, fraction, self.seed),
        }
    }

    /// Reads all of a file's rows, in order. Of a folder, it reads the test images if there are any.
    pub fn read_rows(&self, path: impl AsRef<Path>) -> Result<Rows> {
        self.part(path.as_ref(), &[folder::TEST, folder::TRAIN])
    }

    /// A file's rows, or the first of `parts` that a folder has.
    fn part(&self, path: &Path, parts: &[&str]) -> Result<Rows> {
        if path.is_dir() {
            let read = |part: &&str| folder::read(path, part, &self.request).transpose();
            return parts.iter().find_map(read).ok_or_else(|| folder::lacks_images(path))?;
        }
        let rows = self.parse(file::load(path)?, path).map_err(|why| Error::data(path, why))?;
        rows.check(Support::Real)?;
        Ok(rows)
    }

    fn parse(&self, bytes: Vec<u8>, path: &Path) -> Parsed<Rows> {
        match bytes[..] {
            [0, 0, ..] => idx::parse_examples(bytes)?.into_rows(path, &self.request),
            [b'P', b'K', 3, 4, ..] => {
                Err("it is a zip archive, such as npz or xlsx; save the data as npy or CSV".into())
            }
            _ if bytes.starts_with(npy::MAGIC) => {
                npy::parse(&bytes)?.into_rows(path, &self.request)
            }
            _ => table::parse(&bytes, path, &self.request, self.hints),
        }
    }
}

/// Both parts keep the file's order, and get at least one row.
fn hold_out(rows: &Rows, fraction: f64, seed: u64) -> Result<Dataset> {
    let count = rows.len();
    if count < 2 {
        return Err(Error::data(&rows.origin.path, "it has one row, and a test split needs two"));
    }
    let mut order = noise::shuffled(count, seed, noise::SPLIT);
    let held = ((count as f64 * fraction).round() as usize).clamp(1, count - 1);
    let (test, train) = order.split_at_mut(held);
    test.sort_unstable();
    train.sort_unstable();
    Ok(Dataset { train: rows.subset(train), test: rows.subset(test) })
}
