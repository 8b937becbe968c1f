//! A pathwise site and a score site in one model: its gradient, what the tape did, and a fit.

use stochgrad::prelude::*;

fn model(t: &Tape) -> Result<()> {
    let mu = t.param("mu", 0.5);
    let z = t.sample("z", Normal::new(mu, 1.0)); // becomes mu + eps
    let b = t.sample("b", Bernoulli::logits(z)); // gets a score-function term
    t.cost((z - 2.0).square() + 3.0 * b);
    Ok(())
}

fn main() -> Result<()> {
    let mut t = Tape::new(7);
    model(&t)?;
    println!("{}\n{}\n", t.backward()?, t.explain()?);

    let mut adam = Optimizer::adam(Schedule::cosine(0.05, 5000));
    for _ in 0..5000 {
        adam.step(&mut t, model)?;
    }
    println!("fitted mu = {:.2}", t.params()["mu"].item()?);
    Ok(())
}
