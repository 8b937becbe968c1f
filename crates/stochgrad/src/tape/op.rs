//! The trait for adding an op.

use std::any::Any;

use smallvec::SmallVec;
use stochgrad_tensor::{Error, ErrorKind, Float, Result, Tensor};

use super::{Facts, Inverse, Linearity, PointwiseOp, Range, Var};
use crate::graph::{Axes, Precision, Shared, Smoothness, Value};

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
        Err(Error::new(ErrorKind::Unsupported, message))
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

    /// The logarithm of its value, from its inputs, if that keeps digits which the value rounds away.
    /// [`Var::ln`] then uses it.
    fn log_value<'t>(&self, inputs: &[Var<'t>]) -> Option<Var<'t>> {
        let _ = inputs;
        None
    }

    /// What lets a plan merge it, drop it, and run it for many replicates at once.
    fn facts(&self) -> Facts {
        Facts::new()
    }
}

/// Declares [`AnyOp`], which hands on the methods of [`Op`] that are not generic.
macro_rules! any_op {
    ($(fn $name:ident$(<$t:lifetime>)?($($argument:ident: $type:ty),*) -> $out:ty;)*) => {
        /// [`Op`] without its generic method, so that a node can point to it.
        pub(crate) trait AnyOp: Any + Send + Sync {
            fn value(&self, inputs: &[Value], precision: Precision) -> Result<Value>;
            $(fn $name$(<$t>)?(&self, $($argument: $type),*) -> $out;)*
        }

        impl<O: Op> AnyOp for O {
            fn value(&self, inputs: &[Value], precision: Precision) -> Result<Value> {
                match precision {
                    Precision::Single => with_tensors::<f32>(inputs, &|x| Op::value(self, x)),
                    Precision::Double => with_tensors::<f64>(inputs, &|x| Op::value(self, x)),
                }
            }

            $(fn $name$(<$t>)?(&self, $($argument: $type),*) -> $out {
                Op::$name(self, $($argument),*)
            })*
        }
    };
}

any_op! {
    fn name() -> &str;
    fn derivative<'t>(input: usize, x: &[Var<'t>], y: Var<'t>, g: Var<'t>) -> Result<Var<'t>>;
    fn smoothness(input: usize) -> Smoothness;
    fn axes(input: usize, shapes: &[&[usize]]) -> Axes;
    fn is_linear(varying: &[bool]) -> bool;
    fn range() -> Range;
    fn log_value<'t>(x: &[Var<'t>]) -> Option<Var<'t>>;
    fn facts() -> Facts;
}

type Function<'a, T> = &'a dyn Fn(&[&Tensor<T>]) -> Result<Tensor<T>>;

/// Runs `function` on the `inputs`, as tensors of one precision.
pub(crate) fn with_tensors<T: Float>(inputs: &[Value], function: Function<'_, T>) -> Result<Value> {
    let tensors: SmallVec<[Tensor<T>; 5]> = inputs.iter().map(Value::tensor).collect();
    function(&tensors.iter().collect::<SmallVec<[_; 5]>>()).map(Value::of)
}

/// The rule of a node's op, of either kind. All that a pass knows of an op, it learns here.
#[derive(Clone)]
pub(crate) enum Rule {
    Pointwise(&'static PointwiseOp),
    General(Shared<dyn AnyOp>),
}

impl Rule {
    pub fn name(&self) -> &str {
        match self {
            Self::Pointwise(op) => op.name,
            Self::General(op) => op.name(),
        }
    }

    pub fn value(&self, inputs: &[Value], precision: Precision) -> Result<Value> {
        let value = match self {
            Self::Pointwise(op) => op.value(inputs, precision),
            Self::General(op) => op.value(inputs, precision),
        };
        value.map_err(|error| error.context(self.name()))
    }

    pub fn derivative<'t>(
        &self,
        input: usize,
        x: &[Var<'t>],
        y: Var<'t>,
        g: Var<'t>,
    ) -> Result<Var<'t>> {
        match self {
            Self::Pointwise(op) => Ok((op.vjp_on_tape)(input, x, y, g)),
            Self::General(op) => {
                op.derivative(input, x, y, g).map_err(|error| error.context(op.name()))
            }
        }
    }

    pub fn axes(&self, input: usize, shapes: &[&[usize]]) -> Axes {
        match self {
            Self::Pointwise(_) => Axes::elementwise(),
            Self::General(op) => op.axes(input, shapes),
        }
    }

    pub fn is_linear(&self, varying: &[bool]) -> bool {
        let is_single = varying.iter().filter(|&&varies| varies).count() == 1;
        match self {
            Self::General(op) => op.is_linear(varying),
            Self::Pointwise(op) => match op.linearity {
                Linearity::None => false,
                Linearity::Sum(_) => true,
                Linearity::Product | Linearity::Each => is_single,
                Linearity::Quotient => is_single && varying[0],
            },
        }
    }

    pub fn range(&self) -> Range {
        match self {
            Self::Pointwise(op) => op.range,
            Self::General(op) => op.range(),
        }
    }

    /// This `inverse` of its value, straight from its inputs `x`, if it knows how.
    pub fn undo<'t>(&self, inverse: Inverse, x: &[Var<'t>]) -> Option<Var<'t>> {
        match self {
            Self::Pointwise(op) => (op.undo)(inverse, x[0]),
            Self::General(op) => (inverse == Inverse::Ln).then(|| op.log_value(x))?,
        }
    }

    pub fn facts(&self) -> Facts {
        match self {
            Self::Pointwise(_) => Facts::along([]),
            Self::General(op) => op.facts(),
        }
    }
}
