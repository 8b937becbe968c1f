//! What a plan keeps between runs.

use stochgrad::prelude::*;
use stochgrad_tests::{assert_close, assert_same_gradients, cost_and_gradient};

use crate::{autoencoder, chain};

#[test]
fn a_plan_starts_from_the_state_of_its_tape() -> Result<()> {
    let mut t = Tape::new(11);
    t.params_mut().insert("a", 0.3);
    t.set_controls(Controls::new().estimator("x", Score.moving_average(0.5)).fix_at("x", 2, 0.1));
    for _ in 0..3 {
        chain(&t)?;
        t.backward()?;
        t.reset();
    }
    let mut plan = t.plan(chain)?;
    for _ in 0..3 {
        chain(&t)?;
        assert_same_gradients(plan.run()?, &t.backward()?);
        t.reset();
    }
    Ok(())
}

#[test]
fn inputs_and_parameters_reach_the_next_run_and_what_it_watches() -> Result<()> {
    let mut plan = Tape::new(0).plan_watching(|t| {
        let y = t.param("w", 2.0) * t.input("x", [1.0, 1.0]);
        t.cost(y * t.input("x", [1.0, 1.0]));
        Ok(vec![y, y.sum().ln()])
    })?;
    plan.set_input("x", [3.0, 4.0])?;
    plan.params_mut().insert("w", 10.0);
    assert_eq!(cost_and_gradient(plan.run()?), [250.0, 25.0]);
    assert_eq!(plan.watched()[0].to_vec(), [30.0, 40.0]);
    assert_close(plan.watched()[1].as_slice(), &[70f64.ln()], 1e-11);
    let mut rows = Vec::new();
    plan.run_many(0..50, |block| rows.extend(block.gradient().flatten().copied()))?;
    assert_eq!(rows, [25.0; 50]);
    Ok(())
}

#[test]
fn a_clone_on_another_thread_replays_any_replicate() -> Result<()> {
    let mut plan = Tape::new(2).plan(chain)?;
    let mut copy = plan.clone();
    copy.reset_to(2);
    let third = std::thread::spawn(move || copy.run().cloned()).join().unwrap()?;
    assert_ne!(plan.run()?, &third);
    assert_ne!(plan.run()?, &third);
    assert_eq!(plan.run()?, &third);
    Ok(())
}

#[test]
fn training_a_plan_follows_training_a_tape() -> Result<()> {
    let (mut t, model) = (Tape::new(4), |t: &Tape| autoencoder(t, 2, 4, 6));
    let mut plan = t.plan(model)?;
    let [mut eager, mut planned] = [0; 2].map(|_| Optimizer::sgd(0.05).momentum(0.5));
    for _ in 0..20 {
        assert_same_gradients(planned.step_plan(&mut plan)?, &eager.step(&mut t, model)?);
    }
    Ok(())
}
