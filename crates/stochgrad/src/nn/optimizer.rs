//! Gradient descent: SGD with momentum, and Adam.

use std::collections::BTreeMap;

use stochgrad_tensor::kernel::{self, AdamStep};
use stochgrad_tensor::{Error, ErrorKind, Float, Result, Tensor};

use super::Schedule;
use super::norm::Norm;
use crate::analysis::belongs;
use crate::graph::{Value, element_name};
use crate::sweep::Gradients;
use crate::tape::{Params, Tape};

/// Moves parameters down their gradients. See [the module](super) for a whole loop.
#[derive(Clone, Debug)]
pub struct Optimizer<T: Float = f64> {
    rate: Schedule,
    momentum: f64,
    /// Adam's decay of the mean square, and its epsilon. SGD has none.
    scaling: Option<(f64, f64)>,
    weight_decay: f64,
    most_norm: f64,
    networks: Vec<String>,
    state: OptimizerState<T>,
    /// No element of a running mean is larger than this, if it is known.
    mean_bound: Option<f64>,
}

/// All that an [`Optimizer`] has learned, for a checkpoint.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct OptimizerState<T: Float = f64> {
    /// How many steps it has taken.
    pub steps: u64,
    /// The running mean of each gradient, or SGD's velocity.
    pub means: Params<T>,
    /// Adam's running mean of each squared gradient.
    pub squares: Params<T>,
    /// How many of the steps had no gradient for a parameter, for each one that has missed any. Adam
    /// corrects a parameter's moments for its own steps alone.
    pub missed: BTreeMap<String, u64>,
}

impl<T: Float> Optimizer<T> {
    /// `v = momentum v + g`, then `w = w - rate v`. The momentum starts as 0.
    pub fn sgd(rate: impl Into<Schedule>) -> Self {
        let (networks, state) = Default::default();
        Self {
            rate: rate.into(),
            momentum: 0.0,
            scaling: None,
            weight_decay: 0.0,
            most_norm: f64::INFINITY,
            networks,
            state,
            mean_bound: None,
        }
    }

    /// Adam (Kingma and Ba 2015), with `β₁ = 0.9`, `β₂ = 0.999` and `ε = 1e-8`.
    pub fn adam(rate: impl Into<Schedule>) -> Self {
        Self::adam_with(rate, [0.9, 0.999], 1e-8)
    }

    /// Adam with other settings.
    pub fn adam_with(rate: impl Into<Schedule>, betas: [f64; 2], epsilon: f64) -> Self {
        Self { momentum: betas[0], scaling: Some((betas[1], epsilon)), ..Self::sgd(rate) }
    }

    /// Sets SGD's momentum, or Adam's `β₁`.
    #[must_use]
    pub fn momentum(self, momentum: f64) -> Self {
        Self { momentum, ..self }
    }

    /// Shrinks each weight by `rate * decay` at each step, apart from the gradient, as AdamW does.
    #[must_use]
    pub fn weight_decay(self, decay: f64) -> Self {
        Self { weight_decay: decay, ..self }
    }

    /// Scales down any gradient whose norm, over all parameters, is above `norm`. The mean of a
    /// clipped estimate is no longer the gradient.
    #[must_use]
    pub fn clip_norm(self, norm: f64) -> Self {
        Self { most_norm: norm, ..self }
    }

    /// Moves only the parameters named `network`, or `network.` and more. Call it again to add another.
    /// A name that a step does not meet is in the [notes](Gradients::notes) of its gradients.
    #[must_use]
    pub fn only(mut self, network: &str) -> Self {
        self.networks.push(network.to_owned());
        self
    }

    /// What it has learned.
    pub fn state(&self) -> &OptimizerState<T> {
        &self.state
    }

    /// What it has learned, to restore from a checkpoint.
    pub fn state_mut(&mut self) -> &mut OptimizerState<T> {
        self.mean_bound = None;
        &mut self.state
    }

