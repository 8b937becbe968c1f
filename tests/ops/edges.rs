//! What the matrix and ordering ops refuse, and what they do at the edges of their domains.

use stochgrad::ErrorKind;
use stochgrad::prelude::*;
use stochgrad_tests::{Agreement, assert_close, assert_relative, assert_within, compare_plan};

use crate::matrices::{definite, shifted};
use crate::pytorch::numbers;

/// The tape has failed on the caller's line, with these words.
#[track_caller]
fn assert_refused<T: Float>(x: Var<'_, T>, kind: ErrorKind, words: &str) {
    let (error, here) = (x.peek().unwrap_err(), std::panic::Location::caller());
    let place = (error.location().file(), error.location().line());
    assert_eq!((error.kind(), place), (kind, (here.file(), here.line())), "{error}");
    assert!(error.message().contains(words), "{error}");
}

/// A formula, on a tape of its own, fails with this kind of error and these words.
macro_rules! refused {
    ($kind:ident, $words:literal, $formula:expr) => {{
        let formula: fn(&Tape) -> Var<'_> = $formula;
        assert_refused(formula(&Tape::new(0)), ErrorKind::$kind, $words);
    }};
}

fn ones<'t>(t: &'t Tape, shape: &[usize]) -> Var<'t> {
    t.constant(1.0).broadcast(shape)
}

fn values(x: Var<'_>) -> Vec<f64> {
    x.peek().unwrap().to_vec()
}

const INDEFINITE: [[[f64; 2]; 2]; 2] = [[[1.0, 0.0], [0.0, 1.0]], [[1.0, 2.0], [2.0, 1.0]]];
const RANK_TWO: [[f64; 3]; 3] = [[1.0, 2.0, 3.0], [4.0, 5.0, 6.0], [7.0, 8.0, 9.0]];

#[test]
#[rustfmt::skip]
fn a_bad_matrix_is_an_error_with_its_line_its_index_and_its_pivot() {
    refused!(Domain, "cholesky: matrix [1] is not positive definite: pivot 1 = -3", |t| t.constant(INDEFINITE).cholesky());
    refused!(Domain, "matrix [1] is not positive definite", |t| MultivariateNormal::covariance(0.0, t.constant(INDEFINITE)).log_prob(ones(t, &[2])));
    refused!(Domain, "not positive definite: pivot 1", |t| t.constant([[2.0; 2]; 2]).cholesky());
    refused!(Domain, "not positive definite: pivot 0 = 0", |t| t.constant([[0.0]]).cholesky());
    refused!(Domain, "pivot 1 = NaN; expected finite", |t| t.constant([[1.0, f64::NAN], [0.0, 1.0]]).cholesky());
    refused!(Domain, "expected finite", |t| t.constant([[f64::INFINITY]]).cholesky());
    refused!(Domain, "not symmetric: [0, 1] = 0 and [1, 0] = 0.5", |t| t.constant([[1.0, 0.0], [0.5, 1.0]]).cholesky());
    refused!(Domain, "solve: the matrix is singular: pivot 2", |t| t.constant(RANK_TWO).solve(ones(t, &[3])));
    refused!(Domain, "logdet: matrix [0, 0] is singular: pivot 1 = 0", |t| ones(t, &[1, 2, 2, 2]).logdet());
    refused!(Domain, "expected finite", |t| t.constant([[1.0, f64::NAN], [0.0, 1.0]]).logdet());
    refused!(Domain, "solve_upper: matrix [1] is singular: pivot 0 = 0", |t| t.constant([[1.0, 2.0], [0.0, 3.0]]).diag_embed().solve_upper(ones(t, &[3, 1, 2, 1])));
    refused!(Domain, "pivot 77 = -4", |t| (1.0 - 5.0 * ones(t, &[1]).pad(0, 77, 22, 0.0)).diag_embed().cholesky());
    refused!(Domain, "matrix [4321] is", |t| ones(t, &[4321, 3]).pad(0, 0, 5000, -1.0).diag_embed().cholesky());
}

