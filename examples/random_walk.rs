//! A walk that climbs less readily the higher it is (Arya, Schauer, Schäfer and Rackauckas 2022), under
//! three estimators. One chosen rerun serves all hundred steps.

use stochgrad::prelude::*;
use stochgrad_lab::{Advisor, Study};

fn walk(t: &Tape) -> Result<()> {
    let (p, mut x) = (t.param("p", 100.0), t.constant(0.0));
    for _ in 0..100 {
        x += 2.0 * t.sample("up", Bernoulli::probs((-x / p).exp())) - 1.0;
    }
    t.cost(x.square());
    Ok(())
}

fn main() -> Result<()> {
    let comparison = Study::new(walk)
        .estimator("up", Score)
        .estimator("up", Score.baseline(2340.0))
        .estimator("up", MeasureValued::new().reruns(1))
        .reference("p", 26.09309) // by dynamic programming
        .sampled()
        .replicates(5000)
        .run()?;
    println!("{comparison}\n\n{}", Advisor::new(walk).seconds(3.0).run()?);
    Ok(())
}
