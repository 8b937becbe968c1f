//! How a text table is laid out, judged from its first records: separator, titles and header.

use std::collections::HashSet;

use super::cell::{is_missing, is_text, number, quoted, undo_defuse};
use super::records::Records;
use super::table::Hints;
use super::{Parsed, limits};

/// The records that the layout is judged from, unless fewer hold `SAMPLE_CELLS`.
const SAMPLE: usize = 100;
const SAMPLE_CELLS: usize = 4_000_000;

/// A record of the sample.
struct Line {
    number: usize,
    /// Its cells, without the empty ones at its end, and how many there are with them.
    cells: Vec<String>,
    padded: usize,
    is_quoted: bool,
}

impl Line {
    fn numbers(&self) -> impl Iterator<Item = f32> {
        self.cells.iter().filter_map(|cell| number(cell))
    }

    fn cell(&self, c: usize) -> &str {
        self.cells.get(c).map_or("", String::as_str)
    }
}

pub struct Dialect {
    pub separator: u8,
    /// Empty columns to the left of the table.
    pub indent: usize,
    pub width: usize,
    /// The header's line and names.
    pub header: Option<(usize, Vec<String>)>,
    /// The data starts on this line or after it.
    pub first_line: usize,
}

impl Dialect {
    /// `known` has the names in the training file, if this is a later one.
    pub fn of(text: &str, hints: &Hints, known: Option<&[String]>) -> Parsed<Self> {
        let (separator, mut lines) = match hints.separator {
            Some(separator) => (separator, sample(text, separator, hints)?),
            None => split_best(text, hints)?,
        };
        let margin = |line: &Line| line.cells.iter().take_while(|cell| cell.is_empty()).count();
        let indent = lines.iter().map(margin).min().ok_or("it holds no rows")?;
        lines.iter_mut().for_each(|line| drop(line.cells.drain(..indent)));

        let body = Body::of(&lines);
        let titles =
            (0..lines.len() - 1).take_while(|&i| body.is_title(&lines[i], &lines[i + 1..]));
        let (titles, table) = lines.split_at(titles.count());
        let (first, above, width) = (&table[0], titles.last(), body.numeric.len());
        // R's `write.table` gives the column of row names no name.
        let is_short_header = |line: &&Line| {
            let is_sure = hints.header.unwrap_or(line.is_quoted) && (line.is_quoted || width > 2);
            is_sure && line.cells.len() + 1 == width && !body.has_names(first)
        };
        if let Some(line) = above.filter(is_short_header) {
            let header = Some((line.number, [&[String::new()], &line.cells[..]].concat()));
            return Ok(Self { separator, indent, width, header, first_line: first.number });
        }
        let has_header = match (hints.header, known) {
            (Some(stated), _) => stated,
            (None, Some(names)) if repeats(first, names) => true,
            (None, _) => body.is_header(table, above, separator)?,
        };
        let width = if has_header { first.cells.len().max(width) } else { width };
        // numpy.savetxt writes its header as a comment.
        let name = |c| undo_defuse(first.cell(c).trim_start_matches("# ")).into();
        let header = has_header.then(|| (first.number, (0..width).map(name).collect()));
        let first_line = first.number + usize::from(has_header);
        Ok(Self { separator, indent, width, header, first_line })
    }

    pub fn names(&self) -> Option<&[String]> {
        self.header.as_ref().map(|(_, names)| &names[..])
    }
}

/// Whether the line holds most of these names.
fn repeats(line: &Line, names: &[String]) -> bool {
    let cells: HashSet<_> = line.cells.iter().map(|cell| cell.to_lowercase()).collect();
    2 * names.iter().filter(|name| cells.contains(&name.to_lowercase())).count() > names.len()
}

