//! The settings of a run, and its schedules.

use serde::{Deserialize, Serialize};
use stochgrad::Float;
use stochgrad::nn::Optimizer;

use crate::Result;
use crate::error::expect;
use crate::estimator::CONTROL;

/// How Adam goes through the data. The default is batches of 128 at a rate of 0.001.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Training {
    /// Fixes the order of the rows, their binarization and the draws.
    pub seed: u64,
    /// Rows in a step. The last batch of an epoch may be shorter.
    pub batch: usize,
    /// Adam's learning rate.
    pub rate: f64,
    /// Whether the rate falls in stages: stage `i`, from 0, lasts `3^i` epochs at `rate · 10^(-i/7)`
    /// (Burda, Grosse and Salakhutdinov 2016).
    pub staged: bool,
    /// The epochs over which the rate falls to a tenth, in a straight line. At 0, it does not fall.
    #[serde(default)]
    pub decay: u64,
    /// Adam's `ε`.
    pub epsilon: f64,
    /// The norm to which a larger gradient is scaled down.
    pub clip: Option<f64>,
    /// The weight of the KL in the loss. At 1, the loss is the negative bound.
    pub kl_weight: f64,
    /// The epochs over which that weight rises from 0, step by step.
    pub warm_up: u64,
    /// Variational EM: this many steps of the encoder alone (E), then this many of the decoder alone
    /// (M), in turn. Without it, each step moves both.
    pub em: Option<[usize; 2]>,
}

impl Default for Training {
    fn default() -> Self {
        Self {
            seed: 0,
            batch: 128,
            rate: 1e-3,
            staged: false,
            decay: 0,
            epsilon: 1e-8,
            clip: None,
            kl_weight: 1.0,
            warm_up: 0,
            em: None,
        }
    }
}

impl Training {
    /// The learning rate in this epoch, from 0.
    pub fn rate_in(&self, epoch: u64) -> f64 {
        // Stage i starts at epoch (3^i - 1) / 2.
        let stage = if self.staged { (2 * u128::from(epoch) + 1).ilog(3) } else { 0 };
        let decayed = epoch.min(self.decay) as f64 / self.decay.max(1) as f64;
        self.rate * 10f64.powf(-f64::from(stage) / 7.0) * (1.0 - 0.9 * decayed)
    }

    /// The KL's weight once this many epochs, or parts of one, are done.
    pub fn kl_weight_after(&self, epochs: f64) -> f64 {
        let warm_up = self.warm_up as f64;
        self.kl_weight * if epochs < warm_up { epochs / warm_up } else { 1.0 }
    }

    /// One optimiser for both networks, or else the E step's and the M step's.
    pub(crate) fn optimizers<T: Float>(&self, epoch: u64) -> Vec<Optimizer<T>> {
        let adam = Optimizer::adam_with(self.rate_in(epoch), [0.9, 0.999], self.epsilon)
            .clip_norm(self.clip.unwrap_or(f64::INFINITY));
        match self.em {
            None => vec![adam],
            Some(_) => vec![adam.clone().only("encoder").only(CONTROL), adam.only("decoder")],
        }
    }

    /// Which of the optimisers takes this step.
    pub(crate) fn turn(&self, step: u64) -> usize {
        let turns = self.em.map(|steps| steps.map(|count| count as u64));
        turns.map_or(0, |[e, m]| usize::from(step % e.saturating_add(m) >= e))
    }

    pub(crate) fn validate(&self) -> Result<()> {
        expect(self.batch >= 1, "the batch", self.batch, "at least 1")?;
        let positive = [
            ("the rate", self.rate),
            ("epsilon", self.epsilon),
            ("clip", self.clip.unwrap_or(1.0)),
        ];
        for (name, value) in positive {
            expect(value > 0.0 && value.is_finite(), name, value, "above 0 and finite")?;
        }
        let weight = self.kl_weight;
        expect(
            weight >= 0.0 && weight.is_finite(),
            "the KL weight",
            weight,
            "0 or more, and finite",
        )?;
        let [e, m] = self.em.unwrap_or([1, 1]);
        expect(e.min(m) >= 1, "EM", format_args!("{e},{m}"), "at least 1 step of each kind")
    }
}
