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

/// The cost, and then the flat gradient.
fn flat<T: Float>(gradients: &Gradients<T>) -> Vec<f64> {
    let elements = gradients.iter().flat_map(|(_, gradient)| gradient.to_vec());
    [gradients.cost()].into_iter().chain(elements.map(T::to_f64)).collect()
}

#[track_caller]
fn assert_close<T: Float>(found: &[f64], expected: &[f64]) {
    let scale = expected.iter().fold(1.0, |most: f64, x| most.max(x.abs()));
    let tolerance = scale * if size_of::<T>() == 8 { 1e-11 } else { 1e-4 };
    assert_eq!(found.len(), expected.len());
    for (i, (x, y)) in found.iter().zip(expected).enumerate() {
        assert!((x - y).abs() <= tolerance, "element {i} is {x}; expected {y}");
    }
}

/// Checks each way to run a plan against the tape, over the first `count` replicates.
#[track_caller]
fn assert_agrees<T: Float>(count: u64, model: impl Fn(&Tape<T>) -> Result<()>) {
    let mut t = Tape::<T>::seeded(5);
    let mut plan = t.plan_checked(&model).unwrap();
    let (mut many, mut rows, mut costs) = (plan.clone(), Vec::new(), Vec::new());
    many.run_costs(0..count, |block| costs.extend(block.costs())).unwrap();
    many.run_many(0..count, |block| {
        assert_eq!(block.range().start, rows.len() as u64);
        for (lane, &cost) in block.costs().iter().enumerate() {
            let gradient = block.gradient().map(|element| element[lane]);
            rows.push([cost].into_iter().chain(gradient).collect::<Vec<_>>());
        }
    })
    .unwrap();
    assert_eq!((rows.len() as u64, costs.len() as u64, many.replicate()), (count, count, count));
    for (row, cost) in rows.iter().zip(costs) {
        model(&t).unwrap();
        let (eager, planned) = (t.backward().unwrap(), plan.run().unwrap());
        assert_close::<T>(&flat(planned), &flat(&eager));
        assert_close::<T>(row, &flat(&eager));
        assert_close::<T>(&[cost], &[eager.cost()]);
        assert_eq!(planned.labels(), eager.labels());
        for (name, gradient) in eager.iter() {
            assert_eq!(planned[name].shape(), gradient.shape());
            assert_eq!(planned.is_fitted(name), eager.is_fitted(name));
        }
        t.reset();
    }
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
