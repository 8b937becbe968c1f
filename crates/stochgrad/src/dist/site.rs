//! What an estimator can ask about its site's distribution.

use stochgrad_tensor::{Error, ErrorKind, IntoTensor, Result};

use super::sample::Request;
use super::{Dist, Instance, Uniform};
use crate::graph::{Flags, Key, Shared, Value};
use crate::tape::{Chosen, Core, Distribution, Site, Support, Var};

impl<'t> Site<'_, 't> {
    /// The draw that the model got.
    pub fn draw(&self) -> Var<'t> {
        self.draw
    }

    /// The shape of the draw.
    pub fn shape(&self) -> Vec<usize> {
        self.draw.dims().to_vec()
    }

    /// The leading axes of the draw, along which its elements are independent.
    pub fn batch_shape(&self) -> Vec<usize> {
        self.instance().batch().to_vec()
    }

    /// The family, unless the user has transformed it, or it owns data.
    pub fn family(&self) -> Option<&'static dyn Distribution> {
        let family = self.instance().family;
        let Shared::Static(rule) = family.rule else { return None };
        family.transforms().is_empty().then_some(rule)
    }

    /// The distribution's parameters, as the user gave them.
    pub fn parameters(&self) -> &[Var<'t>] {
        self.parameters
    }

    /// Where the draws lie.
    pub fn support(&self) -> Support<'t> {
        self.instance().support()
    }

    /// The log-probability of `x`, which must lie in the support, for each element of the batch.
    pub fn log_prob(&self, x: Var<'t>) -> Var<'t> {
        self.instance().density(self.core.own(x.into()))
    }

    /// The correction that adds `weight ∇ln q(x)`, for each element of the batch. Both `x` and
    /// `weight` are held still, and a weight of 0 adds nothing even where `x` is impossible.
    pub fn score_term(&self, x: Var<'t>, weight: Var<'t>) -> Var<'t> {
        weight.stop_gradient().times(self.log_prob(self.instance().held(self.core.own(x.into()))))
    }

    /// Whether a gradient can run from `x` back to a parameter. If not, `x` needs no estimate.
    pub fn moves(&self, x: Var<'t>) -> bool {
        x.flags().has(Flags::LIVE)
    }

    /// A draw of the estimator's own, pathwise if it can be, and with no score term. It is a site
    /// named after this one, `z/0`, `z/1` and so on, so a study can enumerate or fix it.
    pub fn sample(&self, dist: Dist<'t>) -> Var<'t> {
        self.own_draw(dist.0.instance(self.core), true, None)
    }

    /// A fresh draw from the site's distribution, whose gate is open if the site's is.
    pub fn redraw(&self) -> Var<'t> {
        self.own_draw(Ok(self.instance()), self.is_open(), None)
    }

    /// The draw that mirrored noise gives: `-ε` for normal noise, and `1 - u` for uniform noise. A
    /// sampler that uses neither repeats its draw.
    pub fn mirrored(&self) -> Var<'t> {
        let key = self.core.recording().model().site_key(self.id);
        let fixed = self.core.recording()[self.id].fixed;
        let instance = match fixed {
            None => Ok(self.instance()),
            Some(_) => Err(self.refuse("its draw is fixed, so it has no noise to mirror")),
        };
        self.own_draw(instance, self.is_open(), Some(key))
    }

    /// A parameter of the estimator's own, as [`Tape::param`](crate::Tape::param) declares one.
    pub fn param(&self, name: &str, value: impl IntoTensor<f64>) -> Var<'t> {
        let value = Value::of(value.into_tensor());
        self.core.param(name, value.shape(), &|| Ok(value.clone()))
    }

    /// A setting that a plan can replace, as [`Tape::input`](crate::Tape::input) declares one.
    pub fn input(&self, name: &str, value: impl IntoTensor<f64>) -> Var<'t> {
        self.core.input(name, Value::of(value.into_tensor()))
    }

    /// The error for a site that the estimator cannot serve. Say `why`, and what would serve.
    pub fn refuse(&self, why: impl std::fmt::Display) -> Error {
        let site = &self.core.recording()[self.id];
        let message = format!(
            "{} cannot serve site {self:?} ({}): {why}",
            site.estimator.name(),
            site.family.name()
        );
        Error::new(ErrorKind::Unsupported, message).on_line(site.line)
    }

    /// Whether the site's gate is open.
    pub fn is_open(&self) -> bool {
        self.stage.is_none_or(|stage| stage.resolution.decisions[self.id.index()].open)
    }

    pub(crate) fn instance(&self) -> Instance<'t> {
        let (site, shape) = (&self.core.recording()[self.id], self.draw.dims());
        let batch_rank = usize::from(site.batch_rank).min(shape.len());
        Instance {
            core: self.core,
            family: site.family.clone(),
            parameters: self.parameters.into(),
            shape,
            batch_rank,
        }
    }

    fn own_draw(
        &self,
        instance: Result<Instance<'t>>,
        open: bool,
        mirror_of: Option<Key>,
    ) -> Var<'t> {
        let (name, estimator, line) = {
            let recording = self.core.recording();
            let name = format!(
                "{}/{}",
                recording.model().site_name(self.id),
                self.draws.replace(self.draws.get() + 1)
            );
            (name, recording[self.id].estimator.clone(), recording[self.id].line)
        };
        let request =
            Request { name: &name, estimator: &estimator, line, auxiliary: Some(open), mirror_of };
        let draw = self.core.status().and_then(|()| instance?.sample(&request));
        draw.unwrap_or_else(|error| self.core.fail(error))
    }
}

/// Uniform numbers for lowering's own use. They are a site of this name, so that a study can sum over them.
pub(crate) fn own_uniform<'t>(core: &'t Core, name: &str, shape: &[usize]) -> Result<Var<'t>> {
    let (estimator, line) = (Chosen::AUTO, core.line());
    let request = Request { name, estimator, line, auxiliary: Some(false), mirror_of: None };
    Uniform::new::<f64>(0.0, 1.0).iid(shape).0.instance(core)?.sample(&request)
}
