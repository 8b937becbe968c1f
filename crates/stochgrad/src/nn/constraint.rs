//! Sets that a parameter stays in, each as a smooth map from the whole real line.

use std::fmt;
use std::marker::PhantomData;

use stochgrad_tensor::{Error, ErrorKind, Float, IntoTensor, Result};

use crate::graph::{Domain, Flags, Kind, Value, element_name};
use crate::tape::{Core, Operand, Tape, Var};

/// A set of values, with a smooth one-to-one map onto it from *free* values, which may be any real
/// numbers. Bounds are numbers or `Var`s, and broadcast to the value. Vectors lie along the last axis.
///
/// ```
/// use stochgrad::prelude::*;
///
/// fn scale(t: &Tape) -> Var<'_> {
///     t.param_in("scale", 1.0, Constraint::positive())
/// }
///
/// let (mut t, mut adam) = (Tape::new(0), Optimizer::adam(0.05));
/// for _ in 0..500 {
///     adam.step(&mut t, |t| Ok(t.cost(-Normal::new(0.0, scale(t)).log_prob(t.constant([-0.1, 0.1])))))?;
/// }
/// assert!((scale(&t).peek()?.item()? - 0.1).abs() < 1e-3);
/// # Ok::<(), Error>(())
/// ```
pub struct Constraint<'t, T = f64>(Set<'t>, PhantomData<T>);

