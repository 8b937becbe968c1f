//! A plan gives the eager tape's errors, and says why a model cannot be planned.

use std::cell::Cell;

use stochgrad::ErrorKind;
use stochgrad::prelude::*;

/// Checks that some replicates fail and some pass, and that a plan fails each just as the tape does.
#[track_caller]
fn assert_same_errors(model: impl Fn(&Tape) -> Result<()>) -> Vec<Error> {
    let mut t = Tape::new(3);
    let eager: Vec<_> = (0..600)
        .map(|replicate| {
            t.reset_to(replicate);
            model(&t).and_then(|()| t.backward()).err()
        })
        .collect();
    t.reset_to(eager.iter().position(Option::is_none).unwrap() as u64);
    let mut plan = t.plan(&model).unwrap();
    plan.reset_to(0);
    for expected in &eager {
        assert_eq!(&plan.run().err(), expected);
    }
    let (first, mut seen) = (eager.iter().position(Option::is_some).unwrap(), [0, 0]);
    let in_lanes = plan.run_many(0..600, |block| seen[0] += block.costs().len());
    let forward = plan.run_costs(0..600, |block| seen[1] += block.costs().len());
    assert_eq!((&in_lanes.err(), &forward.err(), seen), (&eager[first], &eager[first], [first; 2]));
    plan.run_many(0..first as u64, |_| ()).unwrap();
    eager.into_iter().flatten().collect()
}

#[test]
fn a_check_fails_even_where_no_cost_depends_on_it() {
    assert_same_errors(|t| {
        let scale = t.sample("s", Normal::new(t.param("mu", 2.5), 1.0));
        t.sample("unused", Normal::new(0.0, scale));
        Ok(())
    });
}

#[test]
fn the_first_of_several_faults_is_the_one_reported() {
    let errors = assert_same_errors(|t| {
        let z = t.sample("z", Normal::new(t.param("mu", [1.0, 1.0, 1.0]), 1.0));
        t.cost(t.sample("a", Exponential::new(z.sum() - 1.0)));
        t.cost(t.sample("b", Poisson::new(z)));
        Ok(())
    });
    for owner in ["Exponential", "Poisson"] {
        assert!(errors.iter().any(|error| error.message().starts_with(owner)));
    }
}

#[test]
fn an_op_fails_even_where_no_cost_depends_on_it() {
    assert_same_errors(|t| {
        let n = t.sample("n", Poisson::new(t.param("rate", 0.5)));
        t.constant([1.0, 2.0, 3.0]).gather(0, n);
        t.cost(n);
        Ok(())
    });
}

#[test]
fn a_read_is_refused_with_its_line() {
    let line = line!() + 2;
    let planned = Tape::new(0).plan(|t| {
        t.cost(t.sample("b", Bernoulli::probs(0.5)).item()?);
        Ok(())
    });
    let error = planned.unwrap_err();
    assert_eq!((error.kind(), error.location().line()), (ErrorKind::Unsupported, line));
    assert!(error.message().contains("site `b`"), "{error}");
}

#[test]
fn a_checked_plan_refuses_whatever_changes_between_traces() {
    let calls = Cell::new(0.0);
    let count = || calls.replace(calls.get() + 1.0);
    type Change<'a> = &'a dyn Fn(&Tape) -> Result<f64>;
    let changes: [Change<'_>; 4] = [
        &|_| Ok(count()),
        &|t| t.sample("z", Normal::new(0.0, 1.0)).peek()?.item(),
        &|t| t.input("x", count()).shape().map(|_| 0.0),
        &|t| {
            (0..count() as usize).for_each(|_| t.cost(1.0));
            Ok(0.0)
        },
    ];
    for change in changes {
        let error = Tape::new(0).plan_checked(|t| change(t).map(|x| t.cost(x))).unwrap_err();
        assert!(error.message().contains("changed between two traces"), "{error}");
    }
}

#[test]
fn a_bad_input_is_refused_and_changes_nothing() -> Result<()> {
    let mut plan = Tape::new(0).plan(|t| {
        t.cost(t.input("x", [1.0, 2.0]) + t.input("y", 1.0) + t.input("y", 2.0));
        Ok(())
    })?;
    for (name, expected) in [("x", "expected [2]"), ("y", "several values"), ("z", "no input `z`")]
    {
        let error = plan.set_input(name, 0.0).unwrap_err();
        assert!(error.message().contains(expected), "{error}");
        assert_eq!(error.location().file(), file!());
    }
    assert_eq!(plan.run()?.cost(), 9.0);
    Ok(())
}

#[test]
fn a_parameter_that_is_reshaped_or_removed_is_an_error() -> Result<()> {
    let mut plan = Tape::new(0).plan(crate::chain)?;
    plan.params_mut().insert("a", [1.0, 2.0]);
    assert_eq!(plan.run().unwrap_err().kind(), ErrorKind::Shape);
    plan.params_mut().retain(|name| name != "a");
    assert!(plan.run_many(0..99, |_| ()).unwrap_err().message().contains("no parameter `a`"));
    plan.params_mut().insert("a", 0.9);
    plan.run().map(drop)
}

#[test]
fn a_support_that_leaves_a_fixed_draw_behind_is_an_error() -> Result<()> {
    let mut t = Tape::new(0);
    t.set_controls(Controls::new().fix("u", 0.5));
    let mut plan = t.plan(|t| Ok(t.cost(t.sample("u", Uniform::new(0.0, t.param("top", 1.0))))))?;
    plan.run()?;
    plan.params_mut().insert("top", 0.4);
    assert!(plan.run().unwrap_err().message().contains("outside the support"));
    Ok(())
}

#[test]
fn a_step_that_is_not_finite_names_the_node_and_moves_no_weight() -> Result<()> {
    let model = |t: &Tape, x: f64| {
        t.cost((t.param("w", [1.0, 2.0]) * t.input("x", x)).sqrt());
        Ok(())
    };
    let (mut plan, mut optimizer) = (Tape::new(0).plan(|t| model(t, 1.0))?, Optimizer::adam(0.1));
    // A cost that is NaN, and a finite cost with an infinite slope.
    for (x, w) in [(-1.0, [1.0, 2.0]), (1.0, [1.0, 0.0])] {
        let mut t = Tape::new(0);
        t.params_mut().insert("w", w);
        plan.params_mut().insert("w", w);
        plan.set_input("x", x)?;
        let expected = optimizer.step(&mut t, |t| model(t, x)).unwrap_err();
        assert_eq!(optimizer.step_plan(&mut plan).unwrap_err(), expected);
        assert_eq!(plan.params()["w"].to_vec(), w);
    }
    Ok(())
}
