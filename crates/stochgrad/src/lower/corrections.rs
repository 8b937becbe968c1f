//! Asks each estimator for its baseline and its correction, and checks what it answers.

use std::cell::{OnceCell, RefCell};

use rustc_hash::{FxHashMap, FxHashSet};
use stochgrad_tensor::{Error, ErrorKind, Result, kernel};

use super::faults::Faults;
use super::layout::to_term;
use super::score::Credited;
use crate::dist::Bound;
use crate::graph::{
    Additions, Baseline, Credit, Factor, Fit, Mark, NodeId, Resolution, Seed, SiteId, Update, Value,
};
use crate::tape::{Averaging, Core, Kind, Recording, Site, Stage, Var};

pub(super) fn collect(
    core: &Core,
    order: usize,
    resolution: &Resolution,
    credit: &Credit,
    credited: &[Credited<'_>],
) -> Result<Additions> {
    let stage = Stage {
        resolution,
        credit,
        additions: RefCell::default(),
        averagings: RefCell::default(),
        users: OnceCell::new(),
    };
    for &Credited { site: id, cost } in credited {
        let (estimator, given, line, draw) = {
            let record = &core.recording()[id];
            if record.baseline.is_none() && record.estimator.is_plain() {
                continue;
            }
            (record.estimator.clone(), record.baseline.clone(), record.line, core.var(record.draw))
        };
        let parameters = Bound::of_site(core, id).parameters;
        let credited = cost.map(|cost| core.var(cost.id));
        let site = Site { credited, stage: Some(&stage), ..Site::new(id, &parameters, draw) };
        let decision = &resolution.decisions[id.index()];
        core.internally(line, || {
            let blame =
                |error: Error| if error.kind() == ErrorKind::Bias { error } else { error.at(line) };
            if decision.scored {
                let reads = core.reads_so_far();
                let own = estimator.baseline(&site).map_err(blame)?;
                let own = own.map(|own| Baseline {
                    node: core.own(own.into()).given_reads(reads).id,
                    line,
                    reads_before: 0,
                    network: None,
                });
                if let Some(baseline) = own.or(given.map(|given| *given)) {
                    site.subtract(&stage, &baseline)?;
                }
            }
            let before = stage.averagings.borrow().len();
            let correction = if decision.reach.matters() {
                estimator.correction(&site).map_err(blame)?
            } else {
                None
            };
            if order > 1 && (correction.is_some() || stage.averagings.borrow().len() > before) {
                return Err(Faults(&core.recording()).order_not_served(id, 1, order));
            }
            let seed = correction.map(|var| Seed {
                node: core.own(var.into()).id,
                weight: None,
                site: Some(id),
            });
            stage.additions.borrow_mut().corrections.extend(seed);
            core.status()
        })?;
    }
    plant_averages(core, &stage);
    let additions = stage.additions.into_inner();
    expect_separate_networks(&core.recording(), resolution, &additions.fits)?;
    Ok(additions)
}

/// Turns each request to average a term's own gradient into seeds whose means cancel. Sites that
/// average the same term share it, or the real draw would get a negative weight.
fn plant_averages(core: &Core, stage: &Stage<'_>) {
    let mut averagings = stage.averagings.take();
    let mut sharers = FxHashMap::<usize, FxHashSet<SiteId>>::default();
    for averaging in &averagings {
        sharers.entry(averaging.term).or_default().insert(averaging.site);
    }
    averagings.sort_by_key(|averaging| (averaging.site, averaging.term));
    let seeds = &mut stage.additions.borrow_mut().corrections;
    for requests in averagings.chunk_by(|a, b| (a.site, a.term) == (b.site, b.term)) {
        let Averaging { site, term, map, .. } = requests[0];
        let (sharers, term) = (sharers[&term].len() as f64, stage.credit.terms[term]);
        let real = core.var(term.node);
        let mut plant = |node, weight: Var<'_>| {
            seeds.push(Seed { node, weight: Some(weight.id), site: Some(site) });
        };
        let mut moved = core.number(0.0);
        for request in requests {
            let share = to_term(core.var(request.weight), map, real.rank()) / sharers;
            plant(request.rerun, term.factor.scale(share));
            moved += share;
            // The number that scales a term may be a parameter, whose gradient is the term.
            if let Factor::Node(factor) = term.factor {
                plant(factor, share.times(core.var(request.rerun) - real).sum());
            }
        }
        plant(term.node, term.factor.scale(-moved));
    }
}

