//! The training loop.

use std::mem;
use std::ops::ControlFlow;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use stochgrad::nn::OptimizerState;
use stochgrad::{Float, Params, Tape, Tensor};

use crate::data::{Dataset, Rows, shuffled};
use crate::error::expect;
use crate::estimator::CONTROL;
use crate::stepper::Stepper;
use crate::{Error, Evaluation, Model, Networks, Objective, Result, Training};

/// The most training rows that an epoch's training ELBO is measured on.
const TRAINING_SAMPLE: usize = 5000;
/// The most values that the decoder may give in one step.
const MOST_VALUES: usize = 1 << 28;
/// The fewest steps that repay the tracing of a plan.
const WORTH_A_PLAN: usize = 8;

type Watch<'a> = &'a mut dyn FnMut(usize, f64) -> ControlFlow<()>;

/// The figures at the end of an epoch, in nats per row. Each ELBO is the true one: a discrete draw, the
/// whole KL and one sample, whatever the objective.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Epoch {
    /// Its number, from 1.
    pub epoch: u64,
    /// The ELBO of up to 5,000 evenly spaced training rows.
    pub train_elbo: f64,
    /// The ELBO of the test rows, but for [strays](Model::strays) and any that overflow. If every one
    /// is a stray, the training rows stand in.
    pub test_elbo: f64,
    /// Its reconstruction term.
    pub reconstruction: f64,
    /// Its KL term.
    pub kl: f64,
    /// The time of the epoch's steps.
    pub seconds: f64,
    /// The mean of what those steps minimised.
    pub loss: f64,
    /// See [`Evaluation::active_units`](crate::Evaluation::active_units).
    pub active_units: usize,
}

/// How far a run has come.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Progress {
    history: Vec<Epoch>,
    /// Steps of the whole run.
    step: u64,
    /// The tape's moving averages.
    baselines: Vec<(u64, [f64; 2])>,
    /// The steps, time and summed loss of the unfinished epoch.
    batches: usize,
    seconds: f64,
    loss: f64,
}

/// A [`Model`] in training.
///
/// Every random choice is keyed by the seed and the step. So a run that is stopped, [saved](Self::save)
/// and [opened](Self::open) ends with the same weights as an unbroken one, on any number of threads.
#[derive(Clone, Debug)]
pub struct Trainer<N, T: Float = f32> {
    pub(crate) model: Model<N, T>,
    pub(crate) objective: Objective,
    pub(crate) training: Training,
    pub(crate) progress: Progress,
    pub(crate) optimizers: Vec<OptimizerState<T>>,
    /// The weights of RELAX's control variate.
    pub(crate) control: Params<T>,
}

impl<N: Networks<T>, T: Float> Trainer<N, T> {
    /// A run at its start. Settings that make no sense, alone or together, are an error.
    pub fn new(model: Model<N, T>, objective: Objective, training: Training) -> Result<Self> {
        objective.validate(model.vae.latent)?;
        training.validate()?;
        let optimizers = training.optimizers(0).iter().map(|adam| adam.state().clone()).collect();
        let (progress, control) = Default::default();
        Ok(Self { model, objective, training, progress, optimizers, control })
    }

    /// The model as it stands.
    pub fn model(&self) -> &Model<N, T> {
        &self.model
    }

    /// What it minimises.
    pub fn objective(&self) -> &Objective {
        &self.objective
    }

    /// Its settings.
    pub fn training(&self) -> &Training {
        &self.training
    }

    /// The finished epochs.
    pub fn history(&self) -> &[Epoch] {
        &self.progress.history
    }

    /// How many steps it has taken.
    pub fn steps(&self) -> u64 {
        self.progress.step
    }

    /// Trains to the end of the current epoch.
    pub fn epoch(&mut self, data: &Dataset) -> Result<Epoch> {
        self.run_steps(data.train(), &mut |_, _| ControlFlow::Continue(())).map(drop)?;
        self.close_epoch(data)
    }

    /// The same, but after each step `watch` gets the number of this epoch's steps and their mean loss.
    /// If it breaks, the result is `None`, and the next call goes on from there.
    pub fn epoch_with(
        &mut self,
        data: &Dataset,
        mut watch: impl FnMut(usize, f64) -> ControlFlow<()>,
    ) -> Result<Option<Epoch>> {
        match self.run_steps(data.train(), &mut watch)? {
            ControlFlow::Continue(()) => self.close_epoch(data).map(Some),
            ControlFlow::Break(()) => Ok(None),
        }
    }

    /// Refuses rows that are outside the model's support, or whose batches would not fit in memory.
    pub fn check(&self, rows: &Rows) -> Result<()> {
        let (latent, batch) = (self.model.vae.latent, self.training.batch.min(rows.len()));
        let factors =
            [self.objective.decodings(latent), self.model.width().max(latent.encoder_width())];
        let values = factors.into_iter().fold(batch, usize::saturating_mul);
        let fewer =
            format!("at most {MOST_VALUES}, from a smaller batch, k, draws or latent width");
        expect(values <= MOST_VALUES, "the number of values decoded in a step", values, &fewer)?;
        self.model.check(rows)
    }

