//! Models on which a careless engine is silently wrong. Each is right, or is an error that names the
//! line and a fix; and the fix, when followed, gives the right answer.

use stochgrad::ErrorKind::{Bias, Shape, Usage};
use stochgrad::inspect::LabelKind;
use stochgrad::prelude::*;

use crate::common::*;

/// The standard normal density at 0.3.
const PHI: f64 = 0.381387815460524;

fn coin(t: &Tape) -> Var<'_> {
    t.sample("b", Bernoulli::logits(t.param("l", 0.0)))
}

fn slope_of(model: impl Model, name: &str) -> Sampled {
    sampled(model, Controls::new(), 20_000, |t| gradient(t, &[name]))
}

#[test]
fn one_node_that_is_declared_twice_is_two_terms() {
    let model = |t: &Tape| {
        let (u, b) = (t.constant(1.0), coin(t));
        t.cost(u);
        Ok(if b.item()? == 1.0 {
            t.cost(u)
        })
    };
    assert_close(&exact_gradient(model, &["l"]).mean, &[0.25], 1e-10);
}

#[test]
fn a_baseline_counts_where_no_cost_is_credited() {
    let model = |t: &Tape| {
        let b = coin(t);
        t.baseline(b, 2.0);
        Ok(if b.item()? == 1.0 {
            t.cost(3.0)
        })
    };
    assert_close(&exact_gradient(model, &["l"]).mean, &[0.75], 1e-10);
    assert_close(&exact_hessian(model, &["l"]), &[0.0], 1e-10);
}

#[test]
fn a_read_of_something_that_moves_with_a_parameter_is_refused() {
    let t = Tape::new(0);
    let (number, line) = ((coin(&t) * t.param("w", 1.0)).item().unwrap(), line!());
    t.cost(number * number);
    assert_refused(t.backward(), Bias, line, &["`w`", "peek", "after `backward`", "comparison"]);

    let t = Tape::new(0);
    let loss = t.param("w", 3.0).square();
    t.cost(loss);
    assert_eq!((loss.peek().unwrap().item(), loss.gt(1.0).item()), (Ok(9.0), Ok(1.0)));
    assert_eq!(
        (gradient(&t, &["w"]), loss.item(), gradient(&t, &["w"])),
        (Ok(vec![6.0]), Ok(9.0), Ok(vec![6.0]))
    );
}

#[test]
fn a_read_of_a_pathwise_draw_is_refused_even_if_nothing_follows() {
    let t = Tape::new(0);
    let z = t.sample("z", Normal::new(t.param("m", 0.3), 1.0));
    let (result, line) = (z.value().and_then(|_| t.backward()), line!());
    assert_refused(result, Bias, line, &["site `z`", "`Score`", "`peek`"]);

    let fixed = |t: &Tape| {
        let z = t.sample_with("z", Normal::new(t.param("m", 0.3), 1.0), Score);
        Ok(if z.item()? > 0.0 {
            t.cost(1.0)
        })
    };
    slope_of(fixed, "m").agrees_with(&[PHI]).rejects(&[0.0]);
}

#[test]
fn a_moving_jump_is_refused_when_the_draw_comes_back_as_a_number() {
    let t = Tape::new(0);
    let eps = t.sample_with("eps", Normal::new(0.0, 1.0), Score).item().unwrap();
    let (step, line) = (t.param("theta", 0.3).gt(eps), line!());
    t.cost(step);
    assert_refused(t.backward(), Bias, line, &["`theta`", "site `eps`", "through the read"]);
}

#[test]
fn a_moving_jump_is_refused_when_the_draw_hides_inside_an_op() {
    struct Above(f64);
    impl stochgrad::extend::Op for Above {
        fn name(&self) -> &str {
            "above"
        }
        fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
            Ok(x[0].map(|x| f64::from(x > self.0)))
        }
        // A black box would be refused whatever it held.
        fn smoothness(&self, _: usize) -> stochgrad::extend::Smoothness {
            stochgrad::extend::Smoothness::Jump
        }
    }
    let t = Tape::new(0);
    let theta = t.param("theta", 0.3);
    let eps = t.sample_with("eps", Normal::new(0.0, 1.0), Score).item().unwrap();
    let (step, line) = (theta.apply(Above(eps), &[]), line!());
    t.cost(step);
    assert_refused(t.backward(), Bias, line, &["the jump of `above`", "`theta`"]);
}

