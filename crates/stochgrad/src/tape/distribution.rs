//! The trait for adding a distribution.

use std::any::Any;
use std::cell::Cell;
use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;
use stochgrad_tensor::Result;
use stochgrad_tensor::kernel::Shape;

use super::{Core, Operand, Var};
use crate::graph::{Generator, Key, NodeId, Parameter, Random, Rng, Shared};

/// A family of distributions: a rule, which [`Dist::new`](crate::Dist::new) joins to its parameters,
/// or [`Dist::shared`](crate::Dist::shared) if it owns data.
///
/// Each method gets the parameters `p` in the order of [`Self::parameters`], already checked against
/// their domains. Their batch axes broadcast together, and the draws along them are independent.
///
/// A sampler and a `log_prob` are enough for the score function. Add [`Self::cdf`], and the draw gets
/// implicit pathwise gradients. Return [`Draw::path`], and it gets them to any order.
pub trait Distribution: Any + Send + Sync {
    /// Its name in errors and reports.
    fn name(&self) -> &'static str;

    /// Its parameters.
    fn parameters(&self) -> &[Parameter];

    /// Where its draws lie. A bound that moves with a parameter must be given as that `Var`.
    fn support<'t>(&self, p: &[Var<'t>]) -> Support<'t>;

    /// One draw for each element of `noise`, on the scale before [`Self::link`].
    fn draw<'t>(&self, p: &[Var<'t>], noise: &Noise<'t>) -> Draw<'t>;

    /// The log of the density or mass at an `x` inside the support, with the event axes summed.
    fn log_prob<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Var<'t>;

    /// `P(X ≤ x)`, in ops that are differentiable in the parameters.
    fn cdf<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Var<'t>> {
        let _ = (p, x);
        None
    }

    /// `ln(P(X ≤ x) / P(X > x))` at an `x` inside the support, from which [`Dist::cdf`](crate::Dist::cdf)
    /// and its like follow. Give it to keep the far tails, where [`Self::cdf`] rounds to 0 or 1. Unlike
    /// that, it gives a draw no path.
    fn logit_cdf<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Var<'t>> {
        Some(self.cdf(p, x)?.logit())
    }

    /// The inverse of [`Self::logit_cdf`], on the scale before [`Self::link`]. Without it the engine
    /// searches, and takes a density to be above 0 all over its support.
    fn quantile<'t>(&self, p: &[Var<'t>], logit: Var<'t>) -> Option<Var<'t>> {
        let _ = (p, logit);
        None
    }

    /// The path that runs through the draw `x` (on the scale before the link, and held still) as
    /// the parameters move and the noise does not. It serves a draw that has no path of its own, and
    /// a draw that is fixed by [`Controls`](crate::Controls). Without it the engine tries the CDF.
    fn path_through<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Draw<'t>> {
        let _ = (p, x);
        None
    }

    /// The function that takes [`Self::draw`] into the support. The tape keeps the value from before
    /// it, so `ln`, `logit` and `atanh` of a draw stay right where the draw itself rounds to an edge.
    fn link(&self) -> Option<Link> {
        None
    }

    /// How many trailing axes make up one draw: 0 for a number, and 1 for a vector, which is as long as
    /// the last axis of the vector parameters unless [`Self::shape`] says otherwise.
    fn event_rank(&self) -> usize {
        0
    }

    /// The batch axes of a draw and then its event axes, if the parameters' own do not tell them. It is
    /// asked before the parameters are checked, and may go by their shapes and by plain numbers alone.
    fn shape(&self, p: &[Var<'_>]) -> Option<Result<Vec<usize>>> {
        let _ = p;
        None
    }

    /// Checks what ties the parameters together, by [`Var::require`].
    fn validate(&self, p: &[Var<'_>]) {
        let _ = p;
    }

    /// Whether its formulas run in `f64` on an `f32` tape too, as they must if large terms cancel.
    fn needs_f64(&self) -> bool {
        true
    }

    /// The mean, if it has a closed form.
    fn mean<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        let _ = p;
        None
    }

    /// A value at which the density or mass is greatest, if it has a closed form.
    fn mode<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        let _ = p;
        None
    }

    /// The variance of each element, if it has a closed form.
    fn variance<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        let _ = p;
        None
    }

    /// The entropy in nats, if it has a closed form.
    fn entropy<'t>(&self, p: &[Var<'t>]) -> Option<Var<'t>> {
        let _ = p;
        None
    }

    /// `KL(self(q) ‖ other(p))`, if it has a closed form.
    fn kl<'t>(&self, q: &[Var<'t>], other: &dyn Distribution, p: &[Var<'t>]) -> Option<Var<'t>> {
        let _ = (q, other, p);
        None
    }

    /// For a family that sums a latent class out, the probability of each class given `x`, along a
    /// last axis.
    fn posterior<'t>(&self, p: &[Var<'t>], x: Var<'t>) -> Option<Var<'t>> {
        let _ = (p, x);
        None
    }
}

