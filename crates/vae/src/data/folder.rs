//! A folder of IDX files under MNIST's names, or of pictures.

use std::path::{Path, PathBuf};

use super::reader::Part;
use super::request::Request;
use super::rows::Rows;
use super::{file, idx, pngs};
use crate::{Error, Result};

/// The images of one part, with their labels, if the folder has that part.
pub fn read(folder: &Path, part: Part, request: &Request) -> Result<Option<Rows>> {
    if let Some(rows) =
        read_idx(folder, if part == Part::Train { "train" } else { "t10k" }, request)?
    {
        return Ok(Some(rows));
    }
    // Pictures are in two parts if there are subfolders of those names.
    let halves = ["train", "test"].map(|half| folder.join(half));
    match (halves.iter().all(|half| half.is_dir()), part) {
        (true, _) => pngs::read(&halves[usize::from(part == Part::Test)], request),
        (false, Part::Train) => pngs::read(folder, request),
        (false, Part::Test) => Ok(None),
    }
}

fn read_idx(folder: &Path, part: &str, request: &Request) -> Result<Option<Rows>> {
    let Some(path) = find(folder, &format!("{part}-images-idx3-ubyte"))? else { return Ok(None) };
    let rows = idx::parse(&file::load(&path)?, &path, request);
    let mut rows = rows.map_err(|problem| Error::data(&path, problem))?;
    if let Some(path) = find(folder, &format!("{part}-labels-idx1-ubyte"))? {
        let labels = idx::labels(&file::load(&path)?, rows.len());
        rows.labels = Some(labels.map_err(|problem| Error::data(&path, problem))?);
    }
    Ok(Some(rows))
}

pub fn lacks_images(folder: &Path) -> Error {
    let expected = "train-images-idx3-ubyte, zipped or not, and no PNG files";
    Error::data(folder, format!("the folder has no {expected}; for other data, name the file"))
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
