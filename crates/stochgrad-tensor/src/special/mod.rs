//! Special functions and the derivatives of CDFs, in plain `f64`.
//!
//! NaN in gives NaN out, and every loop has a bound. A function whose first argument is an order
//! `n` is the `n`-th derivative of its case `n = 0`, so its slope is itself at `n + 1`.

mod bessel;
mod elementary;
mod gamma;
mod normal;

pub use bessel::{log_i0, log_i0_derivative, log_i0e};
pub use elementary::log1mexp;
pub use gamma::{digamma, polygamma, stirling_remainder};
pub use libm::{erf, erfc, lgamma};
pub use normal::{normal_inverse_cdf, normal_log_cdf, normal_log_cdf_derivative};

/// `ln √(2π)`.
const LOG_SQRT_TAU: f64 = 0.918_938_533_204_672_8;

/// A term this much smaller than a sum does not change it.
const NEGLIGIBLE: f64 = f64::EPSILON / 4.0;
