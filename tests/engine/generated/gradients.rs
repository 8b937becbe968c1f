//! Every generated graph is right or refused, and most are accepted.

use proptest::prelude::*;
use stochgrad::ErrorKind;
use stochgrad::prelude::*;
use stochgrad_lab::{Check, Exact, Verdict};

use super::program::{A, Action, B, Program, programs, transformed_programs};
use super::share_of;
use crate::common::*;

/// The exact mean of the estimate along one direction, at each order up to `order`, beside differences
/// of the exact expected cost. It is a screen, many times quicker than a whole check.
fn agrees_along_a_line(program: &Program, order: usize) -> Result<bool> {
    const DIRECTION: [f64; 2] = [0.8, 0.6];
    let has_real = program.steps.iter().any(|step| step.0 == Action::Real);
    let (h, tolerance) = if has_real { (0.02, 2e-3) } else { (2e-4, 1e-5) };
    let exact = || Exact::new(|t: &Tape| program.run(t)).tolerance(1e-6).max_runs(2000);
    let along = |g: Vec<f64>| g[0] * DIRECTION[0] + g[1] * DIRECTION[1];
    let vector = Params::new().with("a", DIRECTION[0]).with("b", DIRECTION[1]);
    // Each mean is moved away from 0, where no relative error can be met.
    let found = exact().expectation(|t| {
        let slope = along(gradient(t, &["a", "b"])?);
        let curvature =
            if order > 1 { along(flat(&t.hessian_vector(&vector)?, &["a", "b"])) } else { 0.0 };
        Ok([t.total_cost()?, slope, curvature].map(|x| x + 1.0).into())
    })?;
    let cost = |step: f64| {
        let params =
            Params::new().with("a", A + step * DIRECTION[0]).with("b", B + step * DIRECTION[1]);
        Ok::<_, Error>(exact().params(params).expectation(|t| Ok(vec![t.total_cost()? + 1.0]))?[0])
    };
    let (up, down) = (cost(h)?, cost(-h)?);
    let truth = [(up - down) / (2.0 * h), (up - 2.0 * found[0] + down) / (h * h)];
    Ok((0..order)
        .all(|i| (found[i + 1] - 1.0 - truth[i]).abs() <= tolerance * (1.0 + truth[i].abs())))
}

/// Whether the graph is shown right. It may be refused, or be too noisy to tell, but never fail. The
/// checker judges whatever the screen does not clear.
fn passes(program: &Program, order: usize) -> Result<bool, TestCaseError> {
    let check =
        || Check::new(|t: &Tape| program.run(t)).order(order).max_runs(2000).max_draws(2000).run();
    let findings = match agrees_along_a_line(program, order) {
        Ok(true) => return Ok(true),
        Err(error) if error.kind() == ErrorKind::Bias => Err(error),
        _ => check(),
    };
    match findings {
        Ok(findings) => {
            prop_assert!(findings.verdict() != Verdict::Fail, "order {order}: {findings}");
            Ok(findings.verdict() == Verdict::Pass)
        }
        Err(error) => {
            prop_assert!(
                matches!(error.kind(), ErrorKind::Bias | ErrorKind::Unsupported),
                "{error}"
            );
            prop_assert!(
                ["program.rs", "continuous.rs"]
                    .iter()
                    .any(|file| error.location().file().ends_with(file)),
                "{error}"
            );
            // What is refused at second order may still have a gradient.
            if order > 1 {
                passes(program, 1)?;
            }
            Ok(false)
        }
    }
}

#[test]
fn gradients_and_hessians_are_right_or_refused() {
    assert!(share_of(300, programs(false), |program| passes(program, 2)) > 0.6);
}

#[test]
fn mixed_estimators_are_right_or_refused() {
    assert!(share_of(200, programs(true), |program| passes(program, 1)) > 0.25);
}

#[test]
fn transformed_draws_are_right_or_refused() {
    assert!(share_of(40, transformed_programs(false), |program| passes(program, 2)) > 0.25);
}

#[test]
fn transformed_draws_under_mixed_estimators_are_right_or_refused() {
    assert!(share_of(60, transformed_programs(true), |program| passes(program, 1)) > 0.1);
}

/// A gradient is held against the expected cost, which is itself made of the draws and their `log_prob`.
#[test]
fn a_transformed_draw_and_its_log_prob_follow_the_change_of_variables() {
    let agree = |program: &Program| {
        let [found, expected] = [false, true].map(|by_hand| {
            let t = Tape::new(3);
            Program { by_hand, ..program.clone() }.run(&t).and_then(|()| t.total_cost())
        });
        assert_close(&[found?], &[expected?], 1e-9);
        Ok(true)
    };
    share_of(1000, transformed_programs(false), agree);
}

#[test]
fn backward_is_the_gradient_of_the_surrogate() {
    for any_estimator in [false, true] {
        let agree = |program: &Program| {
            let t = Tape::new(3);
            let Ok(direct) = program.run(&t).and_then(|()| gradient(&t, &["a", "b"])) else {
                return Ok(false);
            };
            let surrogate = t.surrogate(1).unwrap();
            let slopes = t.grad(surrogate, &[t.param("a", 0.0), t.param("b", 0.0)]).unwrap();
            let found = [slopes[0], slopes[1], surrogate].map(|x| x.item().unwrap());
            assert_close(&found, &[direct[0], direct[1], t.total_cost().unwrap()], 1e-9);
            Ok(true)
        };
        assert!(share_of(2000, programs(any_estimator), agree) > 0.3);
        assert!(share_of(300, transformed_programs(any_estimator), agree) > 0.15);
    }
}

#[test]
fn plans_and_lanes_agree_with_the_eager_tape() {
    for any_estimator in [false, true] {
        // A scale that is sometimes negative, so that errors are compared too.
        let agree = |program: &Program| {
            let model = |t: &Tape| {
                program.run(t)?;
                if program.steps[0].3.is_multiple_of(4) {
                    t.sample("risky", Normal::new(0.0, t.sample("scale", Normal::new(1.5, 1.0))));
                }
                Ok(())
            };
            let agreement = compare_plan(REPLICATES, &Controls::new(), &model);
            Ok(matches!(agreement, Agreement::SameNumbers | Agreement::SameError(_)))
        };
        assert!(share_of(1000, programs(any_estimator), agree) > 0.25);
        assert!(share_of(200, transformed_programs(any_estimator), agree) > 0.1);
    }
}
