//! Two ops of one's own: one with a derivative, and a black-box simulator with none.

use stochgrad::extend::*;
use stochgrad_lab::Check;

/// `asinh x`. It declares all there is to declare, so draws pass through it pathwise, to any order.
struct Asinh;

impl Op for Asinh {
    fn name(&self) -> &str {
        "asinh"
    }
    fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
        Ok(x[0].map(f64::asinh))
    }
    fn derivative<'t>(
        &self,
        _: usize,
        x: &[Var<'t>],
        _: Var<'t>,
        adjoint: Var<'t>,
    ) -> Result<Var<'t>> {
        Ok(adjoint.times(1.0 / (1.0 + x[0].square()).sqrt()))
    }
    fn smoothness(&self, _: usize) -> Smoothness {
        Smoothness::Smooth
    }
    fn axes(&self, _: usize, _: &[&[usize]]) -> Axes {
        Axes::elementwise()
    }
}

/// How often a ball that is dropped from a height bounces above one unit. It declares only a value, so
/// the engine assumes that it may jump, and scores the draws that feed it.
struct Bounces;

impl Op for Bounces {
    fn name(&self) -> &str {
        "bounces"
    }
    fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
        let heights = |height| std::iter::successors(Some(height), |height| Some(0.6 * height));
        Ok(x[0].map(|height| {
            heights(height).take(100).take_while(|&height| height > 1.0).count() as f64
        }))
    }
}

fn model(t: &Tape) -> Result<()> {
    let mu = t.param("mu", 3.0);
    t.cost(t.sample("wind", Normal::new(mu, 1.0)).apply(Asinh, &[]));
    t.cost(t.sample("height", Normal::new(mu, 1.0)).apply(Bounces, &[]));
    Ok(())
}

fn main() -> Result<()> {
    let t = Tape::new(0);
    model(&t)?;
    println!("{}\n\n{}", t.explain()?, Check::new(model).run()?);
    Ok(())
}
