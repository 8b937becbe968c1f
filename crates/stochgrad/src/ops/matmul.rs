//! Matrix products.

use stochgrad_tensor::{ErrorKind, Float, Result, Tensor, kernel};

use crate::graph::{Axes, Smoothness};
use crate::tape::{Facts, Fan, MatrixRole, Op, Var};

/// `a b`, with either side transposed for free.
pub(crate) struct Matmul {
    pub transposed: [bool; 2],
}

impl Op for Matmul {
    fn name(&self) -> &str {
        "matmul"
    }

    fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
        kernel::matmul(x[0], x[1], self.transposed[0], self.transposed[1])
    }

    /// For `c = a b`, the adjoint of `a` is `g bᵀ`, and that of `b` is `aᵀ g`.
    fn derivative<'t>(
        &self,
        input: usize,
        x: &[Var<'t>],
        _: Var<'t>,
        g: Var<'t>,
    ) -> Result<Var<'t>> {
        let ([ta, tb], a, b) = (self.transposed, present(x[0]), present(x[1]));
        // One matrix that serves a whole batch gets its adjoint from one long product.
        let (rows, g_rows) = match input == 1 && !ta && b.rank() == 2 {
            true => (as_matrix(a), as_matrix(g)),
            false => (a, g),
        };
        Ok(match (input, self.transposed[input]) {
            (0, false) => g.product(b, [false, !tb]),
            (0, true) => b.product(g, [tb, true]),
            (_, false) => rows.product(g_rows, [!ta, false]),
            (_, true) => g_rows.product(rows, [true, ta]),
        })
    }

    fn smoothness(&self, _: usize) -> Smoothness {
        Smoothness::Smooth
    }

    /// Batch axes, the rows of the left side and the columns of the right one.
    fn axes(&self, input: usize, shapes: &[&[usize]]) -> Axes {
        let (rank, out) = (shapes[input].len(), shapes[0].len().max(shapes[1].len()));
        let mut last = [None; 2];
        last[input ^ usize::from(self.transposed[input])] = Some(out - 2 + input);
        Axes::new((out - rank..out - 2).map(Some).chain(last))
    }

    fn is_linear(&self, varying: &[bool]) -> bool {
        varying[0] != varying[1]
    }

    fn facts(&self) -> Facts {
        let matrix = Some(MatrixRole::Product(self.transposed));
        Facts { fan: Some(Fan::Product), matrix, ..Facts::new() }
    }
}

/// A factor with 0 for its missing data. That is masked later, and its adjoint of 0 must silence it.
pub(super) fn present(x: Var<'_>) -> Var<'_> {
    let has_missing = x.core.recording().has_missing();
    if has_missing { x.equals(x).select(x, 0.0) } else { x }
}

pub(super) fn as_matrix(x: Var<'_>) -> Var<'_> {
    match x.dims().split_last() {
        Some((&columns, rows)) => {
            x.reshape(&[rows.iter().fold(1, |n: usize, &m| n.saturating_mul(m)), columns])
        }
        None => x,
    }
}

impl<T> Var<'_, T> {
    /// The matrix product over the last two axes; the others broadcast. As in NumPy, a vector on the
    /// left is a row, and on the right a column.
    ///
    /// For speed, an adjoint of 0 does not silence an infinity or a NaN here, as it does in most ops.
    #[track_caller]
    pub fn matmul(self, other: Self) -> Self {
        self.plain().matmul_as(other.plain(), false).typed()
    }

    /// `self.matmul(other.transpose())` without the copy, as a layer needs for weights of shape
    /// `[outputs, inputs]`.
    #[track_caller]
    pub fn matmul_transposed(self, other: Self) -> Self {
        self.plain().matmul_as(other.plain(), true).typed()
    }
}

impl<'t> Var<'t> {
    /// `self other`, or `self otherᵀ`.
    #[track_caller]
    fn matmul_as(self, other: Self, transposed: bool) -> Self {
        let other = self.core.own(other.into());
        let (left, right) = (self.dims(), other.dims());
        let inner = right.len().checked_sub(if transposed || right.len() == 1 { 1 } else { 2 });
        if left.is_empty() || left.last() != inner.map(|axis| &right[axis]) {
            let message = format!(
                "matmul: shapes {:?} and {:?}; expected as many columns on the left as rows on the right",
                &*left, &*right
            );
            return self.core.refuse(ErrorKind::Shape, message);
        }
        let a = if left.len() == 1 { self.unsqueeze(0) } else { self };
        let b = if right.len() == 1 { other.unsqueeze(1) } else { other };
        let c = a.product(b, [false, transposed && right.len() > 1]);
        let c = if left.len() == 1 { c.squeeze(-2) } else { c };
        if right.len() == 1 { c.squeeze(-1) } else { c }
    }

    #[track_caller]
    pub(super) fn product(self, other: Self, transposed: [bool; 2]) -> Self {
        self.apply(Matmul { transposed }, &[other])
    }
}