impl dyn Distribution {
    /// This rule as a `D`, if it is one.
    pub fn downcast<D: Distribution>(&self) -> Option<&D> {
        (self as &dyn Any).downcast_ref()
    }
}

/// A draw, with what is known of how it moves with the parameters.
#[derive(Clone, Copy, Debug)]
pub struct Draw<'t> {
    pub(crate) var: Var<'t>,
    pub(crate) order: PathOrder,
}

/// To which order the derivatives of a path are those of its draw.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PathOrder {
    None,
    First,
    Any,
}

impl PathOrder {
    #[inline]
    pub fn serves(self, order: usize) -> bool {
        self == Self::Any || (self == Self::First && order <= 1)
    }
}

impl<'t> Draw<'t> {
    /// A value with no path: a discrete draw, or one from a rejection sampler.
    pub fn value(x: Var<'t>) -> Self {
        Self { var: x, order: PathOrder::None }
    }

    /// A smooth function of the parameters and of noise, such as `loc + scale * eps`.
    pub fn path(x: Var<'t>) -> Self {
        Self { var: x, order: PathOrder::Any }
    }
}

/// A fixed, invertible function that squashes a draw into its support.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Link {
    /// Onto the positive numbers.
    Exp,
    /// Onto (0, 1).
    Sigmoid,
    /// Onto (-1, 1).
    Tanh,
    /// Onto the simplex, along the last axis.
    Softmax,
}

/// The noise of one site. Each call gives fresh numbers, in the shape of the draw.
pub struct Noise<'t> {
    core: &'t Core,
    key: Key,
    shape: Shape,
    mirrored: bool,
    calls: Cell<u64>,
}

impl<'t> Noise<'t> {
    pub(crate) fn new(core: &'t Core, key: Key, shape: &[usize], mirrored: bool) -> Self {
        Self { core, key, shape: Shape::from_slice(shape), mirrored, calls: Cell::new(0) }
    }

    /// The shape of the draw: its batch axes, then its event axis, if any.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Independent noise of another shape, which must start with the same batch axes.
    pub fn reshaped(&self, shape: &[usize]) -> Self {
        Self::new(self.core, self.next_key().nested(), shape, self.mirrored)
    }

    /// Standard normal noise.
    pub fn normal(&self) -> Var<'t> {
        self.random(Generator::Normal, &[])
    }

    /// Uniform noise, never 0 and never 1.
    pub fn uniform(&self) -> Var<'t> {
        self.random(Generator::Uniform, &[])
    }

    /// Draws by a sampler in plain Rust, which gets one element of each of `parameters` (at most 8).
    /// No derivative flows through it.
    pub fn each(&self, parameters: &[Var<'t>], sampler: fn(&[f64], &mut Rng) -> f64) -> Var<'t> {
        self.random(Generator::Function(sampler), parameters)
    }

    /// [`each`](Self::each), by a sampler that owns data, such as a table. Its draw must depend on its
    /// arguments and that data alone: the engine may run it again, on any thread.
    pub fn each_with(
        &self,
        parameters: &[Var<'t>],
        sampler: impl Fn(&[f64], &mut Rng) -> f64 + Send + Sync + 'static,
    ) -> Var<'t> {
        self.random(Generator::Closure(Arc::new(sampler)), parameters)
    }

    fn random(&self, generator: Generator, parameters: &[Var<'t>]) -> Var<'t> {
        let mut inputs = SmallVec::<[NodeId; 4]>::new();
        parameters.iter().for_each(|&p| inputs.push(self.core.own(p.into()).id));
        let random = Random { generator, key: self.next_key(), mirrored: self.mirrored };
        self.core.random(random, &self.shape, &inputs)
    }

    fn next_key(&self) -> Key {
        self.key.child(self.calls.replace(self.calls.get() + 1))
    }
}

impl fmt::Debug for Noise<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Noise").field("shape", &self.shape()).finish_non_exhaustive()
    }
}

/// Where the draws of a distribution lie.
#[derive(Clone, Copy, Debug)]
pub struct Support<'t, T = f64> {
    pub(crate) kind: SupportKind,
    pub(crate) low: Operand<'t, T>,
    pub(crate) high: Operand<'t, T>,
}

