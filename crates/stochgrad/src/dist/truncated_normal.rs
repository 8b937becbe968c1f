//! The truncated normal distribution.

use stochgrad_tensor::kernel::{self, Shape};
use stochgrad_tensor::special::{gaussian_draw_slopes, gaussian_integral, truncated_normal_draw};
use stochgrad_tensor::{Float, Result, Tensor};

use super::Dist;
use super::implicit::{each, first_order, implicit};
use super::location_scale::{LOC, SCALE};
use crate::graph::{Alias, Axes, Domain, Parameter, Smoothness};
use crate::ops::pointwise;
use crate::tape::{Distribution, Draw, Noise, Op, Operand, Support, Var};

/// A normal distribution, given that it lies from `low` to `high`, however narrow or far out that is.
///
/// A draw is its inverse CDF. Its gradient is implicit, and of the first order.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct TruncatedNormal;

impl TruncatedNormal {
    /// `loc` and `scale` are those of the normal. `low` is below `high`, and either may be infinite.
    #[track_caller]
    pub fn new<'t, T>(
        loc: impl Into<Operand<'t, T>>,
        scale: impl Into<Operand<'t, T>>,
        low: impl Into<Operand<'t, T>>,
        high: impl Into<Operand<'t, T>>,
    ) -> Dist<'t, T> {
        Dist::new(&Self, &[loc.into(), scale.into(), low.into(), high.into()])
    }
}

/// So many units away, a bound has no effect.
const FAR: f64 = 1e9;

pointwise! {
    /// A bound, brought in to where the density is still 0, so that all its slopes are finite.
    fn finite_bound(z: Smooth) as FiniteBound
    value = z.map(|z| z.clamp(-FAR, FAR));
    adjoints(_, g) = [WhereNear::of([g, z])];
}

pointwise! {
    /// `x` where `bound` is near enough to matter, and 0 elsewhere.
    fn where_near(x: Smooth, bound: Smooth) as WhereNear
    value = if bound.get().abs() < FAR { x } else { Num(F::ZERO) };
    adjoints(_, g) = [WhereNear::of([g, bound]), g.times(g.lift(0.0))];
}

/// `∫ tⁿ exp(-rate · t - precision · t²/2) dt`, of the inputs `[rate, precision, low, high]`.
struct Integral(u32);

fn integral<'t>(n: u32, x: &[Var<'t>]) -> Var<'t> {
    x[0].apply(Integral(n), &x[1..])
}

fn exponent<'t>(rate: Var<'t>, precision: Var<'t>, t: Var<'t>) -> Var<'t> {
    -t * (rate + 0.5 * precision * t)
}

impl Op for Integral {
    fn name(&self) -> &str {
        "moment of a truncated normal"
    }

    fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
        let shape =
            x.iter().try_fold(Shape::new(), |all, x| kernel::broadcast_shapes(&all, x.shape()))?;
        kernel::map(&shape, x, 100.0, &|_, out: &mut [T], x: &[&[T]]| {
            for (i, out) in out.iter_mut().enumerate() {
                *out =
                    T::from_f64(gaussian_integral(self.0, [0, 1, 2, 3].map(|k| x[k][i].to_f64())));
            }
        })
    }

    fn derivative<'t>(
        &self,
        input: usize,
        x: &[Var<'t>],
        _: Var<'t>,
        g: Var<'t>,
    ) -> Result<Var<'t>> {
        let integrand =
            |t| (0..self.0).fold(exponent(x[0], x[1], t).exp(), |product, _| product * t);
        Ok(g.times(match input {
            0 => -integral(self.0 + 1, x),
            1 => -0.5 * integral(self.0 + 2, x),
            2 => -integrand(x[2]),
            _ => integrand(x[3]),
        }))
    }

    fn smoothness(&self, _: usize) -> Smoothness {
        Smoothness::Smooth
    }

    fn axes(&self, _: usize, _: &[&[usize]]) -> Axes {
        Axes::elementwise()
    }
}

/// The distribution of `t = (x - origin) / unit`, with a density proportional to
/// `exp(-rate · t - precision · t²/2)`.
///
/// Any origin and unit give the same functions. These put the mass within a few units of 0, so that
/// neither values nor slopes are differences of large terms: `loc` and `scale` for a wide interval
/// around `loc`, and else the bound that is nearer to `loc` and the width of the mass.
struct Local<'t> {
    origin: Var<'t>,
    unit: Var<'t>,
    /// The inputs of [`Integral`].
    law: [Var<'t>; 4],
    mass: Var<'t>,
}

