//! Sound models that stay pathwise and unlabelled, and the poles and edges that are labelled.

use stochgrad::inspect::LabelKind;
use stochgrad::prelude::*;
use stochgrad_lab::Check;

use crate::common::*;

type Function = for<'t> fn(&'t Tape, Var<'t>) -> Var<'t>;

fn draws(t: &Tape) -> Var<'_> {
    t.sample("z", Normal::new(t.param("m", [0.3, -0.2, 0.5]), 0.5))
}

fn labels_of(cost: Function, controls: Controls) -> (Vec<LabelKind>, String) {
    let mut t = Tape::new(0);
    t.set_controls(controls);
    t.cost(cost(&t, draws(&t)));
    (
        t.backward().unwrap().labels().iter().map(|label| label.kind()).collect(),
        estimator_of(&t, "z"),
    )
}

fn gamma<'t>() -> Dist<'t> {
    Gamma::new(2.0, 1.5)
}

fn beta<'t>() -> Dist<'t> {
    Beta::new(2.0, 3.0)
}

#[test]
fn a_prior_closes_no_gate_however_its_argument_is_written() {
    let priors: [Function; 9] = [
        |_, z| gamma().log_prob(z.exp().pow(-2.0)),
        |_, z| gamma().log_prob(z.exp().sum()),
        |_, z| gamma().log_prob(z.exp().cumsum(0)),
        |t, z| gamma().log_prob(t.input("x", [[1.0, 2.0, 0.5]]).matmul(z.exp())),
        |t, z| -gamma().log_prob(z.exp() * t.input("x", 2.0)).mean() * t.input("weight", 0.5),
        |_, z| beta().log_prob(1.0 - z.sigmoid()),
        |_, z| beta().log_prob((z.tanh() + 1.0) / 2.0),
        |t, z| beta().log_prob((z * t.param("w", 2.0)).sigmoid().clamp(1e-6, 1.0 - 1e-6)),
        |_, z| gamma().log_prob(z.softplus().pow(1.5).cumsum(0)).log_mean_exp(0, Weighting::Plain),
    ];
    for prior in priors {
        assert_eq!(labels_of(prior, Controls::new()), (vec![], "Pathwise".into()));
        let check = Check::new(|t| Ok(t.cost(prior(t, draws(t)))));
        check.tolerance(0.2).floor(0.1).run().unwrap().expect_pass().unwrap();
    }
}

#[test]
fn an_edge_whose_infinity_is_absorbed_is_a_jump() {
    let absorbed: [Function; 4] = [
        |_, z| gamma().log_prob(z).exp(),
        |_, z| gamma().log_prob(z).max(-5.0),
        |_, z| gamma().log_prob(z).logsumexp(0),
        |t, z| t.sample("b", Bernoulli::probs(0.5)).times(gamma().log_prob(z + 20.0)),
    ];
    for cost in absorbed {
        assert_eq!(labels_of(cost, Controls::new()).1, "Score");
    }
}

#[test]
fn a_run_that_crosses_an_edge_is_labelled_by_tape_and_plan() {
    let line = line!() + 2;
    let model = |t: &Tape| {
        Ok(t.cost(-gamma().log_prob(t.sample("z", Normal::new(t.param("m", 0.5), 1.0)))))
    };
    let (mut t, mut crossings) = (Tape::new(0), 0);
    let mut plan = t.plan(model).unwrap();
    for _ in 0..20 {
        model(&t).unwrap();
        let (eager, is_outside) =
            (t.backward().unwrap(), t.draws().unwrap()[0].value().item().unwrap() < 0.0);
        let labels: Vec<_> =
            eager.labels().iter().map(|label| (label.kind(), label.line().number())).collect();
        assert_eq!(labels, if is_outside { vec![(LabelKind::Edge, line)] } else { vec![] });
        assert_eq!(plan.run().unwrap().labels(), eager.labels());
        crossings += u32::from(is_outside);
        t.reset();
    }
    assert!((1..20).contains(&crossings));
}

#[test]
fn a_divisor_that_a_draw_may_bring_to_0_is_labelled() {
    let poles: [Function; 5] = [
        |_, z| z / z.abs(),
        |_, z| 1.0 / z,
        |_, z| z.pow(-2.0),
        |_, z| 1.0 / (z.exp() - 1.0),
        |t, z| 1.0 / (z + t.param("w", 9.0)),
    ];
    for cost in poles {
        assert_eq!(labels_of(cost, Controls::new()), (vec![LabelKind::Pole], "Pathwise".into()));
    }
    // A score is right across it, unless a parameter moves it too.
    let scored = || Controls::new().estimator("z", Score);
    assert_eq!(labels_of(poles[0], scored()).0, []);
    assert_eq!(
        labels_of(|t, z| (z - t.param("w", 0.3)) / (z - t.param("w", 0.3)).abs(), scored()).0,
        [LabelKind::Pole]
    );
}