    /// One step: runs `model` on the tape, takes the gradient, updates [`Tape::params`], and leaves the
    /// tape empty, at its next replicate. Whatever was on the tape before is dropped.
    ///
    /// A cost or gradient that is not finite is an error that names the first bad node, and leaves the
    /// parameters as they were.
    #[track_caller]
    pub fn step(
        &mut self,
        tape: &mut Tape<T>,
        model: impl FnOnce(&Tape<T>) -> Result<()>,
    ) -> Result<Gradients<T>> {
        // Noise that someone has looked at must not be used again.
        let is_used = !tape.core.recording().model().sites.is_empty();
        tape.reset_to(tape.replicate().wrapping_add(is_used.into()));
        model(tape)?;
        let mut gradients = tape.backward()?;
        self.note_unused(&mut gradients);
        let norm = self.norm(&gradients);
        if !(norm.length + gradients.cost()).is_finite() {
            tape.expect_finite()?;
        }
        tape.adopt_params();
        // The tape lets go of the weights first, so that they are updated in place.
        tape.reset();
        self.apply(tape.params_mut(), &gradients, norm)?;
        Ok(gradients)
    }

    /// Moves `params` by gradients that were taken elsewhere. On an error nothing has changed.
    ///
    /// A step that would overflow a weight is an error, as is a setting that `T` cannot hold.
    #[track_caller]
    pub fn update(&mut self, params: &mut Params<T>, gradients: &Gradients<T>) -> Result<()> {
        self.apply(params, gradients, self.norm(gradients))
    }

    fn moves(&self, name: &str) -> bool {
        self.networks.is_empty() || self.networks.iter().any(|network| belongs(name, network))
    }

    /// A plan keeps its gradients between runs, so any earlier step's notes of this kind go first.
    pub(crate) fn note_unused(&self, gradients: &mut Gradients<T>) {
        const START: &str = "`Optimizer::only` names";
        gradients.notes.retain(|note| !note.starts_with(START));
        for network in &self.networks {
            if !gradients.iter().any(|(name, _)| belongs(name, network)) {
                gradients
                    .notes
                    .push(format!("{START} `{network}`, which has no parameter in this run"));
            }
        }
    }

