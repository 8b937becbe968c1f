//! Transformed distributions: the maps after a family's draw, their inverses and their Jacobians.

use std::f64::consts::LN_2;

use smallvec::SmallVec;
use stochgrad_tensor::kernel::Math;
use stochgrad_tensor::{ErrorKind, Result};

use super::Instance;
use crate::graph::{Alias, Domain, Flags};
use crate::tape::{Core, Inverse, Link, Operand, PathOrder, Support, SupportKind, Var};

#[derive(Clone, Copy)]
pub(crate) enum Map<'t> {
    Link(Link),
    Affine {
        shift: Var<'t>,
        scale: Operand<'t>,
    },
    /// The scaling of a half-line that ends at 0.
    Scale(Var<'t>),
    /// That scaling before an `exp`: `u + ln scale`.
    LogScale(Var<'t>),
}

pub(crate) type Maps<'t> = SmallVec<[Map<'t>; 2]>;

fn literal<'t>(x: impl Into<Operand<'t>>) -> Option<f64> {
    x.into().as_literal()
}

impl<'t> Map<'t> {
    pub fn forward(self, u: Var<'t>) -> Var<'t> {
        match self {
            Self::Link(Link::Exp) => u.exp(),
            Self::Link(Link::Sigmoid) => u.sigmoid(),
            Self::Link(Link::Tanh) => u.tanh(),
            Self::Link(Link::Softmax) => u.softmax(-1),
            Self::Affine { shift, scale } => u.affine(shift, scale),
            Self::Scale(scale) => u * scale,
            Self::LogScale(scale) => u + scale.ln(),
        }
    }

    pub fn inverse(self, x: Var<'t>) -> Var<'t> {
        match self {
            Self::Link(Link::Exp | Link::Softmax) => x.ln(),
            Self::Link(Link::Sigmoid) => x.logit(),
            Self::Link(Link::Tanh) => x.atanh(),
            Self::Affine { shift, scale } => x.unaffine(shift, x.core.own(scale)),
            Self::Scale(scale) if x.undone(Inverse::Ln).is_some() => (x.ln() - scale.ln()).exp(),
            Self::Scale(scale) => x / scale,
            Self::LogScale(scale) => x - scale.ln(),
        }
    }

    /// `ln |dx/du|`, for the maps that users can add.
    fn log_slope(self, u: Var<'t>) -> Var<'t> {
        let logistic = |u: Var<'t>| u.log_sigmoid() + (-u).log_sigmoid();
        let everywhere = |slope: Var<'t>| slope.ln().broadcast(&u.dims());
        match self {
            Self::Link(Link::Exp | Link::Softmax) => u,
            Self::Link(Link::Sigmoid) => logistic(u),
            Self::Link(Link::Tanh) => logistic(2.0 * u) + 2.0 * LN_2,
            Self::Affine { scale, .. } if self.flips() => everywhere(-u.core.own(scale)),
            Self::Affine { scale, .. } => everywhere(u.core.own(scale)),
            Self::Scale(scale) => everywhere(scale),
            Self::LogScale(_) => everywhere(u.core.number(1.0)),
        }
    }

    /// Its arguments that are no plain numbers.
    fn variables(self) -> impl Iterator<Item = Var<'t>> {
        let arguments = match self {
            Self::Link(_) => [None, None],
            Self::Affine { shift, scale } => [Some(shift), scale.as_var()],
            Self::Scale(scale) | Self::LogScale(scale) => [Some(scale), None],
        };
        arguments.into_iter().flatten().filter(|&argument| literal(argument).is_none())
    }

    /// The same map, with no derivative in its arguments.
    fn held(self) -> Self {
        let hold = |x: Var<'t>| if literal(x).is_some() { x } else { x.alias(Alias::Hold) };
        let Self::Affine { shift, scale } = self else { return self };
        Self::Affine { shift: hold(shift), scale: scale.as_var().map_or(scale, |x| hold(x).into()) }
    }

    pub fn flips(self) -> bool {
        matches!(self, Self::Affine { scale, .. } if literal(scale).is_some_and(|scale| scale < 0.0))
    }

    /// Where it takes the end `u` of an interval, if that is a plain number.
    fn fixed_end(self, u: f64) -> Option<f64> {
        match self {
            Self::Link(Link::Exp | Link::Softmax) => Some(Math::exp(u)),
            Self::Link(Link::Sigmoid) => Some(Math::sigmoid(u)),
            Self::Link(Link::Tanh) => Some(Math::tanh(u)),
            _ if u.is_infinite() => Some(if self.flips() { -u } else { u }),
            Self::Affine { shift, .. } if u == 0.0 => literal(shift),
            Self::Affine { shift, scale } => Some(literal(shift)? + literal(scale)? * u),
            Self::Scale(_) | Self::LogScale(_) => None,
        }
    }

    /// Where it takes one end of an interval. A number stays a number wherever it can.
    fn end(self, end: Operand<'t>, core: &'t Core) -> Operand<'t> {
        match (end.as_literal().and_then(|u| self.fixed_end(u)), self) {
            (Some(number), _) => number.into(),
            // Scaling does not move an end at 0.
            (None, Self::Affine { shift, .. }) if end.as_literal() == Some(0.0) => shift.into(),
            (None, _) => self.forward(core.own(end)).into(),
        }
    }
}

/// The maps after a family's draw, on either side of its site's gate.
pub(crate) struct Chain<'t> {
    pub maps: Maps<'t>,
    /// How many of them lie beneath the gate.
    gate: usize,
}

