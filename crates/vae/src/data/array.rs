//! What IDX and npy files hold, and how it becomes rows.

use std::path::Path;

use super::layout::Request;
use super::rows::{Origin, Rows, Values};
use super::{Parsed, limits};

/// Values in row-major order. The first axis counts the rows.
pub struct Array {
    pub shape: Vec<usize>,
    pub values: Values,
}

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

impl Array {
    pub fn into_rows(self, path: &Path, request: &Request) -> Parsed<Rows> {
        let image = match self.shape[1..] {
            [height, width] | [height, width, 1] | [1, height, width] => Some([height, width]),
            _ => None,
        };
        let (count, width) = (self.shape[0], self.shape[1..].iter().product());
        let choice = request.choose(width, None, image)?;
        let labels = choice.label.map(|label| {
            (0..count).map(|row| self.values.get(row * width + label).to_string()).collect()
        });
        let values = if choice.kept.len() == width {
            self.values
        } else {
            let cells = (0..count).flat_map(|row| choice.kept.iter().map(move |c| row * width + c));
            self.values.gather(cells)
        };
        let origin = Origin { path: path.into(), unit: "row", numbers: (1..=count).collect() };
        Ok(Rows { origin, layout: choice.layout, values: values.compact(), labels })
    }
}
