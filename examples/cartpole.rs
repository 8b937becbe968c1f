//! A policy learns to balance a pole on a cart. The physics is plain Rust, with the equations and
//! constants of Barto, Sutton and Anderson (1983), less friction.

use stochgrad::prelude::*;

const MOST_STEPS: usize = 200;

/// The cart's place and speed, and the pole's angle and its rate.
type State = [f64; 4];

/// The state 0.02 s after a push, unless the pole has fallen or the cart has left its track.
fn pushed([x, speed, angle, spin]: State, force: f64) -> Option<State> {
    let (cart, pole, half_length, (sin, cos)) = (1.0, 0.1, 0.5, angle.sin_cos());
    let push = (force + pole * half_length * spin * spin * sin) / (cart + pole);
    let turn =
        (9.8 * sin - cos * push) / (half_length * (4.0 / 3.0 - pole * cos * cos / (cart + pole)));
    let slide = push - pole * half_length * turn * cos / (cart + pole);
    let next = [x + 0.02 * speed, speed + 0.02 * slide, angle + 0.02 * spin, spin + 0.02 * turn];
    (next[0].abs() < 2.4 && next[2].abs() < 12f64.to_radians()).then_some(next)
}

fn episode(t: &Tape) -> Result<()> {
    let policy = Linear::new("policy", 4, 1);
    let start = t.sample("start", Uniform::new(-0.05, 0.05).iid(&[4])).value()?;
    let mut state: State = std::array::from_fn(|i| start.as_slice()[i]);
    for _ in 0..MOST_STEPS {
        let logit = policy.forward(t.constant(state) / t.constant([2.4, 1.0, 0.1, 0.5]));
        let right = t.sample_with("right", Bernoulli::logits(logit), Score.moving_average(0.9));
        let Some(next) = pushed(state, 20.0 * right.item()? - 10.0) else { break };
        state = next;
        t.cost(-1.0);
    }
    Ok(())
}

fn main() -> Result<()> {
    let (mut t, mut adam) = (Tape::new(0), Optimizer::adam(0.03));
    for round in 1..=6 {
        let steps =
            (0..100).map(|_| Ok(-adam.step(&mut t, episode)?.cost())).sum::<Result<f64>>()?;
        println!(
            "episodes to {:>3}: {:5.1} steps on average, of at most {MOST_STEPS}",
            100 * round,
            steps / 100.0
        );
    }
    Ok(())
}
