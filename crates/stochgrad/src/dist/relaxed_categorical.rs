//! The relaxed categorical distribution.

use stochgrad_tensor::special::lgamma;

use super::Dist;
use super::classes::count;
use super::gumbel;
use super::location_scale::path_through;
use super::relaxed_bernoulli::{LOGITS, TEMPERATURE};
use crate::graph::Parameter;
use crate::tape::{Distribution, Draw, Link, Noise, Operand, Support, Var};

/// The Concrete or Gumbel-softmax distribution (Maddison, Mnih and Teh 2017; Jang, Gu and Poole 2017):
/// that of `softmax((logits + eps) / temperature)` for Gumbel `eps`. It tends to a
/// [`OneHotCategorical`](super::OneHotCategorical) as it cools.
///
/// A draw is pathwise to any order, and keeps a finite `log_prob` where an element rounds to 0.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct RelaxedCategorical;

impl RelaxedCategorical {
    /// `temperature` is positive and finite. The `logits` lie along the last axis and are finite:
    /// with a masked class there would be no density on the simplex.
    #[track_caller]
    pub fn logits<'t, T>(
        temperature: impl Into<Operand<'t, T>>,
        logits: impl Into<Operand<'t, T>>,
    ) -> Dist<'t, T> {
        Dist::new(&Self, &[temperature.into(), logits.into()])
    }
}

impl Distribution for RelaxedCategorical {
    fn name(&self) -> &'static str {
        "RelaxedCategorical"
    }

    fn parameters(&self) -> &[Parameter] {
        const { &[TEMPERATURE, LOGITS.vector()] }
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
        Draw::path((p[1] + gumbel::standard(noise)) / p[0].unsqueeze(-1))
    }

    fn path_through<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Draw<'t>> {
        let temperature = p[0].unsqueeze(-1);
        Some(path_through(p[1] / temperature, 1.0 / temperature, x))
    }

    fn log_prob<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Var<'t> {
        let (classes, ln_x) = (count(p[1]) as f64, x.ln());
        let shares = (p[1] - p[0].unsqueeze(-1) * ln_x).log_softmax(-1);
        (shares - ln_x).sum_axis(-1) + ((classes - 1.0) * p[0].ln() + lgamma(classes))
    }
}
