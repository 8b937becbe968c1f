//! A table that prints as aligned text, HTML and CSV.

use std::fmt;
use std::path::Path;

use unicode_width::UnicodeWidthStr;

use stochgrad::Result;

use crate::text::{escape, number, printable};
use crate::{Measurement, error};

/// One entry of a [`Table`], made by `into()` from text, an integer, a float, a [`Measurement`] or an `Option` of these.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cell(Value);

#[derive(Clone, Debug, Default, PartialEq)]
enum Value {
    #[default]
    Empty,
    Text(String),
    Integer(i128),
    Real(f64),
    Measured(Measurement),
}

macro_rules! cell_from {
    ($($source:ty),+ => |$x:ident| $value:expr) => {$(
        impl From<$source> for Cell {
            fn from($x: $source) -> Self {
                Self($value)
            }
        }
    )+};
}

cell_from!(String => |text| Value::Text(text));
cell_from!(&str, &String => |text| Value::Text(text.to_owned()));
cell_from!(i32, i64, u32, u64, usize => |n| Value::Integer(n as i128));
cell_from!(f64 => |x| Value::Real(x));
cell_from!(Measurement => |x| Value::Measured(x));
cell_from!(f32 => |x| Value::Real(x.into()));

impl<T: Into<Cell>> From<Option<T>> for Cell {
    fn from(value: Option<T>) -> Self {
        value.map(Into::into).unwrap_or_default()
    }
}

impl Cell {
    /// Its text, if it holds text.
    pub fn text(&self) -> Option<&str> {
        if let Value::Text(text) = &self.0 { Some(text) } else { None }
    }

    /// Its number, if it holds an integer, a float or a measurement.
    pub fn number(&self) -> Option<f64> {
        match self.0 {
            Value::Integer(n) => Some(n as f64),
            Value::Real(x) => Some(x),
            Value::Measured(x) => Some(x.value()),
            Value::Empty | Value::Text(_) => None,
        }
    }

    /// Its measurement, if it holds one.
    pub fn measurement(&self) -> Option<Measurement> {
        if let Value::Measured(x) = self.0 { Some(x) } else { None }
    }

    fn shown(&self) -> String {
        match &self.0 {
            Value::Empty => String::new(),
            Value::Text(text) => printable(text),
            Value::Integer(n) => n.to_string(),
            Value::Real(x) => number(*x, 4),
            Value::Measured(x) => x.to_string(),
        }
    }

    fn csv_field(&self) -> String {
        match &self.0 {
            Value::Real(x) => format!("{x:?}"),
            Value::Text(text) => inert(text),
            Value::Measured(x) => Self::from(x.value()).csv_field(),
            Value::Empty | Value::Integer(_) => self.shown(),
        }
    }
}

/// A leading apostrophe keeps a spreadsheet from running text as a formula.
fn inert(text: &str) -> String {
    let formula = text.trim_start().starts_with(['=', '+', '-', '@']);
    if formula { format!("'{text}") } else { text.to_owned() }
}

/// Rows under named columns. Text and HTML show four significant digits; CSV keeps them all.
///
/// ```
/// use stochgrad_lab::Table;
///
/// let table = Table::new(["estimator", "variance"]).row(["score".into(), 30.25.into()]);
/// println!("{table}");
/// assert_eq!(table.to_csv(), "estimator,variance\nscore,30.25\n");
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    header: Vec<Cell>,
    rows: Vec<Vec<Cell>>,
}

impl Table {
    /// A table with these columns and no rows.
    pub fn new(columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let header = columns.into_iter().map(|name| Cell::from(name.into())).collect();
        Self { header, rows: Vec::new() }
    }

    /// Adds a row. A short one ends in empty cells, and a long one adds unnamed columns.
    #[must_use]
    pub fn row(mut self, cells: impl IntoIterator<Item = Cell>) -> Self {
        let row: Vec<Cell> = cells.into_iter().collect();
        self.header.resize(self.header.len().max(row.len()), Cell::default());
        self.rows.push(row);
        self
    }

