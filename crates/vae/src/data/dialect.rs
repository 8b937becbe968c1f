//! How a text table is laid out, judged from its first records: separator, titles and header.

use csv::{ReaderBuilder, StringRecord};

use super::cell::{is_text, number, quoted, undo_defuse};
use super::{Parsed, limits};

/// The records that the layout is judged from, unless fewer hold `SAMPLE_CELLS`.
const SAMPLE: usize = 100;
const SAMPLE_CELLS: usize = 4_000_000;

/// The non-blank records of a text.
pub struct Records<'a> {
    text: &'a [u8],
    reader: csv::Reader<&'a [u8]>,
    separator: u8,
    newline: u8,
    /// Where the current record starts, as a byte offset and as a line.
    start: usize,
    pub line: usize,
    record: StringRecord,
}

impl<'a> Records<'a> {
    pub fn new(text: &'a str, separator: u8) -> Self {
        let newline = if text.contains('\n') { b'\n' } else { b'\r' };
        let text = text.as_bytes();
        let mut builder = ReaderBuilder::new();
        let reader =
            builder.delimiter(separator).has_headers(false).flexible(true).from_reader(text);
        Self { text, reader, separator, newline, start: 0, line: 1, record: StringRecord::new() }
    }

    /// Moves to the next record, and says whether there is one.
    pub fn advance(&mut self) -> Parsed<bool> {
        loop {
            // csv's own line numbers stop short of the blank lines that it skips.
            let from = self.reader.position().byte() as usize;
            let blanks = self.text[from..].iter().take_while(|byte| b"\r\n".contains(byte)).count();
            let passed = &self.text[self.start..from + blanks];
            self.line += passed.iter().filter(|&&byte| byte == self.newline).count();
            self.start = from + blanks;
            if !self.reader.read_record(&mut self.record).map_err(|cause| cause.to_string())? {
                return Ok(false);
            }
            if self.cells().any(|cell| !cell.is_empty()) {
                return Ok(true);
            }
        }
    }

    pub fn cells(&self) -> impl Iterator<Item = &str> {
        // A run of spaces is one separator.
        self.record.iter().map(str::trim).filter(|cell| self.separator != b' ' || !cell.is_empty())
    }

    /// Whether an opening quote has swallowed the rest of the text, which csv lets pass.
    pub fn is_unclosed(&self) -> bool {
        self.reader.position().byte() as usize == self.text.len()
            && self.record.as_slice().contains(char::from(self.newline))
            && self.text[self.start..].iter().filter(|&&byte| byte == b'"').count() % 2 == 1
    }
}

/// A record of the sample, without its trailing empty cells.
struct Line {
    number: usize,
    cells: Vec<String>,
}

impl Line {
    fn numbers(&self) -> impl Iterator<Item = f32> {
        self.cells.iter().filter_map(|cell| number(cell))
    }
}

pub struct Dialect {
    pub separator: u8,
    /// Empty columns to the left of the table.
    pub indent: usize,
    pub width: usize,
    pub names: Option<Vec<String>>,
    /// The data starts on this line or after it.
    pub first_line: usize,
}

impl Dialect {
    /// `header` overrides the judgement of whether the table starts with names.
    pub fn of(text: &str, header: Option<bool>) -> Parsed<Self> {
        let (separator, mut lines) = split_best(text)?;
        let margin = |line: &Line| line.cells.iter().take_while(|cell| cell.is_empty()).count();
        let indent = lines.iter().map(margin).min().ok_or("it holds no rows")?;
        lines.iter_mut().for_each(|line| drop(line.cells.drain(..indent)));

        let body = Body::of(&lines);
        let titles = (0..lines.len() - 1).take_while(|&i| body.is_title(&lines[i], &lines[i + 1]));
        let (titles, table) = lines.split_at(titles.count());
        let first = &table[0];
        let has_header = match header {
            Some(stated) => stated,
            None => body.is_header(first, titles.last(), separator)?,
        };
        let width = first.cells.len().max(body.numeric.len());
        let names = has_header.then(|| {
            let name = |c| first.cells.get(c).map_or("", |cell: &String| cell.as_str());
            // numpy.savetxt writes its header as a comment.
            (0..width).map(|c| undo_defuse(name(c).trim_start_matches("# ")).into()).collect()
        });
        let width = if has_header { width } else { body.numeric.len() };
        let first_line = first.number + usize::from(has_header);
        Ok(Self { separator, indent, width, names, first_line })
    }
}