#[derive(Clone, Copy, Debug)]
enum Set<'t> {
    Real,
    Above(Operand<'t>),
    Below(Operand<'t>),
    Between(Operand<'t>, Operand<'t>),
    /// Each element is one of the four above, as its own bounds are finite or not.
    Mixed(Operand<'t>, Operand<'t>),
    Simplex,
    Ordered,
    PositiveOrdered,
}

impl<'t, T> Constraint<'t, T> {
    fn of(set: Set<'t>) -> Self {
        Self(set, PhantomData)
    }

    /// Any real numbers: `u`.
    pub fn real() -> Self {
        Self::of(Set::Real)
    }

    /// Numbers above 0: `exp(u)`.
    pub fn positive() -> Self {
        Self::above(0.0)
    }

    /// Numbers above `low`: `low + exp(u)`.
    pub fn above(low: impl Into<Operand<'t, T>>) -> Self {
        Self::interval(low, f64::INFINITY)
    }

    /// Numbers below `high`: `high - exp(u)`.
    pub fn below(high: impl Into<Operand<'t, T>>) -> Self {
        Self::interval(f64::NEG_INFINITY, high)
    }

    /// Numbers between two bounds: `low + (high - low) sigmoid(u)`. An infinite constant is no
    /// bound, for all elements or for some.
    pub fn interval(low: impl Into<Operand<'t, T>>, high: impl Into<Operand<'t, T>>) -> Self {
        let (low, high) = (low.into().typed(), high.into().typed());
        Self::of(match (is(low, f64::NEG_INFINITY), is(high, f64::INFINITY)) {
            (true, true) => Set::Real,
            _ if has_infinite_elements(low) || has_infinite_elements(high) => Set::Mixed(low, high),
            (false, true) => Set::Above(low),
            (true, false) => Set::Below(high),
            (false, false) => Set::Between(low, high),
        })
    }

    /// Vectors of `k` probabilities, from `k - 1` free values: `softmax([u, 0])`.
    pub fn simplex() -> Self {
        Self::of(Set::Simplex)
    }

    /// Vectors that rise: `cumsum([u₀, exp(u₁), exp(u₂), ..])`.
    pub fn ordered() -> Self {
        Self::of(Set::Ordered)
    }

    /// Vectors that rise from above 0: `cumsum(exp(u))`.
    pub fn positive_ordered() -> Self {
        Self::of(Set::PositiveOrdered)
    }

    /// The lower and the upper bound of an interval, where all its elements have one.
    pub fn bounds(&self) -> [Option<Operand<'t, T>>; 2] {
        let bounds = match self.0 {
            Set::Above(low) => [Some(low), None],
            Set::Below(high) => [None, Some(high)],
            Set::Between(low, high) => [Some(low), Some(high)],
            _ => [None, None],
        };
        bounds.map(|bound| bound.map(Operand::typed))
    }

    /// The shape of the free values behind a value of this shape.
    #[track_caller]
    pub fn free_shape(&self, shape: &[usize]) -> Result<Vec<usize>> {
        self.0.free_shape(shape)
    }

    /// The value that `free` maps to.
    #[track_caller]
    pub fn constrain(&self, free: Var<'t, T>) -> Var<'t, T> {
        self.0.with(free.plain(), Set::constrain).typed()
    }

    /// The free value that maps to `value`. It is infinite on the edge of the set, and NaN outside.
    #[track_caller]
    pub fn free(&self, value: Var<'t, T>) -> Var<'t, T> {
        self.0.with(value.plain(), Set::free).typed()
    }

    /// `ln |det ∂value/∂free|`, as one number: what a log-density of the value gains as one of `free`.
    #[track_caller]
    pub fn log_jacobian(&self, free: Var<'t, T>) -> Var<'t, T> {
        self.0.with(free.plain(), |set, u| set.log_slopes(u).sum()).typed()
    }
}

impl<T: Float> Tape<T> {
    /// A parameter that starts at `value` and stays inside `constraint`.
    ///
    /// What the tape keeps, and what gets a gradient, is its free value, named `name.free`. To see the
    /// value that has been learned, declare it again and [`peek`](Var::peek).
    #[track_caller]
    pub fn param_in<'t>(
        &'t self,
        name: &str,
        value: impl IntoTensor<T>,
        constraint: Constraint<'t, T>,
    ) -> Var<'t, T> {
        param_in(&self.core, name, Value::of(value.into_tensor()), constraint.0).typed()
    }
}

#[track_caller]
fn param_in<'t>(core: &'t Core, name: &str, value: Value, set: Set<'t>) -> Var<'t> {
    let line = core.line();
    let refuse = |kind, problem: String| Error::new(kind, problem).on_line(line);
    if set.bounds().any(|bound| core.own(bound.into()).flags().has(Flags::RANDOM)) {
        return core.fail(refuse(
            ErrorKind::Usage,
            format!(
                "parameter `{name}` has a bound that depends on a draw; expected a fixed one. Map a \
                 plain parameter by `Constraint::constrain` instead"
            ),
        ));
    }
    let initial = || {
        core.scratch(|| {
            let start = core.leaf(Kind::Constant, value.clone(), line);
            let free = set.with(start, Set::free);
            core.status()?;
            let outside = free.stored().numbers().position(|u| !u.is_finite());
            let Some(index) = outside else { return Ok(free.stored()) };
            let start = match set {
                Set::Simplex => format!("`{name}` has a 0"),
                _ => element_name(name, &value, index),
            };
            let problem = format!("the first value of {start}; expected {}", set.expected());
            Err(refuse(ErrorKind::Domain, problem))
        })
    };
    core.on_line(line, || match set.free_shape(value.shape()) {
        Ok(shape) => {
            set.with(core.param(&format!("{name}.free"), &shape, &initial), Set::constrain)
        }
        Err(error) => core.fail(error.context(format_args!("parameter `{name}`")).on_line(line)),
    })
}

fn is(bound: Operand<'_>, number: f64) -> bool {
    bound.as_literal() == Some(number)
}

fn is_fixed(bound: Var<'_>) -> bool {
    !bound.flags().has(Flags::RANDOM | Flags::LIVE)
}

fn has_infinite_elements(bound: Operand<'_>) -> bool {
    let tensor = bound.as_var().filter(|&x| bound.as_literal().is_none() && is_fixed(x));
    tensor.is_some_and(|x| x.stored().numbers().any(f64::is_infinite))
}

/// For each element of `x`, the `formula` of the set that its own bounds make.
fn by_element<'t>(
    x: Var<'t>,
    bounds: [Operand<'t>; 2],
    formula: impl Fn(Set<'t>, Var<'t>) -> Var<'t>,
) -> Var<'t> {
    let [low, high] = bounds.map(|bound| x.core.own(bound));
    let is_not = |bound: Var<'t>, end: f64| {
        if is_fixed(bound) { 1.0 - bound.equals(end) } else { x.core.number(1.0) }
    };
    let (has_low, has_high) = (is_not(low, f64::NEG_INFINITY), is_not(high, f64::INFINITY));
    let (low, high) = (has_low.select(low, 0.0), has_high.select(high, 0.0));
    let has_both = has_low * has_high;
    let between = Set::Between(low.into(), has_both.select(high, low + 1.0).into());
    let [between, above, below, real] =
        [between, Set::Above(low.into()), Set::Below(high.into()), Set::Real]
            .map(|set| formula(set, x));
    has_both.select(between, has_low.select(above, has_high.select(below, real)))
}

/// The first element of each vector, and the rest.
fn split(x: Var<'_>) -> (Var<'_>, Var<'_>) {
    (x.slice(-1, ..1), x.slice(-1, 1..))
}

/// All but the last element of each vector, and that one.
fn split_last(x: Var<'_>) -> (Var<'_>, Var<'_>) {
    let last = x.dims().last().map_or(0, |length| length.saturating_sub(1));
    (x.slice(-1, ..last), x.slice(-1, last..))
}

