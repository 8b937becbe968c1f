//! Special functions.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use stochgrad_tensor::special;

use super::pointwise;
use crate::tape::{Range, Trend};

pointwise! {
    /// The error function.
    pub fn erf(x: Smooth) as Erf {
        const RANGE: Range = Range::Inside(-1.0, 1.0);
        const TREND: Trend = Trend::Strict(|_, _, y| y.inverse_erf());
        const NANOS: f32 = 15.0;
    }
    value = x.map(special::erf);
    slopes(_) = [(-x.square()).exp() * FRAC_2_SQRT_PI];
}

pointwise! {
    fn inverse_erf(y: Smooth) as InverseErf { const NANOS: f32 = 30.0; }
    value = y.map(|y| match y.abs() {
        // Here `(1 + y) / 2` would round away the digits of `y`.
        ..1e-4 => y / FRAC_2_SQRT_PI * (1.0 + (y / FRAC_2_SQRT_PI).powi(2) / 3.0),
        size @ ..1.0 => -y.signum() * special::normal_inverse_cdf((1.0 - size) / 2.0) * FRAC_1_SQRT_2,
        _ => f64::NAN,
    });
    slopes(x) = [x.square().exp() * (1.0 / FRAC_2_SQRT_PI)];
}

pointwise! {
    /// `1 - erf(x)`, with all its digits where that is small.
    pub fn erfc(x: Smooth) as Erfc {
        const RANGE: Range = Range::Inside(0.0, 2.0);
        const TREND: Trend = Trend::Strict(|_, _, y| y.inverse_erfc());
        const NANOS: f32 = 15.0;
    }
    value = x.map(special::erfc);
    slopes(_) = [(-x.square()).exp() * -FRAC_2_SQRT_PI];
}

pointwise! {
    fn inverse_erfc(y: Smooth) as InverseErfc { const NANOS: f32 = 30.0; }
    value = y.map(|y| -special::normal_inverse_cdf(y / 2.0) * FRAC_1_SQRT_2);
    slopes(x) = [x.square().exp() * (-1.0 / FRAC_2_SQRT_PI)];
}

pointwise! {
    /// `ln |Γ(x)|`.
    pub fn lgamma(x: Smooth) as Lgamma { const NANOS: f32 = 25.0; }
    value = x.map(special::lgamma);
    slopes(_) = [Digamma::of([x])];
}

pointwise! {
    /// `ψ(x)`, the derivative of [`lgamma`](Self::lgamma).
    pub fn digamma(x: Smooth) as Digamma { const NANOS: f32 = 25.0; }
    value = x.map(special::digamma);
    slopes(_) = [Polygamma::of([x, x.lift(1.0)])];
}

pointwise! {
    /// The `n`-th derivative of `ψ`.
    pub(crate) fn polygamma(x: Smooth, n: Jump) as Polygamma { const NANOS: f32 = 40.0; }
    value = x.map(|x| special::polygamma(n.get() as u32, x));
    slopes(_) = [Polygamma::of([x, n + 1.0])];
}
