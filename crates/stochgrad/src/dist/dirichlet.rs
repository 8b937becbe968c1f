//! The Dirichlet distribution.

use super::Dist;
use super::classes::indices;
use super::divergence::{dirichlet_term, gamma_remainder};
use super::implicit::first_order;
use super::{beta, gamma};
use crate::graph::{Alias, Domain, Parameter};
use crate::tape::{Distribution, Draw, Link, Noise, Operand, Support, Var};

/// The Dirichlet distribution of vectors of probabilities, with density `Π xᵢᵅⁱ⁻¹ / B(α)`.
///
/// A draw is the `softmax` of Gamma draws in log space, so its `ln` and its `log_prob` stay right
/// where an element rounds to 0. Its gradient is implicit, and of the first order.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Dirichlet;

impl Dirichlet {
    /// The concentrations `α` lie along the last axis, and are positive and finite.
    #[track_caller]
    pub fn new<'t, T>(concentration: impl Into<Operand<'t, T>>) -> Dist<'t, T> {
        Dist::new(&Self, &[concentration.into()])
    }
}

fn total(alpha: Var<'_>) -> Var<'_> {
    alpha.sum_axis(-1).unsqueeze(-1)
}

/// For each class, the sum of the others. That of a class which outweighs them is no difference.
fn others(alpha: Var<'_>) -> Var<'_> {
    let outweighs = alpha.gt(0.75 * total(alpha)).alias(Alias::Hold);
    outweighs.either(total(outweighs.either(0.0, alpha)), total(alpha) - alpha)
}

/// `ln B(α)`.
fn log_normalizer(alpha: Var<'_>) -> Var<'_> {
    alpha.lgamma().sum_axis(-1) - alpha.sum_axis(-1).lgamma()
}

/// `E[Σ wᵢ ln xᵢ]`.
fn mean_logs<'t>(alpha: Var<'t>, weights: Var<'t>) -> Var<'t> {
    (weights * (alpha.digamma() - total(alpha).digamma())).sum_axis(-1)
}

impl Distribution for Dirichlet {
    fn name(&self) -> &'static str {
        "Dirichlet"
    }

    fn parameters(&self) -> &[Parameter] {
        const { &[Parameter::new("concentration", Domain::Positive).vector()] }
    }

    fn event_rank(&self) -> usize {
        1
    }

    fn support<'t>(&self, _: &[Var<'t>]) -> Support<'t> {
        Support::simplex()
    }

    fn link(&self) -> Option<Link> {
        Some(Link::Softmax)
    }

    fn draw<'t>(&self, p: &[Var<'t>], noise: &Noise<'t>) -> Draw<'t> {
        first_order(gamma::log_standard(p[0], noise))
    }

    /// A fixed draw does not tell the sum of its Gammas. So `αᵢ` moves `xᵢ` as its Beta marginal
    /// asks, and the others keep their ratios (Jankowiak and Obermeyer 2018).
    fn path_through<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Draw<'t>> {
        let rest = (total(p[0]) - p[0]).stop_gradient();
        Some(Draw::first_order(x, beta::logit_through(p[0], rest, x.softmax(-1).logit())))
    }

    fn log_prob<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Var<'t> {
        (p[0] - 1.0).times(x.ln()).sum_axis(-1) - log_normalizer(p[0])
    }

    fn mode<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        let excess = (p[0] - 1.0).relu();
        // With a pole at every corner, it is the steepest.
        let corner = p[0].argmax(-1).unsqueeze(-1).equals(indices(p[0]));
        Some(total(excess).gt(0.0).select(excess / total(excess), corner))
    }

    fn mean<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(p[0] / total(p[0]))
    }

    fn variance<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        let (total, mean) = (total(p[0]), self.mean(p)?);
        Some(mean * (1.0 - mean) / (total + 1.0))
    }

    fn entropy<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        Some(log_normalizer(p[0]) - mean_logs(p[0], p[0] - 1.0))
    }

    fn kl<'t>(&self, q: &[Var<'t>], other: &dyn Distribution, p: &[Var<'t>]) -> Option<Var<'t>> {
        other.downcast::<Self>()?;
        let terms = dirichlet_term([q[0], others(q[0])], [p[0], others(p[0])]).sum_axis(-1);
        Some((terms - gamma_remainder(q[0].sum_axis(-1), p[0].sum_axis(-1))).nonnegative())
    }
}