#[test]
fn a_jump_of_a_parameter_and_a_discrete_draw_is_flat_and_accepted() {
    let model = |t: &Tape| Ok(t.cost((t.param("theta", 0.3) + coin(t)).gt(0.5)));
    assert_close(&exact_gradient(model, &["l", "theta"]).mean, &[0.25, 0.0], 1e-10);
}

#[test]
fn pathwise_into_a_jump_or_without_a_path_is_refused() {
    let t = Tape::new(0);
    let z = t.sample_with("z", Normal::new(t.param("m", 0.0), 1.0), Pathwise);
    let (step, line) = (z.gt(0.0), line!());
    t.cost(step + z);
    assert_refused(t.backward(), Bias, line, &["site `z`", "`gt`", "`Score`"]);

    let t = Tape::new(0);
    let (b, line) = (t.sample_with("b", Bernoulli::logits(t.param("l", 0.0)), Pathwise), line!());
    t.cost(b);
    assert_refused(t.backward(), Bias, line, &["site `b`", "no reparameterization", "`Score`"]);
}

#[test]
fn a_cut_path_from_a_draw_needs_a_choice() {
    let line = line!() + 3;
    let model = |t: &Tape| {
        let z = t.sample("z", Normal::new(t.param("m", 1.0), 1.0));
        Ok(t.cost(z * z.stop_gradient()))
    };
    let t = Tape::new(0);
    assert_refused(
        model(&t).and_then(|()| t.backward()),
        Bias,
        line,
        &["site `z`", "`Pathwise`", "`Score`"],
    );

    let cut = |t: &Tape| {
        let gradients = t.backward()?;
        let [label] = gradients.labels() else { panic!("{gradients}") };
        assert_eq!(
            (label.kind(), label.name(), label.location().line()),
            (LabelKind::Cut, "m", line)
        );
        gradient(t, &["m"])
    };
    sampled(model, Controls::new().estimator("z", Pathwise), 2_000, cut)
        .agrees_with(&[1.0])
        .rejects(&[2.0]);
    let whole =
        |t: &Tape| t.backward().inspect(|g| assert!(g.is_unbiased())).map(|g| flat(&g, &["m"]));
    sampled(model, Controls::new().estimator("z", Score), 5_000, whole)
        .agrees_with(&[2.0])
        .rejects(&[1.0]);
}

#[test]
fn a_read_of_a_cut_parameter_is_labelled() {
    let t = Tape::new(0);
    let number = t.param("w", 2.0).stop_gradient().item().unwrap();
    t.cost(number);
    assert_eq!(t.backward().unwrap().labels()[0].name(), "w");
}

#[test]
fn the_choice_does_not_depend_on_the_draw() {
    // On one branch the draw is smooth, and on the other it meets a jump.
    let model = |t: &Tape| {
        let z = t.sample("z", Normal::new(t.param("m", 0.3), 1.0));
        let b = t.sample("b", Bernoulli::logits(2.0 * z));
        Ok(t.cost(if b.item()? == 1.0 { z } else { z.gt(-50.0) * z }))
    };
    sampled(model, Controls::new(), 20_000, |t| {
        assert_eq!(estimator_of(t, "z"), "Score");
        gradient(t, &["m"])
    })
    .agrees_with(&[1.0]);
}

#[test]
fn the_score_of_a_support_that_moves_is_refused() {
    let t = Tape::new(0);
    let (x, line) = (t.sample_with("x", Uniform::new(0.0, t.param("theta", 1.5)), Score), line!());
    t.cost(x.square());
    assert_refused(
        t.backward(),
        Bias,
        line,
        &["site `x`", "`theta`", "`Pathwise`", "fixed support"],
    );

    let fixed = |t: &Tape| {
        Ok(t.cost(
            (t.param("theta", 1.5) * t.sample_with("u", Uniform::new(0.0, 1.0), Score)).square(),
        ))
    };
    slope_of(fixed, "theta").agrees_with(&[1.0]).rejects(&[-0.5]);
}

#[test]
fn a_draw_that_sets_a_closed_support_is_scored() {
    let model = |t: &Tape| {
        let top = t.sample("top", Exponential::new(t.param("rate", 2.0)));
        Ok(t.cost(t.sample_with("x", Uniform::new(0.0, top), Score)))
    };
    slope_of(model, "rate").agrees_with(&[-0.125]).rejects(&[0.125]);
}

