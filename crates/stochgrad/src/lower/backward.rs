//! The gradient of the expected cost.

use stochgrad_tensor::{Float, Result};

use super::{crossed_edge, labels, lower, notes, scored_paths};
use crate::analysis::Network;
use crate::graph::{Lowering, Seed};
use crate::sweep::{Adjoints, Gradients, Keep, Routes};
use crate::tape::Tape;

impl<T: Float> Tape<T> {
    /// One estimate of the gradient of the expected sum of the costs, for every parameter.
    ///
    /// It is unbiased unless [`Gradients::labels`] says otherwise. Where no unbiased estimate can be
    /// had, the error names the line and the fix. It seals the tape against more samples and costs,
    /// and reads after it are free.
    #[track_caller]
    pub fn backward(&self) -> Result<Gradients<T>> {
        let (core, lowering) = (&self.core, lower(&self.core, 1, self.core.line())?);
        let mut gradients = self.sweep(&lowering, &lowering.additions.seeds)?;
        let networks = Network::by_sweep(&core.recording(), &lowering.additions.fits);
        for network in networks {
            let routes = network.routes(&core.recording(), &lowering.resolution.decisions);
            let adjoints = Adjoints::sweep(core, &routes, &network.seeds(), Keep::Leaves)?;
            for (name, node) in network.params {
                gradients.values.insert(name.clone(), adjoints.of(node)?.tensor::<T>());
                gradients.fitted.insert(name);
            }
        }
        Ok(gradients)
    }

    /// The gradients that `seeds` give the parameters, through the gates of `lowering`.
    pub(crate) fn sweep(&self, lowering: &Lowering, seeds: &[Seed]) -> Result<Gradients<T>> {
        let routes = Routes::to_params(&self.core.recording(), &lowering.resolution.decisions);
        let adjoints = Adjoints::sweep(&self.core, &routes, seeds, Keep::Leaves)?;
        let recording = self.core.recording();
        let mut gradients = Gradients {
            cost: self.core.total_cost()?,
            labels: labels(&recording, lowering),
            notes: notes(&self.core, lowering),
            scored: scored_paths(&recording, lowering),
            ..Gradients::default()
        };
        if !gradients.cost.is_finite() {
            gradients.labels.extend(crossed_edge(&recording, lowering));
        }
        for (name, node) in recording.model().named_params() {
            let adjoint = adjoints.of(node)?;
            recording.expect_masked(adjoint.numbers())?;
            gradients.values.insert(name.clone(), adjoint.tensor::<T>());
        }
        Ok(gradients)
    }
}
