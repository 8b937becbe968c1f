//! The setting of Mohamed et al. (2020), "Monte Carlo gradient estimation in machine learning":
//! `x ~ N(1, 1)` and the cost `(x - k)²`. Each estimator's variance in the mean is sampled, and laid
//! beside its formula in `d = 1 - k`.

use std::f64::consts::PI;

use stochgrad::prelude::*;
use stochgrad_lab::{Study, Table};

fn study(k: f64) -> Study<'static> {
    let model = move |t: &Tape| {
        t.cost((t.sample("x", Normal::new(t.param("mean", 1.0), 1.0)) - k).square());
        Ok(())
    };
    let best = (1.0 - k).powi(2) + 3.0;
    Study::new(model)
        .variant("score", Controls::new().estimator("x", Score))
        .variant("score, best baseline", Controls::new().estimator("x", Score.baseline(best)))
        .variant("pathwise", Controls::new().estimator("x", Pathwise))
        .variant("measure-valued", Controls::new().estimator("x", MeasureValued::new()))
        .sampled()
        .replicates(20_000)
}

fn formula(label: &str, k: f64) -> f64 {
    let d = 1.0 - k;
    match label {
        "score" => d.powi(4) + 14.0 * d * d + 15.0,
        "score, best baseline" => 8.0 * d * d + 6.0,
        "pathwise" => 4.0,
        _ => 4.0 * d * d * (4.0 - PI) / PI,
    }
}

fn main() -> Result<()> {
    let sweep = Study::sweep("k", [-3.0, -2.0, -1.0, 0.0, 0.5, 0.9, 1.1, 1.5, 2.0, 3.0], study)?;
    let mut table = Table::new(["k", "estimator", "variance", "formula"]);
    for summary in sweep.totals() {
        let (k, label) = (summary.swept().unwrap_or_default(), summary.label());
        table = table.row([
            k.into(),
            label.into(),
            summary.variance().into(),
            formula(label, k).into(),
        ]);
    }
    let mut plot = sweep.variance_plot();
    for (index, summary) in sweep.totals().take(4).enumerate() {
        let curve =
            (0..60).map(|i| -2.95 + 0.1 * f64::from(i)).map(|k| (k, formula(summary.label(), k)));
        plot = plot.reference(if index == 0 { "formulas" } else { "" }, curve);
    }
    plot.save("target/variance_curves.svg")?;
    println!("{table}\nThe curves are in target/variance_curves.svg.");
    Ok(())
}