#[test]
#[rustfmt::skip]
fn a_shape_or_an_index_that_does_not_fit_is_an_error() {
    refused!(Shape, "cholesky: shape [2, 3]; expected square", |t| ones(t, &[2, 3]).cholesky());
    refused!(Shape, "logdet: shape []; expected square", |t| ones(t, &[]).logdet());
    refused!(Shape, "solve: shape [2]; expected square", |t| ones(t, &[2]).solve(ones(t, &[2])));
    refused!(Shape, "shape [2, 3]; expected square", |t| ones(t, &[2, 3]).solve(ones(t, &[4, 3, 1])));
    refused!(Shape, "[3, 3] and [5, 3]; expected as many rows", |t| ones(t, &[3, 3]).solve_lower(ones(t, &[5, 3])));
    refused!(Shape, "[3, 3] and []", |t| ones(t, &[3, 3]).cholesky_solve(ones(t, &[])));
    refused!(Shape, "leading axes that broadcast", |t| ones(t, &[2, 1, 1]).solve(ones(t, &[3, 1, 1])));
    refused!(Shape, "diagonal: shape [2, 3]", |t| ones(t, &[2, 3]).diagonal());
    refused!(Shape, "tril: no axis -2", |t| ones(t, &[2]).tril(0));
    refused!(Shape, "k = 3 on axis 0 of shape [2]", |t| ones(t, &[2]).top_k(0, 3).1);
    refused!(Shape, "squeeze: axis 1 of shape [1, 2]", |t| ones(t, &[1, 2]).squeeze(-1));
    refused!(Shape, "product divides", |t| ones(t, &[2, 3]).view(&[-1, 4]));
    refused!(Shape, "a single -1", |t| ones(t, &[2, 3]).view(&[-1, -1]));
    refused!(Shape, "no 0 beside", |t| ones(t, &[0, 3]).view(&[-1, 0]));
    refused!(Shape, "an index of shape [2] for shape [2, 2]", |t| ones(t, &[2, 2]).scatter_add(0, ones(t, &[2]), 1.0));
    refused!(Shape, "values of shape [1, 3]", |t| ones(t, &[2, 2]).scatter_add(0, ones(t, &[4, 1]), ones(t, &[1, 3])));
    refused!(Shape, "take_along_axis: an index", |t| ones(t, &[2, 2]).take_along_axis(0, ones(t, &[2, 3])));
    refused!(Domain, "scatter_add: index[1] = 2", |t| ones(t, &[2]).scatter_add(0, t.constant([0.0, 2.0]), 1.0));
    refused!(Limit, "too large", |t| ones(t, &[2]).pad(0, usize::MAX, 1, 0.0));
    refused!(Limit, "too large", |t| ones(t, &[1 << 16]).diag_embed());
}

#[test]
fn a_plan_fails_on_the_replicate_and_with_the_words_of_the_tape() {
    let model = |t: &Tape| {
        let z = t.sample("z", Normal::new(t.param("m", 2.0), 1.0).iid(&[2, 3]));
        Ok(t.cost((z + 0.4).diag_embed().cholesky()))
    };
    let unused = |t: &Tape| {
        t.sample("b", Bernoulli::probs(0.97).iid(&[2])).diag_embed().solve_lower(ones(t, &[2]));
        Ok(t.cost(t.param("m", 2.0)))
    };
    for (model, words) in [(&model as &dyn Fn(&Tape) -> _, "definite"), (&unused, "singular")] {
        let found = compare_plan(600, &Controls::new(), model);
        assert!(
            matches!(&found, Agreement::SameError(e) if e.message().contains(words)),
            "{found:?}"
        );
    }
}

#[test]
fn rows_of_very_different_sizes_are_not_taken_for_singular() {
    let t = Tape::new(0);
    let scales = t.constant([1e-100, 1.0, 1e100]);
    let a = t.constant([[2.0, 1.0, 0.0], [1.0, 2.0, 1.0], [0.0, 1.0, 2.0]])
        * scales
        * scales.unsqueeze(1);
    assert_close(&values(a.logdet()), &[4f64.ln()], 1e-12);
    assert_close(&values(a.cholesky().diagonal().ln().sum()), &[2f64.ln()], 1e-12);
}

