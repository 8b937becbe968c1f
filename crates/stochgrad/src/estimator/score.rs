//! The score function, with and without a baseline.

use stochgrad_tensor::Result;

use crate::graph::Domain;
use crate::tape::{Bias, Estimator, Gate, Site, Var};

/// The score function, or REINFORCE: `∇f + f ∇ln q(z)`, with the draw held still, and `f` only the
/// costs that the draw can change. Unbiased at every order, whatever the cost does with the draw.
///
/// It needs a support that does not move with a parameter. A baseline lowers its variance: a number
/// or a moving average here, or any `Var` by [`Tape::baseline`](crate::Tape::baseline).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Score;

impl Score {
    /// With a number subtracted from the cost that is credited to each element.
    pub fn baseline(self, baseline: f64) -> ScoreWithBaseline {
        ScoreWithBaseline(Baseline::Constant(baseline))
    }

    /// With a moving average of the credited cost subtracted. The tape keeps it across `reset`, and
    /// at each step keeps `decay` of the old weight, say 0.9. It never includes the current draw.
    pub fn moving_average(self, decay: f64) -> ScoreWithBaseline {
        ScoreWithBaseline(Baseline::MovingAverage(decay))
    }
}

impl Estimator for Score {
    fn name(&self) -> String {
        "Score".into()
    }

    fn gate(&self) -> Gate {
        Gate::Score
    }

    fn bias(&self) -> Bias {
        Bias::None
    }

    fn is_plain(&self) -> bool {
        true
    }
}

/// [`Score`] with a baseline: `∇f + (f - b) ∇ln q(z)`. Unbiased at every order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ScoreWithBaseline(Baseline);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Baseline {
    Constant(f64),
    MovingAverage(f64),
}

impl Estimator for ScoreWithBaseline {
    fn name(&self) -> String {
        match self.0 {
            Baseline::Constant(baseline) => format!("Score, baseline {baseline}"),
            Baseline::MovingAverage(decay) => format!("Score, moving average {decay}"),
        }
    }

    fn gate(&self) -> Gate {
        Gate::Score
    }

    fn bias(&self) -> Bias {
        Bias::None
    }

    fn baseline<'t>(&self, site: &Site<'_, 't>) -> Result<Option<Var<'t>>> {
        Ok(Some(match self.0 {
            Baseline::Constant(baseline) => {
                site.draw().constant(baseline).require("Score", "baseline", Domain::Real)
            }
            Baseline::MovingAverage(decay) => site.moving_average(decay)?,
        }))
    }
}
