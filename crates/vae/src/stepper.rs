//! Optimiser steps: through a plan where there is one, and otherwise on the eager tape.

use stochgrad::prelude::*;

pub(crate) struct Stepper<T: Float> {
    tape: Tape<T>,
    plan: Option<Plan<T>>,
    pub optimizers: Vec<Optimizer<T>>,
}

impl<T: Float> Stepper<T> {
    pub fn new(tape: Tape<T>, optimizers: Vec<Optimizer<T>>) -> Self {
        Self { tape, plan: None, optimizers }
    }

    /// Plans the later steps, unless the networks read a value or differ from run to run. Any other
    /// fault of theirs comes up again on the tape.
    pub fn plan(&mut self, model: impl Fn(&Tape<T>) -> Result<()>) {
        self.plan = self.tape.plan_checked(model).ok();
        if self.plan.is_some() {
            *self.tape.params_mut() = Params::new();
        }
    }

    /// One step of the optimiser `turn`, with the noise of `replicate`, on a model that declares these
    /// `inputs`. It gives the cost.
    pub fn step(
        &mut self,
        replicate: u64,
        turn: usize,
        inputs: &[(&str, Tensor<T>)],
        model: impl Fn(&Tape<T>) -> Result<()>,
    ) -> Result<f64> {
        let optimizer = &mut self.optimizers[turn];
        let Some(plan) = &mut self.plan else {
            self.tape.reset_to(replicate);
            return Ok(optimizer.step(&mut self.tape, model)?.cost());
        };
        plan.reset_to(replicate);
        inputs.iter().try_for_each(|(name, value)| plan.set_input(name, value.clone()))?;
        Ok(optimizer.step_plan(plan)?.cost())
    }

    /// The parameters and the moving averages.
    pub fn learned(&self) -> (Params<T>, Vec<(u64, [f64; 2])>) {
        match &self.plan {
            Some(plan) => (plan.params().clone(), plan.moving_averages()),
            None => (self.tape.params().clone(), self.tape.moving_averages()),
        }
    }
}
