//! Rows and pictures as bytes, and bytes as a file.

use std::io::{self, Write};
use std::path::Path;

use npyz::WriterBuilder;

use super::cell::defuse;
use crate::{Error, Result};

/// Replaces the file at `path` in one step: after a crash or a full disk, it holds either its old
/// contents or all of `bytes`.
pub fn write_atomically(path: impl AsRef<Path>, bytes: &[u8]) -> Result<()> {
    let path = path.as_ref();
    // A rename is atomic only within a file system, so the draft goes beside its target.
    let folder = path.parent().filter(|p| !p.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let write = || -> io::Result<()> {
        // `create_new` gives the permissions of any new file; tempfile's own are private.
        let create = |draft: &Path| std::fs::File::create_new(draft);
        let mut draft = tempfile::Builder::new().make_in(folder, create)?;
        draft.as_file_mut().write_all(bytes)?;
        draft.as_file().sync_all()?;
        draft.persist(path)?;
        Ok(())
    };
    write().map_err(|cause| Error::io(path, cause))
}

/// Row-major `values` as CSV under the header `names`, after a column `label` if there are labels.
///
/// A name or label that a spreadsheet would run as a formula gets a leading apostrophe.
pub fn encode_csv(
    names: &[impl AsRef<str>],
    values: &[f32],
    labels: Option<&[String]>,
) -> Result<Vec<u8>> {
    let count = count_rows(values, names.len())?;
    if let Some(labels) = labels.filter(|labels| labels.len() != count) {
        return Err(Error::Argument(format!("there are {} labels for {count} rows", labels.len())));
    }
    let mut writer = csv::Writer::from_writer(Vec::new());
    let header = labels.map(|_| "label").into_iter().chain(names.iter().map(AsRef::as_ref));
    writer.write_record(header.map(|name| defuse(name).into_owned())).map_err(unencodable)?;
    for (row, values) in values.chunks_exact(names.len()).enumerate() {
        let label = labels.map(|labels| defuse(&labels[row]).into_owned());
        let cells = label.into_iter().chain(values.iter().map(f32::to_string));
        writer.write_record(cells).map_err(unencodable)?;
    }
    writer.into_inner().map_err(unencodable)
}

/// Row-major `values` as an npy array of f32, whose axes after the first are `row_shape`.
pub fn encode_npy(row_shape: &[usize], values: &[f32]) -> Result<Vec<u8>> {
    let count = count_rows(values, row_shape.iter().fold(1, |n, &axis| axis.saturating_mul(n)))?;
    let shape: Vec<_> = [count].iter().chain(row_shape).map(|&axis| axis as u64).collect();
    let mut bytes = Vec::new();
    let options = npyz::WriteOptions::new().default_dtype().shape(&shape);
    let mut writer = options.writer(&mut bytes).begin_nd().map_err(unencodable)?;
    writer.extend(values.iter().copied()).and_then(|()| writer.finish()).map_err(unencodable)?;
    Ok(bytes)
}

/// Consecutive images of `[height, width]` as one grey PNG, `across` to a row, with a line between
/// neighbours. Values up to 0 are black, and those from 1 are white.
pub fn encode_png_grid(
    [height, width]: [usize; 2],
    images: &[f32],
    across: usize,
) -> Result<Vec<u8>> {
    const LINE: u8 = 64;
    let count = count_rows(images, height.saturating_mul(width))?;
    if count == 0 || across == 0 {
        return Err(Error::Argument(format!(
            "a grid of {count} images, {across} across, is empty"
        )));
    }
    let across = across.min(count);
    let grid_width = across * (width + 1) - 1;
    let grid_height = count.div_ceil(across) * (height + 1) - 1;
    let mut pixels = vec![LINE; grid_width * grid_height];
    for (i, image) in images.chunks_exact(height * width).enumerate() {
        let (top, left) = (i / across * (height + 1), i % across * (width + 1));
        for (y, line) in image.chunks_exact(width).enumerate() {
            let target = &mut pixels[(top + y) * grid_width + left..];
            target.iter_mut().zip(line).for_each(|(pixel, x)| *pixel = (x * 255.0).round() as u8);
        }
    }
    let side = |pixels: usize| u32::try_from(pixels).map_err(unencodable);
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, side(grid_width)?, side(grid_height)?);
    encoder.set_color(png::ColorType::Grayscale);
    let mut writer = encoder.write_header().map_err(unencodable)?;
    writer.write_image_data(&pixels).and_then(|()| writer.finish()).map_err(unencodable)?;
    Ok(bytes)
}

fn count_rows(values: &[f32], width: usize) -> Result<usize> {
    if width == 0 || !values.len().is_multiple_of(width) {
        return Err(Error::Argument(format!(
            "{} values do not make rows of {width}",
            values.len()
        )));
    }
    Ok(values.len() / width)
}

fn unencodable(cause: impl std::fmt::Display) -> Error {
    Error::Argument(format!("the values cannot be encoded: {cause}"))
}