/// The separator that splits the most lines alike, and the sample that it gives.
fn split_best(text: &str, hints: &Hints) -> Parsed<(u8, Vec<Line>)> {
    let score = |lines: &[Line]| {
        let numbers: usize = lines.iter().map(|line| line.numbers().count()).sum();
        let usual = usual_padding(lines);
        let alike = lines.iter().filter(|line| usual > 1 && line.padded == usual).count();
        (alike > 0 && numbers > 0, alike, numbers)
    };
    // Only a higher score displaces an earlier separator, so 1,5;2,5 is two numbers.
    let mut best = (b'\t', sample(text, b'\t', hints)?);
    for separator in *b";|, " {
        let lines = sample(text, separator, hints)?;
        let (old, new) = (score(&best.1), score(&lines));
        // Spaces also occur inside cells, so they are the last resort.
        let is_needed = separator != b' ' || !old.0 && new.1 >= old.1 && new.2 > old.2;
        if new.1 > 0 && new > old && is_needed {
            best = (separator, lines);
        }
    }
    Ok(best)
}

fn sample(text: &str, separator: u8, hints: &Hints) -> Parsed<Vec<Line>> {
    let mut records = Records::new(text, separator, hints.quotes != Some(false));
    let (mut lines, mut total) = (Vec::new(), 0);
    while lines.len() < SAMPLE && total < SAMPLE_CELLS && records.advance()? {
        if records.is_empty() || records.line <= hints.skip {
            continue;
        }
        limits::check_size(1, records.cells().count())?;
        let mut cells: Vec<String> = records.cells().map(Into::into).collect();
        if separator == b' ' && cells.len() > 1 && cells[0] == "#" {
            cells.remove(0);
        }
        let padded = cells.len();
        let is_marked =
            |cell: &&mut String| !cell.is_empty() && hints.blank_if_missing(cell).is_empty();
        cells.iter_mut().filter(is_marked).for_each(|cell| *cell = "NA".into());
        total += padded;
        while cells.pop_if(|cell| cell.is_empty()).is_some() {}
        let (number, is_quoted) = (records.line, records.starts_with_quote());
        lines.push(Line { number, cells, padded, is_quoted });
    }
    Ok(lines)
}

/// The commonest number of cells, and the later one of a tie.
fn usual_padding(lines: &[Line]) -> usize {
    let widths = || lines.iter().map(|line| line.padded);
    widths().max_by_key(|&width| widths().filter(|&other| other == width).count()).unwrap_or(0)
}

/// What the usual record looks like.
struct Body {
    padded: usize,
    /// For each column, whether it mostly holds numbers.
    numeric: Vec<bool>,
}

impl Body {
    fn of(lines: &[Line]) -> Self {
        let padded = usual_padding(lines);
        let usual = || lines.iter().filter(|line| line.padded == padded);
        let width = usual().map(|line| line.cells.len()).max().unwrap_or(0);
        let is_numeric = |c| {
            let cells = || usual().map(|line| line.cell(c)).filter(|cell| !is_missing(cell));
            2 * cells().filter_map(number).count() >= cells().count().max(1)
        };
        Self { padded, numeric: (0..width).map(is_numeric).collect() }
    }

