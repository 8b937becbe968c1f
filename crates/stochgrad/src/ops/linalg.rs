//! Factorisations, solves and determinants, of the matrices in the last two axes.

use stochgrad_tensor::kernel::{self, Form, Layout, System};
use stochgrad_tensor::{ErrorKind, Float, Result, Tensor};

use super::matmul::as_matrix;
use super::pointwise;
use crate::graph::{Axes, Smoothness};
use crate::tape::{Facts, MatrixRole, Op, Var};

/// The most rows of a matrix that runs in lanes. A larger one fills the vector registers by itself.
const MOST_ROWS_IN_LANES: usize = 16;

/// An op's first input as it was recorded. If it comes with one more axis, a plan has added lanes.
#[derive(Clone, Copy)]
struct Recorded {
    rank: usize,
    rows: usize,
}

impl Recorded {
    fn of(a: Var<'_>) -> Self {
        Self { rank: a.rank(), rows: a.dims().last().copied().unwrap_or(0) }
    }

    fn layout<T: Float>(self, a: &Tensor<T>) -> Layout {
        if a.shape().len() > self.rank { Layout::Lanes } else { Layout::Plain }
    }

    fn facts(self) -> Facts {
        Facts { takes_lanes: self.rows <= MOST_ROWS_IN_LANES, ..Facts::new().settings([]) }
    }
}

/// The leading axes of an input of this `rank`, among those of an output of rank `out`.
fn batch_axes(rank: usize, out: usize) -> impl Iterator<Item = Option<usize>> {
    (out - rank..out - 2).map(Some)
}

struct Cholesky(Recorded);

impl Op for Cholesky {
    fn name(&self) -> &str {
        "cholesky"
    }

    fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
        kernel::cholesky(x[0], self.0.layout(x[0]))
    }

    fn derivative<'t>(&self, _: usize, _: &[Var<'t>], l: Var<'t>, g: Var<'t>) -> Result<Var<'t>> {
        Ok(l.apply(CholeskyAdjoint(self.0), &[g]))
    }

    fn smoothness(&self, _: usize) -> Smoothness {
        Smoothness::Smooth
    }

    fn axes(&self, _: usize, _: &[&[usize]]) -> Axes {
        Axes::new(batch_axes(self.0.rank, self.0.rank))
    }

    fn facts(&self) -> Facts {
        Facts { matrix: Some(MatrixRole::Factor), ..self.0.facts() }
    }
}

/// The adjoint of the input of `cholesky`, from its value `L` and the adjoint `G` of that: the symmetric
/// part `S` of `L⁻ᵀ Φ(Lᵀ G) L⁻¹`, where `Φ` takes the lower triangle and halves the diagonal (Murray 2016).
struct CholeskyAdjoint(Recorded);

impl Op for CholeskyAdjoint {
    fn name(&self) -> &str {
        "cholesky_adjoint"
    }

    fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
        kernel::cholesky_adjoint(x[0], x[1], self.0.layout(x[0]))
    }

    /// With `H` the symmetric part of the adjoint, and `P = Φ(L⁻¹ H L⁻ᵀ)`, the adjoint of `G` is `L P`,
    /// and that of `L` is the lower triangle of `G Pᵀ - 2 S H L⁻ᵀ`.
    fn derivative<'t>(
        &self,
        input: usize,
        x: &[Var<'t>],
        s: Var<'t>,
        h: Var<'t>,
    ) -> Result<Var<'t>> {
        let (l, g) = (x[0], x[1]);
        let solved = l.solve_lower(0.5 * (h + h.transpose()));
        let whitened = l.solve_lower(solved.transpose());
        let p = 0.5 * (whitened.tril(0) + whitened.tril(-1));
        Ok(match input {
            0 => (g.matmul_transposed(p) - 2.0 * s.matmul_transposed(solved)).tril(0),
            _ => l.matmul(p),
        })
    }

    fn smoothness(&self, _: usize) -> Smoothness {
        Smoothness::Smooth
    }

    fn axes(&self, _: usize, _: &[&[usize]]) -> Axes {
        Axes::new(batch_axes(self.0.rank, self.0.rank))
    }

    fn is_linear(&self, varying: &[bool]) -> bool {
        !varying[0]
    }

    fn facts(&self) -> Facts {
        self.0.facts().never_fails()
    }
}