impl<'t> Local<'t> {
    fn of(p: &[Var<'t>]) -> Self {
        let (loc, scale, low, high) = (p[0], p[1], p[2], p[3]);
        let held = |x: Var<'t>| x.alias(Alias::Hold);
        let (width, low_is_nearer) = (high - low, held((loc - low).lt(high - loc)));
        let central = held(low.lt(loc) * loc.lt(high) * width.gt(scale));
        let nearer = low_is_nearer.either(low, high);
        let distance = central.either(0.0, nearer - loc) / scale;
        let spread = held(width.min(scale / distance.abs().max(1.0)));

        let (origin, unit) = (central.either(loc, nearer), central.either(scale, spread));
        let ratio = central.either(1.0, spread / scale);
        // A bound that is the origin stays at 0 as it moves.
        let end = |bound: Var<'t>, is_nearer: Var<'t>| {
            (is_nearer * (1.0 - central))
                .either(0.0, bound.standardize(origin, unit).finite_bound())
        };
        let law = [
            distance * ratio,
            ratio.square(),
            end(low, low_is_nearer),
            end(high, 1.0 - low_is_nearer),
        ];
        Self { origin, unit, law, mass: integral(0, &law) }
    }

    /// `E[tⁿ]`.
    fn moment(&self, n: u32) -> Var<'t> {
        integral(n, &self.law) / self.mass
    }

    fn log_normalizer(&self) -> Var<'t> {
        self.mass.ln() + self.unit.ln()
    }
}

/// The [slope](super::implicit::Slope) of a draw in its `K`-th parameter.
fn slope<const K: usize>(out: &mut [f64], x: &[&[f64]]) {
    each::<5>(out, x, |[x, p @ ..]| gaussian_draw_slopes(p, x)[K]);
}

impl Distribution for TruncatedNormal {
    fn name(&self) -> &'static str {
        "TruncatedNormal"
    }

    fn parameters(&self) -> &[Parameter] {
        const {
            &[
                LOC,
                SCALE,
                Parameter::new("low", Domain::Extended),
                Parameter::new("high", Domain::Extended),
            ]
        }
    }

    fn validate(&self, p: &[Var<'_>]) {
        (p[3] - p[2]).require("TruncatedNormal", "(high - low)", Domain::PositiveOrInfinite);
    }

    fn support<'t>(&self, p: &[Var<'t>]) -> Support<'t> {
        Support::interval(p[2], p[3])
    }

    fn draw<'t>(&self, p: &[Var<'t>], noise: &Noise<'t>) -> Draw<'t> {
        Draw::value(
            noise.each(p, |p, rng| truncated_normal_draw([p[0], p[1], p[2], p[3]], rng.uniform())),
        )
    }

    fn path_through<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Draw<'t>> {
        Some(first_order(implicit(x, p, &[slope::<0>, slope::<1>, slope::<2>, slope::<3>])))
    }

    fn log_prob<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Var<'t> {
        let local = Local::of(p);
        exponent(local.law[0], local.law[1], x.standardize(local.origin, local.unit))
            - local.log_normalizer()
    }

    /// The mass on each side of `x` is measured from an origin of its own, at which the density has some height.
    fn logit_cdf<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Var<'t>> {
        let [below, above] =
            [[p[2], x], [x, p[3]]].map(|[low, high]| Local::of(&[p[0], p[1], low, high]));
        let [a, b] = [&below, &above].map(|part| part.origin.standardize(p[0], p[1]));
        let heights = 0.5 * above.origin.standardize(below.origin, p[1]) * (a + b);
        Some(below.log_normalizer() - above.log_normalizer() + heights)
    }

    fn mode<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(p[0].clamp(p[2], p[3]))
    }

    fn cdf<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Var<'t>> {
        let Local { origin, unit, law: [rate, precision, low, high], mass } = Local::of(p);
        let t = x.standardize(origin, unit).clamp(low, high);
        Some(integral(0, &[rate, precision, low, t]) / mass)
    }

    fn mean<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        let local = Local::of(p);
        Some(local.moment(1).affine(local.origin, local.unit))
    }

    fn variance<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        let local = Local::of(p);
        Some(local.unit.square() * (local.moment(2) - local.moment(1).square()))
    }

    fn entropy<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        let local = Local::of(p);
        let [rate, precision, ..] = local.law;
        Some(local.log_normalizer() + rate * local.moment(1) + 0.5 * precision * local.moment(2))
    }
}
