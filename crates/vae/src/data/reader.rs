//! From a path to rows.

use std::path::{Path, PathBuf};

use super::request::Request;
use super::table::Hints;
use super::{Dataset, Kind, Parsed, Rows, Schema, Support};
use super::{file, folder, idx, listed, noise, npy, npz, pngs, table};
use crate::{Error, Result};

/// Reads a folder of PNGs or of IDX files under MNIST's names, or one IDX, npy, npz, PNG or CSV/TSV
/// file.
///
/// Any file but a PNG may be gzipped. Its format is told from its contents, never from its name.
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
    array: Option<String>,
    test_file: Option<PathBuf>,
    test_fraction: Option<f64>,
    seed: u64,
}

impl Reader {
    /// A reader that keeps every column, and holds out a tenth of the rows with seed 0.
    pub fn new() -> Self {
        Self::default()
    }

    /// Accepts a table with text and missing cells, for a model [by column](crate::Vae::by_column).
    ///
    /// Text with few values is a category. Ids, other text and empty columns are left out, as
    /// [`Rows::notes`] says. Without this, every cell must be a number.
    pub fn mixed(mut self) -> Self {
        self.request.mixed = true;
        self
    }

    /// Says what a column of a [mixed](Self::mixed) table holds, and keeps it. The column is given by
    /// name or by number from 1. [`Kind::Category`] keeps apart spellings such as `Male` and `male`.
    pub fn column(mut self, column: impl Into<String>, kind: Kind) -> Self {
        self.request.kinds.push((column.into(), kind));
        self.mixed()
    }

    /// Takes a cell of a text table that holds this word or number, such as -999, as missing.
    pub fn missing(mut self, word: impl Into<String>) -> Self {
        self.hints.missing.push(word.into());
        self
    }

    /// Takes arrays of shape `[n, h, w, 3]` or `[n, 3, h, w]` as colour images, and not as records.
    /// So too the records of [`image`](Self::image), if they have three values for each pixel.
    pub fn colour(mut self) -> Self {
        self.request.colour = true;
        self
    }

