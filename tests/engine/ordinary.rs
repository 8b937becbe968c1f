//! Everyday models are accepted, and keep their pathwise gradients.

use stochgrad::prelude::*;

use crate::common::*;

#[track_caller]
fn assert_pathwise<T: Float>(t: &Tape<T>) {
    let (explanation, gradients) = (t.explain().unwrap(), t.backward().unwrap());
    assert!(
        explanation.is_unbiased() && explanation.sites().iter().all(|site| site.is_open()),
        "{explanation}"
    );
    assert!(
        gradients.iter().all(|(_, g)| g.as_slice().iter().any(|&x| x != T::ZERO)),
        "{gradients}"
    );
}

#[test]
fn a_variational_autoencoder() {
    let t = Tape::<f32>::seeded(0);
    let x = t.input("x", [[1.0, 0.0, 1.0], [0.0, 0.0, 1.0]]);
    let code = Mlp::new("encoder", &[3, 64, 4], Activation::Relu).forward(x);
    let (q, prior) =
        (Normal::new(code.slice(-1, ..2), code.slice(-1, 2..).exp()), Normal::new(0.0, 1.0));
    let z = t.sample("z", q);
    let logits = Mlp::new("decoder", &[2, 64, 3], Activation::Relu).forward(z);
    t.cost(
        (t.kl(q, prior).sum_axis(-1) - Bernoulli::logits(logits).log_prob(x).sum_axis(-1)).mean(),
    );
    assert_pathwise(&t);
}

#[test]
fn logistic_regression_by_variational_inference_that_logs_its_loss_and_accuracy() {
    let t = Tape::new(0);
    let (x, y) =
        (t.input("x", [[1.0, 2.0], [1.0, -1.0], [1.0, 0.5]]), t.input("y", [1.0, 0.0, 1.0]));
    let q = Normal::new(t.param("loc", [0.0, 0.0]), t.param("raw", [0.0, 0.0]).softplus());
    let w = t.sample("w", q);
    let logits = x.matmul(w);
    let loss = (q.log_prob(w) - Normal::new(0.0, 1.0).log_prob(w)).sum()
        - Bernoulli::logits(logits).log_prob(y).sum();
    let accuracy = logits.gt(0.0).equals(y).mean();
    t.cost(loss);
    let logged = format!("{loss} {}", accuracy.peek().unwrap());
    assert_pathwise(&t);
    assert_eq!(logged, format!("{} {}", loss.value().unwrap(), accuracy.value().unwrap()));
    assert_pathwise(&t);
}

#[test]
fn a_relu_policy_with_its_dynamics_on_the_tape() {
    let (t, policy) = (Tape::new(0), Mlp::new("policy", &[2, 8, 2], Activation::Relu));
    let mut state = t.constant([1.0, -1.0]);
    for _ in 0..10 {
        let action = t.sample("action", Normal::new(policy.forward(state), 0.1)).clamp(-2.0, 2.0);
        state = t.sample("state", Normal::new(state + 0.1 * action, 0.01));
        t.cost(state.abs() + 0.1 * action.square());
    }
    assert_pathwise(&t);
}

#[test]
fn a_gaussian_policy_with_an_environment_in_plain_rust() {
    // With x' = x + a and a ~ N(relu(k) x, 1) from x = 1, E[x''²] = ((1 + k)² + 1)(1 + k)² + 1.
    let model = |t: &Tape| {
        let mut x = 1.0;
        for _ in 0..2 {
            x += t
                .sample_with("action", Normal::new(t.param("k", 0.1).relu() * x, 1.0), Score)
                .item()?;
        }
        Ok(t.cost(x * x))
    };
    sampled(model, Controls::new(), 40_000, |t| gradient(t, &["k"]))
        .agrees_with(&[4.0 * 1.1f64.powi(3) + 2.2])
        .rejects(&[0.0]);
}
