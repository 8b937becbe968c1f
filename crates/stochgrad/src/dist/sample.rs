//! Drawing a site: the path, the gate over it, and the baseline beside it.

use std::sync::Arc;

use stochgrad_tensor::{Error, ErrorKind, Float, Result, Tensor};

use super::transform::Chain;
use super::{Bound, Dist};
use crate::graph::{Baseline, Domain, Key, Line, NodeId, SiteId, Value};
use crate::tape::{
    Core, Draw, Estimator, Gate, Kind, Noise, Operand, Scope, Shared, SharedEstimator, Site,
    SiteRecord, Tape, Var, append,
};

impl<T: Float> Tape<T> {
    /// Draws from `dist`, with the estimator of your choice. A name that is repeated is a new draw.
    #[track_caller]
    pub fn sample_with<'t>(
        &'t self,
        name: &str,
        dist: impl AsRef<Dist<'t, T>>,
        estimator: impl Estimator,
    ) -> Var<'t, T> {
        sample_with(&self.core, name, dist.as_ref(), Shared::new(Box::new(estimator))).typed()
    }

    /// Subtracts `baseline` from the cost in the score term of the site that gave `draw`. This changes
    /// only the variance, and the baseline gets no gradient.
    ///
    /// It broadcasts to the site's batch shape, and stands for the sum of the terms that are credited
    /// to each element. One that depends on the draw itself is an error.
    #[track_caller]
    pub fn baseline<'t>(&'t self, draw: Var<'t, T>, baseline: impl Into<Operand<'t, T>>) {
        set_baseline(&self.core, draw.plain(), baseline.into().typed(), None);
    }

    /// A [`baseline`](Self::baseline) that learns. The parameters named `network`, or `network.` and
    /// more, get the gradient of its squared distance from the credited cost. No other parameter
    /// does, so the model's gradient is left alone even if the network reads the model's features.
    #[track_caller]
    pub fn learned_baseline<'t>(&'t self, draw: Var<'t, T>, baseline: Var<'t, T>, network: &str) {
        set_baseline(&self.core, draw.plain(), baseline.plain().into(), Some(network.into()));
    }
}

#[track_caller]
fn set_baseline(core: &Core, draw: Var<'_>, baseline: Operand<'_>, network: Option<Arc<str>>) {
    let (line, draw, node) = (core.line(), core.own(draw.into()).id, core.own(baseline).id);
    let attach = || {
        core.expect_unsealed("a baseline", line)?;
        let recording = &mut *core.recording_mut();
        let refuse = |message: String| Err(Error::new(ErrorKind::Usage, message).at(line));
        let drawn = recording[draw].last_site.map_or(0, |last| last.index() + 1);
        let Some(site) = recording.sites[..drawn].iter().rposition(|site| site.draw == draw) else {
            return refuse(format!(
                "a baseline for {}; expected the `Var` that `sample` returned",
                recording.describe(draw)
            ));
        };
        let baseline = Baseline { node, line, reads_before: recording.reads.len(), network };
        match recording.sites[site].baseline.replace(Box::new(baseline)) {
            Some(_) => refuse(format!(
                "a second baseline for site `{}`; expected one",
                recording.site_name(SiteId::new(site))
            )),
            None => Ok(()),
        }
    };
    if let Err(error) = attach() {
        core.fail(error);
    }
}

#[inline]
#[track_caller]
pub(crate) fn sample_with<'t, T>(
    core: &'t Core,
    name: &str,
    dist: &Dist<'_, T>,
    estimator: SharedEstimator,
) -> Var<'t> {
    let line = core.line();
    let request = Request { name, estimator, line, auxiliary: None, mirror_of: None };
    let draw = core
        .expect_unsealed("a sample", line)
        .and_then(|()| dist.with_bound(core, |bound| bound.sample(&request)));
    draw.unwrap_or_else(|error| core.fail(error))
}

pub(super) struct Request<'a> {
    pub name: &'a str,
    pub estimator: SharedEstimator,
    pub line: Line,
    /// For an estimator's own draw, whether its gate may open.
    pub auxiliary: Option<bool>,
    /// Takes the noise of this key, mirrored.
    pub mirror_of: Option<Key>,
}

