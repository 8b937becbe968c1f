//! Tighter bounds are not necessarily better (Rainforth et al. 2018): with more draws, the plain
//! gradient of the importance-weighted bound tells the encoder less and less. DReG tells it more.

use stochgrad::prelude::*;
use stochgrad_lab::{Plot, Table};

const D: usize = 20;

/// `z ~ N(0, I)` and `x ~ N(z, I)`, with the encoder `N(x/2 + b, 2/3 I)`, which is best at `b = 0`.
fn model(t: &Tape, k: usize, weighting: Weighting) {
    let x = t.constant([1.0; D]);
    let q = Normal::new(0.5 * x + t.param("b", [0.01; D]), (2.0f64 / 3.0).sqrt());
    let z = t.sample("z", q.iid(&[k]));
    let log_p = Normal::new(0.0, 1.0).log_prob(z) + Normal::new(z, 1.0).log_prob(x);
    t.cost(-(log_p - q.log_prob(z)).sum_axis(1).log_mean_exp(0, weighting));
}

/// The mean and the standard deviation of the slope in an element of `b`. All elements are alike.
fn measure(k: usize, weighting: Weighting) -> Result<(f64, f64)> {
    let (mut t, mut slopes) = (Tape::new(0), Vec::new());
    for _ in 0..500 + 10_000 / k {
        model(&t, k, weighting);
        slopes.extend(t.backward()?["b"].to_vec());
        t.reset();
    }
    let n = slopes.len() as f64;
    let mean = slopes.iter().sum::<f64>() / n;
    Ok((mean, (slopes.iter().map(|slope| (slope - mean).powi(2)).sum::<f64>() / n).sqrt()))
}

fn main() -> Result<()> {
    let (mut plain, mut dreg) = (Vec::new(), Vec::new());
    let mut table = Table::new(["k", "signal-to-noise, plain", "DReG"]);
    for k in [1, 3, 10, 30, 100, 300, 1000] {
        // Both are unbiased, so they share one mean. Only DReG can measure it in so few replicates.
        let (signal, dreg_noise) = measure(k, Weighting::Dreg)?;
        let (_, plain_noise) = measure(k, Weighting::Plain)?;
        plain.push((k as f64, signal / plain_noise));
        dreg.push((k as f64, signal / dreg_noise));
        table = table.row([k.into(), (signal / plain_noise).into(), (signal / dreg_noise).into()]);
    }
    let power_law = |points: &[(f64, f64)], power: f64| {
        let (last_k, last) = points[points.len() - 1];
        [1.0, last_k].map(|k| (k, last * (k / last_k).powf(power)))
    };
    Plot::new(
        "The encoder's gradient in an importance-weighted bound",
        "draws k",
        "signal-to-noise",
    )
    .log_x()
    .log_y()
    .line("plain", plain.clone())
    .line("DReG", dreg.clone())
    .reference("slope -1/2", power_law(&plain, -0.5))
    .reference("slope +1/2", power_law(&dreg, 0.5))
    .save("target/rainforth.svg")?;
    println!("{table}\nwrote target/rainforth.svg");
    Ok(())
}
