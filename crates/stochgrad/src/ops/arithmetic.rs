//! Arithmetic, and the operators that record it.

use std::ops;

use super::pointwise;
use crate::tape::{Inverse, Linearity, Pole, Range, Trend, Undo, Var};

const PRODUCT: Trend = Trend::Strict(|input, x, y| y / x[1 - input]);
const EACH_OTHER: &[Option<usize>] = &[Some(1), Some(0)];

pointwise! {
    fn plus(a: Smooth, b: Smooth) as Add named "add" {
        const LINEARITY: Linearity = Linearity::Sum(&[1.0, 1.0]);
        const TREND: Trend = Trend::Strict(|input, x, y| y - x[1 - input]);
        const PASSES: usize = 2;
    }
    value = a + b;
    adjoints(_, g) = [g, g];
}

pointwise! {
    fn minus(a: Smooth, b: Smooth) as Sub named "subtract" {
        const LINEARITY: Linearity = Linearity::Sum(&[1.0, -1.0]);
        const TREND: Trend = Trend::Strict(|input, x, y| if input == 0 { y + x[1] } else { x[0] - y });
        const PASSES: usize = 1;
    }
    value = a - b;
    adjoints(_, g) = [g, -g];
}

pointwise! {
    fn negate(x: Smooth) as Neg {
        const LINEARITY: Linearity = Linearity::Sum(&[-1.0]);
        const TREND: Trend = Trend::Strict(|_, _, y| -y);
    }
    value = -x;
    adjoints(_, g) = [-g];
}

pointwise! {
    fn multiply(a: Smooth, b: Smooth) as Mul {
        const LINEARITY: Linearity = Linearity::Product;
        const TREND: Trend = PRODUCT;
        const FACTORS: &[Option<usize>] = EACH_OTHER;
    }
    value = a * b;
    slopes(_) = [b, a];
}

pointwise! {
    fn divide(a: Smooth, b: Smooth) as Div {
        const LINEARITY: Linearity = Linearity::Quotient;
        const TREND: Trend = Trend::Strict(|input, x, y| if input == 0 { y * x[1] } else { x[0] / y });
        const FACTORS: &[Option<usize>] = &[None, Some(0)];
        const POLE: Option<Pole> = Some(Pole::Divisor);
    }
    value = a / b;
    slopes(y) = [b.recip(), -y / b];
}

pointwise! {
    /// `shift + scale * x`, as one node.
    pub(crate) fn affine(x: Smooth, shift: Smooth, scale: Smooth) as MulAdd {
        const UNDO: Undo = |inverse, x| (inverse == Inverse::Standardize).then_some(x);
        const TREND: Trend =
            Trend::Strict(|input, x, y| if input == 1 { y - x[2] * x[0] } else { (y - x[1]) / x[2 - input] });
        const FACTORS: &[Option<usize>] = &[Some(2), None, Some(0)];
    }
    value = shift + scale * x;
    adjoints(_, g) = [g.times(scale), g, g.times(x)];
}

pointwise! {
    /// The product in which 0 wins: 0 times anything is 0, and so is infinity times 0. It is the
    /// product of the chain rule, `adjoint.times(slope)`, and of `p ln p`, `p.times(p.ln())`.
    pub fn times(a: Smooth, b: Smooth) as Times {
        const LINEARITY: Linearity = Linearity::Each;
        const TREND: Trend = PRODUCT;
        const FACTORS: &[Option<usize>] = EACH_OTHER;
    }
    value = if (a.0 == F::ZERO) | ((b.0 == F::ZERO) & !a.0.is_nan()) { Num(F::ZERO) } else { a * b };
    adjoints(_, g) = [g.times(b), Silenced::of([g, a])];
}

pointwise! {
    /// The product in which 0 on either side beats even NaN: in a derivative of the chain rule, both
    /// factors are adjoints.
    fn silenced(a: Smooth, b: Smooth) as Silenced named "times"
    value = if (a.0 == F::ZERO) | (b.0 == F::ZERO) { Num(F::ZERO) } else { a * b };
    adjoints(_, g) = [Silenced::of([g, b]), Silenced::of([g, a])];
}

pointwise! {
    /// `x - stop_gradient(x)`: worth 0, even where `x` is infinite, and with the slope of `x`.
    pub(crate) fn centered(x: Smooth) as Centered { const PASSES: usize = 1; }
    value = Num(F::ZERO);
    adjoints(_, g) = [g];
}

pointwise! {
    /// `x²`.
    pub fn square(x: Smooth) as Square {
        const RANGE: Range = Range::POSITIVE;
        const TREND: Trend = Trend::Even(|_, _, y| y.sqrt());
    }
    value = x * x;
    slopes(_) = [x * 2.0];
}

pointwise! {
    /// `√x`. Its slope at 0 is infinite.
    pub fn sqrt(x: Smooth) as Sqrt {
        const RANGE: Range = Range::POSITIVE;
        const TREND: Trend = Trend::Strict(|_, _, y| y.ge(0.0).select(y.square(), f64::NAN));
        const POLE: Option<Pole> = Some(Pole::Base(Some(0.5)));
    }
    value = Num(x.0.sqrt());
    slopes(y) = [y.lift(0.5) / y];
}

pointwise! {
    /// `xᵖ`, with `0⁰ = 1`.
    pub fn pow(x: Smooth, p: Smooth) as Pow {
        const TREND: Trend = Trend::Power(|_, x, y| y.abs().pow(1.0 / x[1]));
        const FACTORS: &[Option<usize>] = &[Some(1)];
        const POLE: Option<Pole> = Some(Pole::Base(None));
        const NANOS: f32 = 20.0;
    }
    value = x.map(|x| x.powf(p.get()));
    slopes(y) = [p.times(x.pow(p - 1.0)), y.times(x.ln())];
}

impl<T> ops::Neg for Var<'_, T> {
    type Output = Self;
    #[inline]
    #[track_caller]
    fn neg(self) -> Self {
        self.negate()
    }
}

macro_rules! operators {
    ($($Op:ident::$method:ident, $Assign:ident::$assign:ident;)*) => {$(
        impl<T> ops::$Op for Var<'_, T> {
            type Output = Self;
            #[inline]
            #[track_caller]
            fn $method(self, other: Self) -> Self {
                self.pointwise::<$Op, 2>([self.into(), other.into()])
            }
        }

        impl<T> ops::$Op<f64> for Var<'_, T> {
            type Output = Self;
            #[inline]
            #[track_caller]
            fn $method(self, other: f64) -> Self {
                self.pointwise::<$Op, 2>([self.into(), other.into()])
            }
        }

        impl<'t, T> ops::$Op<Var<'t, T>> for f64 {
            type Output = Var<'t, T>;
            #[inline]
            #[track_caller]
            fn $method(self, other: Var<'t, T>) -> Var<'t, T> {
                other.pointwise::<$Op, 2>([self.into(), other.into()])
            }
        }

        impl<'t, T, Other: Into<crate::tape::Operand<'t, T>>> ops::$Assign<Other> for Var<'t, T> {
            #[inline]
            #[track_caller]
            fn $assign(&mut self, other: Other) {
                *self = self.pointwise::<$Op, 2>([(*self).into(), other.into()]);
            }
        }
    )*};
}

operators! {
    Add::add, AddAssign::add_assign;
    Sub::sub, SubAssign::sub_assign;
    Mul::mul, MulAssign::mul_assign;
    Div::div, DivAssign::div_assign;
}
