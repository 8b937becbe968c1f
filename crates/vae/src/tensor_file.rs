//! Safetensors files, written and read a piece at a time, so that no second copy of a model is held.
//!
//! A file is the length of its header in eight bytes, the header as JSON, and then the tensors.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};
use stochgrad::{Float, Tensor};

use crate::data::replace;
use crate::{Error, Result};

/// The values in a piece.
const PIECE: usize = 1 << 16;
/// The format's own limit.
const MOST_HEADER_BYTES: u64 = 100_000_000;

pub type Tensors<T> = BTreeMap<String, Tensor<T>>;
pub type Entries = HashMap<String, String>;

fn dtype<T: Float>() -> Dtype {
    if size_of::<T>() == 4 { Dtype::F32 } else { Dtype::F64 }
}

/// The tensor's little-endian bytes.
pub fn pieces<T: Float>(tensor: &Tensor<T>) -> impl Iterator<Item = Vec<u8>> {
    tensor.as_slice().chunks(PIECE).map(|piece| {
        let values = piece.iter().map(|x| x.to_f64());
        match dtype::<T>() {
            Dtype::F32 => Vec::from_iter(values.map(|x| (x as f32).to_le_bytes())).into_flattened(),
            _ => Vec::from_iter(values.map(f64::to_le_bytes)).into_flattened(),
        }
    })
}

/// Replaces the file at `path`, atomically.
pub fn write<T: Float>(path: &Path, tensors: &Tensors<T>, entries: Option<Entries>) -> Result<()> {
    let mut end = 0;
    let place = |(name, tensor): (&String, &Tensor<T>)| {
        let (start, shape) = (end, tensor.shape().to_vec());
        end += tensor.len() * size_of::<T>();
        (name.clone(), TensorInfo { dtype: dtype::<T>(), shape, data_offsets: (start, end) })
    };
    let header = Metadata::new(entries, tensors.iter().map(place).collect());
    let header = header.map_err(|cause| Error::data(path, cause))?;
    let mut header = serde_json::to_vec(&header).map_err(|cause| Error::data(path, cause))?;
    header.resize(header.len().next_multiple_of(8), b' ');
    if header.len() as u64 > MOST_HEADER_BYTES {
        return Err(Error::data(path, "its settings and history are past the limit of 100 MB"));
    }
    replace(path, |file| {
        file.write_all(&(header.len() as u64).to_le_bytes())?;
        file.write_all(&header)?;
        tensors.values().flat_map(pieces).try_for_each(|piece| file.write_all(&piece))
    })
}

/// A file whose header has been read, and accounts for its length.
pub struct Opened {
    file: File,
    header: Metadata,
}

impl Opened {
    pub fn new(mut file: File) -> io::Result<Self> {
        let (size, mut length) = (file.metadata()?.len(), [0; 8]);
        file.read_exact(&mut length)?;
        let length = u64::from_le_bytes(length);
        if length > size.min(MOST_HEADER_BYTES) {
            return Err(io::Error::other("its header is too long"));
        }
        let mut header = vec![0; length as usize];
        file.read_exact(&mut header)?;
        let header: Metadata = serde_json::from_slice(&header).map_err(io::Error::other)?;
        match (header.data_len() as u64).checked_add(8 + length) == Some(size) {
            true => Ok(Self { file, header }),
            false => Err(io::Error::other("its header does not account for its length")),
        }
    }

    pub fn entry(&self, key: &str) -> Option<String> {
        self.header.metadata().as_ref()?.get(key).cloned()
    }

    /// The type of a tensor that is not of `T`, and the type of `T`.
    pub fn other_dtype<T: Float>(&self) -> Option<[Dtype; 2]> {
        let mut found = self.header.tensors().into_values().map(|info| [info.dtype, dtype::<T>()]);
        found.find(|[found, expected]| found != expected)
    }

    /// For a file with no [`other_dtype`](Self::other_dtype).
    pub fn tensors<T: Float>(mut self) -> io::Result<Tensors<T>> {
        let mut stored = Vec::from_iter(self.header.tensors());
        stored.sort_by_key(|(_, info)| info.data_offsets);
        let (mut tensors, mut buffer) = (Tensors::new(), vec![0; PIECE * size_of::<T>()]);
        let single = |&word: &[u8; 4]| T::from_f64(f32::from_le_bytes(word).into());
        let double = |&word: &[u8; 8]| T::from_f64(f64::from_le_bytes(word));
        for (name, TensorInfo { shape, data_offsets: (start, end), .. }) in stored {
            let count = (end - start) / size_of::<T>();
            let mut values = Vec::with_capacity(count);
            while values.len() < count {
                let bytes = &mut buffer[..PIECE.min(count - values.len()) * size_of::<T>()];
                self.file.read_exact(bytes)?;
                match dtype::<T>() {
                    Dtype::F32 => values.extend(bytes.as_chunks().0.iter().map(single)),
                    _ => values.extend(bytes.as_chunks().0.iter().map(double)),
                }
            }
            let tensor = Tensor::new(shape, values);
            tensors.insert(name, tensor.map_err(|cause| io::Error::other(cause.to_string()))?);
        }
        Ok(tensors)
    }
}
