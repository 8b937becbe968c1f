//! What the algorithms compute on: one number, or a pack of those of several problems side by side.

use std::ops::{Add, Div, Mul, Sub};

use super::view::{self, Needed, View, ViewMut};
use crate::Float;
use crate::kernel::matmul::Element;

pub(super) trait Number:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    type Float: Float;

    fn of(x: f64) -> Self;

    /// The number of the first problem.
    fn first(self) -> f64;

    fn each(self, f: impl Fn(Self::Float) -> Self::Float) -> Self;

    /// Whether the relation holds in every problem.
    fn all(self, other: Self, holds: impl Fn(Self::Float, Self::Float) -> bool) -> bool;

    /// `out += a b`.
    fn add_product(out: &mut ViewMut<'_, Self>, a: View<'_, Self>, b: View<'_, Self>, _: Needed) {
        for (i, k) in (0..a.rows()).flat_map(|i| (0..b.rows()).map(move |k| (i, k))) {
            out.row(i).iter_mut().enumerate().for_each(|(j, y)| *y = *y + a[[i, k]] * b[[k, j]]);
        }
    }

    /// `-self`, except that 0 keeps a plus sign.
    #[inline(always)]
    fn negated(self) -> Self {
        Self::of(0.0) - self
    }

    /// The least share of its terms' size that a pivot must have. Anything less is their rounding.
    #[inline(always)]
    fn least_pivot() -> Self {
        let is_single = size_of::<Self::Float>() == 4;
        Self::of(4.0 * if is_single { f32::EPSILON.into() } else { f64::EPSILON })
    }
}

/// `y += a x`.
#[inline(always)]
pub(super) fn add_scaled<N: Number>(y: &mut [N], a: N, x: &[N]) {
    for (y, &x) in y.iter_mut().zip(x) {
        *y = *y + a * x;
    }
}

/// `y = -y / divisor`.
#[inline(always)]
pub(super) fn divide_negated<N: Number>(y: &mut [N], divisor: N) {
    for y in y {
        *y = (*y / divisor).negated();
    }
}

impl<T: Element> Number for T {
    type Float = T;

    #[inline(always)]
    fn of(x: f64) -> T {
        T::from_f64(x)
    }

    fn first(self) -> f64 {
        self.to_f64()
    }

    #[inline(always)]
    fn each(self, f: impl Fn(T) -> T) -> T {
        f(self)
    }

    #[inline(always)]
    fn all(self, other: T, holds: impl Fn(T, T) -> bool) -> bool {
        holds(self, other)
    }

    fn add_product(out: &mut ViewMut<'_, T>, a: View<'_, T>, b: View<'_, T>, needed: Needed) {
        view::add_product(out, a, b, needed);
    }
}

/// How many problems a [`Pack`] holds.
pub(super) const PACK: usize = 8;

#[derive(Clone, Copy)]
#[repr(align(32))]
pub(super) struct Pack<T>(pub [T; PACK]);

macro_rules! operators {
    ($($Op:ident::$method:ident),*) => {$(
        impl<T: Float> $Op for Pack<T> {
            type Output = Self;

            #[inline(always)]
            fn $method(mut self, other: Self) -> Self {
                for i in 0..PACK {
                    self.0[i] = self.0[i].$method(other.0[i]);
                }
                self
            }
        }
    )*};
}
operators!(Add::add, Sub::sub, Mul::mul, Div::div);

impl<T: Float> Number for Pack<T> {
    type Float = T;

    #[inline(always)]
    fn of(x: f64) -> Self {
        Self([T::from_f64(x); PACK])
    }

    fn first(self) -> f64 {
        self.0[0].to_f64()
    }

    #[inline(always)]
    fn each(mut self, f: impl Fn(T) -> T) -> Self {
        for x in &mut self.0 {
            *x = f(*x);
        }
        self
    }

    #[inline(always)]
    fn all(self, other: Self, holds: impl Fn(T, T) -> bool) -> bool {
        let mut all = true;
        for i in 0..PACK {
            all &= holds(self.0[i], other.0[i]);
        }
        all
    }
}
