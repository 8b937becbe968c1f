//! The values that a parameter may take.

use stochgrad_tensor::{Error, ErrorKind, Float, Result, kernel};

use super::{Line, NodeId, Value, with_tensor};

/// A set of allowed values. A value outside it is an error that gives its index.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Domain {
    /// Any finite number.
    Real,
    /// Any number but NaN: an infinite logit is a sure outcome, and an infinite bound is no bound.
    Extended,
    /// Finite and above 0.
    Positive,
    /// Finite and at least 0.
    NonNegative,
    /// Above 0, infinity included.
    PositiveOrInfinite,
    /// From the first number to the second, both included.
    Between(f64, f64),
    /// A whole number from 0 to this one.
    Count(f64),
    /// Logits along the last axis: finite or `-inf`, and not all `-inf`.
    Logits,
    /// Probabilities along the last axis, which sum to 1.
    Simplex,
    /// One 1 among zeros, along the last axis.
    OneHot,
    /// A lower-triangular matrix with a positive diagonal, in the last two axes.
    Cholesky,
}

impl Domain {
    /// How many trailing axes make up one value.
    pub const fn event_rank(self) -> usize {
        match self {
            Self::Logits | Self::Simplex | Self::OneHot => 1,
            Self::Cholesky => 2,
            _ => 0,
        }
    }

    /// The closed range of single elements, and whether they are whole.
    #[inline]
    pub(crate) fn range(self) -> (f64, f64, bool) {
        const TINY: f64 = f64::from_bits(1);
        match self {
            Self::Real | Self::Cholesky => (f64::MIN, f64::MAX, false),
            Self::Extended => (f64::NEG_INFINITY, f64::INFINITY, false),
            Self::Positive => (TINY, f64::MAX, false),
            Self::NonNegative => (0.0, f64::MAX, false),
            Self::PositiveOrInfinite => (TINY, f64::INFINITY, false),
            Self::Between(low, high) => (low, high, false),
            Self::Count(most) => (0.0, most.min(f64::MAX), true),
            Self::Logits => (f64::NEG_INFINITY, f64::MAX, false),
            Self::Simplex => (0.0, 1.0, false),
            Self::OneHot => (0.0, 1.0, true),
        }
    }

    /// Whether a single element is allowed.
    #[inline(always)]
    pub(crate) fn holds(self, x: f64) -> bool {
        let (low, high, whole) = self.range();
        // Past 2⁵³ every number is whole. `floor` would be a library call, made for every domain.
        let is_whole = || x >= 2f64.powi(53) || x == x as i64 as f64;
        low <= x && x <= high && (!whole || is_whole())
    }

    fn expected(self) -> String {
        match self {
            Self::Real => "a finite number".into(),
            Self::Extended => "a number".into(),
            Self::Positive => "positive and finite".into(),
            Self::NonNegative => "at least 0 and finite".into(),
            Self::PositiveOrInfinite => "positive".into(),
            Self::Between(low, high) => format!("from {low:?} to {high:?}"),
            Self::Count(1.0) => "0 or 1".into(),
            Self::Count(f64::INFINITY) => "a whole number, at least 0".into(),
            Self::Count(most) => format!("a whole number from 0 to {most}"),
            Self::Logits => "finite or -inf, with at least one finite along the last axis".into(),
            Self::Simplex => "probabilities that sum to 1 along the last axis".into(),
            Self::OneHot => "a single 1 among zeros along the last axis".into(),
            Self::Cholesky => "a finite lower-triangular matrix with a positive diagonal".into(),
        }
    }

    /// Whether each single element is allowed.
    pub(crate) fn all_hold<T: Float>(self, x: &[T]) -> bool {
        let (mut low, mut high, whole) = self.range();
        if size_of::<T>() == 4 {
            // The ends are rounded inwards, so that elements are compared in their own width.
            let (bottom, top) = (low as f32, high as f32);
            low = (if f64::from(bottom) < low { bottom.next_up() } else { bottom }).into();
            high = (if f64::from(top) > high { top.next_down() } else { top }).into();
        }
        let (low, high) = (T::from_f64(low), T::from_f64(high));
        kernel::vectorized(
            #[inline(always)]
            move || {
                let faults =
                    x.iter().fold(0, |all, &x| all | u32::from(!((low <= x) & (x <= high))));
                faults == 0
                    && (!whole || x.iter().fold(0, |all, &x| all | u32::from(x != x.floor())) == 0)
            },
        )
    }

