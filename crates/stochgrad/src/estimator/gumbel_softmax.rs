//! The Gumbel-softmax, or Concrete, relaxation.

use super::choice::Choice;
use crate::extend::{Bias, Domain, Draw, Estimator, Gate, Result, Site};

/// **Biased.** Differentiates `y = softmax((logits + ε) / temperature)`, with Gumbel noise `ε`; for a
/// coin, a sigmoid with logistic noise. As the temperature falls, the variance grows without bound.
///
/// ```
/// use stochgrad::prelude::*;
///
/// let t = Tape::new(0);
/// let y = t.sample_with("y", Bernoulli::logits(t.param("l", 0.3)), GumbelSoftmax::soft(0.5));
/// t.cost((y - 0.45).square());
/// assert_eq!(t.backward()?.labels().len(), 1); // biased
/// # Ok::<(), Error>(())
/// ```
///
/// It serves coins and one-hot vectors, for 1 evaluation of a cost that is differentiable in the draw.
/// `y` rounds to the draw that any other estimator would get from the same seed. See Jang, Gu and
/// Poole (2017), and Maddison, Mnih and Teh (2017).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GumbelSoftmax {
    temperature: f64,
    is_hard: bool,
}

impl GumbelSoftmax {
    /// The model gets `y`. The temperature is positive and finite.
    pub fn soft(temperature: f64) -> Self {
        Self { temperature, is_hard: false }
    }

    /// The model gets the discrete draw, with the gradient of `y`.
    pub fn hard(temperature: f64) -> Self {
        Self { temperature, is_hard: true }
    }
}

impl Estimator for GumbelSoftmax {
    fn name(&self) -> String {
        let form = if self.is_hard { "hard" } else { "soft" };
        format!("GumbelSoftmax, {form}, temperature {}", self.temperature)
    }

    fn gate(&self) -> Gate {
        Gate::Relaxed
    }

    fn bias(&self) -> Bias {
        Bias::Biased
    }

    fn relax<'t>(&self, site: &Site<'_, 't>) -> Result<Draw<'t>> {
        let choice = Choice::of(site)?;
        let temperature = site.draw().constant(self.temperature);
        temperature.require("GumbelSoftmax", "temperature", Domain::Positive);
        let z = choice.logits + choice.noise_given_draw().stop_gradient();
        let y = choice.squash(z / temperature);
        Ok(if self.is_hard { Draw::first_order(choice.draw(), y) } else { Draw::path(y) })
    }
}
