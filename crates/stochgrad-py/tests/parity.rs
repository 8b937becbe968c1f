//! `parity.tsv` holds what Rust draws and estimates, and `test_parity.py` holds Python to the same.
//!
//! Each row has a case as Python spells it. `REWRITE=1 cargo test -p stochgrad-py` writes the file.

use std::sync::Arc;

use stochgrad::Dist;
use stochgrad::extend::*;

/// `a` is any number, `b` is positive, `c` a chance, `v` a vector, `p` a simplex and `m` a factor.
#[rustfmt::skip]
fn families<T: Float>(t: &Tape<T>) -> Vec<(&'static str, Dist<'_, T>)> {
    let param = |name, x: Tensor| t.param(name, x.cast::<T>());
    let (a, b, c) = (param("a", 0.3.into()), param("b", 1.7.into()), param("c", 0.4.into()));
    let v = param("v", [0.3, -1.0, 1.0].into());
    let (p, m) = (v.softmax(0), v.exp().diag_embed() + (v.unsqueeze(1) * v).tril(-1));
    vec![
        ("Bernoulli(logits=a)", Bernoulli::logits(a)),
        ("Bernoulli(probs=c)", Bernoulli::probs(c)),
        ("Beta(b, c)", Beta::new(b, c)),
        ("Binomial(40, logits=a)", Binomial::logits(40, a)),
        ("Binomial(10, probs=c)", Binomial::probs(10, c)),
        ("Categorical(logits=v)", Categorical::logits(v)),
        ("Categorical(probs=p)", Categorical::probs(p)),
        ("Cauchy(a, b)", Cauchy::new(a, b)),
        ("ContinuousBernoulli(logits=a)", ContinuousBernoulli::logits(a)),
        ("Dirichlet(4 * p)", Dirichlet::new(4.0 * p)),
        ("Exponential(b)", Exponential::new(b)),
        ("Gamma(c, b)", Gamma::new(c, b)),
        ("Geometric(logits=a)", Geometric::logits(a)),
        ("Geometric(probs=c)", Geometric::probs(c)),
        ("Gumbel(a, b)", Gumbel::new(a, b)),
        ("HalfCauchy(b)", HalfCauchy::new(b)),
        ("HalfNormal(b)", HalfNormal::new(b)),
        ("HiddenMarkov(2, p, m.softmax(), Normal(v, b))", HiddenMarkov::probs(2, p, m.softmax(-1), Normal::new(v, b))),
        ("HiddenMarkov(2, v, m, Normal(v, b), logits=True)", HiddenMarkov::logits(2, v, m, Normal::new(v, b))),
        ("Laplace(a, b)", Laplace::new(a, b)),
        ("LogNormal(a, c)", LogNormal::new(a, c)),
        ("Logistic(a, b)", Logistic::new(a, b)),
        ("Mixture(logits=v, components=Normal(m, b).joint())", Mixture::logits(v, Normal::new(m, b).joint())),
        ("Mixture(p, Normal(v, b))", Mixture::probs(p, Normal::new(v, b))),
        ("Multinomial(7, logits=v)", Multinomial::logits(7.0, v)),
        ("Multinomial(7, probs=p)", Multinomial::probs(7.0, p)),
        ("MultivariateNormal(v, m)", MultivariateNormal::new(v, m)),
        ("MultivariateNormal(v, covariance=m @ m.T)", MultivariateNormal::covariance(v, m.matmul(m.transpose()))),
        ("NegativeBinomial(b, logits=a)", NegativeBinomial::logits(b, a)),
        ("NegativeBinomial(b, probs=c)", NegativeBinomial::probs(b, c)),
        ("Normal(a, b)", Normal::new(a, b)),
        ("NormalMixture(v, 2 * v, p)", NormalMixture::new(v, 2.0 * v, p)),
        ("OneHotCategorical(logits=v)", OneHotCategorical::logits(v)),
        ("OneHotCategorical(probs=p)", OneHotCategorical::probs(p)),
        ("PlackettLuce(2, logits=v)", PlackettLuce::logits(2, v)),
        ("PlackettLuce(2, probs=p)", PlackettLuce::probs(2, p)),
        ("Poisson(b)", Poisson::new(b)),
        ("RelaxedBernoulli(c, a)", RelaxedBernoulli::logits(c, a)),
        ("RelaxedCategorical(c, v)", RelaxedCategorical::logits(c, v)),
        ("StudentT(5, a, b)", StudentT::new(5.0, a, b)),
        ("Subsample(9, 2)", Subsample::new(9, 2)),
        ("TruncatedNormal(a, c, -1, b)", TruncatedNormal::new(a, c, -1.0, b)),
        ("Uniform(a, b)", Uniform::new(a, b)),
        ("VonMises(a, b)", VonMises::new(a, b)),
        ("VonMises(3 + a, b, wrapped=True)", VonMises::wrapped(3.0 + a, b)),
        ("Weibull(b, c)", Weibull::new(b, c)),
        ("ZeroInflated(logits=a, other=Poisson(b))", ZeroInflated::logits(a, Poisson::new(b))),
        ("ZeroInflated(c, Poisson(b))", ZeroInflated::probs(c, Poisson::new(b))),
        ("Logistic(a, c).exp()", Logistic::new(a, c).exp()),
        ("Normal(a, b).sigmoid()", Normal::new(a, b).sigmoid()),
        ("Normal(a, 1).tanh().affine(c, b)", Normal::new(a, 1.0).tanh().affine(c, b)),
    ]
}

