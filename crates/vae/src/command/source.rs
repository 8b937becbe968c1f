//! Where the data is, and how to read it.

use std::path::{self, PathBuf};

use clap::{Args, ValueEnum};
use serde::{Deserialize, Serialize};
use vae::data::{Dataset, Format, Kind, Reader, Rows, Schema};

use crate::Result;
use crate::dialect::{Dialect, with_flags};
use crate::terminal::say;

/// What the user says of some columns.
#[derive(Args, Clone, Default, Serialize, Deserialize)]
struct Columns {
    /// Columns to leave out, by name or by number from 1
    #[arg(long, requires = "data", value_name = "COLUMN,..", value_delimiter = ',')]
    ignore: Vec<String>,
    /// A column that labels the rows and colours the latent plane, and is not modelled
    #[arg(long, requires = "data", value_name = "COLUMN")]
    label: Option<String>,
    /// Correct a column's kind, or keep one that was left out: real, positive, bounded, count, binary
    /// or category
    #[arg(
        long = "column",
        requires = "data",
        value_name = "COLUMN=KIND,..",
        value_delimiter = ','
    )]
    #[arg(value_parser = column_and_kind)]
    #[serde(default)]
    kinds: Vec<(String, Kind)>,
}

fn column_and_kind(text: &str) -> std::result::Result<(String, Kind), String> {
    let parse = |(name, kind): (&str, &str)| Some((name.into(), Kind::from_str(kind, true).ok()?));
    let kinds = Vec::from_iter(Kind::value_variants().iter().map(Kind::to_string)).join(", ");
    text.rsplit_once('=')
        .and_then(parse)
        .ok_or(format!("expected COLUMN=KIND, with one of {kinds}"))
}

/// The rules by which a run's files are read.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Rules {
    /// As `Numbers`, but colour images are records.
    #[default]
    Version1,
    /// Every cell is a number.
    Numbers,
    /// A table may hold text and missing cells.
    Mixed,
}

/// How a file becomes training and test rows.
#[derive(Args, Clone, Default, Serialize, Deserialize)]
struct Split {
    /// A file of test rows [default: a seeded share of --data]
    #[arg(long, value_name = "FILE")]
    test: Option<PathBuf>,
    /// The share of the rows to hold out, unless there are test rows [default: 0.1]
    #[arg(long, requires = "data", conflicts_with = "test", value_name = "SHARE")]
    test_fraction: Option<f64>,
    /// Take each record as an image of this height and width, such as 28x28
    #[arg(long, requires = "data", value_name = "HxW", value_parser = |text: &str| pair(text, 'x'))]
    image: Option<[usize; 2]>,
}

/// Two whole numbers from 1, around a separator.
pub fn pair(text: &str, separator: char) -> std::result::Result<[usize; 2], String> {
    let number = |text: &str| text.parse().ok().filter(|&n| n > 0);
    let parse = |(a, b)| Some([number(a)?, number(b)?]);
    let expected = || format!("expected two whole numbers from 1, as in 2{separator}3");
    text.split_once(separator).and_then(parse).ok_or_else(expected)
}

/// A run's data. A checkpoint keeps it as its note.
#[derive(Args, Clone, Default, Serialize, Deserialize)]
#[command(next_help_heading = "Data")]
pub struct Source {
    /// A CSV/TSV, npy, npz or IDX file, or a folder of PNGs or of IDX files under MNIST's names
    /// [default: an embedded cut of Fashion-MNIST]
    #[arg(long, value_name = "PATH")]
    data: Option<PathBuf>,
    #[command(flatten)]
    split: Split,
    #[command(flatten)]
    columns: Columns,
    #[command(flatten)]
    dialect: Dialect,
    #[arg(skip)]
    #[serde(default)]
    rules: Rules,
    #[arg(skip)]
    seed: u64,
    /// A checksum of the rows that the run began with.
    #[arg(skip)]
    fingerprint: u32,
}

impl Source {
    /// Reads the data of a new run, says what was made of it, and remembers how to find it again from
    /// any folder. Tables may be `mixed` only if each column is to have its own likelihood.
    pub fn read_first(&mut self, seed: u64, mixed: bool) -> Result<Dataset> {
        if self.data.is_none() && self.split.test.is_some() {
            return Err("--test needs --data".into());
        } else if !mixed && !self.columns.kinds.is_empty() {
            return Err("--column gives one column its kind, and --likelihood all; use one".into());
        }
        (self.seed, self.rules) = (seed, if mixed { Rules::Mixed } else { Rules::Numbers });
        let data = self.read(Reader::new())?;
        self.fingerprint = fingerprint(&data)?;
        for file in [&mut self.data, &mut self.split.test].into_iter().flatten() {
            *file = path::absolute(&file)?;
        }
        account(&data).iter().chain(&self.idle(&data)).for_each(|line| say(line));
        Ok(data)
    }

    /// Takes the files that `moved` names as this run's own.
    pub fn follow(&mut self, moved: Self) -> Result<()> {
        if moved.split.test.is_some() && self.split.test.is_none() {
            return Err(
                "--test says where a run's test file has moved, but this run has none".into()
            );
        }
        for (own, new) in [(&mut self.data, moved.data), (&mut self.split.test, moved.split.test)] {
            *own = new.map(path::absolute).transpose()?.or(own.take());
        }
        Ok(())
    }

