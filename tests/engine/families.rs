//! Every distribution and every estimator, for the tests that try them all.

use std::sync::Arc;

use stochgrad::extend::*;

pub fn all<'t, T>(real: Var<'t, T>, positive: Var<'t, T>) -> Vec<Dist<'t, T>> {
    vec![
        Normal::new(real, positive),
        Bernoulli::logits(real),
        Bernoulli::probs(positive),
        Beta::new(positive, positive),
        Binomial::logits(3, real),
        Categorical::logits(real),
        Categorical::probs(positive),
        Cauchy::new(real, positive),
        ContinuousBernoulli::logits(real),
        Dirichlet::new(positive),
        Exponential::new(positive),
        Gamma::new(positive, positive),
        Geometric::logits(real),
        Gumbel::new(real, positive),
        Laplace::new(real, positive),
        LogNormal::new(real, positive),
        Logistic::new(real, positive),
        MultivariateNormal::new(real, positive),
        NegativeBinomial::logits(positive, real),
        NormalMixture::new(real, real, positive),
        OneHotCategorical::logits(real),
        Poisson::new(positive),
        RelaxedBernoulli::logits(positive, real),
        RelaxedCategorical::logits(0.5, real),
        StudentT::new(positive, real, positive),
        TruncatedNormal::new(real, positive, 0.0, positive),
        Uniform::new(real, positive),
        VonMises::new(real, positive),
        Weibull::new(positive, positive),
    ]
}

pub fn unbiased_estimators(temperature: f64) -> Vec<Arc<dyn Estimator>> {
    vec![
        Arc::new(Auto),
        Arc::new(Pathwise),
        Arc::new(Score),
        Arc::new(Score.moving_average(temperature)),
        Arc::new(LeaveOneOut::new(2)),
        Arc::new(Enumerate::new()),
        Arc::new(Enumerate::each()),
        Arc::new(MeasureValued::new()),
        Arc::new(MeasureValued::new().independent()),
        Arc::new(Arm),
        Arc::new(DisArm),
        Arc::new(Rebar::new(temperature)),
        Arc::new(Relax::new("control")),
        Arc::new(Antithetic),
    ]
}

pub fn estimators(temperature: f64) -> Vec<Arc<dyn Estimator>> {
    let mut all = unbiased_estimators(temperature);
    all.push(Arc::new(GumbelSoftmax::soft(temperature)));
    all.push(Arc::new(GumbelSoftmax::hard(temperature)));
    all.push(Arc::new(StraightThrough));
    all.push(Arc::new(ReinMax));
    all
}
