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
    // Pictures are in two parts if there are subfolders of these names.
    let mut subfolders = Vec::new();
    for entry in folder.read_dir().map_err(|cause| Error::io(folder, cause))? {
        let entry = entry.map_err(|cause| Error::io(folder, cause))?;
        let name = entry.file_name().to_string_lossy().into_owned();
        subfolders.extend((entry.path().is_dir() && !name.starts_with('.')).then_some(name));
    }
    subfolders.sort_unstable();
    let named = |name: &&str| subfolders.iter().find(|found| found.eq_ignore_ascii_case(name));
    let tests = ["test", "val", "valid", "validation"];
    let (Some(train), Some(test)) = (named(&"train"), tests.iter().find_map(named)) else {
        return if part == Part::Train { pngs::read(folder, request) } else { Ok(None) };
    };
    let half = if part == Part::Train { train } else { test };
    let Some(mut rows) = pngs::read(&folder.join(half), request)? else { return Ok(None) };
    for file in rows.origin.files.iter_mut().flatten() {
        *file = Path::new(half).join(&file).to_string_lossy().into_owned();
    }
    let others =
        subfolders.iter().filter(|&name| name != train && name != test && part == Part::Train);
    let note =
        |name| format!("Skipped the folder {name:?}, as it is neither {train:?} nor {test:?}.");
    rows.notes.extend(others.map(note));
    Ok(Some(rows))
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
