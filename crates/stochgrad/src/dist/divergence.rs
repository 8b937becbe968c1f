//! The parts that closed divergences are sums of. Each is at least 0, and has its slopes written out,
//! so that no large terms cancel in them.

use stochgrad_tensor::Float;

use crate::ops::{Expm1, Num, Pointwise, Real, pointwise};
use crate::tape::Var;

/// Below this, `eˣ - 1 - x` is taken from its series.
const SMALL: f64 = 0.125;

/// `eˣ - 1 - x` for a small `x`.
#[inline(always)]
fn series<F: Float>(x: Num<F>) -> Num<F> {
    let last = if size_of::<F>() == 4 { 6 } else { 11 };
    let nested =
        (3..=last).rev().fold(Num(F::ONE), |rest, k| rest * (x * (1.0 / f64::from(k))) + 1.0);
    x * x * nested * 0.5
}

/// `q ln(q/p) - q + p`, given that logarithm as `l`.
#[inline(always)]
fn deviance_given<F: Float>(q: Num<F>, p: Num<F>, l: Num<F>) -> Num<F> {
    let (near, far) = (q * series(-l), q.times(l) + (p - q));
    Nonnegative::of([if Num(l.0.abs()) < Num::new(SMALL) { near } else { far }])
}

pointwise! {
    /// For a function that is at least 0 on paper: it drops a rounding error, and no derivative.
    pub(super) fn nonnegative(x: Smooth) as Nonnegative { const PASSES: usize = 1; }
    value = if x.0 < F::ZERO { Num(F::ZERO) } else { x };
    adjoints(_, g) = [g];
}

pointwise! {
    /// `eˣ - 1 - x`.
    pub(super) fn exp_excess(x: Smooth) as ExpExcess { const NANOS: f32 = 0.9; }
    value = {
        let (near, far) = (series(x), Expm1::of([x]) - x);
        if Num(x.0.abs()) < Num::new(SMALL) { near } else { far }
    };
    slopes(_) = [Expm1::of([x])];
}

pointwise! {
    /// `q ln(q/p) - q + p`. It is given `l = ln(q/p)` too, which is right where either underflows.
    pub(super) fn deviance(q: Smooth, p: Smooth, l: Smooth) as Deviance { const NANOS: f32 = 0.5; }
    value = deviance_given(q, p, l);
    adjoints(_, g) = [g.times(l - 1.0), g, g.times(q)];
}

pointwise! {
    /// The deviance from the two logarithms, with finite slopes for a class that `q` masks.
    pub(super) fn deviance_of_logs(ln_q: Smooth, ln_p: Smooth) as DevianceOfLogs { const NANOS: f32 = 1.4; }
    value = deviance_given(ln_q.exp(), ln_p.exp(), ln_q - ln_p);
    slopes(_) = [ln_q.exp().times(ln_q - ln_p), ln_p.exp() - ln_q.exp()];
}

pointwise! {
    /// One term of `Σ p l`, where `Σ p (e⁻ˡ - 1) = 0` whatever the parameters. The value has that
    /// added, so that no terms cancel, and the slopes do not.
    fn balanced(p: Smooth, l: Smooth) as Balanced { const NANOS: f32 = 0.9; }
    value = p * ExpExcess::of([-l]);
    slopes(_) = [l, p];
}

/// `ln Γ(p) - ln Γ(q) - (p - q) ψ(q)`, less the deviance of `p` from `q`, which is all that is large in it.
pub(super) fn gamma_remainder<'t>(q: Var<'t>, p: Var<'t>) -> Var<'t> {
    let tangent = q.stirling_remainder(0.0) + (p - q) * q.stirling_remainder(1.0);
    0.5 * (p.ln() - q.ln()).exp_excess() + (p.stirling_remainder(0.0) - tangent)
}

/// One class's term of the divergence of Dirichlets, from its concentration and the sum of the others
/// on each side. The terms exceed it by the [`gamma_remainder`] of the totals.
pub(super) fn dirichlet_term<'t>([q, q_rest]: [Var<'t>; 2], [p, p_rest]: [Var<'t>; 2]) -> Var<'t> {
    p.balanced((q_rest / q).log1p() - (p_rest / p).log1p()) + gamma_remainder(q, p)
}
