//! The records of a text, with their lines.

use csv::{ReaderBuilder, StringRecord};

use super::Parsed;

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
    /// Without `quotes`, a quotation mark is a character like any other.
    pub fn new(text: &'a str, separator: u8, quotes: bool) -> Self {
        let newline = if text.contains('\n') { b'\n' } else { b'\r' };
        let text = text.as_bytes();
        let mut builder = ReaderBuilder::new();
        builder.delimiter(separator).quoting(quotes).has_headers(false).flexible(true);
        let reader = builder.from_reader(text);
        Self { text, reader, separator, newline, start: 0, line: 1, record: StringRecord::new() }
    }

    /// Moves to the next record, past any lines with nothing on them, and says whether there is one.
    pub fn advance(&mut self) -> Parsed<bool> {
        // csv's own line numbers stop short of the blank lines that it skips.
        let from = self.reader.position().byte() as usize;
        let blanks = self.text[from..].iter().take_while(|byte| b"\r\n".contains(byte)).count();
        let passed = &self.text[self.start..from + blanks];
        self.line += passed.iter().filter(|&&byte| byte == self.newline).count();
        self.start = from + blanks;
        self.reader.read_record(&mut self.record).map_err(|cause| cause.to_string())
    }

    pub fn cells(&self) -> impl Iterator<Item = &str> {
        // A run of spaces is one separator.
        self.record.iter().map(str::trim).filter(|cell| self.separator != b' ' || !cell.is_empty())
    }

    pub fn is_empty(&self) -> bool {
        self.cells().all(str::is_empty)
    }

    pub fn starts_with_quote(&self) -> bool {
        self.raw().starts_with(b"\"")
    }

    /// The line on which the record ends, which is a later one if a quoted cell holds a line break.
    pub fn last_line(&self) -> usize {
        self.line + self.record.as_slice().bytes().filter(|&byte| byte == self.newline).count()
    }

    /// Whether an opening quote has swallowed the rest of the text, which csv lets pass.
    pub fn is_unclosed(&self) -> bool {
        self.reader.position().byte() as usize == self.text.len()
            && self.last_line() > self.line
            && self.raw().iter().filter(|&&byte| byte == b'"').count() % 2 == 1
    }

    /// Whether the record spans lines that would each be a row of `width` cells, but for its quotes.
    pub fn swallows_rows(&self, width: usize) -> bool {
        let separators = |line: &[u8]| line.iter().filter(|&&byte| byte == self.separator).count();
        let lines = self.raw().split(|&byte| byte == self.newline);
        let mut lines = lines.filter(|line| !line.trim_ascii().is_empty());
        self.last_line() > self.line && lines.all(|line| separators(line) + 1 >= width)
    }

    fn raw(&self) -> &[u8] {
        &self.text[self.start..self.reader.position().byte() as usize]
    }
}
