//! The true ELBO and the log-likelihood of a model, whatever it was trained on.

use stochgrad::{ErrorKind, Float, Tape, Tensor, Var, Weighting};

use crate::data::Rows;
use crate::error::expect;
use crate::feed::FIXED;
use crate::{Model, Networks, Result};

/// The variance of its posterior mean, over rows, above which a unit is active (Burda, Grosse and
/// Salakhutdinov 2016).
const ACTIVE: f64 = 0.01;

/// The nats that a model by column charges for a cell that it cannot give. The true cost is infinite,
/// which would hide how the rest of the row fits.
const IMPOSSIBLE: f64 = 1000.0;

/// How well a model explains a row, or the mean over rows, in nats.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct RowScore {
    /// `E[ln p(x | z)]` under `q(z | x)`.
    pub reconstruction: f64,
    /// `KL(q(z | x) ‖ p(z))`, in closed form.
    pub kl: f64,
    /// `ln p(x)` by importance sampling from `q`. Its mean is a lower bound that tightens with the draws.
    pub log_likelihood: f64,
}

impl RowScore {
    const OVERFLOW: Self = Self {
        reconstruction: f64::NEG_INFINITY,
        kl: f64::INFINITY,
        log_likelihood: f64::NEG_INFINITY,
    };

    /// The reconstruction less the KL.
    pub fn elbo(&self) -> f64 {
        self.reconstruction - self.kl
    }
}

/// What [`Model::evaluate`] found.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Evaluation {
    /// The score of each row.
    pub rows: Vec<RowScore>,
    /// The mean KL of each latent unit.
    pub kl_by_unit: Vec<f64>,
    /// The variance over rows of each unit's posterior mean, summed over its classes.
    pub variance_by_unit: Vec<f64>,
}

impl Evaluation {
    /// The mean over rows.
    pub fn mean(&self) -> RowScore {
        let mean = |of: fn(&RowScore) -> f64| {
            self.rows.iter().map(of).sum::<f64>() / self.rows.len() as f64
        };
        RowScore {
            reconstruction: mean(|row| row.reconstruction),
            kl: mean(|row| row.kl),
            log_likelihood: mean(|row| row.log_likelihood),
        }
    }

    /// How many units have a posterior mean whose variance over rows is above 0.01.
    pub fn active_units(&self) -> usize {
        self.variance_by_unit.iter().filter(|&&variance| variance > ACTIVE).count()
    }
}

impl<N: Networks<T>, T: Float> Model<N, T> {
    /// Scores each row from `draws` draws of its code, in memory that does not grow with the draws.
    ///
    /// A row scores `-inf`, and counts as 0 in the figures by unit, if it has a value that the likelihood
    /// cannot give, or lies so far from the training data that the model's numbers overflow. A model by
    /// column charges 1,000 nats for such a value, and scores the rest of its row.
    pub fn evaluate(&self, rows: &Rows, indices: &[usize], draws: usize) -> Result<Evaluation> {
        self.evaluate_with(rows, indices, draws, |_| {})
    }

