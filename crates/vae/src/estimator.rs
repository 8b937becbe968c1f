//! How the gradient crosses the draw of `z`.

use std::fmt;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use stochgrad::Dist;
use stochgrad::prelude::*;

use crate::{Latent, Objective};

/// The name of RELAX's network, which is no part of the model.
pub(crate) const CONTROL: &str = "control";

/// A gradient estimator for the latent draw. Each is unbiased, unless it says otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Estimator {
    /// The reparameterization trick.
    Pathwise,
    /// Pathwise, without the score inside ln q. Biased for k > 1.
    #[value(alias = "stl")]
    StickingTheLanding,
    /// Pathwise, with that score reparameterized too.
    Dreg,
    /// Pathwise, averaged with the mirrored draw.
    Antithetic,
    /// The score function, with a moving average as its baseline.
    Score,
    /// The score function, with the other draws as each draw's baseline.
    #[value(alias = "loo")]
    LeaveOneOut,
    /// The score function, with the other k - 1 samples as each sample's baseline.
    Vimco,
    /// A difference of two costs for each unit and parameter.
    MeasureValued,
    /// A sum over the values of each unit in turn.
    Enumerate,
    /// Augment-REINFORCE-merge.
    Arm,
    /// ARM, with the noise integrated out.
    Disarm,
    /// The score function, with a relaxed cost as its control variate.
    Rebar,
    /// REBAR, with a learned control variate.
    Relax,
    /// A relaxed draw. Biased.
    GumbelSoftmax,
    /// A discrete draw with the relaxed draw's gradient. Biased.
    GumbelSoftmaxHard,
    /// A discrete draw with its mean's gradient. Biased.
    StraightThrough,
    /// Straight-through, accurate to second order. Biased.
    Reinmax,
}

impl Estimator {
    /// Those that serve these latents with `k` importance samples. The first is the usual choice.
    pub fn suiting(latent: Latent, k: usize) -> Vec<Self> {
        use Estimator::*;
        let relaxed = [Rebar, Relax, GumbelSoftmax, GumbelSoftmaxHard, StraightThrough, Reinmax];
        let discrete = |own: &[Self]| [&[LeaveOneOut, Score, Enumerate], own, &relaxed].concat();
        match (latent, k > 1) {
            (Latent::Normal(_), false) => {
                vec![
                    Pathwise,
                    StickingTheLanding,
                    Dreg,
                    Antithetic,
                    Score,
                    LeaveOneOut,
                    MeasureValued,
                ]
            }
            (Latent::Normal(_), true) => vec![Pathwise, StickingTheLanding, Dreg, Score, Vimco],
            (Latent::Bernoulli(_), false) => discrete(&[MeasureValued, Arm, Disarm]),
            (Latent::Categorical(..), false) => discrete(&[]),
            (_, true) => {
                vec![Vimco, Score, GumbelSoftmax, GumbelSoftmaxHard, StraightThrough, Reinmax]
            }
        }
    }

    /// Whether its mean differs from the gradient of the bound over `k` samples.
    pub fn is_biased(self, k: usize) -> bool {
        use Estimator::*;
        matches!(self, GumbelSoftmax | GumbelSoftmaxHard | StraightThrough | Reinmax)
            || (self == StickingTheLanding && k > 1)
    }

    /// How the engine differentiates the importance-weighted bound.
    pub(crate) fn weighting(self) -> Weighting {
        match self {
            Self::Dreg => Weighting::Dreg,
            Self::Vimco => Weighting::Vimco,
            _ => Weighting::Plain,
        }
    }
}

impl fmt::Display for Estimator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        crate::spell(self, f)
    }
}

impl Objective {
    /// Draws the site `z` from `q`.
    pub(crate) fn draw<'t, T: Float>(&self, t: &'t Tape<T>, q: Dist<'t, T>) -> Var<'t, T> {
        let temperature = self.temperature;
        match self.estimator {
            Estimator::Pathwise | Estimator::StickingTheLanding | Estimator::Dreg => {
                t.sample_with("z", q, Pathwise)
            }
            Estimator::Antithetic => t.sample_with("z", q, Antithetic),
            Estimator::Score => t.sample_with("z", q, Score.moving_average(0.9)),
            Estimator::LeaveOneOut => t.sample_with("z", q, LeaveOneOut::new(self.draws)),
            Estimator::Vimco => t.sample_with("z", q, Score),
            Estimator::MeasureValued => t.sample_with("z", q, MeasureValued::new()),
            Estimator::Enumerate => t.sample_with("z", q, Enumerate::each()),
            Estimator::Arm => t.sample_with("z", q, Arm),
            Estimator::Disarm => t.sample_with("z", q, DisArm),
            Estimator::Rebar => t.sample_with("z", q, Rebar::new(temperature)),
            Estimator::Relax => t.sample_with("z", q, Relax::new(CONTROL)),
            Estimator::GumbelSoftmax => t.sample_with("z", q, GumbelSoftmax::soft(temperature)),
            Estimator::GumbelSoftmaxHard => t.sample_with("z", q, GumbelSoftmax::hard(temperature)),
            Estimator::StraightThrough => t.sample_with("z", q, StraightThrough),
            Estimator::Reinmax => t.sample_with("z", q, ReinMax),
        }
    }

    /// About how many times one gradient runs the decoder on each row.
    pub(crate) fn decodings(&self, latent: Latent) -> usize {
        self.k.saturating_mul(match self.estimator {
            Estimator::LeaveOneOut => self.draws,
            Estimator::MeasureValued | Estimator::Enumerate => latent.encoder_width(),
            _ => 1,
        })
    }
}