#[test]
fn empty_matrices_and_batches_give_empty_results() -> Result<()> {
    for (shape, columns) in [([2, 0, 0], 2), ([0, 3, 3], 2), ([2, 3, 3], 0)] {
        let t = Tape::new(0);
        let a = definite(t.param("a", numbers(&shape, 0)));
        let b = t.param("b", numbers(&[shape[1], columns], 1));
        let x = a.cholesky().cholesky_solve(b) + a.solve(b) + a.tril(0).solve_upper(b);
        assert_eq!(x.shape()?, [shape[0], shape[1], columns]);
        t.cost(x.sum() + a.diagonal().diag_embed().sort(1).top_k(2, 0).0.sum());
        assert!(t.backward()?["a"].as_slice().iter().all(|&slope| slope == 0.0));
    }
    assert_eq!(values(ones(&Tape::new(0), &[2, 0, 0]).logdet()), [0.0; 2]);
    Ok(())
}

#[test]
fn equals_keep_their_order_and_a_nan_is_the_largest() {
    let t = Tape::new(0);
    let x = t.constant([0.0, -f64::NAN, -0.0, f64::INFINITY, -1.0, 0.0, f64::NEG_INFINITY]);
    assert_eq!(values(x.argsort(0)), [6.0, 4.0, 0.0, 2.0, 5.0, 3.0, 1.0]);
    assert_eq!(values(x.top_k(0, 4).1), [1.0, 3.0, 0.0, 2.0]);
}

#[test]
fn an_offset_may_lie_far_outside_the_matrix() {
    let t = Tape::new(0);
    let x = ones(&t, &[2, 3]);
    let sums = [x.tril(isize::MAX), x.tril(isize::MIN), x.triu(isize::MAX), x.triu(isize::MIN)];
    assert_eq!(sums.map(|x| values(x.sum())[0]), [6.0, 0.0, 0.0, 6.0]);
}

#[test]
fn erfc_keeps_its_digits_in_the_far_tail() {
    // By mpmath.
    assert_relative(
        &values(Tape::new(0).constant(20.0).erfc()),
        &[5.395_865_611_607_901e-176],
        1e-13,
    );
}

#[test]
fn a_masked_row_of_missing_data_leaves_the_gradient_of_a_factor_alone() -> Result<()> {
    let gradient = |data: [[f64; 2]; 2], batch: &[usize]| {
        let t = Tape::new(0);
        let l = shifted(t.param("l", numbers(&[batch, &[2, 2]].concat(), 0))).tril(0);
        let log_prob =
            MultivariateNormal::new(t.param("m", [0.1, 0.2]), l).log_prob(t.constant(data));
        t.cost(t.constant([1.0, 0.0]).select(log_prob, 0.0));
        t.backward().map(|gradients| gradients["l"].to_vec())
    };
    for batch in [&[][..], &[2]] {
        assert_eq!(
            gradient([[1.0, 2.0], [f64::NAN; 2]], batch)?,
            gradient([[1.0, 2.0], [0.0; 2]], batch)?
        );
    }
    Ok(())
}

#[test]
fn a_large_factor_and_its_gradient_do_not_depend_on_the_threads() {
    let run = |threads| {
        stochgrad::set_threads(threads);
        let t = Tape::new(0);
        t.cost(definite(t.param("a", numbers(&[260, 260], 0))).cholesky().sin());
        t.backward().unwrap()["a"].to_vec()
    };
    let usual = stochgrad::threads();
    assert!(run(1) == run(3));
    stochgrad::set_threads(usual);
}

#[test]
fn many_draws_share_one_large_factor() -> Result<()> {
    // A copy of the factor for each draw would be more elements than a tensor may have.
    let t = Tape::<f32>::seeded(0);
    let covariance = t.constant(vec![4.0; 1024]).diag_embed();
    let x = t.sample("x", MultivariateNormal::covariance(0.0, covariance).iid(&[2049]));
    // The standard error is 4 √(2 / (1024 · 2049)).
    assert_within(x.square().mean().peek()?.item()?.into(), 4.0, 5.0 * 0.0039);
    Ok(())
}