    fn moved<'g>(
        &self,
        gradients: &'g Params<T>,
    ) -> impl Iterator<Item = (&'g str, &'g Tensor<T>)> {
        gradients.iter().filter(|(name, _)| self.moves(name))
    }

    pub(crate) fn norm(&self, gradients: &Gradients<T>) -> Norm {
        Norm::of(|| self.moved(&gradients.values).map(|(_, gradient)| gradient))
    }

    #[track_caller]
    fn validate_numbers(&self, cost: f64, rate: f64, norm: Norm) -> Result<()> {
        let (beta2, epsilon) = self.scaling.unwrap_or((0.0, 1.0));
        let (momentum, decay, most_norm) = (self.momentum, self.weight_decay, self.most_norm);
        // A mean square that overflows would stop its weight for good.
        let fits =
            self.scaling.is_none() || T::from_f64(norm.get().min(most_norm).powi(2)).is_finite();
        let vanishes = |x: f64| x != 0.0 && T::from_f64(x) == T::ZERO;
        let overflows = |x: f64| !T::from_f64(x).is_finite();
        let is_held = |x: f64| !vanishes(x) && !overflows(x);
        let held = match size_of::<T>() {
            4 => "one that neither rounds to 0 nor overflows in f32",
            _ => "one that neither rounds to 0 nor overflows in f64",
        };
        let settings = [
            ("the cost", cost, cost.is_finite(), "finite"),
            ("the gradient's norm", norm.get(), norm.length.is_finite(), "finite"),
            ("the gradient's norm", norm.get(), fits, "one whose square is finite; clip it"),
            ("rate", rate, (0.0..f64::INFINITY).contains(&rate), "at least 0 and finite"),
            ("momentum", momentum, (0.0..1.0).contains(&momentum), "at least 0 and below 1"),
            ("beta2", beta2, (0.0..1.0).contains(&beta2), "at least 0 and below 1"),
            ("epsilon", epsilon, epsilon > 0.0, "positive"),
            ("weight decay", decay, (0.0..f64::INFINITY).contains(&decay), "at least 0 and finite"),
            ("clip norm", most_norm, most_norm > 0.0, "positive"),
            // A schedule may decay to nothing, but not start there.
            (
                "rate",
                rate,
                !(overflows(rate) || (vanishes(rate) && vanishes(self.rate.at(0)))),
                held,
            ),
            ("momentum", momentum, is_held(momentum), held),
            ("beta2", beta2, is_held(beta2), held),
            // The first step folds its correction into epsilon.
            (
                "epsilon",
                epsilon,
                is_held(epsilon) && T::from_f64(epsilon * (1.0 - beta2).sqrt()) > T::ZERO,
                held,
            ),
            ("weight decay", decay, is_held(decay), held),
            ("clip norm", most_norm, !vanishes(most_norm), held),
        ];
        match settings.into_iter().find(|&(_, _, holds, _)| !holds) {
            None => Ok(()),
            Some((name, value, _, expected)) => {
                let value = format!("{value:?}");
                let value = value.strip_suffix(".0").unwrap_or(&value);
                let message = format!("Optimizer: {name} = {value}; expected {expected}");
                Err(Error::new(ErrorKind::Domain, message))
            }
        }
    }

    #[track_caller]
    fn validate_names(&self, params: &Params<T>, gradients: &Params<T>) -> Result<()> {
        if let Some(network) = self.networks.first()
            && !params.iter().any(|(name, _)| self.moves(name))
        {
            let message = format!(
                "Optimizer: no parameter is named `{network}` or `{network}.` and more; expected \
                 `only` to name a network of the model"
            );
            return Err(Error::new(ErrorKind::Usage, message));
        }
        for (name, gradient) in self.moved(gradients) {
            let kept = [
                Some(params.get(name)?),
                self.state.means.find(name),
                self.state.squares.find(name),
            ];
            if let Some(other) =
                kept.into_iter().flatten().find(|kept| kept.shape() != gradient.shape())
            {
                let message = format!(
                    "Optimizer: the gradient of `{name}` has shape {:?}; expected {:?}",
                    gradient.shape(),
                    other.shape()
                );
                return Err(Error::new(ErrorKind::Shape, message));
            }
        }
        Ok(())
    }

    #[track_caller]
    pub(crate) fn apply(
        &mut self,
        params: &mut Params<T>,
        gradients: &Gradients<T>,
        norm: Norm,
    ) -> Result<()> {
        let rate = self.rate.at(self.state.steps);
        self.validate_numbers(gradients.cost(), rate, norm)?;
        self.validate_names(params, &gradients.values)?;

        let (mut gradients, mut scale) = (&gradients.values, 1.0);
        let clipped: Params<T>;
        if norm.get() > self.most_norm {
            scale = self.most_norm / norm.get();
            if scale < 1e-30 {
                // The factor may underflow although the clipped gradient does not.
                let clip = |x: f64| x / norm.unit / norm.length * self.most_norm;
                clipped = self.moved(gradients).map(|(name, x)| (name, x.map(clip))).collect();
                (gradients, scale) = (&clipped, 1.0);
            }
        }

        let mean_bound = self.mean_bound.unwrap_or_else(|| self.state.mean_bound())
            + norm.get().min(self.most_norm);
        if self.cannot_overflow(rate, mean_bound) {
            self.mean_bound = Some(mean_bound);
            return self.descend(params, gradients, rate, scale);
        }
        let (mut trial, mut moved) = (Self { mean_bound: None, ..self.clone() }, params.clone());
        trial.descend(&mut moved, gradients, rate, scale)?;
        expect_no_overflow(params, &moved)?;
        (*self, *params) = (trial, moved);
        Ok(())
    }

    /// Whether a step is too short to take even the largest number to infinity. It can then be taken
    /// in place, with no look at the weights.
    fn cannot_overflow(&self, rate: f64, mean_bound: f64) -> bool {
        let harmless = if size_of::<T>() == 4 { 1e30 } else { 1e290 };
        let (rate_bound, direction_bound) = match self.scaling {
            None => (rate, mean_bound),
            Some((beta2, epsilon)) => {
                (rate / (1.0 - self.momentum), mean_bound / (epsilon * (1.0 - beta2).sqrt()))
            }
        };
        rate * self.weight_decay < 1.0
            && [rate_bound, direction_bound, rate_bound * direction_bound]
                .iter()
                .all(|&x| x < harmless)
    }

    /// Counts a step, and which parameters have had no part in it or in those before it.
    fn count_step(&mut self, gradients: &Params<T>) {
        let (earlier, mut known) = (self.state.steps, 0);
        for (name, _) in gradients.iter() {
            match (self.moves(name), self.state.means.contains(name)) {
                (true, true) => known += 1,
                (true, false) if earlier > 0 => _ = self.state.missed.insert(name.into(), earlier),
                (true, false) => _ = self.state.missed.remove(name),
                (false, _) => {}
            }
        }
        if known < self.state.means.len() {
            for (name, _) in self.state.means.iter() {
                if !(gradients.contains(name) && self.moves(name)) {
                    let missed = self.state.missed.entry(name.into()).or_default();
                    *missed = missed.saturating_add(1);
                }
            }
        }
        self.state.steps = earlier.saturating_add(1);
    }

    fn descend(
        &mut self,
        params: &mut Params<T>,
        gradients: &Params<T>,
        rate: f64,
        gradient_scale: f64,
    ) -> Result<()> {
        self.count_step(gradients);
        let (beta1, decay) = (self.momentum, self.weight_decay);
        for (name, gradient) in gradients.iter() {
            let Some(weight) = params.get_mut(name).filter(|_| self.moves(name)) else { continue };
            let (weight, mean) =
                (weight.as_mut_slice(), moment(&mut self.state.means, name, gradient)?);
            if let Some((beta2, epsilon)) = self.scaling {
                let missed = self.state.missed.get(name).copied().unwrap_or(0);
                let steps = self.state.steps.saturating_sub(missed).max(1) as f64;
                let (correction1, correction2) = (1.0 - beta1.powf(steps), 1.0 - beta2.powf(steps));
                let step = AdamStep {
                    rate,
                    beta1,
                    beta2,
                    epsilon,
                    correction1,
                    correction2,
                    decay,
                    gradient_scale,
                };
                kernel::adam(
                    &step,
                    weight,
                    gradient.as_slice(),
                    mean,
                    moment(&mut self.state.squares, name, gradient)?,
                );
                continue;
            }
            let [rate, beta1, kept, scale] =
                [rate, beta1, 1.0 - rate * decay, gradient_scale].map(T::from_f64);
            for ((weight, velocity), &gradient) in
                weight.iter_mut().zip(mean).zip(gradient.as_slice())
            {
                *velocity = beta1 * *velocity + scale * gradient;
                *weight = kept * *weight - rate * *velocity;
            }
        }
        Ok(())
    }
}

