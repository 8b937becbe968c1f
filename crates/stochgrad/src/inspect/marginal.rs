//! The distribution of one element of a site, apart from its tape.

use std::fmt;

use stochgrad_tensor::kernel::Shape;
use stochgrad_tensor::{Result, Tensor};

use crate::dist::Instance;
use crate::graph::{Key, Kind, Line, Precision, Value};
use crate::tape::{Core, Family, Noise};

/// A site's family, with the values that its parameters had.
#[derive(Clone)]
pub(super) struct SiteDistribution {
    family: Family,
    parameters: Vec<Tensor>,
    shape: Shape,
    batch_rank: usize,
    line: Line,
}

impl SiteDistribution {
    pub fn of(instance: &Instance<'_>, line: Line) -> Self {
        let recording = instance.core.recording();
        let parameters =
            instance.parameters.iter().map(|p| recording.value(p.id).tensor()).collect();
        let (family, shape, batch_rank) =
            (instance.family.clone(), instance.shape.clone(), instance.batch_rank);
        Self { family, parameters, shape, batch_rank, line }
    }
}

impl fmt::Debug for SiteDistribution {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple(&self.family.name()).field(&self.parameters).finish()
    }
}

/// The distribution of one element of a site's batch. It computes in `f64`, and needs no tape.
#[derive(Clone, Copy, Debug)]
pub struct Marginal<'a> {
    site: &'a SiteDistribution,
    element: usize,
}

impl<'a> Marginal<'a> {
    pub(super) fn new(site: &'a SiteDistribution, element: usize) -> Self {
        Self { site, element }
    }

    /// How many numbers make one value.
    pub fn width(&self) -> usize {
        self.site.shape[self.site.batch_rank..].iter().product()
    }

    /// The log-probability of each of `values`, which lie inside the support, end to end.
    pub fn log_prob(&self, values: Vec<f64>) -> Result<Vec<f64>> {
        let core = Core::new(0, Precision::Double);
        let instance = self.repeated(&core, values.len() / self.width())?;
        let values = Value::of(Tensor::new(&instance.shape, values)?);
        let values = core.leaf(Kind::Constant, values, self.site.line);
        Ok(core.as_engine(self.site.line, || instance.density(values).peek())?.to_vec())
    }

    /// `count` values from the family's sampler, end to end.
    pub fn sample(&self, seed: u64, count: usize) -> Result<Vec<f64>> {
        let core = Core::new(seed, Precision::Double);
        let instance = self.repeated(&core, count)?;
        let key = Key::of_seed(self.element as u64);
        let noise = Noise::new(&core, key, &instance.shape, false);
        let draws = core.as_engine(self.site.line, || {
            let draw = instance.family.rule.draw(instance.own(), &noise).var;
            instance.chain().maps.iter().fold(draw, |u, map| map.forward(u)).peek()
        });
        Ok(draws?.to_vec())
    }

    /// A batch of `count` copies of this element.
    fn repeated<'t>(&self, core: &'t Core, count: usize) -> Result<Instance<'t>> {
        let SiteDistribution { family, parameters, shape, batch_rank, line } = self.site;
        let (batch, event) = shape.split_at(*batch_rank);
        let own_part = |(index, parameter): (usize, &Tensor)| {
            let rank = parameter.shape().len().saturating_sub(family.event_rank_of(index));
            let (own_batch, own_event) = parameter.shape().split_at(rank);
            let width: usize = own_event.iter().product();
            let (mut rest, mut stride, mut start) = (self.element, width, 0);
            for (length, own_length) in batch.iter().rev().zip(own_batch.iter().rev()) {
                start += rest % length % own_length * stride;
                (rest, stride) = (rest / length, stride * own_length);
            }
            let part = Tensor::new(own_event, parameter.as_slice()[start..][..width].to_vec())?;
            Ok(core.leaf(Kind::Constant, Value::of(part), *line))
        };
        let parameters = parameters.iter().enumerate().map(own_part).collect::<Result<_>>()?;
        let shape = [count].iter().chain(event).copied().collect();
        Ok(Instance { core, family: family.clone(), parameters, shape, batch_rank: 1 })
    }
}
