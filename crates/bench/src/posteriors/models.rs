//! Six models of posteriordb (Magnusson and others), as `peers/posteriors.py` has them.

use stochgrad::prelude::*;
use stochgrad_infer::Joint;

pub type Model = fn(&Joint, &Params) -> Result<()>;

pub const MODELS: [(&str, Model); 6] = [
    ("schools", schools),
    ("kidiq", kidiq),
    ("garch", garch),
    ("gp", gp),
    ("hmm", hmm),
    ("mixture", mixture),
];

fn schools(m: &Joint, data: &Params) -> Result<()> {
    let (mu, tau) = (m.latent("mu", Normal::new(0.0, 5.0)), m.latent("tau", HalfCauchy::new(5.0)));
    let theta = m.record("theta", mu + tau * m.latent("u", Normal::new(0.0, 1.0).iid(&[8])));
    m.observe(Normal::new(theta, m.constant(data.get("sigma")?)), data.get("y")?);
    Ok(())
}

fn kidiq(m: &Joint, data: &Params) -> Result<()> {
    let beta = m.flat("beta", Constraint::real(), &[2]);
    let sigma = m.latent("sigma", HalfCauchy::new(2.5));
    let mean = beta.at(0) + beta.at(1) * m.constant(data.get("mom_iq")?);
    m.observe(Normal::new(mean, sigma), data.get("kid_score")?);
    Ok(())
}

fn garch(m: &Joint, data: &Params) -> Result<()> {
    let mu = m.flat("mu", Constraint::real(), &[]);
    let alpha0 = m.flat("alpha0", Constraint::positive(), &[]);
    let alpha1 = m.flat("alpha1", Constraint::interval(0.0, 1.0), &[]);
    let beta1 = m.flat("beta1", Constraint::interval(0.0, 1.0 - alpha1), &[]);
    let mut variance = m.constant(data.get("sigma1")?).square();
    for &y in data.get("y")?.as_slice() {
        m.observe(Normal::new(mu, variance.sqrt()), y);
        variance = alpha0 + alpha1 * (y - mu).square() + beta1 * variance;
    }
    Ok(())
}

fn gp(m: &Joint, data: &Params) -> Result<()> {
    let (x, rho) = (m.constant(data.get("x")?), m.latent("rho", Gamma::new(25.0, 4.0)));
    let alpha = m.latent("alpha", HalfNormal::new(2.0));
    // Sigma itself, not its square.
    let noise = m.latent("sigma", HalfNormal::new(1.0)).broadcast(&x.shape()?).diag_embed();
    let kernel = alpha.square() * (-0.5 * ((x.unsqueeze(1) - x) / rho).square()).exp();
    m.observe(MultivariateNormal::covariance(0.0, kernel + noise), data.get("y")?);
    Ok(())
}

fn hmm(m: &Joint, data: &Params) -> Result<()> {
    let (y, ones) = (data.get("y")?, m.constant([1.0; 2]));
    let moves = m.stack(0, &["theta1", "theta2"].map(|name| m.latent(name, Dirichlet::new(ones))));
    let mu = m.flat("mu", Constraint::positive_ordered(), &[2]);
    m.factor(Normal::new(m.constant([3.0, 10.0]), 1.0).log_prob(mu));
    m.observe(HiddenMarkov::probs(y.len(), ones / 2.0, moves, Normal::new(mu, 1.0)), y);
    Ok(())
}

fn mixture(m: &Joint, data: &Params) -> Result<()> {
    let mu = m.flat("mu", Constraint::ordered(), &[2]);
    m.factor(Normal::new(0.0, 2.0).log_prob(mu));
    let sigma = m.latent("sigma", HalfNormal::new(2.0).iid(&[2]));
    let theta = m.latent("theta", Beta::new(5.0, 5.0));
    let weights = m.stack(0, &[theta, 1.0 - theta]);
    m.observe(Mixture::probs(weights, Normal::new(mu, sigma)), data.get("y")?);
    Ok(())
}