    /// The name of each column.
    pub fn columns(&self) -> impl ExactSizeIterator<Item = &str> {
        self.header.iter().map(|name| name.text().unwrap_or_default())
    }

    /// The cells of each row, as they were added.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = &[Cell]> {
        self.rows.iter().map(Vec::as_slice)
    }

    /// The table as an HTML `<table>` element.
    pub fn to_html(&self) -> String {
        let numeric = self.numeric_columns();
        let mut html = String::from("<table>\n");
        for (index, line) in self.lines(Cell::shown).enumerate() {
            let tag = if index == 0 { "th" } else { "td" };
            html += "<tr>";
            for (text, &numeric) in line.iter().zip(&numeric) {
                let class = if numeric { " class=\"number\"" } else { "" };
                html += &format!("<{tag}{class}>{}</{tag}>", escape(text));
            }
            html += "</tr>\n";
        }
        html + "</table>\n"
    }

    /// The table as CSV. Text that starts with `=`, `+`, `-` or `@` gets a leading apostrophe.
    pub fn to_csv(&self) -> String {
        let mut writer = csv::Writer::from_writer(Vec::new());
        for line in self.lines(Cell::csv_field) {
            writer.write_record(line).expect("lines are equally long, and go to memory");
        }
        let bytes = writer.into_inner().expect("memory needs no flushing");
        String::from_utf8(bytes).expect("every field was a string")
    }

    /// Writes [`to_csv`](Self::to_csv) to a file.
    #[track_caller]
    pub fn save_csv(&self, path: impl AsRef<Path>) -> Result<()> {
        error::write(path.as_ref(), &self.to_csv())
    }

    /// The header and then each row, all of one length.
    fn lines(&self, show: fn(&Cell) -> String) -> impl Iterator<Item = Vec<String>> {
        std::iter::once(&self.header).chain(&self.rows).map(move |row| {
            (0..self.header.len()).map(|i| row.get(i).map(show).unwrap_or_default()).collect()
        })
    }

    fn numeric_columns(&self) -> Vec<bool> {
        let numeric = |cell: &Cell| !matches!(cell.0, Value::Empty | Value::Text(_));
        let column = |i| self.rows.iter().any(|row| row.get(i).is_some_and(numeric));
        (0..self.header.len()).map(column).collect()
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let numeric = self.numeric_columns();
        let mut lines: Vec<_> = self.lines(Cell::shown).collect();
        let widest = |i: usize| lines.iter().map(|line| line[i].width()).max().unwrap_or(0);
        let widths: Vec<usize> = (0..numeric.len()).map(widest).collect();
        lines.insert(1, widths.iter().map(|&width| "-".repeat(width)).collect());
        for line in lines {
            let padded = line.into_iter().enumerate().map(|(i, text)| {
                let padding = " ".repeat(widths[i] - text.width());
                if numeric[i] { padding + &text } else { text + &padding }
            });
            writeln!(f, "{}", padded.collect::<Vec<_>>().join("  ").trim_end())?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_aligns_left_and_numbers_right_by_displayed_width() {
        let table = Table::new(["site", "variance"])
            .row(["平均".into(), 1234.56.into()])
            .row(["z".into(), (-0.000_012_346).into()])
            .row(["b".into(), 0.5.into(), 7.into()])
            .row(["a\nb".into()]);
        let expected = "site   variance\n----  ---------  -\n平均       1235\nz     -1.235e-5\nb        0.5000  7\na b\n";
        assert_eq!(table.to_string(), expected);
    }

    #[test]
    fn csv_keeps_formulas_as_text_and_numbers_as_numbers() {
        let table = Table::new(["=1+1", "x"])
            .row(["-2".into(), (-2).into()])
            .row(["@a".into(), (-0.123456789012).into()])
            .row([" +b".into(), f64::NEG_INFINITY.into()])
            .row(["<script>\"&,".into(), None::<f64>.into()]);
        let expected = "'=1+1,x\n'-2,-2\n'@a,-0.123456789012\n' +b,-inf\n\"<script>\"\"&,\",\n";
        assert_eq!(table.to_csv(), expected);
    }
}