fn estimators() -> Vec<(&'static str, Arc<dyn Estimator>)> {
    vec![
        ("Antithetic()", Arc::new(Antithetic)),
        ("Arm()", Arc::new(Arm)),
        ("Auto()", Arc::new(Auto)),
        ("DisArm()", Arc::new(DisArm)),
        ("Enumerate()", Arc::new(Enumerate::new())),
        ("Enumerate(each=True)", Arc::new(Enumerate::each())),
        ("GumbelSoftmax(0.5)", Arc::new(GumbelSoftmax::soft(0.5))),
        ("GumbelSoftmax(0.5, hard=True)", Arc::new(GumbelSoftmax::hard(0.5))),
        ("LeaveOneOut(3)", Arc::new(LeaveOneOut::new(3))),
        ("MeasureValued(reruns=2)", Arc::new(MeasureValued::new().reruns(2))),
        ("Rebar(0.5)", Arc::new(Rebar::new(0.5))),
        ("ReinMax()", Arc::new(ReinMax)),
        ("Relax('control')", Arc::new(Relax::new("control"))),
        ("Relax('control', black_box=True)", Arc::new(Relax::new("control").black_box())),
        ("Score()", Arc::new(Score)),
        ("Score(baseline=2)", Arc::new(Score.baseline(2.0))),
        ("Score(moving_average=0.9)", Arc::new(Score.moving_average(0.9))),
        ("StraightThrough()", Arc::new(StraightThrough)),
        // These take a normal draw.
        ("Boundary()", Arc::new(Boundary)),
        ("MeasureValued()", Arc::new(MeasureValued::new())),
        ("MeasureValued(independent=True)", Arc::new(MeasureValued::new().independent())),
        ("Pathwise()", Arc::new(Pathwise)),
    ]
}

type Row = (String, Vec<f64>);

/// The draws, and then the gradient.
fn numbers<T: Float>(t: &Tape<T>, draws: &[Var<'_, T>]) -> Result<Vec<f64>> {
    let mut tensors = draws.iter().map(|x| x.peek()).collect::<Result<Vec<_>>>()?;
    tensors.extend(t.backward()?.iter().map(|(_, gradient)| gradient.clone()));
    Ok(tensors.iter().flat_map(|x| x.cast::<f64>().to_vec()).collect())
}

fn family_rows<T: Float>() -> Result<Vec<Row>> {
    let row = |place: usize| {
        let t = Tape::<T>::seeded(7);
        let (code, dist) = families(&t)[place];
        let draws = [t.sample("x", dist), t.sample("x", dist.iid(&[2]))];
        draws.iter().for_each(|&x| t.cost((x + 0.5).sin()));
        Ok((format!("{}\t{code}", T::NAME), numbers(&t, &draws)?))
    };
    (0..families(&Tape::new(0)).len()).map(row).collect()
}

fn estimator_rows() -> Result<Vec<Row>> {
    let first_normal = estimators().iter().position(|(code, _)| *code == "Boundary()");
    let row = |(place, (code, estimator)): (usize, (&str, Arc<dyn Estimator>))| {
        let (mut t, mut row) = (Tape::new(7), Vec::new());
        let is_normal = Some(place) >= first_normal;
        // A moving average shows only in the second replicate.
        for _ in 0..2 {
            t.reset();
            let v = t.param("v", [0.3, -1.0, 1.0]);
            let dist = if is_normal { Normal::new(v, 1.0) } else { Bernoulli::logits(v) };
            let x = t.sample_with("x", dist, estimator.clone());
            t.cost((x * t.constant([1.0, -2.0, 3.0])).sum().softplus());
            t.cost(if code == "Boundary()" { x.gt(0.5) } else { x });
            row = numbers(&t, &[x])?;
        }
        // A control variate has many parameters of its own, and `v` is the last.
        row.drain(3..row.len() - 3);
        Ok((format!("{}\t{code}", if is_normal { "normal" } else { "coin" }), row))
    };
    estimators().into_iter().enumerate().map(row).collect()
}

#[test]
fn the_file_that_python_is_held_to_is_what_rust_gives() -> Result<()> {
    let rows = [family_rows::<f64>()?, family_rows::<f32>()?, estimator_rows()?].concat();
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/parity.tsv");
    if std::env::var_os("REWRITE").is_some() {
        let line = |(case, numbers): &Row| format!("{case}\t{numbers:?}\n");
        std::fs::write(path, rows.iter().map(line).collect::<String>()).unwrap();
    }
    let file = std::fs::read_to_string(path).unwrap();
    assert_eq!(file.lines().count(), rows.len());
    for (line, (case, found)) in file.lines().zip(rows) {
        let list = line.strip_prefix(&case).expect(&case).trim_matches(['\t', '[', ']']);
        let pinned: Vec<f64> = list.split(", ").map(|x| x.parse().unwrap()).collect();
        // Processors round differently.
        let tolerance = if case.starts_with("f32") { 1e-4 } else { 1e-10 };
        let is_near = |(x, y): (&f64, &f64)| (x - y).abs() <= tolerance * y.abs().max(1.0);
        assert!(
            found.len() == pinned.len() && found.iter().zip(&pinned).all(is_near),
            "{case}: {found:?}"
        );
    }
    Ok(())
}