impl<'t> Chain<'t> {
    /// `u` after the maps that lie beneath the gate.
    pub fn to_gate(&self, u: Var<'t>) -> Var<'t> {
        self.maps[..self.gate].iter().fold(u, |u, map| map.forward(u))
    }

    /// The draw, given the value at the gate.
    pub fn to_draw(&self, u: Var<'t>) -> Var<'t> {
        self.maps[self.gate..].iter().fold(u, |u, map| map.forward(u))
    }

    /// For a gate that is forced open across jumps, which every live path must then run through.
    pub fn force(&mut self) {
        let is_live = |x: Var<'_>| x.flags().has(Flags::LIVE | Flags::RANDOM);
        let last = self.maps.iter().rposition(|map| map.variables().any(is_live));
        self.gate = self.gate.max(last.map_or(0, |last| last + 1));
    }

    /// For a gate that is sure to close, which no live path may then run around.
    pub fn close(&mut self) {
        self.maps[self.gate..].iter_mut().for_each(|map| *map = map.held());
    }
}

impl<'t> Instance<'t> {
    /// The transforms that the user added.
    #[inline(always)]
    fn transforms(&self) -> impl Iterator<Item = Map<'t>> {
        let links = self.family.transforms();
        links.iter().enumerate().map(|(place, link)| {
            link.map(Map::Link).unwrap_or_else(|| {
                let later = links[place..].iter().filter(|link| link.is_none()).count();
                let pair = &self.parameters[self.parameters.len() - 2 * later..];
                Map::Affine { shift: pair[0], scale: pair[1].into() }
            })
        })
    }

    /// The user's transforms, with the gate as early as it can go, so that the tape keeps what the
    /// later maps would round away.
    ///
    /// A variable that the score can differentiate must lie beneath the gate. Those are the ones that
    /// move no edge of the support: any on the whole line, and the scale of a half-line that ends at 0.
    /// A closed gate is refused if any other is live, and an open one may lie anywhere.
    fn transform_chain(&self) -> Chain<'t> {
        let support = self.family.rule.support(self.own());
        let mut ends = [support.low, support.high].map(literal);
        let (mut maps, mut gate) = (Maps::new(), 0);
        for map in self.transforms() {
            let unbounded = ends.iter().filter(|end| end.is_some_and(f64::is_infinite)).count();
            match map {
                Map::Affine { shift, scale }
                    if unbounded == 1 && ends.contains(&Some(0.0)) && literal(scale).is_none() =>
                {
                    // Scalings commute, so this one goes before those by plain numbers.
                    let only_scales = |map: &Map<'_>| matches!(*map, Map::Affine { shift, .. } if literal(shift) == Some(0.0));
                    let place = maps.len()
                        - maps[gate..].iter().rev().take_while(|map| only_scales(map)).count();
                    maps.insert(place, Map::Scale(self.core.own(scale)));
                    maps.push(Map::Affine { shift, scale: 1.0.into() });
                    gate = place + 1;
                }
                _ => {
                    maps.push(map);
                    if unbounded == 2 && map.variables().next().is_some() {
                        gate = maps.len();
                    }
                }
            }
            ends = ends.map(|end| map.fixed_end(end?));
        }
        Chain { maps, gate }
    }