/// The kind of set that a [`Support`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SupportKind {
    /// The real numbers between two bounds, which may be infinite.
    Interval,
    /// One turn of a circle. The density is periodic, so `log_prob` takes any angle.
    Circle,
    /// Vectors of probabilities.
    Simplex,
    /// 0 and 1, with a `log_prob` that is linear in between.
    Binary,
    /// Vectors with a single 1, with a `log_prob` that is linear in between.
    OneHot,
    /// The whole numbers from 0 to a bound, which may be infinite.
    Counts,
    /// Arrays of whole numbers from 0 to a bound. Not every one need be possible.
    Tuples,
    /// Vectors of whole numbers that sum to the bound.
    Tallies,
    /// Vectors of whole numbers from 0 to a bound, no two of them equal.
    Arrangements,
    /// An interval with a density, and the number 0 in it, which has a mass.
    Inflated,
}

impl SupportKind {
    /// Whether draws have a mass rather than a density.
    pub fn is_discrete(self) -> bool {
        !matches!(self, Self::Interval | Self::Circle | Self::Simplex | Self::Inflated)
    }
}

impl<'t> Support<'t> {
    pub(crate) fn new(
        kind: SupportKind,
        low: impl Into<Operand<'t>>,
        high: impl Into<Operand<'t>>,
    ) -> Self {
        Self { kind, low: low.into(), high: high.into() }
    }

    /// All real numbers.
    pub fn real() -> Self {
        Self::interval(f64::NEG_INFINITY, f64::INFINITY)
    }

    /// The numbers from 0 up.
    pub fn positive() -> Self {
        Self::interval(0.0, f64::INFINITY)
    }

    /// The numbers from `low` to `high`.
    pub fn interval(low: impl Into<Operand<'t>>, high: impl Into<Operand<'t>>) -> Self {
        Self::new(SupportKind::Interval, low, high)
    }

    /// One turn of a circle, drawn as an angle from `low` to `high`.
    pub fn circle(low: impl Into<Operand<'t>>, high: impl Into<Operand<'t>>) -> Self {
        Self::new(SupportKind::Circle, low, high)
    }

    /// Vectors of probabilities.
    pub fn simplex() -> Self {
        Self::new(SupportKind::Simplex, 0.0, 1.0)
    }

    /// 0 and 1.
    pub fn binary() -> Self {
        Self::new(SupportKind::Binary, 0.0, 1.0)
    }

    /// Vectors with a single 1.
    pub fn one_hot() -> Self {
        Self::new(SupportKind::OneHot, 0.0, 1.0)
    }

    /// The whole numbers from 0 to `most`, which may be infinite.
    pub fn counts(most: impl Into<Operand<'t>>) -> Self {
        Self::new(SupportKind::Counts, 0.0, most)
    }

    /// Arrays of whole numbers from 0 to `most`. `log_prob` must be `-inf` at those that are impossible.
    pub fn tuples(most: impl Into<Operand<'t>>) -> Self {
        Self::new(SupportKind::Tuples, 0.0, most)
    }
}

impl<'t, T> Support<'t, T> {
    /// The kind of set.
    pub fn kind(&self) -> SupportKind {
        self.kind
    }

    /// The lowest value of each element, which broadcasts to the shape of a draw. See [`Self::high`].
    pub fn low(&self) -> Operand<'t, T> {
        self.low
    }

    /// The highest value of each element. A bound that the family fixes, or that follows from plain
    /// numbers, is a [number](Operand::number), perhaps an infinite one.
    pub fn high(&self) -> Operand<'t, T> {
        self.high
    }

    /// How many values one element can take, if a draw is a number and a plain number bounds it.
    pub fn count(&self) -> Option<usize> {
        let most = self.high.as_literal().filter(|most| most.is_finite())?;
        matches!(self.kind, SupportKind::Binary | SupportKind::Counts)
            .then(|| (most as usize).saturating_add(1))
    }
}

/// The transforms that the user has put after a family. `None` is an affine map, whose shift and scale
/// follow the family's parameters.
#[derive(Clone, Copy, Default)]
pub(crate) struct Transforms {
    links: [Option<Link>; Self::MOST],
    len: u8,
}

impl Transforms {
    pub const MOST: usize = 4;

    pub fn push(&mut self, transform: Option<Link>) {
        self.links[usize::from(self.len)] = transform;
        self.len += 1;
    }
}

/// A distribution without its parameters.
#[derive(Clone)]
pub(crate) struct Family {
    pub rule: Shared<dyn Distribution>,
    pub transforms: Transforms,
}

impl Family {
    #[inline]
    pub fn transforms(&self) -> &[Option<Link>] {
        &self.transforms.links[..self.transforms.len.into()]
    }

    /// How many trailing axes of a parameter belong to one draw.
    pub fn event_rank_of(&self, parameter: usize) -> usize {
        self.rule.parameters().get(parameter).map_or(self.rule.event_rank(), |own| own.event_rank())
    }

    pub fn name(&self) -> String {
        self.transforms().iter().fold(self.rule.name().into(), |name, transform| match transform {
            None => format!("affine({name})"),
            Some(link) => format!("{}({name})", format!("{link:?}").to_lowercase()),
        })
    }
}
