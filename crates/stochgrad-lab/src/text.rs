//! Names and numbers as people read them.

use std::fmt;

use stochgrad::Line;

use unicode_width::UnicodeWidthChar;

/// The fonts of every picture. The first three have the same widths, which [`width`] estimates.
pub(crate) const FONT: &str = "Helvetica, Arial, Liberation Sans, sans-serif";

/// One line of text, without the characters that XML forbids and terminals obey.
pub(crate) fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), " ")
}

/// Text that stays text inside an HTML or SVG element, or a double-quoted attribute.
pub(crate) fn escape(text: &str) -> String {
    html_escape::encode_double_quoted_attribute(&printable(text)).into_owned()
}

/// A slight overestimate of the text's width in pixels, since no font is at hand to measure.
pub(crate) fn width(text: &str, font_size: f64) -> f64 {
    text.chars().map(ems).sum::<f64>() * font_size
}

fn ems(c: char) -> f64 {
    match c {
        ' ' | 'f' | 'i' | 'j' | 'l' | 'r' | 't' | '.' | ',' | ':' | '(' | ')' | '-' => 0.33,
        'm' | 'w' | 'M' | 'W' | '@' | '%' | '…' => 0.95,
        'A'..='Z' | '&' => 0.75,
        _ => 0.58 * c.width().unwrap_or(1) as f64,
    }
}

/// The text on one line, cut with an ellipsis where it would outgrow `room` pixels.
pub(crate) fn shorten(text: &str, font_size: f64, room: f64) -> String {
    let text = printable(text);
    if width(&text, font_size) <= room {
        return text;
    }
    let mut used = width("…", font_size);
    let fits = |&c: &char| {
        used += ems(c) * font_size;
        used <= room
    };
    text.chars().take_while(fits).chain(['…']).collect()
}

/// The text broken at spaces into at most `most` lines of `room` pixels.
pub(crate) fn wrap(text: &str, font_size: f64, room: f64, most: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        let last = lines.len() == most;
        match lines.last_mut() {
            Some(line) if last || width(&format!("{line} {word}"), font_size) <= room => {
                line.extend([" ", word]);
            }
            _ => lines.push(word.to_owned()),
        }
    }
    lines.iter().map(|line| shorten(line, font_size, room)).collect()
}

/// `x` to so many significant digits, with an exponent only when it is very small or large.
pub(crate) fn number(x: f64, digits: usize) -> String {
    if x == 0.0 {
        return "0".to_owned();
    }
    if !(1e-3..1e6).contains(&x.abs()) {
        return format!("{x:.*e}", digits - 1);
    }
    // 0.99999 rounds up to the next power of ten, and then needs one decimal less.
    let rounded = x.abs() / (1.0 - 0.5 * 0.1_f64.powi(digits as i32));
    let decimals = (digits as f64 - 1.0 - rounded.log10().floor()).max(0.0);
    format!("{x:.*}", decimals as usize)
}

/// The name with `#` for each run of digits, which the sites of a loop have in common.
pub(crate) fn stem(name: &str) -> String {
    let mut marked: Vec<_> =
        name.chars().map(|c| if c.is_ascii_digit() { '#' } else { c }).collect();
    marked.dedup_by(|a, b| (*a, *b) == ('#', '#'));
    marked.into_iter().collect()
}

/// A line of the user's code. It prints without the folders, for which a picture has no room.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ShortLine {
    pub file: &'static str,
    pub number: u32,
}

impl ShortLine {
    pub fn of(line: Line) -> Self {
        Self { file: line.file(), number: line.number() }
    }
}

impl fmt::Display for ShortLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.file.rsplit(['/', '\\']).next().unwrap_or_default();
        write!(f, "{name}:{}", self.number)
    }
}
