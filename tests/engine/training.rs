//! Optimisers, schedules, layers and baselines that learn.

use stochgrad::ErrorKind::{Bias, Domain, Shape, Usage};
use stochgrad::prelude::*;

use crate::common::*;

/// Where `w` is after each of two steps down `w²` from 1.
fn two_steps(mut optimizer: Optimizer) -> [f64; 2] {
    let mut t = Tape::new(0);
    [(); 2].map(|()| {
        let model = |t: &Tape| Ok(t.cost(t.param("w", 1.0).square() + 0.0 * t.param("other", 0.0)));
        optimizer.step(&mut t, model).unwrap();
        t.params()["w"].item().unwrap()
    })
}

#[test]
fn each_optimiser_follows_its_formula() {
    assert_close(&two_steps(Optimizer::sgd(0.1)), &[0.8, 0.64], 1e-12);
    assert_close(&two_steps(Optimizer::sgd(0.1).momentum(0.5)), &[0.8, 0.54], 1e-12);
    assert_close(&two_steps(Optimizer::sgd(0.1).clip_norm(1.0)), &[0.9, 0.8], 1e-12);
    assert_close(
        &two_steps(Optimizer::sgd(Schedule::exponential(0.1, 0.5, 1))),
        &[0.8, 0.72],
        1e-12,
    );
    assert_close(&two_steps(Optimizer::sgd(0.1).only("other")), &[1.0, 1.0], 0.0);
    for (decay, first) in [(0.0, 0.9), (0.5, 0.85)] {
        let g: f64 = 2.0 * first;
        let (mean, square) =
            ((0.09 * 2.0 + 0.1 * g) / 0.19, (0.000999 * 4.0 + 0.001 * g * g) / 0.001999);
        let second = first * (1.0 - 0.1 * decay) - 0.1 * mean / square.sqrt();
        assert_close(&two_steps(Optimizer::adam(0.1).weight_decay(decay)), &[first, second], 1e-8);
    }
}

#[test]
fn schedules_follow_their_formulas() {
    assert_close(
        &[0, 5, 10, 99].map(|step| Schedule::cosine(2.0, 10).at(step)),
        &[2.0, 1.0, 0.0, 0.0],
        1e-12,
    );
    assert_close(
        &[0, 1, 3, 99].map(|step| Schedule::from(2.0).warm_up(4).at(step)),
        &[0.5, 1.0, 2.0, 2.0],
        1e-12,
    );
}

#[test]
fn a_bad_loss_or_gradient_names_its_node_and_leaves_the_weights() {
    let (mut t, mut adam) = (Tape::new(0), Optimizer::adam(0.1));
    t.params_mut().insert("w", [1.0, 0.0]);
    let (result, line) =
        (adam.step(&mut t, |t| Ok(t.cost(2.0 * (t.param("w", [0.0; 2]) - 0.5).ln()))), line!());
    assert_refused(result, Domain, line, &["`ln`", "value[1] = NaN"]);
    let (result, line) =
        (adam.step(&mut t, |t| Ok(t.cost((3.0 * t.param("w", [0.0; 2])).sqrt().exp()))), line!());
    assert_refused(result, Domain, line, &["derivative of `sqrt`", "`w`"]);
    assert_refused_here(
        Optimizer::sgd(-1.0).step(&mut t, |t| Ok(t.cost(t.param("w", [0.0; 2])))),
        Domain,
        &["rate = -1"],
    );
    assert_eq!((t.params()["w"].to_vec(), adam.state().steps), (vec![1.0, 0.0], 0));
}

#[test]
fn a_layer_is_an_affine_map_under_its_names() {
    let (mut t, layer) = (Tape::new(0), Linear::new("layer", 2, 3));
    *t.params_mut() = Params::new()
        .with("layer.weight", [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]])
        .with("layer.bias", [0.0, 1.0, 2.0]);
    assert_eq!(
        layer.forward(t.constant([[1.0, -1.0]])).peek(),
        Ok(Tensor::from([[-1.0, 0.0, 1.0]]))
    );
    assert_refused_here(
        layer.forward(t.constant([1.0; 3])).peek(),
        Shape,
        &["[3]", "last axis of 2"],
    );
}

