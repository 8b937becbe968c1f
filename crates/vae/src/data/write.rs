//! Rows and pictures as bytes, and bytes as a file.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use npyz::WriterBuilder;

use super::Schema;
use super::cell::defuse;
use super::layout::Colour;
use crate::{Error, Result};

/// How the name of a file that is still being written starts.
const DRAFT: &str = ".vae-draft-";

/// Replaces the file at `path` in one step: after a crash or a full disk, it holds either its old
/// contents or all of `bytes`.
pub fn write_atomically(path: impl AsRef<Path>, bytes: &[u8]) -> Result<()> {
    replace(path.as_ref(), |file| file.write_all(bytes))
}

/// Removes what [`write_atomically`] and saving leave in a folder if their process is killed. Nothing
/// else may be writing there.
pub fn remove_drafts(folder: impl AsRef<Path>) -> Result<()> {
    let folder = folder.as_ref();
    let remove = || -> io::Result<()> {
        for entry in folder.read_dir()? {
            let entry = entry?;
            if entry.file_name().to_string_lossy().starts_with(DRAFT) {
                std::fs::remove_file(entry.path())?;
            }
        }
        Ok(())
    };
    remove().map_err(|cause| Error::io(folder, cause))
}

/// As [`write_atomically`], with the contents that `fill` writes.
pub(crate) fn replace(path: &Path, fill: impl FnOnce(&mut File) -> io::Result<()>) -> Result<()> {
    // A rename is atomic only within a file system, so the draft goes beside its target.
    let folder = path.parent().filter(|p| !p.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let write = || -> io::Result<()> {
        // `create_new` gives the permissions of any new file; tempfile's own are private.
        let create = |draft: &Path| File::create_new(draft);
        let mut draft = tempfile::Builder::new().prefix(DRAFT).make_in(folder, create)?;
        fill(draft.as_file_mut())?;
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
    let header = labels.map(|_| "label").into_iter().chain(names.iter().map(AsRef::as_ref));
    let line = |(row, values): (usize, &[f32])| {
        let label = labels.map(|labels| labels[row].clone());
        label.into_iter().chain(values.iter().map(f32::to_string)).collect()
    };
    let lines = values.chunks_exact(names.len()).enumerate().map(line);
    encode_records([header.map(Into::into).collect()].into_iter().chain(lines))
}

/// Lines of cells as CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe.
pub fn encode_records(lines: impl IntoIterator<Item = Vec<String>>) -> Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    for line in lines {
        // An infinite score is no formula, though it starts as one.
        let safe = |cell: &String| if cell == "-inf" { cell.clone() } else { defuse(cell).into() };
        writer.write_record(line.iter().map(safe)).map_err(unencodable)?;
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
pub fn encode_png_grid(size: [usize; 2], images: &[f32], across: usize) -> Result<Vec<u8>> {
    grid(size, 1, images, across)
}

impl Schema {
    /// As [`encode_png_grid`], for rows of this shape, in colour if they are.
    pub fn encode_png_grid(&self, images: &[f32], across: usize) -> Result<Vec<u8>> {
        let (size, width) = (self.image().unwrap_or([1, self.columns()]), self.columns());
        match self.layout().colour {
            None => grid(size, 1, images, across),
            Some(Colour::Last) => grid(size, 3, images, across),
            Some(Colour::First) => {
                count_rows(images, width)?;
                let value = |i: usize| images[i - i % width + i % 3 * (width / 3) + i % width / 3];
                grid(size, 3, &Vec::from_iter((0..images.len()).map(value)), across)
            }
        }
    }
}

/// Each pixel's `channels` lie side by side.
fn grid(
    [height, width]: [usize; 2],
    channels: usize,
    images: &[f32],
    across: usize,
) -> Result<Vec<u8>> {
    const LINE: u8 = 64;
    let count = count_rows(images, height.saturating_mul(width).saturating_mul(channels))?;
    if count == 0 || across == 0 {
        return Err(Error::Argument(format!(
            "a grid of {count} images, {across} across, is empty"
        )));
    }
    let across = across.min(count);
    let grid_width = across * (width + 1) - 1;
    let grid_height = count.div_ceil(across) * (height + 1) - 1;
    let mut pixels = vec![LINE; grid_width * grid_height * channels];
    for (i, image) in images.chunks_exact(height * width * channels).enumerate() {
        let (top, left) = (i / across * (height + 1), i % across * (width + 1));
        for (y, line) in image.chunks_exact(width * channels).enumerate() {
            let target = &mut pixels[((top + y) * grid_width + left) * channels..];
            target.iter_mut().zip(line).for_each(|(pixel, x)| *pixel = (x * 255.0).round() as u8);
        }
    }
    let side = |pixels: usize| u32::try_from(pixels).map_err(unencodable);
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, side(grid_width)?, side(grid_height)?);
    encoder.set_color(if channels == 3 { png::ColorType::Rgb } else { png::ColorType::Grayscale });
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