    /// The index of the first element at fault.
    fn first_violation<T: Float>(self, x: &[T], width: usize) -> Option<usize> {
        if !self.all_hold(x) {
            return x.iter().position(|x| !self.holds(x.to_f64()));
        }
        let row_at_fault = |at_fault: &dyn Fn(&[T]) -> bool| {
            x.chunks(width.max(1)).position(at_fault).map(|row| row * width)
        };
        match self {
            Self::Logits => row_at_fault(&|row| !row.iter().any(|x| x.is_finite())),
            Self::Simplex | Self::OneHot => row_at_fault(&|row| {
                (row.iter().map(|x| x.to_f64()).sum::<f64>() - 1.0).abs() > 1e-4
            }),
            Self::Cholesky => {
                let mut rows = x.chunks(width.max(1)).zip((0..width).cycle()).enumerate();
                rows.find_map(|(index, (row, i))| {
                    let is_at_fault =
                        |&j: &usize| if j == i { row[j] <= T::ZERO } else { row[j] != T::ZERO };
                    (i..width).find(is_at_fault).map(|j| index * width + j)
                })
            }
            _ => None,
        }
    }
}

/// The name, domain and event rank of one parameter of a distribution.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Parameter {
    name: &'static str,
    domain: Domain,
    event_rank: usize,
    /// The slope of a draw in it can be huge on rare draws and 0 on the rest, so `Auto` takes the score.
    pub(crate) is_erratic: bool,
}

impl Parameter {
    /// A parameter with the event rank of its domain.
    pub const fn new(name: &'static str, domain: Domain) -> Self {
        Self { name, domain, event_rank: domain.event_rank(), is_erratic: false }
    }

    /// The same parameter as a vector: its last axis belongs to one draw, not to the batch.
    #[must_use]
    pub const fn vector(self) -> Self {
        Self { event_rank: 1, ..self }
    }

    /// The same parameter, with so many more of its trailing axes belonging to one draw.
    pub(crate) const fn widened(self, axes: usize) -> Self {
        Self { event_rank: self.event_rank + axes, ..self }
    }

    pub(crate) const fn erratic(self) -> Self {
        Self { is_erratic: true, ..self }
    }

    #[inline(always)]
    pub(crate) fn allows(&self, x: f64) -> bool {
        self.domain.holds(x)
    }

    /// Its name in error messages.
    pub const fn name(&self) -> &'static str {
        self.name
    }

    /// The values that it may take.
    pub const fn domain(&self) -> Domain {
        self.domain
    }

    /// How many of its trailing axes belong to one draw.
    pub const fn event_rank(&self) -> usize {
        self.event_rank
    }
}

/// A domain that a node must lie in, kept so that a re-run raises the same error.
#[derive(Clone, Copy)]
pub(crate) struct DomainCheck {
    pub node: NodeId,
    pub owner: &'static str,
    pub name: &'static str,
    pub domain: Domain,
    pub line: Line,
}

impl DomainCheck {
    /// That `node` is allowed as this `parameter` of a distribution.
    pub fn of(node: NodeId, owner: &'static str, parameter: &Parameter, line: Line) -> Self {
        Self { node, owner, name: parameter.name, domain: parameter.domain, line }
    }

    #[inline(always)]
    pub fn run(&self, value: &Value) -> Result<()> {
        match value.as_number() {
            Some(x) if self.domain.holds(x) => Ok(()),
            _ => self.run_on_tensor(value),
        }
    }

    fn run_on_tensor(self, value: &Value) -> Result<()> {
        let width = value.shape().last().copied().unwrap_or(1);
        match with_tensor!(value, |x| self.domain.first_violation(x.as_slice(), width)) {
            None => Ok(()),
            Some(index) => {
                let (element, expected) =
                    (element_name(self.name, value, index), self.domain.expected());
                let message = format!("{}: {element}; expected {expected}", self.owner);
                Err(Error::new(ErrorKind::Domain, message).on_line(self.line))
            }
        }
    }
}

/// One element as an error shows it: `scale[3, 1] = -0.2`.
pub(crate) fn element_name(name: &str, value: &Value, index: usize) -> String {
    let number = with_tensor!(value, |x| format!("{:?}", x.as_slice()[index]));
    let number = number.strip_suffix(".0").unwrap_or(&number);
    match value.shape() {
        [] => format!("{name} = {number}"),
        shape => format!("{name}{:?} = {number}", kernel::unravel(index, shape).as_slice()),
    }
}
