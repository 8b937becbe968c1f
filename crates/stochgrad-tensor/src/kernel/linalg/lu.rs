//! Gaussian elimination with partial pivoting, for any square matrix.

use std::ops::Range;

use smallvec::SmallVec;

use super::batch::{Fault, Outcome};
use super::number::{Number, add_scaled};
use super::triangular::{Triangle, substitute};
use super::view::{Needed, View, ViewMut, add_product};
use super::{SMALL, System, half};
use crate::Tensor;
use crate::kernel::matmul::Element;
use crate::kernel::{scratch, vectorized};

/// `L U`, for a matrix whose rows are taken in this `order`. The ones on the diagonal of `L` are left out.
struct Factors<T: Element> {
    elements: Tensor<T>,
    order: SmallVec<[usize; SMALL]>,
}

pub(super) fn solve<T: Element>(
    system: System,
    [a, b]: [View<'_, T>; 2],
    mut x: ViewMut<'_, T>,
) -> Outcome {
    let factors = Factors::new(if system.transposed { a.transposed() } else { a })?;
    for (i, &from) in factors.order.iter().enumerate() {
        x.row(i).iter_mut().enumerate().for_each(|(j, x)| *x = b[[from, j]]);
    }
    // Each of the two changes the sign.
    substitute(factors.view(), Triangle::UnitLower, &mut x);
    substitute(factors.view(), Triangle::Upper, &mut x);
    Ok(())
}

/// `ln |det A|`.
pub(super) fn logdet<T: Element>([a]: [View<'_, T>; 1], mut out: ViewMut<'_, T>) -> Outcome {
    let factors = Factors::new(a)?;
    let logs = (0..a.rows()).map(|i| factors.view()[[i, i]].to_f64().abs().ln());
    out[[0, 0]] = T::from_f64(logs.fold(0.0, |sum, log| sum + log));
    Ok(())
}

impl<T: Element> Factors<T> {
    fn new(a: View<'_, T>) -> Result<Self, Fault> {
        let n = a.rows();
        let (mut elements, mut order): (_, SmallVec<_>) =
            (scratch(&[n, n]).map_err(Fault::OutOfMemory)?, (0..n).collect());
        let mut m = ViewMut::new(elements.as_mut_slice(), [n, n]);
        (0..n).for_each(|i| m.row(i).iter_mut().enumerate().for_each(|(j, m)| *m = a[[i, j]]));
        eliminate(&mut m, 0..n, &mut order);
        for i in 0..n {
            let terms = (0..i).fold(T::ZERO, |sum, k| sum + (m[[i, k]] * m[[k, i]]).abs());
            if !(m[[i, i]].is_finite() && m[[i, i]].abs() > T::least_pivot() * terms) {
                return Err(Fault::Singular(i, m[[i, i]].to_f64()));
            }
        }
        Ok(Self { elements, order })
    }

    fn view(&self) -> View<'_, T> {
        View::new(self.elements.as_slice(), [self.order.len(); 2])
    }
}

/// Factors these `columns`, from which all earlier ones have been eliminated. Rows are swapped whole.
fn eliminate<T: Element>(m: &mut ViewMut<'_, T>, columns: Range<usize>, order: &mut [usize]) {
    let (n, Range { start, end }) = (m.rows(), columns);
    if end - start <= SMALL {
        return vectorized(
            #[inline(always)]
            || {
                for j in start..end {
                    let larger = |best: usize, i| {
                        if m[[i, j]].abs() > m[[best, j]].abs() { i } else { best }
                    };
                    let best = (j + 1..n).fold(j, larger);
                    if best != j {
                        let [row, other] = m.two_rows(j, best);
                        row.swap_with_slice(other);
                        order.swap(j, best);
                    }
                    for i in j + 1..n {
                        let [row, done] = m.two_rows(i, j);
                        let multiple = row[j] / done[j];
                        row[j] = multiple;
                        add_scaled(&mut row[j + 1..end], -multiple, &done[j + 1..end]);
                    }
                }
            },
        );
    }
    let h = half(end - start);
    eliminate(m, start..start + h, order);
    let [mut reached, _] = m.split_columns(end);
    let [.., mut panel] = reached.quarters(start);
    let [l11, mut u12, l21, mut rest] = panel.quarters(h);
    substitute(l11.view(), Triangle::UnitLower, &mut u12);
    add_product(&mut rest, l21.view(), u12.view(), Needed::All);
    (0..h).for_each(|i| u12.row(i).iter_mut().for_each(|u| *u = u.negated()));
    eliminate(m, start + h..end, order);
}
