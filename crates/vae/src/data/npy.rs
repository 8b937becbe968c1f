//! NumPy's npy format, in any real dtype, byte order and memory order.

use npyz::half::f16;
use npyz::{DType, Deserialize, NpyFile, NpyHeader, Order, TypeChar};

use super::Parsed;
use super::array::{Array, check_claim};
use super::rows::Values;

pub const MAGIC: &[u8] = b"\x93NUMPY";
const REAL: &str = "expected booleans, integers or floats of up to 64 bits";

pub fn parse(bytes: &[u8]) -> Parsed<Array> {
    vet_header(bytes)?;
    let mut body = bytes;
    let header = NpyHeader::from_reader(&mut body).map_err(|_| damaged())?;
    let DType::Plain(dtype) = header.dtype() else { return Err(damaged()) };
    let shape: Vec<_> = header.shape().iter().map(|&axis| axis as usize).collect();
    let order = header.order();
    let decode: fn(NpyFile<&[u8]>) -> Parsed<Values> = match (dtype.type_char(), dtype.size_field())
    {
        (TypeChar::Bool, 1) => |file| items(file, |x: bool| x.into()).map(Values::Bytes),
        (TypeChar::Uint, 1) => |file| items(file, |x: u8| x).map(Values::Bytes),
        (TypeChar::Uint, 2) => |file| items(file, |x: u16| x.into()).map(Values::Floats),
        (TypeChar::Uint, 4) => |file| items(file, |x: u32| x as f32).map(Values::Floats),
        (TypeChar::Uint, 8) => |file| items(file, |x: u64| x as f32).map(Values::Floats),
        (TypeChar::Int, 1) => |file| items(file, |x: i8| x.into()).map(Values::Floats),
        (TypeChar::Int, 2) => |file| items(file, |x: i16| x.into()).map(Values::Floats),
        (TypeChar::Int, 4) => |file| items(file, |x: i32| x as f32).map(Values::Floats),
        (TypeChar::Int, 8) => |file| items(file, |x: i64| x as f32).map(Values::Floats),
        (TypeChar::Float, 2) => |file| items(file, f16::to_f32).map(Values::Floats),
        (TypeChar::Float, 4) => |file| items(file, |x: f32| x).map(Values::Floats),
        (TypeChar::Float, 8) => |file| items(file, |x: f64| x as f32).map(Values::Floats),
        _ => return Err(format!("its dtype is {dtype}; {REAL}, as `astype(\"float32\")` gives")),
    };
    check_claim(&shape, dtype.size_field() as usize, body.len())?;
    let mut values = decode(NpyFile::with_header(header, body))?;
    if order == Order::Fortran {
        values = values.gather(column_major_offsets(&shape));
    }
    Ok(Array { shape, values })
}

fn items<T: Deserialize, U>(file: NpyFile<&[u8]>, convert: impl Fn(T) -> U) -> Parsed<Vec<U>> {
    let mut values = Vec::with_capacity(file.len() as usize);
    for item in file.data().map_err(|_| damaged())? {
        values.push(convert(item.map_err(|cause| cause.to_string())?));
    }
    Ok(values)
}

/// Where a column-major file keeps each value, in row-major order.
fn column_major_offsets(shape: &[usize]) -> impl Iterator<Item = usize> {
    // Axes of length 1 move nothing, and a header may list thousands.
    let axes: Vec<_> = shape.iter().copied().filter(|&axis| axis > 1).collect();
    (0..shape.iter().product()).map(move |index: usize| {
        let step = |(offset, rest), &axis| (offset * axis + rest % axis, rest / axis);
        axes.iter().rev().fold((0, index), step).0
    })
}

/// npyz allocates whatever length a header states, takes exponential time on nested brackets, and
/// multiplies the axes unchecked. So it sees only headers that are flat and whose product fits.
fn vet_header(bytes: &[u8]) -> Parsed<()> {
    let text = match &bytes[MAGIC.len()..] {
        [1, _, a, b, rest @ ..] => rest.get(..u16::from_le_bytes([*a, *b]).into()),
        [2 | 3, _, a, b, 0, 0, rest @ ..] => rest.get(..u16::from_le_bytes([*a, *b]).into()),
        _ => None,
    };
    let text = String::from_utf8_lossy(text.ok_or_else(damaged)?);
    if text.contains("[(") {
        return Err(format!("it holds a structured array; {REAL}"));
    }
    let [_, _, shape] = text.split(['{', '[', '(']).collect::<Vec<_>>()[..] else {
        return Err(damaged());
    };
    let (axes, _) = shape.split_once(')').filter(|_| !text.contains('[')).ok_or_else(damaged)?;
    let mut axes = axes.split(',').map(str::trim).filter(|axis| !axis.is_empty());
    let product = axes.try_fold(1u64, |n, axis| n.checked_mul(axis.parse::<u64>().ok()?.max(1)));
    product.map(drop).ok_or_else(damaged)
}

fn damaged() -> String {
    "its npy header is damaged or cut short".into()
}
