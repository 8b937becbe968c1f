//! The variance of one entry of the gradient, as the cost `|z|²` gains dimensions. Pathwise does not
//! notice them. Nor does score with credit by element, but with the total cost it grows as their square.

use stochgrad::prelude::*;
use stochgrad_lab::Study;

fn study(dimension: f64) -> Study<'static> {
    let model = move |t: &Tape| {
        // The parameter moves the first element alone.
        let first = t.constant(Tensor::from_fn(&[dimension as usize], |i| f64::from(i == 0))?);
        let z = t.sample("z", Normal::new(t.param("mu", 1.0) * first, 1.0));
        t.cost(z.square());
        Ok(())
    };
    let total = |estimator| Controls::new().estimator("z", estimator).total_credit("z");
    Study::new(model)
        .variant("pathwise", Controls::new().estimator("z", Pathwise))
        .variant("score, by element", Controls::new().estimator("z", Score))
        .variant("score, total cost", total(Score.baseline(0.0)))
        .variant("score, total cost less its mean", total(Score.baseline(dimension + 1.0)))
        .reference("mu", 2.0)
        .sampled()
        .replicates(10_000)
}

fn main() -> Result<()> {
    let sweep = Study::sweep("dimension", [1.0, 3.0, 10.0, 30.0, 100.0], study)?;
    sweep.report("Variance against dimension").save("target/dimension.html")?;
    println!("{sweep}\nThe plots are in target/dimension.html.");
    Ok(())
}
