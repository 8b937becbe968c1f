//! A Gaussian process learns its kernel by the evidence, and then predicts.

use stochgrad::prelude::*;

const POINTS: usize = 150;
const TRUTH: [(&str, f64); 3] = [("length", 1.5), ("height", 2.0), ("noise", 0.3)];

/// The covariance of the function at each of `a` with the function at each of `b`.
fn kernel<'t>(a: Var<'t>, b: Var<'t>, [length, height, _]: [Var<'t>; 3]) -> Var<'t> {
    height.square() * (-0.5 * ((a.unsqueeze(1) - b) / length).square()).exp()
}

fn covariance<'t>(x: Var<'t>, settings: [Var<'t>; 3]) -> Var<'t> {
    kernel(x, x, settings) + settings[2].square().broadcast(&[POINTS]).diag_embed()
}

fn learned(t: &Tape) -> [Var<'_>; 3] {
    TRUTH.map(|(name, _)| t.param_in(name, 1.0, Constraint::positive()))
}

fn main() -> Result<()> {
    let world = Tape::new(1);
    let x = world.sample("x", Uniform::new(0.0, 50.0).iid(&[POINTS]));
    let truth = TRUTH.map(|(_, value)| world.constant(value));
    let y = world.sample("y", MultivariateNormal::covariance(0.0, covariance(x, truth)));
    let (x, y) = (x.value()?, y.value()?);

    let (mut t, mut adam) = (Tape::new(0), Optimizer::adam(Schedule::cosine(0.1, 150)));
    for _ in 0..150 {
        adam.step(&mut t, |t| {
            let prior = MultivariateNormal::covariance(0.0, covariance(t.constant(&x), learned(t)));
            t.cost(-prior.log_prob(t.constant(&y)));
            Ok(())
        })?;
    }
    for ((name, truth), found) in TRUTH.into_iter().zip(learned(&t)) {
        println!("{name:<6} {found:.2}   true {truth:.2}");
    }

    let (x, y, new) = (t.constant(&x), t.constant(&y), t.constant([10.0, 20.0, 30.0]));
    let mean_at = |settings| kernel(new, x, settings).matmul(covariance(x, settings).solve(y));
    println!("the mean at {new} is {:.2}", mean_at(learned(&t)));
    println!(
        "with the true kernel it is {:.2}",
        mean_at(TRUTH.map(|(_, value)| t.constant(value)))
    );
    Ok(())
}
