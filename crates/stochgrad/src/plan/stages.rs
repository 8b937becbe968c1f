//! Ops whose value and slope hang on the same exponential. A plan computes it once for both, and the
//! short passes that are left run faster than one long one.

use stochgrad_tensor::Result;

use super::builder::Builder;
use super::program::{Id, Kernel};
use crate::dist::{BernoulliLogProb, Flip};
use crate::ops::{Tabled, Tanh, Times, pointwise};
use crate::tape::Table;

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
    fn pull_through_tanh(m: Jump, g: Jump) as PullThroughTanh
    value = {
        let r = Num::new(2.0) / (Num(m.0.abs()) + 2.0);
        g.times(r * (-r + 2.0))
    };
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

/// Writes `kernel` in stages, if it has any. A pull has its adjoint last among the operands `x`.
pub(super) fn write(
    builder: &mut Builder,
    kernel: Kernel,
    x: &[Id],
    wide: bool,
) -> Result<Option<Id>> {
    let mut stage = |table: &'static Table, x: &[Id]| builder.map(Kernel::value(table), x, wide);
    let (is, g) = (|table| std::ptr::eq(kernel.table, table), x[x.len() - 1]);
    let last = if is(Tanh::table()) {
        let m = stage(Growth::table(), &x[..1])?;
        match kernel.pull {
            None => stage(TanhOfGrowth::table(), &[m]),
            Some(_) => stage(PullThroughTanh::table(), &[m, g]),
        }
    } else if is(BernoulliLogProb::table()) && kernel.pull != Some(1) {
        let e = stage(Decay::table(), &x[..1])?;
        if kernel.pull.is_some() {
            let score = stage(ScoreOfDecay::table(), &[x[0], x[1], e])?;
            stage(Times::table(), &[g, score])
        } else {
            let softplus = stage(SoftplusOfDecay::table(), &[e])?;
            stage(LogProbOfSoftplus::table(), &[x[0], x[1], softplus])
        }
    } else if is(Flip::table()) {
        let e = stage(Decay::table(), &x[1..])?;
        stage(FlipOfDecay::table(), &[x[0], x[1], e])
    } else {
        return Ok(None);
    };
    last.map(Some)
}
