//! Sums and shares of numbers that are given by their logarithms. `-inf` is a plain 0, with no slope.

use super::classes::count;
use crate::ops::{LogSigmoid, LogisticDensity, pointwise};
use crate::tape::Var;

pointwise! {
    /// `ln(eᵃ / eᵇ)`, which is 0 where both are 0.
    pub(super) fn log_ratio(a: Smooth, b: Smooth) as LogRatio
    value = if a == b { Num(F::ZERO) } else { a - b };
    adjoints(_, g) = [g, -g];
}

pointwise! {
    /// `ln(eᵃ + eᵇ)`.
    pub(super) fn log_add(a: Smooth, b: Smooth) as LogAdd { const NANOS: f32 = 1.5; }
    value = Num((-LogRatio::of([a, b]).0.abs()).softplus()) + if a > b { a } else { b };
    slopes(_) = [Share::of([a, b]), Share::of([b, a])];
}

pointwise! {
    /// `eᵃ / (eᵃ + eᵇ)`.
    fn share(a: Smooth, b: Smooth) as Share { const NANOS: f32 = 0.8; }
    value = if a == Num::new(f64::NEG_INFINITY) { Num(F::ZERO) } else { (a - b).sigmoid() };
    slopes(_) = [
        LogisticDensity::of([LogRatio::of([a, b])]),
        -LogisticDensity::of([LogRatio::of([a, b])]),
    ];
}

pointwise! {
    /// `ln(eᵃ / (eᵃ + eᵇ))`, which keeps its digits near 0.
    pub(super) fn log_share(a: Smooth, b: Smooth) as LogShare { const NANOS: f32 = 1.5; }
    value = if a == Num::new(f64::NEG_INFINITY) { a } else { LogSigmoid::of([a - b]) };
    slopes(_) = [Share::of([b, a]), -Share::of([b, a])];
}

/// `x`, with `-inf` after its last axis until that has this `length`.
pub(super) fn padded(x: Var<'_>, length: usize) -> Var<'_> {
    x.pad(-1, 0, length.saturating_sub(count(x)), f64::NEG_INFINITY)
}

/// `ln Σ eˣ` from each place of the last axis to its end. The span of the sums doubles at each step.
pub(super) fn log_sums_to_end(x: Var<'_>) -> Var<'_> {
    let length = count(x);
    let spans = (0..).map(|power| 1 << power).take_while(|&span| span < length);
    spans.fold(x, |sums, span| sums.log_add(padded(sums.slice(-1, span..), length)))
}