    /// The line's cells in the numeric columns, by column.
    fn over_numbers<'a>(&self, line: &'a Line) -> impl Iterator<Item = (usize, &'a str)> {
        let cells = line.cells.iter().map(String::as_str).enumerate().zip(&self.numeric);
        cells.filter_map(|(cell, &numeric)| numeric.then_some(cell))
    }

    fn has_text_over_numbers(&self, line: &Line) -> bool {
        self.over_numbers(line).any(|(_, cell)| is_text(cell))
    }

    fn has_names(&self, line: &Line) -> bool {
        self.has_text_over_numbers(line) || line.numbers().next().is_none()
    }

    fn is_title(&self, line: &Line, below: &[Line]) -> bool {
        let (cells, width) = (line.cells.len(), self.numeric.len());
        let is_remark = line.cells[0].starts_with('#') || cells > width;
        // A row whose last cells are empty is as short as a padded title, but no header follows it.
        let is_no_row = line.padded != self.padded
            || cells == 1
            || below.iter().take(10).any(|line| self.has_text_over_numbers(line));
        is_text(&line.cells[0])
            && (cells < width && is_no_row || is_remark && self.has_names(&below[0]))
    }

    /// A wrong guess would drop a row or train on names, so doubt is an error.
    fn is_header(&self, table: &[Line], above: Option<&Line>, separator: u8) -> Parsed<bool> {
        let (first, below) = (&table[0], &table[1..]);
        let doubt = |why: &str| {
            let line = first.number;
            Err(format!(
                "line {line} could be a header or data: {why}; say whether there is a header"
            ))
        };
        if let Some((c, text)) = self.over_numbers(first).find(|(_, cell)| is_text(cell)) {
            return match self.over_numbers(first).any(|(_, cell)| number(cell).is_some()) {
                true => doubt(&format!("column {} holds {} among numbers", c + 1, quoted(text))),
                false => Ok(true),
            };
        }
        if let Some(why) = self.oddity(first, below) {
            return doubt(why);
        }
        let split_decimal = separator == b','
            && self.numeric == [true, true]
            && !first.cells.iter().any(|cell| cell.contains('.'));
        if let Some(title) = above.filter(|title| split_decimal || title.cells.len() > 1)
            && !self.has_names(first)
        {
            return Err(format!(
                "line {} has {} names but line {} has {} cells; check for decimal commas, \
                 or say whether there is a header",
                title.number,
                title.cells.len(),
                first.number,
                first.cells.len()
            ));
        }
        if self.numeric.contains(&true) || !self.has_names(first) {
            return Ok(false);
        }
        let recurs = |&c: &usize| below.iter().any(|line| line.cell(c) == first.cell(c));
        match (0..first.cells.len()).find(recurs).filter(|&c| !first.cell(c).is_empty()) {
            Some(c) => doubt(&format!("{} stands below it too", quoted(first.cell(c)))),
            None => Ok(true),
        }
    }

    /// Why a first line of numbers may be names, such as pandas' 0, 1, 2, or years or wavelengths.
    fn oddity(&self, first: &Line, below: &[Line]) -> Option<&'static str> {
        let numbers = |line| Vec::from_iter(self.over_numbers(line).filter_map(|(_, x)| number(x)));
        let is_series = |line| {
            let x: Vec<f32> = numbers(line);
            let are_years = x.iter().all(|x| (1900.0..2100.0).contains(x) && x.fract() == 0.0);
            let is_even = x.len() > 2 && x.windows(2).all(|pair| pair[1] - pair[0] == x[1] - x[0]);
            x.len() > 1 && x[0] != x[1] && (are_years || is_even)
        };
        let stands_apart = |(c, cell): (usize, &str)| {
            let others = || below.iter().map(|line| line.cell(c)).filter(|x| number(x).is_some());
            let has_mark = |cell: &&str| cell.contains(['.', ',']);
            let ends = |(low, high): (f32, f32), x: f32| (low.min(x), high.max(x));
            let (low, high) = others().filter_map(number).fold((f32::MAX, f32::MIN), ends);
            let is_far = |x| low < high && !(2.0 * low - high..=2.0 * high - low).contains(&x);
            let is_bare =
                !has_mark(&cell) && 4 * others().filter(has_mark).count() > 3 * others().count();
            others().count() > 2 && number(cell).is_some_and(|x| is_far(x) || is_bare)
        };
        let count = numbers(first).len();
        if is_series(first) && !below.first().is_some_and(is_series) {
            Some("its numbers are years, or evenly spaced")
        } else {
            let apart = self.over_numbers(first).filter(|&cell| stands_apart(cell)).count();
            (2 * apart > count).then_some("its numbers are unlike those below them")
        }
    }
}
