//! Special functions and the derivatives of CDFs, in plain `f64`.
//!
//! NaN in gives NaN out, and every loop has a bound. A function whose first argument is an order
//! `n` is the `n`-th derivative of its case `n = 0`, so its slope is itself at `n + 1`.

mod bessel;
mod beta;
mod elementary;
mod gamma;
mod gaussian;
mod incomplete_beta;
mod incomplete_gamma;
mod normal;
mod quadrature;
mod truncated_normal;
mod von_mises;

pub use bessel::{log_i0, log_i0_derivative, log_i0e};
pub use beta::{log_beta, polygamma_difference};
pub use elementary::{log_exprel, log1mexp, log1pmx};
pub use gamma::{digamma, polygamma, stirling_remainder};
#[doc(hidden)]
pub use gaussian::{gaussian_draw_slopes, gaussian_integral};
#[doc(hidden)]
pub use incomplete_beta::incomplete_beta_odds;
pub use incomplete_beta::{incomplete_beta, logit_beta_draw_slopes};
#[doc(hidden)]
pub use incomplete_gamma::incomplete_gamma_odds;
pub use incomplete_gamma::{incomplete_gamma, log_gamma_draw_slope, log_gamma_draw_slopes};
pub use libm::{erf, erfc, lgamma};
#[doc(hidden)]
pub use normal::normal_quantile_of_logit;
pub use normal::{normal_inverse_cdf, normal_log_cdf, normal_log_cdf_derivative};
#[doc(hidden)]
pub use truncated_normal::truncated_normal_draw;
pub use truncated_normal::{
    normal_log_mass, truncated_normal_draw_slopes, truncated_normal_quantile,
};
pub use von_mises::von_mises_draw_slope;
#[doc(hidden)]
pub use von_mises::von_mises_odds;

/// `ln √(2π)`.
const LOG_SQRT_TAU: f64 = 0.918_938_533_204_672_8;

/// A term this much smaller than a sum does not change it.
const NEGLIGIBLE: f64 = f64::EPSILON / 4.0;
