use stochgrad::ErrorKind;
use stochgrad::prelude::*;
use stochgrad_lab::Exact;

/// The expected cost, and then the mean gradient.
fn means(model: impl Fn(&Tape) -> Result<()>) -> Result<Vec<f64>> {
    Exact::new(model).expectation(|t| {
        let gradients = t.backward()?;
        let slopes = gradients.iter().flat_map(|(_, slope)| slope.to_vec());
        Ok([gradients.cost()].into_iter().chain(slopes).collect())
    })
}

#[track_caller]
fn assert_means(model: impl Fn(&Tape) -> Result<()>, expected: &[f64]) {
    let found = means(model).unwrap();
    assert_eq!(found.len(), expected.len());
    assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-9), "{found:?}");
}

#[test]
fn a_tensor_of_coins_is_enumerated() {
    let model = |t: &Tape| {
        let b = t.sample("b", Bernoulli::logits(t.param("a", [-1.0, -0.3, 0.4, 1.2])));
        t.cost(t.constant([1.0, 2.0, 3.0, 4.0]) * (b - b.mean()).square());
        Ok(())
    };
    let slopes = [-0.0768872779537, -0.130910677599, -0.0811681725867, 0.0350541693450];
    assert_means(model, &[&[1.94989793854], &slopes[..]].concat());
}

#[test]
fn an_unbounded_loop_is_summed_until_the_rest_is_negligible() {
    let model = |t: &Tape| {
        let (coin, mut n) = (Bernoulli::logits(t.param("a", -0.2)), 0.0);
        while t.sample("b", coin).item()? == 1.0 {
            n += 1.0;
        }
        t.cost(t.param("w", 0.5) * (n * n));
        Ok(())
    };
    assert_means(model, &[1.07968542257, 1.75000546861, 2.15937084515]);
}

#[test]
fn quadrature_crosses_a_jump() {
    let model = |t: &Tape| {
        let x = t.sample("x", Normal::new(t.param("m", 0.2), 0.4));
        t.cost(x.gt(0.5) + x.square() / 2.0);
        Ok(())
    };
    assert_means(model, &[0.3266273523769, 0.952843580387]);
}

#[test]
fn quadrature_crosses_kinks_in_two_scalars() {
    let model = |t: &Tape| {
        let z = t.sample_with("z", Normal::new(t.param("m", [0.3, 0.0]), 0.4), Score);
        t.cost((z * t.constant([1.0, -1.0])).sum().relu());
        Ok(())
    };
    let (sd, phi) = (0.32_f64.sqrt(), 0.7020584547174111);
    let density = (-0.045 / 0.32_f64).exp() / std::f64::consts::TAU.sqrt();
    assert_means(model, &[0.3 * phi + sd * density, phi, -phi]);
}

#[test]
fn a_large_or_endless_model_is_refused() {
    let wide = |t: &Tape| Ok(t.cost(t.sample("b", Bernoulli::logits(t.param("a", [0.0; 64])))));
    let continuous = |t: &Tape| Ok(t.cost(t.sample("z", Normal::new(t.param("m", [0.0; 3]), 1.0))));
    let endless = |t: &Tape| loop {
        t.sample("b", Bernoulli::logits(0.0)).item()?;
    };
    for refusal in [means(wide), means(continuous), means(endless)] {
        assert_eq!(refusal.unwrap_err().kind(), ErrorKind::Limit);
    }
}
