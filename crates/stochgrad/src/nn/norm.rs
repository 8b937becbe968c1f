//! The norm of several tensors, where their squares may overflow or underflow.

use stochgrad_tensor::{Float, Tensor, kernel};

/// A norm as `unit * length`, which may itself be too large for a number.
#[derive(Clone, Copy)]
pub(crate) struct Norm {
    pub unit: f64,
    /// It is finite if all the elements are.
    pub length: f64,
}

impl Norm {
    pub fn of<'a, T: Float, I: Iterator<Item = &'a Tensor<T>>>(tensors: impl Fn() -> I) -> Self {
        let squares: f64 = tensors().map(|x| kernel::sum_of_squares(x.as_slice())).sum();
        if squares.is_nan() || (1e-280..f64::INFINITY).contains(&squares) {
            return Self { unit: 1.0, length: squares.sqrt() };
        }
        let elements = || tensors().flat_map(|x| x.as_slice()).map(|x| x.to_f64().abs());
        let unit = elements().fold(0.0, f64::max).clamp(f64::MIN_POSITIVE, f64::MAX);
        Self { unit, length: elements().map(|x| (x / unit).powi(2)).sum::<f64>().sqrt() }
    }

    pub fn get(self) -> f64 {
        self.unit * self.length
    }
}