/// `A⁻¹ B`, or `A⁻ᵀ B`.
struct Solve(System, Recorded);

pointwise! {
    /// 0 in the place of an infinity or a NaN, which an adjoint of 0 would not silence in a matrix product.
    fn finite_part(x: Smooth) as FinitePart { const PASSES: usize = 1; }
    value = if x.0.is_finite() { x } else { Num(F::ZERO) };
    adjoints(_, g) = [g];
}

impl Op for Solve {
    fn name(&self) -> &str {
        match self.0.form {
            Form::Lower => "solve_lower",
            Form::Upper => "solve_upper",
            Form::Full => "solve",
        }
    }

    fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
        kernel::solve(x[0], x[1], self.0, self.1.layout(x[0]))
    }

    /// For `Y = A⁻¹ B`, the adjoint of `B` is `C = A⁻ᵀ G`, and that of `A` is `-C Yᵀ`.
    fn derivative<'t>(
        &self,
        input: usize,
        x: &[Var<'t>],
        y: Var<'t>,
        g: Var<'t>,
    ) -> Result<Var<'t>> {
        let System { form, transposed } = self.0;
        let c = x[0].apply(Self(System { form, transposed: !transposed }, self.1), &[g]);
        if input == 1 {
            return Ok(c);
        }
        // One matrix that serves a whole batch gets its adjoint from one long product.
        let is_shared = x[0].rank() == 2 && y.rank() > 2;
        let adjoint = if y.dims().last() == Some(&1) && !is_shared {
            let row = |column: Var<'t>| column.squeeze(-1).unsqueeze(-2);
            if transposed { row(-c).times(y) } else { (-c).times(row(y)) }
        } else {
            let (c, y) = (-c, y.finite_part());
            let [left, right] = if transposed { [y, c] } else { [c, y] };
            match is_shared {
                true => {
                    as_matrix(left.transpose()).product(as_matrix(right.transpose()), [true, false])
                }
                false => left.matmul_transposed(right),
            }
        };
        Ok(match form {
            Form::Lower => adjoint.tril(0),
            Form::Upper => adjoint.triu(0),
            Form::Full => adjoint,
        })
    }

    fn smoothness(&self, _: usize) -> Smoothness {
        Smoothness::Smooth
    }

    /// Batch axes, and the columns of the right side.
    fn axes(&self, input: usize, shapes: &[&[usize]]) -> Axes {
        let out = shapes[0].len().max(shapes[1].len());
        Axes::new(batch_axes(shapes[input].len(), out).chain([None, (input == 1).then(|| out - 1)]))
    }

    fn is_linear(&self, varying: &[bool]) -> bool {
        !varying[0]
    }

    fn facts(&self) -> Facts {
        let System { form, transposed } = self.0;
        let facts = self.1.facts().settings([form as usize, transposed.into()]);
        match form {
            Form::Full => Facts { takes_lanes: false, matrix: Some(MatrixRole::Inverse), ..facts },
            _ => Facts { matrix: Some(MatrixRole::TriangularInverse), ..facts },
        }
    }
}

struct LogDet;

impl Op for LogDet {
    fn name(&self) -> &str {
        "logdet"
    }

    fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
        kernel::logdet(x[0])
    }

    /// `g A⁻ᵀ`.
    fn derivative<'t>(&self, _: usize, x: &[Var<'t>], _: Var<'t>, g: Var<'t>) -> Result<Var<'t>> {
        let (a, system) = (x[0], System { form: Form::Full, transposed: true });
        let scaled_identity = g.unsqueeze(-1).broadcast(&a.dims()[..a.rank() - 1]).diag_embed();
        Ok(a.apply(Solve(system, Recorded::of(a)), &[scaled_identity]))
    }

    fn smoothness(&self, _: usize) -> Smoothness {
        Smoothness::Smooth
    }

    fn axes(&self, _: usize, shapes: &[&[usize]]) -> Axes {
        Axes::new(batch_axes(shapes[0].len(), shapes[0].len()))
    }

    fn facts(&self) -> Facts {
        Facts { matrix: Some(MatrixRole::Inverse), ..Facts::new().settings([]) }
    }
}

