//! Transformed distributions: the maps after a family's draw, their inverses and their Jacobians.

use std::f64::consts::LN_2;

use smallvec::SmallVec;
use stochgrad_tensor::ErrorKind;
use stochgrad_tensor::kernel::Math;

use super::Bound;
use crate::graph::Domain;
use crate::tape::{Core, Link, Operand, Support, SupportKind, Var};

#[derive(Clone, Copy)]
pub(crate) enum Map<'t> {
    Link(Link),
    Affine { shift: Var<'t>, scale: Var<'t> },
}

pub(crate) type Maps<'t> = SmallVec<[Map<'t>; 2]>;

fn literal(x: Var<'_>) -> Option<f64> {
    Operand::from(x).as_literal()
}

impl<'t> Map<'t> {
    pub fn forward(self, u: Var<'t>) -> Var<'t> {
        match self {
            Self::Link(Link::Exp) => u.exp(),
            Self::Link(Link::Sigmoid) => u.sigmoid(),
            Self::Link(Link::Tanh) => u.tanh(),
            Self::Link(Link::Softmax) => u.softmax(-1),
            Self::Affine { shift, scale } => u.affine(shift, scale),
        }
    }

    pub fn inverse(self, x: Var<'t>) -> Var<'t> {
        match self {
            Self::Link(Link::Exp | Link::Softmax) => x.ln(),
            Self::Link(Link::Sigmoid) => x.logit(),
            Self::Link(Link::Tanh) => x.atanh(),
            Self::Affine { shift, scale } => x.unaffine(shift, scale),
        }
    }

    /// `ln |dx/du|`, for the maps that users can add.
    fn log_slope(self, u: Var<'t>) -> Var<'t> {
        let logistic = |u: Var<'t>| u.log_sigmoid() + (-u).log_sigmoid();
        match self {
            Self::Link(Link::Exp | Link::Softmax) => u,
            Self::Link(Link::Sigmoid) => logistic(u),
            Self::Link(Link::Tanh) => logistic(2.0 * u) + 2.0 * LN_2,
            Self::Affine { scale, .. } if self.flips() => (-scale).ln().broadcast(&u.dims()),
            Self::Affine { scale, .. } => scale.ln().broadcast(&u.dims()),
        }
    }

    /// Whether it has no parameter that could carry a gradient or a draw.
    fn is_fixed(self) -> bool {
        match self {
            Self::Link(_) => true,
            Self::Affine { shift, scale } => literal(shift).and(literal(scale)).is_some(),
        }
    }

    fn flips(self) -> bool {
        matches!(self, Self::Affine { scale, .. } if literal(scale).is_some_and(|scale| scale < 0.0))
    }

    /// Where it takes one end of an interval. A number stays a number wherever it can.
    fn end(self, end: Operand<'t>, core: &'t Core) -> Operand<'t> {
        let number = end.as_literal().and_then(|u| match self {
            Self::Link(Link::Exp | Link::Softmax) => Some(Math::exp(u)),
            Self::Link(Link::Sigmoid) => Some(Math::sigmoid(u)),
            Self::Link(Link::Tanh) => Some(Math::tanh(u)),
            Self::Affine { .. } if u.is_infinite() => Some(if self.flips() { -u } else { u }),
            Self::Affine { shift, scale } => Some(literal(shift)? + literal(scale)? * u),
        });
        match (number, self) {
            (Some(number), _) => number.into(),
            // Scaling does not move an end at 0.
            (None, Self::Affine { shift, .. }) if end.as_literal() == Some(0.0) => shift.into(),
            (None, _) => self.forward(core.own(end)).into(),
        }
    }
}

impl<'t> Bound<'t> {
    /// The transforms that the user added.
    #[inline(always)]
    fn transforms(&self) -> impl DoubleEndedIterator<Item = Map<'t>> {
        let links = self.law.transforms();
        links.iter().enumerate().map(|(place, link)| {
            link.map(Map::Link).unwrap_or_else(|| {
                let later = links[place..].iter().filter(|link| link.is_none()).count();
                let pair = &self.parameters[self.parameters.len() - 2 * later..];
                Map::Affine { shift: pair[0], scale: pair[1] }
            })
        })
    }

    /// All the maps after the family's draw, and how many of them lie beneath the gate. The gate goes
    /// as early as it can, so that the tape keeps what the later maps would round away.
    pub fn maps(&self) -> (Maps<'t>, usize) {
        let (mut maps, link) = (Maps::new(), self.law.rule.link().map(Map::Link));
        link.into_iter().chain(self.transforms()).for_each(|map| maps.push(map));
        let beneath = maps.iter().rposition(|map| !map.is_fixed()).map_or(0, |last| last + 1);
        (maps, beneath)
    }

    #[inline]
    pub fn has_maps(&self) -> bool {
        !self.law.transforms().is_empty() || self.law.rule.link().is_some()
    }

    /// `x` after the maps that lie beneath the gate, or else after those above it.
    #[inline(never)]
    pub(super) fn mapped(&self, x: Var<'t>, beneath: bool) -> Var<'t> {
        let (maps, gate) = self.maps();
        let maps = if beneath { &maps[..gate] } else { &maps[gate..] };
        maps.iter().fold(x, |u, map| map.forward(u))
    }

    /// The draw `x`, held still at the gate, so that `density` still sees what the maps round away.
    pub fn held(&self, x: Var<'t>) -> Var<'t> {
        self.mapped(self.at_gate(x).stop_gradient(), false)
    }

    /// The value at the gate that the maps above it take to `x`.
    pub fn at_gate(&self, x: Var<'t>) -> Var<'t> {
        let (maps, beneath) = self.maps();
        maps[beneath..].iter().rev().fold(x, |x, map| map.inverse(x))
    }

    pub(super) fn validate_transforms(&self) {
        if self.law.rule.support(self.own()).kind != SupportKind::Interval {
            let message = format!(
                "{}: expected a transform only of a density on an interval",
                self.law.name()
            );
            self.core.refuse(ErrorKind::Unsupported, message);
        }
        for map in self.transforms() {
            if let Map::Affine { shift, scale } = map {
                shift.require("affine", "shift", Domain::Real);
                if map.flips() { -scale } else { scale }.require(
                    "affine",
                    "scale",
                    Domain::Positive,
                );
            }
        }
    }

    /// The value that the user's transforms take to `x`, and the log of their Jacobian there.
    #[inline]
    pub(super) fn untransform(&self, mut x: Var<'t>) -> (Var<'t>, Option<Var<'t>>) {
        let mut log_jacobian = None;
        for map in self.transforms().rev() {
            x = map.inverse(x);
            let part = map.log_slope(x);
            log_jacobian = Some(log_jacobian.map_or(part, |sum| sum + part));
        }
        let is_vector = self.shape.len() > self.batch_rank;
        (x, log_jacobian.map(|sum| if is_vector { sum.sum_axis(-1) } else { sum }))
    }

    #[inline]
    pub fn support(&self) -> Support<'t> {
        self.transforms().fold(self.law.rule.support(self.own()), |support, map| {
            let (low, high) = (map.end(support.low, self.core), map.end(support.high, self.core));
            if map.flips() { Support::interval(high, low) } else { Support::interval(low, high) }
        })
    }
}
