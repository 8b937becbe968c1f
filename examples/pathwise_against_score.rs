//! Pathwise against score on two costs of one normal draw. Pathwise wins on a quadratic. On a fast
//! cosine, whose slope is larger than its value, score does.

use stochgrad::prelude::*;
use stochgrad_lab::Study;

fn quadratic(t: &Tape) -> Result<()> {
    let x = t.sample("x", Normal::new(t.param("m", 1.0), t.param("s", 0.5)));
    t.cost((x + 0.5).square());
    Ok(())
}

fn cosine(t: &Tape) -> Result<()> {
    let x = t.sample("x", Normal::new(t.param("m", 0.3), t.param("s", 0.5)));
    t.cost((4.0 * x).cos());
    Ok(())
}

fn main() -> Result<()> {
    for (name, study) in [("quadratic", Study::new(quadratic)), ("cosine", Study::new(cosine))] {
        let comparison = study
            .estimator("x", Pathwise)
            .estimator("x", Score)
            .estimator("x", Score.moving_average(0.99))
            .estimator("x", MeasureValued::new())
            .run()?;
        let path = format!("target/{name}.html");
        comparison.report(&format!("Pathwise against score on a {name}")).save(&path)?;
        println!("The {name}, with its report in {path}:\n\n{comparison}\n");
    }
    Ok(())
}
