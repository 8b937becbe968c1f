//! The trait for adding an op.

use std::any::Any;
use std::ops::Deref;
use std::sync::Arc;

use smallvec::SmallVec;
use stochgrad_tensor::{Float, Result, Tensor};

use super::{Linearity, Table, Var};
use crate::graph::{Axes, Smoothness, Value};

/// An op: its value, and for each input its derivative, its smoothness and the axes it keeps apart.
///
/// Record one with [`Var::apply`]. What is not declared gets the safe answer: its smoothness is
/// [unknown](Smoothness::Unknown), and it mixes all elements. So an op with a value alone is a black
/// box, which can still be a cost.
///
/// ```
/// use stochgrad::extend::*;
///
/// struct Cube;
///
/// impl Op for Cube {
///     fn name(&self) -> &str {
///         "cube"
///     }
///     fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
///         Ok(x[0].map(|x| x * x * x))
///     }
///     fn derivative<'t>(&self, _: usize, x: &[Var<'t>], _: Var<'t>, adjoint: Var<'t>) -> Result<Var<'t>> {
///         Ok(adjoint.times(3.0 * x[0].square()))
///     }
///     fn smoothness(&self, _: usize) -> Smoothness {
///         Smoothness::Smooth
///     }
///     fn axes(&self, _: usize, _: &[&[usize]]) -> Axes {
///         Axes::elementwise()
///     }
/// }
///
/// let t = Tape::new(0);
/// t.cost(t.param("x", 2.0).apply(Cube, &[]));
/// assert_eq!(t.backward()?["x"].item()?, 12.0);
/// # Ok::<(), Error>(())
/// ```
pub trait Op: Send + Sync + 'static {
    /// Its name in errors and diagrams.
    fn name(&self) -> &str;

    /// Its value, which must depend on `inputs` and `self` alone: the engine may run it again.
    fn value<T: Float>(&self, inputs: &[&Tensor<T>]) -> Result<Tensor<T>>;

    /// The adjoint of `inputs[input]`, given the `adjoint` of the `output`, written in tape ops so
    /// that it is differentiable in turn. It may be left in a shape that the input broadcasts to.
    /// Multiply by [`Var::times`], so that an adjoint of 0 silences an infinite slope.
    ///
    /// It is called only for an input that is declared smooth or a kink.
    fn derivative<'t>(
        &self,
        input: usize,
        inputs: &[Var<'t>],
        output: Var<'t>,
        adjoint: Var<'t>,
    ) -> Result<Var<'t>> {
        let _ = (inputs, output, adjoint);
        let message =
            format!("no derivative for input {input}; expected `Op::derivative`, or a jump");
        Err(stochgrad_tensor::Error::new(stochgrad_tensor::ErrorKind::Unsupported, message))
    }

    /// How the value moves with this input.
    fn smoothness(&self, input: usize) -> Smoothness {
        let _ = input;
        Smoothness::Unknown
    }

    /// Where the axes of this input go, given the shapes of all inputs.
    fn axes(&self, input: usize, shapes: &[&[usize]]) -> Axes {
        let _ = (input, shapes);
        Axes::mixed()
    }

    /// Whether the value is linear in the inputs marked `varying`, with the others held.
    fn is_linear(&self, varying: &[bool]) -> bool {
        let _ = varying;
        false
    }

    /// Where the value is sure to lie. `log_prob` sees no edge in a support that holds it all.
    fn range(&self) -> Range {
        Range::Any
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
}

impl Range {
    pub(crate) const POSITIVE: Self = Self::Between(0.0, f64::INFINITY);
    pub(crate) const UNIT: Self = Self::Between(0.0, 1.0);
}

/// [`Op`] without its generic method, so that a node can point to it.
pub(crate) trait AnyOp: Any + Send + Sync {
    fn name(&self) -> &str;
    fn value(&self, inputs: &[&Value], wide: bool) -> Result<Value>;
    fn derivative<'t>(
        &self,
        input: usize,
        x: &[Var<'t>],
        y: Var<'t>,
        g: Var<'t>,
    ) -> Result<Var<'t>>;
    fn smoothness(&self, input: usize) -> Smoothness;
    fn axes(&self, input: usize, shapes: &[&[usize]]) -> Axes;
    fn is_linear(&self, varying: &[bool]) -> bool;
    fn range(&self) -> Range;
}

impl<O: Op> AnyOp for O {
    fn name(&self) -> &str {
        Op::name(self)
    }

