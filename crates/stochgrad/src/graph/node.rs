//! What a node is, and how it hangs on its inputs.

use std::fmt;
use std::ops::{BitAnd, BitOr, BitOrAssign};

use super::{Key, NameId, Precision};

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

    /// The nodes from this one up to `end`.
    #[inline]
    pub fn until(self, end: Self) -> impl DoubleEndedIterator<Item = Self> {
        (self.0..end.0).map(Self)
    }

    #[inline]
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "%{}", self.0)
    }
}

/// A site's place in the order of drawing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct SiteId(pub u32);

impl SiteId {
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The number by which nodes know a built-in elementwise op.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct PointwiseId(pub u8);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Constant,
    Param(NameId),
    Input(NameId),
    /// A site's moving average, which outlives `reset`.
    Average(SiteId),
    /// Standard normal noise, or else uniform.
    Noise {
        key: Key,
        is_normal: bool,
        mirrored: bool,
    },
    /// Noise from one of the tape's samplers. No derivative flows to its inputs.
    Sampler(u32),
    Pointwise(PointwiseId),
    /// One of the tape's other ops.
    Op(u32),
    /// Has the value of its first input, and changes only where the derivative goes.
    Alias(Alias),
    /// `f(g(u))` for `f` the inverse of `g`, with inputs `[u, g(u), ...]` and the value `u`, which is
    /// right even where `g(u)` has rounded to the edge of its range. The derivative goes straight to
    /// `u`, unless it is asked for at `g(u)` itself: then it takes the rule of `f`.
    Shortcut(PointwiseId),
    /// The gate of a site, with inputs `[draw, parameters...]`.
    Sample(SiteId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Alias {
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
    #[inline]
    pub const fn of(smoothness: Smoothness) -> Self {
        match smoothness {
            Smoothness::Smooth => Self::Smooth,
            Smoothness::Kink => Self::Kink,
            Smoothness::Jump | Smoothness::Unknown => Self::Jump,
        }
    }

    /// Whether a derivative flows along it.
    #[inline]
    pub const fn is_live(self) -> bool {
        matches!(self, Self::Smooth | Self::Kink)
    }

    /// This kind of edge, as a member of a set.
    #[inline]
    pub const fn bit(self) -> u8 {
        1 << self as u8
    }

    /// The flags that a node takes from an input along it.
    #[inline]
    pub const fn inherits(self) -> Flags {
        // What is flat between its jumps takes countably many values, whatever went in.
        let continuous = Flags::CONTINUOUS.when(!matches!(self, Self::Jump));
        Flags(Flags::RANDOM.0 | continuous.0 | Flags::LIVE.when(self.is_live()).0)
    }
}

/// What is known of a node as soon as it is recorded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Flags(u8);

impl Flags {
    pub const NONE: Self = Self(0);
    /// It is computed in `f64`.
    pub const DOUBLE: Self = Self(1);
    /// Its value has at least one axis.
    pub const TENSOR: Self = Self(2);
    /// A parameter has a live path to it, if every gate that can open does.
    pub const LIVE: Self = Self(4);
    /// It depends on a site, by edges.
    pub const RANDOM: Self = Self(8);
    /// It may vary continuously with a draw, by edges or through a read.
    pub const CONTINUOUS: Self = Self(16);
    /// Its op holds data, and was made after a continuous draw was read, so may hold that draw.
    pub const CAPTURES: Self = Self(32);
    /// Its shape may follow a draw, as that of a user's filter does.
    pub const RAGGED: Self = Self(64);

    #[inline]
    pub fn of(precision: Precision) -> Self {
        Self::DOUBLE.when(precision == Precision::Double)
    }

    #[inline]
    pub fn precision(self) -> Precision {
        if self.has(Self::DOUBLE) { Precision::Double } else { Precision::Single }
    }

    /// Whether it has any of these.
    #[inline]
    pub fn has(self, flags: Self) -> bool {
        self.0 & flags.0 != 0
    }

    #[inline]
    pub const fn when(self, condition: bool) -> Self {
        Self(self.0 * condition as u8)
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
