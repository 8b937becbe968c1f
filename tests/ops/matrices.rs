//! Each test states that the derivatives of the op that it is named after are right.

use proptest::prelude::*;
use stochgrad::prelude::*;
use stochgrad_lab::Check;
use stochgrad_lab::strategy::{broadcastable_shapes, shape_in, tensor};

use crate::pytorch::numbers;
use crate::{check_ops, ranked};

check_ops! {
    cholesky: squares() => |_, [a]| definite(a).cholesky();
    cholesky_of_a_symmetric_parameter: symmetric() => |_, [a]| shifted(a).cholesky();
    cholesky_of_an_asymmetric_parameter: squares() => |_, [a]| shifted(2e-3 * a).cholesky();
    adjoint_of_cholesky: squares() => |t, [a]| t.grad(definite(a).cholesky().sin(), &[a]).unwrap_or(vec![a])[0];
    solve_lower: systems(true) => |_, [a, b]| shifted(a).solve_lower(b);
    solve_lower_for_a_vector: systems(false) => |_, [a, b]| shifted(a).solve_lower(b);
    solve_upper: systems(true) => |_, [a, b]| shifted(a).solve_upper(b);
    cholesky_solve: systems(true) => |_, [a, b]| definite(a).cholesky().cholesky_solve(b);
    solve: systems(true) => |_, [a, b]| shuffled(a).solve(b);
    solve_for_a_vector: systems(false) => |_, [a, b]| shuffled(a).solve(b);
    logdet: squares() => |_, [a]| shuffled(a).logdet();
    log_prob_of_a_covariance: systems(false) => |_, [a, b]| MultivariateNormal::covariance(0.5, definite(a)).log_prob(b);

    diagonal: squares() => |_, [a]| a.diagonal();
    diag_embed: ranked(1..=2) => |_, [x]| (x.diag_embed() + 1.0).square();
    tril: ranked(2..=3) => |_, [x]| x.tril(0) * x.tril(1) + x.tril(-1);
    triu: ranked(2..=3) => |_, [x]| x.triu(0) * x.triu(-1) + x.triu(1);
}

#[test]
fn matrices_that_are_halved_pass_the_check_at_both_orders() -> Result<()> {
    let model = |t: &Tape| {
        let (a, b) = (t.param("a", numbers(&[35, 35], 0)), t.param("b", numbers(&[35, 2], 1)));
        t.cost(definite(a).cholesky().cholesky_solve(b).sin() + shuffled(a).solve(b).square());
        Ok(t.cost(shuffled(a).logdet() + shifted(a).solve_upper(b).exp().sum()))
    };
    Check::new(model).spot_check(8).run()?.expect_pass()?;
    Check::new(model).order(2).spot_check(8).run()?.expect_pass()
}

/// For elements from -1 to 1, this is well conditioned, and so is each of its triangles.
pub fn shifted<T: Float>(a: Var<'_, T>) -> Var<'_, T> {
    let n = a.shape().map_or(0, |shape| shape[shape.len() - 1]);
    a + a.constant(vec![T::from_f64(2.0 * (n as f64).sqrt()); n]).diag_embed()
}

pub fn definite<T: Float>(a: Var<'_, T>) -> Var<'_, T> {
    shifted(a.matmul_transposed(a))
}

/// Well conditioned, but only if rows are swapped.
pub fn shuffled<T: Float>(a: Var<'_, T>) -> Var<'_, T> {
    shifted(a).roll(-2, 1)
}

fn squares() -> impl Strategy<Value = [Tensor; 1]> {
    (shape_in(0..=1, 1..=2), 1..=4_usize)
        .prop_flat_map(|(batch, n)| [tensor(Just([batch, vec![n, n]].concat()), -0.9..0.9)])
}

fn symmetric() -> impl Strategy<Value = [Tensor; 1]> {
    squares().prop_map(|[a]| {
        let t = Tape::new(0);
        let a = t.constant(a);
        [(0.5 * (a + a.transpose())).peek().unwrap()]
    })
}

/// Square matrices, and a right side that is a vector or a stack of matrices.
fn systems(is_matrix: bool) -> impl Strategy<Value = [Tensor; 2]> {
    (broadcastable_shapes(shape_in(0..=2, 1..=2)), [1..=3_usize, 1..=2]).prop_flat_map(
        move |([left, right], [n, k])| {
            let right = if is_matrix { [right, vec![n, k]].concat() } else { vec![n] };
            [[left, vec![n, n]].concat(), right].map(|shape| tensor(Just(shape), -0.9..0.9))
        },
    )
}
