//! Asks each estimator for its baseline and its correction, and checks what it answers.

use std::cell::{Cell, OnceCell, RefCell};
use std::mem::take;

use rustc_hash::{FxHashMap, FxHashSet};
use stochgrad_tensor::{Error, ErrorKind, Result, kernel};

use super::faults::Faults;
use super::layout::to_term;
use crate::analysis::{Network, depends_on_draw};
use crate::dist::Instance;
use crate::graph::{
    Factor, Fit, Kind, Lowering, Mark, Reach, Refusal, Seed, SiteId, Update, Value,
};
use crate::tape::{Averaging, Core, GivenBaseline, Recording, Site, SiteRecord, Stage, Var};

pub(super) fn ask_estimators(core: &Core, lowering: &mut Lowering) -> Result<()> {
    let has_extras = |(site, _): &&(SiteId, _)| core.recording()[*site].has_extras();
    let mut sites = lowering.credited.iter().filter(has_extras).peekable();
    if !core.recording().model().has_extras || sites.peek().is_none() {
        return Ok(());
    }
    let stage = Stage {
        resolution: &lowering.resolution,
        credit: &lowering.credit,
        additions: RefCell::new(take(&mut lowering.additions)),
        averagings: RefCell::default(),
        users: OnceCell::new(),
        rerun_sizes: Cell::new(0),
    };
    for &(id, cost) in sites {
        let (record, parameters) =
            (core.recording()[id].clone(), Instance::of_site(core, id).parameters);
        let site = Site::new(id, &parameters, core.var(record.draw));
        let site = Site { credited: cost.map(|cost| core.var(cost)), stage: Some(&stage), ..site };
        core.as_engine(record.line, || ask(&site, &record, lowering.order))?;
    }
    seed_averages(core, &stage);
    lowering.additions = stage.additions.into_inner();
    expect_separate_networks(&core.recording(), lowering)
}

/// Asks the estimator of one site.
fn ask(site: &Site<'_, '_>, record: &SiteRecord, order: usize) -> Result<()> {
    let (core, stage, line) = (site.core, site.stage()?, record.line);
    let blame =
        |error: Error| if error.kind() == ErrorKind::Bias { error } else { error.on_line(line) };
    if stage.resolution.decisions[site.id.index()].scored {
        let reads = core.rule_reads();
        let own = record.estimator.rule.baseline(site).map_err(blame)?.map(|own| {
            let node = core.own(own.into()).given_reads(reads).id;
            GivenBaseline { node, line, reads_before: 0, network: None }
        });
        let given = core.recording().model().baselines.get(&site.id).cloned();
        own.or(given).map_or(Ok(()), |baseline| site.subtract(&baseline))?;
    }
    if site.reach()?.matters() {
        let requests =
            || stage.averagings.borrow().len() + stage.additions.borrow().proposals.len();
        let before = requests();
        let correction = record.estimator.rule.correction(site).map_err(blame)?;
        if order > 1 && (correction.is_some() || requests() > before) {
            return Err(Faults(&core.recording()).order_not_served(site.id, 1, order));
        }
        let seed = correction.map(|var| Seed::correction(site.id, core.own(var.into()).id, None));
        stage.additions.borrow_mut().seeds.extend(seed);
    }
    core.status()
}

/// Turns each request to average a term's own gradient into seeds whose means cancel. Sites that
/// average the same term share it, or the real draw would get a negative weight.
fn seed_averages(core: &Core, stage: &Stage<'_>) {
    let mut averagings = stage.averagings.take();
    let mut sharers = FxHashMap::<usize, FxHashSet<SiteId>>::default();
    for averaging in &averagings {
        sharers.entry(averaging.term).or_default().insert(averaging.site);
    }
    averagings.sort_by_key(|averaging| (averaging.site, averaging.term));
    let seeds = &mut stage.additions.borrow_mut().seeds;
    for requests in averagings.chunk_by(|a, b| (a.site, a.term) == (b.site, b.term)) {
        let Averaging { site, term, map, .. } = requests[0];
        let (sharers, term) = (sharers[&term].len() as f64, stage.credit.terms[term]);
        let real = core.var(term.node);
        let mut seed = |node, weight: Var<'_>| {
            seeds.push(Seed::correction(site, node, Some(weight.id)));
        };
        let mut moved = core.number(0.0);
        for request in requests {
            let share = to_term(core.var(request.weight), map, real.rank()) / sharers;
            seed(request.rerun, term.factor.scale(share));
            moved += share;
            // The number that scales a term may be a parameter, whose gradient is the term.
            if let Factor::Node(factor) = term.factor {
                seed(factor, share.times(core.var(request.rerun) - real).sum());
            }
        }
        seed(term.node, term.factor.scale(-moved));
    }
}

/// A fitted network's gradient is that of its own loss, so the expected cost may not depend on it.
fn expect_separate_networks(recording: &Recording, lowering: &Lowering) -> Result<()> {
    for Network { params, fits } in Network::all(recording, &lowering.additions.fits) {
        let Fit { network, line, .. } = fits[0];
        if params.is_empty() {
            let message = format!(
                "no parameter is named `{network}` or `{network}.` and more; expected the name of the \
                 network to fit"
            );
            return Err(Error::new(ErrorKind::Usage, message).on_line(*line));
        }
        if let Some((name, _)) =
            params.iter().find(|(_, node)| lowering.resolution.reach(*node).matters())
        {
            let message = format!(
                "parameter `{name}` is fitted as part of `{network}`, but a cost or a read depends on it \
                 too, so one of its two gradients would be lost. Give the network parameters of its own; \
                 it may still read the model's features"
            );
            return Err(Refusal::Baseline.error(*line, message));
        }
    }
    Ok(())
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
        let key = self.core.recording().model().site_key(self.id);
        let update = Update { key, decay, node: self.credited_cost().mean().id };
        self.stage()?.additions.borrow_mut().updates.push(update);
        let mean = Value::scalar(self.core.averages.mean(key, self.core.replicate));
        Ok(self.core.leaf(Kind::Average(self.id), mean, self.core.line()))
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

    /// What lies downstream of the gate.
    pub(super) fn reach(&self) -> Result<Reach> {
        Ok(self.stage()?.resolution.reach(self.core.recording()[self.id].gate))
    }

    fn subtract(&self, baseline: &GivenBaseline) -> Result<()> {
        let (stage, &GivenBaseline { node, line, .. }) = (self.stage()?, baseline);
        {
            let recording = self.core.recording();
            recording.status()?;
            let read = self.reach()?.get(Mark::Seen).filter(|&read| read < baseline.reads_before);
            if read.is_some() || depends_on_draw(&recording, stage.credit, node, self.id) {
                return Err(Faults(&recording).baseline_sees_draw(self.id, line, read));
            }
            let (shape, batch) = (recording.shape(node), recording.batch_shape(self.id));
            if !kernel::broadcast_shapes(shape, batch).is_ok_and(|joint| *joint == *batch) {
                let message = format!(
                    "a baseline of shape {shape:?} for site {self:?}; expected one that broadcasts to {batch:?}"
                );
                return Err(Error::new(ErrorKind::Shape, message).on_line(line));
            }
        }
        if let Some(network) = &baseline.network {
            let miss = self.core.var(node) - self.credited_cost().stop_gradient();
            self.core.as_engine(line, || self.fit(miss.square().mean(), network))?;
        }
        stage.additions.borrow_mut().baselines.push((self.id, node));
        Ok(())
    }
}
