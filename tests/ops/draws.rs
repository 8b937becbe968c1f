//! The matrix and ordering ops beneath draws: their labels, their estimators, their credit and their plans.

use stochgrad::inspect::LabelKind;
use stochgrad::prelude::*;
use stochgrad_lab::Check;
use stochgrad_tests::{assert_plan_agrees, assert_within};

use crate::matrices::{definite, shifted, shuffled};
use crate::pytorch::numbers;

type Formula = for<'t> fn(Var<'t>) -> Var<'t>;

/// The cost is a `formula` of three by three normal draws.
fn model(formula: Formula) -> impl Fn(&Tape) -> Result<()> + Sync {
    move |t| Ok(t.cost(formula(t.sample("z", Normal::new(t.param("m", numbers(&[3, 3], 0)), 1.0)))))
}

fn labels_and_estimator(formula: Formula, order: usize) -> (Vec<LabelKind>, String) {
    let t = Tape::new(0);
    model(formula)(&t).unwrap();
    let explanation = t.explain_order(order).unwrap();
    assert!(explanation.labels().iter().all(|label| label.location().file() == file!()));
    let kinds = explanation.labels().iter().map(|label| label.kind()).collect();
    (kinds, explanation.site("z").unwrap().estimator().to_owned())
}

fn identity(like: Var<'_>) -> Var<'_> {
    like.constant([[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]])
}

fn triangle(z: Var<'_>) -> Var<'_> {
    z.tril(-1) + z.diagonal().exp().diag_embed()
}

/// Of three points, at a random length.
fn correlations(z: Var<'_>) -> Var<'_> {
    let x = z.constant([0.0, 1.0, 2.5]);
    (-((x.unsqueeze(1) - x) / z.at(0).at(0).exp()).square()).exp()
}

fn evidence(k: Var<'_>) -> Var<'_> {
    let (l, y) = (k.cholesky(), k.constant([1.0, -1.0, 0.5]));
    y.matmul(l.cholesky_solve(y))
        + (1.0 / l.diagonal()).ln().sum()
        + l.transpose().solve_upper(y).sum()
}

#[test]
fn a_matrix_that_no_draw_can_make_singular_is_pathwise_and_has_no_label() {
    let sound: [Formula; 29] = [
        |z| (z.matmul_transposed(z) + identity(z)).cholesky().logdet(),
        |z| (z.matmul_transposed(z) + 0.1 * identity(z)).cholesky().solve(z),
        |z| ((z.matmul_transposed(z) + identity(z)) / 3.0).cholesky().transpose().solve(z),
        |z| (z.matmul_transposed(z) + z.at(0).exp().diag_embed()).cholesky().logdet(),
        |z| {
            (z.matmul_transposed(z) + z.param("s", &[], |_| 0.3).square() * identity(z))
                .cholesky()
                .logdet()
        },
        |z| (z.mean().exp() * (identity(z) + 1.0)).cholesky().logdet(),
        |z| (correlations(z) + identity(z)).unsqueeze(0).cholesky().at(0).logdet(),
        |z| z.matmul_transposed(z).assume_invertible().cholesky().logdet(),
        |z| triangle(z).logdet() + triangle(z).solve(z) + triangle(z).transpose().solve(z),
        |z| {
            let l = triangle(z);
            l.matmul_transposed(l).cholesky().logdet()
        },
        |z| z.at(0).exp().diag_embed().matmul(triangle(z)).logdet(),
        |z| (z.at(0).exp().unsqueeze(-1) * triangle(z)).logdet(),
        |z| (z.triu(1) - identity(z)).solve(z),
        |z| z.exp().tril(0).logdet() + z.at(0).exp().diag_embed().logdet(),
        |z| {
            (z * z.constant([[0.0, 0.0, 0.0], [1.0, 0.0, 0.0], [1.0, 1.0, 0.0]]) + identity(z))
                .logdet()
        },
        |z| z.slice(0, ..1).slice(1, ..1).exp().logdet(),
        |z| evidence(z.at(1).at(0).exp() * correlations(z) + z.at(2).exp().diag_embed()),
        |z| evidence(z.at(1).at(0).square() * correlations(z) + 1e-6 * identity(z)),
        |z| {
            evidence(
                z.mean().square() * correlations(z)
                    + z.param("s", &[], |_| 0.3).square() * identity(z),
            )
        },
        |z| evidence(definite(z)),
        |z| {
            let l = triangle(z);
            evidence(l.matmul(l.transpose()))
        },
        |z| {
            MultivariateNormal::covariance(z.at(1), correlations(z) + identity(z)).log_prob(z.at(2))
        },
        |z| triangle(z).solve_lower(z),
        |z| (z * z.constant([[1.0; 3]; 3]).triu(1) + identity(z)).unsqueeze(0).solve_upper(z),
        |z| (z.param("l", &[3, 3], |_| 1.0).tril(0) * z.exp()).solve_lower(z),
        |z| definite(z).cholesky().stack(0, &[identity(z)]).at(0).solve_lower(z),
        |z| shifted(z.param("a", &[3, 3], |_| 0.5)).solve(z),
        |z| {
            shifted(z.tanh()).assume_invertible().solve(z)
                + shifted(z.tanh()).assume_invertible().logdet()
        },
        |z| 1.0 / z.constant([1.0; 2]).scatter_add(0, z.constant([0.0, 1.0, 1.0]), z.at(0).exp()),
    ];
    for (index, formula) in sound.into_iter().enumerate() {
        for order in [1, 2] {
            assert_eq!(
                labels_and_estimator(formula, order),
                (vec![], "Pathwise".into()),
                "{index}"
            );
        }
    }
}

#[test]
fn a_matrix_that_a_draw_may_make_singular_is_labelled() {
    let unsound: [Formula; 21] = [
        |z| z.matmul_transposed(z).cholesky().logdet(),
        |z| z.tril(0).logdet(),
        |z| z.exp().tril(1).logdet(),
        |z| (triangle(z) + 1.0).logdet(),
        |z| triangle(z).exp().solve(z),
        |z| (triangle(z) + triangle(z).transpose()).logdet(),
        |z| (triangle(z) + z.slice(0, ..1).slice(1, ..1).exp()).logdet(),
        |z| z.tril(0).matmul(triangle(z)).logdet(),
        |z| (z.square().tril(0) + z.constant([1.0, 0.0, 1.0]).diag_embed()).logdet(),
        // Each has a positive diagonal, and touches a singular matrix.
        |z| (z.slice(1, ..2).matmul_transposed(z.slice(1, ..2)) + 1.0).cholesky().logdet(),
        |z| (z.square() * identity(z) + z.constant([[1.0; 3]; 3])).cholesky().solve(z),
        |z| z.solve(identity(z)),
        |z| z.exp().logdet(),
        |z| z.matmul_transposed(z).cholesky().solve_lower(z),
        |z| z.transpose().matmul(z).cholesky().cholesky_solve(z),
        |z| z.solve_lower(identity(z)),
        |z| (z.tril(-1).exp() + z.diagonal().diag_embed()).solve_upper(z),
        |z| (z.exp().triu(1) + z.square().tril(0)).solve_lower(z),
        |z| (z.triu(1) + z.tril(-1) + identity(z)).roll(0, 1).solve_lower(z),
        |z| (z.mean().square() * correlations(z)).cholesky().solve_lower(z),
        |z| (z.assume_invertible() + 1.0).logdet(),
    ];
    for (index, formula) in unsound.into_iter().enumerate() {
        assert_eq!(labels_and_estimator(formula, 1).0, [LabelKind::Singular], "{index}");
    }
    // This is `|z|`, whose kink matters from the second order on.
    let size: Formula = |z| z.at(0).square().diag_embed().cholesky();
    assert_eq!([1, 2].map(|order| labels_and_estimator(size, order).0.len()), [0, 1]);
}

/// `ln det` of the triangle is the sum of the diagonal of `z`.
#[test]
fn the_determinant_of_a_random_triangle_has_an_unbiased_gradient() {
    assert_unbiased(3.0, |t| {
        Ok(t.cost(
            triangle(t.sample("z", Normal::new(t.param("m", 0.3), 1.0).iid(&[3, 3]))).logdet(),
        ))
    });
}

#[test]
fn places_are_jumps_and_sorted_values_are_kinks() {
    let estimators = |formula| [1, 2].map(|order| labels_and_estimator(formula, order).1);
    let kinks: [Formula; 2] = [|z| z.sort(0).at(0), |z| z.top_k(1, 2).0];
    assert_eq!(kinks.map(estimators), [["Pathwise", "Score"]; 2]);
    let jumps: [Formula; 3] = [
        |z| z.argsort(0) * z,
        |z| z.top_k(1, 2).1,
        |z| z.scatter_add(0, z.floor().clamp(0.0, 2.0), 1.0).square(),
    ];
    assert_eq!(jumps.map(estimators), [["Score"; 2]; 3]);
}

#[test]
fn gradients_through_a_random_covariance_pass_the_check_at_both_orders() -> Result<()> {
    let model = |t: &Tape| {
        let z = t.sample("z", Normal::new(t.param("m", 0.3), 0.4)).broadcast(&[3, 3]);
        Ok(t.cost(evidence(correlations(z) + z.at(2).sigmoid().diag_embed())))
    };
    [1, 2].into_iter().try_for_each(|order| Check::new(model).order(order).run()?.expect_pass())
}

/// The mean estimate is within five standard errors of the `truth`, and that margin rules out 0.
#[track_caller]
fn assert_unbiased(truth: f64, model: impl Fn(&Tape) -> Result<()>) {
    const DRAWS: u64 = 40_000;
    let mut slopes = Vec::<f64>::new();
    let mut plan = Tape::new(0).plan(model).unwrap();
    assert!(plan.run().unwrap().is_unbiased());
    plan.run_many(0..DRAWS, |block| slopes.extend(block.gradient().flatten())).unwrap();
    let mean = slopes.iter().sum::<f64>() / DRAWS as f64;
    let error = slopes.iter().map(|x| (x - mean).powi(2)).sum::<f64>().sqrt() / DRAWS as f64;
    assert!(5.0 * error < 0.2 * truth.abs(), "{error}");
    assert_within(mean, truth, 5.0 * error + 1e-9);
}

/// That of a normal distribution around 0.
fn density(x: f64, variance: f64) -> f64 {
    (-x * x / (2.0 * variance)).exp() / (std::f64::consts::TAU * variance).sqrt()
}

#[test]
fn gradients_through_an_order_of_draws_are_unbiased() {
    // The first draw is the larger with chance Φ(1 / √2), whose slope is the density of their difference.
    let (chance, slope) = (0.760_249_938_906_523_3, density(1.0, 2.0));
    let cases: [(Formula, f64); 4] = [
        (|z| z.sort(0).at(1), chance),
        (|z| z.top_k(0, 1).0, chance),
        (|z| z.argsort(0).at(0), slope),
        (|z| z.top_k(0, 1).1, -slope),
    ];
    for (formula, truth) in cases {
        assert_unbiased(truth, |t| {
            let means = t.param("m", [1.0]).pad(0, 0, 1, 0.0);
            Ok(t.cost(formula(t.sample("z", Normal::new(means, 1.0)))))
        });
    }
}

/// The cost counts where a `formula` of two by two shifted draws is above 1/2.
fn threshold(formula: Formula) -> impl Fn(&Tape) -> Result<()> {
    move |t| {
        let e = t.sample("e", Normal::new(0.0, 1.0).iid(&[2, 2]));
        Ok(t.cost(formula(e + t.param("shift", 0.2)).gt(0.5)))
    }
}

#[test]
fn a_threshold_on_a_diagonal_a_triangle_a_padding_or_an_erfc_gets_its_boundary_term() {
    // `erfc` is 1/2 at 0.4769...
    let cases: [(Formula, f64); 4] = [
        (|x| x.pad(0, 1, 2, 0.0).view(&[-1]), 4.0 * density(0.3, 1.0)),
        (|x| x.diagonal().diag_embed().sum_axis(0), 2.0 * density(0.3, 1.0)),
        (|x| x.tril(0).sum_axis(1), density(0.3, 1.0) + 2.0 * density(0.1, 2.0)),
        (|x| x.at(0).erfc(), -2.0 * density(0.276_936_276_204_469_9, 1.0)),
    ];
    cases.into_iter().for_each(|(formula, truth)| assert_unbiased(truth, threshold(formula)));
}

#[test]
fn a_threshold_with_no_root_is_refused_by_the_name_of_the_op_in_the_way() {
    let cases: [(Formula, &str); 6] = [
        (|x| x.sort(0), "sort"),
        (|x| x.top_k(0, 1).0, "top_k"),
        (|x| x.constant([[1.0, 0.0], [1.0, 1.0]]).solve_lower(x), "solve_lower"),
        (|x| x.constant([0.0; 2]).scatter_add(0, x.constant([1.0; 2]), x.at(0)), "scatter_add"),
        (|x| x.exp().diag_embed().cholesky(), "cholesky"),
        (|x| x.exp().diag_embed().logdet(), "logdet"),
    ];
    for (formula, name) in cases {
        let t = Tape::new(0);
        threshold(formula)(&t).unwrap();
        let error = t.backward().unwrap_err();
        assert!(error.message().contains(&format!("since `{name}` at")), "{error}");
    }
}

#[test]
fn each_problem_of_a_batch_is_credited_with_its_own_cost() -> Result<()> {
    let formulas: [Formula; 4] = [
        |b| (b + 1.0).diag_embed().cholesky().diagonal(),
        |b| (b + 1.0).diag_embed().logdet(),
        |b| shifted(identity(b)).solve(b.unsqueeze(-1)),
        |b| {
            MultivariateNormal::covariance(b.sort(1), identity(b))
                .log_prob(b.pad(1, 1, 0, 0.0).top_k(1, 3).1)
        },
    ];
    for formula in formulas {
        let t = Tape::new(0);
        t.cost(formula(t.sample("b", Bernoulli::logits(t.param("l", 0.0)).iid(&[4, 3]))).sin());
        let explanation = t.explain()?;
        let axes: Vec<_> =
            explanation.sites()[0].terms().map(|term| term.axes().to_vec()).collect();
        assert_eq!(axes, [[(0, 0)]]);
    }
    Ok(())
}

fn plans_agree<T: Float>(n: usize, replicates: u64) {
    assert_plan_agrees(replicates, |t: &Tape<T>| {
        let z = t.sample("z", Normal::new(t.param("m", numbers::<T>(&[n, n], 0)), 0.1));
        let (fixed, b) = (t.param("a", numbers::<T>(&[n, n], 1)), z.slice(1, ..1).exp());
        let pair = z.stack(0, &[fixed]);
        let top = z.top_k(0, 1).0;
        let results = [
            MultivariateNormal::covariance(z.at(0), definite(z)).log_prob(fixed.at(0)),
            definite(pair).cholesky().cholesky_solve(b),
            shifted(fixed).solve_lower(pair) + shifted(z).solve_upper(fixed),
            shuffled(z).solve(b) + shuffled(z).logdet(),
            z.tril(-1) + z.triu(0).erfc() + pair.diagonal().diag_embed(),
            t.sample("w", MultivariateNormal::covariance(0.0, definite(z)).iid(&[2])),
            pair.permute(&[2, 0, 1]).cumsum(0),
            z.sort(1).pad(0, 1, 1, top.sum()).view(&[-1]),
        ];
        results.into_iter().for_each(|result| t.cost(result.sin()));
        let k =
            t.sample("k", Categorical::logits(t.param("l", numbers::<T>(&[n], 2))).iid(&[2, 1]));
        let order = (t.constant(numbers::<T>(&[n, n], 3)) + k.sum()).sin().argsort(1);
        Ok(t.cost(z.scatter_add(0, k, top).square() + z.take_along_axis(1, order).cumsum(1)))
    });
}

#[test]
fn plans_and_lanes_agree_with_the_tape() {
    [(1, 20), (3, 8), (3, 300), (11, 13), (20, 3)]
        .into_iter()
        .for_each(|(n, count)| plans_agree::<f64>(n, count));
    plans_agree::<f32>(3, 5);
}
