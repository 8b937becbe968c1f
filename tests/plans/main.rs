//! Plans and lanes, held against the eager tape.

// A model of one line reads best as `Ok(t.cost(..))`.
#![allow(clippy::unit_arg)]

mod agreement;
mod errors;
mod memory;
mod state;

use stochgrad::prelude::*;

/// Numbers between -1 and 1 with no pattern that a broadcast could hide behind.
fn spread<T: Float>(shape: &[usize]) -> Tensor<T> {
    Tensor::from_fn(shape, |i| T::from_f64((1.7 * (i * i + 1) as f64).sin())).unwrap()
}

fn chain<T: Float>(t: &Tape<T>) -> Result<()> {
    let [a, b, s] = [("a", 0.9), ("b", 0.1), ("s", -1.0)]
        .map(|(name, x)| t.param(name, Tensor::scalar(T::from_f64(x))));
    let mut x = 0.0 * a;
    for _ in 0..10 {
        x = t.sample("x", Normal::new((a * x + b).tanh(), s.exp()));
    }
    t.cost(x.square());
    Ok(())
}

/// A VAE with `k` draws for each of `batch` images.
fn autoencoder<T: Float>(t: &Tape<T>, k: usize, batch: usize, pixels: usize) -> Result<()> {
    let x = t.input("x", spread::<T>(&[batch, pixels])).gt(0.0);
    let h = Mlp::new("encoder", &[pixels, 7, 6], Activation::Relu).forward(x);
    let q = Normal::new(h.slice(1, ..3).broadcast(&[k, batch, 3]), h.slice(1, 3..).exp());
    let z = t.sample("z", q);
    let logits = Mlp::new("decoder", &[3, 7, pixels], Activation::Tanh).forward(z);
    let prior = Normal::new(0.0, 1.0).log_prob(z) - q.log_prob(z);
    let weights = Bernoulli::logits(logits).log_prob(x).sum_axis(-1) + prior.sum_axis(-1);
    t.cost(-weights.log_mean_exp(0, Weighting::Dreg).mean());
    Ok(())
}
