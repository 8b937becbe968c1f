//! Drawing a site: the path, the gate over it, and the baseline beside it.

use stochgrad_tensor::{Error, ErrorKind, Float, Result, Tensor};

use super::handle::Recipe;
use super::transform::Chain;
use super::{Dist, Instance};
use crate::graph::{Domain, Key, Kind, Line, SiteId, Value, element_name};
use crate::tape::{
    Chosen, Core, Draw, Estimator, Gate, Noise, Operand, PathOrder, Site, Tape, Var,
};

impl<T: Float> Tape<T> {
    /// Draws from `dist`, and leaves the choice of estimator to [`Auto`](crate::estimator::Auto). A name that is repeated is a
    /// new draw. The noise is keyed by the seed, the replicate, the name and its occurrence.
    #[inline(always)]
    #[track_caller]
    pub fn sample<'t>(&'t self, name: &str, dist: impl AsRef<Dist<'t, T>>) -> Var<'t, T> {
        sample(&self.core, name, &dist.as_ref().0, Chosen::AUTO).typed()
    }

    /// Draws from `dist`, with the estimator of your choice. A name that is repeated is a new draw.
    #[track_caller]
    pub fn sample_with<'t>(
        &'t self,
        name: &str,
        dist: impl AsRef<Dist<'t, T>>,
        estimator: impl Estimator,
    ) -> Var<'t, T> {
        sample(&self.core, name, &dist.as_ref().0, &Chosen::new(estimator)).typed()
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
        set_baseline(&self.core, draw.plain(), baseline.plain().into(), Some(network));
    }
}

#[track_caller]
fn set_baseline(core: &Core, draw: Var<'_>, baseline: Operand<'_>, network: Option<&str>) {
    let (line, draw, node) = (core.line(), core.own(draw.into()).id, core.own(baseline).id);
    if let Err(error) = core.set_baseline(draw, node, network.map(Into::into), line) {
        core.fail(error);
    }
}

#[inline(always)]
#[track_caller]
fn sample<'t>(core: &'t Core, name: &str, recipe: &Recipe<'_>, estimator: &Chosen) -> Var<'t> {
    match recipe.sample_scalar(core, name, estimator) {
        Some(gate) => core.var(gate),
        None => sample_in_general(core, name, recipe, estimator),
    }
}

#[track_caller]
fn sample_in_general<'t>(
    core: &'t Core,
    name: &str,
    recipe: &Recipe<'_>,
    estimator: &Chosen,
) -> Var<'t> {
    let request = Request { name, estimator, line: core.line(), auxiliary: None, mirror_of: None };
    let is_open = core.recording().expect_open("a sample", request.line);
    let draw = is_open.and_then(|()| recipe.instance(core)?.sample(&request));
    draw.unwrap_or_else(|error| core.fail(error))
}

pub(super) struct Request<'a> {
    pub name: &'a str,
    pub estimator: &'a Chosen,
    pub line: Line,
    /// For an estimator's own draw, whether its gate may open.
    pub auxiliary: Option<bool>,
    /// Takes the noise of this key, mirrored.
    pub mirror_of: Option<Key>,
}

