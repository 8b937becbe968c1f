//! How an elementwise op is declared: once, for numbers, vector kernels and the tape alike.

use std::array::from_fn;
use std::panic::Location;
use std::sync::OnceLock;

use stochgrad_tensor::{Float, kernel};

use super::{Num, Real};
use crate::graph::{Edge, Flags, NodeId, Smoothness};
use crate::tape::{
    Core, Kernels, Linearity, MOST_INPUTS, Margins, Operand, PointwiseOp, Pole, Range, Scalars,
    Trend, Undo, Var,
};

/// An elementwise op of `N` inputs, with all that any pass asks of it. [`pointwise!`] writes the `impl`.
pub(crate) trait Pointwise<const N: usize>: Sized {
    const NAME: &'static str;
    /// Its compiled form.
    const OP: &'static PointwiseOp;
    const SMOOTHNESS: &'static [Smoothness];
    const LINEARITY: Linearity = Linearity::None;
    const RANGE: Range = Range::Any;
    const TREND: Trend = Trend::Unknown;
    /// By input: the other input, if any, that it is multiplied by, and whose 0 makes the op flat in it.
    const FACTORS: &'static [Option<usize>] = &[];
    const POLE: Option<Pole> = None;
    /// For a comparison of `a` with `b`: it holds where this number times `a - b` is above 0.
    const HOLDS: Option<f64> = None;
    const MARGINS: Option<Margins> = None;
    const UNDO: Undo = |_, _| None;
    /// How many leading inputs get the adjoint unchanged.
    const PASSES: usize = 0;
    /// Roughly the time an element, which decides when threads pay.
    const NANOS: f32 = 0.2;

    fn value<F: Float>(x: [Num<F>; N]) -> Num<F>;

    /// The adjoint of `x[input]`, given the value `y` and its adjoint `g`.
    fn vjp<R: Real>(input: usize, x: [R; N], y: R, g: R) -> R;

    /// The same for a scalar, which may branch to a quicker formula.
    #[inline(always)]
    fn vjp_of_scalar(input: usize, x: [Num<f64>; N], y: Num<f64>, g: Num<f64>) -> Num<f64> {
        Self::vjp(input, x, y, g)
    }

    /// Puts it on a tape.
    #[inline(never)]
    fn record(core: &Core, inputs: [NodeId; N], caller: &'static Location<'static>) -> NodeId {
        let value = |x: [f64; N]| Self::value(x.map(Num)).0;
        let node = core.pointwise(Self::OP, Self::SMOOTHNESS, value, inputs, caller);
        if Self::POLE.is_some() {
            core.note_pole(node);
        }
        node
    }

    /// The op on numbers or on the tape, for use in another op's derivative.
    #[inline(always)]
    fn of<R: Real>(x: [R; N]) -> R {
        R::call::<Self, N>(x)
    }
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
            use $crate::ops::{Num, Pointwise, Real};
            use $crate::tape::{PointwiseOp, Var};

            const N: usize = [Smoothness::$first $(, Smoothness::$rest)*].len();
            static OP: PointwiseOp = $crate::ops::compile::<$Op, N>();

            #[allow(unused_variables, unused_assignments, unused_mut)]
            impl Pointwise<N> for $Op {
                const NAME: &'static str = [$($name,)? stringify!($method)][0];
                const OP: &'static PointwiseOp = &OP;
                const SMOOTHNESS: &'static [Smoothness] = &[Smoothness::$first $(, Smoothness::$rest)*];
                $($($constant)*)?

                #[inline(always)]
                fn value<F: stochgrad_tensor::Float>([$x $(, $input)*]: [Num<F>; N]) -> Num<F> {
                    $value
                }

                #[inline(always)]
                fn vjp<R: Real>(input: usize, [$x $(, $input)*]: [R; N], y: R, g: R) -> R {
                    let mut place = 0;
                    $(let $y = y; $(if input == place { return g.times($slope); } place += 1;)+)?
                    $(let ($out, $g) = (y, g); $(if input == place { return $adjoint; } place += 1;)+)?
                    g.lift(0.0)
                }
            }

