//! ARM with its continuous noise integrated out.

use super::choice::Choice;
use crate::extend::{Bernoulli, Bias, Estimator, Gate, Result, Site, Var};

/// The mean of [`Arm`](super::Arm) given its pair of draws: the slope in the logits `a` is
/// `½ (f(b) - f(b')) (b - b') σ(|a|)`. The costs' own gradient is averaged over the pair. Unbiased at
/// the first order.
///
/// It serves coins, and takes 2 evaluations of the cost however many there are. See Dong, Mnih and
/// Tucker (2020), "DisARM: an antithetic gradient estimator for binary latent variables".
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DisArm;

impl Estimator for DisArm {
    fn name(&self) -> String {
        "DisArm".into()
    }

    fn gate(&self) -> Gate {
        Gate::Closed
    }

    fn bias(&self) -> Bias {
        Bias::NoneToOrder(1)
    }

    fn correction<'t>(&self, site: &Site<'_, 't>) -> Result<Option<Var<'t>>> {
        let coin = Choice::coin(site)?;
        let (b, sign, a) = (coin.draw(), coin.towards_draw(), coin.held().logits);
        // Given `b`, its mirror image differs with probability `min(1, q(1 - b) / q(b))`.
        let differs = site.sample(Bernoulli::probs((-sign * a).min(0.0).exp()));
        let gap = sign * differs;
        let other = site.what_if(b - gap)?;
        other.average(b.constant(0.5))?;
        let change = site.outcome()?.cost() - other.cost();
        Ok(Some(coin.with_gradient(0.5 * change * gap * a.abs().sigmoid())))
    }
}
