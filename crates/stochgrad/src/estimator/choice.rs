//! A coin or a one-hot vector, seen as the largest of its logits plus noise: `b = H(logits + ε)`.

use crate::extend::{Exponential, Result, Site, SupportKind, Var};

/// A site whose draw is 0 or 1, or one-hot, whatever its family.
#[derive(Clone, Copy)]
pub(super) struct Choice<'a, 't> {
    pub site: &'a Site<'a, 't>,
    pub logits: Var<'t>,
    is_one_hot: bool,
}

impl<'a, 't> Choice<'a, 't> {
    /// Refuses all but coins and one-hot vectors.
    pub fn of(site: &'a Site<'a, 't>) -> Result<Self> {
        match site.support().kind() {
            SupportKind::Binary => Self::coin(site),
            SupportKind::OneHot => {
                // The log-probability is linear in a one-hot vector, and its slopes are logits.
                let b = site.draw().stop_gradient();
                Ok(Self { site, logits: site.grad(site.log_prob(b), &[b])?[0], is_one_hot: true })
            }
            SupportKind::Counts => Err(site.refuse(
                "no value lies between two indices or counts; expected a `Bernoulli` or a one-hot \
                 draw. Draw a category with `OneHotCategorical`, or choose `LeaveOneOut`",
            )),
            kind if kind.is_discrete() || kind == SupportKind::Inflated => Err(site.refuse(
                "its draws have no relaxation; expected a `Bernoulli` or a one-hot draw. Choose `LeaveOneOut`",
            )),
            _ => Err(site.refuse(
                "its draws are continuous; expected a `Bernoulli` or a one-hot draw. Choose `Auto`",
            )),
        }
    }

    /// Refuses all but coins.
    pub fn coin(site: &'a Site<'a, 't>) -> Result<Self> {
        if site.support().kind() != SupportKind::Binary {
            return Err(site.refuse("expected draws of 0 or 1. Choose `LeaveOneOut`"));
        }
        let [zero, one] = [0.0, 1.0].map(|b| site.log_prob(site.draw().constant(b)));
        Ok(Self { site, logits: one - zero, is_one_hot: false })
    }

    /// The same choice, with logits from which no gradient runs back into the model.
    pub fn held(self) -> Self {
        Self { logits: self.logits.stop_gradient(), ..self }
    }

    /// The model's draw.
    pub fn draw(self) -> Var<'t> {
        self.site.draw().stop_gradient()
    }

    /// The smooth stand-in for `H`: a sigmoid or a softmax.
    pub fn squash(self, z: Var<'t>) -> Var<'t> {
        if self.is_one_hot { z.softmax(-1) } else { z.sigmoid() }
    }

    /// The direction in which the logits favour the draw.
    pub fn towards_draw(self) -> Var<'t> {
        if self.is_one_hot { self.draw() } else { 2.0 * self.draw() - 1.0 }
    }

    /// How many numbers make up one element's draw.
    pub fn width(self) -> usize {
        self.site.shape()[self.site.batch_shape().len()..].iter().product()
    }

    /// A number for each element of the batch, laid out to broadcast against the logits.
    pub fn spread(self, x: Var<'t>) -> Var<'t> {
        if self.is_one_hot { x.broadcast(&self.site.batch_shape()).unsqueeze(-1) } else { x }
    }

    /// For a coin, the log of a fresh uniform number between 0 and `q(b)`: where the noise that gave
    /// the draw may have been. It is always negative, where the number itself could round to 1.
    pub fn log_uniform_given_draw(self) -> Var<'t> {
        (self.towards_draw() * self.logits).log_sigmoid() - self.exponential()
    }

    /// Fresh logistic or Gumbel noise `ε`, given that `H(logits + ε)` is the draw. It is finite even
    /// where the logits are not. Its gradient is that of the condition, so hold it still to get noise
    /// that is free of the logits.
    pub fn noise_given_draw(self) -> Var<'t> {
        if self.is_one_hot {
            // Clocks of rates `p` race: the winner rings at time `first`, and the rest start afresh.
            let (b, p) = (self.draw(), self.squash(self.logits));
            let waits = self.exponential();
            let first = (b * waits).sum_axis(-1).unsqueeze(-1);
            -(p * first + (1.0 - b) * waits).ln()
        } else {
            let log_u = self.log_uniform_given_draw();
            self.towards_draw() * ((-log_u.expm1()).ln() - log_u)
        }
    }

    /// The correction that gives the logits this gradient.
    pub fn with_gradient(self, gradient: Var<'t>) -> Var<'t> {
        gradient.stop_gradient().times(self.logits)
    }

    fn exponential(self) -> Var<'t> {
        self.site.sample(Exponential::new(1.0).iid(&self.site.shape()))
    }
}