impl<'t> Bound<'t> {
    pub(super) fn sample(&self, request: &Request<'_>) -> Result<Var<'t>> {
        let (core, line) = (self.core, request.line);
        let controls = core.controls.site(request.name);
        let chosen = core.controls.estimator_for(controls).filter(|_| request.auxiliary.is_none());
        let estimator = chosen.unwrap_or(&request.estimator);
        let forced = controls.is_some_and(|controls| controls.forced);
        let relaxes = !forced && request.auxiliary.is_none() && estimator.gate() == Gate::Relaxed;

        let (id, key, occurrence) = {
            let recording = &mut *core.recording_mut();
            let name = recording.names.intern(request.name);
            let occurrence = recording.names[name].draws;
            recording.names[name].draws += 1;
            let key =
                request.mirror_of.unwrap_or(recording.names[name].key.child(occurrence.into()));
            let (reads_before, estimator) = (recording.reads.len(), estimator.clone());
            append(
                &mut recording.sites,
                #[inline(always)]
                || SiteRecord {
                    name,
                    occurrence,
                    key,
                    line,
                    law: self.law,
                    estimator,
                    gate: NodeId::POISON,
                    draw: NodeId::POISON,
                    batch_rank: self.batch_rank,
                    path_order: 0,
                    reads_before,
                    baseline: None,
                    auxiliary: request.auxiliary,
                    fixed: None,
                    total_credit: controls.is_some_and(|controls| controls.total_credit),
                    forced,
                },
            );
            (SiteId::new(recording.sites.len() - 1), key, occurrence)
        };

        let (mut chain, mut is_discrete) = (self.has_maps().then(|| self.chain()), false);
        chain.iter_mut().filter(|_| forced).for_each(Chain::force);
        let mut draw = core.within(Scope { internal: true, ..self.scope(line) }, || {
            let own = self.own();
            is_discrete = self.law.rule.support(own).kind.is_discrete();
            let noise = Noise::new(core, key, &self.shape, request.mirror_of.is_some());
            let mut draw = self.checked(self.law.rule.draw(own, &noise))?;
            if draw.order == 0 && !is_discrete {
                draw = self.path_through(draw.var.stop_gradient())?;
            }
            if let Some(value) = controls.and_then(|controls| controls.fixed(occurrence as usize)) {
                draw.var = self.fix(id, request.name, value, is_discrete)?;
            }
            Ok(chain.as_ref().map_or(draw, |chain| Draw { var: chain.to_gate(draw.var), ..draw }))
        })?;

        core.internally(line, || {
            if relaxes {
                draw = self.relax(id, draw.var, estimator)?;
            }
            let gate = self.gate(id, draw, relaxes || !is_discrete)?;
            let draw = chain.as_mut().map_or(gate, |chain| {
                if draw.order == 0 || matches!(estimator.gate(), Gate::Score | Gate::Closed) {
                    chain.close();
                }
                chain.to_draw(gate)
            });
            core.recording_mut().sites[id.index()].draw = draw.id;
            core.status().map(|()| draw)
        })
    }

    /// What stands in for the family's draw when a control fixes the site's at `value`.
    #[cold]
    fn fix(&self, id: SiteId, name: &str, value: &Tensor, is_discrete: bool) -> Result<Var<'t>> {
        let value =
            self.chain().maps.iter().rev().fold(self.fixed(name, value)?, |x, map| map.inverse(x));
        let through = if is_discrete {
            Draw::value(value)
        } else {
            self.path_through(value.stop_gradient())?
        };
        self.core.recording_mut().sites[id.index()].fixed = Some(through.order);
        Ok(through.var)
    }

    /// What a relaxed estimator puts beneath the gate, in place of `draw`.
    #[inline(never)]
    fn relax(&self, id: SiteId, draw: Var<'t>, estimator: &SharedEstimator) -> Result<Draw<'t>> {
        let line = self.core.line();
        let site = Site::new(id, &self.parameters, self.chain().to_draw(draw));
        let draw = self.checked(estimator.relax(&site).map_err(|error| error.at(line))?)?;
        Ok(Draw { var: self.at_gate(draw.var), ..draw })
    }

    #[inline(always)]
    fn gate(&self, id: SiteId, draw: Draw<'t>, is_continuous: bool) -> Result<Var<'t>> {
        let core = self.core;
        core.recording_mut().sites[id.index()].path_order = draw.order;
        let gate = core.gate(id, draw.var.id, &self.parameters, is_continuous);

        let recording = &mut *core.recording_mut();
        recording.status()?;
        let site = &mut recording.sites[id.index()];
        site.gate = gate.id;
        site.auxiliary = site.auxiliary.map(|open| open && draw.order > 0);
        Ok(gate)
    }

    /// The draw `x`, with the family's own path through it, or else `dx/dθ = -(∂F/∂θ) / q(x)`.
    #[inline(never)]
    fn path_through(&self, x: Var<'t>) -> Result<Draw<'t>> {
        let (rule, p) = (self.law.rule, self.own());
        let implicit = || {
            let cdf = rule.link().is_none().then(|| rule.cdf(p, x))??;
            let path = cdf * (-(-rule.log_prob(p, x)).exp()).stop_gradient();
            Some(Draw::first_order(x, path.broadcast(&self.shape)))
        };
        rule.path_through(p, x)
            .or_else(implicit)
            .map_or(Ok(Draw::value(x)), |draw| self.checked(draw))
    }

    #[inline(always)]
    fn checked(&self, draw: Draw<'t>) -> Result<Draw<'t>> {
        let var = self.core.own(draw.var.into());
        let recording = self.core.recording();
        recording.status()?;
        let shape = recording[var.id].value.shape();
        match shape.iter().eq(&self.shape) {
            true => Ok(Draw { var, ..draw }),
            false => Err(self.misshapen(shape)),
        }
    }

    #[cold]
    fn misshapen(&self, shape: &[usize]) -> Error {
        let message =
            format!("{}: a draw of shape {shape:?}; expected {:?}", self.law.name(), &*self.shape);
        Error::new(ErrorKind::Shape, message).at(self.core.line())
    }

    /// The value that a control fixes a draw at, once it is known to be a possible one.
    fn fixed(&self, name: &str, value: &Tensor) -> Result<Var<'t>> {
        let x = self
            .core
            .leaf(Kind::Constant, Value::of(value.clone()), self.core.line())
            .broadcast(&self.shape);
        let support = self.support();
        x.require(self.law.rule.name(), "fixed draw", support.domain().unwrap_or(Domain::Real));
        let outside = x.outside(support.low, support.high);
        match outside.peek()?.as_slice().iter().position(|&outside| outside != 0.0) {
            None => {
                // In a plan, the support may move later.
                let name = "whether the fixed draw is outside the support";
                outside.require(self.law.rule.name(), name, Domain::Between(0.0, 0.0));
                Ok(x)
            }
            Some(index) => {
                let element = crate::graph::element_name(name, &x.stored(), index);
                let message = format!(
                    "{}: the fixed draw {element}; expected one inside the support",
                    self.law.name()
                );
                Err(Error::new(ErrorKind::Domain, message).at(self.core.line()))
            }
        }
    }
}