impl<'t> Set<'t> {
    fn bounds(self) -> impl Iterator<Item = Var<'t>> {
        let bounds = match self {
            Self::Above(bound) | Self::Below(bound) => [Some(bound), None],
            Self::Between(low, high) | Self::Mixed(low, high) => [Some(low), Some(high)],
            _ => [None, None],
        };
        bounds.into_iter().flatten().filter_map(Operand::as_var)
    }

    fn expected(self) -> &'static str {
        match self {
            Self::Real => "a finite number",
            Self::Above(_) => "a finite number above its bound",
            Self::Below(_) => "a finite number below its bound",
            Self::Between(..) | Self::Mixed(..) => "a number strictly between its bounds",
            Self::Simplex => "probabilities above 0",
            Self::Ordered => "finite numbers that rise strictly along the last axis",
            Self::PositiveOrdered => "finite numbers that rise strictly from above 0",
        }
    }

    #[track_caller]
    fn free_shape(self, shape: &[usize]) -> Result<Vec<usize>> {
        match (self, shape) {
            (Self::Simplex | Self::Ordered | Self::PositiveOrdered, [] | [.., 0]) => {
                let message = format!("a value of shape {shape:?}; expected a vector, not empty");
                Err(Error::new(ErrorKind::Shape, message))
            }
            (Self::Simplex, [batch @ .., classes]) => Ok([batch, &[classes - 1]].concat()),
            _ => Ok(shape.to_vec()),
        }
    }

    /// Runs `formula` on the caller's line. A bound may not add axes, or the map would not be one to one.
    #[track_caller]
    fn with(self, x: Var<'t>, formula: impl FnOnce(Self, Var<'t>) -> Var<'t>) -> Var<'t> {
        x.core.on_line(x.core.line(), || {
            let shape = x.dims();
            for bound in self.bounds().map(Var::dims) {
                let mut axes = bound.iter().rev().zip(shape.iter().rev());
                if bound.len() > shape.len() || axes.any(|(&own, &x)| own != 1 && own != x) {
                    let message = format!(
                        "Constraint: a bound of shape {bound:?}; expected one that broadcasts to {shape:?}"
                    );
                    return x.core.refuse(ErrorKind::Shape, message);
                }
            }
            formula(self, x)
        })
    }

    fn constrain(self, u: Var<'t>) -> Var<'t> {
        let finite = |bound| u.core.own(bound).require("Constraint", "bound", Domain::Real);
        match self {
            Self::Real => u,
            Self::Above(low) if is(low, 0.0) => u.exp(),
            Self::Above(low) => finite(low) + u.exp(),
            Self::Below(high) => finite(high) - u.exp(),
            Self::Between(low, high) if is(low, 0.0) && is(high, 1.0) => u.sigmoid(),
            Self::Between(low, high) => u.sigmoid().affine(low, width(u, low, high)),
            Self::Mixed(low, high) => by_element(u, [low, high], Self::constrain),
            Self::Simplex => {
                let mut one_class = u.dims();
                one_class.last_mut().into_iter().for_each(|length| *length = 1);
                u.concat(-1, &[u.core.number(0.0).broadcast(&one_class)]).softmax(-1)
            }
            Self::Ordered => {
                let (first, gaps) = split(u);
                first.concat(-1, &[gaps.exp()]).cumsum(-1)
            }
            Self::PositiveOrdered => u.exp().cumsum(-1),
        }
    }

    fn free(self, x: Var<'t>) -> Var<'t> {
        let log_gaps = || (split(x).1 - split_last(x).0).ln();
        match self {
            Self::Real => x,
            Self::Above(low) => (x - x.core.own(low)).ln(),
            Self::Below(high) => (x.core.own(high) - x).ln(),
            Self::Between(low, high) => ((x - x.core.own(low)) / width(x, low, high)).logit(),
            Self::Mixed(low, high) => by_element(x, [low, high], Self::free),
            Self::Simplex => {
                let (others, last) =
                    split_last(x.require("Constraint", "value", Domain::Simplex).ln());
                others - last
            }
            Self::Ordered => split(x).0.concat(-1, &[log_gaps()]),
            Self::PositiveOrdered => split(x).0.ln().concat(-1, &[log_gaps()]),
        }
    }

    /// Terms whose sum is the log of the Jacobian's determinant.
    fn log_slopes(self, u: Var<'t>) -> Var<'t> {
        match self {
            Self::Real => u.core.number(0.0),
            Self::Above(_) | Self::Below(_) | Self::PositiveOrdered => u,
            Self::Between(low, high) => {
                u.log_sigmoid() + (-u).log_sigmoid() + width(u, low, high).ln()
            }
            Self::Mixed(low, high) => by_element(u, [low, high], Self::log_slopes),
            Self::Simplex => self.constrain(u).ln(),
            Self::Ordered => split(u).1,
        }
    }
}

fn width<'t>(x: Var<'t>, low: Operand<'t>, high: Operand<'t>) -> Var<'t> {
    let (is_from_zero, high) = (is(low, 0.0), x.core.own(high));
    let width = if is_from_zero { high } else { high - x.core.own(low) };
    width.require("Constraint", "high - low", Domain::Positive)
}

impl<T> Clone for Constraint<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Constraint<'_, T> {}

impl<T> fmt::Debug for Constraint<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
