//! CSV, TSV and their kin.

use std::path::Path;

use super::cell::{could_be_thousands, is_missing, is_total, number, quoted, undo_defuse};
use super::dialect::{Dialect, Records};
use super::layout::Request;
use super::rows::{Origin, Rows, Values};
use super::{Parsed, limits};

/// What the user has said about a table. The rest is judged from the file.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hints {
    pub header: Option<bool>,
    pub decimal_mark: Option<char>,
}

pub fn parse(bytes: &[u8], path: &Path, request: &Request, hints: Hints) -> Parsed<Rows> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed || text.contains('\0') {
        return Err("it is not IDX, npy or UTF-8 text; save a table as \"CSV UTF-8\"".into());
    }
    if text
        .split('\n')
        .flat_map(|line| line.split('\r'))
        .any(|line| line.len() > limits::LINE_BYTES)
    {
        return Err(format!("a line is past the limit of {} MiB", limits::LINE_BYTES >> 20));
    }
    let Dialect { separator, indent, width, names, first_line } = Dialect::of(&text, hints.header)?;
    let choice = request.choose(width, names.as_deref(), None)?;
    let mut marks = DecimalMarks::new(separator, hints.decimal_mark);
    let (mut values, mut labels, mut numbers) = (Vec::new(), Vec::new(), Vec::new());

    let mut says_total = false;
    let mut records = Records::new(&text, separator);
    while records.advance()? {
        let line = records.line;
        if records.is_unclosed() {
            return Err(format!("line {line} opens a quote that is never closed"));
        }
        if line < first_line {
            continue;
        }
        let all: Vec<_> = records.cells().collect();
        let is_outside = |c: usize| !(indent..indent + width).contains(&c) && !all[c].is_empty();
        if all.len() < indent + width || (0..all.len()).any(is_outside) {
            let (found, expected) = (all.len(), indent + width);
            return Err(format!("line {line} has {found} cells, but the table has {expected}"));
        }
        let cells = &all[indent..];
        for (column, &c) in choice.kept.iter().enumerate() {
            let place = || format!("line {line}, {}", choice.layout.describe(column));
            let value = value(cells[c], numbers.is_empty());
            values.push(value.map_err(|problem| format!("{}: {problem}", place()))?);
            marks.note(cells[c], place)?;
        }
        labels.extend(choice.label.map(|c| undo_defuse(cells[c]).to_owned()));
        says_total = cells.iter().any(|cell| is_total(cell));
        numbers.push(line);
        limits::check_size(numbers.len(), width)?;
    }
    if numbers.is_empty() {
        return Err("it holds a line of text or names, but no rows".into());
    }
    marks.settle()?;
    if says_total && ends_with_a_sum(&values, choice.kept.len()) {
        let line = numbers[numbers.len() - 1];
        return Err(format!("line {line} holds the totals of the rows above it; remove it"));
    }
    Ok(Rows {
        origin: Origin { path: path.into(), unit: "line", numbers },
        layout: choice.layout,
        values: Values::Floats(values).compact(),
        labels: choice.label.map(|_| labels),
    })
}

/// Whether, in some column, the last value is the sum of the others.
fn ends_with_a_sum(values: &[f32], width: usize) -> bool {
    let (above, last) = values.split_at(values.len() - width);
    last.iter().enumerate().any(|(c, &total)| {
        let sum: f64 = above.iter().skip(c).step_by(width).copied().map(f64::from).sum();
        (sum - f64::from(total)).abs() < 1e-3 * sum.abs()
    })
}

fn value(cell: &str, in_first_row: bool) -> Parsed<f32> {
    number(cell).ok_or_else(|| match quoted(cell) {
        text if is_missing(cell) => format!("the value is missing ({text}); expected a number"),
        text if in_first_row => format!(
            "{text} is not a plain number; if the column holds text, leave it out or make it the label"
        ),
        text => format!("{text} is not a plain number, such as -1234.5"),
    })
}

/// Holds a file to one decimal mark, and notices when that mark might separate thousands.
struct DecimalMarks {
    /// The mark that goes with the separator, which is never in doubt.
    usual: char,
    mark: Option<char>,
    certain: bool,
    /// The place and text of the first number with a mark.
    first: String,
}

impl DecimalMarks {
    fn new(separator: u8, stated: Option<char>) -> Self {
        let usual = if separator == b';' { ',' } else { '.' };
        Self { usual, mark: stated, certain: stated.is_some(), first: String::new() }
    }

    fn note(&mut self, cell: &str, place: impl Fn() -> String) -> Parsed<()> {
        let Some(found) = cell.chars().find(|c| matches!(c, '.' | ',')) else { return Ok(()) };
        let described = || format!("{}: {}", place(), quoted(cell));
        match self.mark {
            None => (self.mark, self.first) = (Some(found), described()),
            Some(mark) if mark != found => {
                return Err(format!(
                    "{} has {found:?}, but the file's decimal mark is {mark:?}; \
                     use one mark, and no thousands separators",
                    described()
                ));
            }
            Some(_) => {}
        }
        self.certain = self.certain || found == self.usual || !could_be_thousands(cell);
        Ok(())
    }

    fn settle(self) -> Parsed<()> {
        match self.mark {
            Some(mark) if !self.certain => Err(format!(
                "{} could be thousands or a fraction; remove thousands separators, \
                 or say that the decimal mark is {mark:?}",
                self.first
            )),
            _ => Ok(()),
        }
    }
}
