//! A file's bytes, unzipped, within the limits.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use flate2::bufread::GzDecoder;

use super::{Parsed, limits};
use crate::{Error, Result};

/// The limits are checked after each such step, so a gzip bomb costs only one.
const UNZIP_STEP: usize = 32 << 20;

pub fn load(path: &Path) -> Result<Vec<u8>> {
    let unreadable = |cause| Error::io(path, cause);
    let file = File::open(path).map_err(unreadable)?;
    let size = file.metadata().map_err(unreadable)?.len();
    let mut bytes = Vec::new();
    if size <= limits::BYTES as u64 {
        bytes.reserve(size as usize);
        // A pipe states no size.
        file.take(limits::BYTES as u64 + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    }
    if size.max(bytes.len() as u64) > limits::BYTES as u64 {
        return Err(Error::data(path, too_large()));
    }
    match bytes[..] {
        [] => Err(Error::data(path, "the file is empty")),
        [0x1f, 0x8b, ..] => unzip(&bytes).map_err(|problem| Error::data(path, problem)),
        _ => Ok(bytes),
    }
}

pub fn unzip(zipped: &[u8]) -> Parsed<Vec<u8>> {
    let damaged = |cause: io::Error| format!("the gzip data is damaged or cut short ({cause})");
    let mut decoder = GzDecoder::new(zipped);
    let mut bytes = Vec::new();
    // The bytes out and the bytes left, when the ratio was last checked.
    let mut checked = (0, zipped.len());
    loop {
        let mut step = decoder.by_ref().take(UNZIP_STEP as u64);
        let gained = step.read_to_end(&mut bytes).map_err(damaged)?;
        if bytes.len() > limits::BYTES {
            return Err(too_large());
        }
        if gained < UNZIP_STEP {
            // Another member may follow, or the zeros that pad a file to a block.
            let rest = *decoder.get_ref();
            if rest.iter().all(|&byte| byte == 0) {
                return Ok(bytes);
            }
            decoder = GzDecoder::new(rest);
        }
        let (since, unread) = (bytes.len() - checked.0, decoder.get_ref().len());
        if since < UNZIP_STEP {
            continue;
        }
        if since / limits::ZIP_RATIO > checked.1 - unread {
            return Err(format!(
                "it unzips to over {} times its size; if it is real data, unzip it first",
                limits::ZIP_RATIO
            ));
        }
        checked = (bytes.len(), unread);
    }
}

pub fn too_large() -> String {
    format!("it holds more than the limit of {} GiB", limits::BYTES >> 30)
}
