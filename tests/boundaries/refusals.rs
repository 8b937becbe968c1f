//! What boundary terms do not serve. Each fix in a message gives the right gradient.

use stochgrad::ErrorKind::Bias;
use stochgrad::prelude::*;

use crate::common::*;
use crate::{PHI, noise, slopes, theta};

#[test]
fn a_read_of_the_pivot_is_refused_and_select_serves() {
    let t = Tape::new(0);
    let (step, line) = (noise(&t, "e").gt(theta(&t)), line!());
    t.cost(if step.item().unwrap() == 1.0 { 3.0 } else { 1.0 });
    assert_refused(t.backward(), Bias, line, &["site `e`", "is read at", "`select`"]);

    let fixed = |t: &Tape| Ok(t.cost(noise(t, "e").gt(theta(t)).select(3.0, 1.0)));
    slopes(fixed, &["theta"], 10).agrees_with(&[-2.0 * PHI]);
}

#[test]
fn the_second_order_is_refused_and_a_shifted_draw_serves() {
    let t = Tape::new(0);
    let (step, line) = (noise(&t, "e").gt(theta(&t)), line!());
    t.cost(step);
    assert_refused(t.hessian(), Bias, line, &["`gt`", "`theta`", "first derivative", "x - theta"]);

    let fixed = |t: &Tape| Ok(t.cost(t.sample("d", Normal::new(0.0 - theta(t), 1.0)).gt(0.0)));
    assert_close(&exact_hessian(fixed, &["theta"]), &[0.3 * PHI], 1e-7);
}

#[test]
fn a_margin_that_is_not_monotone_is_refused_and_noise_of_its_own_serves() {
    let t = Tape::new(0);
    let (step, line) = (noise(&t, "e").sin().gt(theta(&t)), line!());
    t.cost(step);
    assert_refused(
        t.backward(),
        Bias,
        line,
        &["`sin`", "monotone", "Normal::new(x - theta, sigma)"],
    );

    let fixed = |t: &Tape| {
        Ok(t.cost(t.sample("d", Normal::new(noise(t, "e").sin() - theta(t), 0.5)).gt(0.0)))
    };
    stochgrad_lab::Check::new(fixed)
        .max_runs(0)
        .tolerance(0.1)
        .run()
        .unwrap()
        .expect_pass()
        .unwrap();
}

#[test]
fn a_correlated_vector_is_refused_and_its_independent_noise_serves() {
    let fixed = |t: &Tape| {
        let x = t
            .constant([[1.0, 0.0], [0.8, 0.6]])
            .matmul(t.sample("e", Normal::new(0.0, 1.0).iid(&[2])));
        Ok(t.cost(x.sum().gt(theta(t))))
    };
    let slope = -(-0.09_f64 / 7.2).exp() / (std::f64::consts::TAU * 3.6).sqrt();
    slopes(fixed, &["theta"], 4000).agrees_with(&[slope]).rejects(&[-0.276]);
}

#[test]
fn a_pathwise_draw_into_a_jump_is_refused_and_boundary_serves() {
    let model =
        |t: &Tape| Ok(t.cost(t.sample_with("z", Normal::new(theta(t), 1.0), Pathwise).gt(0.0)));
    let t = Tape::new(0);
    assert_refused(model(&t).and_then(|()| t.backward()), Bias, line!() - 2, &["`Boundary`"]);
    let found = exact(model, Controls::new().estimator("z", Boundary), |t| gradient(t, &["theta"]));
    assert_close(&found.mean, &[PHI], 1e-9);
}

#[test]
fn a_plan_whose_only_factor_becomes_0_is_an_error() {
    let model =
        |t: &Tape| Ok(t.cost((noise(t, "e1") + t.param("w", 1.0) * noise(t, "e2")).gt(theta(t))));
    let mut plan = Tape::new(0).plan(model).unwrap();
    plan.params_mut().insert("w", 0.0);
    assert!(plan.run().unwrap_err().message().contains("trace a plan again"));

    let mut t = Tape::new(0);
    t.params_mut().insert("w", 0.0);
    assert_close(&flat(t.plan(model).unwrap().run().unwrap(), &["theta"]), &[-PHI], 1e-9);
}
