//! The score function, with the relaxed cost as its control variate.

use super::choice::Choice;
use crate::extend::{Bias, Domain, Estimator, Gate, Result, Site, Var};

/// `(f(b) - c(z̃)) ∇ln q(b) + ∇c(z) - ∇c(z̃)`, where `z` is the logits plus noise, `b` is its largest,
/// `z̃` is a second `z` given `b`, and `c` is the cost at the
/// [`GumbelSoftmax`](super::GumbelSoftmax) relaxation. Unbiased at the first order, at any temperature.
///
/// It serves coins and one-hot vectors, for 3 evaluations of the cost. Two are between the possible
/// draws, so the cost must be defined and differentiable there. See Tucker, Mnih, Maddison, Lawson and
/// Sohl-Dickstein (2017), "REBAR: low-variance, unbiased gradient estimates for discrete latent
/// variable models".
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rebar {
    temperature: f64,
}

impl Rebar {
    /// The temperature is positive and finite, say 0.5. [`Relax`](super::Relax) learns it.
    pub fn new(temperature: f64) -> Self {
        Self { temperature }
    }
}

impl Estimator for Rebar {
    fn name(&self) -> String {
        format!("Rebar, temperature {}", self.temperature)
    }

    fn gate(&self) -> Gate {
        Gate::Score
    }

    fn bias(&self) -> Bias {
        Bias::NoneToOrder(1)
    }

    fn correction<'t>(&self, site: &Site<'_, 't>) -> Result<Option<Var<'t>>> {
        let choice = Choice::of(site)?;
        let temperature = site.draw().constant(self.temperature);
        temperature.require("Rebar", "temperature", Domain::Positive);
        let control = control(choice, |z| {
            let relaxed = site.what_if_relaxed(choice.squash(z / temperature))?;
            Ok((relaxed.cost(), relaxed.total()))
        })?;
        Ok(Some(choice.with_gradient(control)))
    }
}

/// `∇c(z) - ∇c(z̃) - c(z̃) ∇ln q(b)` in the logits, whose mean is 0 for any smooth `c`. That gives both
/// the part of itself that each element can change, and its total.
pub(super) fn control<'t>(
    choice: Choice<'_, 't>,
    c: impl Fn(Var<'t>) -> Result<(Var<'t>, Var<'t>)>,
) -> Result<Var<'t>> {
    let choice = choice.held();
    let logits = choice.logits;
    let (_, free) = c(logits + choice.noise_given_draw().stop_gradient())?;
    let (credited, given) = c(logits + choice.noise_given_draw())?;
    let slope = choice.site.grad(free - given, &[logits])?[0];
    Ok(slope - choice.spread(credited) * (choice.draw() - choice.squash(logits)))
}
