//! Straight-through by the trapezoid rule.

use super::choice::Choice;
use crate::extend::{Bias, Draw, Estimator, Gate, Result, Site};

/// **Biased.** The model gets the discrete draw `b`, with `∇b := 2 ∇π - ½ ∇p`, where `π` is the
/// probability `p` with its logits shifted until `π = (b + p) / 2`. It is right for a cost that is
/// quadratic in the draw, where [`StraightThrough`](super::StraightThrough) needs a linear one.
///
/// It serves coins and one-hot vectors, for 1 evaluation of a cost that is differentiable in the draw.
/// See Liu, Dong, Liu, Yu and Gao (2023), "Bridging discrete and backpropagation: straight-through
/// and beyond".
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ReinMax;

impl Estimator for ReinMax {
    fn name(&self) -> String {
        "ReinMax".into()
    }

    fn gate(&self) -> Gate {
        Gate::Relaxed
    }

    fn bias(&self) -> Bias {
        Bias::Biased
    }

    fn relax<'t>(&self, site: &Site<'_, 't>) -> Result<Draw<'t>> {
        let choice = Choice::of(site)?;
        let (b, logits) = (choice.draw(), choice.logits);
        // Going halfway to the draw multiplies its odds by `1 + 1 / q(b)`.
        let shift = choice.towards_draw() * choice.spread((-site.log_prob(b)).softplus());
        let halfway = choice.squash(logits + shift.stop_gradient());
        Ok(Draw::first_order(b, 2.0 * halfway - 0.5 * choice.squash(logits)))
    }
}
