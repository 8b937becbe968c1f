//! Work that could easily grow as the square of its size. The benchmark times it; here it must be
//! right, and leave the tape no longer than it needs.

use stochgrad::extend::*;
use stochgrad_tests::{assert_close, assert_plan_agrees};

use crate::common::*;

#[test]
fn hessian_vector_products_leave_nothing_on_the_tape() -> Result<()> {
    let mut t = Tape::new(0);
    t.set_controls(Controls::new().node_limit(100));
    t.cost(t.param("w", [1.0, 2.0]).pow(3.0));
    for step in (0..500).map(f64::from) {
        let product = t.hessian_vector(&Params::new().with("w", [step, 1.0]))?;
        assert_close(&product["w"].to_vec(), &[6.0 * step, 12.0], 1e-14);
    }
    Ok(())
}

#[test]
fn the_adjoints_of_slices_add_into_their_whole() -> Result<()> {
    let model = |t: &Tape| {
        let w = t.param("w", Tensor::from_fn(&[300], |i| i as f64)?);
        (0..300).for_each(|i| t.cost(w.at(i) * w.at(i / 2)));
        Ok(())
    };
    let slope = |i: usize| (i / 2 + if i < 150 { 4 * i + 1 } else { 0 }) as f64;
    let t = Tape::new(0);
    model(&t)?;
    assert_eq!(t.backward()?["w"].to_vec(), (0..300).map(slope).collect::<Vec<_>>());
    assert_plan_agrees(2, model);
    Ok(())
}

/// A tensor of draws by classes would be past the limit of 2³¹ elements.
#[test]
fn many_draws_over_many_classes_need_no_table_of_both() -> Result<()> {
    const COUNT: usize = 60_000;
    let t = Tape::new(0);
    let logits = t.param("logits", Tensor::zeros(&[COUNT])?);
    let draws = t.sample("k", Categorical::logits(logits).iid(&[COUNT]));
    t.cost(draws);
    let mut expected = vec![-draws.sum().peek()?.item()? / COUNT as f64; COUNT];
    draws.peek()?.as_slice().iter().for_each(|&k| expected[k as usize] += k);
    assert_close(&t.backward()?["logits"].to_vec(), &expected, 1e-7);
    Ok(())
}

#[test]
fn each_step_may_fit_a_baseline_of_its_own() -> Result<()> {
    let (t, mut coins) = (Tape::new(0), vec![0.0]);
    let mut x = t.constant(0.0);
    for step in 0..2000 {
        let (name, before) = (format!("v{step}"), x);
        x = t.sample("b", Bernoulli::logits(t.param("a", 0.3) * before));
        t.learned_baseline(x, t.param(&name, 1.0), &name);
        t.cost(x);
        coins.push(x.peek()?.item()?);
    }
    let gradients = t.backward()?;
    for step in [0, 700, 1999] {
        let cost_to_go: f64 = coins[step + 1..].iter().sum();
        assert_eq!(gradients[&format!("v{step}")].item()?, 2.0 * (1.0 - cost_to_go));
    }
    Ok(())
}

fn chain(t: &Tape, estimator: impl Estimator + Copy) -> Result<Gradients> {
    let mut x = t.constant(0.0);
    for _ in 0..3000 {
        x = t.sample_with("b", Bernoulli::logits(t.param("a", 0.3) * x), estimator);
        t.cost(x);
    }
    t.backward()
}

#[test]
fn a_rerun_at_each_step_of_a_long_chain_is_refused_with_a_fix_that_works() {
    let error = chain(&Tape::new(0), LeaveOneOut::new(2)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Limit);
    assert!(error.message().contains("`Score.moving_average(0.9)`"), "{error}");
    assert!(chain(&Tape::new(0), Score.moving_average(0.9)).is_ok());
}

#[test]
fn an_empty_batch_with_many_values_is_not_enumerated() {
    let t = Tape::new(0);
    let counts = Binomial::logits(100_000_000, t.param("l", 0.0)).iid(&[0]);
    t.cost(t.sample_with("k", counts, Enumerate::each()));
    assert_refused(t.backward(), ErrorKind::Unsupported, line!() - 1, &["`LeaveOneOut`"]);
}
