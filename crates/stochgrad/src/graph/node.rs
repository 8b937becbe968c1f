//! One entry of the tape.

use std::ops::{BitAnd, BitOr, BitOrAssign};
use std::panic::Location;

use smallvec::SmallVec;

use super::{Key, NameId, Random, SiteId, Value};

/// A line of the user's code.
pub(crate) type Line = &'static Location<'static>;

/// A node's place on the tape. Its inputs all have smaller places.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct NodeId(pub u32);

impl NodeId {
    /// What every op returns once the tape holds an error.
    pub const POISON: Self = Self(0);

    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A node, where `Op` is the handle of an op's rule.
#[derive(Clone)]
pub(crate) struct Node<Op> {
    pub kind: Kind<Op>,
    pub inputs: SmallVec<[NodeId; 4]>,
    pub value: Value,
    pub line: Line,
    /// The latest site that this node depends on, if it depends on any.
    pub last_site: Option<SiteId>,
    pub flags: Flags,
}

#[derive(Clone)]
pub(crate) enum Kind<Op> {
    Constant,
    Param(NameId),
    Input(NameId),
    /// A moving average, which outlives `reset`.
    Average(Key),
    /// Noise. Its inputs are a sampler's parameters, and no derivative flows to them.
    Random(Random),
    Op(Op),
    /// Has the value of its first input, and changes only where the derivative goes.
    Pass(Pass),
    /// `f(g(u))` for `f` the inverse of `g`, with inputs `[u, g(u)]` and the value `u`, which is
    /// right even where `g(u)` has rounded to the edge of its range. The derivative goes straight to
    /// `u`, unless it is asked for at `g(u)` itself: then it takes the rule of `f`.
    Shortcut(Op),
    /// The gate of a site, with inputs `[draw, parameters...]`.
    Sample(SiteId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pass {
    /// The derivative goes on unchanged.
    Identity,
    /// The user's `stop_gradient`.
    Stop,
    /// A `stop_gradient` of the engine's own, which cuts nothing that the user asked for.
    Hold,
    /// The derivative goes to the second input.
    Through,
}

/// How an op's value moves with one of its inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Smoothness {
    /// Differentiable to any order.
    Smooth,
    /// Continuous, with a slope that may jump, as `relu`. Pathwise gradients hold at first order.
    Kink,
    /// Flat between its jumps, as `floor`. No derivative flows through it.
    Jump,
    /// A black box, which may both jump and slope. The draws that feed it are scored, and a
    /// parameter with a live path to it is an error.
    Unknown,
}

/// How a node hangs on one of its inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Edge {
    Smooth,
    Kink,
    Jump,
    Stop,
    Held,
}

impl Edge {
    /// Whether a derivative flows along it.
    #[inline]
    pub fn is_live(self) -> bool {
        matches!(self, Self::Smooth | Self::Kink)
    }

    /// This kind of edge, as a member of a set.
    #[inline]
    pub fn bit(self) -> u8 {
        1 << self as u8
    }
}

impl From<Smoothness> for Edge {
    #[inline]
    fn from(smoothness: Smoothness) -> Self {
        match smoothness {
            Smoothness::Smooth => Self::Smooth,
            Smoothness::Kink => Self::Kink,
            Smoothness::Jump | Smoothness::Unknown => Self::Jump,
        }
    }
}

/// What is known of a node as soon as it is recorded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Flags(u8);

impl Flags {
    pub const NONE: Self = Self(0);
    /// A parameter has a live path to it, if every gate that can open does.
    pub const LIVE: Self = Self(1);
    /// It depends on a continuous site, by edges or through a read.
    pub const CONTINUOUS: Self = Self(2);
    /// It is computed in `f64`.
    pub const WIDE: Self = Self(4);
    /// Its op holds data, and was made after a continuous draw was read, so may hold that draw.
    pub const CAPTURES: Self = Self(8);
    /// Its shape may follow a value, as that of a user's filter does.
    pub const RAGGED: Self = Self(16);

    #[inline]
    pub fn has(self, flag: Self) -> bool {
        self.0 & flag.0 != 0
    }

    #[inline]
    pub fn when(self, condition: bool) -> Self {
        Self(self.0 * u8::from(condition))
    }
}

impl BitOr for Flags {
    type Output = Self;
    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Flags {
    #[inline]
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

impl BitAnd for Flags {
    type Output = Self;
    #[inline]
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}
