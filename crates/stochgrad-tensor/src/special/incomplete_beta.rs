//! The CDF `F` of `Beta(a, b)`, and how the logit of a draw moves with `a` and `b` at a fixed
//! quantile: `-∇F / (xy · pdf)`, where `y = 1 - x`.
//!
//! By symmetry `x` lies below `(a + 1)/(a + b + 2)`. There a small `a` takes a power series, and a
//! large one an integral over the left tail.

use super::beta::lgamma_difference;
use super::elementary::{log_and_log1pmx, log_sigmoid, odds_of_tail};
use super::quadrature::tail_integral;
use super::{LOG_SQRT_TAU, NEGLIGIBLE, digamma, log1pmx, polygamma_difference, stirling_remainder};
use crate::kernel::Math;

/// Up to this `a`, we have `x ≤ 5/6` and `bx ≤ 5`, so the series is short and hardly cancels.
const SMALL: f64 = 4.0;

/// The regularised incomplete beta function `Iₓ(a, b)`, given `ln(x / (1 - x))`.
pub fn incomplete_beta(a: f64, b: f64, logit_x: f64) -> f64 {
    incomplete_beta_odds(a, b, logit_x)[0].sigmoid()
}

/// The log-odds of [`incomplete_beta`], and their slope in the logit of `x`.
pub fn incomplete_beta_odds(a: f64, b: f64, logit_x: f64) -> [f64; 2] {
    let (point, mirrored) = Point::on_the_left(a, b, logit_x);
    let [odds, slope] = point.odds();
    [if mirrored { -odds } else { odds }, slope]
}

/// `d(logit x)/da` and `d(logit x)/db` for a draw `x` of `Beta(a, b)`.
pub fn logit_beta_draw_slopes(a: f64, b: f64, logit_x: f64) -> [f64; 2] {
    let (point, mirrored) = Point::on_the_left(a, b, logit_x);
    let [in_a, in_b] = point.slopes();
    if mirrored { [-in_b, -in_a] } else { [in_a, in_b] }
}

struct Point {
    a: f64,
    b: f64,
    x: f64,
    y: f64,
    log_x: f64,
    log_y: f64,
}

impl Point {
    /// The point or its mirror image, and whether it is the image.
    fn on_the_left(a: f64, b: f64, logit: f64) -> (Self, bool) {
        let mirrored = logit > ((a + 1.0) / (b + 1.0)).ln();
        let (a, b, logit) = if mirrored { (b, a, -logit) } else { (a, b, logit) };
        let (log_x, log_y) = (log_sigmoid(logit), log_sigmoid(-logit));
        (Self { a, b, x: log_x.exp(), y: log_y.exp(), log_x, log_y }, mirrored)
    }

    fn odds(&self) -> [f64; 2] {
        let Self { a, b, log_x, log_y, .. } = *self;
        if log_x == f64::NEG_INFINITY && (a + b).is_finite() {
            return [log_x, a];
        }
        if a <= SMALL {
            // For a small `a`, `F` may be all but 1, so each term of its logarithm must be as small.
            let (excess, constant) =
                (self.series()[0], lgamma_difference(b, a) - lgamma_difference(1.0, a));
            let ratio = (1.0 + excess) * (-b * log_y).exp() / a;
            return odds_of_tail(a * log_x + constant + excess.ln_1p(), ratio);
        }
        // xy · pdf, in saddle-point form.
        let [(_, of_x), (_, of_y)] = self.over_means();
        let remainders = [a + b, a, b].map(|z| stirling_remainder(0, z) - 0.5 * z.ln());
        let constant = remainders[0] - remainders[1] - remainders[2] - LOG_SQRT_TAU;
        let ratio = self.left_tail()[0];
        odds_of_tail(a * of_x + b * of_y + constant + ratio.ln(), ratio)
    }

    fn slopes(&self) -> [f64; 2] {
        let Self { a, b, log_x, log_y, .. } = *self;
        if a <= SMALL {
            let [excess, in_a, in_b] = self.series();
            let (sum, scale) = (1.0 + excess, -(-b * log_y).exp() / a);
            return [
                scale * (sum * (log_x + digamma(a + b) - digamma(a + 1.0)) + in_a),
                scale * (sum * polygamma_difference(0, b, a) + in_b),
            ];
        }
        // The score in a is ln x + ψ(a + b) - ψ(a), with the logarithms in ψ moved into the first term.
        let shared = stirling_remainder(1, a + b);
        let rest = |own: f64, other: f64| {
            0.5 * other / (a + b) / own + shared - stirling_remainder(1, own)
        };
        let [(of_x, _), (of_y, _)] = self.over_means();
        let [mass, moment_x, moment_y] = self.left_tail();
        [-(of_x + rest(a, b)) * mass - moment_x, -(of_y + rest(b, a)) * mass - moment_y]
    }

    /// `(a + b)(x - mean)`.
    fn excess(&self) -> f64 {
        self.b * self.x - self.a * self.y
    }

    /// `ln r` and `ln r - (r - 1)`, for `r = x / E[x]` and for `r = y / E[y]`.
    fn over_means(&self) -> [(f64, f64); 2] {
        let Self { a, b, log_x, log_y, .. } = *self;
        [
            log_and_log1pmx(self.excess() / a, log_x + (b / a).ln_1p()),
            log_and_log1pmx(-self.excess() / b, log_y + (a / b).ln_1p()),
        ]
    }

    /// `T - 1 = a Σₖ (1 - b) … (k - b) xᵏ / (k! (a + k))` with its derivatives in `a` and `b`.
    /// `F = xᵃ T / (a B(a, b))`.
    fn series(&self) -> [f64; 3] {
        let Self { a, b, x, .. } = *self;
        let (mut term, mut term_in_b) = (1.0, 0.0);
        let (mut sum, mut in_a, mut in_b) = (0.0, 0.0, 0.0);
        for k in (1..300).map(f64::from) {
            let (step, weight) = (x / k, 1.0 / (a + k));
            term_in_b = ((k - b) * step) * term_in_b - step * term;
            term *= (k - b) * step;
            sum += term * weight;
            in_a += term * k * weight * weight;
            in_b += term_in_b * weight;
            if term.abs() <= NEGLIGIBLE && term_in_b.abs() <= NEGLIGIBLE * in_b.abs() {
                break;
            }
        }
        [a * sum, in_a, a * in_b]
    }

    /// `∫ [1, ln(x′/x), ln(y′/y)] (x′/x)ᵃ (y′/y)ᵇ du` over `u > 0`, where `logit x′ = logit x - u`.
    fn left_tail(&self) -> [f64; 3] {
        let Self { a, b, x, y, .. } = *self;
        let excess = self.excess();
        tail_integral(
            excess,
            (a + b) * x * y,
            f64::INFINITY,
            #[inline(always)]
            move |u| {
                // x′ = x (1 - yt) and y′ = y (1 + xt).
                let grown = Math::exp_m1(u);
                let t = grown / (1.0 + y * grown);
                let (of_x, of_y) = (log1pmx(-y * t), log1pmx(x * t));
                (a * of_x + b * of_y + excess * t, [1.0, of_x - y * t, Math::ln_1p(x * t)])
            },
        )
    }
}
