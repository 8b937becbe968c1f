//! Which 3 of 20 features predict best? A draw is a subset, and its cost is that of least squares on it.

use stochgrad::prelude::*;

const ROWS: usize = 100;
const FEATURES: usize = 20;
const USEFUL: [f64; 3] = [4.0, 11.0, 17.0];

fn squared_error<'t>(chosen: Var<'t>, x: &Tensor, y: &Tensor) -> Var<'t> {
    let (x, y) = (chosen.constant(x).gather(0, chosen), chosen.constant(y));
    let weights = x.matmul_transposed(x).solve(x.matmul(y));
    (weights.matmul(x) - y).square().mean()
}

fn main() -> Result<()> {
    let world = Tape::new(1);
    let x = world.sample("x", Normal::new(0.0, 1.0).iid(&[FEATURES, ROWS]));
    let signal = world.constant([2.0, -1.5, 1.0]).matmul(x.gather(0, world.constant(USEFUL)));
    let (x, y) = (x.value()?, world.sample("y", Normal::new(signal, 0.5)).value()?);

    let mut t = Tape::new(0);
    let mut adam = Optimizer::adam(0.05);
    for _ in 0..600 {
        adam.step(&mut t, |t| {
            let choice = PlackettLuce::logits(USEFUL.len(), t.param("logits", [0.0; FEATURES]));
            t.cost(squared_error(t.sample_with("chosen", choice, LeaveOneOut::new(8)), &x, &y));
            Ok(())
        })?;
    }
    let (_, best) = t.constant(&t.params()["logits"]).top_k(0, USEFUL.len());
    println!("chosen {}   true {USEFUL:?}", best.sort(0));
    println!("mean squared error {:.2}   the noise has 0.25", squared_error(best, &x, &y));
    Ok(())
}
