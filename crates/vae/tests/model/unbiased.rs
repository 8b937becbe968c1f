//! Each objective's gradient against the lab's checker, on a tiny model in f64.

use stochgrad::prelude::*;
use stochgrad_lab::{Check, Verdict};
use vae::{Estimator, Latent, Likelihood, Networks, Objective, Vae};

use crate::objective;

/// An affine encoder and decoder for rows of two values, far from any optimum.
struct Tiny(Latent);

impl Networks<f64> for Tiny {
    fn encode<'t>(&self, t: &'t Tape, x: Var<'t>) -> Var<'t> {
        let output = Tensor::from_fn(&[1, self.0.encoder_width()], |i| 0.6 - 0.8 * i as f64);
        x.slice(1, ..1) * t.param("encoder.weight", output.unwrap())
    }

    fn decode<'t>(&self, t: &'t Tape, z: Var<'t>) -> Var<'t> {
        let weight = Tensor::from_fn(&[self.0.code_width(), 2], |i| (2.0 * i as f64 + 4.0).sin());
        z.matmul(t.param("decoder.weight", weight.unwrap()))
    }
}

fn declare(t: &Tape, latent: Latent, objective: &Objective, kl_weight: f64) -> Result<()> {
    let vae = Vae::new(Tiny(latent), latent, Likelihood::Bernoulli);
    t.cost(vae.loss(t, t.input("x", [[1.0, 0.0]]), t.input("kl_weight", kl_weight), objective)?);
    Ok(())
}

fn verdict(latent: Latent, objective: &Objective, kl_weight: f64) -> Verdict {
    let check = Check::new(|t| declare(t, latent, objective, kl_weight));
    // Exact where that is cheap. A tighter tolerance costs the noisiest estimators minutes of draws.
    check.max_runs(2000).tolerance(0.1).run().unwrap().verdict()
}

fn assert_each_unbiased_estimator_passes(latent: Latent) {
    for k in [1, 2] {
        for estimator in Estimator::suiting(latent, k).into_iter().filter(|e| !e.is_biased(k)) {
            let verdict = verdict(latent, &objective(estimator, k), 1.0);
            assert_eq!(verdict, Verdict::Pass, "{estimator} with k = {k}");
        }
    }
}

#[test]
fn each_unbiased_estimator_passes_with_normal_latents() {
    assert_each_unbiased_estimator_passes(Latent::Normal(1));
}

#[test]
fn each_unbiased_estimator_passes_with_bernoulli_latents() {
    assert_each_unbiased_estimator_passes(Latent::Bernoulli(2));
}

#[test]
fn each_unbiased_estimator_passes_with_categorical_latents() {
    assert_each_unbiased_estimator_passes(Latent::Categorical(1, 3));
}

#[test]
fn sampled_kl_free_bits_and_a_kl_weight_keep_the_gradient_unbiased() {
    let mut sampled = objective(Estimator::LeaveOneOut, 1);
    sampled.sampled_kl = true;
    assert_eq!(verdict(Latent::Bernoulli(2), &sampled, 0.5), Verdict::Pass);
    let mut free = objective(Estimator::Score, 1);
    free.free_bits = 0.02; // between the two units' KLs
    assert_eq!(verdict(Latent::Bernoulli(2), &free, 2.0), Verdict::Pass);
    assert_eq!(verdict(Latent::Normal(1), &objective(Estimator::Dreg, 2), 0.5), Verdict::Pass);
}

#[test]
fn sticking_the_landing_fails_with_two_samples() {
    let objective = objective(Estimator::StickingTheLanding, 2);
    assert_eq!(verdict(Latent::Normal(1), &objective, 1.0), Verdict::Fail);
}

#[test]
fn the_engine_labels_each_estimator_that_is_called_biased() {
    for latent in [Latent::Normal(2), Latent::Bernoulli(2), Latent::Categorical(2, 3)] {
        for (k, estimator) in [1, 3].into_iter().flat_map(|k| {
            Estimator::suiting(latent, k).into_iter().map(move |estimator| (k, estimator))
        }) {
            let t = Tape::new(0);
            declare(&t, latent, &objective(estimator, k), 1.0).unwrap();
            // The engine labels every cut, even one whose mean is 0.
            let is_labelled = estimator.is_biased(k) || estimator == Estimator::StickingTheLanding;
            assert_eq!(t.backward().unwrap().is_unbiased(), !is_labelled, "{estimator}, k = {k}");
        }
    }
}
