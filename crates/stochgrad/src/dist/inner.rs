//! A family that another one holds, such as the components of a mixture.
//!
//! The outer family's parameters start with the inner one's. So a [`Dist`](super::Dist) need only list
//! its wrappers, and the engine sees one family with one row of parameters.

use std::f64::consts::{PI, TAU};
use std::sync::Arc;

use smallvec::SmallVec;
use stochgrad_tensor::kernel::{self, Shape};
use stochgrad_tensor::{Error, ErrorKind, Result};

use super::chance::Chance;
use super::inside::lies_inside;
use super::joint::Joint;
use super::transform::Map;
use super::{HiddenMarkov, Instance, Mixture, ZeroInflated};
use crate::graph::{Domain, Parameter};
use crate::tape::{
    Distribution, Draw, Family, Inverse, Link, Noise, Operand, Support, SupportKind, Var,
};

/// A family that holds another.
#[derive(Clone, Copy)]
pub(super) enum Wrapper {
    Joint,
    MixtureOfLogits,
    MixtureOfProbs,
    ZeroInflatedByLogits,
    ZeroInflatedByProbs,
    HiddenMarkovOfLogits,
    HiddenMarkovOfProbs,
}

impl Wrapper {
    pub fn around(self, inner: Inner) -> Arc<dyn Distribution> {
        match self {
            Self::Joint => Arc::new(Joint::of(inner)),
            Self::MixtureOfLogits => Arc::new(Mixture::of(inner, Chance::Logits)),
            Self::MixtureOfProbs => Arc::new(Mixture::of(inner, Chance::Probs)),
            Self::ZeroInflatedByLogits => Arc::new(ZeroInflated::of(inner, Chance::Logits)),
            Self::ZeroInflatedByProbs => Arc::new(ZeroInflated::of(inner, Chance::Probs)),
            Self::HiddenMarkovOfLogits => Arc::new(HiddenMarkov::of(inner, Chance::Logits)),
            Self::HiddenMarkovOfProbs => Arc::new(HiddenMarkov::of(inner, Chance::Probs)),
        }
    }
}

impl Family {
    /// Its rule's parameters, and then those of its transforms.
    pub(super) fn parameters(&self) -> Vec<Parameter> {
        let affine = ["shift", "scale"]
            .map(|name| Parameter::new(name, Domain::Real).widened(self.rule.event_rank()));
        let transforms = self.transforms().iter().filter(|link| link.is_none());
        self.rule.parameters().iter().copied().chain(transforms.flat_map(|_| affine)).collect()
    }
}

#[derive(Clone)]
pub(super) struct Inner {
    pub family: Family,
    iid: SmallVec<[u32; 4]>,
    /// How many parameters it has.
    count: usize,
    /// Those, and then the outer family's own.
    pub declared: Vec<Parameter>,
}

impl std::fmt::Debug for Inner {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.family.name())
    }
}

impl Inner {
    pub fn new(family: Family, iid: &[u32]) -> Self {
        let declared = family.parameters();
        Self { family, iid: iid.into(), count: declared.len(), declared }
    }

    /// Inside a family that takes so many of its batch `axes` into one draw, and has parameters of its `own`.
    pub fn within(mut self, axes: usize, own: &[Parameter]) -> Self {
        self.declared.iter_mut().for_each(|parameter| *parameter = parameter.widened(axes));
        self.declared.extend(own);
        self
    }

    /// The outer family's own parameters.
    pub fn rest<'a, 't>(&self, p: &'a [Var<'t>]) -> &'a [Var<'t>] {
        &p[self.count..]
    }

    pub fn event_rank(&self) -> usize {
        self.family.rule.event_rank()
    }

    /// Its batch shape and its event shape.
    pub fn shapes(&self, p: &[Var<'_>]) -> Result<[Shape; 2]> {
        let instance = self.shaped(p, &self.iid)?;
        Ok([instance.batch().into(), instance.event().into()])
    }

    /// It, at the outer family's parameters `p`, whose shapes have been checked.
    pub fn at<'t>(&self, p: &[Var<'t>]) -> Instance<'t> {
        self.shaped(p, &[]).unwrap_or_else(|error| {
            let (core, family) = (p[0].fail(error).core, self.family.clone());
            let parameters = p[..self.count].into();
            Instance { core, family, parameters, shape: Shape::new(), batch_rank: 0 }
        })
    }

    fn shaped<'t>(&self, p: &[Var<'t>], iid: &[u32]) -> Result<Instance<'t>> {
        let Some(core) = p.first().map(|first| first.core) else {
            let message = format!("{} has no parameter; expected one", self.family.name());
            return Err(Error::new(ErrorKind::Unsupported, message));
        };
        let operands: SmallVec<[Operand<'t>; 4]> =
            p[..self.count].iter().map(|&p| p.into()).collect();
        Instance::shaped(core, self.family.clone(), &operands, iid, core.line())
    }

    /// It, after `change` to each parameter that has a batch axis, given the place of the last.
    pub fn changed<'t>(
        &self,
        p: &[Var<'t>],
        change: impl Fn(Var<'t>, usize) -> Var<'t>,
    ) -> Instance<'t> {
        let changed = p[..self.count].iter().enumerate().map(|(index, &own)| {
            let last = own.rank().checked_sub(self.family.event_rank_of(index) + 1);
            last.map_or(own, |axis| change(own, axis))
        });
        self.at(&changed.collect::<SmallVec<[_; 4]>>())
    }

    /// The link that the outer family can take over, so that the tape keeps what it rounds away.
    pub fn link(&self) -> Option<Link> {
        self.family.rule.link().filter(|_| self.family.transforms().is_empty())
    }

    /// The maps after its own draw that [`Self::link`] leaves to do.
    pub fn maps<'t>(&self, instance: &Instance<'t>) -> impl DoubleEndedIterator<Item = Map<'t>> {
        instance.chain().maps.into_iter().skip(self.link().iter().len())
    }

    /// A draw of `instance`, on the scale before [`Self::link`].
    pub fn draw<'t>(&self, instance: &Instance<'t>, noise: &Noise<'t>) -> Draw<'t> {
        let draw = self.family.rule.draw(instance.own(), noise);
        Draw { var: self.maps(instance).fold(draw.var, |u, map| map.forward(u)), ..draw }
    }
}

