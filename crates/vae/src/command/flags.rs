//! The flags that `train` and `compare` share, and the trainer that they describe.

use clap::{Args, ValueEnum, value_parser};
use stochgrad::Tensor;
use vae::data::Dataset;
use vae::{Activation, Columns, Convolutions, Estimator, Latent, Likelihood};
use vae::{Objective, Perceptrons, Training, Vae};

use crate::architecture::Architecture;
use crate::defaults::Defaults;
use crate::dialect::with_flags;
use crate::source::pair;
use crate::{Model, Result, Trainer};

/// The noise at which a Normal over pixels from 0 to 1 starts. From 1, it would hide the image.
const PIXEL_NOISE: f32 = 0.2;
/// The most values that a convolution may give in one step.
const MOST_FEATURES: usize = 1 << 27;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Layers {
    /// Fully connected layers
    Mlp,
    /// Convolutions, each of which halves the image
    Conv,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Family {
    Normal,
    Bernoulli,
    Categorical,
}

#[derive(Args)]
pub struct Settings {
    /// The kind of networks
    #[arg(long, help_heading = "Model", default_value = "mlp")]
    architecture: Layers,
    /// The encoder's hidden widths, or its convolutions' channels; the decoder has them in reverse
    /// [default: 400 for images, 32,64 for conv, and for a table one or two layers that suit its size]
    #[arg(long, help_heading = "Model", value_name = "N,..", value_delimiter = ',', value_parser = count)]
    hidden: Option<Vec<usize>>,
    /// The function between layers
    #[arg(long, help_heading = "Model", default_value = "relu")]
    activation: Activation,
    /// The number of latent units [default: 20 for images, and 2 to 32 for a table]
    #[arg(long, help_heading = "Model", value_name = "N", value_parser = count)]
    latent: Option<usize>,
    /// The distribution of each latent unit
    #[arg(long, help_heading = "Model", default_value = "normal")]
    family: Family,
    /// The classes of each categorical unit [default: 10]
    #[arg(long, help_heading = "Model", value_name = "N", value_parser = value_parser!(u32).range(2..))]
    classes: Option<u32>,
    /// One distribution for every value [default: by-column for a table, and for images chosen from
    /// their values]
    #[arg(long, help_heading = "Model")]
    likelihood: Option<Likelihood>,
    /// Start the decoder's last bias at the data's mean, as is done for counts, for a table by column,
    /// for conv and for images that suit a Normal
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
    /// The draws of leave-one-out [default: 4]
    #[arg(long, help_heading = "Objective", value_name = "N", value_parser = value_parser!(u32).range(2..))]
    draws: Option<u32>,
    /// The temperature of Gumbel-softmax and REBAR [default: 0.5]
    #[arg(long, help_heading = "Objective", value_name = "X", value_parser = positive)]
    temperature: Option<f64>,

    /// Rows in a step [default: 128 for images, and about 64 or 256 for a table]
    #[arg(long, help_heading = "Training", value_name = "N", value_parser = count)]
    batch: Option<usize>,
    /// Adam's learning rate [default: 0.001 for images, 0.002 for conv, and up to 0.005 for a table]
    #[arg(long, help_heading = "Training", value_name = "X", value_parser = positive)]
    rate: Option<f64>,
    /// Lower the rate in stages: stage i, from 0, lasts 3^i epochs at the rate times 10^(-i/7)
    #[arg(long, help_heading = "Training")]
    staged: bool,
    /// Epochs over which the rate falls to a tenth [default: 0; for a table with no --rate or --staged,
    /// its default epochs]
    #[arg(long, help_heading = "Training", value_name = "EPOCHS")]
    decay: Option<u64>,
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
    /// Whether a table's columns are each to have their own likelihood.
    pub fn is_by_column(&self) -> bool {
        self.likelihood.is_none_or(|likelihood| likelihood == Likelihood::ByColumn)
    }

    fn latent(&self, units: usize) -> Result<Latent> {
        match (self.family, self.classes) {
            (Family::Categorical, classes) => {
                Ok(Latent::Categorical(units, classes.unwrap_or(10) as usize))
            }
            (_, Some(_)) => Err("--classes needs --family categorical".into()),
            (Family::Normal, None) => Ok(Latent::Normal(units)),
            (Family::Bernoulli, None) => Ok(Latent::Bernoulli(units)),
        }
    }

    /// The untrained model, and the defaults that suit it.
    pub fn model(&self, data: &Dataset) -> Result<(Model, Defaults)> {
        let (train, is_image) = (data.train(), data.train().image().is_some());
        let usual = if is_image { Likelihood::suiting(data) } else { Likelihood::ByColumn };
        let likelihood = self.likelihood.unwrap_or(usual);
        let columns = (likelihood == Likelihood::ByColumn).then(|| Columns::fit(data));
        let columns = columns.transpose().map_err(with_flags)?;
        let width = columns.as_ref().map_or(train.columns(), Columns::width);
        let defaults = Defaults::suiting(
            train,
            width,
            self.hidden.as_deref(),
            self.architecture == Layers::Conv,
        );

        let latent = self.latent(self.latent.unwrap_or(defaults.latent))?;
        let (hidden, activation) =
            (self.hidden.as_ref().unwrap_or(&defaults.hidden), self.activation);
        let networks = match self.architecture {
            Layers::Mlp => Architecture::Mlp(Perceptrons::new(width, hidden, latent, activation)?),
            Layers::Conv if !is_image => {
                return Err(
                    "--architecture conv needs images; for a table of pixels, add --image HxW"
                        .into(),
                );
            }
            Layers::Conv => {
                Architecture::Conv(Convolutions::new(train, hidden, latent, activation)?)
            }
        };
        let bias = networks.output_bias();
        let vae = match columns {
            Some(columns) => Vae::by_column(networks, latent, columns),
            None => Vae::new(networks, latent, likelihood),
        };
        let mut model = Model::new(vae, data, self.seed)?;
        let has_pixel_noise = [likelihood, usual] == [Likelihood::Normal; 2];
        if has_pixel_noise {
            let log_scale = Tensor::from_fn(&[width], |_| PIXEL_NOISE.ln())?;
            model.params_mut().insert("decoder.log_scale", log_scale);
        }
        let needs_bias =
            has_pixel_noise || matches!(likelihood, Likelihood::Poisson | Likelihood::ByColumn);
        if self.bias_from_data || needs_bias || self.architecture == Layers::Conv {
            model.set_bias_from_data(&bias, train)?;
        }
        Ok((model, defaults))
    }

    pub fn trainer(
        &self,
        model: Model,
        defaults: &Defaults,
        estimator: Estimator,
        data: &Dataset,
    ) -> Result<Trainer> {
        let mut objective = Objective::default();
        objective.estimator = estimator;
        objective.k = self.k;
        objective.sampled_kl = self.sampled_kl;
        objective.free_bits = self.free_bits;
        objective.draws = self.draws.map_or(objective.draws, |draws| draws as usize);
        objective.temperature = self.temperature.unwrap_or(objective.temperature);

        let mut training = Training::default();
        training.seed = self.seed;
        training.batch = self.batch.unwrap_or(defaults.batch);
        training.rate = self.rate.unwrap_or(defaults.rate);
        training.staged = self.staged;
        // Narrow scales make a table's last steps noisy, unless they are small.
        let decays = data.train().image().is_none() && self.rate.is_none() && !self.staged;
        let epochs = epochs_for(defaults.steps, training.batch, data, defaults.epochs) as u64;
        training.decay = self.decay.unwrap_or(if decays { epochs } else { 0 });
        training.epsilon = self.epsilon;
        training.clip = self.clip;
        training.kl_weight = self.kl_weight;
        training.warm_up = self.warm_up;
        training.em = self.em;

        if let Architecture::Conv(networks) = model.vae().networks() {
            let images = training.batch.min(data.train().len()).saturating_mul(self.k);
            if images.saturating_mul(networks.widest()) > MOST_FEATURES {
                let fix = "use a smaller --batch or -k, or fewer channels in --hidden";
                return Err(format!(
                    "a layer would hold over {MOST_FEATURES} values in a step; {fix}"
                )
                .into());
            }
        }
        let trainer = Trainer::new(model, objective, training)?;
        trainer.check(data.train())?;
        Ok(trainer)
    }

    /// A note for each flag that does nothing under any of these estimators.
    pub fn idle(&self, estimators: &[Estimator]) -> impl Iterator<Item = String> + use<> {
        use Estimator::*;
        let has = |some: &[Estimator]| estimators.iter().any(|estimator| some.contains(estimator));
        let is_relaxed = has(&[GumbelSoftmax, GumbelSoftmaxHard, Rebar]);
        let is_sampled =
            self.k > 1 || estimators.iter().all(|e| [StickingTheLanding, Dreg].contains(e));
        idle([
            ("--draws", self.draws.is_some() && !has(&[LeaveOneOut]), "it is for leave-one-out"),
            (
                "--temperature",
                self.temperature.is_some() && !is_relaxed,
                "it is for Gumbel-softmax and REBAR",
            ),
            ("--sampled-kl", self.sampled_kl && is_sampled, "this objective always samples its KL"),
            ("--warm-up", self.warm_up > 0 && self.kl_weight == 0.0, "the KL's weight is 0"),
            ("--free-bits", self.free_bits > 0.0 && self.kl_weight == 0.0, "the KL's weight is 0"),
        ])
    }
}

/// From flags, whether each has no effect, and why.
pub fn idle<const N: usize>(
    flags: [(&'static str, bool, &'static str); N],
) -> impl Iterator<Item = String> {
    let idle = flags.into_iter().filter(|&(_, is_idle, _)| is_idle);
    idle.map(|(flag, _, why)| format!("{flag} has no effect: {why}."))
}

/// Enough epochs for about this many steps, within bounds.
pub fn epochs_for(steps: usize, batch: usize, data: &Dataset, [least, most]: [usize; 2]) -> usize {
    steps.div_ceil(data.train().len().div_ceil(batch)).clamp(least, most)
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
