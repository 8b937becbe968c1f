//! A folder of IDX files under MNIST's names.

use std::path::{Path, PathBuf};

use super::array::Array;
use super::layout::Request;
use super::rows::Rows;
use super::{Parsed, file, idx};
use crate::{Error, Result};

pub const TRAIN: &str = "train";
pub const TEST: &str = "t10k";

/// The images of the part `TRAIN` or `TEST`, with their labels, if the folder has that part.
pub fn read(folder: &Path, part: &str, request: &Request) -> Result<Option<Rows>> {
    let Some(path) = find(folder, &format!("{part}-images-idx3-ubyte"))? else { return Ok(None) };
    let rows =
        idx::parse_examples(file::load(&path)?).and_then(|all| all.into_rows(&path, request));
    let mut rows = rows.map_err(|problem| Error::data(&path, problem))?;
    rows.check(super::Support::Real)?;
    if let Some(path) = find(folder, &format!("{part}-labels-idx1-ubyte"))? {
        let labels = labels(file::load(&path)?, rows.len());
        rows.labels = Some(labels.map_err(|problem| Error::data(&path, problem))?);
    }
    Ok(Some(rows))
}

pub fn lacks_images(folder: &Path) -> Error {
    let expected = "train-images-idx3-ubyte or train-images-idx3-ubyte.gz";
    Error::data(folder, format!("the folder has no {expected}; for other data, name the file"))
}

fn labels(bytes: Vec<u8>, count: usize) -> Parsed<Vec<String>> {
    let Array { shape, values } = idx::parse(bytes)?;
    if shape != [count] {
        return Err(format!("its shape is {shape:?}; expected a label for each of {count} images"));
    }
    Ok((0..count).map(|row| values.get(row).to_string()).collect())
}

/// Copies differ in letter case, and some unzip to `train-images.idx3-ubyte`.
fn find(folder: &Path, name: &str) -> Result<Option<PathBuf>> {
    let unreadable = |cause| Error::io(folder, cause);
    let mut found = Vec::new();
    for entry in folder.read_dir().map_err(unreadable)? {
        let entry = entry.map_err(unreadable)?;
        let spelled = entry.file_name().to_string_lossy().to_lowercase();
        if spelled.trim_end_matches(".gz").replace('.', "-") == name && entry.path().is_file() {
            found.push(entry.path());
        }
    }
    // The unzipped file sorts first, and reads faster.
    Ok(found.into_iter().min())
}
