//! Fits against posteriors that are known in closed form or by quadrature.

// A model of one line reads best as `Ok(m.observe(..))`.
#![allow(clippy::unit_arg)]

mod data;
mod guides;
mod known;
mod misuse;
mod trust;

use stochgrad::prelude::*;
use stochgrad_infer::Posterior;

/// Made-up standard normal numbers.
fn noise(seed: u64, count: usize) -> Vec<f64> {
    let t = Tape::new(seed);
    t.sample("noise", Normal::new(0.0, 1.0).iid(&[count])).value().unwrap().to_vec()
}

/// Each element's mean is within a tenth of its standard deviation, and that is within a tenth of itself.
/// The table's own standard errors are 0.016 and 0.011.
#[track_caller]
fn assert_moments(posterior: &Posterior, name: &str, expected: &[(f64, f64)]) {
    let (means, sds) =
        (posterior.mean(name).unwrap().to_vec(), posterior.sd(name).unwrap().to_vec());
    assert_eq!(means.len(), expected.len());
    for ((mean, sd), (true_mean, true_sd)) in means.iter().zip(sds).zip(expected) {
        let is_close = (mean - true_mean).abs() < 0.1 * true_sd && (sd / true_sd - 1.0).abs() < 0.1;
        assert!(is_close, "{name}: {mean} ± {sd}; expected {true_mean} ± {true_sd}\n{posterior}");
    }
}

/// The mean and the standard deviation of a density between two bounds, by the midpoint rule.
fn by_quadrature(low: f64, high: f64, density: impl Fn(f64) -> f64) -> (f64, f64) {
    let points = || (0..20_000).map(|i| low + (high - low) * (f64::from(i) + 0.5) / 20_000.0);
    let [mass, first, second] =
        [0, 1, 2].map(|power| points().map(|x| x.powi(power) * density(x)).sum::<f64>());
    (first / mass, (second / mass - (first / mass).powi(2)).sqrt())
}