#[test]
fn a_kink_between_a_parameter_and_a_draw_is_refused_at_second_order_alone() {
    let t = Tape::new(0);
    let inner = t.param("theta", 0.3).relu() + t.sample("eps", Normal::new(0.0, 1.0));
    let (outer, line) = (inner.relu(), line!());
    t.cost(outer);
    assert_refused(t.hessian(), Bias, line, &["kink", "`relu`", "`theta`", "softplus"]);
    assert!(t.backward().unwrap().is_unbiased());
}

#[test]
fn the_log_prob_of_a_closed_site_is_checked_like_a_cost() {
    let t = Tape::new(0);
    let (z, line) = (t.sample_with("z", Laplace::new(t.param("loc", 0.5), 1.0), Score), line!());
    t.cost(z.abs());
    assert_refused(t.surrogate(2), Bias, line, &["kink", "`loc`"]);
}

#[test]
fn the_derivative_of_a_kink_is_a_jump() {
    let model = |t: &Tape| {
        let z = t.sample("z", Normal::new(t.param("m", 0.3), 1.0));
        Ok(t.cost(t.grad(z.relu(), &[z])?[0]))
    };
    slope_of(model, "m").agrees_with(&[PHI]).rejects(&[0.0]);
}

#[test]
fn a_select_that_is_declared_continuous_is_a_kink() {
    for (declared, first) in [(true, "Pathwise"), (false, "Score")] {
        let t = Tape::new(0);
        let z = t.sample("z", Normal::new(t.param("m", 0.3), 1.0));
        t.cost(if declared {
            z.gt(0.0).select_continuous(z, z.expm1())
        } else {
            z.gt(0.0).select(z, z.expm1())
        });
        assert_eq!(estimator_of(&t, "z"), first);
        assert!(!t.explain_order(2).unwrap().sites()[0].is_open());
    }
}

#[test]
fn an_edge_that_is_absorbed_is_a_jump_unless_the_value_is_known_to_be_inside() {
    type Value = for<'t> fn(&'t Tape, Var<'t>) -> Var<'t>;
    let cases: [(Value, &str); 5] = [
        (|_, z| z, "Score"),
        (|_, z| z.exp(), "Pathwise"),
        (|_, z| 2.0 * z.softplus() + 0.1, "Pathwise"),
        (|_, z| z.sigmoid().broadcast(&[2]).at(1), "Pathwise"),
        (|t, z| t.sample("x", Gamma::new(z.exp(), 1.0)), "Pathwise"),
    ];
    for (value, estimator) in cases {
        let t = Tape::new(0);
        let z = t.sample("z", Normal::new(t.param("m", 5.0), 1.0));
        t.cost(Exponential::new(t.param("rate", 2.0)).log_prob(value(&t, z)).exp());
        assert_eq!(estimator_of(&t, "z"), estimator);
    }
}

#[test]
fn a_distribution_has_no_edge_at_its_own_draw() {
    let t = Tape::new(0);
    let theta = t.param("theta", 1.5);
    for q in [
        Gamma::new(theta, 2.0),
        Uniform::new(0.0, theta),
        Uniform::new(0.0, 1.0).affine(theta, theta).exp(),
    ] {
        t.cost(q.log_prob(t.sample("z", q)));
    }
    assert!(t.explain().unwrap().sites().iter().all(|site| site.is_open()));
}

#[test]
fn a_baseline_that_sees_its_own_draw_is_refused() {
    let t = Tape::new(0);
    let b = t.sample("b", Bernoulli::logits(t.param("l", 0.0)).iid(&[4]));
    t.cost(b);
    let ((), line) = (t.baseline(b, b.mean().stop_gradient()), line!());
    assert_refused(t.backward(), Bias, line, &["site `b`", "LeaveOneOut"]);

    let t = Tape::new(0);
    let b = coin(&t);
    let number = b.item().unwrap();
    let ((), line) = (t.baseline(b, number), line!());
    assert_refused(t.backward(), Bias, line, &["site `b`", "through the read"]);

    let t = Tape::new(0);
    let b = coin(&t);
    let child = t.sample("child", Normal::new(b, 1.0));
    let ((), line) = (t.baseline(b, child), line!());
    assert_refused(t.backward(), Bias, line, &["site `b`"]);
}

