//! IDX, the format of MNIST: two zero bytes, a type code, a rank, the axes, then the values, all
//! big-endian.

use super::Parsed;
use super::array::{Array, check_claim};
use super::rows::Values;

pub fn parse(mut bytes: Vec<u8>) -> Parsed<Array> {
    let [0, 0, code, rank, ..] = bytes[..] else {
        return Err("it is not an IDX file, which starts with 0, 0, a type and a rank".into());
    };
    let start = 4 + 4 * usize::from(rank);
    let axes = bytes.get(4..start).ok_or("the file ends inside its IDX header")?;
    let shape: Vec<_> =
        axes.as_chunks().0.iter().map(|&axis| u32::from_be_bytes(axis) as usize).collect();
    let body = &bytes[start..];
    let values = match code {
        0x08 => {
            check_claim(&shape, 1, body.len())?;
            bytes.drain(..start);
            bytes.shrink_to_fit();
            Values::Bytes(bytes)
        }
        0x09 => decode(&shape, body, |x| i8::from_be_bytes(x).into())?,
        0x0b => decode(&shape, body, |x| i16::from_be_bytes(x).into())?,
        0x0c => decode(&shape, body, |x| i32::from_be_bytes(x) as f32)?,
        0x0d => decode(&shape, body, f32::from_be_bytes)?,
        0x0e => decode(&shape, body, |x| f64::from_be_bytes(x) as f32)?,
        _ => return Err(format!("its IDX type is {code}; expected 8, 9, or 11 to 14")),
    };
    Ok(Array { shape, values })
}

/// An IDX file of examples, as opposed to one of labels.
pub fn parse_examples(bytes: Vec<u8>) -> Parsed<Array> {
    let array = parse(bytes)?;
    if array.shape.len() == 1 {
        return Err("it has one axis, as a file of labels does; expected images".into());
    }
    Ok(array)
}

fn decode<const N: usize>(
    shape: &[usize],
    body: &[u8],
    value: impl Fn([u8; N]) -> f32,
) -> Parsed<Values> {
    check_claim(shape, N, body.len())?;
    Ok(Values::Floats(body.as_chunks().0.iter().map(|&item| value(item)).collect()))
}
