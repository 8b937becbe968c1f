//! Every generated graph is right or refused, and most are accepted. `GRAPHS=20000` runs more of them.

use std::cell::Cell;

use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};
use stochgrad::prelude::*;

use crate::common::*;
use crate::program::{Program, programs};

/// Runs `test` on `usual` graphs, or as many as `GRAPHS` says, and gives the share that it counted.
fn share_of(
    usual: u32,
    any_estimator: bool,
    test: impl Fn(&Program) -> Result<bool, TestCaseError>,
) -> f64 {
    let cases = std::env::var("GRAPHS").map_or(usual, |cases| cases.parse().unwrap());
    let config = ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 300,
        ..Default::default()
    };
    let counted = Cell::new(0);
    let run = |program: Program| Ok(counted.set(counted.get() + u32::from(test(&program)?)));
    TestRunner::new(config).run(&programs(any_estimator), run).unwrap();
    println!("{} of {cases} graphs counted", counted.get());
    f64::from(counted.get()) / f64::from(cases)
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
        assert!(share_of(2000, any_estimator, agree) > 0.3);
    }
}