#[test]
fn a_layer_starts_uniform_and_independent() {
    const COUNT: usize = 40_000;
    let t = Tape::new(0);
    Linear::new("layer", 1, COUNT).forward(t.constant([1.0]));
    let params = t.declared_params();
    let pairs = || params["layer.weight"].as_slice().iter().zip(params["layer.bias"].as_slice());
    let mean = |f: fn((&f64, &f64)) -> f64| pairs().map(f).sum::<f64>() / COUNT as f64;
    let found = [mean(|(w, _)| *w), mean(|(_, b)| *b), mean(|(w, _)| w * w), mean(|(w, b)| w * b)];
    // Five standard errors of the widest, whose variance is 1/3.
    assert_close(&found, &[0.0, 0.0, 1.0 / 3.0, 0.0], 5.0 / (3.0 * COUNT as f64).sqrt());
}

#[test]
fn a_moving_average_tracks_the_credited_cost_of_earlier_steps() {
    let mut t = Tape::new(0);
    t.set_controls(Controls::new().fix("b", 1.0));
    let slopes = [2.0, 8.0, 10.0].map(|cost| {
        t.cost(
            100.0
                + cost
                    * t.sample_with(
                        "b",
                        Bernoulli::logits(t.param("l", 0.0)),
                        Score.moving_average(0.5),
                    ),
        );
        let slope = gradient(&t, &["l"]).unwrap()[0];
        assert_eq!(gradient(&t, &["l"]), Ok(vec![slope]));
        t.reset();
        slope
    });
    // The score is 1/2, and the baselines are 0, 2 and (2/2 + 8) / (1/2 + 1).
    assert_close(&slopes, &[1.0, 3.0, 2.0], 1e-12);
}

/// A coin whose logit is a feature of the model, which the critic reads too.
fn with_critic(t: &Tape, network: &str) {
    let feature = t.param("a", 0.4).tanh();
    let b = t.sample("b", Bernoulli::logits(feature));
    t.cost((b + 2.0).square());
    t.learned_baseline(b, t.param("critic.w", 1.0) * feature, network);
}

#[test]
fn a_learned_baseline_learns_and_leaves_the_models_gradient_alone() {
    let feature = 0.4f64.tanh();
    let p = 1.0 / (1.0 + (-feature).exp());
    let (slope, cost) = (5.0 * p * (1.0 - p) * (1.0 - feature * feature), 4.0 + 5.0 * p);
    let model = |t: &Tape| Ok(with_critic(t, "critic"));
    assert_close(
        &exact_gradient(model, &["a", "critic.w"]).mean,
        &[slope, 2.0 * (feature - cost) * feature],
        1e-10,
    );

    let (mut t, mut sgd) =
        (Tape::new(0), Optimizer::sgd(Schedule::cosine(0.05, 4000)).only("critic"));
    (0..4000).for_each(|_| assert!(sgd.step(&mut t, model).unwrap().is_fitted("critic.w")));
    assert_close(&[t.params()["critic.w"].item().unwrap() * feature], &[cost], 0.05);
}

#[test]
fn a_network_to_fit_must_exist_and_be_apart_from_the_model() {
    for (network, kind) in [("critc", Usage), ("a", Bias)] {
        let t = Tape::new(0);
        with_critic(&t, network);
        assert_eq!(t.backward().unwrap_err().kind(), kind);
    }
}

#[test]
fn an_optimizer_that_could_move_nothing_says_so() {
    let steep = |t: &Tape<f32>| Ok(t.cost(1e25 * t.param("a", 1.0)));
    let step = |mut optimizer: Optimizer<f32>| optimizer.step(&mut Tape::seeded(0), steep);
    assert!(step(Optimizer::adam(0.1)).unwrap_err().message().contains("clip it"));
    assert!(step(Optimizer::adam(0.1).clip_norm(1.0)).is_ok());
    assert!(step(Optimizer::sgd(0.1).only("b")).unwrap_err().message().contains("named `b`"));
}
