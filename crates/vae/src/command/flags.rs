//! The flags that `train` and `compare` share, and the trainer that they describe.

use clap::{Args, ValueEnum, value_parser};
use vae::data::Dataset;
use vae::{Activation, Estimator, Latent, Likelihood, Objective, Perceptrons, Training, Vae};

use crate::source::pair;
use crate::{Model, Result, Trainer};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Family {
    Normal,
    Bernoulli,
    Categorical,
}

#[derive(Args)]
pub struct Settings {
    /// The encoder's hidden widths; the decoder has them in reverse
    #[arg(
        long,
        help_heading = "Model",
        value_name = "N,..",
        value_delimiter = ',',
        default_value = "400", value_parser = count)]
    hidden: Vec<usize>,
    /// The function between layers
    #[arg(long, help_heading = "Model", default_value = "relu")]
    activation: Activation,
    /// The number of latent units
    #[arg(long, help_heading = "Model", value_name = "N", default_value = "20", value_parser = count)]
    latent: usize,
    /// The distribution of each latent unit
    #[arg(long, help_heading = "Model", default_value = "normal")]
    family: Family,
    /// The classes of each categorical unit [default: 10]
    #[arg(long, help_heading = "Model", value_name = "N", value_parser = value_parser!(u32).range(2..))]
    classes: Option<u32>,
    /// The distribution of each value of a row [default: chosen from the data]
    #[arg(long, help_heading = "Model")]
    likelihood: Option<Likelihood>,
    /// Start the decoder's last bias at the data's mean, as is always done for counts
    #[arg(long, help_heading = "Model")]
    bias_from_data: bool,

    /// Importance samples: 1 is the ELBO, and more are IWAE
    #[arg(long, short, help_heading = "Objective", value_name = "N", default_value = "1", value_parser = count)]
    pub k: usize,
    /// Estimate the KL at the draw, in place of its closed form
    #[arg(long, help_heading = "Objective")]
    sampled_kl: bool,
    /// The weight of the KL in the loss
    #[arg(long, help_heading = "Objective", value_name = "X", default_value_t = 1.0, value_parser = from_zero)]
    kl_weight: f64,
    /// Epochs over which the KL's weight rises from 0
    #[arg(long, help_heading = "Objective", value_name = "EPOCHS", default_value_t = 0)]
    warm_up: u64,
    /// Nats of KL that each unit has for free
    #[arg(long, help_heading = "Objective", value_name = "NATS", default_value_t = 0.0, value_parser = from_zero)]
    free_bits: f64,
    /// The draws of leave-one-out
    #[arg(long, help_heading = "Objective", value_name = "N", default_value_t = 4, value_parser = value_parser!(u32).range(2..))]
    draws: u32,
    /// The temperature of Gumbel-softmax and REBAR
    #[arg(long, help_heading = "Objective", value_name = "X", default_value_t = 0.5, value_parser = positive)]
    temperature: f64,

    /// Rows in a step
    #[arg(long, help_heading = "Training", value_name = "N", default_value = "128", value_parser = count)]
    batch: usize,
    /// Adam's learning rate
    #[arg(long, help_heading = "Training", value_name = "X", default_value_t = 1e-3, value_parser = positive)]
    rate: f64,
    /// Lower the rate in stages: stage i, from 0, lasts 3^i epochs at the rate times 10^(-i/7)
    #[arg(long, help_heading = "Training")]
    staged: bool,
    /// Adam's epsilon
    #[arg(long, help_heading = "Training", value_name = "X", default_value = "1e-8", value_parser = positive)]
    epsilon: f64,
    /// Scale down any gradient whose norm is above this
    #[arg(long, help_heading = "Training", value_name = "NORM", value_parser = positive)]
    clip: Option<f64>,
    /// Variational EM: E steps of the encoder alone, then M of the decoder alone, in turn
    #[arg(long, help_heading = "Training", value_name = "E,M", value_parser = |text: &str| pair(text, ','))]
    em: Option<[usize; 2]>,
    /// Fixes the weights, the test split, the order of the rows and every draw
    #[arg(long, help_heading = "Training", value_name = "N", default_value_t = 0)]
    pub seed: u64,
}

impl Settings {
    pub fn latent(&self) -> Result<Latent> {
        let units = self.latent;
        match (self.family, self.classes) {
            (Family::Categorical, classes) => {
                Ok(Latent::Categorical(units, classes.unwrap_or(10) as usize))
            }
            (_, Some(_)) => Err("--classes needs --family categorical".into()),
            (Family::Normal, None) => Ok(Latent::Normal(units)),
            (Family::Bernoulli, None) => Ok(Latent::Bernoulli(units)),
        }
    }

    pub fn model(&self, data: &Dataset) -> Result<Model> {
        let (latent, train) = (self.latent()?, data.train());
        let likelihood = self.likelihood.unwrap_or_else(|| Likelihood::suiting(data));
        let networks = Perceptrons::new(train.columns(), &self.hidden, latent, self.activation)?;
        let bias = networks.output_bias();
        let mut model = Model::new(Vae::new(networks, latent, likelihood), data, self.seed)?;
        if self.bias_from_data || likelihood == Likelihood::Poisson {
            model.set_bias_from_data(&bias, train)?;
        }
        Ok(model)
    }

    pub fn trainer(&self, model: Model, estimator: Estimator, data: &Dataset) -> Result<Trainer> {
        let mut objective = Objective::default();
        objective.estimator = estimator;
        objective.k = self.k;
        objective.sampled_kl = self.sampled_kl;
        objective.free_bits = self.free_bits;
        objective.draws = self.draws as usize;
        objective.temperature = self.temperature;

        let mut training = Training::default();
        training.seed = self.seed;
        training.batch = self.batch;
        training.rate = self.rate;
        training.staged = self.staged;
        training.epsilon = self.epsilon;
        training.clip = self.clip;
        training.kl_weight = self.kl_weight;
        training.warm_up = self.warm_up;
        training.em = self.em;

        let trainer = Trainer::new(model, objective, training)?;
        trainer.check(data.train())?;
        Ok(trainer)
    }

    /// Enough epochs for about this many steps, within bounds.
    pub fn epochs_for(&self, steps: usize, data: &Dataset, [least, most]: [usize; 2]) -> usize {
        steps.div_ceil(data.train().len().div_ceil(self.batch)).clamp(least, most)
    }
}

fn positive(text: &str) -> std::result::Result<f64, &'static str> {
    from_zero(text).ok().filter(|&x| x > 0.0).ok_or("expected a finite number above 0")
}

fn from_zero(text: &str) -> std::result::Result<f64, &'static str> {
    let number = text.parse().ok().filter(|x| (0.0..f64::INFINITY).contains(x));
    number.ok_or("expected a finite number, 0 or more")
}

pub fn count(text: &str) -> std::result::Result<usize, &'static str> {
    text.parse().ok().filter(|&n| n > 0).ok_or("expected a whole number from 1")
}
