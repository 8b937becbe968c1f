//! Errors of files. The lab has no error type but the engine's, so one `?` serves both.

use std::fmt::Display;
use std::io::Write;
use std::path::Path;

use stochgrad::{Error, ErrorKind, Result};

/// An error about a file, at the caller's line.
#[track_caller]
pub(crate) fn about(path: &Path, problem: impl Display) -> Error {
    Error::new(ErrorKind::Usage, format!("{}: {problem}", path.display()))
}

/// Writes a file beside its place and then moves it there, so that a failure keeps the old one.
/// It makes the folders that are missing.
#[track_caller]
pub(crate) fn write(path: &Path, contents: &(impl AsRef<[u8]> + ?Sized)) -> Result<()> {
    match replace(path, contents.as_ref()) {
        Ok(()) => Ok(()),
        Err(cause) => Err(about(path, format_args!("cannot write: {cause}"))),
    }
}

fn replace(path: &Path, contents: &[u8]) -> std::io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    std::fs::create_dir_all(folder)?;
    // Opened as any new file is, since a temporary one would be private to its owner.
    let create = |path: &Path| std::fs::File::create_new(path);
    let mut file = tempfile::Builder::new().make_in(folder, create)?;
    file.write_all(contents)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}