#[test]
fn a_root_is_labelled_at_the_second_order_alone() {
    let t = Tape::new(0);
    t.cost(draws(&t).square().sqrt());
    assert!(t.backward().unwrap().is_unbiased());
    assert_eq!(t.hessian().unwrap().gradients().labels()[0].kind(), LabelKind::Pole);
}

#[test]
fn a_safe_divisor_is_not_labelled() {
    let safe: [Function; 10] = [
        |_, z| (z - z.mean()) / ((z - z.mean()).square().mean() + 1e-5).sqrt(),
        |_, z| z / ((z * z).mean() + 1e-5).sqrt(),
        |_, z| z.exp() / z.exp().sum(),
        |_, z| z / z.softplus(),
        |t, z| Normal::new(0.0, z.exp() * t.input("s", 1.0)).log_prob(z),
        |t, z| z / (t.param("w", 2.0) * z.exp() + t.param("v", 1.0)),
        |_, z| 1.0 / (1.0 - z.sigmoid()),
        |_, z| 1.0 / (z + 20.0).within(1.0, f64::INFINITY),
        |t, z| z / t.sample("g", Gamma::new(z.exp() + 3.0, 1.0)),
        |t, z| z.pow(2.0) / t.param("w", 2.0) + z.abs().pow(t.param("p", 2.0)),
    ];
    for (index, cost) in safe.into_iter().enumerate() {
        assert_eq!(labels_of(cost, Controls::new()), (vec![], "Pathwise".into()), "case {index}");
    }
}

#[test]
fn a_declared_range_is_checked_on_every_run() {
    let t = Tape::new(0);
    let (x, line) = (t.param("x", 0.5).within(1.0, 2.0), line!());
    t.cost(x);
    assert_refused(t.backward(), stochgrad::ErrorKind::Domain, line, &["0.5", "from 1.0 to 2.0"]);
}

#[test]
fn a_jump_of_discrete_values_is_flat() {
    // Of the four rows, those above 1 cost `w` times themselves.
    let minibatch = |t: &Tape| {
        let rows = (4.0 * t.sample("u", Uniform::new(0.0, 1.0))).floor();
        let x = t.constant([0.5, 1.0, 2.0, 3.0]).gather(0, rows) * t.param("w", 0.8);
        Ok(t.cost(x.gt(1.0).select(x, 0.0)))
    };
    assert_close(&exact_gradient(minibatch, &["w"]).mean, &[1.25], 1e-6);

    let t = Tape::new(0);
    let b = t.sample("b", Bernoulli::logits(draws(&t)));
    t.cost((b * t.param("w", 1.0)).gt(0.5));
    assert_eq!(gradient(&t, &["w"]).unwrap(), [0.0]);
}

#[test]
fn noise_that_no_parameter_moves_may_be_read_and_a_prior_may_follow() {
    let model = |t: &Tape| {
        let w = t.param("w", 2.0);
        let e = t.sample("e", Normal::new(0.0, 1.0)).item()?;
        Ok(t.cost(w * e * e - gamma().log_prob(w)))
    };
    assert_close(&exact_gradient(model, &["w"]).mean, &[1.0 - 0.5 + 1.5], 1e-7);
}

#[test]
fn a_gradient_says_when_auto_has_passed_over_a_path() {
    let t = Tape::new(0);
    let (step, line) = (draws(&t).gt(0.0), line!());
    t.cost(step + t.sample("e", Normal::new(0.0, 1.0)).gt(0.0));
    let text = t.backward().unwrap().to_string();
    assert!(
        text.contains(&format!("accepted.rs:{line}: site `z` has a path")) && !text.contains("`e`"),
        "{text}"
    );
}

#[test]
fn a_class_that_has_no_chance_is_never_tried() {
    let estimators: [Controls; 2] =
        [Enumerate::new(), Enumerate::each()].map(|own| Controls::new().estimator("k", own));
    for controls in estimators {
        let model = |t: &Tape| {
            let logits = t.param("a", 0.0) * t.constant([0.0, 0.0, 1.0])
                + t.constant([f64::NEG_INFINITY, 0.0, 0.0]);
            let k = t.sample("k", Categorical::logits(logits));
            Ok(t.cost(-Normal::new(0.0, k).log_prob(t.constant(0.0))))
        };
        assert_close(
            &exact(model, controls, |t| gradient(t, &["a"])).mean,
            &[2.0_f64.ln() / 4.0],
            1e-10,
        );
    }
}

#[test]
fn missing_data_is_an_error_unless_it_is_masked() {
    let model = |t: &Tape, mask: [f64; 3]| {
        let (x, counts) =
            (t.input("x", [[2.0], [f64::NAN], [1.0]]), t.input("y", [3.0, 1.0, f64::NAN]));
        let rate = x.matmul(t.param("w", [0.0])).exp();
        let log_prob = Poisson::new(rate).log_prob(counts);
        Ok(t.cost(t.input("mask", mask).select(log_prob, 0.0)))
    };
    assert_close(&exact_gradient(|t: &Tape| model(t, [1.0, 0.0, 0.0]), &["w"]).mean, &[4.0], 1e-12);
    let t = Tape::new(0);
    let error = model(&t, [1.0, 1.0, 0.0]).and_then(|()| t.backward()).unwrap_err();
    assert!(error.message().contains("rate[1] = NaN") && error.line().file() == file!(), "{error}");
}

