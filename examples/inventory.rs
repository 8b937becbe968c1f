//! A shop's restocking rule, optimised through a simulation in plain Rust.
//!
//! Each day the shop may place an order, of a random size, and then meets a random demand. The stock is
//! a Rust integer, and the costs are Rust numbers: only the draws are on the tape.

use stochgrad::prelude::*;

const DAYS: usize = 20;

fn month(t: &Tape) -> Result<()> {
    let (eagerness, caution) = (t.param("eagerness", 0.0), t.param("caution", 0.0));
    let order_size = t.param("log_order_size", 1.0).exp();
    let score = Score.moving_average(0.95);
    let mut stock = 5;
    for _ in 0..DAYS {
        let orders =
            t.sample_with("orders", Bernoulli::logits(eagerness - caution * stock as f64), score);
        if orders.item()? == 1.0 {
            stock += t.sample_with("delivered", Poisson::new(order_size), score).item()? as i64;
            t.cost(6.0); // the delivery fee
        }
        stock -= t.sample("demand", Poisson::new(3.0)).item()? as i64;
        if stock < 0 {
            t.cost(-4.0 * stock as f64); // lost sales
            stock = 0;
        }
        t.cost(0.2 * stock as f64); // storage
    }
    Ok(())
}

fn main() -> Result<()> {
    let (mut t, mut adam) = (Tape::new(0), Optimizer::adam(Schedule::cosine(0.04, 4000)));
    for round in 1..=5 {
        let mut total = 0.0;
        for _ in 0..800 {
            total += adam.step(&mut t, month)?.cost();
        }
        println!("round {round}: {:.2} a day", total / (800 * DAYS) as f64);
    }
    let value = |name| t.params()[name].item();
    let (level, size) = (value("eagerness")? / value("caution")?, value("log_order_size")?.exp());
    println!("order about {size:.0} whenever the stock is below about {level:.0}");
    Ok(())
}
