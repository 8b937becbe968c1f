//! Augment-REINFORCE-merge.

use super::choice::Choice;
use crate::extend::{Bias, Estimator, Gate, Result, Site, Var};

/// For coins with logits `a`: one uniform `u` gives both `b = 1[u < σ(a)]` and `b' = 1[u > σ(-a)]`,
/// and the slope in `a` is `(f(b') - f(b)) (u - ½)`. The costs' own gradient is averaged over the
/// pair. Unbiased at the first order.
///
/// It takes 2 evaluations of the cost, however many coins there are. [`DisArm`](super::DisArm) never
/// has more variance. See Yin and Zhou (2019), "ARM: augment-REINFORCE-merge gradient for stochastic
/// binary networks".
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Arm;

impl Estimator for Arm {
    fn name(&self) -> String {
        "Arm".into()
    }

    fn gate(&self) -> Gate {
        Gate::Closed
    }

    fn bias(&self) -> Bias {
        Bias::NoneToOrder(1)
    }

    fn correction<'t>(&self, site: &Site<'_, 't>) -> Result<Option<Var<'t>>> {
        let coin = Choice::coin(site)?;
        let (b, sign) = (coin.draw(), coin.towards_draw());
        // Given the draw, `u` is uniform within `q(b)` of its end: 0 for heads, and 1 for tails.
        let from_end = coin.log_uniform_given_draw().exp();
        let differs = from_end.lt((-sign * coin.logits).sigmoid());
        let other = site.what_if(b - sign * differs)?;
        other.average(b.constant(0.5))?;
        let change = other.cost() - site.outcome()?.cost();
        Ok(Some(coin.with_gradient(change * sign * (from_end - 0.5))))
    }
}
