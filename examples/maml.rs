//! Model-agnostic meta-learning (Finn, Abbeel and Levine 2017), with a policy gradient as its inner step.
//!
//! Each task pays for one of two levers. The learner pulls ten times, takes one step along its estimate of
//! the gradient, and is judged on its next pull. It learns where to start, and how far to step.

use stochgrad::prelude::*;

const TASKS: usize = 64;

fn model(t: &Tape) -> Result<()> {
    let (start, log_step) = (t.param("start", 2.0), t.param("log_step", 0.0));
    let paying = t.sample("task", Bernoulli::probs(0.5).iid(&[TASKS]));
    let logits = start.broadcast(&[TASKS]);
    let pulls = t.sample("pulls", Bernoulli::logits(logits).iid(&[10]));
    let slopes = t.estimate((pulls - paying).square().mean_axis(0), &[logits])?[0];
    let adapted = logits - log_step.exp() * slopes;
    let pull = t.sample_with("pull", Bernoulli::logits(adapted), LeaveOneOut::new(2));
    t.cost((pull - paying).square().mean());
    Ok(())
}

fn main() -> Result<()> {
    let (mut t, mut adam) = (Tape::new(0), Optimizer::adam(0.03));
    for round in 1..=5 {
        let mut mistakes = 0.0;
        for _ in 0..100 {
            mistakes += adam.step(&mut t, model)?.cost();
        }
        let (start, step) = (t.params()["start"].item()?, t.params()["log_step"].item()?.exp());
        println!(
            "round {round}: start {start:.2}, step {step:.1}, wrong on {mistakes:.0}% of tasks"
        );
    }
    Ok(())
}
