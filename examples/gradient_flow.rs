//! Draws where a model's gradient flows. The README's picture is this one:
//! `cargo run --example gradient_flow && cp target/flow.svg docs/`.

use stochgrad::prelude::*;
use stochgrad_lab::Diagram;

fn model(t: &Tape) -> Result<()> {
    let mu = t.param("mu", 0.5);
    let z = t.sample("z", Normal::new(mu, 1.0)); // becomes mu + eps
    let b = t.sample("b", Bernoulli::logits(z)); // gets a score-function term
    t.cost((z - 2.0).square() + 3.0 * b);
    Ok(())
}

fn main() -> Result<()> {
    let t = Tape::new(7);
    model(&t)?;
    Diagram::of(&t)?.save("target/flow.svg")?;
    println!("{}\nThe diagram is in target/flow.svg.", t.explain()?);
    Ok(())
}
