//! The model, and the bounds on its evidence.

use serde::{Deserialize, Serialize};
use stochgrad::prelude::*;

use crate::error::expect;
use crate::{Columns, Estimator, Latent, Likelihood, Networks};

/// What training minimises, and how its gradient is estimated. The default is the negative ELBO with
/// closed-form KL, pathwise.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Objective {
    /// How the gradient crosses the draw.
    pub estimator: Estimator,
    /// The number of importance samples: 1 gives the ELBO, and more give the IWAE bound.
    pub k: usize,
    /// Whether the KL is estimated at the draw. It always is for `k > 1`, DReG and sticking-the-landing.
    pub sampled_kl: bool,
    /// The nats of KL that each unit has for free, on the mean over a batch.
    pub free_bits: f64,
    /// The number of draws of leave-one-out.
    pub draws: usize,
    /// The temperature of Gumbel-softmax and REBAR.
    pub temperature: f64,
}

impl Default for Objective {
    fn default() -> Self {
        let estimator = Estimator::Pathwise;
        Self { estimator, k: 1, sampled_kl: false, free_bits: 0.0, draws: 4, temperature: 0.5 }
    }
}

impl Objective {
    fn samples_kl(&self) -> bool {
        self.sampled_kl || self.weighs_samples() || self.estimator == Estimator::StickingTheLanding
    }

    fn weighs_samples(&self) -> bool {
        self.k > 1 || self.estimator.weighting() != Weighting::Plain
    }

    pub(crate) fn validate(&self, latent: Latent) -> crate::Result<()> {
        let Self { estimator, k, free_bits, draws, temperature, .. } = *self;
        expect(k >= 1, "k", k, "at least 1")?;
        expect(draws >= 2, "the number of draws", draws, "at least 2")?;
        expect(
            temperature > 0.0 && temperature.is_finite(),
            "the temperature",
            temperature,
            "above 0",
        )?;
        expect(free_bits >= 0.0 && free_bits.is_finite(), "free bits", free_bits, "0 or more")?;
        let closed = "0, as free bits need the closed-form KL: k = 1, and neither sampled KL, \
                      sticking-the-landing nor DReG";
        expect(free_bits == 0.0 || !self.samples_kl(), "free bits", free_bits, closed)?;
        let suiting = Estimator::suiting(latent, k);
        let names: Vec<_> = suiting.iter().map(Estimator::to_string).collect();
        let one_of = format!("one that suits {latent} with k = {k}: {}", names.join(", "));
        expect(suiting.contains(&estimator), "the estimator", estimator, &one_of)
    }
}

/// A variational autoencoder: a prior `p(z)`, a decoder `p(x | z)` and an encoder `q(z | x)`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Vae<N> {
    pub(crate) networks: N,
    pub(crate) latent: Latent,
    pub(crate) likelihood: Likelihood,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) columns: Option<Columns>,
}

impl<N> Vae<N> {
    /// Joins the three parts.
    pub fn new(networks: N, latent: Latent, likelihood: Likelihood) -> Self {
        Self { networks, latent, likelihood, columns: None }
    }

    /// The same for a table, with a likelihood for each column.
    pub fn by_column(networks: N, latent: Latent, columns: Columns) -> Self {
        Self { networks, latent, likelihood: Likelihood::ByColumn, columns: Some(columns) }
    }

    /// The likelihood of each column, if they have their own.
    pub fn columns(&self) -> Option<&Columns> {
        self.columns.as_ref()
    }

    /// The encoder and the decoder.
    pub fn networks(&self) -> &N {
        &self.networks
    }

    /// The kind of code.
    pub fn latent(&self) -> Latent {
        self.latent
    }

    /// What the decoder's output means.
    pub fn likelihood(&self) -> Likelihood {
        self.likelihood
    }

    /// The negative bound in nats per row of `x`, with its KL scaled by `kl_weight`. Declare it as a cost.
    /// [`Model::inputs`](crate::Model::inputs) gives such an `x`.
    ///
    /// It draws one site, `z`, and reads nothing, so the lab can check it and the engine can plan it.
    pub fn loss<'t, T: Float>(
        &self,
        t: &'t Tape<T>,
        x: Var<'t, T>,
        kl_weight: Var<'t, T>,
        objective: &Objective,
    ) -> Result<Var<'t, T>>
    where
        N: Networks<T>,
    {
        let output = self.encoder_output(t, x);
        let (q, prior) = (self.latent.posterior(output)?, self.latent.prior(t)?);
        let z =
            objective.draw(t, if objective.weighs_samples() { q.iid(&[objective.k]) } else { q });
        let reconstruction = self.log_likelihood(t, x, z)?;

        let kl = match objective.estimator {
            // The score of q has mean 0 and only adds noise, until importance weights multiply it.
            Estimator::StickingTheLanding => {
                self.latent.posterior(output.stop_gradient())?.log_prob(z) - prior.log_prob(z)
            }
            _ if objective.samples_kl() => q.log_prob(z) - prior.log_prob(z),
            _ if objective.free_bits > 0.0 => t.kl(q, prior).mean_axis(0).max(objective.free_bits),
            _ => t.kl(q, prior),
        };

        let log_weight = reconstruction - kl_weight * kl.sum_axis(-1);
        Ok(match objective.weighs_samples() {
            true => -log_weight.log_mean_exp(0, objective.estimator.weighting()).mean(),
            false => -log_weight.mean(),
        })
    }

    pub(crate) fn encoder_output<'t, T: Float>(&self, t: &'t Tape<T>, x: Var<'t, T>) -> Var<'t, T>
    where
        N: Networks<T>,
    {
        let features = match &self.columns {
            Some(columns) => columns.features(x),
            None => self.likelihood.features(x),
        };
        self.networks.encode(t, features)
    }

    /// `ln p(x | z)`, summed over each row.
    pub(crate) fn log_likelihood<'t, T: Float>(
        &self,
        t: &'t Tape<T>,
        x: Var<'t, T>,
        z: Var<'t, T>,
    ) -> Result<Var<'t, T>>
    where
        N: Networks<T>,
    {
        let output = self.decoder_output(t, x, z)?;
        match &self.columns {
            Some(columns) => columns.log_likelihood(t, output, x),
            None => Ok(self.likelihood.log_prob(t, output, x)?.sum_axis(-1)),
        }
    }

    /// The decoder's output at `z`, if it has the width that `x` needs.
    pub(crate) fn decoder_output<'t, T: Float>(
        &self,
        t: &'t Tape<T>,
        x: Var<'t, T>,
        z: Var<'t, T>,
    ) -> Result<Var<'t, T>>
    where
        N: Networks<T>,
    {
        let code = self.latent.code(z)?;
        let output = self.networks.decode(t, code);
        let (found, mut expected) = (output.shape()?, code.shape()?);
        expected.pop();
        expected.extend(self.columns.as_ref().map(Columns::width).or(x.shape()?.pop()));
        if found != expected {
            let message = format!("the decoder gave {found:?}; expected {expected:?}");
            return Err(Error::new(stochgrad::ErrorKind::Shape, message));
        }
        Ok(output)
    }
}