impl<T: Float> OptimizerState<T> {
    /// At least the size of any element of a running mean, and infinite if a mean square has no root.
    fn mean_bound(&self) -> f64 {
        let has_roots =
            self.squares.iter().all(|(_, x)| x.as_slice().iter().all(|&x| x >= T::ZERO));
        if has_roots {
            Norm::of(|| self.means.iter().map(|(_, mean)| mean)).get()
        } else {
            f64::INFINITY
        }
    }
}

/// Refuses a step that makes a weight infinite or NaN. One that was so already, as a mask is, may stay.
#[track_caller]
fn expect_no_overflow<T: Float>(before: &Params<T>, after: &Params<T>) -> Result<()> {
    for ((name, before), (_, after)) in before.iter().zip(after.iter()) {
        let mut pairs = before.as_slice().iter().zip(after.as_slice());
        if let Some(index) =
            pairs.position(|(old, new)| !(new.is_finite() || new == old || old.is_nan()))
        {
            let element = element_name(name, &Value::of(after.clone()), index);
            let message = format!(
                "Optimizer: the step would make {element}; expected a finite weight. Lower the rate, or clip the gradient"
            );
            return Err(Error::new(ErrorKind::Domain, message));
        }
    }
    Ok(())
}

/// A running moment, which starts at 0.
fn moment<'a, T: Float>(
    moments: &'a mut Params<T>,
    name: &str,
    like: &Tensor<T>,
) -> Result<&'a mut [T]> {
    if !moments.contains(name) {
        moments.insert(name, Tensor::<T>::zeros(like.shape())?);
    }
    Ok(moments.get_mut(name).map(Tensor::as_mut_slice).unwrap_or_default())
}

impl<T: Float> Tape<T> {
    /// Makes the value of each declared parameter its override, if it has none.
    fn adopt_params(&mut self) {
        for (name, value) in self.declared_params().iter() {
            if !self.params().contains(name) {
                self.params_mut().insert(name, value.clone());
            }
        }
    }
}
