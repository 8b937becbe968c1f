//! Handles to nodes, and the arguments that ops accept.

use std::fmt;
use std::marker::PhantomData;

use smallvec::SmallVec;
use stochgrad_tensor::kernel::Shape;
use stochgrad_tensor::{ErrorKind, Float, IntoTensor, Result, Tensor};

use super::{Core, Kind, Op, Rule, Shared, Table};
use crate::graph::{Check, Domain, Flags, NodeId, Pass, Value, with_tensor};

/// A tensor on a [`Tape`](crate::Tape): a cheap `Copy` handle.
///
/// Ops return a `Var`, never a `Result`, so formulas read as formulas. The first error sticks to the
/// tape with its file and line, and every later read or gradient returns it.
///
/// `T` is the width in which numbers come out. Inside an op, a distribution or an estimator it is
/// always `f64`, whatever the tape stores, so that one rule serves both widths.
pub struct Var<'t, T = f64> {
    pub(crate) core: &'t Core,
    pub(crate) id: NodeId,
    width: PhantomData<T>,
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
    #[track_caller]
    pub fn item(self) -> Result<T> {
        self.plain().read()?;
        let value = &self.core.recording()[self.id].value;
        match value.as_number() {
            Some(x) => Ok(T::from_f64(x)),
            None => value.tensor().item(),
        }
    }

    /// Hands the tensor to Rust code, which may act on it. This is a *read*, like [`Self::item`].
    #[track_caller]
    pub fn value(self) -> Result<Tensor<T>> {
        self.plain().read()?;
        Ok(self.stored().tensor())
    }

    /// The tensor, on the promise that it is only printed or logged. The engine takes no notice, so
    /// a model that acts on a peeked value gets a wrong gradient.
    pub fn peek(self) -> Result<Tensor<T>> {
        self.core.status()?;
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
        self.pass(if self.core.scope().internal { Pass::Hold } else { Pass::Stop })
    }

    /// The same value, which credit takes as one term. Otherwise a cost is split through its sums, and
    /// a score is multiplied only by the pieces that its draw can change: so `f(y, b) - f(y, 0)` loses
    /// the baseline that was written into it. This changes only the variance.
    #[track_caller]
    pub fn keep_whole(self) -> Self {
        self.pass(Pass::Identity)
    }

    /// A constant on the same tape, for code that has a `Var` but not its tape.
    #[track_caller]
    pub fn constant(self, value: impl IntoTensor<T>) -> Self {
        self.core.leaf(Kind::Constant, Value::of(value.into_tensor()), self.core.line()).typed()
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
        self.core.check(Check { node: self.id, owner, name, domain, line: self.core.line() });
        self
    }
}

impl<'t, T> Var<'t, T> {
    #[inline]
    pub(crate) fn new(core: &'t Core, id: NodeId) -> Self {
        Self { core, id, width: PhantomData }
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
        Shape::from_slice(self.core.recording()[self.id].value.shape())
    }

    #[inline]
    pub(crate) fn rank(self) -> usize {
        self.core.recording()[self.id].value.shape().len()
    }

    pub(crate) fn stored(self) -> Value {
        self.core.recording()[self.id].value.clone()
    }

    #[inline]
    pub(crate) fn flags(self) -> Flags {
        self.core.recording()[self.id].flags
    }

    #[track_caller]
    pub(crate) fn pass(self, pass: Pass) -> Self {
        self.core.pass(Kind::Pass(pass), &[self.id], self.core.line()).typed()
    }

    #[inline(always)]
    #[track_caller]
    pub(crate) fn pointwise<const N: usize>(
        self,
        table: &'static Table,
        inputs: [Operand<'t, T>; N],
    ) -> Self {
        let mut ids = [NodeId::POISON; N];
        for (id, input) in ids.iter_mut().zip(inputs) {
            *id = self.core.own(input).id;
        }
        self.core.pointwise(table, ids, self.core.line()).typed()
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
        let scope = super::Scope { line: Some(line), ..self.core.scope() };
        self.core.within(scope, || body(self.plain(), axis.rem_euclid(rank) as usize)).typed()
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

    pub(crate) fn as_var(self) -> Option<Var<'t>> {
        match self.0 {
            Either::Number(_) => None,
            Either::Var(var) => Some(var),
        }
    }

    /// The number, if it is one or is a scalar constant.
    pub(crate) fn as_literal(self) -> Option<f64> {
        match self.0 {
            Either::Number(x) => Some(x),
            Either::Var(var) => var.core.recording()[var.id].as_literal(),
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