    /// Reads a run's data again, and refuses it if it has changed. `fix` says what to do then.
    pub fn read_again(&self, schema: &Schema, fix: &str) -> Result<Dataset> {
        let files = || [&self.data, &self.split.test].into_iter().flatten();
        if let Some(file) = files().find(|file| !file.exists()) {
            return Err(format!("{}: the run's data is not there; {fix}", file.display()).into());
        }
        let read = |reader| self.read(reader).and_then(|data| Ok((fingerprint(&data)?, data)));
        // Version 1 asked fewer questions, and took some headers for rows.
        let unasked = || Dialect::of_version_1(schema.names().is_some()).tell(Reader::new());
        let (found, data) = match read(Reader::new()) {
            Err(_) if self.rules == Rules::Version1 => read(unasked())?,
            other => other?,
        };
        if found != self.fingerprint {
            let names = Vec::from_iter(files().map(|file| file.to_string_lossy())).join(" and ");
            return Err(
                format!("{names}: these are not the rows that the run began with; {fix}").into()
            );
        }
        Ok(data)
    }

    fn reader(&self, reader: Reader) -> Reader {
        match self.rules {
            Rules::Version1 => self.dialect.tell(reader),
            Rules::Numbers => self.dialect.tell(reader).colour(),
            Rules::Mixed => self.dialect.tell(reader).colour().mixed(),
        }
    }

    fn read(&self, reader: Reader) -> Result<Dataset> {
        let Some(path) = &self.data else { return Ok(Dataset::fashion_mnist()?) };
        let Columns { ignore, label, kinds } = &self.columns;
        let reader = ignore.iter().fold(self.reader(reader), Reader::ignore);
        let reader = kinds.iter().fold(reader, |reader, (name, kind)| reader.column(name, *kind));
        let reader = label.iter().fold(reader, Reader::label).seed(self.seed);
        let reader = self.split.test.iter().fold(reader, Reader::test_file);
        let reader = self.split.test_fraction.into_iter().fold(reader, Reader::test_fraction);
        let reader = self.split.image.into_iter().fold(reader, |reader, [h, w]| reader.image(h, w));
        Ok(reader.read(path).map_err(with_flags)?)
    }

    /// A note for each flag that does nothing to this data.
    fn idle(&self, data: &Dataset) -> Vec<String> {
        let (Columns { ignore, label, kinds }, rows) = (&self.columns, data.train());
        let (is_pictures, no_columns) =
            (rows.format() == Format::Pictures, "pictures have no columns");
        let has_own_test = self.split.test_fraction.is_some() && !data.is_split();
        let flags = [
            ("--ignore", is_pictures && !ignore.is_empty(), no_columns),
            ("--label", is_pictures && label.is_some(), no_columns),
            ("--column", rows.image().is_some() && !kinds.is_empty(), "images have one likelihood"),
            ("--test-fraction", has_own_test, "the data has its own test rows"),
        ];
        crate::flags::idle(flags).chain(self.dialect.idle(rows.format())).collect()
    }
}

/// What was read, and what was left out.
pub fn account(data: &Dataset) -> Vec<String> {
    let own = if data.is_split() { &[] } else { data.test().notes() };
    let test = own.iter().map(|note| format!("For the test rows: {note}"));
    [data.summary()].into_iter().chain(data.train().notes().iter().cloned()).chain(test).collect()
}

/// The rows to put through a trained model.
#[derive(Args)]
pub struct NewRows {
    /// A file or folder like the run's, which is read with the run's flags unless others are given
    /// [default: the run's test rows]
    #[arg(long, value_name = "PATH")]
    data: Option<PathBuf>,
    /// A column to carry into the output, such as an id [default: the run's label]
    #[arg(long, requires = "data", value_name = "COLUMN")]
    label: Option<String>,
    #[command(flatten)]
    dialect: Dialect,
}

impl NewRows {
    pub fn read(&self, source: &Source, schema: &Schema) -> Result<Rows> {
        let Some(path) = &self.data else {
            let rows =
                source.read_again(schema, "give the rows to use with --data")?.test().clone();
            say(&format!("Using the run's {} test rows; --data gives others.", rows.len()));
            return Ok(rows);
        };
        // A label that the run gave by number goes by its name, wherever this file has it.
        let label = self.label.as_deref().or(schema.label()).or(source.columns.label.as_deref());
        let reader = self.dialect.tell(source.reader(Reader::new())).matching(schema);
        let is_overruled = |flag: &&str| self.dialect.given().any(|(own, _)| own == *flag);
        let kept = source.dialect.given().map(|(flag, _)| flag).filter(|flag| !is_overruled(flag));
        let kept = match Vec::from_iter(kept).join(", ") {
            flags if flags.is_empty() => flags,
            flags => format!(". The run's {flags} held; give another to overrule it"),
        };
        let rows = label.into_iter().fold(reader, Reader::label).read_rows(path);
        let rows = rows.map_err(|error| with_flags(error) + &kept)?;
        if let (Some(label), None) = (&self.label, rows.labels()) {
            return Err(
                format!("{}: it has no column {label:?} for --label", path.display()).into()
            );
        }
        rows.notes()
            .iter()
            .cloned()
            .chain(self.dialect.idle(rows.format()))
            .for_each(|line| say(&line));
        Ok(rows)
    }
}

fn fingerprint(data: &Dataset) -> Result<u32> {
    let schema = Schema::fit(data.train(), vae::data::Scaling::None);
    let (mut crc, mut row) = (crc32fast::Hasher::new(), vec![0.0; schema.columns()]);
    let mut bytes = vec![[0; 4]; row.len()];
    let texts: Vec<_> = (0..row.len()).filter(|&column| data.train().is_text(column)).collect();
    for rows in [data.train(), data.test()] {
        for index in 0..rows.len() {
            schema.fill(rows, &[index], &mut row)?;
            bytes.iter_mut().zip(&row).for_each(|(bytes, x)| *bytes = x.to_le_bytes());
            crc.update(bytes.as_flattened());
            texts.iter().for_each(|&column| crc.update(rows.text(index, column).as_bytes()));
        }
    }
    Ok(crc.finalize())
}
