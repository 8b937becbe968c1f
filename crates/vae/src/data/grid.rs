//! Which lines of a text table are its rows.

use std::collections::HashSet;

use super::cell::{is_text, quoted};
use super::dialect::Dialect;
use super::records::Records;
use super::table::Hints;
use super::{Parsed, limits, listed};

/// Words that open a footer, and words that only carry one on, since they are also people's names.
const SUMMARIES: [&str; 10] = [
    "all",
    "total",
    "totals",
    "grand total",
    "sum",
    "mean",
    "average",
    "averages",
    "avg",
    "median",
];
const FURTHER: [&str; 7] = ["min", "max", "count", "n", "sd", "std", "stdev"];

/// A table's rows, all of one width.
pub struct Grid<'a> {
    text: &'a str,
    pub dialect: Dialect,
    hints: &'a Hints,
    /// The line on which the last row starts.
    last_line: usize,
    /// Whether a line of separators alone, between two rows, is a row whose cells are all missing.
    keeps_empty: bool,
    /// What became of the lines that are no rows.
    pub note: String,
}

impl<'a> Grid<'a> {
    pub fn find(
        text: &'a str,
        dialect: Dialect,
        hints: &'a Hints,
        keeps_empty: bool,
    ) -> Parsed<Self> {
        let note = String::new();
        let mut grid = Self { text, dialect, hints, last_line: 0, keeps_empty, note };
        let (mut footer, mut rows, mut end) = (Footer::default(), 0, grid.dialect.first_line - 1);
        let (mut blank, mut records) = (Vec::new(), grid.records());
        while records.advance()? {
            let line = records.line;
            grid.check_quotes(&records)?;
            if line < grid.dialect.first_line {
                end = end.max(records.last_line());
                continue;
            }
            if grid.is_row(&records) {
                blank.extend(end + 1..line);
                end = records.last_line();
            }
            if !records.is_empty() {
                footer.see(&records, grid.last_line, grid.dialect.width);
                (grid.last_line, rows) = (line, rows + 1);
                limits::check_size(rows, grid.dialect.width)?;
            }
        }
        if rows == 0 {
            return Err("it holds a line of text or names, but no rows".into());
        }
        blank.retain(|&line| line < grid.last_line);

        let top = grid.dialect.header.as_ref().map_or(grid.dialect.first_line, |header| header.0);
        grid.note = match grid.dialect.header {
            Some(_) => format!("Line {top} is the header."),
            None => format!("There is no header: line {top} is the first row."),
        };
        grid.skipped("above the table", 1..top);
        grid.skipped("as empty", blank);
        match (footer.start, hints.footer) {
            (None, _) | (_, Some(false)) => {}
            (Some(Start { line, last_row, .. }), Some(true)) => {
                grid.skipped("as a footer", line..=grid.last_line);
                grid.last_line = last_row;
            }
            (Some(Start { line, word, .. }), None) => {
                return Err(format!(
                    "line {line} holds the totals or remarks of a footer, it seems ({}); \
                     say whether there is a footer to skip",
                    quoted(&word)
                ));
            }
        }
        Ok(grid)
    }

    /// Gives each row's line and cells, in order.
    pub fn each_row(&self, mut visit: impl FnMut(usize, &[&str]) -> Parsed<()>) -> Parsed<()> {
        let Dialect { indent, width, first_line, .. } = self.dialect;
        let mut records = self.records();
        while records.advance()? && records.line <= self.last_line {
            let line = records.line;
            if line < first_line || !self.is_row(&records) {
                continue;
            }
            let all: Vec<_> =
                records.cells().map(|cell| self.hints.blank_if_missing(cell)).collect();
            let is_outside =
                |c: usize| !(indent..indent + width).contains(&c) && !all[c].is_empty();
            if all.len() < indent + width || (0..all.len()).any(is_outside) {
                let (found, expected) = (all.len(), indent + width);
                return Err(format!(
                    "line {line} has {found} cells, but the table has {expected} when split at {:?}; \
                     correct the line, or say what the separator is",
                    char::from(self.dialect.separator)
                ));
            }
            visit(line, &all[indent..indent + width])?;
        }
        Ok(())
    }

    fn records(&self) -> Records<'a> {
        Records::new(self.text, self.dialect.separator, self.hints.quotes != Some(false))
    }

    fn is_row(&self, records: &Records) -> bool {
        let Dialect { indent, width, .. } = self.dialect;
        // In a table of one column, pandas writes a missing cell as "".
        let is_spelled_out = records.cells().count() >= (indent + width).max(2)
            || width == 1 && records.starts_with_quote();
        !records.is_empty() || self.keeps_empty && is_spelled_out
    }

    fn check_quotes(&self, records: &Records) -> Parsed<()> {
        let (line, ask) = (records.line, "say whether quotes enclose cells");
        if records.is_unclosed() {
            return Err(format!(
                "line {line} opens a quote that is never closed; close it, or {ask}"
            ));
        }
        if self.hints.quotes.is_none() && records.swallows_rows(self.dialect.width) {
            let last = records.last_line();
            return Err(format!(
                "a quote joins lines {line} to {last}, which could be rows; {ask}"
            ));
        }
        Ok(())
    }

    fn skipped(&mut self, why: &str, lines: impl IntoIterator<Item = usize>) {
        if let Some(lines) = listed("line", lines) {
            self.note += &format!(" Skipped {why}: {lines}.");
        }
    }
}

/// Watches for last rows that sum up the others, or that hold one remark.
#[derive(Default)]
struct Footer {
    start: Option<Start>,
    /// Words that rows have followed, and which are therefore values.
    ordinary: HashSet<String>,
}

struct Start {
    line: usize,
    word: String,
    /// The line of the row before it.
    last_row: usize,
}

impl Footer {
    fn see(&mut self, records: &Records, last_row: usize, width: usize) {
        let among = |words: &[&str]| {
            let is =
                |cell: &str, word: &&str| cell.trim_end_matches(':').eq_ignore_ascii_case(word);
            records.cells().find(|cell| words.iter().any(|word| is(cell, word)))
        };
        let mut cells = records.cells();
        let is_narrow = width > 2 || records.cells().count() < width;
        let remark =
            cells.next().filter(|cell| cells.all(str::is_empty) && is_narrow && is_text(cell));
        match among(&SUMMARIES).or(remark).filter(|word| !self.ordinary.contains(*word)) {
            Some(word) if last_row > 0 => {
                self.start.get_or_insert(Start { line: records.line, word: word.into(), last_row });
            }
            Some(word) => _ = self.ordinary.insert(word.into()),
            None if self.start.is_some() && among(&FURTHER).is_some() => {}
            None => self.ordinary.extend(self.start.take().map(|start| start.word)),
        }
    }
}