/// The separator that uncovers the most numbers, and the sample that it gives.
fn split_best(text: &str) -> Parsed<(u8, Vec<Line>)> {
    let score = |lines: &[Line]| {
        let numbers: usize = lines.iter().map(|line| line.numbers().count()).sum();
        (numbers, usual_width(lines))
    };
    // Only a higher count displaces an earlier separator, so 1,5;2,5 is two numbers.
    let mut best = (b'\t', sample(text, b'\t')?);
    for separator in *b";|, " {
        let (numbers, width) = score(&best.1);
        // Spaces also occur inside cells, so they are the last resort.
        if separator == b' ' && width > 1 {
            break;
        }
        let lines = sample(text, separator)?;
        let (new_numbers, new_width) = score(&lines);
        if new_width > 1 && (new_numbers > numbers || width <= 1 && separator != b' ') {
            best = (separator, lines);
        }
    }
    Ok(best)
}

fn sample(text: &str, separator: u8) -> Parsed<Vec<Line>> {
    let mut records = Records::new(text, separator);
    let (mut lines, mut total) = (Vec::new(), 0);
    while lines.len() < SAMPLE && total < SAMPLE_CELLS && records.advance()? {
        limits::check_size(1, records.cells().count())?;
        let mut cells: Vec<String> = records.cells().map(Into::into).collect();
        total += cells.len();
        while cells.pop_if(|cell| cell.is_empty()).is_some() {}
        if separator == b' ' && cells.len() > 1 && cells[0] == "#" {
            cells.remove(0);
        }
        lines.push(Line { number: records.line, cells });
    }
    Ok(lines)
}

/// The commonest width, and the later one of a tie.
fn usual_width(lines: &[Line]) -> usize {
    let widths = || lines.iter().map(|line| line.cells.len());
    widths().max_by_key(|&width| widths().filter(|&other| other == width).count()).unwrap_or(0)
}

/// What the usual record looks like.
struct Body {
    /// For each column, whether it mostly holds numbers.
    numeric: Vec<bool>,
}

impl Body {
    fn of(lines: &[Line]) -> Self {
        let width = usual_width(lines);
        let usual = || lines.iter().filter(|line| line.cells.len() == width);
        let numbers = |c: usize| usual().filter(|line| number(&line.cells[c]).is_some()).count();
        Self { numeric: (0..width).map(|c| 2 * numbers(c) >= usual().count()).collect() }
    }

    /// The line's cells in the numeric columns.
    fn over_numbers<'a>(&self, line: &'a Line) -> impl Iterator<Item = &'a str> {
        let cells = line.cells.iter().zip(&self.numeric);
        cells.filter_map(|(cell, &numeric)| numeric.then_some(cell.as_str()))
    }

    fn has_names(&self, line: &Line) -> bool {
        self.over_numbers(line).any(is_text) || line.numbers().next().is_none()
    }

    fn is_title(&self, line: &Line, next: &Line) -> bool {
        let (cells, width) = (line.cells.len(), self.numeric.len());
        let remark = line.cells[0].starts_with('#') || cells > width;
        is_text(&line.cells[0]) && (cells < width || remark && self.has_names(next))
    }

    /// A wrong guess would drop a row or train on names, so doubt is an error.
    fn is_header(&self, first: &Line, above: Option<&Line>, separator: u8) -> Parsed<bool> {
        let doubt = |why: String| {
            let line = first.number;
            Err(format!(
                "line {line} could be a header or data: {why}; say whether there is a header"
            ))
        };
        let numbers: Vec<_> = self.over_numbers(first).filter_map(number).collect();
        if let Some(c) = (0..first.cells.len().min(self.numeric.len()))
            .find(|&c| self.numeric[c] && is_text(&first.cells[c]))
        {
            if numbers.is_empty() {
                return Ok(true);
            }
            return doubt(format!(
                "column {} holds {} among numbers",
                c + 1,
                quoted(&first.cells[c])
            ));
        }
        // pandas names columns 0, 1, 2, and people name them by year.
        let counts_up =
            numbers.len() > 2 && numbers.windows(2).all(|pair| pair[1] == pair[0] + 1.0);
        if counts_up && (numbers[0] == 0.0 || (1900.0..2100.0).contains(&numbers[0])) {
            return doubt(format!("it counts up from {}", numbers[0]));
        }
        let split_decimal = separator == b','
            && self.numeric == [true, true]
            && !first.cells.iter().any(|cell| cell.contains('.'));
        match above {
            Some(title) if split_decimal || title.cells.len() > 1 => Err(format!(
                "line {} has {} names but line {} has {} cells; check for decimal commas, \
                 or say that there is no header",
                title.number,
                title.cells.len(),
                first.number,
                first.cells.len()
            )),
            _ => Ok(!self.numeric.contains(&true) && self.has_names(first)),
        }
    }
}
