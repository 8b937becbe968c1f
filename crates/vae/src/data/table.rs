//! CSV, TSV and their kin.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};

use super::categories::Categories;
use super::cell::{
    SIGNS, could_be_thousands, exact, is_missing, number, quoted, undo_defuse, undress,
};
use super::dialect::Dialect;
use super::grid::Grid;
use super::request::{Choice, Request, Shape};
use super::rows::{Format, Origin, Rows, Values};
use super::survey::Survey;
use super::{Kind, Parsed, limits};

/// The most columns whose faults one message gives.
const MOST_FAULTS: usize = 20;
/// The most words that it gives for each, after the first.
const MOST_WORDS: usize = 5;

/// What the user has said about a table. The rest is judged from the file.
#[derive(Clone, Debug, Default)]
pub struct Hints {
    pub encoding: Option<String>,
    pub separator: Option<u8>,
    pub quotes: Option<bool>,
    /// Lines at the top that are no part of it.
    pub skip: usize,
    pub header: Option<bool>,
    pub footer: Option<bool>,
    pub decimal_mark: Option<char>,
    /// More ways to write a missing cell.
    pub missing: Vec<String>,
}

impl Hints {
    pub fn blank_if_missing<'a>(&self, cell: &'a str) -> &'a str {
        let is =
            |word: &String| word == cell || exact(word).is_some_and(|x| exact(cell) == Some(x));
        if self.missing.iter().any(is) { "" } else { cell }
    }
}

pub fn parse(bytes: &[u8], path: &Path, request: &Request, hints: &Hints) -> Parsed<Rows> {
    let text = decode(bytes, hints.encoding.as_deref())?;
    let known = request.like.as_ref().and_then(|like| like.names.as_deref());
    let is_mixed = request.is_mixed();
    let grid = Grid::find(&text, Dialect::of(&text, hints, known)?, hints, is_mixed)?;
    let survey = match is_mixed && request.like.is_none() {
        true => Survey::of(&grid)?,
        false => Survey::default(),
    };
    let (width, names) = (grid.dialect.width, grid.dialect.names());
    let choice =
        request.choose_among(&Shape { width, names, image: None, colour: None }, &survey.unfit)?;

    let categories =
        |(column, c): (usize, &usize)| match (&request.like, choice.stated.get(&column)) {
            (Some(like), _) => like.categories.get(&column).map(|names| Categories::after(names)),
            (None, Some(Kind::Category)) => Some(Categories::exact()),
            (None, Some(Kind::Binary)) => Some(Categories::default()),
            (None, Some(_)) => None,
            (None, None) => survey.texts.contains(c).then(Categories::default),
        };
    let categories = choice.kept.iter().enumerate().map(categories).collect();
    let marks = DecimalMarks::new(grid.dialect.separator, hints.decimal_mark);
    let cells = Cells { categories, marks, is_mixed, is_later: request.like.is_some() };
    let mut rows = convert(&grid, choice, cells, path)?;
    rows.notes.insert(0, grid.note);
    Ok(rows)
}

fn decode<'a>(bytes: &'a [u8], label: Option<&str>) -> Parsed<std::borrow::Cow<'a, str>> {
    let find = |label: &str| {
        let unknown = || format!("there is no encoding {}; try windows-1252", quoted(label));
        Encoding::for_label(label.as_bytes()).ok_or_else(unknown)
    };
    let (text, encoding, malformed) = label.map_or(Ok(UTF_8), find)?.decode(bytes);
    if malformed || text.contains('\0') {
        let line = text.split(['\u{fffd}', '\0']).next().unwrap_or("").matches('\n').count() + 1;
        return Err(format!(
            "it is not IDX, npy, npz or PNG, and line {line} is not {} text; if it is a table, \
             say what its encoding is, such as windows-1252",
            encoding.name()
        ));
    }
    let mut lines = text.split('\n').flat_map(|line| line.split('\r'));
    if lines.any(|line| line.len() > limits::LINE_BYTES) {
        return Err(format!("a line is past the limit of {} MiB", limits::LINE_BYTES >> 20));
    }
    Ok(text)
}

