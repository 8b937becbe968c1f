//! Handles to nodes, and the arguments that ops accept.

use std::fmt;
use std::marker::PhantomData;

use smallvec::SmallVec;
use stochgrad_tensor::kernel::Shape;
use stochgrad_tensor::{Error, ErrorKind, Float, IntoTensor, Result, Tensor};

use super::{Author, Core, Op, Rule};
use crate::graph::{
    Alias, Domain, DomainCheck, Flags, Key, Kind, NodeId, Precision, Rng, Shared, Value,
    with_tensor,
};

/// A tensor on a [`Tape`](crate::Tape): a cheap `Copy` handle.
///
/// Ops return a `Var`, never a `Result`, so formulas read as formulas. The first error sticks to the
/// tape with its file and line, and every later read or gradient returns it.
///
/// `T` is the type in which numbers come out. Inside an op, a distribution or an estimator it is
/// always `f64`, whatever the tape stores, so that one rule serves both precisions.
pub struct Var<'t, T = f64> {
    pub(crate) core: &'t Core,
    pub(crate) id: NodeId,
    element: PhantomData<T>,
}

impl<T> Clone for Var<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Var<'_, T> {}

impl<'t, T: Float> Var<'t, T> {
    /// Hands the single number inside to Rust code, which may act on it. This is a *read*: every
    /// later draw and cost depends on all that the number depended on. To print, use [`Self::peek`].
    #[inline]
    #[track_caller]
    pub fn item(self) -> Result<T> {
        match self.core.read(self.id)? {
            Some(number) => Ok(T::from_f64(number)),
            None => self.stored().tensor().item(),
        }
    }

    /// Hands the tensor to Rust code, which may act on it. This is a *read*, like [`Self::item`].
    #[track_caller]
    pub fn value(self) -> Result<Tensor<T>> {
        self.core.read(self.id).map(|_| self.stored().tensor())
    }

    /// The tensor, on the promise that it is only printed or logged. The engine takes no notice, so
    /// a model that acts on a peeked value gets a wrong gradient.
    pub fn peek(self) -> Result<Tensor<T>> {
        self.core.status()?;
        self.core.recording().expect_masked(self.stored().numbers())?;
        Ok(self.stored().tensor())
    }

    /// The shape. Asking for it is no read.
    pub fn shape(self) -> Result<Vec<usize>> {
        self.core.status()?;
        Ok(self.dims().to_vec())
    }

    /// The same value, through which no derivative flows. A parameter whose gradient this cuts is
    /// labelled so, with the line.
    #[track_caller]
    pub fn stop_gradient(self) -> Self {
        self.alias(if self.core.scope().author == Author::Engine {
            Alias::Hold
        } else {
            Alias::Stop
        })
    }

    /// The same value, which credit takes as one term. Otherwise a cost is split through its sums, and
    /// a score is multiplied only by the pieces that its draw can change: so `f(y, b) - f(y, 0)` loses
    /// the baseline that was written into it. This changes only the variance.
    #[track_caller]
    pub fn keep_whole(self) -> Self {
        self.alias(Alias::Identity)
    }

    /// A constant on the same tape, for code that has a `Var` but not its tape.
    #[track_caller]
    pub fn constant(self, value: impl IntoTensor<T>) -> Self {
        self.core.leaf(Kind::Constant, Value::of(value.into_tensor()), self.core.line()).typed()
    }

    /// A parameter on the same tape, as a layer declares one. Unless the tape's `params` hold a value for
    /// it, each element starts at `initial` of its own stream, keyed by the seed, the name and its index.
    #[track_caller]
    pub fn param(self, name: &str, shape: &[usize], initial: impl Fn(&mut Rng) -> f64) -> Self {
        let value = || {
            let key = Key::of_seed(self.core.seed).join(Key::of_name(name));
            Tensor::from_fn(shape, |index| initial(&mut key.stream(index, false))).map(Value::of)
        };
        self.core.param(name, shape, &value).typed()
    }

    /// Makes `error` the tape's, unless it has one, and gives a `Var` to go on with.
    pub fn fail(self, error: Error) -> Self {
        self.core.fail(error).typed()
    }

    /// Records an op of your own, with `self` as its first input and `others` as the rest.
    #[track_caller]
    pub fn apply(self, op: impl Op, others: &[Self]) -> Self {
        let others = others.iter().map(|&other| self.core.own(other.into()).id);
        let mut inputs: SmallVec<[NodeId; 4]> = SmallVec::from_slice(&[self.id]);
        inputs.extend(others);
        self.core.op(Rule::General(Shared::new(Box::new(op))), &inputs, self.core.line()).typed()
    }

    /// The same `Var`, after a check that it lies in `domain`. Otherwise the tape fails with
    /// `owner: name[index] = value; expected ...`. This is no read.
    #[track_caller]
    pub fn require(self, owner: &'static str, name: &'static str, domain: Domain) -> Self {
        self.core.check(DomainCheck { node: self.id, owner, name, domain, line: self.core.line() });
        self
    }
}

impl<'t, T> Var<'t, T> {
    #[inline]
    pub(crate) fn new(core: &'t Core, id: NodeId) -> Self {
        Self { core, id, element: PhantomData }
    }

