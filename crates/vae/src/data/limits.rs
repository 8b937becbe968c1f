//! How much input is accepted.

use super::Parsed;

/// Bytes in a file, once unzipped.
pub const BYTES: usize = 2 << 30;
/// Bytes in a line of text.
pub const LINE_BYTES: usize = 32 << 20;
/// Unzipped bytes for each zipped one. Deflate reaches 1,032, on constant input.
pub const ZIP_RATIO: usize = 500;

const ARRAYS: usize = 1000;
const ROWS: usize = 50_000_000;
const COLUMNS: usize = 1_000_000;
const VALUES: usize = 1_000_000_000;

/// Refuses a table that is too long, too wide or too large.
pub fn check_size(rows: usize, columns: usize) -> Parsed<()> {
    let values = rows.saturating_mul(columns);
    let sizes = [(rows, ROWS, "rows"), (columns, COLUMNS, "columns"), (values, VALUES, "values")];
    match sizes.into_iter().find(|(count, limit, _)| count > limit) {
        Some((count, limit, what)) => Err(format!("{count} {what} are past the limit of {limit}")),
        None => Ok(()),
    }
}

pub fn check_image(height: usize, width: usize, channels: usize) -> Parsed<()> {
    match height.saturating_mul(width).saturating_mul(channels) {
        0..=COLUMNS => Ok(()),
        _ => Err(format!(
            "it is {height} × {width} × {channels}, past the limit of {COLUMNS} values"
        )),
    }
}

pub fn check_arrays(count: usize) -> Parsed<()> {
    match count {
        0..=ARRAYS => Ok(()),
        _ => Err(format!("{count} arrays are past the limit of {ARRAYS}; stack them into one")),
    }
}
