//! One cell of a text table.

use std::borrow::Cow;
use std::str::FromStr;

/// What spreadsheets, R, pandas and SQL write where there is no value.
const ABSENT: [&str; 13] =
    ["", "NA", "na", "<NA>", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "\\N", "?"];
/// Currencies, and the percent sign.
pub const SIGNS: [char; 5] = ['$', '€', '£', '¥', '%'];
/// A spreadsheet runs a cell that starts with one of these.
const FORMULA: [char; 6] = ['=', '+', '-', '@', '\t', '\r'];

/// The cell's value, with a point or a comma as its decimal mark.
pub fn number(cell: &str) -> Option<f32> {
    parse(cell).filter(|x: &f32| !x.is_nan())
}

/// The same, to sixteen digits.
pub fn exact(cell: &str) -> Option<f64> {
    parse(cell).filter(|x: &f64| !x.is_nan())
}

fn parse<F: FromStr + From<bool>>(cell: &str) -> Option<F> {
    match cell.parse() {
        Ok(value) => Some(value),
        Err(_) if is_truth(cell) => Some(cell.eq_ignore_ascii_case("true").into()),
        Err(_) => cell.replace(',', ".").replace('−', "-").parse().ok(),
    }
}

pub fn is_truth(cell: &str) -> bool {
    cell.eq_ignore_ascii_case("true") || cell.eq_ignore_ascii_case("false")
}

/// Whether the cell is a number but for a currency, a percent sign, brackets or thousands marks.
pub fn is_dressed_number(cell: &str) -> bool {
    let is_dress = |c: char| SIGNS.contains(&c) || ",'’()".contains(c) || c.is_whitespace();
    // With a comma after them, points separate thousands.
    let drops_points = cell.rfind(',') > cell.rfind('.');
    let bare: String =
        cell.chars().filter(|&c| !(is_dress(c) || c == '.' && drops_points)).collect();
    bare.parse::<f64>().is_ok_and(f64::is_finite)
}

/// The cell without its currency or percent sign. Of two kinds of mark, the first separates thousands.
pub fn undress(cell: &str) -> String {
    let has_both = cell.contains('.') && cell.contains(',');
    let thousands = cell.chars().find(|&c| has_both && matches!(c, '.' | ','));
    cell.replace(|c: char| SIGNS.contains(&c) || c.is_whitespace() || Some(c) == thousands, "")
}

/// Whether these digits would not survive as a number: they start with 0 or +, or are too many.
pub fn is_code(cell: &str) -> bool {
    let digits = cell.strip_prefix('+').unwrap_or(cell);
    let is_phone = digits.len() < cell.len() && digits.len() > 8;
    digits.bytes().all(|digit| digit.is_ascii_digit())
        && (digits.len() > 1 && digits.starts_with('0') || digits.len() > 15 || is_phone)
}

/// Whether a cell among categories has no value. Letter case counts, since `Na` and `Nan` are names.
pub fn is_absent(cell: &str) -> bool {
    ABSENT.contains(&cell)
}

/// Whether a cell among numbers has no value. More words say so there, which can name categories.
pub fn is_missing(cell: &str) -> bool {
    ABSENT.iter().chain(&["-", ".", "none"]).any(|word| cell.eq_ignore_ascii_case(word))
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

/// Puts an apostrophe before text that a spreadsheet would run as a formula. A number, such as the label
/// -1, is none.
pub fn defuse(text: &str) -> Cow<'_, str> {
    let is_number = || text.parse::<f64>().is_ok_and(f64::is_finite);
    if text.starts_with(FORMULA) && !is_number() { format!("'{text}").into() } else { text.into() }
}

/// The inverse of [`defuse`], so that a file written here reads back under the same names.
pub fn undo_defuse(text: &str) -> &str {
    text.strip_prefix('\'').filter(|rest| rest.starts_with(FORMULA)).unwrap_or(text)
}
