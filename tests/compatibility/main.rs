//! A seed keeps its draws, and stored moving averages keep their keys.
//!
//! `draws.csv` holds what the release drew. A row may be added for a new family, but never changed.

use std::collections::BTreeMap;

use stochgrad::prelude::*;

type Rows = BTreeMap<String, Vec<f64>>;

fn families<T: Float>(t: &Tape<T>) -> Vec<(&'static str, Dist<'_, T>)> {
    let tensor = |x: Tensor| t.constant(x.cast::<T>());
    let (reals, probs) = (tensor([0.3, -1.0, 1.0].into()), tensor([0.2, 0.5, 0.3].into()));
    let cholesky = tensor([[1.5, 0.0, 0.0], [-0.8, 0.6, 0.0], [0.3, 0.5, 2.0]].into());
    vec![
        ("Bernoulli::logits", Bernoulli::logits(0.2)),
        ("Bernoulli::probs", Bernoulli::probs(0.4)),
        ("Beta", Beta::new(2.5, 0.8)),
        ("Binomial::logits", Binomial::logits(4000, -0.5)),
        ("Binomial::probs", Binomial::probs(10, 0.3)),
        ("Categorical::logits", Categorical::logits(reals)),
        ("Categorical::probs", Categorical::probs(probs)),
        ("Cauchy", Cauchy::new(0.5, 1.3)),
        ("ContinuousBernoulli", ContinuousBernoulli::logits(-2.0)),
        ("Dirichlet", Dirichlet::new(4.0 * probs)),
        ("Exponential", Exponential::new(1.3)),
        ("Gamma below 1", Gamma::new(0.7, 1.3)),
        ("Gamma", Gamma::new(9.0, 0.5)),
        ("Geometric::logits", Geometric::logits(-1.5)),
        ("Geometric::probs", Geometric::probs(0.3)),
        ("Gumbel", Gumbel::new(0.5, 1.3)),
        ("Laplace", Laplace::new(0.5, 1.3)),
        ("LogNormal", LogNormal::new(0.3, 0.8)),
        ("Logistic", Logistic::new(0.5, 1.3)),
        ("MultivariateNormal", MultivariateNormal::new(reals, cholesky)),
        ("NegativeBinomial::logits", NegativeBinomial::logits(2.5, -0.5)),
        ("NegativeBinomial::probs", NegativeBinomial::probs(2.5, 0.3)),
        ("Normal", Normal::new(0.3, 1.7)),
        ("NormalMixture", NormalMixture::new(reals, 2.0 * reals, probs)),
        ("Poisson below 12", Poisson::new(3.0)),
        ("Poisson", Poisson::new(1e3)),
        ("RelaxedBernoulli", RelaxedBernoulli::logits(0.7, 0.5)),
        ("RelaxedCategorical", RelaxedCategorical::logits(0.7, reals)),
        ("StudentT", StudentT::new(5.0, 0.5, 1.3)),
        ("TruncatedNormal", TruncatedNormal::new(0.5, 1.3, -1.0, 2.0)),
        ("TruncatedNormal above", TruncatedNormal::new(0.0, 1.0, 10.0, 11.0)),
        ("TruncatedNormal below", TruncatedNormal::new(0.0, 1.0, f64::NEG_INFINITY, -5.0)),
        ("Uniform", Uniform::new(-0.5, 2.0)),
        ("VonMises", VonMises::new(0.5, 2.0)),
        ("VonMises::wrapped", VonMises::wrapped(3.0, 2.0)),
        ("Weibull", Weibull::new(1.3, 0.8)),
        ("exp", Logistic::new(0.5, 0.3).exp()),
        ("sigmoid", Normal::new(0.5, 1.3).sigmoid()),
        ("tanh and affine", Normal::new(0.3, 1.0).affine(0.2, 0.6).tanh().affine(3.0, -2.0)),
    ]
}