    /// The same, telling `watch` how many rows are done.
    pub fn evaluate_with(
        &self,
        rows: &Rows,
        indices: &[usize],
        draws: usize,
        mut watch: impl FnMut(usize),
    ) -> Result<Evaluation> {
        expect(draws >= 1, "the number of draws", draws, "at least 1")?;
        expect(!indices.is_empty(), "the number of rows", 0, "at least 1")?;
        self.schema().check_rows(rows, indices)?;
        self.feed.check_brightness(rows)?;
        let (latent, share) = (self.vae.latent, 1.0 / indices.len() as f64);
        let (units, width) = (latent.units(), latent.code_width());
        let (mut scores, mut kl_by_unit) = (Vec::new(), vec![0.0; units]);
        let (mut means, mut squares) = (vec![0.0; width], vec![0.0; width]);
        // Any seed but the likely seeds of training.
        let mut t = self.tape(u64::MAX);

        let mut parts: Vec<_> =
            indices.chunks((self.rows_at_once() / draws).max(1)).rev().collect();
        while let Some(part) = parts.pop() {
            let is_outside = |&row: &usize| self.column_outside(rows, row).is_some();
            let measured = match self.vae.columns.is_none() && part.iter().any(is_outside) {
                true => Err(stochgrad::Error::new(ErrorKind::Domain, "a row is impossible")),
                false => self.measure(&mut t, &self.batch(rows, part, FIXED)?, draws),
            };
            match measured {
                Ok(Measured { kl, codes, scores: found }) => {
                    for (i, code) in codes.iter().enumerate() {
                        means[i % width] += share * code;
                        squares[i % width] += share * code * code;
                    }
                    kl.iter().enumerate().for_each(|(i, kl)| kl_by_unit[i % units] += share * kl);
                    scores.extend(found);
                }
                Err(error) if error.kind() != ErrorKind::Domain => return Err(error.into()),
                Err(_) => {
                    t.reset();
                    match part.len() {
                        1 => scores.push(RowScore::OVERFLOW),
                        len => parts.extend(part.chunks(len.div_ceil(2)).rev()),
                    }
                }
            }
            watch(scores.len());
        }
        if let Some(columns) = &self.vae.columns {
            for (score, &row) in scores.iter_mut().zip(indices) {
                let cost = IMPOSSIBLE * columns.impossible(rows, row) as f64;
                score.reconstruction -= cost;
                score.log_likelihood -= cost;
            }
        }
        let variances: Vec<_> = squares.iter().zip(means).map(|(s, m)| s - m * m).collect();
        let variance_by_unit = variances.chunks(width / units).map(|v| v.iter().sum()).collect();
        Ok(Evaluation { rows: scores, kl_by_unit, variance_by_unit })
    }

    /// A domain error if any row of `x` overflows.
    fn measure(&self, t: &mut Tape<T>, x: &Tensor<T>, draws: usize) -> stochgrad::Result<Measured> {
        let latent = self.vae.latent;
        let q = latent.posterior(self.vae.encoder_output(t, t.constant(x.clone())))?;
        let (kl, codes) = (numbers(t.kl(q, latent.prior(t)?))?, numbers(t.mean(q))?);
        let mut scores = self.importance_sample(t, x, draws)?;
        for (score, kl) in scores.iter_mut().zip(kl.chunks(latent.units())) {
            score.kl = kl.iter().sum();
        }
        match scores.iter().all(|score| score.elbo().is_finite()) {
            true => Ok(Measured { scores, kl, codes }),
            false => Err(stochgrad::Error::new(ErrorKind::Domain, "an ELBO is not finite")),
        }
    }

    /// The reconstruction and the log-likelihood of each row of `x`. It leaves the tape empty.
    fn importance_sample(
        &self,
        t: &mut Tape<T>,
        x: &Tensor<T>,
        draws: usize,
    ) -> stochgrad::Result<Vec<RowScore>> {
        let (latent, step) = (self.vae.latent, self.rows_at_once());
        let empty = RowScore { log_likelihood: f64::NEG_INFINITY, ..RowScore::default() };
        let mut scores = vec![empty; x.shape()[0]];
        for done in (0..draws).step_by(step) {
            let (k, x) = (step.min(draws - done), t.constant(x.clone()));
            let q = latent.posterior(self.vae.encoder_output(t, x))?;
            let z = t.sample("z", q.iid(&[k]));
            let log_p = self.vae.log_likelihood(t, x, z)?;
            let log_weight = log_p + (latent.prior(t)?.log_prob(z) - q.log_prob(z)).sum_axis(-1);
            let bounds = numbers(log_weight.log_mean_exp(0, Weighting::Plain))?;
            let share = k as f64 / draws as f64;
            for ((score, log_p), bound) in
                scores.iter_mut().zip(numbers(log_p.mean_axis(0))?).zip(bounds)
            {
                score.reconstruction += share * log_p;
                score.log_likelihood = log_add(score.log_likelihood, share.ln() + bound);
            }
            t.reset();
        }
        Ok(scores)
    }
}

/// The figures of some rows, row by row.
struct Measured {
    scores: Vec<RowScore>,
    kl: Vec<f64>,
    codes: Vec<f64>,
}

fn numbers<T: Float>(x: Var<'_, T>) -> stochgrad::Result<Vec<f64>> {
    Ok(x.peek()?.cast::<f64>().to_vec())
}

/// `ln(eᵃ + eᵇ)`.
fn log_add(a: f64, b: f64) -> f64 {
    a.max(b) + (-(a - b).abs()).exp().ln_1p()
}
