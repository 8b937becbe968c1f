//! Gradients inside a model, and plain backpropagation.

use stochgrad::ErrorKind::Bias;
use stochgrad::inspect::LabelKind;
use stochgrad::prelude::*;
use stochgrad_lab::Check;

use crate::common::*;

fn maml(t: &Tape) -> Result<()> {
    let theta = t.param("theta", 0.0);
    let z = t.sample_with("z", Normal::new(theta, 1.0), Pathwise);
    let slope = t.grad((z - 1.0).square(), &[theta])?[0];
    Ok(t.cost((theta - 0.1 * slope - 1.0).square()))
}

#[test]
fn grad_follows_a_pathwise_draw() {
    assert_close(&exact_gradient(maml, &["theta"]).mean, &[-1.28], 1e-7);
    Check::new(maml).run().unwrap().expect_pass().unwrap();
}

#[test]
fn grad_holds_a_discrete_draw_still() {
    let model = |t: &Tape| {
        let theta = t.param("theta", 0.3);
        let q = Bernoulli::logits(theta);
        Ok(t.cost(t.grad(q.log_prob(t.sample("b", q)), &[theta])?[0].square()))
    };
    assert_close(&exact_gradient(model, &["theta"]).mean, &[-0.03639618396], 1e-9);
}

#[test]
fn a_step_along_a_score_estimate() {
    for (by_hand, slope) in [(true, 0.7208878385), (false, 0.7683304718)] {
        let model = move |t: &Tape| {
            let theta = t.param("theta", 0.3);
            let b = t.sample("b", Bernoulli::logits(theta));
            let inner = 3.0 * b + 1.0;
            let g = if by_hand {
                inner * (b - theta.sigmoid())
            } else {
                t.estimate(inner, &[theta])?[0]
            };
            Ok(t.cost(3.0 * t.sample("c", Bernoulli::logits(theta - 0.5 * g)) + 1.0))
        };
        assert_close(&exact_gradient(model, &["theta"]).mean, &[slope], 1e-9);
    }
}

#[test]
fn an_estimate_is_unbiased_and_so_is_the_gradient_of_its_square() {
    // With z ~ N(m, 1), the estimates of the slope of E[z²] are 2z and (z² - 1.5)(z - m).
    let model = |t: &Tape, power: f64| {
        let m = t.param("m", 0.5);
        let z = t.sample("z", Normal::new(m, 1.0));
        t.baseline(z, 1.5);
        Ok(t.cost(t.estimate(z.square(), &[m])?[0].pow(power)))
    };
    for (controls, slope) in [(Controls::new(), 4.0), (Controls::new().estimator("z", Score), 15.5)]
    {
        let of = |t: &Tape| Ok(vec![t.total_cost()?, gradient(t, &["m"])?[0]]);
        assert_close(
            &exact(|t: &Tape| model(t, 1.0), controls.clone(), of).mean,
            &[1.0, 2.0],
            1e-6,
        );
        assert_close(&exact(|t: &Tape| model(t, 2.0), controls, of).mean[1..], &[slope], 1e-6);
    }
}

#[test]
fn a_gate_that_an_estimate_has_followed_may_not_close() {
    let line = line!() + 4;
    let model = |t: &Tape| {
        let sigma = t.param("sigma", 1.0);
        let z = t.sample("z", Normal::new(0.0, sigma));
        Ok(t.cost(t.estimate(z.square(), &[sigma])?[0] + z.gt(0.0)))
    };
    let t = Tape::new(0);
    assert_refused(
        model(&t).and_then(|()| t.backward()),
        Bias,
        line,
        &["inner gradient", "`Score`"],
    );
    let fixed = exact(model, Controls::new().estimator("z", Score), |t| gradient(t, &["sigma"]));
    assert_close(&fixed.mean, &[2.0], 1e-6);
}

#[test]
fn an_estimate_refuses_estimators_that_rerun_and_boundary_terms() {
    let t = Tape::new(0);
    let theta = t.param("theta", 0.3);
    let b = t.sample_with("b", Bernoulli::logits(theta), LeaveOneOut::new(2));
    assert_refused_here(t.estimate(b, &[theta]), Bias, &["reruns"]);
    let step = t.sample("e", Normal::new(0.0, 1.0)).gt(theta);
    assert_refused_here(t.estimate(step, &[theta]), Bias, &["boundary term"]);
    t.cost(theta.square());
    assert_eq!(gradient(&t, &["theta"]).unwrap(), [0.6]);
}

#[test]
fn plain_backpropagation_takes_every_path_and_labels_what_it_let_through() {
    let mut t = Tape::new(0);
    t.set_controls(Controls::new().plain_backprop());
    let (m, line) = (t.param("m", 0.3), line!());
    let z = t.sample_with("z", Normal::new(m, 1.0), Score);
    t.cost(2.0 * z + z.gt(m * m));
    t.cost(t.sample("b", Bernoulli::logits(z)));
    t.cost(z.item().unwrap());
    let gradients = t.backward().unwrap();
    let labels: Vec<_> =
        gradients.labels().iter().map(|own| (own.kind(), own.line().number() - line)).collect();
    assert_eq!(labels, [2, 3, 4].map(|line| (LabelKind::Backprop, line)));
    assert_eq!(flat(&gradients, &["m"]), [2.0]);

    t.reset();
    t.cost(t.sample("z", Normal::new(t.param("m", 0.3), 1.0)).relu());
    assert!(t.backward().unwrap().is_unbiased());
}

#[test]
fn dreg_refuses_a_path_that_an_inner_gradient_has_followed() {
    let t = Tape::new(0);
    let sigma = t.param("sigma", [1.0, 1.0]);
    let z = t.sample_with("z", Normal::new(0.0, sigma), Pathwise);
    let slopes = t.grad(z.square(), &[sigma]).unwrap()[0];
    let (bound, line) = ((slopes + z).log_mean_exp(0, Weighting::Dreg), line!());
    t.cost(bound);
    assert_refused(t.backward(), Bias, line, &["inner gradient"]);
}