/// Two occurrences and a batch of each family, at a replicate other than the first.
fn draws<T: Float>() -> Result<Rows> {
    let mut t = Tape::<T>::seeded(7);
    t.reset_to(3);
    let mut rows = Rows::new();
    for (name, family) in families(&t) {
        for dist in [family, family, family.iid(&[2, 3])] {
            let draw = t.sample(name, dist).peek()?.cast::<f64>();
            rows.entry(format!("{name} in {}", T::NAME)).or_default().extend(draw.as_slice());
        }
    }
    let layer = Linear::new("layer", 2, 3);
    layer.forward(t.constant(Tensor::<T>::zeros(&[2])?));
    for (name, value) in t.declared_params().iter() {
        rows.insert(format!("{name} in {}", T::NAME), value.cast::<f64>().to_vec());
    }
    Ok(rows)
}

/// What each estimator draws for itself, as its estimate shows it.
fn estimates() -> Result<Rows> {
    fn estimate(estimator: impl stochgrad::extend::Estimator) -> Result<(String, Vec<f64>)> {
        let (t, name) = (Tape::new(7), estimator.name().replace(',', ""));
        let logits = t.param("l", [0.3, -0.2, 0.1, 0.6, -0.5, 0.0]);
        let b = t.sample_with("b", Bernoulli::logits(logits), estimator);
        t.cost((b * t.constant([1.0, -2.0, 3.0, 0.5, 1.5, -0.7])).sum().softplus());
        Ok((name, t.backward()?["l"].to_vec()))
    }
    let estimates = [
        estimate(Antithetic),
        estimate(Arm),
        estimate(DisArm),
        estimate(GumbelSoftmax::soft(0.5)),
        estimate(LeaveOneOut::new(3)),
        estimate(Rebar::new(0.5)),
        estimate(Relax::new("control")),
    ];
    estimates.into_iter().collect()
}

#[track_caller]
fn assert_pinned(rows: Rows, tolerance: f64) {
    let pinned = |name: &str| {
        let row = |line: &'static str| line.strip_prefix(name)?.strip_prefix(',');
        let cells = include_str!("draws.csv").lines().find_map(row)?.split(',');
        Some(cells.map(|cell| cell.parse().unwrap()).collect::<Vec<f64>>())
    };
    let mut moved = String::new();
    for (name, found) in rows {
        let is_near = |(x, y): (&f64, &f64)| (x - y).abs() <= tolerance * y.abs().max(1.0);
        let is_same =
            |row: Vec<f64>| row.len() == found.len() && found.iter().zip(&row).all(is_near);
        if !pinned(&name).is_some_and(is_same) {
            let cells: Vec<String> = found.iter().map(|x| format!("{x:.12e}")).collect();
            moved += &format!("{name},{}\n", cells.join(","));
        }
    }
    assert!(moved.is_empty(), "these rows are not those of draws.csv:\n{moved}");
}

#[test]
fn a_seed_keeps_the_draws_of_every_family_and_layer() -> Result<()> {
    assert_pinned(draws::<f64>()?, 1e-11);
    Ok(())
}

#[test]
fn a_seed_keeps_its_draws_in_f32() -> Result<()> {
    assert_pinned(draws::<f32>()?, 2e-6);
    Ok(())
}

#[test]
fn a_seed_keeps_the_draws_of_every_estimator() -> Result<()> {
    assert_pinned(estimates()?, 1e-11);
    Ok(())
}

#[test]
fn moving_averages_keep_their_keys() -> Result<()> {
    let mut t = Tape::new(7);
    for name in ["z", "z", "latent"] {
        let coin = Bernoulli::logits(t.param("l", 0.0));
        t.cost(t.sample_with(name, coin, Score.moving_average(0.9)));
    }
    t.backward()?;
    t.reset();
    let keys: Vec<u64> = t.moving_averages().iter().map(|&(key, _)| key).collect();
    assert_eq!(keys, [7842228412177326240, 11243859943792021824, 14685261141818896751]);
    Ok(())
}
