//! Gradient descent: SGD with momentum, and Adam.

use stochgrad_tensor::kernel::{self, AdamStep};
use stochgrad_tensor::{Error, ErrorKind, Float, Result, Tensor};

use super::Schedule;
use crate::lower::belongs;
use crate::plan::Plan;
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
        let is_used = !tape.core.recording().sites.is_empty();
        tape.reset_to(tape.replicate().wrapping_add(is_used.into()));
        model(tape)?;
        let gradients = tape.backward()?;
        let norm = self.norm(&gradients);
        if !(norm + gradients.cost()).is_finite() {
            tape.expect_finite()?;
        }
        tape.adopt_params();
        // The tape lets go of the weights first, so that they are updated in place.
        tape.reset();
        self.apply(tape.params_mut(), &gradients, norm)?;
        Ok(gradients)
    }

    /// [`step`](Self::step) on a plan: runs its next replicate, and updates [`Plan::params`] in place.
    #[track_caller]
    pub fn step_plan<'p>(&mut self, plan: &'p mut Plan<T>) -> Result<&'p Gradients<T>> {
        let gradients = plan.run()?;
        let norm = self.norm(gradients);
        if !(norm + gradients.cost()).is_finite() {
            plan.expect_finite()?;
        }
        let (params, gradients) = plan.params_and_gradients();
        self.apply(params, gradients, norm).map(|()| gradients)
    }

    /// Moves `params` by gradients that were taken elsewhere. On an error nothing has changed.
    #[track_caller]
    pub fn update(&mut self, params: &mut Params<T>, gradients: &Gradients<T>) -> Result<()> {
        self.apply(params, gradients, self.norm(gradients))
    }

    fn moves(&self, name: &str) -> bool {
        self.networks.is_empty() || self.networks.iter().any(|network| belongs(name, network))
    }

    fn norm(&self, gradients: &Gradients<T>) -> f64 {
        let moved = gradients.iter().filter(|(name, _)| self.moves(name));
        moved.map(|(_, gradient)| kernel::sum_of_squares(gradient.as_slice())).sum::<f64>().sqrt()
    }

    #[track_caller]
    fn validate(
        &self,
        params: &Params<T>,
        gradients: &Gradients<T>,
        rate: f64,
        norm: f64,
    ) -> Result<()> {
        let (beta2, epsilon) = self.scaling.unwrap_or((0.0, 1.0));
        // A mean square that overflows would stop its weight for good.
        let fits =
            self.scaling.is_none() || T::from_f64(norm.min(self.most_norm).powi(2)).is_finite();
        let settings = [
            ("the cost", gradients.cost(), gradients.cost().is_finite(), "finite"),
            ("the gradient's norm", norm, norm.is_finite(), "finite"),
            ("the gradient's norm", norm, fits, "one whose square is finite; clip it"),
            ("rate", rate, (0.0..f64::INFINITY).contains(&rate), "at least 0 and finite"),
            (
                "momentum",
                self.momentum,
                (0.0..1.0).contains(&self.momentum),
                "at least 0 and below 1",
            ),
            ("beta2", beta2, (0.0..1.0).contains(&beta2), "at least 0 and below 1"),
            ("epsilon", epsilon, epsilon > 0.0, "positive"),
            (
                "weight decay",
                self.weight_decay,
                (0.0..f64::INFINITY).contains(&self.weight_decay),
                "at least 0 and finite",
            ),
            ("clip norm", self.most_norm, self.most_norm > 0.0, "positive"),
        ];
        if let Some((name, value, _, expected)) =
            settings.into_iter().find(|&(_, _, holds, _)| !holds)
        {
            return Err(Error::new(
                ErrorKind::Domain,
                format!("Optimizer: {name} = {value}; expected {expected}"),
            ));
        }
        if let Some(network) = self.networks.first()
            && !params.iter().any(|(name, _)| self.moves(name))
        {
            let message = format!(
                "Optimizer: no parameter is named `{network}` or `{network}.` and more; expected \
                 `only` to name a network of the model"
            );
            return Err(Error::new(ErrorKind::Usage, message));
        }
        for (name, gradient) in gradients.iter().filter(|(name, _)| self.moves(name)) {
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
    fn apply(&mut self, params: &mut Params<T>, gradients: &Gradients<T>, norm: f64) -> Result<()> {
        let rate = self.rate.at(self.state.steps);
        self.validate(params, gradients, rate, norm)?;
        self.state.steps = self.state.steps.saturating_add(1);
        let (beta1, decay, steps) = (self.momentum, self.weight_decay, self.state.steps as f64);
        let gradient_scale = (self.most_norm / norm).min(1.0);
        for (name, gradient) in gradients.iter() {
            let Some(weight) = params.get_mut(name).filter(|_| self.moves(name)) else { continue };
            let (weight, mean) =
                (weight.as_mut_slice(), moment(&mut self.state.means, name, gradient)?);
            if let Some((beta2, epsilon)) = self.scaling {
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
        let fresh: Vec<_> = {
            let recording = self.core.recording();
            let declared = recording
                .params
                .iter()
                .map(|&(name, node)| (&recording.names[name].text, &recording[node].value));
            declared
                .filter(|(name, _)| !self.params().contains(name))
                .map(|(name, value)| (name.clone(), value.tensor::<T>()))
                .collect()
        };
        fresh.into_iter().for_each(|(name, value)| self.params_mut().insert(name, value));
    }
}
