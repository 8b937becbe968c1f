//! An (s, S) policy, learned by gradient: when the stock falls below `s`, order it up to `S`.
//!
//! The reorder point `s` enters only through a comparison, so all its gradient is a boundary term.

use stochgrad::prelude::*;

const PERIODS: usize = 30;

fn policy(t: &Tape) -> Result<()> {
    let (low, high) = (t.param("s", 0.0), t.param("S", 5.0));
    let mut stock = high;
    for _ in 0..PERIODS {
        stock -= t.sample("demand", Gamma::new(2.0, 1.0).iid(&[64]));
        let orders = stock.lt(low);
        let cost = 0.5 * stock.relu() + 6.0 * (-stock).relu() + 8.0 * orders; // holding, shortage, ordering
        t.cost(cost.mean() / PERIODS as f64);
        stock = orders.select(high, stock);
    }
    Ok(())
}

fn main() -> Result<()> {
    let (mut t, mut adam) = (Tape::new(0), Optimizer::adam(Schedule::cosine(0.1, 400)));
    for round in 1..=5 {
        let mut cost = 0.0;
        for _ in 0..80 {
            cost += adam.step(&mut t, policy)?.cost() / 80.0;
        }
        let (low, high) = (t.params()["s"].item()?, t.params()["S"].item()?);
        println!("round {round}: s = {low:.2}, S = {high:.2}, at {cost:.3} a period");
    }
    Ok(())
}