#[test]
fn a_baseline_must_fit_its_site() {
    let t = Tape::new(0);
    let b = t.sample("b", Bernoulli::logits(t.param("l", [0.0, 0.0])));
    let ((), line) = (t.baseline(b, t.constant([[1.0], [2.0]])), line!());
    assert_refused(t.backward(), Shape, line, &["[2, 1]", "[2]"]);

    let t = Tape::new(0);
    let ((), line) = (t.baseline(2.0 * coin(&t), 1.0), line!());
    assert_refused(t.backward(), Usage, line, &["`sample` returned"]);
}

#[test]
fn a_cost_that_holds_a_parameter_is_constant_inside_the_score_term() {
    let model = |t: &Tape| Ok(t.cost(t.param("w", 1.0) * coin(t) + t.param("l", 0.0)));
    assert_close(&exact_gradient(model, &["w", "l"]).mean, &[0.5, 1.25], 1e-10);
}

/// `x²`, with nothing declared.
struct Opaque;

impl stochgrad::extend::Op for Opaque {
    fn name(&self) -> &str {
        "opaque"
    }
    fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
        Ok(x[0].map(|x| x * x))
    }
}

#[test]
fn a_parameter_may_reach_a_black_box_only_through_a_draw() {
    let t = Tape::new(0);
    let h = t.param("h", 0.3);
    let (y, line) = ((h + coin(&t)).apply(Opaque, &[]), line!());
    assert_refused(t.grad(2.0 * y, &[h]), Bias, line, &["`opaque`", "parameter `h`"]);
    assert_eq!(t.grad(h * y.gt(0.0), &[h]).unwrap()[0].peek().unwrap(), 1.0.into());
    t.cost(y);
    assert_refused(t.backward(), Bias, line, &["`opaque`", "parameter `h`", "feed it a draw"]);

    let fixed = |t: &Tape| {
        Ok(t.cost(t.sample("z", Normal::new(t.param("h", 0.3), 1.0)).apply(Opaque, &[])))
    };
    slope_of(fixed, "h").agrees_with(&[0.6]).rejects(&[0.0]);
}

#[test]
fn the_slope_of_a_norm_is_a_jump() {
    let model = |t: &Tape| {
        let z = t.sample("z", Normal::new(t.param("h", 0.3), 1.0));
        Ok(t.cost(t.grad(z.norm(), &[z])?[0]))
    };
    slope_of(model, "h").agrees_with(&[2.0 * PHI]).rejects(&[0.0]);
}

#[test]
fn whatever_is_made_after_a_read_may_hold_the_draw() {
    let carriers: [fn(&Tape, f64) -> Var<'_>; 5] = [
        |t, x| t.param("h", 0.3).stop_gradient() + x,
        |t, x| t.constant(x),
        |t, x| t.input("carrier", x),
        |t, x| t.param("carrier", x).stop_gradient(),
        |t, x| t.constant([x, x]),
    ];
    for carrier in carriers {
        let t = Tape::new(0);
        let h = t.param("h", 0.3);
        let eps = t.sample_with("eps", Normal::new(0.0, 1.0), Score).item().unwrap();
        let ((), line) = (t.cost(h.gt(carrier(&t, eps))), line!());
        assert_refused(t.backward(), Bias, line, &["parameter `h`", "through the read"]);
    }
}

#[test]
fn a_cut_needs_a_choice_even_if_its_cost_lies_beyond_a_read() {
    let t = Tape::new(0);
    let z = t.sample("z", Normal::new(t.param("mu", 1.0), 1.0));
    let (cut, line) = (z.stop_gradient(), line!());
    t.cost(z * cut.item().unwrap());
    assert_refused(t.backward(), Bias, line, &["site `z`", "`Pathwise` honours the cut"]);
}

#[test]
fn a_cut_is_labelled_even_if_no_cost_follows_its_read() {
    let t = Tape::new(0);
    t.cost(1.0);
    t.param("w", 2.0).stop_gradient().item().unwrap();
    assert_eq!(t.backward().unwrap().labels()[0].kind(), LabelKind::Cut);
}

#[test]
fn a_fitted_network_that_a_cost_depends_on_is_refused() {
    let t = Tape::new(0);
    let (b, critic) = (coin(&t), t.param("critic", 1.0));
    let ((), line) = (t.learned_baseline(b, critic, "critic"), line!());
    t.cost(b * critic);
    assert_refused(t.backward(), Bias, line, &["`critic`", "parameters of its own"]);
}
