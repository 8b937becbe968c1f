//! A parameter or a value outside its domain is an error that gives its index and its value.

use stochgrad::ErrorKind;
use stochgrad::prelude::*;

use crate::{Family, INF};

#[track_caller]
fn assert_refused(result: Result<Tensor>, kind: ErrorKind, words: &str) {
    let error = result.expect_err(words);
    assert!(error.kind() == kind && error.to_string().contains(words), "{error}; expected {words}");
    assert!(error.to_string().contains("domains.rs"), "{error}");
}

#[test]
fn a_bad_parameter_is_named_with_its_index_and_value() {
    let cases: [(Family, f64, &str); 36] = [
        (|p| Normal::new(0.0, p[0]), -0.2, "Normal: scale[1] = -0.2; expected positive and finite"),
        (|p| LogNormal::new(p[0], 1.0), INF, "LogNormal: loc[1] = inf"),
        (|p| Laplace::new(0.0, p[0]), 0.0, "Laplace: scale[1] = 0"),
        (|p| Logistic::new(p[0], 1.0), f64::NAN, "Logistic: loc[1] = NaN"),
        (|p| Gumbel::new(0.0, p[0]), INF, "Gumbel: scale[1] = inf"),
        (|p| Cauchy::new(0.0, p[0]), -1.0, "Cauchy: scale[1] = -1"),
        (|p| Uniform::new(p[0], 1.0), 3.0, "Uniform: (high - low)[1] = -2"),
        (|p| Exponential::new(p[0]), 0.0, "Exponential: rate[1] = 0"),
        (|p| Weibull::new(1.0, p[0]), -1.0, "Weibull: shape[1] = -1"),
        (|p| ContinuousBernoulli::logits(p[0]), INF, "ContinuousBernoulli: logits[1] = inf"),
        (|p| Gamma::new(p[0], 1.0), f64::NAN, "Gamma: shape[1] = NaN"),
        (|p| Gamma::new(1.0, p[0]), 0.0, "Gamma: rate[1] = 0"),
        (|p| Beta::new(1.0, p[0]), -1.0, "Beta: b[1] = -1"),
        (|p| Dirichlet::new(p[0]), 0.0, "Dirichlet: concentration[1] = 0"),
        (|p| StudentT::new(p[0], 0.0, 1.0), INF, "StudentT: df[1] = inf"),
        (|p| VonMises::new(0.0, p[0]), -1.0, "VonMises: concentration[1] = -1"),
        (
            |p| TruncatedNormal::new(0.0, 1.0, p[0], 1.0),
            1.0,
            "TruncatedNormal: (high - low)[1] = 0",
        ),
        (|p| NormalMixture::new(p[0], p[0], p[0]), -1.0, "NormalMixture: scale[1] = -1"),
        (|p| MultivariateNormal::new(p[0], p[0].broadcast(&[2, 2])), 3.0, "cholesky[0, 1] = 3"),
        (|p| Bernoulli::probs(p[0]), 1.5, "Bernoulli: probs[1] = 1.5"),
        (|p| Categorical::logits(p[0]), INF, "Categorical: logits[1] = inf"),
        (|p| Categorical::logits(p[0] - INF), 0.0, "at least one finite"),
        (|p| Categorical::probs(p[0]), 0.25, "expected probabilities that sum to 1"),
        (|p| OneHotCategorical::probs(p[0]), -0.5, "OneHotCategorical: probs[1] = -0.5"),
        (|p| Binomial::probs(3, p[0]), 2.0, "Binomial: probs[1] = 2"),
        (|p| Binomial::probs(u64::MAX, p[0]), 0.5, "Binomial: n = 1.8"),
        (|p| Poisson::new(p[0]), -1.0, "Poisson: rate[1] = -1"),
        (|p| Poisson::new(p[0]), INF, "Poisson: rate[1] = inf"),
        (|p| Geometric::probs(p[0]), 0.0, "Geometric: probs[1] = 0"),
        (|p| Geometric::logits(p[0]), -INF, "Geometric: logits[1] = -inf"),
        (|p| NegativeBinomial::probs(p[0], 0.5), 0.0, "NegativeBinomial: r[1] = 0"),
        (|p| RelaxedBernoulli::logits(p[0], 0.0), 0.0, "RelaxedBernoulli: temperature[1] = 0"),
        (|p| RelaxedCategorical::logits(0.0, p[0]), 0.0, "RelaxedCategorical: temperature = 0"),
        (|p| RelaxedCategorical::logits(1.0, p[0]), -INF, "RelaxedCategorical: logits[1] = -inf"),
        (|p| Normal::new(0.0, 1.0).affine(0.0, p[0]), -1.0, "affine: scale[1] = -1"),
        (|p| Normal::new(0.0, 1.0).affine(p[0], 0.0), 1.0, "affine: scale = 0"),
    ];
    for (family, bad, words) in cases {
        let t = Tape::new(0);
        assert_refused(
            t.sample("x", family(&[t.param("p", [0.5, bad])])).peek(),
            ErrorKind::Domain,
            words,
        );
    }
}

