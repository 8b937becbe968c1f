//! Bayesian logistic regression by variational inference, on minibatches.

use stochgrad::prelude::*;

const ROWS: usize = 2000;
const BATCH: usize = 50;
const TRUE_WEIGHTS: [f64; 3] = [1.5, -2.0, 0.5];

fn main() -> Result<()> {
    // A tape is a handy source of made-up data too.
    let world = Tape::new(1);
    let x = world.sample("x", Normal::new(0.0, 1.0).iid(&[ROWS, 3]));
    let y = world.sample("y", Bernoulli::logits(x.matmul(world.constant(TRUE_WEIGHTS))));
    let (x, y) = (x.value()?, y.value()?);

    let negative_elbo = |t: &Tape| {
        // The batch is a draw like any other. It has no parameter, so it needs no gradient.
        let rows = (ROWS as f64 * t.sample("rows", Uniform::new(0.0, 1.0).iid(&[BATCH]))).floor();
        let (x, y) = (t.constant(&x).gather(0, rows), t.constant(&y).gather(0, rows));

        let q = Normal::new(t.param("loc", [0.0; 3]), t.param("log_scale", [0.0; 3]).exp());
        let w = t.sample("w", q);
        let log_likelihood = Bernoulli::logits(x.matmul(w)).log_prob(y).mean() * ROWS as f64;
        t.cost(t.kl(q, Normal::new(0.0, 3.0)).sum() - log_likelihood);
        Ok(())
    };

    let (mut t, mut adam) = (Tape::new(0), Optimizer::adam(Schedule::cosine(0.05, 5000)));
    for _ in 0..5000 {
        adam.step(&mut t, negative_elbo)?;
    }
    let (loc, scale) = (t.params()["loc"].to_vec(), t.params()["log_scale"].map(f64::exp).to_vec());
    for (i, truth) in TRUE_WEIGHTS.iter().enumerate() {
        println!("w[{i}] = {:+.2} ± {:.2}   true {truth:+.2}", loc[i], scale[i]);
    }
    Ok(())
}
