//! The continuous Bernoulli distribution.

use super::Dist;
use super::functions::LogExprel;
use crate::graph::{Alias, Domain, Parameter, Precision};
use crate::ops::pointwise;
use crate::tape::Range;
use crate::tape::{Distribution, Draw, Noise, Operand, Support, Var};

/// The continuous Bernoulli distribution (Loaiza-Ganem and Cunningham 2019), with density
/// `l eˡˣ / (eˡ - 1)` from 0 to 1: a true likelihood for grey pixels. It is uniform at `l = 0`.
///
/// A draw is its inverse CDF, pathwise to any order.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ContinuousBernoulli;

impl ContinuousBernoulli {
    /// From `l = ln(λ / (1 - λ))`, which is finite.
    #[track_caller]
    pub fn logits<'t, T>(logits: impl Into<Operand<'t, T>>) -> Dist<'t, T> {
        Dist::new(&Self, &[logits.into()])
    }
}

pointwise! {
    /// Measured from the likelier end, so that no large terms cancel.
    fn tilted_log_prob(l: Smooth, x: Smooth) as TiltedLogProb { const NANOS: f32 = 2.0; }
    value = {
        let (tilt, distance) = (Num(l.0.abs()), if l.0 > F::ZERO { -x + 1.0 } else { x });
        let peak = if tilt.0 == F::ZERO { Num(F::ONE) } else { -tilt / Num((-tilt.0).exp_m1()) };
        peak.ln() - tilt * distance
    };
    slopes(_) = [x - TiltedMean::of([l]), l];
}

pointwise! {
    /// `1 / (1 - e⁻ˡ) - 1 / l`, by its series where those cancel.
    fn tilted_mean(l: Smooth) as TiltedMean {
        const RANGE: Range = Range::UNIT;
        const NANOS: f32 = 1.5;
    }
    value = {
        let denominators = [47_900_160.0, -1_209_600.0, 30_240.0, -720.0, 12.0];
        let series = denominators.iter().fold(Num(F::ZERO), |sum, d| sum * l.square() + 1.0 / d);
        let far = -Num((-l.0).exp_m1()).recip() - l.recip();
        if Num(l.0.abs()) < Num::new(0.25) { series * l + 0.5 } else { far }
    };
    slopes(_) = [LogExprel::of([l, l.lift(2.0)])];
}

pointwise! {
    /// `ln(1 + u (eˡ - 1)) / l` at `u = σ(v)`. Its slope is written without dividing by `l`.
    fn tilted_quantile(l: Smooth, v: Jump) as TiltedQuantile { const NANOS: f32 = 4.0; }
    value = {
        let (tilt, u) = (Num(-l.0.abs()), if l.0 > F::ZERO { -v } else { v }.sigmoid());
        let curved = Num((u.0 * tilt.0.exp_m1()).ln_1p()) / tilt;
        let distance = Num::new(if tilt.get() > -1e-17 { u } else { curved }.get().min(1.0));
        if l.0 > F::ZERO { -distance + 1.0 } else { distance }
    };
    slopes(x) = [x * (TiltedMean::of([l]) - TiltedMean::of([l * x]) * (l + v).sigmoid())];
}

impl Distribution for ContinuousBernoulli {
    fn name(&self) -> &'static str {
        "ContinuousBernoulli"
    }

    fn parameters(&self) -> &[Parameter] {
        const { &[Parameter::new("logits", Domain::Real)] }
    }

    fn support<'t>(&self, _: &[Var<'t>]) -> Support<'t> {
        Support::interval(0.0, 1.0)
    }

    fn draw<'t>(&self, p: &[Var<'t>], noise: &Noise<'t>) -> Draw<'t> {
        Draw::path(p[0].tilted_quantile(noise.uniform().logit()))
    }

    fn path_through<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Draw<'t>> {
        Some(Draw::path(p[0].tilted_quantile(self.logit_cdf(p, x)?.stop_gradient())))
    }

    fn log_prob<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Var<'t> {
        p[0].tilted_log_prob(x)
    }

    fn logit_cdf<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Var<'t>> {
        Some(x.logit() + (-p[0] * x).log_exprel(0.0) - (p[0] * (1.0 - x)).log_exprel(0.0))
    }

    fn mode<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(0.5 + 0.5 * p[0].sign())
    }

    fn needs_f64(&self) -> bool {
        false
    }

    fn mean<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(p[0].tilted_mean())
    }

    fn variance<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(p[0].log_exprel(2.0))
    }

    /// The log-density is linear in `x`, so the mean stands for it.
    fn entropy<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(-p[0].tilted_log_prob(p[0].tilted_mean()))
    }

    fn kl<'t>(&self, q: &[Var<'t>], other: &dyn Distribution, p: &[Var<'t>]) -> Option<Var<'t>> {
        other.downcast::<Self>()?;
        // How far the log-normaliser lies above its tangent. Both sides are mirrored if that puts the
        // mean of `q` near 0, where it keeps its digits, and `f32` has too few for the difference.
        let core = q[0].core;
        Some(core.as_rule(core.line(), Precision::Double, || {
            let mirror = q[0].gt(0.0).select(-1.0, 1.0).alias(Alias::Hold);
            let (q, p) = (mirror * q[0], mirror * p[0]);
            (p.log_exprel(0.0) - q.log_exprel(0.0) - (p - q) * q.log_exprel(1.0)).nonnegative()
        }))
    }
}