    #[inline]
    pub(crate) fn typed<U>(self) -> Var<'t, U> {
        Var::new(self.core, self.id)
    }

    #[inline]
    pub(crate) fn plain(self) -> Var<'t> {
        self.typed()
    }

    /// The shape, which is `[]` on a failed tape.
    pub(crate) fn dims(self) -> Shape {
        Shape::from_slice(self.core.recording().shape(self.id))
    }

    #[inline]
    pub(crate) fn rank(self) -> usize {
        self.core.recording().shape(self.id).len()
    }

    pub(crate) fn stored(self) -> Value {
        self.core.recording().value(self.id)
    }

    #[inline]
    pub(crate) fn flags(self) -> Flags {
        self.core.recording().flags(self.id)
    }

    pub(crate) fn precision(self) -> Precision {
        self.flags().precision()
    }

    pub(crate) fn inputs(self) -> SmallVec<[Var<'t>; 4]> {
        let mut inputs = SmallVec::new();
        self.core.recording().inputs(self.id).iter().for_each(|&id| inputs.push(self.core.var(id)));
        inputs
    }

    #[track_caller]
    pub(crate) fn alias(self, alias: Alias) -> Self {
        self.core.alias(Kind::Alias(alias), &[self.id], self.core.line()).typed()
    }

    /// Runs `body` on the place of `axis`, or fails the tape if there is no such axis.
    #[track_caller]
    pub(crate) fn with_axis(
        self,
        op: &str,
        axis: i64,
        body: impl FnOnce(Var<'t>, usize) -> Var<'t>,
    ) -> Self {
        let (dims, line) = (self.dims(), self.core.line());
        let rank = dims.len() as i64;
        if !(-rank..rank).contains(&axis) {
            let message =
                format!("{op}: no axis {axis} in shape {:?}; expected one of its {rank}", &*dims);
            return self.core.refuse(ErrorKind::Shape, message).typed();
        }
        self.core.on_line(line, || body(self.plain(), axis.rem_euclid(rank) as usize)).typed()
    }
}

/// Prints the value, with no more effect than [`Var::peek`].
impl<T: Float> fmt::Display for Var<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.peek() {
            Ok(tensor) => tensor.fmt(f),
            Err(error) => write!(f, "<{error}>"),
        }
    }
}

impl<T> fmt::Debug for Var<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        with_tensor!(self.stored(), |tensor| write!(f, "Var({tensor})"))
    }
}

/// A [`Var`] or an `f64`: what operators, `cost` and the parameters of distributions accept.
pub struct Operand<'t, T = f64>(Either<'t>, PhantomData<T>);

#[derive(Clone, Copy, Debug)]
enum Either<'t> {
    Number(f64),
    Var(Var<'t>),
}

impl<'t, T> Operand<'t, T> {
    #[inline]
    pub(crate) fn typed<U>(self) -> Operand<'t, U> {
        Operand(self.0, PhantomData)
    }

    #[inline]
    pub(crate) fn as_var(self) -> Option<Var<'t>> {
        match self.0 {
            Either::Number(_) => None,
            Either::Var(var) => Some(var),
        }
    }

    /// The number, if it is one or is a scalar constant.
    #[inline]
    pub(crate) fn as_literal(self) -> Option<f64> {
        match self.0 {
            Either::Number(x) => Some(x),
            Either::Var(var) => var.core.recording().literal(var.id),
        }
    }
}

impl<T> Clone for Operand<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Operand<'_, T> {}

impl<T> fmt::Debug for Operand<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<T> From<f64> for Operand<'_, T> {
    #[inline]
    fn from(x: f64) -> Self {
        Self(Either::Number(x), PhantomData)
    }
}

impl<'t, T> From<Var<'t, T>> for Operand<'t, T> {
    #[inline]
    fn from(var: Var<'t, T>) -> Self {
        Self(Either::Var(var.plain()), PhantomData)
    }
}

impl Core {
    /// An operand as a node of this tape.
    #[inline]
    #[track_caller]
    pub fn own<T>(&self, operand: Operand<'_, T>) -> Var<'_> {
        match operand.0 {
            Either::Var(var) if std::ptr::eq(var.core, self) => self.var(var.id),
            Either::Var(var) => self.foreign(var.core),
            Either::Number(x) => self.number(x),
        }
    }

    #[cold]
    #[track_caller]
    fn foreign(&self, other: &Self) -> Var<'_> {
        let message = "a `Var` of another tape; expected all operands to be on one tape";
        other.refuse(ErrorKind::Usage, message);
        self.refuse(ErrorKind::Usage, message)
    }
}

/// The place of an axis: 0 is the first, and -1 the last. Any of `usize`, `isize`, `i32` and `i64`.
pub trait Axis: sealed::Signed {}

mod sealed {
    pub trait Signed {
        fn signed(self) -> i64;
    }
}

macro_rules! axis {
    ($($integer:ty),*) => {$(
        impl Axis for $integer {}
        impl sealed::Signed for $integer {
            fn signed(self) -> i64 {
                i64::try_from(self).unwrap_or(i64::MAX)
            }
        }
    )*};
}
axis!(usize, isize, i32, i64);
