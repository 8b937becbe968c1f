//! Where the data is, and how to read it.

use std::path::{self, PathBuf};

use clap::Args;
use serde::{Deserialize, Serialize};
use vae::data::{Dataset, Reader, Rows, Schema};

use crate::Result;

/// What a text table may leave in doubt.
#[derive(Args, Clone, Default, Serialize, Deserialize)]
struct Dialect {
    /// Whether a table's first row is a header, where that is in doubt
    #[arg(long, requires = "data", value_name = "yes|no", hide_possible_values = true)]
    #[arg(value_parser = clap::builder::BoolishValueParser::new())]
    header: Option<bool>,
    /// Whether a table's decimal mark is a comma, where that is in doubt
    #[arg(long, requires = "data", value_name = "yes|no", hide_possible_values = true)]
    #[arg(value_parser = clap::builder::BoolishValueParser::new())]
    decimal_comma: Option<bool>,
}

/// Which columns are no values.
#[derive(Args, Clone, Default, Serialize, Deserialize)]
struct Columns {
    /// Columns to leave out, by name or by number from 1
    #[arg(long, requires = "data", value_name = "COLUMN,..", value_delimiter = ',')]
    ignore: Vec<String>,
    /// A column that labels the rows and colours the latent plane, and is not modelled
    #[arg(long, requires = "data", value_name = "COLUMN")]
    label: Option<String>,
}

/// How a file becomes training and test rows.
#[derive(Args, Clone, Default, Serialize, Deserialize)]
struct Split {
    /// A file of test rows [default: a seeded share of --data]
    #[arg(long, requires = "data", value_name = "FILE")]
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
    /// A folder of IDX files under MNIST's names, or one IDX, npy or CSV/TSV file, gzipped or not
    /// [default: an embedded cut of Fashion-MNIST]
    #[arg(long, value_name = "PATH")]
    pub data: Option<PathBuf>,
    #[command(flatten)]
    split: Split,
    #[command(flatten)]
    columns: Columns,
    #[command(flatten)]
    dialect: Dialect,
    #[arg(skip)]
    seed: u64,
    /// A checksum of the rows that the run began with.
    #[arg(skip)]
    fingerprint: u32,
}

impl Source {
    /// Reads the data of a new run, and remembers how to find it again from any folder.
    pub fn read_first(&mut self, seed: u64) -> Result<Dataset> {
        self.seed = seed;
        let data = self.read()?;
        self.fingerprint = fingerprint(&data)?;
        for file in [&mut self.data, &mut self.split.test].into_iter().flatten() {
            *file = path::absolute(&file)?;
        }
        Ok(data)
    }

    /// Reads a run's data again, from `moved` if it is given, and refuses it if it has changed.
    pub fn read_again(&mut self, moved: Option<PathBuf>) -> Result<Dataset> {
        self.data = moved.map(path::absolute).transpose()?.or(self.data.take());
        let data = self.read()?;
        if fingerprint(&data)? != self.fingerprint {
            let name = self.data.as_ref().map_or("the data".into(), |path| path.to_string_lossy());
            let fix = "give the original with --data, or train anew";
            return Err(
                format!("{name}: these are not the rows that the run began with; {fix}").into()
            );
        }
        Ok(data)
    }

    fn read(&self) -> Result<Dataset> {
        let Some(path) = &self.data else { return Ok(Dataset::fashion_mnist()?) };
        let reader = self.columns.ignore.iter().fold(self.dialect.reader(), Reader::ignore);
        let mut reader = self.columns.label.iter().fold(reader, Reader::label).seed(self.seed);
        if let Some(file) = &self.split.test {
            reader = reader.test_file(file);
        }
        if let Some(fraction) = self.split.test_fraction {
            reader = reader.test_fraction(fraction);
        }
        if let Some([height, width]) = self.split.image {
            reader = reader.image(height, width);
        }
        Ok(reader.read(path).map_err(with_flag)?)
    }
}

/// The rows to put through a trained model.
#[derive(Args)]
pub struct NewRows {
    /// A file with the model's columns, or a folder of IDX files [default: the run's test rows]
    #[arg(long, value_name = "PATH")]
    data: Option<PathBuf>,
    /// A column to carry into the output, such as an id [default: the run's label]
    #[arg(long, requires = "data", value_name = "COLUMN")]
    label: Option<String>,
    #[command(flatten)]
    dialect: Dialect,
}

impl NewRows {
    pub fn read(&self, mut source: Source, schema: &Schema) -> Result<Rows> {
        let Some(path) = &self.data else { return Ok(source.read_again(None)?.test().clone()) };
        let label = self.label.as_ref().or(source.columns.label.as_ref());
        let reader = label.into_iter().fold(self.dialect.reader(), Reader::label);
        let rows = reader.matching(schema).read_rows(path).map_err(with_flag)?;
        if let (Some(label), None) = (&self.label, rows.labels()) {
            return Err(
                format!("{}: it has no column {label:?} for --label", path.display()).into()
            );
        }
        Ok(rows)
    }
}

impl Dialect {
    fn reader(&self) -> Reader {
        let reader = self.header.into_iter().fold(Reader::new(), Reader::header);
        self.decimal_comma.into_iter().fold(reader, Reader::decimal_comma)
    }
}

/// The readers know no flags, so this adds the one that does what their message asks.
fn with_flag(error: vae::Error) -> String {
    let flags = [
        ("say whether there is a header", "--header yes|no"),
        ("say that there is no header", "--header no"),
        ("say that the decimal mark is", "--decimal-comma yes|no"),
        ("leave it out or make it the label", "--ignore COLUMN, --label COLUMN"),
        ("leave it out", "--ignore COLUMN"),
    ];
    let message = error.to_string();
    match flags.iter().find(|(request, _)| message.contains(request)) {
        Some((_, flag)) => format!("{message} ({flag})"),
        None => message,
    }
}

fn fingerprint(data: &Dataset) -> Result<u32> {
    let schema = Schema::fit(data.train(), vae::data::Scaling::None);
    let (mut crc, mut row) = (crc32fast::Hasher::new(), vec![0.0; schema.columns()]);
    let mut bytes = vec![[0; 4]; row.len()];
    for rows in [data.train(), data.test()] {
        for index in 0..rows.len() {
            schema.fill(rows, &[index], &mut row)?;
            bytes.iter_mut().zip(&row).for_each(|(bytes, x)| *bytes = x.to_le_bytes());
            crc.update(bytes.as_flattened());
        }
    }
    Ok(crc.finalize())
}
