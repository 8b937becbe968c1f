//! Arithmetic on rows of eight lanes, each of which fills a cache line.

use std::array::from_fn;
use std::ops::Range;

use crate::ops::{Add, Div, Mul, MulAdd, Neg, Num, Pointwise, Square, Standardize, Sub, Times};
use crate::plan::lanes::FEWEST_LANES;
use crate::plan::products::TimesAdd;
use crate::plan::stages::NormalOfLogScale;
use crate::tape::{MOST_INPUTS, PointwiseOp};

pub(super) const ROW: usize = FEWEST_LANES;
pub(super) type Row = [f64; ROW];

/// The rows of an input. With a step of 0 one row serves for all, so its broadcast is never written out.
#[derive(Clone, Copy, Default)]
pub(super) struct Source {
    pub first: u32,
    pub step: u32,
}

impl Source {
    #[inline(always)]
    fn cursor(self) -> (usize, usize) {
        (self.first as usize, self.step as usize)
    }
}

pub(super) type Sources = [Source; MOST_INPUTS];

macro_rules! inlined {
    ($($Op:ident),*) => {
        /// The commonest ops, whose call would cost more than they do.
        #[derive(Clone, Copy)]
        pub(super) enum Inlined {
            $($Op),*
        }

        impl Inlined {
            pub fn of(op: &PointwiseOp) -> Option<Self> {
                [$(($Op::OP, Self::$Op)),*].into_iter().find(|known| known.0 == op).map(|known| known.1)
            }

            #[inline(always)]
            pub fn run(self, rows: &mut [Row], x: &Sources, to: Range<u32>) {
                let mut x = x.map(Source::cursor);
                match self {
                    $(Self::$Op => for to in to.start as usize..to.end as usize {
                        rows[to] = next::<$Op, _>(rows, &mut x);
                    }),*
                }
            }

            /// The sum of its first `len` rows, none of which is stored.
            #[inline(always)]
            pub fn total(self, rows: &[Row], x: &Sources, len: u32) -> Row {
                let (mut sum, mut x) = ([0.0; ROW], x.map(Source::cursor));
                match self {
                    $(Self::$Op => for _ in 0..len {
                        add(&mut sum, &next::<$Op, _>(rows, &mut x));
                    }),*
                }
                sum
            }
        }
    };
}
inlined!(Add, Sub, Neg, Mul, Div, Square, Times, MulAdd, TimesAdd, Standardize, NormalOfLogScale);

/// An op's value at the rows where its inputs stand, which then move on.
#[inline(always)]
fn next<O: Pointwise<N>, const N: usize>(
    rows: &[Row],
    x: &mut [(usize, usize); MOST_INPUTS],
) -> Row {
    let (mut inputs, mut out) = ([[0.0; ROW]; N], [0.0; ROW]);
    for (input, (at, step)) in inputs.iter_mut().zip(x) {
        *input = rows[*at];
        *at += *step;
    }
    for lane in 0..ROW {
        out[lane] = O::value(from_fn(|k| Num(inputs[k][lane]))).0;
    }
    out
}

#[inline(always)]
fn add(sum: &mut Row, x: &Row) {
    (0..ROW).for_each(|lane| sum[lane] += x[lane]);
}

/// Whether every element lies in this closed interval.
#[inline(always)]
pub(super) fn within(x: &[Row], [low, high]: [f64; 2]) -> bool {
    x.iter().all(|row| row.iter().fold(true, |all, &x| all & (low <= x) & (x <= high)))
}

/// Adds up the pieces of `x`, each as long as `out`.
#[inline(always)]
pub(super) fn sum(x: &[Row], out: &mut [Row]) {
    let width = out.len();
    for (column, out) in out.iter_mut().enumerate() {
        let mut sum = [0.0; ROW];
        for piece in x.chunks_exact(width) {
            add(&mut sum, &piece[column]);
        }
        *out = sum;
    }
}

/// `out[i] = Σₖ a[i, k] x[k]`, where `a` has these strides.
#[inline(always)]
pub(super) fn product(a: &[f64], strides: [usize; 2], x: &[Row], out: &mut [Row]) {
    for (i, out) in out.iter_mut().enumerate() {
        let mut sum = [0.0; ROW];
        for (k, x) in x.iter().enumerate() {
            let a = a[i * strides[0] + k * strides[1]];
            (0..ROW).for_each(|lane| sum[lane] += a * x[lane]);
        }
        *out = sum;
    }
}
