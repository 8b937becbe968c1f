//! What an op can declare about itself, so that no pass needs to know it by name.

use smallvec::SmallVec;

use super::Var;

/// What a plan may assume of an op. See [`Op::facts`](super::Op::facts).
///
/// Each is a promise: a false one gives wrong numbers, which a plan's eager tape will contradict.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Facts {
    pub(crate) settings: Option<SmallVec<[usize; 4]>>,
    pub(crate) can_fail: bool,
    pub(crate) takes_lanes: bool,
    /// The sum of its elements is that of its only input's, so credit can look through it.
    pub(crate) keeps_sum: bool,
    /// It copies this part of its first input, so its adjoint can be added into that input's.
    pub(crate) part: Option<Part>,
    /// It is an importance-weighted bound along this axis.
    pub(crate) weighting: Option<(usize, Weighting)>,
}

impl Facts {
    /// No promise. A plan runs such an op as written, lane by lane, even if nothing uses it.
    pub fn new() -> Self {
        let (settings, part, weighting) = (None, None, None);
        Self { settings, can_fail: true, takes_lanes: false, keeps_sum: false, part, weighting }
    }

    /// Two ops of this type with equal `settings` are the same function, so a plan computes only one.
    #[must_use]
    pub fn settings(self, settings: impl IntoIterator<Item = usize>) -> Self {
        Self { settings: Some(settings.into_iter().collect()), ..self }
    }

    /// Whether it fails, and the shape of its value, follow from the shapes of its inputs alone. So a
    /// plan can drop it, and fuse what lies on either side.
    #[must_use]
    pub fn never_fails(self) -> Self {
        Self { can_fail: false, ..self }
    }

    /// If every input gets one more axis at the end, it treats each slice along that axis as it would
    /// alone. That holds if it counts its axes from the front and stores no shape. A plan then runs it
    /// once for hundreds of replicates.
    #[must_use]
    pub fn takes_lanes(self) -> Self {
        Self { takes_lanes: true, ..self }
    }

    /// All three, for an op that works along an axis and is told apart by that and its other `settings`.
    pub(crate) fn along(settings: impl IntoIterator<Item = usize>) -> Self {
        Self::new().settings(settings).never_fails().takes_lanes()
    }
}

impl Default for Facts {
    fn default() -> Self {
        Self::new()
    }
}

/// Where the value of an op is sure to lie.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Range {
    /// Anywhere.
    Any,
    /// From the first number to the second.
    Between(f64, f64),
    /// Each element is a copy of an element of an input that is no jump.
    Copies,
    /// Probabilities that sum to 1 along this axis.
    Simplex(usize),
}

impl Range {
    pub(crate) const POSITIVE: Self = Self::Between(0.0, f64::INFINITY);
    pub(crate) const UNIT: Self = Self::Between(0.0, 1.0);
}

/// The lowest and the highest of some numbers.
pub(crate) type Interval = [f64; 2];

/// Where the value of an op of two inputs lies, given where they do.
pub(crate) type Combine = fn(Interval, Interval) -> Option<Interval>;

/// An inverse of the value of an op, from its first input.
pub(crate) type Undo = for<'t> fn(Inverse, Var<'t>) -> Option<Var<'t>>;

/// How an elementwise op is linear.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Linearity {
    None,
    /// It adds its inputs, with these signs.
    Sum(&'static [f64]),
    Product,
    Quotient,
    /// In any one input, though it is no plain product.
    Each,
}

/// A function that undoes some op. That op can give the result from its own input, without rounding.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Inverse {
    Ln,
    LnComplement,
    Logit,
    Atanh,
    /// Of a shift and a scale, which are the op's other inputs.
    Standardize,
}

/// Some of the elements of a tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    Slice {
        axis: usize,
        start: usize,
        end: usize,
    },
    /// One element of each line along the axis, at the index that a second input gives.
    Pick {
        axis: usize,
    },
}

/// How the gradient of an importance-weighted bound is estimated. All three are unbiased.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Weighting {
    /// Each site's own estimator, to any order (Burda, Grosse and Salakhutdinov 2016).
    #[default]
    Plain,
    /// For pathwise sites: the score in the weights is reparameterized a second time, so the signal
    /// of the proposal's gradient grows with the number of draws (Tucker et al. 2019). First order.
    Dreg,
    /// For score sites: each draw's baseline is the bound with its log-weight replaced by the mean
    /// of the others (Mnih and Rezende 2016). First order, and at least two draws.
    Vimco,
}
