//! Each refusal names the user's line, the cause and the fix.

use stochgrad::extend::*;

use crate::family::{all, biased, unbiased_for_coins};
use crate::known_answers::toy;
use crate::measure::*;

fn relaxations() -> impl Iterator<Item = AnyEstimator> {
    biased().into_iter().chain([any(Rebar::new(0.5)), any(Relax::new("control"))])
}

fn squared_sum(dist: for<'t> fn(Var<'t>) -> Dist<'t>, n: usize) -> impl Fn(&Tape) -> Result<()> {
    move |t| {
        t.cost(t.sample("z", dist(t.param("a", vec![0.5; n]))).sum().square());
        Ok(())
    }
}

#[test]
fn a_second_order_is_refused() -> Result<()> {
    for estimator in all() {
        let (name, mut t) = (estimator.name(), Tape::new(0));
        t.set_controls(everywhere(estimator));
        toy(&t)?;
        let message = t.surrogate(2).unwrap_err().to_string();
        assert_mentions(&message, &["known_answers.rs", &name, "up to order 1", "`Score`"]);
    }
    Ok(())
}

#[test]
fn a_read_of_the_draw_is_refused() {
    let model = |t: &Tape| {
        let b = t.sample("b", Bernoulli::logits(t.param("a", 0.0)));
        t.cost(if b.item()? > 0.5 { 3.0 } else { 0.0 });
        Ok(())
    };
    for estimator in unbiased_for_coins().into_iter().chain(biased()) {
        assert_mentions(&refusal(estimator, model), &["refusals.rs", "`Score`", "`peek`"]);
    }
}

#[test]
fn a_relaxed_value_may_not_meet_a_jump_or_a_closed_gate() {
    for estimator in relaxations() {
        let jump = refusal(estimator.clone(), |t| {
            t.cost(t.sample("b", Bernoulli::logits(t.param("a", 0.0))).gt(0.5));
            Ok(())
        });
        assert_mentions(&jump, &["refusals.rs", "path ends at", "`LeaveOneOut`"]);

        let t = Tape::new(0);
        let b = t.sample_with("b", Bernoulli::logits(t.param("a", 0.0)), estimator);
        t.cost(t.sample("later", Bernoulli::logits(b)));
        assert_mentions(&t.backward().unwrap_err().to_string(), &["closed gate", "later"]);
    }
}

#[test]
fn a_relaxation_refuses_an_index_and_a_continuous_draw() {
    for estimator in relaxations() {
        let index = refusal(estimator.clone(), squared_sum(|a| Categorical::logits(a), 3));
        assert_mentions(&index, &["refusals.rs", "site `z`", "`OneHotCategorical`"]);
        let normal = refusal(estimator, squared_sum(|a| Normal::new(a, 1.0), 1));
        assert_mentions(&normal, &["Normal", "`Auto`"]);
    }
}

#[test]
fn a_family_that_is_not_served_is_refused() {
    for estimator in [any(Arm), any(DisArm), any(MeasureValued::new())] {
        let message = refusal(estimator, squared_sum(|a| OneHotCategorical::logits(a), 3));
        assert_mentions(&message, &["refusals.rs", "OneHotCategorical", "`LeaveOneOut`"]);
    }
    let transformed = refusal(MeasureValued::new(), squared_sum(|a| Normal::new(a, 1.0).exp(), 1));
    assert_mentions(&transformed, &["exp(Normal)", "no transform"]);
}

#[test]
fn an_infinite_support_is_not_enumerated() {
    for estimator in [Enumerate::new(), Enumerate::each()] {
        let message = refusal(estimator, squared_sum(|a| Poisson::new(a), 1));
        assert_mentions(&message, &["Poisson", "infinitely many", "`MeasureValued`"]);
    }
}

#[test]
fn work_past_the_budget_is_refused_with_its_count() {
    let coins = |n| squared_sum(|a| Bernoulli::logits(a), n);
    assert_mentions(&refusal(Enumerate::new(), coins(20)), &["2^20 = 1048576", "10000", "each()"]);
    assert_mentions(&refusal(Enumerate::new(), coins(200)), &["2^200 combinations"]);
    for estimator in [any(Enumerate::each()), any(MeasureValued::new())] {
        assert_mentions(
            &refusal(estimator, coins(10_000)),
            &["10001 evaluations", "`LeaveOneOut`"],
        );
    }
}

#[test]
fn a_temperature_must_be_positive_and_finite() {
    for bad in [0.0, -1.0, f64::NAN, f64::INFINITY] {
        for estimator in
            [any(GumbelSoftmax::soft(bad)), any(GumbelSoftmax::hard(bad)), any(Rebar::new(bad))]
        {
            let message = refusal(estimator, toy);
            assert_mentions(&message, &["known_answers.rs", "temperature = ", "expected positive"]);
        }
    }
    let t = Tape::<f32>::seeded(0);
    let y = t.sample_with("y", Bernoulli::logits(0.0), GumbelSoftmax::soft(1e-60));
    assert_mentions(&y.peek().unwrap_err().to_string(), &["temperature = 0"]);
}

#[test]
fn leave_one_out_needs_from_two_to_ten_thousand_draws() {
    for k in [0, 1, usize::MAX] {
        let message = refusal(LeaveOneOut::new(k), toy);
        assert_mentions(&message, &["known_answers.rs", &format!("k = {k}; expected from 2")]);
    }
}

#[test]
fn a_score_of_a_moving_support_is_refused() {
    let message = refusal(LeaveOneOut::new(4), squared_sum(|a| Uniform::new(0.0, a), 1));
    assert_mentions(&message, &["refusals.rs", "support"]);
}
