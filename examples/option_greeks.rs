//! The Greeks of a digital option and of a barrier option, from their payoffs as a textbook writes them.
//!
//! Plain backpropagation gives the first 0, and the second the wrong sign in the volatility.

use stochgrad::prelude::*;

const RATE: f64 = 0.03;
const PATHS: usize = 1000;

fn digital(t: &Tape) -> Result<()> {
    let (spot, sigma) = (t.param("spot", 100.0), t.param("sigma", 0.25));
    let z = t.sample("z", Normal::new(0.0, 1.0));
    let price = spot * (RATE - sigma.square() / 2.0 + sigma * z).exp();
    t.cost((-RATE).exp() * price.gt(t.param("strike", 105.0)));
    Ok(())
}

/// An up-and-out call that is watched on 50 dates.
fn barrier(t: &Tape) -> Result<()> {
    let (mut price, sigma) = (t.param("spot", 100.0), t.param("sigma", 0.25));
    let (barrier, dt, mut alive) = (t.param("barrier", 130.0), 1.0 / 50.0, t.constant(1.0));
    for _ in 0..50 {
        let z = t.sample("z", Normal::new(0.0, 1.0).iid(&[PATHS]));
        price *= ((RATE - sigma.square() / 2.0) * dt + sigma * f64::sqrt(dt) * z).exp();
        alive *= price.lt(barrier);
    }
    t.cost(((-RATE).exp() * alive * (price - t.param("strike", 100.0)).relu()).mean());
    Ok(())
}

fn greeks(model: fn(&Tape) -> Result<()>, controls: Controls, runs: u32) -> Result<Params> {
    let (mut t, mut mean) = (Tape::new(0), Params::new());
    t.set_controls(controls);
    for _ in 0..runs {
        model(&t)?;
        for (name, slope) in t.backward()?.iter() {
            let sum = mean.get(name).and_then(Tensor::item).unwrap_or(0.0);
            mean.insert(name, sum + slope.item()? / f64::from(runs));
        }
        t.reset();
    }
    Ok(mean)
}

fn show(
    title: &str,
    model: fn(&Tape) -> Result<()>,
    runs: u32,
    known: &[(&str, f64)],
) -> Result<()> {
    let ours = greeks(model, Controls::new(), runs)?;
    let plain = greeks(model, Controls::new().plain_backprop(), runs)?;
    println!("{title:<22} estimated      known  backprop");
    for &(name, known) in known {
        let (ours, plain) = (ours[name].item()?, plain[name].item()?);
        println!("  slope in {name:<10} {ours:10.5} {known:10.5} {plain:9.5}");
    }
    Ok(())
}

fn main() -> Result<()> {
    // Known from the formula of Black and Scholes, and from dynamic programming.
    show(
        "Digital, one path",
        digital,
        1,
        &[("spot", 0.015179), ("sigma", -0.075651), ("strike", -0.014456)],
    )?;
    let known =
        [("spot", 0.013321), ("sigma", -17.2154), ("barrier", 0.198589), ("strike", -0.244943)];
    show("Barrier, 50,000 paths", barrier, 50, &known)
}
