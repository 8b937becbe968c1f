//! The data layer, through its public API.

mod arrays;
mod batches;
mod damage;
mod doubts;
#[path = "../shared/files.rs"]
mod files;
mod pictures;
mod tables;
mod writers;

use std::io::Write;
use std::path::PathBuf;

use vae::data::{Reader, Rows, Scaling, Schema};

use crate::files::npy;

/// A temporary folder.
struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn file(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.0.path().join(name);
        std::fs::write(&path, bytes).unwrap();
        path
    }
}

fn read(reader: &Reader, bytes: impl AsRef<[u8]>) -> vae::Result<Rows> {
    reader.read_rows(Folder::new().file("input.dat", bytes))
}

/// Asserts that reading fails, with one line that names the file and holds `cause`.
#[track_caller]
fn assert_refused(reader: &Reader, bytes: impl AsRef<[u8]>, cause: &str) {
    let message = read(reader, bytes).unwrap_err().to_string();
    assert!(message.contains("input.dat: ") && message.contains(cause), "{message}");
    assert_eq!(message.lines().count(), 1);
}

fn scaled(schema: &Schema, rows: &Rows) -> Vec<f32> {
    let mut out = vec![0.0; rows.len() * rows.columns()];
    schema.fill(rows, &Vec::from_iter(0..rows.len()), &mut out).unwrap();
    out
}

fn plain(rows: &Rows) -> Schema {
    Schema::fit(rows, Scaling::None)
}

fn values(rows: &Rows) -> Vec<f32> {
    scaled(&plain(rows), rows)
}

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

fn idx(code: u8, shape: &[u32], body: &[u8]) -> Vec<u8> {
    let axes: Vec<_> = shape.iter().flat_map(|axis| axis.to_be_bytes()).collect();
    [&[0, 0, code, shape.len() as u8], &axes[..], body].concat()
}
