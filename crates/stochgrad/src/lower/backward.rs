//! The gradient of the expected cost.

use std::sync::Arc;

use rustc_hash::FxHashSet;
use stochgrad_tensor::{Float, Result};

use super::corrections::belongs;
use super::labels::{labels, notes};
use super::lower;
use crate::graph::{Fit, Lowering, NodeId, Seed, Value};
use crate::sweep::{Adjoints, Gradients, Keep, Routes};
use crate::tape::{Core, Recording, Tape};

impl<T: Float> Tape<T> {
    /// One estimate of the gradient of the expected sum of the costs, for every parameter.
    ///
    /// It is unbiased unless [`Gradients::labels`] says otherwise. Where no unbiased estimate can be
    /// had, the error names the line and the fix. It seals the tape against more samples and costs,
    /// and reads after it are free.
    #[track_caller]
    pub fn backward(&self) -> Result<Gradients<T>> {
        let lowering = lower(&self.core, 1, self.core.line())?;
        let mut gradients = self.sweep(&lowering, &lowering.seeds)?;
        for (name, gradient) in fit_gradients(&self.core, &lowering)? {
            gradients.values.insert(name.clone(), gradient.tensor::<T>());
            gradients.fitted.push(name);
        }
        Ok(gradients)
    }

    /// The gradients that `seeds` give the parameters, through the gates of `lowering`.
    pub(super) fn sweep(&self, lowering: &Lowering, seeds: &[Seed]) -> Result<Gradients<T>> {
        let routes = Routes::to_params(&self.core.recording(), &lowering.resolution.decisions);
        let adjoints = Adjoints::sweep(&self.core, &routes, seeds, Keep::Leaves)?;
        let recording = self.core.recording();
        let mut gradients = Gradients {
            cost: self.core.total_cost()?,
            labels: labels(&recording, lowering),
            notes: notes(&self.core, lowering),
            ..Gradients::default()
        };
        for &(name, node) in &recording.params {
            gradients.values.insert(
                recording.names[name].text.clone(),
                adjoints.of(&recording, node)?.tensor::<T>(),
            );
        }
        Ok(gradients)
    }
}

/// One network's parameters, and the losses that fit them.
pub(crate) struct Network {
    pub names: Vec<Arc<str>>,
    pub params: Vec<NodeId>,
    pub seeds: Vec<Seed>,
}

impl Network {
    pub fn all(recording: &Recording, fits: &[Fit]) -> Vec<Self> {
        let mut seen = FxHashSet::default();
        let network = |network: &Arc<str>| {
            let named = recording
                .params
                .iter()
                .map(|&(name, node)| (recording.names[name].text.clone(), node));
            let (names, params) = named.filter(|(name, _)| belongs(name, network)).unzip();
            let losses = fits.iter().filter(|fit| fit.network == *network);
            Self {
                names,
                params,
                seeds: losses
                    .map(|fit| Seed { node: fit.loss, weight: None, site: None })
                    .collect(),
            }
        };
        fits.iter()
            .map(|fit| &fit.network)
            .filter(|&network| seen.insert(network))
            .map(network)
            .collect()
    }

    pub fn routes<'a>(&self, recording: &Recording, lowering: &'a Lowering) -> Routes<'a> {
        let last = self.seeds.iter().map(|seed| seed.node).fold(NodeId::POISON, NodeId::max);
        Routes::to_nodes(recording, &lowering.resolution.decisions, &self.params, last)
    }
}

fn fit_gradients(core: &Core, lowering: &Lowering) -> Result<Vec<(Arc<str>, Value)>> {
    let mut gradients = Vec::new();
    let networks = Network::all(&core.recording(), &lowering.additions.fits);
    for network in networks {
        let routes = network.routes(&core.recording(), lowering);
        let adjoints = Adjoints::sweep(core, &routes, &network.seeds, Keep::Leaves)?;
        for (name, node) in network.names.into_iter().zip(network.params) {
            gradients.push((name, adjoints.of(&core.recording(), node)?));
        }
    }
    Ok(gradients)
}
