//! What IDX and npy files hold, and how it becomes rows.

use std::path::Path;

use super::layout::Colour;
use super::request::{Choice, Request, Shape};
use super::rows::{Origin, Rows, Values};
use super::{Parsed, limits};

/// Checks a header's claim against the limits and the file, before anything is allocated for it.
pub fn check_claim(shape: &[usize], item_bytes: usize, held: usize) -> Parsed<()> {
    if shape.is_empty() || shape.contains(&0) {
        return Err(format!("its shape is {shape:?}; expected at least one row of values"));
    }
    let columns = shape[1..].iter().fold(1, |n: usize, &axis| n.saturating_mul(axis));
    let claimed = shape[0].saturating_mul(columns).saturating_mul(item_bytes);
    if claimed != held {
        return Err(format!(
            "its header claims shape {shape:?}, which takes {claimed} bytes, but {held} follow; \
             the file is cut short or damaged"
        ));
    }
    limits::check_size(shape[0], columns)
}

/// The rows of an array, along its first axis. `values` are in row-major order, and `text` gives the
/// one at an index as the file holds it, since an id may have more digits than an f32.
pub fn into_rows(
    shape: &[usize],
    values: Values,
    text: impl Fn(usize) -> String,
    path: &Path,
    request: &Request,
) -> Parsed<Rows> {
    let (image, colour) = match shape[1..] {
        [height, width] | [height, width, 1] => (Some([height, width]), None),
        [height, width, 3] if request.colour => (Some([height, width]), Some(Colour::Last)),
        [1, height, width] => (Some([height, width]), None),
        [3, height, width] if request.colour => (Some([height, width]), Some(Colour::First)),
        _ => (None, None),
    };
    let (count, width) = (shape[0], shape[1..].iter().product());
    let Choice { kept, label, layout, stated, .. } =
        request.choose(&Shape { width, names: None, image, colour })?;
    let labels = label.map(|label| (0..count).map(|row| text(row * width + label)).collect());
    let values = match kept.iter().copied().eq(0..width) {
        true => values,
        false => {
            values.gather((0..count).flat_map(|row| kept.iter().map(move |c| row * width + c)))
        }
    };
    Ok(Rows {
        stated,
        ..Rows::new(Origin::counting(path, count), layout, values.compact(), labels)
    })
}
