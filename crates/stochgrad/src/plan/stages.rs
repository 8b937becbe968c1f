//! Ops whose value and slope hang on the same exponential. A plan computes it once for both, and the
//! short passes that are left run faster than one long one. Likewise, the normal density shares its
//! quotient with its slopes, and the logarithm and the reciprocal of a scale among all the elements
//! that have it.

use std::panic::Location;

use stochgrad_tensor::Result;

use super::builder::Builder;
use super::program::Id;
use crate::dist::{
    BernoulliLogProb, BernoulliScore, Flip, LogAdd, LogRatio, NormalLogProb, PerScale, Share,
};
use crate::graph::{Domain, DomainCheck, NodeId, Precision, Value};
use crate::ops::{Div, Ln, Mul, Pointwise, Standardize, Tanh, TanhVjp, pointwise};
use crate::tape::PointwiseOp;

pointwise! {
    /// `m = e^(2|x|) - 1`, with the sign of `x`.
    fn growth(x: Jump) as Growth { const NANOS: f32 = 0.7; }
    value = {
        let m = Num((x * 2.0).0.abs().exp_m1());
        if x.0 < F::ZERO { -m } else { m }
    };
}

pointwise! {
    /// `tanh x = m / (|m| + 2)`, which is `±1` long before `m` overflows.
    fn tanh_of_growth(m: Jump) as TanhOfGrowth
    value = {
        let most = Num::new(1e30);
        let m = if m > most { most } else { m };
        let m = if m < -most { -most } else { m };
        m / (Num(m.0.abs()) + 2.0)
    };
}

pointwise! {
    /// `g (1 - tanh² x) = g r (2 - r)`, where `r = 1 - |tanh x| = 2 / (|m| + 2)` has all its digits.
    fn tanh_vjp_of_growth(m: Jump, g: Jump) as TanhVjpOfGrowth
    value = {
        let r = Num::new(2.0) / (Num(m.0.abs()) + 2.0);
        g.times(r * (-r + 2.0))
    };
}

pointwise! {
    /// A scalar can branch, so it mostly takes `g (1 - y²)` from the value `y`.
    fn tanh_vjp_of_scalar(x: Jump, g: Jump, y: Jump) as TanhVjpOfScalar
    value = Num::new(Tanh::vjp_of_scalar(0, [Num(x.get())], Num(y.get()), Num(g.get())).0);
}

pointwise! {
    /// `e = exp(-|l|)`.
    fn decay(l: Jump) as Decay { const NANOS: f32 = 0.6; }
    value = Num((-l.0.abs()).exp());
}

pointwise! {
    /// `softplus(-|l|) = ln(1 + e)`.
    fn softplus_of_decay(e: Jump) as SoftplusOfDecay { const NANOS: f32 = 0.4; }
    value = Num(e.0.ln_1p_of_fraction());
}

pointwise! {
    fn log_prob_of_softplus(l: Jump, x: Jump, softplus: Jump) as LogProbOfSoftplus
    value = BernoulliLogProb::given(l, x, softplus);
}

pointwise! {
    fn score_of_decay(l: Jump, x: Jump, e: Jump) as ScoreOfDecay
    value = BernoulliLogProb::score_given(l, x, e / (e + 1.0));
}

pointwise! {
    fn flip_of_decay(u: Jump, l: Jump, e: Jump) as FlipOfDecay
    value = Num::truth(u < (if l.0 < F::ZERO { e } else { Num(F::ONE) }) / (e + 1.0));
}

pointwise! {
    fn log_add_of_decay(a: Jump, b: Jump, e: Jump) as LogAddOfDecay { const NANOS: f32 = 0.4; }
    value = SoftplusOfDecay::of([e]) + if a > b { a } else { b };
}

pointwise! {
    fn share_of_decay(a: Jump, b: Jump, e: Jump) as ShareOfDecay
    value = {
        let share = (if a < b { e } else { Num(F::ONE) }) / (e + 1.0);
        if a == Num::new(f64::NEG_INFINITY) { Num(F::ZERO) } else { share }
    };
}

pointwise! {
    fn normal_of_log_scale(z: Jump, ln_scale: Jump) as NormalOfLogScale
    value = NormalLogProb::given(z, ln_scale);
}

/// Writes `op` of `x` in stages, if it has any.
pub(super) fn write(
    builder: &mut Builder,
    op: &PointwiseOp,
    x: &[Id],
    precision: Precision,
) -> Result<Option<Id>> {
    if op == PerScale::OP {
        return per_scale(builder, [x[0], x[1]], precision).map(Some);
    }
    let is_scalar = x.iter().all(|&x| builder.shape(x).is_empty());
    let mut stage = |op, x: &[Id]| builder.map(op, x, precision);
    let last = if op == TanhVjp::OP && is_scalar {
        let y = stage(Tanh::OP, &x[..1])?;
        stage(TanhVjpOfScalar::OP, &[x[0], x[1], y])
    } else if op == Tanh::OP && !is_scalar {
        let m = stage(Growth::OP, &x[..1])?;
        stage(TanhOfGrowth::OP, &[m])
    } else if (op == TanhVjp::OP || op == TanhVjpOfScalar::OP) && !is_scalar {
        let m = stage(Growth::OP, &x[..1])?;
        stage(TanhVjpOfGrowth::OP, &[m, x[1]])
    } else if op == BernoulliLogProb::OP {
        let e = stage(Decay::OP, &x[..1])?;
        let softplus = stage(SoftplusOfDecay::OP, &[e])?;
        stage(LogProbOfSoftplus::OP, &[x[0], x[1], softplus])
    } else if op == BernoulliScore::OP {
        let e = stage(Decay::OP, &x[..1])?;
        stage(ScoreOfDecay::OP, &[x[0], x[1], e])
    } else if op == LogAdd::OP || op == Share::OP {
        // Either order of the two gives the same decay.
        let gap = stage(LogRatio::OP, &[x[0].min(x[1]), x[0].max(x[1])])?;
        let e = stage(Decay::OP, &[gap])?;
        stage(if op == Share::OP { ShareOfDecay::OP } else { LogAddOfDecay::OP }, &[x[0], x[1], e])
    } else if op == NormalLogProb::OP && !is_scalar {
        let (z, ln_scale) = (stage(Standardize::OP, x)?, stage(Ln::OP, &x[2..])?);
        stage(NormalOfLogScale::OP, &[z, ln_scale])
    } else if op == Flip::OP {
        let e = stage(Decay::OP, &x[1..])?;
        stage(FlipOfDecay::OP, &[x[0], x[1], e])
    } else {
        return Ok(None);
    };
    last.map(Some)
}

/// An `f32` keeps its quotient: it has no digits to spare, and its division is quick.
fn per_scale(builder: &mut Builder, [a, scale]: [Id; 2], precision: Precision) -> Result<Id> {
    if precision == Precision::Single || builder.len(scale) >= builder.len(a) {
        return builder.map(Div::OP, &[a, scale], precision);
    }
    let one = builder.constant(Value::scalar(1.0), precision);
    let reciprocal = builder.map(Div::OP, &[one, scale], precision)?;
    // That of a subnormal scale overflows. A run whose check fails is left to the tape, which divides.
    let (node, line) = (NodeId::POISON, Location::caller().into());
    let check =
        DomainCheck { node, owner: "Normal", name: "1 / scale", domain: Domain::Real, line };
    builder.check(check, reciprocal);
    builder.map(Mul::OP, &[a, reciprocal], precision)
}