impl<'t> Instance<'t> {
    pub(super) fn sample(&self, request: &Request<'_>) -> Result<Var<'t>> {
        let (core, &Request { name, line, auxiliary, mirror_of, .. }) = (self.core, request);
        let controls = core.controls().site(name);
        let chosen = core.controls().estimator_for(controls).filter(|_| auxiliary.is_none());
        let mut estimator = chosen.unwrap_or(request.estimator);
        if estimator.gate == Gate::Relaxed && core.controls().is_unrelaxed {
            estimator = Chosen::SCORE;
        } else if estimator.gate != Gate::Relaxed && core.controls().is_backprop {
            estimator = Chosen::AUTO;
        }
        let forced = controls.is_some_and(|controls| controls.forced);
        let relaxes = !forced && auxiliary.is_none() && estimator.gate == Gate::Relaxed;

        let id = core.open_site(name, self.family.clone(), estimator.clone(), line);
        core.edit_site(id, |site| {
            (site.batch_rank, site.auxiliary, site.forced) =
                (self.batch_rank as u8, auxiliary, forced);
            site.total_credit = controls.is_some_and(|controls| controls.total_credit);
        });
        let key = mirror_of.unwrap_or(core.recording().model().site_key(id));
        let fixed =
            controls.and_then(|controls| controls.fixed(core.recording()[id].occurrence as usize));

        let (mut chain, mut is_discrete) = (self.has_maps().then(|| self.chain()), false);
        chain.iter_mut().filter(|_| forced).for_each(Chain::force);
        core.as_engine(line, || {
            let mut draw = core.as_rule(line, self.precision(), || {
                is_discrete = self.family.rule.support(self.own()).kind.is_discrete();
                let noise = Noise::new(core, key, &self.shape, mirror_of.is_some());
                let mut draw = self.checked(self.family.rule.draw(self.own(), &noise))?;
                if draw.order == PathOrder::None && !is_discrete {
                    draw = self.path_through(draw.var.stop_gradient())?;
                }
                if let Some(value) = fixed {
                    draw.var = self.fix(id, name, value, is_discrete)?;
                }
                draw.var = chain.as_ref().map_or(draw.var, |chain| chain.to_gate(draw.var));
                Result::Ok(draw)
            })?;
            if relaxes {
                draw = self.relax(id, draw.var, estimator)?;
            }
            let gate = core.gate(id, draw, &self.parameters, relaxes || !is_discrete);
            if draw.order == PathOrder::None || matches!(estimator.gate, Gate::Score | Gate::Closed)
            {
                chain.iter_mut().for_each(Chain::close);
            }
            let draw = chain.map_or(gate, |chain| chain.to_draw(gate));
            core.edit_site(id, |site| site.draw = draw.id);
            core.status().map(|()| draw)
        })
    }

    /// What stands in for the family's draw when a control fixes the site's at `value`.
    fn fix(&self, id: SiteId, name: &str, value: &Tensor, is_discrete: bool) -> Result<Var<'t>> {
        let value =
            self.chain().maps.iter().rev().fold(self.fixed(name, value)?, |x, map| map.inverse(x));
        let through = if is_discrete {
            Draw::value(value)
        } else {
            self.path_through(value.stop_gradient())?
        };
        self.core.edit_site(id, |site| site.fixed = Some(through.order));
        Ok(through.var)
    }

    /// What a relaxed estimator puts beneath the gate, in place of `draw`.
    fn relax(&self, id: SiteId, draw: Var<'t>, estimator: &Chosen) -> Result<Draw<'t>> {
        let line = self.core.line();
        let site = Site::new(id, &self.parameters, self.chain().to_draw(draw));
        let draw =
            self.checked(estimator.rule.relax(&site).map_err(|error| error.on_line(line))?)?;
        Ok(Draw { var: self.at_gate(draw.var), ..draw })
    }

    /// The draw `x`, with the family's own path through it, or else `dx/dθ = -(∂F/∂θ) / q(x)`.
    pub(super) fn path_through(&self, x: Var<'t>) -> Result<Draw<'t>> {
        let (rule, p) = (&self.family.rule, self.own());
        let implicit = || {
            let cdf = rule.link().is_none().then(|| rule.cdf(p, x))??;
            let path = cdf * (-(-rule.log_prob(p, x)).exp()).stop_gradient();
            Some(Draw::first_order(x, path.broadcast(&self.shape)))
        };
        rule.path_through(p, x)
            .or_else(implicit)
            .map_or(Ok(Draw::value(x)), |draw| self.checked(draw))
    }

    /// A rule's draw, once it is known to be of this tape and of the right shape.
    fn checked(&self, draw: Draw<'t>) -> Result<Draw<'t>> {
        let var = self.core.own(draw.var.into());
        self.core.status()?;
        if var.dims() == self.shape {
            return Ok(Draw { var, ..draw });
        }
        let (family, found, shape) = (self.family.name(), var.dims(), &self.shape);
        let message = format!("{family}: a draw of shape {found:?}; expected {shape:?}");
        Err(Error::new(ErrorKind::Shape, message).on_line(self.core.line()))
    }

    /// The value that a control fixes a draw at, once it is known to be a possible one.
    fn fixed(&self, name: &str, value: &Tensor) -> Result<Var<'t>> {
        let x = self
            .core
            .leaf(Kind::Constant, Value::of(value.clone()), self.core.line())
            .broadcast(&self.shape);
        let support = self.support();
        self.require_possible(x, "fixed draw", &support);
        x.require(self.family.rule.name(), "fixed draw", Domain::Real);
        let outside = x.outside(support.low, support.high);
        match outside.peek()?.as_slice().iter().position(|&outside| outside != 0.0) {
            None => {
                // In a plan, the support may move later.
                let name = "whether the fixed draw is outside the support";
                outside.require(self.family.rule.name(), name, Domain::Between(0.0, 0.0));
                Ok(x)
            }
            Some(index) => {
                let element = element_name(name, &x.stored(), index);
                let message = format!(
                    "{}: the fixed draw {element}; expected one inside the support",
                    self.family.name()
                );
                Err(Error::new(ErrorKind::Domain, message).on_line(self.core.line()))
            }
        }
    }
}
