//! The draws of a replicate, with their probabilities. It involves no derivative and no lowering.

use std::panic::Location;
use std::sync::Arc;

use stochgrad_tensor::{Float, Result, Tensor};

use super::marginal::{Marginal, SiteDistribution};
use crate::dist::Instance;
use crate::graph::{Line, SiteId};
use crate::tape::{Core, SupportKind, Tape};

/// One draw of a replicate, as [`Tape::draws`] reports it.
#[derive(Clone, Debug)]
pub struct DrawRecord {
    name: Arc<str>,
    occurrence: usize,
    line: Line,
    distribution: String,
    value: Tensor,
    log_prob: Tensor,
    kind: SupportKind,
    bounds: [Tensor; 2],
    is_auxiliary: bool,
    marginals: SiteDistribution,
}

impl DrawRecord {
    /// The site's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// How many draws of this name came before.
    pub fn occurrence(&self) -> usize {
        self.occurrence
    }

    /// The line of the `sample`.
    pub fn line(&self) -> Line {
        self.line
    }

    /// That line, as Rust knows it.
    pub fn location(&self) -> &'static Location<'static> {
        self.line.location()
    }

    /// The name of the distribution.
    pub fn distribution(&self) -> &str {
        &self.distribution
    }

    /// What the model got.
    pub fn value(&self) -> &Tensor {
        &self.value
    }

    /// Its log-probability, in the batch shape.
    pub fn log_prob(&self) -> &Tensor {
        &self.log_prob
    }

    /// The kind of set that it was drawn from.
    pub fn support(&self) -> SupportKind {
        self.kind
    }

    /// The lowest and the highest value of each element, in the shape of the draw.
    pub fn bounds(&self) -> [&Tensor; 2] {
        self.bounds.each_ref()
    }

    /// Whether an estimator drew it for itself, rather than the model.
    pub fn is_auxiliary(&self) -> bool {
        self.is_auxiliary
    }

    /// The distribution of each element of the batch, in row-major order.
    pub fn marginals(&self) -> impl ExactSizeIterator<Item = Marginal<'_>> {
        (0..self.log_prob.len()).map(|element| Marginal::new(&self.marginals, element))
    }
}

impl<T: Float> Tape<T> {
    /// Every draw so far, in order; after a gradient, the estimators' own draws too. Like
    /// [`Var::peek`](crate::Var::peek) it is no read, so the model must not act on it.
    pub fn draws(&self) -> Result<Vec<DrawRecord>> {
        records(&self.core, |_| true)
    }

    /// Those of the [`draws`](Self::draws) that no control has fixed.
    pub fn free_draws(&self) -> Result<Vec<DrawRecord>> {
        records(&self.core, |site| self.core.recording()[*site].fixed.is_none())
    }

    /// Returns every moving average to its start.
    pub fn forget_averages(&mut self) {
        self.set_moving_averages(&[]);
    }
}

fn records(core: &Core, keep: impl Fn(&SiteId) -> bool) -> Result<Vec<DrawRecord>> {
    let sites = (0..core.recording().model().sites.len() as u32).map(SiteId);
    core.status()?;
    core.scratch(|| sites.filter(keep).map(|site| record(core, site)).collect())
}

fn record(core: &Core, id: SiteId) -> Result<DrawRecord> {
    let (site, instance) = (core.recording()[id].clone(), Instance::of_site(core, id));
    let (name, draw) = (core.recording().model().site_name(id).clone(), core.var(site.draw));
    core.as_engine(site.line, || {
        let support = instance.support();
        let [low, high] =
            [support.low, support.high].map(|end| core.own(end).broadcast(&instance.shape).peek());
        Ok(DrawRecord {
            name,
            occurrence: site.occurrence as usize,
            line: site.line,
            distribution: site.family.name(),
            value: draw.peek()?,
            log_prob: instance.density(draw).peek()?,
            kind: support.kind,
            bounds: [low?, high?],
            is_auxiliary: site.auxiliary.is_some(),
            marginals: SiteDistribution::of(&instance, site.line),
        })
    })
}
