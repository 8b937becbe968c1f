//! A policy gradient on a decision process of two states, whose dynamics are a plain Rust loop.
//!
//! Each cost is credited to the draws that were read before it, so declaring costs step by step gives
//! cost-to-go with nothing more to write.

use stochgrad::prelude::*;

/// By state and action: the cost, and the chance of moving to state 1.
const COSTS: [[f64; 2]; 2] = [[1.0, 2.0], [0.0, -3.0]];
const MOVES: [[f64; 2]; 2] = [[0.1, 0.8], [0.7, 0.4]];
const STEPS: i32 = 3;

fn episode(t: &Tape) -> Result<()> {
    let policy = t.param("logits", [-0.3, 0.5]);
    let mut state = 0;
    for step in 0..STEPS {
        let action =
            t.sample_with("action", Bernoulli::logits(policy.at(state)), Score.moving_average(0.9));
        let action = action.item()? as usize;
        t.cost(0.9f64.powi(step) * COSTS[state][action]);
        state = t.sample("state", Bernoulli::probs(MOVES[state][action])).item()? as usize;
    }
    Ok(())
}

/// The expected cost of a policy, by dynamic programming.
fn value(logits: &[f64]) -> f64 {
    let earlier = |later: [f64; 2], _| {
        [0, 1].map(|s| {
            let q = |a: usize| COSTS[s][a] + 0.9 * (later[0] + MOVES[s][a] * (later[1] - later[0]));
            q(0) + (q(1) - q(0)) / (1.0 + (-logits[s]).exp())
        })
    };
    (0..STEPS).fold([0.0; 2], earlier)[0]
}

fn main() -> Result<()> {
    let (mut t, mut adam) = (Tape::new(0), Optimizer::adam(0.03));
    episode(&t)?;
    println!("{}\n", t.explain()?);
    println!("at the start          expected cost {:+.3}", value(&[-0.3, 0.5]));
    for round in 1..=4 {
        for _ in 0..500 {
            adam.step(&mut t, episode)?;
        }
        println!(
            "after {:>4} episodes   expected cost {:+.3}",
            500 * round,
            value(t.params()["logits"].as_slice())
        );
    }
    println!("always action 1       expected cost {:+.3}", value(&[f64::INFINITY; 2]));
    Ok(())
}
