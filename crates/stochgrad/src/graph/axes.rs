//! Which axes an op keeps apart, and which axes of a node are aligned with a site's.

use smallvec::SmallVec;

/// Where the axes of one input of an op go in its output.
///
/// To send input axis `a` to output axis `b` is a promise: slice `i` of the output along `b` depends
/// on slice `i` of the input along `a`, and on no other. The engine uses it to credit each draw with
/// only the costs that it can change. A false promise biases the gradient.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Axes(Option<SmallVec<[Option<u8>; 8]>>);

impl Axes {
    /// No promise: any output may depend on any element of the input.
    pub fn mixed() -> Self {
        Self(Some(SmallVec::new()))
    }

    /// Each output depends on the matching element of the input, after broadcasting.
    pub fn elementwise() -> Self {
        Self(None)
    }

    /// For each axis of the input in turn, its axis in the output, or `None` if it is mixed.
    pub fn new(targets: impl IntoIterator<Item = Option<usize>>) -> Self {
        Self(Some(targets.into_iter().map(|to| to.and_then(|to| to.try_into().ok())).collect()))
    }

    /// An op that works along `axis` of an input of this `rank`, and leaves the rest in place.
    pub fn along(axis: usize, rank: usize) -> Self {
        Self::new((0..rank).map(|a| (a != axis).then_some(a)))
    }

    /// An op that removes `axis` from an input of this `rank`.
    pub fn without(axis: usize, rank: usize) -> Self {
        Self::new((0..rank).map(|a| (a != axis).then(|| a - usize::from(a > axis))))
    }

    /// The output axis that `axis` goes to, given both shapes. An axis that is stretched by
    /// broadcasting goes nowhere, and one of length 1 has nothing to keep apart.
    pub fn target(&self, axis: usize, input: &[usize], output: &[usize]) -> Option<usize> {
        let to = match &self.0 {
            None => (axis + output.len()).checked_sub(input.len())?,
            Some(targets) => usize::from((*targets.get(axis)?)?),
        };
        let length = *input.get(axis)?;
        (length > 1 && output.get(to) == Some(&length)).then_some(to)
    }
}

/// For each of a site's first eight batch axes, the axis of a node that is aligned with it.
///
/// A reshape may merge several, in their order, into one axis of the node. Those are aligned with nothing,
/// but are followed, since a later reshape may split them again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct AxisMap([u8; 8]);

impl AxisMap {
    const LOST: u8 = u8::MAX;
    const MERGED: u8 = 0x40;
    pub const NONE: Self = Self([Self::LOST; 8]);

    /// A site's alignment with itself.
    #[inline]
    pub fn identity(batch: &[usize]) -> Self {
        if batch.is_empty() {
            return Self::NONE;
        }
        Self(std::array::from_fn(|axis| match batch.get(axis) {
            Some(2..) => axis as u8,
            _ => Self::LOST,
        }))
    }

    /// The pairs that both maps hold.
    pub fn meet(self, other: Self) -> Self {
        Self(std::array::from_fn(|a| if self.0[a] == other.0[a] { self.0[a] } else { Self::LOST }))
    }

    /// The pairs of the site's axes in this [`mask`](Self::mask).
    pub fn only(self, mask: u8) -> Self {
        Self(std::array::from_fn(|a| if mask >> a & 1 == 1 { self.0[a] } else { Self::LOST }))
    }

    /// The alignment of an op's output, given where the op sends each axis of its input.
    pub fn then(self, target: impl Fn(usize) -> Option<usize>) -> Self {
        let follow = |own: u8| (own != Self::LOST).then(|| target((own & !Self::MERGED).into()))?;
        Self(self.0.map(|own| follow(own).map_or(Self::LOST, |to| to as u8 | own & Self::MERGED)))
    }

    /// The alignment after a reshape, for a site of this `batch` shape.
    pub fn reshaped(self, batch: &[usize], from: &[usize], to: &[usize]) -> Self {
        let after = |shape: &[usize], axis: usize| {
            shape[axis + 1..].iter().fold(1, |n: usize, &m| n.saturating_mul(m))
        };
        // How many elements of the node lie between two neighbours along each axis of the site.
        let mut strides = [None; 8];
        for axis in 0..from.len() {
            let parts = || (0..8).filter(move |&a| usize::from(self.0[a] & !Self::MERGED) == axis);
            if parts().map(|a| batch[a]).product::<usize>() == from[axis] {
                let mut stride = after(from, axis);
                for a in parts().rev() {
                    (strides[a], stride) = (Some(stride), stride.saturating_mul(batch[a]));
                }
            }
        }
        let mut map = Self::NONE;
        for axis in 0..to.len() {
            let (first, mut parts) = (after(to, axis), SmallVec::<[usize; 8]>::new());
            let (mut stride, end) = (first, first.saturating_mul(to[axis]));
            for a in (0..8).rev() {
                if stride < end && strides[a] == Some(stride) {
                    parts.push(a);
                    stride = stride.saturating_mul(batch[a]);
                }
            }
            let own = axis as u8 | if parts.len() > 1 { Self::MERGED } else { 0 };
            parts.into_iter().filter(|_| stride == end).for_each(|a| map.0[a] = own);
        }
        map
    }

    /// The pairs (site axis, node axis).
    pub fn pairs(self) -> impl Iterator<Item = (usize, usize)> + Clone {
        (0..8).filter(move |&a| self.0[a] < Self::MERGED).map(move |a| (a, self.0[a].into()))
    }

    /// The site's aligned axes, a bit each.
    pub fn mask(self) -> u8 {
        self.pairs().fold(0, |mask, (axis, _)| mask | 1 << axis)
    }
}