    /// Says which array of an npz file to read, for files where that is in doubt.
    pub fn array(mut self, name: impl Into<String>) -> Self {
        self.array = Some(name.into());
        self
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

    /// Says whether a text table's last lines of totals or remarks are a footer to skip, or rows.
    pub fn footer(mut self, present: bool) -> Self {
        self.hints.footer = Some(present);
        self
    }

    /// Says whether quotation marks enclose a text table's cells, or are part of them.
    pub fn quotes(mut self, enclose: bool) -> Self {
        self.hints.quotes = Some(enclose);
        self
    }

    /// Says what separates a text table's cells. A space stands for any run of spaces.
    pub fn separator(mut self, separator: u8) -> Self {
        self.hints.separator = Some(separator);
        self
    }

    /// Says what a text table's encoding is, by a label such as `windows-1252` or `shift_jis`.
    pub fn encoding(mut self, label: impl Into<String>) -> Self {
        self.hints.encoding = Some(label.into());
        self
    }

    /// Skips this many lines at the top of a text table.
    pub fn skip(mut self, lines: usize) -> Self {
        self.hints.skip = lines;
        self
    }

    /// Keeps the columns of a model's schema, in its order, and no others. The label column may
    /// then be absent.
    pub fn matching(mut self, schema: &Schema) -> Self {
        self.request.colour |= schema.layout().colour.is_some();
        self.request.mixed |= !schema.layout().categories.is_empty();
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
        let (train, own_test) = self.parts(path, Wanted::Both)?;
        let train = without_empty_rows(train)?;
        let test = match &self.test_file {
            Some(file) => Some(self.after(&train).read_rows(file)?),
            None => own_test,
        };
        let is_mixed = self.request.mixed && train.image().is_none();
        let (is_split, [train, test]) = match test.map(without_empty_rows).transpose()? {
            Some(test) => (false, [train, test]),
            None => (true, hold_out(&train, fraction, self.seed)?),
        };
        Ok(Dataset { train, test, is_split, is_mixed })
    }

    /// Reads all of a file's rows, in order. Of a folder or an npz file that has test rows beside
    /// training rows, it reads the test rows.
    pub fn read_rows(&self, path: impl AsRef<Path>) -> Result<Rows> {
        Ok(self.parts(path.as_ref(), Wanted::Test)?.0)
    }

    /// A reader of test rows that go with `train`.
    fn after(&self, train: &Rows) -> Self {
        let mut later = self.clone();
        later.request.like.get_or_insert_with(|| train.layout.clone());
        later.request.colour |= train.layout.colour.is_some();
        // A label that was given by number is found by its name, wherever the later file has it.
        if let Some((_, name)) = &train.layout.label {
            later.request.label = Some(name.clone());
        }
        later
    }

    /// The training rows and any test rows at `path`, or the test rows alone.
    fn parts(&self, path: &Path, wanted: Wanted) -> Result<(Rows, Option<Rows>)> {
        let lacking = || folder::lacks_images(path);
        let failed = |problem| Error::data(path, problem);
        if path.is_dir() {
            let part = |part: Part, request: &Request| folder::read(path, part, request);
            return self.pair(wanted, part)?.ok_or_else(lacking);
        }
        let bytes = file::load(path)?;
        if bytes.starts_with(b"PK\x03\x04") {
            let mut archive = npz::Archive::open(&bytes).map_err(failed)?;
            let train = archive.examples(self.array.as_deref()).map_err(failed)?;
            // An array that is asked for by name is the one to score.
            let is_named = wanted == Wanted::Test && self.array.is_some();
            let test = archive.test_for(&train).filter(|_| !is_named);
            let part = |part: Part, request: &Request| {
                let name = if part == Part::Train { Some(&train) } else { test.as_ref() };
                name.map(|name| archive.rows(name, path, request).map_err(failed)).transpose()
            };
            return self.pair(wanted, part)?.ok_or_else(lacking);
        }
        let rows = match bytes.starts_with(pngs::MAGIC) {
            true => pngs::read(path, &self.request)?.ok_or_else(lacking)?,
            false => self.parse(&bytes, path).map_err(failed)?,
        };
        Ok((self.checked(rows)?, None))
    }

    /// The same, of a source that `read` gives each part of, if it has that part.
    fn pair(
        &self,
        wanted: Wanted,
        mut read: impl FnMut(Part, &Request) -> Result<Option<Rows>>,
    ) -> Result<Option<(Rows, Option<Rows>)>> {
        let mut read = |part, reader: &Self| {
            read(part, &reader.request)?.map(|rows| reader.checked(rows)).transpose()
        };
        if wanted == Wanted::Test
            && let Some(mut test) = read(Part::Test, self)?
        {
            let note =
                "Only its test rows are read. For others, name their own file, folder or array.";
            test.notes.push(note.into());
            return Ok(Some((test, None)));
        }
        let Some(train) = read(Part::Train, self)? else { return Ok(None) };
        let wants_test = wanted == Wanted::Both && self.test_file.is_none();
        let test = if wants_test { read(Part::Test, &self.after(&train))? } else { None };
        Ok(Some((train, test)))
    }

    fn parse(&self, bytes: &[u8], path: &Path) -> Parsed<Rows> {
        match bytes {
            [0, 0, ..] => idx::parse(bytes, path, &self.request),
            _ if bytes.starts_with(npy::MAGIC) => npy::parse(bytes, path, &self.request),
            _ => table::parse(bytes, path, &self.request, &self.hints),
        }
    }

    /// Only a mixed table may have a NaN, and only rows for a trained model an infinity.
    fn checked(&self, rows: Rows) -> Result<Rows> {
        let allows_missing = self.request.mixed && rows.image().is_none();
        let is_refused = |x: f32| match x.is_nan() {
            true => !allows_missing,
            false => x.is_infinite() && self.request.like.is_none(),
        };
        let (first, width) = (rows.first_outside(Support::Real), rows.columns());
        let mut cells = first.unwrap_or(usize::MAX)..rows.len() * width;
        match cells.find(|&index| is_refused(rows.values.get(index))) {
            Some(index) => Err(rows.fault(index / width, index % width, Support::Real)),
            None => Ok(rows),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Wanted {
    Both,
    Test,
}

/// A half of a folder or an archive that has both.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Part {
    Train,
    Test,
}

fn without_empty_rows(rows: Rows) -> Result<Rows> {
    let is_empty = |&row: &usize| (0..rows.columns()).all(|c| rows.value(row, c).is_nan());
    let (empty, others): (Vec<_>, Vec<_>) = (0..rows.len()).partition(is_empty);
    let numbers = empty.iter().map(|&row| rows.numbers()[row]);
    let Some(lines) = listed(rows.origin.unit(), numbers) else { return Ok(rows) };
    if others.is_empty() {
        return Err(Error::data(rows.path(), "every value is missing"));
    }
    let mut rows = rows.subset(&others);
    rows.notes.push(format!("Skipped in training, as every value is missing: {lines}."));
    Ok(rows)
}

/// Both parts keep the file's order, and get at least one row.
fn hold_out(rows: &Rows, fraction: f64, seed: u64) -> Result<[Rows; 2]> {
    let count = rows.len();
    if count < 2 {
        return Err(Error::data(&rows.origin.path, "it has one row, and a test split needs two"));
    }
    let mut order = noise::shuffled(count, seed, noise::SPLIT);
    let held = ((count as f64 * fraction).round() as usize).clamp(1, count - 1);
    let (test, train) = order.split_at_mut(held);
    test.sort_unstable();
    train.sort_unstable();
    Ok([rows.subset(train), rows.subset(test)])
}
