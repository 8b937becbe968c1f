//! "A number or a `Var`": what a built-in derivative is written over, so that it is written once.

use std::ops::{Add, Div, Mul, Neg, Sub};

use stochgrad_tensor::Float;

use super::Pointwise;
use super::arithmetic::{Pow, Square, Times};
use super::compare::{Eq, Ge, Gt, Select, Sign};
use super::elementary::{Cos, Exp, Ln, Sigmoid, Sin, Tanh};
use crate::tape::Var;

macro_rules! calls {
    ($($method:ident($($input:ident),*) => $Op:ident,)*) => {$(
        #[inline(always)]
        fn $method(self $(, $input: Self)*) -> Self {
            $Op::of([self $(, $input)*])
        }
    )*};
}

/// Any other op is called as `Softplus::of([x])`.
pub(crate) trait Real:
    Copy
    + Neg<Output = Self>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Add<f64, Output = Self>
    + Sub<f64, Output = Self>
    + Mul<f64, Output = Self>
    + Div<f64, Output = Self>
{
    /// A constant of the same kind.
    fn lift(self, x: f64) -> Self;

    fn call<O: Pointwise<N>, const N: usize>(x: [Self; N]) -> Self;

    #[inline(always)]
    fn recip(self) -> Self {
        self.lift(1.0) / self
    }

    calls! {
        times(slope) => Times,
        square() => Square,
        pow(p) => Pow,
        exp() => Exp,
        ln() => Ln,
        sin() => Sin,
        cos() => Cos,
        tanh() => Tanh,
        sigmoid() => Sigmoid,
        sign() => Sign,
        above(other) => Gt,
        at_least(other) => Ge,
        equals(other) => Eq,
        select(a, b) => Select,
    }
}

impl Real for Var<'_> {
    fn lift(self, x: f64) -> Self {
        self.core.number(x)
    }

    fn call<O: Pointwise<N>, const N: usize>(x: [Self; N]) -> Self {
        x[0].pointwise::<O, N>(x.map(Into::into))
    }
}

/// A number of either precision that mixes with `f64` literals.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) struct Num<F>(pub F);

impl<F: Float> Num<F> {
    #[inline(always)]
    pub fn new(x: f64) -> Self {
        Self(F::from_f64(x))
    }

    /// 1 or 0.
    #[inline(always)]
    pub fn truth(condition: bool) -> Self {
        Self(if condition { F::ONE } else { F::ZERO })
    }

    #[inline(always)]
    pub fn get(self) -> f64 {
        self.0.to_f64()
    }

    /// A function that exists only in `f64`.
    #[inline(always)]
    pub fn map(self, f: impl FnOnce(f64) -> f64) -> Self {
        Self::new(f(self.get()))
    }
}

impl<F: Float> Real for Num<F> {
    #[inline(always)]
    fn lift(self, x: f64) -> Self {
        Self::new(x)
    }

    #[inline(always)]
    fn call<O: Pointwise<N>, const N: usize>(x: [Self; N]) -> Self {
        O::value(x)
    }
}

impl<F: Float> Neg for Num<F> {
    type Output = Self;
    #[inline(always)]
    fn neg(self) -> Self {
        Self(-self.0)
    }
}

macro_rules! operators {
    ($($Trait:ident::$method:ident),*) => {$(
        impl<F: Float> $Trait for Num<F> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0.$method(other.0))
            }
        }

        impl<F: Float> $Trait<f64> for Num<F> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: f64) -> Self {
                self.$method(Self::new(other))
            }
        }
    )*};
}
operators!(Add::add, Sub::sub, Mul::mul, Div::div);