/// For an inner family whose last batch axis holds the alternatives that a latent class chooses from.
impl Inner {
    /// The place of that axis in a draw, from the end.
    pub fn class_axis(&self) -> i64 {
        -1 - self.event_rank() as i64
    }

    /// Its batch shape without that axis, and its event shape. `name` is the parameter that has `classes`.
    pub fn shapes_given(&self, p: &[Var<'_>], name: &str, classes: usize) -> Result<[Shape; 2]> {
        let [whole, event] = self.shapes(p)?;
        match whole.split_last() {
            Some((&length, _)) if length != classes && length != 1 => {
                let message = format!(
                    "{name} has {classes} classes, and {} the batch shape {whole:?}; expected one that \
                     ends in {classes}",
                    self.family.name(),
                );
                Err(Error::new(ErrorKind::Shape, message))
            }
            _ => Ok([whole[..whole.len().saturating_sub(1)].into(), event]),
        }
    }

    /// The least support that holds those of all the alternatives.
    pub fn hull<'t>(&self, instance: &Instance<'t>) -> Support<'t> {
        let Support { kind, low, high } = instance.support();
        let extreme = |end: Operand<'t>, of: fn(Var<'t>, i64) -> Var<'t>| match end.as_var() {
            Some(end) if end.rank() > self.event_rank() => of(end, self.class_axis()).into(),
            _ => end,
        };
        match kind {
            SupportKind::Circle => Support::circle(-PI, PI),
            // A mixture's `log_prob` is not linear between two one-hot vectors.
            SupportKind::OneHot => Support::tuples(1.0),
            _ => Support::new(kind, extreme(low, Var::min_axis), extreme(high, Var::max_axis)),
        }
    }

    /// A draw of the alternative that each `class` names, on the scale before [`Self::link`].
    pub fn draw_given<'t>(
        &self,
        instance: &Instance<'t>,
        (class, classes): (Var<'t>, usize),
        noise: &Noise<'t>,
    ) -> Var<'t> {
        let (batch, event) = noise.shape().split_at(noise.shape().len() - self.event_rank());
        let all = self.draw(instance, &noise.reshaped(&[batch, &[classes], event].concat())).var;
        let x = all.pick(self.class_axis(), event.iter().fold(class, |k, _| k.unsqueeze(-1)));
        // Each alternative may draw from a turn of its own.
        if instance.support().kind == SupportKind::Circle { x - TAU * (x / TAU).round() } else { x }
    }

    /// `x` with an axis for the alternatives, and still with the value from before its link.
    pub fn spread<'t>(&self, x: Var<'t>) -> Var<'t> {
        let exact =
            |link| x.undone(if link == Link::Sigmoid { Inverse::Logit } else { Inverse::Ln });
        match self
            .link()
            .filter(|&link| link != Link::Tanh)
            .and_then(|link| Some((link, exact(link)?)))
        {
            Some((link, u)) => Map::Link(link).forward(u.unsqueeze(self.class_axis())),
            None => x.unsqueeze(self.class_axis()),
        }
    }
}

impl<'t> Instance<'t> {
    /// The log-density at an `x` that lies in the [hull](Inner::hull) of the supports.
    pub(super) fn density_in_hull(&self, x: Var<'t>) -> Var<'t> {
        let support = self.support();
        if support.kind == SupportKind::OneHot {
            x.sum_axis(-1).equals(1.0).select(self.density(x), f64::NEG_INFINITY)
        } else if support.is_fixed() || lies_inside(x, &support) {
            self.density(x)
        } else {
            self.density_or_nothing(x, &support)
        }
    }
}

/// The batch axes of a parameter whose last `rank` axes each hold the classes, and how many those are.
pub(super) fn split_classes(name: &str, x: Var<'_>, rank: usize) -> Result<(Shape, usize)> {
    let shape = x.dims();
    let classes = shape.last().copied().unwrap_or(1).max(1);
    let event = vec![classes; rank];
    if !shape.ends_with(&event) {
        let message = format!("{name} has shape {shape:?}; expected one that ends in {event:?}");
        return Err(Error::new(ErrorKind::Shape, message));
    }
    Ok((shape[..shape.len() - rank].into(), classes))
}

/// The shape to which `batches` broadcast.
pub(super) fn common(batches: &[&[usize]]) -> Result<Shape> {
    batches.iter().try_fold(Shape::new(), |all, batch| kernel::broadcast_shapes(&all, batch))
}
