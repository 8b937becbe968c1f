//! One cell of a text table.

use std::borrow::Cow;

/// What spreadsheets, R, pandas and SQL write where there is no value.
const MISSING: [&str; 9] = ["", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-"];
/// A spreadsheet runs a cell that starts with one of these.
const FORMULA: [char; 6] = ['=', '+', '-', '@', '\t', '\r'];

/// The cell's value, with a point or a comma as its decimal mark.
pub fn number(cell: &str) -> Option<f32> {
    let value = match cell.parse() {
        Ok(value) => value,
        Err(_) if cell.eq_ignore_ascii_case("true") => 1.0,
        Err(_) if cell.eq_ignore_ascii_case("false") => 0.0,
        Err(_) => cell.replace(',', ".").replace('−', "-").parse().ok()?,
    };
    (!f32::is_nan(value)).then_some(value)
}

pub fn is_missing(cell: &str) -> bool {
    MISSING.iter().any(|word| cell.eq_ignore_ascii_case(word))
}

pub fn is_total(cell: &str) -> bool {
    let cell = cell.trim_end_matches(':');
    ["total", "totals", "grand total", "sum"].iter().any(|word| cell.eq_ignore_ascii_case(word))
}

pub fn is_text(cell: &str) -> bool {
    number(cell).is_none() && !is_missing(cell)
}

/// Whether the mark in a number such as 1,234 or 12.500 could separate thousands.
pub fn could_be_thousands(cell: &str) -> bool {
    cell.trim_start_matches(['-', '+']).split_once(['.', ',']).is_some_and(|(high, low)| {
        (1..=3).contains(&high.len())
            && !high.starts_with('0')
            && low.len() == 3
            && low.bytes().all(|digit| digit.is_ascii_digit())
    })
}

/// The start of a user's text, in quotes and on one line, for a message.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(40) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// Puts an apostrophe before text that a spreadsheet would run as a formula.
pub fn defuse(text: &str) -> Cow<'_, str> {
    if text.starts_with(FORMULA) { format!("'{text}").into() } else { text.into() }
}

/// The inverse of [`defuse`], so that a file written here reads back under the same names.
pub fn undo_defuse(text: &str) -> &str {
    text.strip_prefix('\'').filter(|rest| rest.starts_with(FORMULA)).unwrap_or(text)
}
