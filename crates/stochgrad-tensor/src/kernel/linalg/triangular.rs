//! Solves with a triangular matrix.

use super::batch::{Fault, Outcome};
use super::number::{Number, add_scaled, divide_negated};
use super::view::{Needed, View, ViewMut};
use super::{Form, SMALL, System, half};
use crate::Float;
use crate::kernel::{Math, vectorized};

/// The part of a square block that a substitution reads.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Triangle {
    Lower,
    /// The lower one, with ones in the place of its diagonal.
    UnitLower,
    Upper,
}

pub(super) fn solve<N: Number>(
    system: System,
    [a, b]: [View<'_, N>; 2],
    mut x: ViewMut<'_, N>,
) -> Outcome {
    for i in 0..a.rows() {
        if !a[[i, i]].all(N::of(0.0), |pivot, _| pivot.abs() > Float::ZERO) {
            return Err(Fault::Singular(i, a[[i, i]].first()));
        }
        x.row(i).iter_mut().enumerate().for_each(|(j, x)| *x = b[[i, j]].negated());
    }
    let is_lower = (system.form == Form::Lower) != system.transposed;
    let triangle = if is_lower { Triangle::Lower } else { Triangle::Upper };
    substitute(if system.transposed { a.transposed() } else { a }, triangle, &mut x);
    Ok(())
}

/// Replaces `B` with `-T⁻¹ B`.
pub(super) fn substitute<N: Number>(t: View<'_, N>, triangle: Triangle, b: &mut ViewMut<'_, N>) {
    let (n, is_upper) = (t.rows(), triangle == Triangle::Upper);
    if n <= SMALL {
        return vectorized(
            #[inline(always)]
            || {
                for step in 0..n {
                    let i = if is_upper { n - 1 - step } else { step };
                    for k in if is_upper { i + 1..n } else { 0..i } {
                        let [row, solved] = b.two_rows(i, k);
                        add_scaled(row, t[[i, k]], solved);
                    }
                    let is_unit = triangle == Triangle::UnitLower;
                    divide_negated(b.row(i), if is_unit { N::of(1.0) } else { t[[i, i]] });
                }
            },
        );
    }
    let [top, bottom] = b.split_rows(half(n));
    let mut halves = [(0..half(n), top), (half(n)..n, bottom)];
    if is_upper {
        halves.reverse();
    }
    let [(first, mut solved), (second, mut rest)] = halves;
    substitute(t.block(first.clone(), first.clone()), triangle, &mut solved);
    N::add_product(&mut rest, t.block(second.clone(), first), solved.view(), Needed::All);
    substitute(t.block(second.clone(), second), triangle, &mut rest);
}
