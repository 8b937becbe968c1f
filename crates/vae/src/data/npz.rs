//! NumPy's npz format: a zip archive of npy files.

use std::io::{Cursor, Read};
use std::path::Path;

use zip::ZipArchive;

use super::cell::quoted;
use super::request::Request;
use super::{Format, Parsed, Rows, file, limits, npy};

/// An npy header is no longer than this.
const HEADER_BYTES: u64 = 12 + u16::MAX as u64;

pub struct Archive<'a> {
    zip: ZipArchive<Cursor<&'a [u8]>>,
    /// The name and shape of each array that has a plain type.
    arrays: Vec<(String, Vec<usize>)>,
}

impl<'a> Archive<'a> {
    pub fn open(bytes: &'a [u8]) -> Parsed<Self> {
        let zip = ZipArchive::new(Cursor::new(bytes)).map_err(damaged)?;
        let files = zip.file_names().map(|name| name.map(String::from));
        let files = files.collect::<Result<Vec<_>, _>>().map_err(damaged)?;
        let names: Vec<_> = files.iter().filter_map(|file| file.strip_suffix(".npy")).collect();
        limits::check_arrays(names.len())?;
        let mut archive = Self { zip, arrays: Vec::new() };
        for name in names {
            let shape = npy::shape(&archive.load(name, HEADER_BYTES)?);
            archive.arrays.extend(shape.ok().map(|shape| (name.into(), shape)));
        }
        if archive.arrays.is_empty() {
            let fix = "save a table as CSV, or unzip pictures into a folder";
            return Err(format!("it is a zip archive, such as xlsx, with no npy arrays; {fix}"));
        }
        Ok(archive)
    }

    /// The array of examples: the one that is asked for, the only one, or the only one for training.
    pub fn examples(&self, asked: Option<&str>) -> Parsed<String> {
        let all = || self.arrays.iter();
        let mut found: Vec<_> = match asked {
            Some(asked) => all().filter(|(name, _)| name == asked).collect(),
            None => {
                all().filter(|(_, shape)| self.arrays.len() == 1 || !is_column(shape)).collect()
            }
        };
        if found.len() > 1 {
            found.retain(|(name, _)| name.contains("train"));
        }
        if found.len() > 1 {
            // One-hot labels have two axes too.
            found.retain(|(name, _)| name.starts_with(['x', 'X']) || name.contains("image"));
        }
        if let [(name, _)] = found[..] {
            return Ok(name.clone());
        }
        let shown = all().take(12).map(|(name, shape)| format!("{} {shape:?}", quoted(name)));
        Err(format!("its arrays are {}; say which array to read", Vec::from_iter(shown).join(", ")))
    }

    /// The test array that goes with a training array, as `x_test` does with `x_train`.
    pub fn test_for(&self, train: &str) -> Option<String> {
        let test = train.replace("train", "test");
        (test != train && self.arrays.iter().any(|(name, _)| *name == test)).then_some(test)
    }

    /// An array's rows. Their labels are the array that `request` names, or else the only one that has
    /// a value for each row and is of the same part.
    pub fn rows(&mut self, name: &str, path: &Path, request: &Request) -> Parsed<Rows> {
        let within = |name: &str, problem| format!("its array {}: {problem}", quoted(name));
        let part = |name: &str| ["train", "test", "val"].map(|word| name.contains(word));
        let mut request = request.clone();
        let is_array = |label: &mut String| self.arrays.iter().any(|(other, _)| other == label);
        let asked = request.label.take_if(is_array);
        let bytes = self.load(name, u64::MAX)?;
        let mut rows = npy::parse(&bytes, path, &request).map_err(|why| within(name, why))?;
        let mut note = format!("The rows are the array {}", quoted(name));

        let is_asked = |other: &str| {
            asked
                .as_ref()
                .is_none_or(|asked| other == asked || other == asked.replace("train", "test"))
        };
        let fits = |(other, shape): &&(String, Vec<usize>)| {
            other != name
                && is_asked(other)
                && is_column(shape)
                && shape.first() == Some(&rows.len())
        };
        let mut found: Vec<_> =
            self.arrays.iter().filter(fits).map(|array| array.0.clone()).collect();
        if found.len() > 1 {
            found.retain(|other| part(other) == part(name));
        }
        if let ([labels], None) = (&found[..], &rows.labels) {
            let texts = npy::labels(&self.load(labels, u64::MAX)?);
            rows.labels = Some(texts.map_err(|why| within(labels, why))?);
            note += &format!(", and their labels are {}", quoted(labels));
        } else if let (Some(asked), None) = (asked, &request.like) {
            return Err(within(
                &asked,
                format!("expected a label for each of {} rows", rows.len()),
            ));
        }
        rows.origin.format = Format::Archive;
        rows.notes.push(note + ".");
        Ok(rows)
    }

    /// At most the first `most` bytes of an array's file.
    fn load(&mut self, name: &str, most: u64) -> Parsed<Vec<u8>> {
        let entry = self.zip.by_name(&format!("{name}.npy")).map_err(damaged)?;
        let size = entry.size();
        if size > limits::BYTES as u64 {
            return Err(file::too_large());
        }
        let mut bytes = Vec::new();
        // One byte past the stated size lets the checksum be read.
        entry.take(most.min(size + 1)).read_to_end(&mut bytes).map_err(damaged)?;
        Ok(bytes)
    }
}

fn is_column(shape: &[usize]) -> bool {
    matches!(shape, [] | [_] | [_, 1])
}

fn damaged(cause: impl std::fmt::Display) -> String {
    format!("the zip archive is damaged or cut short ({cause})")
}
