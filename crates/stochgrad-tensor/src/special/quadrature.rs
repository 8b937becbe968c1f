//! Gauss-Legendre quadrature, for the integrals whose series are slow or cancel.

use std::array;
use std::f64::consts::PI;
use std::sync::LazyLock;

use crate::kernel::{Math, vectorized};

const POINTS: usize = 40;

/// A density this far below its start, in nats, adds nothing to an integral.
const DEPTH: f64 = 38.0;

/// The nodes and weights of the rule on `(0, 1)`, by Newton's method on Legendre's
/// polynomial.
static RULE: LazyLock<[(f64, f64); POINTS]> = LazyLock::new(|| {
    let n = POINTS as f64;
    array::from_fn(|i| {
        let (mut x, mut slope) = ((PI * (i as f64 + 0.75) / (n + 0.5)).cos(), 0.0);
        for _ in 0..6 {
            let (before, value) =
                (1..POINTS).map(|k| k as f64).fold((1.0, x), |(before, value), k| {
                    (value, ((2.0 * k + 1.0) * x * value - k * before) / (k + 1.0))
                });
            slope = n * (x * value - before) / ((x - 1.0) * (x + 1.0));
            x -= value / slope;
        }
        ((1.0 - x) / 2.0, 1.0 / ((1.0 - x) * (1.0 + x) * slope * slope))
    })
});

/// `∫ f` from `x` to `x + width` by the 3-point rule: exact to rounding if `width` is a hundredth
/// of the distance over which `f` changes.
pub(super) fn narrow_integral(x: f64, width: f64, f: impl Fn(f64) -> f64) -> f64 {
    let (middle, offset) = (x + 0.5 * width, 0.15_f64.sqrt() * width);
    width * (5.0 * (f(middle - offset) + f(middle + offset)) + 8.0 * f(middle)) / 18.0
}

/// `∫ eˡ g` from 0 to `length`, for each of several `g`, where `integrand(u) = (l, g)`.
pub(super) fn integral<const N: usize>(
    length: f64,
    integrand: impl Fn(f64) -> (f64, [f64; N]),
) -> [f64; N] {
    let (rule, mut terms) = (&*RULE, [[0.0; POINTS]; N]);
    vectorized(
        #[inline(always)]
        || {
            for (point, (node, weight)) in rule.iter().enumerate() {
                let (log_density, factors) = integrand(length * node);
                let mass = length * weight * Math::exp(log_density);
                for i in 0..N {
                    terms[i][point] = mass * factors[i];
                }
            }
        },
    );
    terms.map(|terms| terms.iter().sum())
}

/// An [`integral`] up to `limit`, of a density that dies away. Its logarithm starts as
/// `-rate · u - curvature · u²/2`, from which we search for where it has fallen by [`DEPTH`].
pub(super) fn tail_integral<const N: usize>(
    rate: f64,
    curvature: f64,
    limit: f64,
    integrand: impl Fn(f64) -> (f64, [f64; N]),
) -> [f64; N] {
    const STEP: f64 = 1.25;
    let matters = |u: f64| u < limit && integrand(u).0 > -DEPTH;
    let mut length = (DEPTH / (rate.abs() + (DEPTH / 2.0).sqrt() * curvature.sqrt())).min(limit);
    let too_short = matters(length);
    for _ in 0..30 {
        let next = if too_short { length * STEP } else { length / STEP };
        if matters(next) != too_short {
            length = length.max(next);
            break;
        }
        length = next;
    }
    integral(length.min(limit), integrand)
}