/// Whether a parameter belongs to a network.
pub(crate) fn belongs(name: &str, network: &str) -> bool {
    name.strip_prefix(network).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// A fitted network's gradient is that of its own loss, so the expected cost may not depend on it.
fn expect_separate_networks(
    recording: &Recording,
    resolution: &Resolution,
    fits: &[Fit],
) -> Result<()> {
    let mut seen = FxHashSet::default();
    for Fit { network, line, .. } in fits.iter().filter(|fit| seen.insert(&fit.network)) {
        let mut members = recording
            .params
            .iter()
            .filter(|(name, _)| belongs(&recording.names[*name].text, network))
            .peekable();
        let (kind, message) = if members.peek().is_none() {
            (
                ErrorKind::Usage,
                format!(
                    "no parameter is named `{network}` or `{network}.` and more; expected the name of the network to fit"
                ),
            )
        } else if let Some(&(_, node)) = members.find(|(_, node)| resolution.reach(*node).matters())
        {
            let message = format!(
                "{} is fitted as part of `{network}`, but a cost or a read depends on it too, so one of its two \
                 gradients would be lost. Give the network parameters of its own; it may still read the model's features",
                recording.describe(node)
            );
            (ErrorKind::Bias, message)
        } else {
            continue;
        };
        return Err(Error::new(kind, message).at(line));
    }
    Ok(())
}

/// Whether any chain of edges joins `node` to the gate of `site`.
fn depends(recording: &Recording, node: NodeId, site: SiteId) -> bool {
    let gate = recording[site].gate;
    let (mut stack, mut seen) = (vec![node], FxHashSet::default());
    while let Some(node) = stack.pop() {
        if node == gate {
            return true;
        } else if node > gate && recording[node].last_site >= Some(site) && seen.insert(node) {
            stack.extend(&recording[node].inputs);
        }
    }
    false
}

impl<'t> Site<'_, 't> {
    /// The sum of the terms that are credited to each element of the batch. It broadcasts to the
    /// batch shape, and is what a baseline should predict.
    pub fn credited_cost(&self) -> Var<'t> {
        self.credited.unwrap_or_else(|| self.core.number(0.0))
    }

    /// A moving average of the mean credited cost, over the tape's earlier replicates alone. Each
    /// occurrence of the site has its own. It starts at 0, and each step keeps `decay` of its weight.
    pub fn moving_average(&self, decay: f64) -> Result<Var<'t>> {
        if !(0.0..=1.0).contains(&decay) {
            return Err(Error::new(
                ErrorKind::Domain,
                format!("moving average: decay = {decay}; expected from 0 to 1"),
            ));
        }
        let key = self.core.recording()[self.id].key;
        let update = Update { key, decay, node: self.credited_cost().mean().id };
        self.stage()?.additions.borrow_mut().updates.push(update);
        Ok(self.core.leaf(
            Kind::Average(key),
            Value::number(self.core.averages.mean(key, self.core.replicate), true),
            self.core.line(),
        ))
    }

    /// Gives the parameters named `network`, or `network.` and more, the gradient of `loss` in place
    /// of any other. The loss is no part of the expected cost, and reaches no other parameter.
    pub fn fit(&self, loss: Var<'t>, network: &str) -> Result<()> {
        let fit = Fit {
            loss: self.core.own(loss.into()).id,
            network: network.into(),
            line: self.core.line(),
        };
        self.stage()?.additions.borrow_mut().fits.push(fit);
        Ok(())
    }

    pub(super) fn stage(&self) -> Result<&Stage<'_>> {
        self.stage.ok_or_else(|| self.refuse("no cost is known while the site is being drawn"))
    }

    fn subtract(&self, stage: &Stage<'_>, baseline: &Baseline) -> Result<()> {
        let Baseline { node, line, .. } = *baseline;
        {
            let recording = self.core.recording();
            recording.status()?;
            let seen = stage.resolution.decisions[self.id.index()].reach.get(Mark::Seen);
            let read = seen.map(|read| read as usize).filter(|&read| read < baseline.reads_before);
            if read.is_some() || depends(&recording, node, self.id) {
                return Err(Faults(&recording).baseline_sees_draw(self.id, line, read));
            }
            let (shape, batch) = (recording[node].value.shape(), recording.batch_shape(self.id));
            if !kernel::broadcast_shapes(shape, batch).is_ok_and(|joint| *joint == *batch) {
                let message = format!(
                    "a baseline of shape {shape:?} for site {self:?}; expected one that broadcasts to {batch:?}"
                );
                return Err(Error::new(ErrorKind::Shape, message).at(line));
            }
        }
        if let Some(network) = &baseline.network {
            let miss = self.core.var(node) - self.credited_cost().stop_gradient();
            self.core.internally(line, || self.fit(miss.square().mean(), network))?;
        }
        stage.additions.borrow_mut().baselines.push((self.id, node));
        Ok(())
    }
}
