//! A particle filter's estimate of the log-evidence is a lower bound on average. Learning the proposal
//! tightens it (Maddison and others 2017). The gradient includes the score of each resampling, which
//! is often dropped.

use std::f64::consts::TAU;

use stochgrad::prelude::*;

/// `x = DECAY x + Normal(0, 1)`, from 0, and `y = x + Normal(0, NOISE)`.
const DECAY: f64 = 0.8;
const NOISE: f64 = 0.3;
const SEEN: [f64; 10] = [0.9, 1.8, 0.7, -0.6, -1.9, -1.1, 0.4, 0.2, 1.5, 2.3];
const PARTICLES: usize = 4;
const FILTERS: usize = 64;

fn negative_bound(t: &Tape) -> Result<()> {
    // The proposal starts as the dynamics: a bootstrap filter.
    let (keep, gain) = (t.param("keep", DECAY), t.param("gain", 0.0));
    let scale = t.param_in("scale", 1.0, Constraint::positive());
    let mut x = t.constant(0.0).broadcast(&[PARTICLES, FILTERS]);
    for y in SEEN {
        let proposal = Normal::new(keep * x + gain * y, scale);
        let next = t.sample("x", proposal);
        let log_joint = Normal::new(DECAY * x, 1.0).log_prob(next)
            + Normal::new(next, NOISE).log_prob(t.constant(y));
        let log_weights = log_joint - proposal.log_prob(next);
        t.cost(-log_weights.log_mean_exp(0, Weighting::Plain).mean());
        let choice = Categorical::logits(log_weights.transpose()).iid(&[PARTICLES]);
        x = next.take_along_axis(0, t.sample_with("parents", choice, Score.moving_average(0.9)));
    }
    Ok(())
}

/// The exact log-evidence.
fn kalman() -> f64 {
    let (mut mean, mut variance, mut evidence) = (0.0, 0.0, 0.0);
    for y in SEEN {
        (mean, variance) = (DECAY * mean, DECAY * DECAY * variance + 1.0);
        let (miss, total) = (y - mean, variance + NOISE * NOISE);
        evidence -= ((TAU * total).ln() + miss * miss / total) / 2.0;
        (mean, variance) = (mean + variance / total * miss, variance * NOISE * NOISE / total);
    }
    evidence
}

fn main() -> Result<()> {
    let mut plan = Tape::new(0).plan(negative_bound)?;
    let bound =
        |plan: &mut Plan| (0..100).map(|_| Ok(-plan.run()?.cost() / 100.0)).sum::<Result<f64>>();
    println!("a bootstrap filter of {PARTICLES} particles  {:7.2}", bound(&mut plan)?);
    let mut adam = Optimizer::adam(Schedule::cosine(0.03, 1500));
    for _ in 0..1500 {
        adam.step_plan(&mut plan)?;
    }
    println!("with the learned proposal          {:7.2}", bound(&mut plan)?);
    println!("the exact log-evidence, by Kalman  {:7.2}", kalman());
    Ok(())
}
