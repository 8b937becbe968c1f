//! The von Mises distribution.

use std::f64::consts::{PI, TAU};

use stochgrad_tensor::special::{von_mises_draw_slope, von_mises_odds};

use super::Dist;
use super::cauchy;
use super::implicit::{each, first_order, implicit};
use super::incomplete::Incomplete;
use super::location_scale::LOC;
use super::normal::LN_SQRT_TAU;
use crate::graph::{Alias, Domain, Parameter, Rng};
use crate::tape::{Distribution, Draw, Noise, Operand, Support, Var};

/// The von Mises distribution of an angle, with density `exp(κ cos(x - loc)) / (2π I₀(κ))`.
///
/// `log_prob` takes any angle. Draws are by rejection from a wrapped Cauchy (Best and Fisher 1979).
#[derive(Clone, Copy, Debug)]
pub struct VonMises {
    wrapped: bool,
}

impl VonMises {
    /// Draws lie within π of `loc`, with an implicit gradient of the first order. That range moves,
    /// so the score function cannot differentiate `loc`.
    ///
    /// `loc` is finite, and the concentration `κ` is finite and at least 0.
    #[track_caller]
    pub fn new<'t, T>(
        loc: impl Into<Operand<'t, T>>,
        concentration: impl Into<Operand<'t, T>>,
    ) -> Dist<'t, T> {
        Dist::new(&Self { wrapped: false }, &[loc.into(), concentration.into()])
    }

    /// Draws lie from -π to π whatever `loc` is. They have no path, and take the score function.
    #[track_caller]
    pub fn wrapped<'t, T>(
        loc: impl Into<Operand<'t, T>>,
        concentration: impl Into<Operand<'t, T>>,
    ) -> Dist<'t, T> {
        Dist::new(&Self { wrapped: true }, &[loc.into(), concentration.into()])
    }
}

/// The angle from `loc`. It is written in half angles, so that one form serves every `κ`.
fn angle(kappa: f64, rng: &mut Rng) -> f64 {
    let least = 0.5 + 0.25 / (kappa + kappa.hypot(0.5));
    let narrowing = (0.5 * least / (0.5 * least + kappa)).sqrt();
    loop {
        let half = (narrowing * cauchy::standard(rng)).atan();
        let c = least + kappa * (2.0 * half.sin().powi(2));
        // The test is false of NaN, which so ends the loop.
        let rejected = c > 0.0 && rng.uniform() > c * (1.0 - c).exp();
        if !rejected {
            return 2.0 * half;
        }
    }
}

/// The path through the draw that lies at `angle` from `loc`.
fn path<'t>(p: &[Var<'t>], angle: Var<'t>) -> Draw<'t> {
    first_order(p[0] + implicit(angle, &[p[1]], CDF.draw_slopes))
}

/// Of the angle from `loc`.
static CDF: Incomplete = Incomplete {
    name: "CDF of VonMises",
    odds: |out, x| each(out, x, |[angle, kappa]| von_mises_odds(kappa, angle)[0]),
    slope: |out, x| each(out, x, |[angle, kappa]| von_mises_odds(kappa, angle)[1]),
    log_density: |x| log_density(x[1], versine(x[0])),
    draw_slopes: &[|out, x| each(out, x, |[angle, kappa]| von_mises_draw_slope(kappa, angle))],
};

/// `1 - cos x`, accurate near 0.
fn versine(x: Var<'_>) -> Var<'_> {
    2.0 * (0.5 * x).sin().square()
}

/// The log-density where `1 - cos(x - loc)` is `versine`.
fn log_density<'t>(kappa: Var<'t>, versine: Var<'t>) -> Var<'t> {
    -kappa * versine - (kappa.log_i0e(0.0) + 2.0 * LN_SQRT_TAU)
}

impl Distribution for VonMises {
    fn name(&self) -> &'static str {
        "VonMises"
    }

    fn parameters(&self) -> &[Parameter] {
        const { &[LOC, Parameter::new("concentration", Domain::NonNegative)] }
    }

    fn support<'t>(&self, p: &[Var<'t>]) -> Support<'t> {
        if self.wrapped { Support::circle(-PI, PI) } else { Support::circle(p[0] - PI, p[0] + PI) }
    }

    fn draw<'t>(&self, p: &[Var<'t>], noise: &Noise<'t>) -> Draw<'t> {
        if self.wrapped {
            Draw::value(noise.each(p, |p, rng| (p[0] + angle(p[1], rng) + PI).rem_euclid(TAU) - PI))
        } else {
            path(p, noise.each(&[p[1]], |p, rng| angle(p[0], rng)))
        }
    }

    fn path_through<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Draw<'t>> {
        (!self.wrapped).then(|| path(p, x - p[0]))
    }

    fn log_prob<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Var<'t> {
        log_density(p[1], versine(x - p[0]))
    }

    fn logit_cdf<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Var<'t>> {
        (!self.wrapped).then(|| CDF.at(x - p[0], &p[1..]))
    }

    fn mode<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(if self.wrapped { p[0] - TAU * (p[0] / TAU).round() } else { p[0] })
    }

    fn mean<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        (!self.wrapped).then_some(p[0])
    }

    fn entropy<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(-log_density(p[1], -p[1].log_i0e(1.0)))
    }

    fn kl<'t>(&self, q: &[Var<'t>], other: &dyn Distribution, p: &[Var<'t>]) -> Option<Var<'t>> {
        other.downcast::<Self>()?;
        // How far `ln I₀` lies above its tangent, which `ln I₀ - κ` tells better for a large `κ`.
        let above_tangent = |f: fn(Var<'t>, f64) -> Var<'t>| {
            f(p[1], 0.0) - f(q[1], 0.0) - (p[1] - q[1]) * f(q[1], 1.0)
        };
        let is_sharp = q[1].gt(1.0).alias(Alias::Hold);
        let concentrations =
            is_sharp.either(above_tangent(Var::log_i0e), above_tangent(Var::log_i0_derivative));
        Some(
            concentrations.nonnegative()
                + p[1] * q[1].log_i0_derivative(1.0) * versine(q[0] - p[0]),
        )
    }
}
