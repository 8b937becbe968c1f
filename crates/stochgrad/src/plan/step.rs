//! An optimiser's step on a plan.

use stochgrad_tensor::{Float, Result};

use super::Plan;
use crate::nn::Optimizer;
use crate::sweep::Gradients;

impl<T: Float> Optimizer<T> {
    /// [`step`](Self::step) on a plan: runs its next replicate, and updates [`Plan::params`] in place.
    #[track_caller]
    pub fn step_plan<'p>(&mut self, plan: &'p mut Plan<T>) -> Result<&'p Gradients<T>> {
        let gradients = plan.run()?;
        let norm = self.norm(gradients);
        if !(norm.length + gradients.cost()).is_finite() {
            plan.expect_finite()?;
        }
        let (params, gradients) = (&mut plan.state.params, &mut plan.gradients);
        self.note_unused(gradients);
        self.apply(params, gradients, norm).map(|()| &*gradients)
    }
}