            impl<'t, T> Var<'t, T> {
                $(#[$doc])*
                #[inline]
                #[track_caller]
                #[allow(dead_code)] // Some ops serve only in the derivatives of others.
                $vis fn $method(self $(, $input: impl Into<$crate::tape::Operand<'t, T>>)*) -> Self {
                    self.pointwise::<$Op, N>([self.into() $(, $input.into())*])
                }
            }
        };
    };
}
pub(crate) use pointwise;

impl<'t, T> Var<'t, T> {
    #[inline(always)]
    #[track_caller]
    pub(crate) fn pointwise<O: Pointwise<N>, const N: usize>(
        self,
        inputs: [Operand<'t, T>; N],
    ) -> Self {
        let mut ids = [NodeId::POISON; N];
        for (id, input) in ids.iter_mut().zip(inputs) {
            *id = self.core.own(input).id;
        }
        Self::new(self.core, O::record(self.core, ids, Location::caller()))
    }
}

pub(crate) const fn compile<O: Pointwise<N>, const N: usize>() -> PointwiseOp {
    PointwiseOp {
        name: O::NAME,
        smoothness: O::SMOOTHNESS,
        linearity: O::LINEARITY,
        range: O::RANGE,
        trend: O::TREND,
        factors: O::FACTORS,
        pole: O::POLE,
        holds: O::HOLDS,
        margins: O::MARGINS,
        undo: O::UNDO,
        passes: O::PASSES,
        nanos: O::NANOS,
        number: |a, b, c| O::value(from_fn(|i| Num([a, b, c][i]))).0,
        vjp_numbers: vjp_numbers::<O, N>,
        single: kernels::<O, f32, N>(),
        double: kernels::<O, f64, N>(),
        vjp_on_tape: |input, x, y, g| O::vjp(input, from_fn(|i| x[i]), y, g),
        id: OnceLock::new(),
    }
}

const fn kernels<O: Pointwise<N>, F: Float, const N: usize>() -> Kernels<F> {
    Kernels {
        value: value_kernel::<O, F, N>,
        vjp: [vjp_kernel::<O, F, N, 0>, vjp_kernel::<O, F, N, 1>, vjp_kernel::<O, F, N, 2>],
    }
}

fn vjp_numbers<O: Pointwise<N>, const N: usize>(
    tape: &mut Scalars<'_>,
    inputs: &[NodeId; MOST_INPUTS],
    y: f64,
    g: f64,
) {
    let inputs: [usize; N] = from_fn(|i| inputs[i].index());
    let (adjoints, values) = (&mut tape.adjoints[..tape.values.len()], tape.values);
    let x = inputs.map(|input| Num(values[input]));
    for (position, input) in inputs.into_iter().enumerate() {
        // A cheap slope takes less time than asking whether it is wanted.
        let is_wanted = || O::NANOS < 1.0 || tape.nodes[input].flags.has(Flags::LIVE);
        if Edge::of(O::SMOOTHNESS[position]).is_live() && is_wanted() {
            adjoints[input] += O::vjp_of_scalar(position, x, Num(y), Num(g)).0;
        }
    }
}

fn value_kernel<O: Pointwise<N>, F: Float, const N: usize>(out: &mut [F], x: &[&[F]]) {
    kernel::vectorized(
        #[inline(always)]
        move || {
            // Plain indices under one length need no checks, which would keep a short loop scalar.
            let (len, mut inputs) = (out.len(), [&[][..]; N]);
            (0..N).for_each(|k| inputs[k] = &x[k][..len]);
            for i in 0..len {
                out[i] = O::value(from_fn(|k| Num(inputs[k][i]))).0;
            }
        },
    );
}

fn vjp_kernel<O: Pointwise<N>, F: Float, const N: usize, const I: usize>(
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
                *out = O::vjp(I, from_fn(|k| Num(x[k][i])), Num(y[i]), Num(g[i])).0;
            }
        },
    );
}
