//! Optimisers at the limits of their numbers, and with parameters that come and go.

use stochgrad::prelude::*;
use stochgrad::{Gradients, IntoTensor, Params};

fn w<T: Float>(value: impl IntoTensor<T>) -> Params<T> {
    Params::new().with("w", value)
}

/// The weights after one step from `start`, or the message of an error that has changed nothing.
fn step<T: Float>(
    mut optimizer: Optimizer<T>,
    start: &[f64],
    gradient: &[f64],
) -> Result<Vec<f64>, String> {
    let (mut params, state) = (w::<T>(start), optimizer.state().clone());
    match optimizer.update(&mut params, &Gradients::from(w::<T>(gradient))) {
        Ok(()) => Ok(params["w"].cast().to_vec()),
        Err(error) => {
            assert_eq!((&params, optimizer.state()), (&w(start), &state));
            Err(error.message().to_owned())
        }
    }
}

/// Under a steady gradient, each of Adam's steps has the length of its rate.
#[test]
fn adam_corrects_each_parameter_for_its_own_steps() -> Result<()> {
    let (mut t, mut adam) = (Tape::new(0), Optimizer::adam(0.01));
    for step in 0..5020 {
        adam.step(&mut t, |t| {
            t.cost(0.5 * t.param("always", 0.0));
            if step >= 5000 {
                t.cost(0.5 * t.param("late", 0.0));
            }
            if step % 100 == 0 {
                t.cost(0.5 * t.param("seldom", 0.0));
            }
            Ok(())
        })?;
    }
    for (name, steps) in [("always", 5020.0), ("late", 20.0), ("seldom", 51.0)] {
        let moved = t.params()[name].item()?;
        assert!((moved / (-0.01 * steps) - 1.0).abs() < 1e-7, "{name}: {moved}");
    }
    Ok(())
}

#[test]
fn a_state_of_steps_and_moments_alone_resumes_exactly() -> Result<()> {
    let (mut first, mut params) = (Optimizer::adam(0.01), w::<f64>(1.0));
    for gradient in [0.5, -0.2, 0.9] {
        first.update(&mut params, &w(gradient).into())?;
    }
    let (mut second, mut copy) = (Optimizer::adam(0.01), params.clone());
    second.state_mut().steps = first.state().steps;
    second.state_mut().means = first.state().means.clone();
    second.state_mut().squares = first.state().squares.clone();
    first.update(&mut params, &w(0.1).into())?;
    second.update(&mut copy, &w(0.1).into())?;
    assert_eq!(params, copy);
    Ok(())
}

#[test]
fn a_setting_that_the_width_cannot_hold_is_an_error() {
    let cases: [(Optimizer<f32>, &str); 7] = [
        (Optimizer::adam_with(0.01, [0.9, 0.999], 1e-50), "epsilon = 1e-50"),
        (Optimizer::adam_with(0.01, [0.9, 0.999], 3e-45), "epsilon = 3e-45"),
        (Optimizer::adam_with(0.01, [0.9, 0.999], 1e50), "epsilon = 1e50"),
        (Optimizer::adam(1e50), "rate = 1e50"),
        (Optimizer::sgd(1e-50), "rate = 1e-50"),
        (Optimizer::sgd(0.1).weight_decay(1e50), "weight decay = 1e50"),
        (Optimizer::sgd(0.1).clip_norm(1e-50), "clip norm = 1e-50"),
    ];
    for (optimizer, words) in cases {
        let message = step(optimizer, &[1.0, 1.0], &[0.0, 1.0]).unwrap_err();
        assert!(message.contains(words) && message.contains("f32"), "{message}");
    }
    assert_eq!(
        step::<f64>(Optimizer::adam_with(0.01, [0.9, 0.999], 1e-50), &[1.0], &[0.0]),
        Ok(vec![1.0])
    );

    let mut decayed = Optimizer::<f32>::sgd(Schedule::exponential(0.1, 0.1, 1));
    decayed.state_mut().steps = 60;
    assert_eq!(step(decayed, &[1.0], &[1.0]), Ok(vec![1.0]));
}

#[test]
fn a_step_that_would_overflow_a_weight_is_an_error() {
    let mut restored = Optimizer::sgd(10.0).momentum(0.9);
    restored.state_mut().means = w([0.0, 3e38]);
    let cases: [(Optimizer<f32>, f64, f64); 5] = [
        (Optimizer::sgd(1e20), 0.0, 1e20),
        (Optimizer::sgd(1.0), -3e38, 1e38),
        (Optimizer::adam(1e38), -3e38, 1.0),
        (Optimizer::adam(1.0).weight_decay(1e10), 1e30, 1.0),
        (restored, 0.0, 0.0),
    ];
    for (optimizer, start, gradient) in cases {
        let message = step(optimizer, &[1.0, start], &[0.0, gradient]).unwrap_err();
        assert!(message.contains("w[1] = -inf"), "{message}");
    }
    assert_eq!(step::<f64>(Optimizer::sgd(1.0), &[1e308], &[1e308]), Ok(vec![0.0]));
    let masked = f64::NEG_INFINITY;
    assert_eq!(
        step::<f64>(Optimizer::sgd(1.0), &[masked, 0.0], &[0.0, 1e300]),
        Ok(vec![masked, -1e300])
    );
}

#[test]
fn clipping_neither_overflows_nor_underflows() {
    fn check<T: Float>(size: f64, norm: f64) {
        let sgd = Optimizer::<T>::sgd(1.0).clip_norm(norm);
        let moved = step(sgd, &[0.0, 0.0], &[3.0 * size, 4.0 * size]).unwrap();
        let error = (moved[0] / norm + 0.6).hypot(moved[1] / norm + 0.8);
        assert!(error < 1e-6, "{size:e} to {norm:e}: {moved:?}");
    }
    for (size, norm) in [(1e200, 1.0), (4e307, 1.0), (1e-200, 1e-250), (1e300, 1e-300), (1.0, 2.0)]
    {
        check::<f64>(size, norm);
    }
    for (size, norm) in [(8e37, 1.0), (1e37, 1e-20), (1e-30, 1e-35), (1e25, 1.0)] {
        check::<f32>(size, norm);
    }
}

#[test]
fn a_network_that_the_model_lacks_is_noted() -> Result<()> {
    let model = |t: &Tape| Ok(t.cost(t.param("encoder.w", 1.0).square()));
    let notes = |gradients: &Gradients| gradients.notes().map(String::from).collect::<Vec<_>>();
    let mut right = Optimizer::sgd(0.25).only("encoder");
    let mut misspelt = right.clone().only("decodr");
    let noted = ["`Optimizer::only` names `decodr`, which has no parameter in this run"];

    let mut t = Tape::new(0);
    let mut plan = t.plan(model)?;
    assert_eq!(notes(&misspelt.step(&mut t, model)?), noted);
    assert_eq!(t.params()["encoder.w"].item()?, 0.5);
    for _ in 0..2 {
        assert_eq!(notes(misspelt.step_plan(&mut plan)?), noted);
    }
    assert!(notes(right.step_plan(&mut plan)?).is_empty());
    Ok(())
}
