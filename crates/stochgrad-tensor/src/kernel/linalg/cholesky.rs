//! The Cholesky factorisation and its adjoint. Both work on the upper triangle, whose rows are contiguous.

use super::batch::{Fault, Outcome};
use super::number::{Number, add_scaled, divide_negated};
use super::triangular::{Triangle, substitute};
use super::view::{Needed, View, ViewMut};
use super::{SMALL, half};
use crate::Float;
use crate::kernel::{Math, vectorized};

/// How far `a[i, j]` may lie from `a[j, i]`, as a share of `√(a[i, i] a[j, j])`. That is room for
/// the rounding of a long computation, and for a finite difference in one element.
const ASYMMETRY: f64 = 0.01;

/// The lower triangular `L` for which `L Lᵀ = (A + Aᵀ) / 2`.
pub(super) fn factor<N: Number>([a]: [View<'_, N>; 1], mut l: ViewMut<'_, N>) -> Outcome {
    vectorized(
        #[inline(always)]
        || negate_symmetric(a, &mut l),
    )?;
    factor_negated(&mut l);
    for i in 0..a.rows() {
        let pivot = l[[i, i]] * l[[i, i]].each(Math::abs);
        if !pivot.all(N::least_pivot() * a[[i, i]], |pivot, least| pivot > least) {
            return Err(Fault::Indefinite(i, pivot.first()));
        }
        for j in 0..i {
            l[[i, j]] = std::mem::replace(&mut l[[j, i]], N::of(0.0));
        }
    }
    Ok(())
}

/// Writes the upper triangle of `-(A + Aᵀ) / 2`.
#[inline(always)]
fn negate_symmetric<N: Number>(a: View<'_, N>, out: &mut ViewMut<'_, N>) -> Outcome {
    for i in 0..a.rows() {
        let (row, room) = (out.row(i), N::of(ASYMMETRY * ASYMMETRY) * a[[i, i]]);
        row[..i].fill(N::of(0.0));
        for j in i..a.rows() {
            let (above, below) = (a[[i, j]], a[[j, i]]);
            let gap = below - above;
            // A NaN passes, and is met again as a pivot.
            if !(gap * gap).all(room * a[[j, j]], |gap, most| {
                gap.is_nan() | most.is_nan() | (gap <= most.abs())
            }) {
                return Err(Fault::Asymmetric([i, j], [above.first(), below.first()]));
            }
            row[j] = (above + N::of(0.5) * gap).negated();
        }
    }
    Ok(())
}

/// Replaces the upper triangle of `-A` with `Lᵀ`. A root keeps the sign of its pivot, for the caller to check.
fn factor_negated<N: Number>(m: &mut ViewMut<'_, N>) {
    let n = m.rows();
    if n <= SMALL {
        return vectorized(
            #[inline(always)]
            || {
                for j in 0..n {
                    let size = m[[j, j]].each(|x| x.abs().sqrt());
                    let sign = m[[j, j]]
                        .each(|x| if x > Float::ZERO { -N::Float::ONE } else { Float::ONE });
                    m[[j, j]] = sign * size;
                    divide_negated(&mut m.row(j)[j + 1..], size);
                    for i in j + 1..n {
                        let [row, done] = m.two_rows(i, j);
                        add_scaled(&mut row[i..], done[i], &done[i..]);
                    }
                }
            },
        );
    }
    let [mut m11, mut m12, _, mut m22] = m.quarters(half(n));
    factor_negated(&mut m11);
    substitute(m11.view().transposed(), Triangle::Lower, &mut m12);
    N::add_product(&mut m22, m12.view().transposed(), m12.view(), Needed::UpperTriangle);
    factor_negated(&mut m22);
}

/// The adjoint `S` of `A`, from the adjoint `G` of its factor `L`.
///
/// Since `A = L Lᵀ`, it is the symmetric matrix for which `2 S L` has the lower triangle of `G`.
/// Solving that from the last row up takes twice the work of the factorisation.
pub(super) fn adjoint<N: Number>([l, g]: [View<'_, N>; 2], mut s: ViewMut<'_, N>) -> Outcome {
    for i in 0..l.rows() {
        let row = s.row(i);
        row[..i].fill(N::of(0.0));
        (i..l.rows()).for_each(|j| row[j] = N::of(-0.5) * g[[j, i]]);
    }
    adjoint_negated(l, &mut s);
    Ok(())
}

/// Replaces the upper triangle of `-Gᵀ / 2` with all of `S`.
fn adjoint_negated<N: Number>(l: View<'_, N>, s: &mut ViewMut<'_, N>) {
    let n = l.rows();
    if n <= SMALL {
        return vectorized(
            #[inline(always)]
            || {
                for j in (0..n).rev() {
                    for k in j + 1..n {
                        let [row, done] = s.two_rows(j, k);
                        add_scaled(&mut row[j + 1..], l[[k, j]], &done[j + 1..]);
                    }
                    divide_negated(&mut s.row(j)[j + 1..], l[[j, j]]);
                    let mut corner = s[[j, j]];
                    for k in j + 1..n {
                        s[[k, j]] = s[[j, k]];
                        corner = corner + l[[k, j]] * s[[j, k]];
                    }
                    s[[j, j]] = (corner / l[[j, j]]).negated();
                }
            },
        );
    }
    let h = half(n);
    let [mut s11, mut s12, mut s21, mut s22] = s.quarters(h);
    let (l11, l21) = (l.block(0..h, 0..h), l.block(h..n, 0..h));
    adjoint_negated(l.block(h..n, h..n), &mut s22);
    N::add_product(&mut s12, l21.transposed(), s22.view(), Needed::All);
    substitute(l11.transposed(), Triangle::Upper, &mut s12);
    for i in 0..n - h {
        s21.row(i).iter_mut().enumerate().for_each(|(j, s)| *s = s12[[j, i]]);
    }
    N::add_product(&mut s11, l21.transposed(), s21.view(), Needed::UpperTriangle);
    adjoint_negated(l11, &mut s11);
}
