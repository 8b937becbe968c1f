//! Runs a model many times: by a plan, or on the tape if the model reads a value.

use std::collections::BTreeSet;
use std::ops::Range;

use stochgrad::extend::*;

pub(crate) type Run<'a> = dyn Fn(&Tape) -> Result<()> + 'a;

/// Each method takes the model again, since only a plan keeps it.
pub(crate) struct Replay {
    engine: Engine,
    /// What may bias the gradient, in the engine's words.
    pub labels: BTreeSet<String>,
}

enum Engine {
    Plan(Box<Plan>),
    Tape(Box<Tape>),
}

/// A plan, or none for a model that cannot have one.
pub(crate) fn planned(plan: Result<Plan>) -> Result<Option<Plan>> {
    match plan {
        Err(error) if error.kind() == ErrorKind::Unsupported => Ok(None),
        plan => plan.map(Some),
    }
}

impl Replay {
    pub fn new(mut tape: Tape, model: &Run<'_>) -> Result<Self> {
        let (engine, labels) = match planned(tape.plan(model))? {
            Some(mut plan) => {
                let labels = plan.run()?.labels().iter().map(ToString::to_string).collect();
                (Engine::Plan(plan.into()), labels)
            }
            None => {
                model(&tape)?;
                *tape.params_mut() = tape.declared_params();
                (Engine::Tape(tape.into()), BTreeSet::new())
            }
        };
        Ok(Self { engine, labels })
    }

    pub fn params(&mut self) -> &mut Params {
        match &mut self.engine {
            Engine::Plan(plan) => plan.params_mut(),
            Engine::Tape(tape) => tape.params_mut(),
        }
    }

    /// Tells a plan of an input that the model would now give another value.
    pub fn set_input(&mut self, name: &str, value: Tensor) -> Result<()> {
        match &mut self.engine {
            Engine::Plan(plan) => plan.set_input(name, value),
            Engine::Tape(_) => Ok(()),
        }
    }

    /// The mean cost of these replicates, and their mean gradient.
    pub fn mean(&mut self, model: &Run<'_>, replicates: Range<u64>) -> Result<(f64, Params)> {
        let share = ((replicates.end - replicates.start) as f64).recip();
        let (mut cost, mut mean) = (0.0, self.params().clone());
        mean.iter_mut().for_each(|(_, x)| x.as_mut_slice().fill(0.0));
        match &mut self.engine {
            Engine::Plan(plan) => plan.run_many(replicates, |block| {
                cost += share * block.costs().iter().sum::<f64>();
                let elements = mean.iter_mut().flat_map(|(_, x)| x.as_mut_slice());
                elements
                    .zip(block.gradient())
                    .for_each(|(x, row)| *x += share * row.iter().sum::<f64>());
            })?,
            Engine::Tape(tape) => {
                for replicate in replicates {
                    tape.reset_to(replicate);
                    model(tape)?;
                    let gradients = tape.backward()?;
                    self.labels.extend(gradients.labels().iter().map(ToString::to_string));
                    // A model that branches may declare a parameter late.
                    for (name, value) in tape
                        .declared_params()
                        .iter()
                        .filter(|(name, _)| !mean.contains(name))
                        .collect::<Vec<_>>()
                    {
                        tape.params_mut().insert(name, value);
                        mean.insert(name, value.map(|_| 0.0));
                    }
                    cost += share * gradients.cost();
                    mean.add_scaled(
                        &gradients.iter().map(|(name, x)| (name, x.clone())).collect(),
                        share,
                    )?;
                }
            }
        }
        Ok((cost, mean))
    }

    /// Appends the cost of each replicate.
    pub fn costs(
        &mut self,
        model: &Run<'_>,
        replicates: Range<u64>,
        costs: &mut Vec<f64>,
    ) -> Result<()> {
        match &mut self.engine {
            Engine::Plan(plan) => plan.run_costs(replicates, |block| costs.extend(block.costs())),
            Engine::Tape(tape) => replicates.into_iter().try_for_each(|replicate| {
                tape.reset_to(replicate);
                model(tape).and_then(|()| tape.total_cost()).map(|cost| costs.push(cost))
            }),
        }
    }

    /// An error that names the first bad node, if a cost or a gradient of these replicates is not finite.
    pub fn expect_finite(&mut self, model: &Run<'_>, replicates: Range<u64>) -> Result<()> {
        replicates.into_iter().try_for_each(|replicate| match &mut self.engine {
            Engine::Plan(plan) => {
                plan.reset_to(replicate);
                plan.run()?;
                plan.expect_finite()
            }
            Engine::Tape(tape) => {
                tape.reset_to(replicate);
                model(tape).and_then(|()| tape.expect_finite())
            }
        })
    }
}

/// All elements, in the order of their parameters' names.
pub(crate) fn elements(params: &Params) -> impl Iterator<Item = f64> {
    params.iter().flat_map(|(_, x)| x.as_slice()).copied()
}
