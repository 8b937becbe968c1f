//! The smallest latent-variable model, in which the ELBO, the evidence and EM are all exact:
//! `z ~ N(0, 1)`, and `x ~ N(weight z + bias, noise)`.
//!
//! ```
//! use vae::linear::{LinearGaussian, Posterior};
//!
//! let model = LinearGaussian::new(1.2, 0.1, 0.7)?;
//! let split = model.split(&[1.4], &[Posterior::new(0.3, 0.5)])?;
//! assert!((split.evidence() - split.elbo() - split.gap()).abs() < 1e-10);
//! # Ok::<(), stochgrad::Error>(())
//! ```

use stochgrad::ErrorKind;
use stochgrad::prelude::*;

/// The model, whose noise is known.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LinearGaussian {
    weight: f64,
    bias: f64,
    noise: f64,
}

/// A normal belief `q` about the latent of one observation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Posterior {
    loc: f64,
    scale: f64,
}

/// `ln p(x) = ELBO + KL(q ‖ p(z|x))`, each summed over the data, and each from its own formula.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Split {
    evidence: f64,
    reconstruction: f64,
    kl: f64,
    gap: f64,
}

impl Posterior {
    /// The belief before any observation.
    pub const PRIOR: Self = Self::new(0.0, 1.0);

    /// A belief with this mean and standard deviation.
    pub const fn new(loc: f64, scale: f64) -> Self {
        Self { loc, scale }
    }

    /// The mean.
    pub fn loc(&self) -> f64 {
        self.loc
    }

    /// The standard deviation.
    pub fn scale(&self) -> f64 {
        self.scale
    }
}

impl Split {
    /// `ln p(x)`.
    pub fn evidence(&self) -> f64 {
        self.evidence
    }

    /// `E[ln p(x|z)]` under `q`, less `KL(q ‖ p(z))`.
    pub fn elbo(&self) -> f64 {
        self.reconstruction - self.kl
    }

    /// `KL(q ‖ p(z))`, the part of the ELBO that pulls `q` to the prior.
    pub fn kl(&self) -> f64 {
        self.kl
    }

    /// `KL(q ‖ p(z|x))`, by which the ELBO falls short of the evidence.
    pub fn gap(&self) -> f64 {
        self.gap
    }
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}

#[track_caller]
fn expect_a_belief_each(data: &[f64], q: &[Posterior]) -> Result<()> {
    if data.len() == q.len() {
        return Ok(());
    }
    let message = format!("{} beliefs for {} observations; expected one each", q.len(), data.len());
    Err(Error::new(ErrorKind::Shape, message))
}

impl LinearGaussian {
    /// A model whose `noise` is a positive standard deviation.
    #[track_caller]
    pub fn new(weight: f64, bias: f64, noise: f64) -> Result<Self> {
        if weight.is_finite() && bias.is_finite() && noise.is_finite() && noise > 0.0 {
            return Ok(Self { weight, bias, noise });
        }
        let message = format!(
            "LinearGaussian: weight = {weight}, bias = {bias}, noise = {noise}; expected finite numbers, and a positive noise"
        );
        Err(Error::new(ErrorKind::Domain, message))
    }

    /// How far `x` moves with `z`.
    pub fn weight(&self) -> f64 {
        self.weight
    }

    /// The mean of `x`.
    pub fn bias(&self) -> f64 {
        self.bias
    }

    /// The standard deviation of `x`, with `z` integrated out.
    fn spread(&self) -> f64 {
        self.weight.hypot(self.noise)
    }

    /// `p(z|x)`. Setting `q` to it is the E step, after which the ELBO equals the evidence.
    pub fn posterior(&self, x: f64) -> Posterior {
        Posterior::new(
            self.weight * (x - self.bias) / self.spread().powi(2),
            self.noise / self.spread(),
        )
    }

    /// The M step: the model with the highest ELBO under `q`, which is a regression of `x` on `z`.
    #[track_caller]
    pub fn m_step(&self, data: &[f64], q: &[Posterior]) -> Result<Self> {
        expect_a_belief_each(data, q)?;
        let (x, z) = (mean(data.iter().copied()), mean(q.iter().map(|q| q.loc)));
        let covariance = mean(data.iter().zip(q).map(|(own, q)| (own - x) * (q.loc - z)));
        let weight = covariance / mean(q.iter().map(|q| (q.loc - z).powi(2) + q.scale.powi(2)));
        Self::new(weight, x - weight * z, self.noise)
    }

    /// Where EM ends: the bias is the data's mean, and `weight² + noise²` its variance, if it can be.
    #[track_caller]
    pub fn maximum_likelihood(&self, data: &[f64]) -> Result<Self> {
        let bias = mean(data.iter().copied());
        let variance = mean(data.iter().map(|x| (x - bias).powi(2)));
        Self::new(
            (variance - self.noise.powi(2)).max(0.0).sqrt().copysign(self.weight),
            bias,
            self.noise,
        )
    }

    /// The evidence of `data`, and its two parts under the beliefs `q`.
    #[track_caller]
    pub fn split(&self, data: &[f64], q: &[Posterior]) -> Result<Split> {
        expect_a_belief_each(data, q)?;
        let t = Tape::new(0);
        let on_tape = |q: &[Posterior]| {
            [Posterior::loc, Posterior::scale]
                .map(|part| t.constant(q.iter().map(part).collect::<Vec<_>>()))
        };
        let (x, [loc, scale]) = (t.constant(data), on_tape(q));
        let [exact_loc, exact_scale] =
            on_tape(&data.iter().map(|&x| self.posterior(x)).collect::<Vec<_>>());
        // ln p(x|z) is quadratic in z, so its mean is its value at the mean, less a term for the variance.
        let at_mean = Normal::new(self.weight * loc + self.bias, self.noise).log_prob(x);
        let reconstruction = at_mean - (self.weight * scale / self.noise).square() / 2.0;
        Ok(Split {
            evidence: Normal::new(self.bias, self.spread()).log_prob(x).sum().item()?,
            reconstruction: reconstruction.sum().item()?,
            kl: t.kl(Normal::new(loc, scale), Normal::new(0.0, 1.0)).sum().item()?,
            gap: t.kl(Normal::new(loc, scale), Normal::new(exact_loc, exact_scale)).sum().item()?,
        })
    }
}
