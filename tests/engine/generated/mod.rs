//! Properties of generated graphs. `GRAPHS=20000` runs more of them.

mod continuous;
mod gradients;
mod names;
mod program;
mod replays;
mod widths;

use std::cell::Cell;

use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};

/// Runs `test` on `usual` graphs, or as many as `GRAPHS` says, and gives the share that it counted.
fn share_of<S: Strategy>(
    usual: u32,
    graphs: S,
    test: impl Fn(&S::Value) -> Result<bool, TestCaseError>,
) -> f64 {
    let cases = std::env::var("GRAPHS").map_or(usual, |cases| cases.parse().unwrap());
    let config = ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 60,
        ..Default::default()
    };
    let counted = Cell::new(0);
    let run = |graph| Ok(counted.set(counted.get() + u32::from(test(&graph)?)));
    TestRunner::new(config).run(&graphs, run).unwrap();
    println!("{} of {cases} graphs counted", counted.get());
    f64::from(counted.get()) / f64::from(cases)
}