    /// All the maps after the family's draw.
    #[inline(never)]
    pub fn chain(&self) -> Chain<'t> {
        let link = self.family.rule.link().map(Map::Link);
        if self.family.transforms().is_empty() {
            return Chain { maps: link.into_iter().collect(), gate: 0 };
        }
        let Chain { mut maps, mut gate } = self.transform_chain();
        if let Some(link) = link {
            maps.insert(0, link);
            gate += usize::from(gate > 0);
        }
        // `scale · exp(u)` is `exp(u + ln scale)`, which lets the gate go before the `exp`.
        for place in 1..gate {
            if let [Map::Link(Link::Exp), Map::Scale(scale)] = maps[place - 1..=place] {
                (maps[place - 1], maps[place]) = (Map::LogScale(scale), Map::Link(Link::Exp));
            }
        }
        if let [.., Map::Link(Link::Exp)] = maps[..gate] {
            gate -= 1;
        }
        Chain { maps, gate }
    }

    #[inline]
    pub fn has_maps(&self) -> bool {
        !self.family.transforms().is_empty() || self.family.rule.link().is_some()
    }

    /// Whether `other` has the same transforms, with arguments that are sure to be the same.
    pub(super) fn has_transforms_of(&self, other: &Self) -> bool {
        let [own, others] =
            [self, other].map(|instance| &instance.parameters[instance.own().len()..]);
        self.family.transforms() == other.family.transforms()
            && own.iter().zip(others).all(|(a, &b)| a.is_same(b))
    }

    /// The draw `x`, held still at the gate, so that `density` still sees what the maps round away.
    pub fn held(&self, x: Var<'t>) -> Var<'t> {
        self.chain().to_draw(self.at_gate(x).stop_gradient())
    }

    /// The value at the gate that the maps above it take to `x`.
    pub fn at_gate(&self, x: Var<'t>) -> Var<'t> {
        let Chain { maps, gate } = self.chain();
        maps[gate..].iter().rev().fold(x, |x, map| map.inverse(x))
    }

    /// The log-density of the value `u` at the gate, for a family whose draws are numbers.
    pub fn density_at_gate(&self, mut u: Var<'t>) -> Var<'t> {
        let (Chain { maps, gate }, mut log_slope) = (self.chain(), self.core.number(0.0));
        for map in &maps[gate..] {
            (log_slope, u) = (log_slope + map.log_slope(u), map.forward(u));
        }
        self.density(u) + log_slope
    }

    /// The path that runs through the value `u` at the gate, if the family knows one.
    pub fn path_at_gate(&self, u: Var<'t>) -> Result<Option<Var<'t>>> {
        let chain = self.chain();
        let base = chain.maps[..chain.gate].iter().rev().fold(u, |x, map| map.inverse(x));
        let path = self.path_through(base.stop_gradient())?;
        Ok((path.order != PathOrder::None).then(|| chain.to_gate(path.var)))
    }

    pub(super) fn validate_transforms(&self) {
        if self.family.rule.support(self.own()).kind != SupportKind::Interval {
            let message = format!(
                "{}: expected a transform only of a density on an interval",
                self.family.name()
            );
            self.core.refuse(ErrorKind::Unsupported, message);
        }
        for map in self.transforms() {
            if let Map::Affine { shift, scale } = map {
                shift.require("affine", "shift", Domain::Real);
                let scale = self.core.own(scale);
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
        if self.family.transforms().is_empty() {
            return (x, None);
        }
        let mut log_jacobian = None;
        for map in self.transform_chain().maps.into_iter().rev() {
            x = map.inverse(x);
            let part = map.log_slope(x);
            log_jacobian = Some(log_jacobian.map_or(part, |sum| sum + part));
        }
        (x, log_jacobian.map(|sum| self.event().iter().fold(sum, |sum, _| sum.sum_axis(-1))))
    }

    #[inline]
    pub fn support(&self) -> Support<'t> {
        self.transforms().fold(self.family.rule.support(self.own()), |support, map| {
            let (low, high) = (map.end(support.low, self.core), map.end(support.high, self.core));
            if map.flips() { Support::interval(high, low) } else { Support::interval(low, high) }
        })
    }
}
