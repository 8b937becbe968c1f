//! Several draws, each with the others as its baseline.

use super::MOST_EVALUATIONS;
use crate::extend::{Bias, Estimator, Gate, Result, Site, Var};

/// The score function over `k` draws, each with the mean cost of the others as its baseline:
/// `Σ (fᵢ - f̄) ∇ln q(zᵢ) / (k - 1)`. The costs' own gradient is averaged over the draws too.
/// Unbiased at the first order.
///
/// ```
/// use stochgrad::prelude::*;
///
/// let t = Tape::new(0);
/// let b = t.sample_with("b", Bernoulli::logits(t.param("l", [0.0, 1.0])), LeaveOneOut::new(4));
/// t.cost((b.sum() - 1.0).square()); // the model sees one draw
/// assert_eq!(t.backward()?["l"].shape(), [2]);
/// # Ok::<(), Error>(())
/// ```
///
/// It serves any distribution with a fixed support, for `k` evaluations of the cost. See Kool, van
/// Hoof and Welling (2019), "Buy 4 REINFORCE samples, get a baseline for free!".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LeaveOneOut {
    k: usize,
}

impl LeaveOneOut {
    /// `k` draws, the model's own included: from 2 to 10,000.
    pub fn new(k: usize) -> Self {
        Self { k }
    }
}

impl Estimator for LeaveOneOut {
    fn name(&self) -> String {
        format!("LeaveOneOut, {} draws", self.k)
    }

    fn gate(&self) -> Gate {
        Gate::Closed
    }

    fn bias(&self) -> Bias {
        Bias::NoneToOrder(1)
    }

    fn correction<'t>(&self, site: &Site<'_, 't>) -> Result<Option<Var<'t>>> {
        if !(2..=MOST_EVALUATIONS).contains(&self.k) {
            let why = format!("k = {}; expected from 2 to {MOST_EVALUATIONS} draws", self.k);
            return Err(site.refuse(why));
        }
        let k = self.k as f64;
        let share = site.draw().constant(1.0 / k);
        let mut sum = site.outcome()?.cost();
        let mut draws = vec![(site.draw(), sum)];
        for _ in 1..self.k {
            let z = site.redraw();
            let outcome = site.what_if(z)?;
            outcome.average(share)?;
            let f = outcome.cost();
            sum += f;
            draws.push((z, f));
        }
        let mean = sum / k;
        let terms = draws.into_iter().map(|(z, f)| site.score_term(z, (f - mean) / (k - 1.0)));
        Ok(terms.reduce(|sum, term| sum + term))
    }
}