/// Reads the chosen cells, or reports the first fault of every column that has one, and its other words.
fn convert(grid: &Grid, choice: Choice, mut cells: Cells, path: &Path) -> Parsed<Rows> {
    let Choice { kept, label, mut layout, stated, mut notes } = choice;
    let mut values =
        if cells.is_mixed { Values::Doubles(Vec::new()) } else { Values::Floats(Vec::new()) };
    let (mut labels, mut numbers, mut faults) = (Vec::new(), Vec::new(), BTreeMap::new());
    grid.each_row(|line, row| {
        for (column, &c) in kept.iter().enumerate() {
            // A column that the user says holds numbers may write them with a sign.
            let may_have_sign = stated.contains_key(&column) || layout.signed.contains(&column);
            let has_sign =
                may_have_sign && cells.categories[column].is_none() && row[c].contains(SIGNS);
            layout.signed.extend(has_sign.then_some(column));
            let bare = has_sign.then(|| undress(row[c]));
            let place = || format!("line {line}, {}", layout.describe(column));
            match cells.value(column, bare.as_deref().unwrap_or(row[c]), place) {
                Ok(value) => values.push(value),
                Err(fault) => {
                    let first =
                        || (format!("{}: {fault}", place()), row[c].to_owned(), BTreeSet::new());
                    let (_, word, others) = faults.entry(column).or_insert_with(first);
                    if others.len() < MOST_WORDS && word != row[c] {
                        others.insert(quoted(row[c]));
                    }
                }
            }
        }
        labels.extend(label.map(|c| undo_defuse(row[c]).to_owned()));
        numbers.push(line);
        Ok(())
    })?;
    if !faults.is_empty() {
        let more = faults.len().saturating_sub(MOST_FAULTS);
        let more = (more > 0).then(|| format!("and so for {more} more columns"));
        let describe =
            |(fault, _, others): (String, String, BTreeSet<String>)| match others.is_empty() {
                true => fault,
                false => format!("{fault} (so too {})", Vec::from_iter(others).join(", ")),
            };
        let faults: Vec<_> =
            faults.into_values().take(MOST_FAULTS).map(describe).chain(more).collect();
        let fix = match (cells.is_mixed, cells.is_later) {
            (true, true) => "Correct such a cell, or say that it is missing",
            (true, false) => {
                "Correct such a cell, say that it is missing, say what its column is, or leave it out"
            }
            (false, true) => "Correct such a cell",
            (false, false) => "Correct such a column, leave it out or make it the label",
        };
        return Err(format!("{}. {fix}", faults.join("; ")));
    }
    cells.marks.settle()?;
    for (column, found) in cells.categories.into_iter().enumerate() {
        let Some((names, merged)) = found.map(Categories::finish) else { continue };
        notes
            .extend(merged.map(|merged| format!("In {}, read {merged}.", layout.describe(column))));
        layout.categories.insert(column, names);
    }
    let origin = Origin { path: path.into(), format: Format::Text, numbers, files: None };
    let rows = Rows::new(origin, layout, values.compact(), label.map(|_| labels));
    Ok(Rows { stated, notes, ..rows })
}

/// Turns cells into values.
struct Cells {
    /// For each kept column that holds text.
    categories: Vec<Option<Categories>>,
    marks: DecimalMarks,
    is_mixed: bool,
    /// Whether a training file has settled the columns.
    is_later: bool,
}

impl Cells {
    fn value(&mut self, column: usize, cell: &str, place: impl Fn() -> String) -> Parsed<f64> {
        if let Some(categories) = &mut self.categories[column] {
            return categories.index(cell);
        }
        match if self.is_mixed { exact(cell) } else { number(cell).map(f64::from) } {
            Some(value) => self.marks.note(cell, place).map(|()| value),
            None if !is_missing(cell) => {
                Err(format!("{} is not a plain number, such as -1234.5", quoted(cell)))
            }
            None if self.is_mixed => Ok(f64::NAN),
            None => Err(format!("the value is missing ({})", quoted(cell))),
        }
    }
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
                    "{} has {found:?}, but the file's decimal mark is {mark:?}, \
                     and thousands take no separator",
                    quoted(cell)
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
