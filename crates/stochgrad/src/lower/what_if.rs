//! "What if the draw had been this?" Re-runs the nodes that depend on a site, on the same noise.

use std::fmt;

use stochgrad_tensor::{Error, ErrorKind, Result};

use super::faults::Faults;
use super::layout::{to_site, total};
use super::rerun::Rerun;
use crate::analysis::users;
use crate::graph::{AxisMap, Mark, NodeId};
use crate::sweep;
use crate::tape::{Averaging, Site, Stage, Users, Var};

/// A re-run at every step of a chain takes time and memory as the square of its length. That is refused
/// once one re-run of each site comes to this many times the model, and to a tenth of the node limit.
const MOST_MODELS_RERUN: usize = 50;

/// The terms that depend on a site, at one value of its draw.
pub struct Outcome<'a, 't> {
    site: &'a Site<'a, 't>,
    stage: &'a Stage<'a>,
    /// Each term's index, its alignment with the site, and its value here.
    terms: Vec<(usize, AxisMap, Var<'t>)>,
}

impl<'t> Outcome<'_, 't> {
    /// The sum of the terms that each element of the site can change. It broadcasts to the batch shape.
    pub fn cost(&self) -> Var<'t> {
        let rank = self.site.core.recording()[self.site.id].batch_rank.into();
        self.sum(|map, term| to_site(term, map, rank))
    }

    /// The sum of all the terms, each counted once.
    pub fn total(&self) -> Var<'t> {
        self.sum(|_, term| term.sum())
    }

    /// Moves `weight` of the costs' own gradient, the part that needs no score, from the real draw to
    /// this outcome. The weights of all outcomes must make an unbiased average: `1/k` for each of
    /// `k - 1` fresh draws, say. `weight` is a scalar, or has the rank of the batch and varies only
    /// along [`Site::separate_axes`].
    pub fn average(&self, weight: Var<'t>) -> Result<()> {
        let (weight, separate) = (self.site.core.own(weight.into()), self.site.separate_axes()?);
        let (shape, batch) = (weight.dims(), self.site.batch_shape());
        let fits = |(axis, &length): (usize, &usize)| {
            length == 1 || (separate[axis] && length == batch[axis])
        };
        if !shape.is_empty() && (shape.len() != batch.len() || !shape.iter().enumerate().all(fits))
        {
            return Err(self.site.refuse(format!(
                "a weight of shape {:?} varies along an axis that is mixed",
                &*shape
            )));
        }
        let averagings = self.terms.iter().map(|&(term, map, rerun)| Averaging {
            site: self.site.id,
            term,
            map,
            rerun: rerun.id,
            weight: weight.id,
        });
        self.stage.averagings.borrow_mut().extend(averagings);
        Ok(())
    }

    fn sum(&self, lay_out: impl Fn(AxisMap, Var<'t>) -> Var<'t>) -> Var<'t> {
        let parts = self.terms.iter().map(|&(index, map, term)| {
            self.stage.credit.terms[index].factor.scale(lay_out(map, term))
        });
        total(parts).unwrap_or_else(|| self.site.core.number(0.0))
    }
}

impl fmt::Debug for Outcome<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Outcome")
            .field("site", self.site)
            .field("terms", &self.terms.len())
            .finish()
    }
}

impl<'a, 't> Site<'a, 't> {
    /// The outcome of the real draw, over the same terms as any [`Self::what_if`].
    pub fn outcome(&'a self) -> Result<Outcome<'a, 't>> {
        self.gather(|node| self.core.var(node))
    }

    /// The outcome if the draw had been `value`, which broadcasts to its shape, with the same noise
    /// at every other site. A gradient runs back into `value` only if the site's gate is open.
    ///
    /// An error if a read depends on the site, since the tape cannot re-run Rust code.
    pub fn what_if(&'a self, value: Var<'t>) -> Result<Outcome<'a, 't>> {
        self.rerun(value, self.is_open())
    }

    /// The outcome at a relaxed `value`, between the possible draws, and differentiable in it.
    ///
    /// An error if the path from the value meets a jump, a closed gate or a `stop_gradient`.
    pub fn what_if_relaxed(&'a self, value: Var<'t>) -> Result<Outcome<'a, 't>> {
        self.downstream()?;
        let ends = [Mark::Jump, Mark::Closed, Mark::Cut];
        Faults(&self.core.recording()).expect_whole_path(self.id, &self.reach()?, &ends)?;
        self.rerun(value, true)
    }