impl<T> Var<'_, T> {
    /// The lower triangular `L`, with a positive diagonal, for which `L Lᵀ` is this matrix.
    ///
    /// It factors the mean of the matrix and its transpose, so its gradient is symmetric. It is an error
    /// if they differ at `[i, j]` by more than 1% of `√(a[i, i] a[j, j])`, or if that mean is not positive
    /// definite.
    ///
    /// ```
    /// use stochgrad::prelude::*;
    ///
    /// let t = Tape::new(0);
    /// let l = t.constant([[4.0, 2.0], [2.0, 10.0]]).cholesky();
    /// assert_eq!(l.peek()?.to_vec(), [2.0, 0.0, 1.0, 3.0]);
    /// assert_eq!(l.cholesky_solve(t.constant([8.0, 22.0])).peek()?.to_vec(), [1.0, 2.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn cholesky(self) -> Self {
        cholesky(self.plain()).typed()
    }

    /// The `x` for which `self.matmul(x)` is `b`. As in [`matmul`](Self::matmul), leading axes broadcast,
    /// and `b` is a vector if it has one axis. A singular matrix is an error.
    ///
    /// If a continuous draw moves the matrix, the gradient is labelled, unless it is a triangle whose
    /// diagonal is known to stay clear of 0, or you [declare](Self::assume_invertible) that it stays
    /// invertible. For a positive definite matrix, [`cholesky_solve`](Self::cholesky_solve) is quicker and
    /// needs no such word.
    #[track_caller]
    pub fn solve(self, b: Self) -> Self {
        solve(self.plain(), Form::Full, b.plain()).typed()
    }

    /// [`solve`](Self::solve) with the lower triangle, `self.tril(0)`. What lies above it is ignored.
    #[track_caller]
    pub fn solve_lower(self, b: Self) -> Self {
        solve(self.plain(), Form::Lower, b.plain()).typed()
    }

    /// [`solve`](Self::solve) with the upper triangle, `self.triu(0)`. What lies below it is ignored.
    #[track_caller]
    pub fn solve_upper(self, b: Self) -> Self {
        solve(self.plain(), Form::Upper, b.plain()).typed()
    }

    /// [`solve`](Self::solve) with `L Lᵀ`, whose [`cholesky`](Self::cholesky) factor `L` this is.
    #[track_caller]
    pub fn cholesky_solve(self, b: Self) -> Self {
        let systems = [false, true].map(|transposed| System { form: Form::Lower, transposed });
        solve_in_turn(self.plain(), &systems, b.plain()).typed()
    }

    /// `ln |det|`, without the last two axes. It is an error, or is labelled, where
    /// [`solve`](Self::solve) is. For a positive definite matrix, take twice the sum of
    /// `a.cholesky().diagonal().ln()`.
    #[track_caller]
    pub fn logdet(self) -> Self {
        logdet(self.plain()).typed()
    }
}

#[track_caller]
fn cholesky(a: Var<'_>) -> Var<'_> {
    a.apply(Cholesky(Recorded::of(a)), &[]).with_pole()
}

#[track_caller]
fn logdet(a: Var<'_>) -> Var<'_> {
    a.apply(LogDet, &[]).with_pole()
}

#[track_caller]
fn solve<'t>(a: Var<'t>, form: Form, b: Var<'t>) -> Var<'t> {
    solve_in_turn(a, &[System { form, transposed: false }], b)
}

/// Solves each of the `systems` for what the one before it gave.
#[track_caller]
fn solve_in_turn<'t>(a: Var<'t>, systems: &[System], b: Var<'t>) -> Var<'t> {
    let op = |system| Solve(system, Recorded::of(a));
    let (left, right) = (a.dims(), b.dims());
    if right.is_empty() || left.last() != Some(&right[right.len().saturating_sub(2)]) {
        let message = format!(
            "{}: shapes {left:?} and {right:?}; expected as many rows in each. A batch of vectors on the \
             right needs `unsqueeze(-1)`",
            op(systems[0]).name()
        );
        return a.core.refuse(ErrorKind::Shape, message);
    }
    let mut x = if right.len() == 1 { b.unsqueeze(1) } else { b };
    for &system in systems {
        x = a.apply(op(system), &[x]).with_pole();
    }
    if right.len() == 1 { x.squeeze(-1) } else { x }
}

impl Var<'_> {
    /// Has lowering ask whether a draw may make its matrix singular.
    fn with_pole(self) -> Self {
        self.core.note_pole(self.id);
        self
    }
}
