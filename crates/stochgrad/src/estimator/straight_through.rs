//! The draw, with the gradient of its mean.

use super::choice::Choice;
use crate::extend::{Bias, Draw, Estimator, Gate, Result, Site};

/// **Biased.** The model gets the discrete draw, and the gradient treats it as its probability:
/// `∇b := ∇p`. It is right only for a cost that is linear in each element, and can point the wrong way.
///
/// It serves coins and one-hot vectors, for 1 evaluation of a cost that is differentiable in the draw.
/// See Bengio, Léonard and Courville (2013), "Estimating or propagating gradients through stochastic
/// neurons for conditional computation".
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StraightThrough;

impl Estimator for StraightThrough {
    fn name(&self) -> String {
        "StraightThrough".into()
    }

    fn gate(&self) -> Gate {
        Gate::Relaxed
    }

    fn bias(&self) -> Bias {
        Bias::Biased
    }

    fn relax<'t>(&self, site: &Site<'_, 't>) -> Result<Draw<'t>> {
        let choice = Choice::of(site)?;
        Ok(Draw::first_order(choice.draw(), choice.squash(choice.logits)))
    }
}
