//! What an op can declare about itself, so that no pass needs to know it by name.

use smallvec::SmallVec;
use stochgrad_tensor::kernel::conv::Terms;

use super::Var;
use crate::graph::Interval;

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
    pub(crate) fan: Option<Fan>,
    pub(crate) matrix: Option<MatrixRole>,
}

impl Facts {
    /// No promise. A plan runs such an op as written, lane by lane, even if nothing uses it.
    pub fn new() -> Self {
        let (settings, part, weighting, fan) = (None, None, None, None);
        Self {
            settings,
            can_fail: true,
            takes_lanes: false,
            keeps_sum: false,
            part,
            weighting,
            fan,
            matrix: None,
        }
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
    /// Strictly between the two numbers, though a value may round to one of them.
    Inside(f64, f64),
}

impl Range {
    pub(crate) const POSITIVE: Self = Self::Between(0.0, f64::INFINITY);
    pub(crate) const UNIT: Self = Self::Between(0.0, 1.0);
}

/// What holds for every element of a node, in every replicate and at any parameters and inputs.
#[derive(Clone, Copy)]
pub(crate) struct Known {
    pub interval: Interval,
    /// It is a copy of a discrete draw, or of a relaxed stand-in for one.
    pub is_whole: bool,
    /// Where the elements `[.., i, i]` lie, if it holds square matrices. Otherwise all its `interval`.
    pub diagonal: Interval,
    /// Whether its matrices are square and 0 below the diagonal, and whether they are so above it.
    pub is_blank: [bool; 2],
    /// It is made of constants alone, so its present value is its only one.
    pub is_constant: bool,
    /// The user has declared that no draw makes its matrices singular.
    pub is_invertible: bool,
}

/// The value of this input, beside the others, at which an op takes a given value. It is NaN or
/// infinite if there is none.
pub(crate) type Invert = for<'t> fn(usize, &[Var<'t>], Var<'t>) -> Var<'t>;

/// How an elementwise op moves with each input while the others are held. Its range follows from this,
/// and so does the place where a margin beyond it is 0.
#[derive(Clone, Copy)]
pub(crate) enum Trend {
    Unknown,
    /// It rises, or it falls, unless a factor is 0.
    Strict(Invert),
    /// As `Strict` in the size of its input. The inverse gives that size.
    Even(Invert),
    /// As `Even` in its base, though it is odd for some exponents.
    Power(Invert),
    /// It is the largest or the least of its inputs, or of its only input and 0.
    Extreme,
    /// Its first input chooses one of the others.
    Choice,
}

/// Where an op is infinite, or its slope is.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pole {
    /// Where its second input is 0.
    Divisor,
    /// Where its first input is 0, for a power of this exponent, or else of its second input.
    Base(Option<f64>),
}

/// Numbers that are 0 where a jump flips, from its inputs. Each has the jump's shape, or broadcasts to it.
pub(crate) type Margins = for<'t> fn(&[Var<'t>]) -> SmallVec<[Var<'t>; 2]>;

/// What an op does with the elements that it mixes, by its [`Axes`](crate::graph::Axes).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fan {
    Sum,
    /// It sums them up to its own place along the axis, from the front.
    Running(usize),
    /// It sums their products with those of its other input.
    Product,
    /// It sums only some of those products, as a convolution does.
    Window(Terms),
    /// It sums some of the elements along this axis, or none.
    Bins(usize),
    Largest,
    /// It gives the place of the largest along this axis.
    Winner(usize),
    /// It lays them out anew, in the same order.
    Reshape,
    /// It puts its inputs end to end along this axis.
    Join(usize),
}

/// What an op does with matrices, as far as ranges and poles need to know.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MatrixRole {
    /// It copies the diagonal of its input.
    Diagonal,
    /// Its diagonal is copied from this input alone. The flags say whether it puts 0 below that, and above.
    DiagonalFrom(usize, [bool; 2]),
    /// It swaps the rows and the columns of its input.
    Transpose,
    /// It multiplies its two inputs, which the flags transpose.
    Product([bool; 2]),
    /// It is the Cholesky factor of its input.
    Factor,
    /// It has a pole where its first input has a 0 on the diagonal.
    TriangularInverse,
    /// It has a pole where its first input is singular.
    Inverse,
}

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