    /// For each batch axis, whether every term keeps it apart. Elements that differ along such an axis
    /// can all be changed in one [`Self::what_if`], and each sees only its own change.
    pub fn separate_axes(&'a self) -> Result<Vec<bool>> {
        let mask =
            self.outcome()?.terms.iter().fold(u8::MAX, |mask, (_, map, _)| mask & map.mask());
        Ok(self
            .batch_shape()
            .iter()
            .enumerate()
            .map(|(axis, &length)| length == 1 || (axis < 8 && mask >> axis & 1 == 1))
            .collect())
    }

    /// How many nodes one [`Self::what_if`] records.
    pub fn rerun_size(&self) -> Result<usize> {
        Ok(self.downstream()?.len())
    }

    /// The derivative of the sum of `y` in each of `xs`, on the tape, through the gates as they are set.
    pub fn grad(&self, y: Var<'t>, xs: &[Var<'t>]) -> Result<Vec<Var<'t>>> {
        let core = self.core;
        let gates = self.stage.map_or(&[][..], |stage| &stage.resolution.decisions);
        let targets: Vec<NodeId> = xs.iter().map(|&x| core.own(x.into()).id).collect();
        sweep::grad(core.own(y.into()), gates, &targets)
    }

    fn rerun(&'a self, value: Var<'t>, is_live: bool) -> Result<Outcome<'a, 't>> {
        let (downstream, instance) = (self.downstream()?, self.instance());
        let value = instance.at_gate(self.core.own(value.into()).broadcast(&instance.shape));
        let value = if is_live { value } else { value.stop_gradient() };
        let rerun = Rerun::new(self.core, self.users()?, downstream, |node, inputs| {
            if node == downstream[0] { value } else { self.core.copy(node, inputs) }
        })?;
        self.gather(|node| rerun.of(node))
    }

    fn gather(&'a self, value_of: impl Fn(NodeId) -> Var<'t>) -> Result<Outcome<'a, 't>> {
        let (stage, users) = (self.stage()?, self.users()?);
        let indices = self.downstream()?.iter().flat_map(|node| &users.of[node.index()].terms);
        let terms = indices.map(|&index| {
            let term = &stage.credit.terms[index as usize];
            let map = stage.credit.set(term.sites).find(self.id, &stage.credit.classes);
            (index as usize, map.unwrap_or(AxisMap::NONE), value_of(term.node))
        });
        Ok(Outcome { site: self, stage, terms: terms.collect() })
    }

    fn users(&self) -> Result<&Users> {
        let stage = self.stage()?;
        Ok(stage.users.get_or_init(|| users(&self.core.recording(), stage.credit)))
    }

    /// The gate, and each node that depends on it and leads to a term or a check.
    fn downstream(&self) -> Result<&[NodeId]> {
        if let Some(known) = self.downstream.get() {
            return Ok(known);
        }
        let recording = self.core.recording();
        if let Some(read) = self.reach()?.get(Mark::Seen) {
            return Err(Faults(&recording).what_if_is_read(self.id, read));
        }
        let nodes = self.users()?.downstream([recording[self.id].gate]);
        let who = || {
            format!("{} re-runs what depends on site {self:?}", recording[self.id].estimator.name())
        };
        Faults(&recording).expect_noise(&nodes, who)?;
        self.expect_affordable(&nodes)?;
        Ok(self.downstream.get_or_init(|| nodes))
    }

    fn expect_affordable(&self, rerun: &[NodeId]) -> Result<()> {
        let (recording, sizes) = (self.core.recording(), &self.stage()?.rerun_sizes);
        // In the bytes of scalar nodes. A tensor has a header, and four elements to the node.
        let size = |node: NodeId| match recording.shape(node) {
            [] => 1,
            shape => 8 + shape.iter().product::<usize>() / 4,
        };
        sizes.set(sizes.get() + rerun.iter().copied().map(size).sum::<usize>());
        let limit = self.core.controls().most_nodes() as usize / 10;
        let model = || NodeId::POISON.until(recording.model_end()).map(size).sum::<usize>();
        if sizes.get() <= limit || sizes.get() <= MOST_MODELS_RERUN * model() {
            return Ok(());
        }
        let message = format!(
            "{} re-runs all that depends on each of its sites, and up to site {self:?} that is the memory of \
             {} nodes; expected at most {limit}. On a chain this grows as the square of its length. Choose \
             `Score` with a baseline, such as `Score.moving_average(0.9)`, or `MeasureValued::new().reruns(1)`, \
             which are linear; or raise \
             `Controls::node_limit`, of which this limit is a tenth",
            recording[self.id].estimator.name(),
            sizes.get(),
        );
        Err(Error::new(ErrorKind::Limit, message))
    }
}