    /// Takes the steps that are left of the epoch.
    fn run_steps(&mut self, rows: &Rows, watch: Watch<'_>) -> Result<ControlFlow<()>> {
        self.check(rows)?;
        let order = shuffled(rows.len(), self.training.seed, self.history().len() as u64);
        let batches: Vec<_> = order.chunks(self.training.batch).collect();
        // A plan serves one shape, so the short last batch stands apart. Whether a step is planned
        // must not depend on where the run was resumed, since the two ways round differently.
        let full = order.len() / self.training.batch;
        for (end, plans) in [(full, full >= WORTH_A_PLAN), (batches.len(), false)] {
            if self.progress.batches < end {
                let mut stepper = self.lend();
                let flow = self.take_steps(&mut stepper, plans, rows, &batches[..end], watch);
                self.take_back(&stepper);
                if flow?.is_break() {
                    return Ok(ControlFlow::Break(()));
                }
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    fn take_steps(
        &mut self,
        stepper: &mut Stepper<T>,
        mut plans: bool,
        rows: &Rows,
        batches: &[&[usize]],
        watch: Watch<'_>,
    ) -> Result<ControlFlow<()>> {
        let Self { model: own, objective, training, progress, .. } = self;
        let (epoch, steps) = (progress.history.len() as u64, rows.len().div_ceil(training.batch));
        for indices in &batches[progress.batches..] {
            let start = Instant::now();
            let done = epoch as f64 + progress.batches as f64 / steps as f64;
            let inputs = [
                ("x", own.batch(rows, indices, (training.seed, epoch))?),
                ("kl_weight", Tensor::scalar(T::from_f64(training.kl_weight_after(done)))),
            ];
            let model = |t: &Tape<T>| {
                let [x, kl_weight] = inputs.clone().map(|(name, value)| t.input(name, value));
                t.cost(own.vae.loss(t, x, kl_weight, objective)?);
                Ok(())
            };
            if mem::take(&mut plans) {
                stepper.plan(model);
            }
            let (step, turn) = (progress.step, training.turn(progress.step));
            let failed = |cause| Error::Step { epoch: epoch + 1, step: step + 1, cause };
            progress.loss += stepper.step(step, turn, &inputs, model).map_err(failed)?;
            progress.step += 1;
            progress.batches += 1;
            progress.seconds += start.elapsed().as_secs_f64();
            if watch(progress.batches, progress.loss / progress.batches as f64).is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Moves out all that a step changes, so that it is updated in place.
    fn lend(&mut self) -> Stepper<T> {
        let mut tape = Tape::seeded(self.training.seed);
        tape.reset_to(self.progress.step);
        tape.set_moving_averages(&self.progress.baselines);
        *tape.params_mut() = mem::take(&mut self.model.params);
        for (name, value) in mem::take(&mut self.control).iter() {
            tape.params_mut().insert(name, value.clone());
        }
        let mut optimizers = self.training.optimizers(self.history().len() as u64);
        for (optimizer, state) in optimizers.iter_mut().zip(self.optimizers.drain(..)) {
            *optimizer.state_mut() = state;
        }
        Stepper::new(tape, optimizers)
    }

    fn take_back(&mut self, stepper: &Stepper<T>) {
        self.optimizers = stepper.optimizers.iter().map(|adam| adam.state().clone()).collect();
        (self.model.params, self.progress.baselines) = stepper.learned();
        self.control = self.model.params.clone();
        self.model.params.retain(|name| !name.starts_with(CONTROL));
        self.control.retain(|name| name.starts_with(CONTROL));
    }

    /// Scores the rows at `indices` that are no strays, or all of them if there are no others.
    fn evaluate(&self, rows: &Rows, mut indices: Vec<usize>) -> Result<Evaluation> {
        let is_usual = |row: &usize| self.model.stray(rows, *row).is_none();
        if indices.iter().any(is_usual) {
            indices.retain(is_usual);
        }
        let mut found = self.model.evaluate(rows, &indices, 1)?;
        found.rows.retain(|row| row.elbo().is_finite());
        // A few rows may lie far out. If most do, it is the model that has moved.
        if 2 * found.rows.len() < indices.len() {
            let problem = "the ELBO of most rows is -inf; expected finite numbers. The model has \
                           diverged, so try a lower rate; or the rows lie far outside its training data";
            return Err(Error::data(rows.path(), problem));
        }
        Ok(found)
    }

    fn close_epoch(&mut self, data: &Dataset) -> Result<Epoch> {
        let train = self.evaluate(data.train(), data.train().spread(TRAINING_SAMPLE))?;
        let (rows, all) = (data.test(), data.test().spread(usize::MAX));
        let test = match all.iter().all(|&row| self.model.stray(rows, row).is_some()) {
            true => train.clone(),
            false => self.evaluate(rows, all)?,
        };
        let (progress, mean) = (&mut self.progress, test.mean());
        let epoch = Epoch {
            epoch: progress.history.len() as u64 + 1,
            train_elbo: train.mean().elbo(),
            test_elbo: mean.elbo(),
            reconstruction: mean.reconstruction,
            kl: mean.kl,
            seconds: mem::take(&mut progress.seconds),
            loss: mem::take(&mut progress.loss) / mem::take(&mut progress.batches) as f64,
            active_units: test.active_units(),
        };
        progress.history.push(epoch);
        Ok(epoch)
    }
}
