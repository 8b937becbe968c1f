//! IDX, the format of MNIST: two zero bytes, a type code, a rank, the axes, then the values, all
//! big-endian.

use std::path::Path;

use super::array::{check_claim, into_rows};
use super::request::Request;
use super::rows::Values;
use super::{Parsed, Rows};

/// A file whose header accounts for its length.
struct Idx<'a> {
    shape: Vec<usize>,
    code: u8,
    body: &'a [u8],
}

impl<'a> Idx<'a> {
    fn of(bytes: &'a [u8]) -> Parsed<Self> {
        let [0, 0, code, rank, ..] = bytes[..] else {
            return Err("it is not an IDX file, which starts with 0, 0, a type and a rank".into());
        };
        let start = 4 + 4 * usize::from(rank);
        let axes = bytes.get(4..start).ok_or("the file ends inside its IDX header")?;
        let shape: Vec<_> =
            axes.as_chunks().0.iter().map(|&axis| u32::from_be_bytes(axis) as usize).collect();
        let item_bytes = match code {
            0x08 | 0x09 => 1,
            0x0b => 2,
            0x0c | 0x0d => 4,
            0x0e => 8,
            _ => return Err(format!("its IDX type is {code}; expected 8, 9, or 11 to 14")),
        };
        check_claim(&shape, item_bytes, bytes.len() - start)?;
        Ok(Self { shape, code, body: &bytes[start..] })
    }

    fn value(&self, index: usize) -> f64 {
        match self.code {
            0x08 => self.body[index].into(),
            0x09 => self.body[index].cast_signed().into(),
            0x0b => i16::from_be_bytes(self.body.as_chunks().0[index]).into(),
            0x0c => i32::from_be_bytes(self.body.as_chunks().0[index]).into(),
            0x0d => f32::from_be_bytes(self.body.as_chunks().0[index]).into(),
            _ => f64::from_be_bytes(self.body.as_chunks().0[index]),
        }
    }

    fn text(&self, index: usize) -> String {
        let value = self.value(index);
        if self.code == 0x0d { (value as f32).to_string() } else { value.to_string() }
    }
}

pub fn parse(bytes: &[u8], path: &Path, request: &Request) -> Parsed<Rows> {
    let idx = Idx::of(bytes)?;
    if idx.shape.len() == 1 {
        return Err("it has one axis, as a file of labels does; expected images".into());
    }
    let values = match idx.code {
        0x08 => Values::Bytes(idx.body.into()),
        _ => Values::Floats((0..idx.shape.iter().product()).map(|i| idx.value(i) as f32).collect()),
    };
    into_rows(&idx.shape, values, |index| idx.text(index), path, request)
}

pub fn labels(bytes: &[u8], count: usize) -> Parsed<Vec<String>> {
    let idx = Idx::of(bytes)?;
    if idx.shape != [count] {
        let shape = idx.shape;
        return Err(format!("its shape is {shape:?}; expected a label for each of {count} images"));
    }
    Ok((0..count).map(|row| idx.text(row)).collect())
}