#[test]
fn bounds_serve_merged_axes_stacked_draws_and_masks() {
    #[derive(Clone, Copy, PartialEq)]
    enum Form {
        Plain,
        Merged,
        Stacked,
        Masked,
    }
    let model = |t: &Tape, weighting: Weighting, is_discrete: bool, form: Form| {
        let m = t.param("m", [0.3, -0.4]);
        let q = if is_discrete { Bernoulli::logits(m) } else { Normal::new(m, 1.0) };
        let z = match form {
            Form::Stacked => t.stack(0, &[t.sample("z", q), t.sample("z", q)]),
            _ => t.sample("z", q.iid(&[2])),
        };
        let x = if form == Form::Merged {
            (z.reshape(&[4]) - 0.2).square().reshape(&[2, 2])
        } else {
            (z - 0.2).square()
        };
        let bound = (-x - q.log_prob(z)).log_mean_exp(0, weighting);
        Ok(t.cost(if form == Form::Masked {
            t.input("mask", [1.0, 0.0]).select(bound, 0.0)
        } else {
            bound
        }))
    };
    for (weighting, is_discrete) in [(Weighting::Vimco, true), (Weighting::Dreg, false)] {
        for form in [Form::Merged, Form::Stacked, Form::Masked] {
            let check = Check::new(|t| model(t, weighting, is_discrete, form));
            check.max_runs(2000).floor(0.05).run().unwrap().expect_pass().unwrap();
        }
    }
    // The same estimator has the same variance, however its draws are laid out.
    let variance = |form| {
        exact_gradient(move |t: &Tape| model(t, Weighting::Vimco, true, form), &["m"]).variance
    };
    assert_close(&variance(Form::Merged), &variance(Form::Plain), 1e-9);
    assert_close(&variance(Form::Stacked), &variance(Form::Plain), 1e-9);
    assert_close(&variance(Form::Masked), &[variance(Form::Plain)[0], 0.0], 1e-9);
}

#[test]
fn enumeration_sees_rows_through_a_merged_axis() {
    let model = |t: &Tape| -> Result<()> {
        let b = t.sample_with(
            "b",
            Bernoulli::logits(t.param("a", 0.0)).iid(&[5, 6, 2]),
            Enumerate::new(),
        );
        Ok(t.cost(b.reshape(&[30, 2]).sum_axis(1).square().reshape(&[5, 6])))
    };
    let t = Tape::new(0);
    model(&t).unwrap();
    // Each row has E[(b₁ + b₂)²] = 2p + 2p².
    assert_close(&gradient(&t, &["a"]).unwrap(), &[30.0], 1e-10);
}

#[test]
fn stacked_weights_that_share_a_draw_are_refused() {
    let t = Tape::new(0);
    let q = Bernoulli::logits(t.param("a", 0.0));
    let (first, second) = (t.sample("b", q), t.sample("b", q));
    let (bound, line) =
        (t.stack(0, &[first, first + second]).log_mean_exp(0, Weighting::Vimco), line!());
    t.cost(bound);
    assert_refused(t.backward(), stochgrad::ErrorKind::Bias, line, &["not independent"]);
}

#[test]
fn a_merged_axis_that_is_only_partly_a_sites_stays_mixed() {
    // Each factor merges the site's first axis with another one.
    let model = |t: &Tape| {
        let a = t.param("a", 0.3) * t.constant(Tensor::from_fn(&[2, 2, 2], |i| (i as f64).sin())?);
        let b = t.sample("b", Bernoulli::logits(a));
        let merged = b.sum_axis(1).reshape(&[4]) * b.sum_axis(2).reshape(&[4]);
        Ok(t.cost(merged.reshape(&[2, 2]).square()))
    };
    Check::new(model).run().unwrap().expect_pass().unwrap();
}

#[test]
fn an_edge_before_a_read_is_a_jump_and_a_black_box_is_not_discrete() {
    let t = Tape::new(0);
    let z = t.sample("z", Normal::new(t.param("m", 5.0), 1.0));
    t.cost(gamma().log_prob(z).stop_gradient().item().unwrap());
    assert_eq!(estimator_of(&t, "z"), "Score");

    struct Opaque;
    impl stochgrad::extend::Op for Opaque {
        fn name(&self) -> &str {
            "opaque"
        }
        fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
            Ok(x[0].clone())
        }
    }
    let t = Tape::new(0);
    t.cost(t.sample("e", Normal::new(0.0, 1.0)).apply(Opaque, &[]).gt(t.param("theta", 0.3)));
    assert!(t.backward().unwrap_err().message().contains("`opaque`"));
}
