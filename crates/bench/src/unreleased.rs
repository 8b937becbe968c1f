//! The models that the release cannot express. Its side of the benchmark is built without them.

use stochgrad::prelude::*;

use crate::case::Case;
use crate::models::{self, Model, Network};

/// The states of `hmm`.
const STATES: usize = 5;

/// A VAE whose two strided convolutions take 28 pixels to 7, and whose decoder mirrors them.
pub fn conv(case: Case) -> Network {
    let (Case { size: batch, .. }, narrow, wide) = (case, case.hidden, 2 * case.hidden);
    let down = [("down.0", 1, narrow), ("down.1", narrow, wide)]
        .map(|(name, from, to)| Conv2d::new(name, from, to, 4).stride(2).padding(1));
    let up = [("up.0", wide, narrow), ("up.1", narrow, 1)]
        .map(|(name, from, to)| ConvTranspose2d::new(name, from, to, 4).stride(2).padding(1));
    let encoder = Linear::new("encoder.0", wide * 49, 40);
    let decoder = Linear::new("decoder.0", 20, wide * 49);
    Box::new(move |t, x| {
        let x = t.input("x", x.clone());
        let features =
            down.iter().fold(x.reshape(&[batch, 1, 28, 28]), |x, layer| layer.forward(x).relu());
        let log_likelihood = |z| {
            let features = decoder.forward(z).relu().reshape(&[batch, wide, 7, 7]);
            let logits = up[1].forward(up[0].forward(features).relu());
            Bernoulli::logits(logits.reshape(&[batch, 784])).log_prob(x).sum_axis(-1)
        };
        let code = encoder.forward(features.reshape(&[batch, wide * 49]));
        t.cost(models::vae(t, code, &log_likelihood)?.mean());
        Ok(())
    })
}

/// The series that `gp` and `hmm` explain.
fn series(length: usize) -> Result<Tensor> {
    Tensor::from_fn(&[length], |i| 2.0 * (0.05 * i as f64).sin() + 0.5 * (1.7 * i as f64).sin())
}

/// Minus the evidence of a Gaussian process, with a squared-exponential kernel and noise.
pub fn gp(points: usize) -> Result<Model<f64>> {
    let square = |f: fn(f64) -> f64| {
        Tensor::from_fn(&[points; 2], |i| f((i / points).abs_diff(i % points) as f64))
    };
    let (distances, identity) =
        (square(|lag| (0.05 * lag).powi(2))?, square(|lag| f64::from(lag == 0.0))?);
    let y = series(points)?;
    Ok(Box::new(move |t| {
        let [height, length, noise] =
            [("log_height", 0.2), ("log_length", 0.1), ("log_noise", -1.0)]
                .map(|(name, at)| t.param(name, at).exp());
        let correlations = (-0.5 / length.square() * t.constant(&distances)).exp();
        let covariance = height.square() * correlations + noise.square() * t.constant(&identity);
        t.cost(-MultivariateNormal::covariance(0.0, covariance).log_prob(t.constant(&y)));
        Ok(())
    }))
}

/// Minus the evidence of a hidden Markov model with Normal emissions.
pub fn hmm(steps: usize) -> Result<Model<f64>> {
    let wave = |shape: &[usize], height: f64| Tensor::from_fn(shape, |i| height * (i as f64).cos());
    let (initial, transitions) = (wave(&[STATES], 0.5)?, wave(&[STATES; 2], 1.0)?);
    let (means, log_scales, y) = (wave(&[STATES], 2.0)?, wave(&[STATES], 0.3)?, series(steps)?);
    Ok(Box::new(move |t| {
        let emissions =
            Normal::new(t.param("means", &means), t.param("log_scales", &log_scales).exp());
        let (initial, transitions) =
            (t.param("initial", &initial), t.param("transitions", &transitions));
        t.cost(
            -HiddenMarkov::logits(steps, initial, transitions, emissions).log_prob(t.constant(&y)),
        );
        Ok(())
    }))
}