    fn value(&self, inputs: &[&Value], wide: bool) -> Result<Value> {
        fn in_width<T: Float>(op: &impl Op, inputs: &[&Value]) -> Result<Value> {
            let tensors: SmallVec<[Tensor<T>; 4]> =
                inputs.iter().map(|input| input.tensor()).collect();
            let tensors: SmallVec<[&Tensor<T>; 4]> = tensors.iter().collect();
            op.value(&tensors).map(Value::of)
        }
        if wide { in_width::<f64>(self, inputs) } else { in_width::<f32>(self, inputs) }
    }

    fn derivative<'t>(
        &self,
        input: usize,
        x: &[Var<'t>],
        y: Var<'t>,
        g: Var<'t>,
    ) -> Result<Var<'t>> {
        Op::derivative(self, input, x, y, g)
    }

    fn smoothness(&self, input: usize) -> Smoothness {
        Op::smoothness(self, input)
    }

    fn axes(&self, input: usize, shapes: &[&[usize]]) -> Axes {
        Op::axes(self, input, shapes)
    }

    fn is_linear(&self, varying: &[bool]) -> bool {
        Op::is_linear(self, varying)
    }

    fn range(&self) -> Range {
        Op::range(self)
    }
}

/// A rule that many nodes can point to. One that holds no data costs no allocation.
pub(crate) enum Shared<R: ?Sized + 'static> {
    Static(&'static R),
    Owned(Arc<R>),
}

impl<R: ?Sized> Shared<R> {
    pub fn new(rule: Box<R>) -> Self {
        // A box of nothing owns no memory, so leaking it loses none.
        if size_of_val(&*rule) == 0 {
            Self::Static(Box::leak(rule))
        } else {
            Self::Owned(rule.into())
        }
    }
}

impl<R: ?Sized> Clone for Shared<R> {
    fn clone(&self) -> Self {
        match self {
            Self::Static(rule) => Self::Static(rule),
            Self::Owned(rule) => Self::Owned(rule.clone()),
        }
    }
}

impl<R: ?Sized> Deref for Shared<R> {
    type Target = R;
    fn deref(&self) -> &R {
        match self {
            Self::Static(rule) => rule,
            Self::Owned(rule) => rule,
        }
    }
}

/// The rule of a node's op.
#[derive(Clone)]
pub(crate) enum Rule {
    Pointwise(&'static Table),
    General(Shared<dyn AnyOp>),
}

impl Rule {
    pub fn name(&self) -> &str {
        match self {
            Self::Pointwise(table) => table.name,
            Self::General(op) => op.name(),
        }
    }

    pub fn value(&self, inputs: &[&Value], wide: bool) -> Result<Value> {
        let value = match self {
            Self::Pointwise(table) => table.value(inputs, wide),
            Self::General(op) => op.value(inputs, wide),
        };
        value.map_err(|error| self.blame(&error))
    }

    pub fn derivative<'t>(
        &self,
        input: usize,
        x: &[Var<'t>],
        y: Var<'t>,
        g: Var<'t>,
    ) -> Result<Var<'t>> {
        match self {
            Self::Pointwise(table) => Ok((table.record)(input, x, y, g)),
            Self::General(op) => op.derivative(input, x, y, g).map_err(|error| self.blame(&error)),
        }
    }

    fn blame(&self, error: &stochgrad_tensor::Error) -> stochgrad_tensor::Error {
        let (name, message) = (self.name(), error.message());
        let message = message.strip_prefix(&format!("{name}: ")).unwrap_or(message);
        stochgrad_tensor::Error::new(error.kind(), format!("{name}: {message}"))
    }

    #[inline]
    pub fn smoothness(&self, input: usize) -> Smoothness {
        match self {
            Self::Pointwise(table) => table.smoothness[input],
            Self::General(op) => op.smoothness(input),
        }
    }

    pub fn axes(&self, input: usize, shapes: &[&[usize]]) -> Axes {
        match self {
            Self::Pointwise(_) => Axes::elementwise(),
            Self::General(op) => op.axes(input, shapes),
        }
    }

    pub fn is_linear(&self, varying: &[bool]) -> bool {
        let count = varying.iter().filter(|&&varies| varies).count();
        match self {
            Self::General(op) => op.is_linear(varying),
            Self::Pointwise(table) => match table.linearity {
                Linearity::None => false,
                Linearity::Joint => true,
                Linearity::Each => count == 1,
                Linearity::First => count == 1 && varying[0],
            },
        }
    }

    pub fn range(&self) -> Range {
        match self {
            Self::Pointwise(table) => table.range,
            Self::General(op) => op.range(),
        }
    }

    pub fn is(&self, table: &'static Table) -> bool {
        matches!(self, Self::Pointwise(own) if std::ptr::eq(*own, table))
    }

    pub fn downcast<O: Op>(&self) -> Option<&O> {
        match self {
            Self::Pointwise(_) => None,
            Self::General(op) => (&**op as &dyn Any).downcast_ref(),
        }
    }
}
