//! From the objective to the reparameterization trick, in four steps, with each estimate beside the
//! exact answer.

use stochgrad::prelude::*;

const DRAWS: usize = 20_000;

/// The mean and the variance of the gradient in `name`, over many replicates.
fn estimate(
    model: impl Fn(&Tape) -> Result<()>,
    controls: Controls,
    name: &str,
) -> Result<(f64, f64)> {
    let mut t = Tape::new(0);
    t.set_controls(controls);
    let (mut sum, mut squares) = (0.0, 0.0);
    for _ in 0..DRAWS {
        model(&t)?;
        let slope = t.backward()?[name].item()?;
        (sum, squares) = (sum + slope, squares + slope * slope);
        t.reset();
    }
    let mean = sum / DRAWS as f64;
    Ok((mean, squares / DRAWS as f64 - mean * mean))
}

fn show(label: &str, (mean, variance): (f64, f64), exact: f64) {
    let error = (variance / DRAWS as f64).sqrt();
    println!("   {label:<34}{mean:>7.3} ± {error:.3}   exact {exact:.3}   variance {variance:.2}");
}

fn main() -> Result<()> {
    let score = || Controls::new().estimator("x", Score);

    println!("1. The objective is J = E[f(x, θ)], with x ~ q(x; θ). Here θ is in both.");
    let both = |t: &Tape| {
        let theta = t.param("theta", 0.7);
        let x = t.sample("x", Normal::new(theta, 0.8));
        t.cost(theta * x.square() + theta.sin());
        Ok(())
    };
    // J = θ (θ² + 0.8²) + sin θ
    let exact = 3.0 * 0.49 + 0.64 + 0.7f64.cos();
    show("dJ/dθ", estimate(both, Controls::new(), "theta")?, exact);

    println!("2. The gradient does not simply move inside: E[∇f] misses what θ does to q.");
    let inside = |t: &Tape| {
        let theta = t.param("theta", 0.7);
        let x = t.sample("x", Normal::new(theta.stop_gradient(), 0.8)); // labelled: cut by the user
        t.cost(theta * x.square() + theta.sin());
        Ok(())
    };
    show("E[∇f], which is wrong", estimate(inside, Controls::new(), "theta")?, exact);

    println!("3. The score function adds f ∇ln q. A baseline changes only its variance.");
    show("E[∇f + f ∇ln q]", estimate(both, score(), "theta")?, exact);
    let with_baseline = Controls::new().estimator("x", Score.baseline(1.7));
    show("with a baseline", estimate(both, with_baseline, "theta")?, exact);

    println!("4. Reparameterization writes x = θ + 0.8 ε. Its variance is usually lower ...");
    show(
        "E[∇f(θ + 0.8 ε, θ)]",
        estimate(both, Controls::new().estimator("x", Pathwise), "theta")?,
        exact,
    );

    println!("   ... but not always: f = cos 4x.");
    let wavy = |t: &Tape| {
        t.cost((4.0 * t.sample("x", Normal::new(t.param("m", 0.3), 0.5))).cos());
        Ok(())
    };
    let exact = -4.0 * 1.2f64.sin() * (-2f64).exp();
    show("pathwise", estimate(wavy, Controls::new(), "m")?, exact);
    show("score", estimate(wavy, score(), "m")?, exact);

    println!("   And it needs f to be continuous: f = 1[x > 0.5] + x²/2.");
    let step = |t: &Tape| {
        let x = t.sample("x", Normal::new(t.param("m", 0.2), 0.4));
        t.cost(x.gt(0.5) + x.square() / 2.0);
        Ok(())
    };
    let exact = 0.2 + (-0.75f64 * 0.75 / 2.0).exp() / (0.4 * std::f64::consts::TAU.sqrt());
    show(
        "forced pathwise, which is wrong",
        estimate(step, Controls::new().force_pathwise("x"), "m")?,
        exact,
    );
    show("Auto, which sees the jump", estimate(step, Controls::new(), "m")?, exact);
    Ok(())
}
