//! How an elementwise op is declared: once, for numbers, vector kernels and the tape alike.

use std::array::from_fn;

use stochgrad_tensor::{Float, kernel};

use super::{Num, Real};
use crate::graph::Smoothness;
use crate::tape::{Kernels, Linearity, MOST_INPUTS, Range, Table, Var};

/// An elementwise op of `N` inputs. [`pointwise!`] writes the `impl`.
pub(crate) trait Pointwise<const N: usize>: Tabled {
    const NAME: &'static str;
    const SMOOTHNESS: &'static [Smoothness];
    const LINEARITY: Linearity = Linearity::None;
    const RANGE: Range = Range::Any;
    /// How many leading inputs get the adjoint unchanged.
    const PASSES: usize = 0;
    /// Roughly the time an element.
    const NANOS: f32 = 0.2;

    fn value<F: Float>(x: [Num<F>; N]) -> Num<F>;

    /// The adjoint of `x[input]`, given the value `y` and its adjoint `g`.
    fn pull<R: Real>(input: usize, x: [R; N], y: R, g: R) -> R;

    /// The op on numbers or on the tape, for use in another op's derivative.
    #[inline(always)]
    fn of<R: Real>(x: [R; N]) -> R
    where
        Self: Sized,
    {
        R::call::<Self, N>(x)
    }
}

pub(crate) trait Tabled {
    fn table() -> &'static Table;
}

/// Declares an elementwise op, and the method of `Var` that records it.
///
/// The signature gives each input's smoothness. `value` is written over [`Num`]. `slopes` gives the
/// derivative in each input over [`Real`], from the inputs and the value; the chain rule, with its
/// care for zero adjoints, is added here. An op whose adjoints are no plain products gives `adjoints`
/// instead, and a jump gives neither.
macro_rules! pointwise {
    (
        $(#[$doc:meta])*
        $vis:vis fn $method:ident($x:ident: $first:ident $(, $input:ident: $rest:ident)*) as $Op:ident
        $(named $name:literal)? $({ $($constant:item)* })?
        value = $value:expr;
        $(slopes($y:pat) = [$($slope:expr),+ $(,)?];)?
        $(adjoints($out:pat, $g:ident) = [$($adjoint:expr),+ $(,)?];)?
    ) => {
        pub(crate) struct $Op;

        const _: () = {
            use $crate::graph::Smoothness;
            use $crate::ops::{Num, Pointwise, Real, Tabled};
            use $crate::tape::{Table, Var};

            const N: usize = [Smoothness::$first $(, Smoothness::$rest)*].len();

            #[allow(unused_variables, unused_assignments, unused_mut)]
            impl Pointwise<N> for $Op {
                const NAME: &'static str = [$($name,)? stringify!($method)][0];
                const SMOOTHNESS: &'static [Smoothness] = &[Smoothness::$first $(, Smoothness::$rest)*];
                $($($constant)*)?

                #[inline(always)]
                fn value<F: stochgrad_tensor::Float>([$x $(, $input)*]: [Num<F>; N]) -> Num<F> {
                    $value
                }

                #[inline(always)]
                fn pull<R: Real>(input: usize, [$x $(, $input)*]: [R; N], y: R, g: R) -> R {
                    let mut place = 0;
                    $(let $y = y; $(if input == place { return g.times($slope); } place += 1;)+)?
                    $(let ($out, $g) = (y, g); $(if input == place { return $adjoint; } place += 1;)+)?
                    g.lift(0.0)
                }
            }

            impl Tabled for $Op {
                fn table() -> &'static Table {
                    static TABLE: Table = $crate::ops::table_of::<$Op, N>();
                    &TABLE
                }
            }

            impl<'t, T> Var<'t, T> {
                $(#[$doc])*
                #[inline]
                #[track_caller]
                #[allow(dead_code)] // Some ops serve only in the derivatives of others.
                $vis fn $method(self $(, $input: impl Into<$crate::tape::Operand<'t, T>>)*) -> Self {
                    self.pointwise($Op::table(), [self.into() $(, $input.into())*])
                }
            }
        };
    };
}
pub(crate) use pointwise;

pub(crate) const fn table_of<O: Pointwise<N>, const N: usize>() -> Table {
    Table {
        name: O::NAME,
        smoothness: O::SMOOTHNESS,
        linearity: O::LINEARITY,
        range: O::RANGE,
        passes: O::PASSES,
        nanos: O::NANOS,
        number: |x| O::value(from_fn(|i| Num(x[i]))).0,
        pull_number: [pull_number::<O, N, 0>, pull_number::<O, N, 1>, pull_number::<O, N, 2>],
        single: kernels::<O, f32, N>(),
        double: kernels::<O, f64, N>(),
        record: record::<O, N>,
    }
}

const fn kernels<O: Pointwise<N>, F: Float, const N: usize>() -> Kernels<F> {
    Kernels {
        value: value_block::<O, F, N>,
        pull: [pull_block::<O, F, N, 0>, pull_block::<O, F, N, 1>, pull_block::<O, F, N, 2>],
    }
}

fn record<'t, O: Pointwise<N>, const N: usize>(
    input: usize,
    x: &[Var<'t>],
    y: Var<'t>,
    g: Var<'t>,
) -> Var<'t> {
    O::pull(input, from_fn(|i| x[i]), y, g)
}

fn pull_number<O: Pointwise<N>, const N: usize, const I: usize>(
    x: &[f64; MOST_INPUTS],
    y: f64,
    g: f64,
) -> f64 {
    O::pull(I, from_fn(|i| Num(x[i])), Num(y), Num(g)).0
}

fn value_block<O: Pointwise<N>, F: Float, const N: usize>(out: &mut [F], x: &[&[F]]) {
    kernel::vectorized(
        #[inline(always)]
        move || {
            let x: [&[F]; N] = from_fn(|k| &x[k][..out.len()]);
            for (i, out) in out.iter_mut().enumerate() {
                *out = O::value(from_fn(|k| Num(x[k][i]))).0;
            }
        },
    );
}

fn pull_block<O: Pointwise<N>, F: Float, const N: usize, const I: usize>(
    out: &mut [F],
    operands: &[&[F]],
) {
    // No kernel is compiled for an adjoint that is never asked for.
    if const { I < O::PASSES || I >= N || matches!(O::SMOOTHNESS[I], Smoothness::Jump) } {
        return;
    }
    kernel::vectorized(
        #[inline(always)]
        move || {
            let x: [&[F]; N] = from_fn(|k| &operands[k][..out.len()]);
            let (y, g) = (&operands[N][..out.len()], &operands[N + 1][..out.len()]);
            for (i, out) in out.iter_mut().enumerate() {
                *out = O::pull(I, from_fn(|k| Num(x[k][i])), Num(y[i]), Num(g[i])).0;
            }
        },
    );
}
