//! Properties of generated graphs. `GRAPHS=20000` runs more of them.

mod continuous;
mod gradients;
mod names;
mod program;
mod replays;
mod widths;

use std::cell::Cell;

use proptest::prelude::*;

/// Runs `test` on `usual` graphs, or as many as `GRAPHS` says, and gives the share that it counted.
fn share_of<S: Strategy>(
    usual: u32,
    graphs: S,
    test: impl Fn(&S::Value) -> Result<bool, TestCaseError>,
) -> f64 {
    let mut runner = crate::common::graph_runner(usual);
    let cases = runner.config().cases;
    let counted = Cell::new(0);
    let run = |graph| Ok(counted.set(counted.get() + u32::from(test(&graph)?)));
    runner.run(&graphs, run).unwrap();
    println!("{} of {cases} graphs counted", counted.get());
    f64::from(counted.get()) / f64::from(cases)
}
