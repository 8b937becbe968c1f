//! The gradient of the expected cost.

use std::sync::Arc;

use rustc_hash::FxHashSet;
use stochgrad_tensor::{Float, Result};

use super::corrections::belongs;
use super::lower;
use crate::graph::{Fit, Lowering, Mark, NodeId, Seed, Value};
use crate::sweep::{Adjoints, Gradients, Keep, Label, LabelKind, Routes};
use crate::tape::{Bias, Core, Recording, Tape};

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
        let adjoints = Adjoints::sweep(
            &self.core,
            &Routes::to_params(&lowering.resolution.decisions),
            seeds,
            Keep::Leaves,
        )?;
        let recording = self.core.recording();
        let mut gradients = Gradients {
            cost: self.core.total_cost()?,
            labels: labels(&recording, lowering),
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

/// Each choice of the user's that may bias the estimate, once for each name.
pub(crate) fn labels(recording: &Recording, lowering: &Lowering) -> Vec<Label> {
    let mut labels = Vec::new();
    if lowering.resolution.reach.is_empty() {
        return labels;
    }
    for &(name, node) in &recording.params {
        if let Some(cut) = lowering.resolution.reach(node).node(Mark::Cut) {
            let name = recording.names[name].text.clone();
            labels.push(Label {
                kind: LabelKind::Cut,
                name,
                estimator: String::new(),
                line: recording[cut].line,
            });
        }
    }
    let mut seen = FxHashSet::default();
    for site in &recording.sites {
        let is_biased =
            !site.forced && site.auxiliary.is_none() && site.estimator.bias() == Bias::Biased;
        let kinds = [
            (LabelKind::Biased, is_biased),
            (LabelKind::Forced, site.forced),
            (LabelKind::Fixed, site.fixed.is_some()),
        ];
        for (kind, _) in
            kinds.into_iter().filter(|&(kind, holds)| holds && seen.insert((kind, site.name)))
        {
            let name = recording.names[site.name].text.clone();
            labels.push(Label { kind, name, estimator: site.estimator.name(), line: site.line });
        }
    }
    labels
}
