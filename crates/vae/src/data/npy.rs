//! NumPy's npy format, in any real dtype, byte order and memory order.

use std::path::Path;

use npyz::half::f16;
use npyz::{DType, Deserialize, NpyFile, NpyHeader, Order, TypeChar, TypeStr};

use super::array::{check_claim, into_rows};
use super::request::Request;
use super::rows::Values;
use super::{Parsed, Rows};

pub const MAGIC: &[u8] = b"\x93NUMPY";
const RESAVE: &str = "load it with NumPy, and save it again";
const REAL: &str = "expected booleans, integers or floats of up to 64 bits";

/// Calls `$then!` with the Rust type of a real dtype, and a function from that to a number that
/// prints. For any other dtype it gives `$otherwise`.
macro_rules! by_dtype {
    ($dtype:expr, $then:ident, $otherwise:expr) => {
        match ($dtype.type_char(), $dtype.size_field()) {
            (TypeChar::Bool, 1) => $then!(bool, u8::from),
            (TypeChar::Uint, 1) => $then!(u8, u8::from),
            (TypeChar::Uint, 2) => $then!(u16, u16::from),
            (TypeChar::Uint, 4) => $then!(u32, u32::from),
            (TypeChar::Uint, 8) => $then!(u64, u64::from),
            (TypeChar::Int, 1) => $then!(i8, i8::from),
            (TypeChar::Int, 2) => $then!(i16, i16::from),
            (TypeChar::Int, 4) => $then!(i32, i32::from),
            (TypeChar::Int, 8) => $then!(i64, i64::from),
            (TypeChar::Float, 2) => $then!(f16, f16::to_f32),
            (TypeChar::Float, 4) => $then!(f32, f32::from),
            (TypeChar::Float, 8) => $then!(f64, f64::from),
            _ => $otherwise,
        }
    };
}

struct Npy<'a> {
    header: NpyHeader,
    dtype: TypeStr,
    shape: Vec<usize>,
    body: &'a [u8],
}

impl<'a> Npy<'a> {
    fn of(bytes: &'a [u8]) -> Parsed<Self> {
        vet_header(bytes)?;
        let mut body = bytes;
        let header = NpyHeader::from_reader(&mut body).map_err(unreadable)?;
        let DType::Plain(dtype) = header.dtype() else { return Err(damaged()) };
        let shape = header.shape().iter().map(|&axis| axis as usize).collect();
        Ok(Self { header, dtype, shape, body })
    }

    /// The values in the file's order.
    fn items<T: Deserialize>(&self) -> Parsed<Vec<T>> {
        check_claim(&self.shape, self.dtype.num_bytes().ok_or_else(damaged)?, self.body.len())?;
        NpyFile::with_header(self.header.clone(), self.body).into_vec().map_err(unreadable)
    }

    /// Where the file keeps the value that has each index in row-major order.
    fn offsets(&self) -> impl Fn(usize) -> usize {
        // Axes of length 1 move nothing, and a header may list thousands.
        let axes: Vec<_> = self.shape.iter().copied().filter(|&axis| axis > 1).collect();
        let is_column_major = self.header.order() == Order::Fortran;
        move |index| {
            let step = |(offset, rest), &axis| (offset * axis + rest % axis, rest / axis);
            if is_column_major { axes.iter().rev().fold((0, index), step).0 } else { index }
        }
    }

    fn unreal<T>(&self) -> Parsed<T> {
        Err(format!("its dtype is {}; {REAL}, as `astype(\"float32\")` gives", self.dtype))
    }
}

/// The shape, from the start of a file.
pub fn shape(bytes: &[u8]) -> Parsed<Vec<usize>> {
    Ok(Npy::of(bytes)?.shape)
}

pub fn parse(bytes: &[u8], path: &Path, request: &Request) -> Parsed<Rows> {
    let npy = Npy::of(bytes)?;
    let offset = npy.offsets();
    macro_rules! rows {
        ($item:ty, $number:expr) => {{
            let items = npy.items::<$item>()?;
            let number = |index| $number(items[offset(index)]);
            let values = match (npy.dtype.type_char(), size_of::<$item>()) {
                (TypeChar::Bool | TypeChar::Uint, 1) => {
                    Values::Bytes((0..items.len()).map(|index| number(index) as u8).collect())
                }
                // A table's cells are written out again, with all their digits.
                (_, 4 | 8) if request.is_mixed() && npy.shape.len() < 3 => {
                    Values::Doubles((0..items.len()).map(|index| number(index) as f64).collect())
                }
                _ => Values::Floats((0..items.len()).map(|index| number(index) as f32).collect()),
            };
            into_rows(&npy.shape, values, |index| number(index).to_string(), path, request)
        }};
    }
    by_dtype!(npy.dtype, rows, npy.unreal())
}

/// Numbers or strings, as text.
pub fn labels(bytes: &[u8]) -> Parsed<Vec<String>> {
    let npy = Npy::of(bytes)?;
    macro_rules! texts {
        ($item:ty, $number:expr) => {
            Ok(npy.items::<$item>()?.into_iter().map(|item| $number(item).to_string()).collect())
        };
    }
    by_dtype!(npy.dtype, texts, npy.items())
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
    if axes.contains('L') {
        return Err(format!("Python 2 wrote its shape, as ({}); {RESAVE}", axes.escape_debug()));
    }
    let mut axes = axes.split(',').map(str::trim).filter(|axis| !axis.is_empty());
    let product = axes.try_fold(1u64, |n, axis| n.checked_mul(axis.parse::<u64>().ok()?.max(1)));
    product.map(drop).ok_or_else(damaged)
}

fn unreadable(cause: std::io::Error) -> String {
    let cause = cause.to_string().split_whitespace().collect::<Vec<_>>().join(" ");
    format!("its npy header is not one that NumPy writes today ({cause}); {RESAVE}")
}

fn damaged() -> String {
    "its npy header is damaged or cut short".into()
}
