//! Special functions that only densities need, as smooth ops. Where a formula has two numerical
//! forms, the choice is made inside an op: a `select` on the tape would count as a jump.

use stochgrad_tensor::special;

use crate::ops::{Polygamma, pointwise};

pointwise! {
    /// `ln B(a, b)`.
    pub(super) fn log_beta(a: Smooth, b: Smooth) as LogBeta { const NANOS: f32 = 70.0; }
    value = a.map(|a| special::log_beta(a, b.get()));
    slopes(_) = [-PolygammaGap::of([a, b, a.lift(0.0)]), -PolygammaGap::of([b, a, a.lift(0.0)])];
}

pointwise! {
    /// `ψ⁽ⁿ⁾(x + h) - ψ⁽ⁿ⁾(x)`.
    pub(super) fn polygamma_gap(x: Smooth, h: Smooth, n: Jump) as PolygammaGap { const NANOS: f32 = 70.0; }
    value = x.map(|x| special::polygamma_difference(n.get() as u32, x, h.get()));
    slopes(_) = [PolygammaGap::of([x, h, n + 1.0]), Polygamma::of([x + h, n + 1.0])];
}

pointwise! {
    /// A log-density after a map whose slope has this logarithm. Where the map reaches an edge both
    /// are infinite, and the density stays 0.
    pub(super) fn stretched(log_prob: Smooth, log_slope: Smooth) as Stretched
    value = if log_prob.get() == f64::NEG_INFINITY { log_prob } else { log_prob - log_slope };
    adjoints(_, g) = [g, -g];
}

pointwise! {
    /// `ln(1 + x) - x`.
    pub(super) fn log1pmx(x: Smooth) as Log1pmx { const NANOS: f32 = 5.0; }
    value = x.map(special::log1pmx);
    slopes(_) = [-x / (x + 1.0)];
}

pointwise! {
    /// `a` where `self` is not 0, and else `b`, for two forms of one smooth function. So it is no jump.
    pub(super) fn either(choice: Smooth, a: Smooth, b: Smooth) as Either
    value = if choice.0 != F::ZERO { a } else { b };
    adjoints(_, g) = [
        Either::of([choice, g.lift(0.0), g.lift(0.0)]),
        Either::of([choice, g, g.lift(0.0)]),
        Either::of([choice, g.lift(0.0), g]),
    ];
}

/// Declares the op for a function of `special` whose first argument is the order of a derivative.
macro_rules! with_orders {
    ($($(#[$doc:meta])* $function:ident as $Op:ident;)*) => {$(
        pointwise! {
            $(#[$doc])*
            pub(super) fn $function(x: Smooth, n: Jump) as $Op { const NANOS: f32 = 50.0; }
            value = x.map(|x| special::$function(n.get() as u32, x));
            slopes(_) = [$Op::of([x, n + 1.0])];
        }
    )*};
}

with_orders! {
    /// The `n`-th derivative of `ln((eˣ - 1) / x)`.
    log_exprel as LogExprel;
    /// The `n`-th derivative of `ln Φ(x)`, for the standard normal CDF `Φ`.
    normal_log_cdf_derivative as NormalLogCdf;
    /// The `n`-th derivative of `ln I₀(x)`.
    log_i0_derivative as LogI0;
    /// The `n`-th derivative of `ln I₀(x) - x`.
    log_i0e as LogI0e;
    /// The `n`-th derivative of what Stirling's formula leaves of `ln Γ(x)`.
    stirling_remainder as StirlingRemainder;
}