#[test]
fn a_value_that_a_discrete_distribution_cannot_take_is_an_error() {
    let cases: [(Family, f64, &str); 5] = [
        (|p| Poisson::new(p[0]), 1.5, "Poisson: value[1] = 1.5"),
        (
            |p| Binomial::probs(3, p[0]),
            4.0,
            "Binomial: value[1] = 4; expected a whole number from 0 to 3",
        ),
        (|p| Categorical::probs(p[0]), 2.0, "Categorical: value[1] = 2"),
        (|p| OneHotCategorical::probs(p[0]), 0.5, "OneHotCategorical: value[1] = 0.5"),
        (|p| Geometric::probs(p[0]), -1.0, "Geometric: value[1] = -1"),
    ];
    for (family, bad, words) in cases {
        let t = Tape::new(0);
        let log_prob = family(&[t.constant([0.5, 0.5])]).log_prob(t.constant([0.0, bad]));
        assert_refused(log_prob.peek(), ErrorKind::Domain, words);
    }
}

#[test]
fn vector_parameters_must_agree_in_length() {
    let cases: [(Family, &str); 3] = [
        (|p| Dirichlet::new(p[0].sum()), "concentration has shape []"),
        (
            |p| NormalMixture::new(p[0], p[0], p[1]),
            "scale has shape [3]; expected one that ends in [2]",
        ),
        (
            |p| MultivariateNormal::new(p[0], p[0]),
            "cholesky has shape [2]; expected one that ends in [2, 2]",
        ),
    ];
    for (family, words) in cases {
        let t = Tape::new(0);
        let dist = family(&[t.constant([1.0; 2]), t.constant([1.0; 3])]);
        assert_refused(t.sample("x", dist).peek(), ErrorKind::Shape, words);
    }
}

#[test]
fn what_has_no_closed_form_is_refused() {
    type Request = for<'t> fn(&'t Tape) -> Var<'t>;
    let cases: [(Request, &str); 11] = [
        (|t| t.mode(RelaxedBernoulli::logits(1.0, 0.0)), "RelaxedBernoulli has no mode"),
        (
            |t| Subsample::new(3, 1).cdf(t.constant([0.0])),
            "Subsample has no cdf; expected a distribution of single",
        ),
        (|t| VonMises::wrapped(0.0, 1.0).quantile(t.constant(0.5)), "`VonMises::new`"),
        (|t| Poisson::new(1.0).posterior(t.constant(0.0)), "Poisson has no latent class"),
        (
            |t| t.kl(NegativeBinomial::probs(2.0, 0.5), NegativeBinomial::probs(3.0, 0.5)),
            "no closed form",
        ),
        (|t| t.mean(Cauchy::new(0.0, 1.0)), "Cauchy has no mean"),
        (|t| t.entropy(Poisson::new(1.0)), "Poisson has no entropy"),
        (|t| t.mean(Normal::new(0.0, 1.0).tanh()), "tanh(Normal) has no mean"),
        (
            |t| t.kl(Normal::new(0.0, 1.0), Logistic::new(0.0, 1.0)),
            "kl(Normal, Logistic): no closed form",
        ),
        (|t| t.kl(Binomial::probs(2, 0.5), Binomial::probs(3, 0.5)), "no closed form"),
        (|t| t.sample("x", Poisson::new(1.0).exp()), "a transform only of a density"),
    ];
    for (request, words) in cases {
        assert_refused(request(&Tape::new(0)).peek(), ErrorKind::Unsupported, words);
    }
    assert_refused(
        Tape::new(0).variance(StudentT::new(1.5, 0.0, 1.0)).peek(),
        ErrorKind::Domain,
        "(df - 2) = -0.5",
    );
}
