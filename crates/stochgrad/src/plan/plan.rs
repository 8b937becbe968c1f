//! The plan as users hold it.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use stochgrad_tensor::kernel::PoolLease;
use stochgrad_tensor::{Error, ErrorKind, Float, IntoTensor, Result, Tensor};

use super::machine::Machine;
use super::many::Batcher;
use super::program::Leaf;
use super::trace::{Compiled, Trace};
use crate::analysis::Network;
use crate::graph::{Averages, Key, Line, Update, Value};
use crate::lower::{crossed_edge, labels, notes, scored_paths};
use crate::sweep::{Gradients, LabelKind};
use crate::tape::{Params, Tape, Var};

/// A model, traced once with its backward pass, to be replayed many times.
///
/// It gives the eager tape's draws and errors, and its numbers up to rounding. It freezes all that
/// the model captured, so what changes between runs must be a parameter or an
/// [`input`](Tape::input). A clone shares the compiled code, and can go to another thread.
///
/// ```
/// use stochgrad::prelude::*;
///
/// let mut plan = Tape::new(7).plan(|t| {
///     let z = t.sample("z", Normal::new(t.param("mu", 0.0), 0.1));
///     t.cost((z - t.input("target", 0.0)).square());
///     Ok(())
/// })?;
/// let mut optimizer = Optimizer::sgd(0.05);
/// for _ in 0..200 {
///     plan.set_input("target", 3.0)?;
///     optimizer.step_plan(&mut plan)?;
/// }
/// assert!((plan.params()["mu"].item()? - 3.0).abs() < 0.1);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct Plan<T: Float = f64> {
    pub(super) trace: Arc<Mutex<Trace<T>>>,
    pub(super) state: State<T>,
    pub(super) whole: Batcher,
    pub(super) forward: Batcher,
    pub(super) gradients: Gradients<T>,
    pub(super) updates: Vec<Update>,
    /// What each moving average saw in the last run. It learns of it in the next, as a tape's does.
    observed: Vec<f64>,
    watched: Vec<Tensor<T>>,
    /// The replicate of the last run.
    last: Option<u64>,
    outputs: Vec<Value>,
    /// Keeps the spare buffers of the thread while the plan lives. It is dropped last.
    pool: PoolLease,
}

/// All that a run depends on.
#[derive(Clone)]
pub(super) struct State<T: Float> {
    seed: Key,
    pub replicate: u64,
    pub params: Params<T>,
    pub inputs: Vec<(Arc<str>, Value)>,
    averages: Averages,
}

impl<T: Float> State<T> {
    pub fn key(&self, replicate: u64) -> Key {
        self.seed.child(replicate)
    }

    /// Moves on by a replicate, and gives the one that it leaves.
    pub fn advance(&mut self) -> u64 {
        let next = self.replicate.wrapping_add(1);
        std::mem::replace(&mut self.replicate, next)
    }

    /// The values of the leaves in `replicate`.
    pub fn leaves(&self, replicate: u64) -> impl Fn(&Leaf, &[usize]) -> Result<Value> {
        move |leaf, shape| match leaf {
            Leaf::Input(input) => Ok(self.inputs[*input].1.clone()),
            Leaf::Average(key) => Ok(Value::scalar(self.averages.mean(*key, replicate))),
            Leaf::Param(name) => match self.params.get(name)? {
                value if value.shape() == shape => Ok(Value::of(value.clone())),
                value => {
                    let found = value.shape();
                    let message = format!(
                        "parameter `{name}` already has shape {found:?}; expected {shape:?}"
                    );
                    Err(Error::new(ErrorKind::Shape, message))
                }
            },
        }
    }
}

impl<T: Float> Tape<T> {
    /// Traces `model` into a [`Plan`], which starts from this tape's seed, replicate, parameters,
    /// controls and moving averages. The tape is left as it is.
    ///
    /// A model that reads a value cannot be planned: the error is of kind
    /// [`Unsupported`](ErrorKind::Unsupported), and names the line.
    #[track_caller]
    pub fn plan(&self, model: impl FnOnce(&Self) -> Result<()>) -> Result<Plan<T>> {
        self.plan_watching(|t| model(t).map(|()| Vec::new()))
    }

    /// A [`plan`](Self::plan) that also computes the values that `model` returns, for logging. See
    /// [`Plan::watched`].
    #[track_caller]
    pub fn plan_watching(
        &self,
        model: impl for<'t> FnOnce(&'t Self) -> Result<Vec<Var<'t, T>>>,
    ) -> Result<Plan<T>> {
        let line = self.core.line();
        Plan::new(Trace::new(self, self.replicate(), model, line)?, self, line)
    }

    /// A [`plan`](Self::plan) for someone else's model. It traces two replicates, and refuses a model
    /// whose graph, constants or inputs differ between them.
    #[track_caller]
    pub fn plan_checked(&self, model: impl Fn(&Self) -> Result<()>) -> Result<Plan<T>> {
        let (plan, line) = (self.plan(&model)?, self.core.line());
        let next = self.replicate().wrapping_add(1);
        let second = Trace::new(self, next, |t| model(t).map(|()| Vec::new()), line)?;
        plan.with_trace(|trace| trace.expect_same(&second, &plan.state.leaves(next), line))?;
        Ok(plan)
    }
}

impl<T: Float> Plan<T> {
    fn new(mut trace: Trace<T>, like: &Tape<T>, line: Line) -> Result<Self> {
        let Compiled { whole, forward, inputs } = trace.compile(line)?;
        let (declared, mut params) = (trace.tape.declared_params(), like.params().clone());
        declared.iter().for_each(|(name, value)| params.insert(name, value.clone()));
        let gradients = {
            let recording = trace.tape.core.recording();
            let networks = Network::all(&recording, &trace.lowering.additions.fits);
            Gradients {
                values: declared.iter().map(|(name, _)| (name, Tensor::default())).collect(),
                cost: 0.0,
                labels: labels(&recording, &trace.lowering),
                notes: notes(&trace.tape.core, &trace.lowering),
                scored: scored_paths(&recording, &trace.lowering),
                fitted: networks
                    .into_iter()
                    .flat_map(|network| network.params)
                    .map(|(name, _)| name)
                    .collect(),
            }
        };
        trace.drop_values();
        let state = State {
            seed: Key::of_seed(like.core.seed),
            replicate: like.replicate(),
            params,
            inputs,
            averages: like.core.averages.clone(),
        };
        Ok(Self {
            state,
            whole: Batcher::new(Machine::new(whole)?),
            forward: Batcher::new(Machine::new(forward)?),
            gradients,
            updates: trace.lowering.additions.updates.clone(),
            observed: Vec::new(),
            watched: Vec::new(),
            last: None,
            outputs: Vec::new(),
            trace: Arc::new(Mutex::new(trace)),
            pool: PoolLease::new(),
        })
    }

    /// One estimate of the gradient, as [`Tape::backward`] gives it. The plan moves on to the next
    /// replicate, even after an error. Once it is warm, it allocates nothing.
    pub fn run(&mut self) -> Result<&Gradients<T>> {
        if let Some(last) = self.last {
            learn(&mut self.state.averages, &self.updates, last, self.observed.drain(..));
        }
        // The last results go back to the pool first, so that this run can write to their buffers.
        self.gradients.values.iter_mut().for_each(|(_, gradient)| *gradient = Tensor::default());
        self.watched.clear();
        self.pool.end_step();
        let (replicate, state) = (self.state.advance(), &self.state);
        self.last = Some(replicate);
        let (leaves, key) = (state.leaves(replicate), state.key(replicate));
        if self.whole.machine.run(&leaves, &[key], &mut self.outputs).is_none() {
            self.outputs = self.replayed(replicate, |trace| trace.outputs())?;
        }
        let mut outputs = self.outputs.drain(..);
        self.gradients.cost = outputs.next().map_or(0.0, |cost| cost.get(0));
        for ((_, gradient), value) in self.gradients.values.iter_mut().zip(&mut outputs) {
            *gradient = value.tensor();
        }
        self.observed.extend(outputs.by_ref().take(self.updates.len()).map(|x| x.get(0)));
        self.watched.extend(outputs.map(|value| value.tensor()));
        self.gradients.labels.pop_if(|label| label.kind == LabelKind::Edge);
        if !self.gradients.cost.is_finite() {
            let find = |trace: &Trace<T>| {
                trace
                    .tape
                    .total_cost()
                    .map(|_| crossed_edge(&trace.tape.core.recording(), &trace.lowering))
            };
            let label = self.replayed(replicate, find)?;
            self.gradients.labels.extend(label);
        }
        Ok(&self.gradients)
    }

    /// The values that the model of [`Tape::plan_watching`] returned, as of the last [`run`](Self::run).
    pub fn watched(&self) -> &[Tensor<T>] {
        &self.watched
    }

    /// An error that names the first bad node, if a cost or a gradient of the last
    /// [`run`](Self::run) is NaN or infinite. It replays that run on a tape, so call it before any
    /// parameter or input changes.
    pub fn expect_finite(&self) -> Result<()> {
        self.last.map_or(Ok(()), |last| self.replayed(last, |trace| trace.tape.expect_finite()))
    }

    /// Replaces the [`input`](Tape::input) `name` by a value of the same shape.
    #[track_caller]
    pub fn set_input(&mut self, name: &str, value: impl IntoTensor<T>) -> Result<()> {
        let value = Value::of(value.into_tensor());
        let mut named = self.state.inputs.iter_mut().filter(|(known, _)| **known == *name);
        let (kind, message) = match (named.next(), named.next()) {
            (Some((_, old)), None) if old.shape() == value.shape() => {
                *old = value;
                return Ok(());
            }
            (Some((_, old)), None) => {
                let (found, shape) = (value.shape(), old.shape());
                let fix = "Another shape needs another plan";
                let message =
                    format!("input `{name}` has shape {found:?}; expected {shape:?}. {fix}");
                (ErrorKind::Shape, message)
            }
            (Some(_), Some(_)) => (
                ErrorKind::Usage,
                format!("the model gave input `{name}` several values; expected a name for each"),
            ),
            (None, _) => {
                let names: Vec<_> = self
                    .state
                    .inputs
                    .iter()
                    .take(12)
                    .map(|(name, _)| format!("`{name}`"))
                    .collect();
                let names = names.join(", ");
                (ErrorKind::Usage, format!("no input `{name}`; expected one of [{names}]"))
            }
        };
        Err(Error::new(kind, message))
    }

    /// The value of each parameter.
    pub fn params(&self) -> &Params<T> {
        &self.state.params
    }

    /// The parameters, to change. Each must keep its shape.
    pub fn params_mut(&mut self) -> &mut Params<T> {
        &mut self.state.params
    }

    /// [`Tape::moving_averages`], as the next run will find them.
    pub fn moving_averages(&self) -> Vec<(u64, [f64; 2])> {
        let mut averages = self.state.averages.clone();
        if let Some(last) = self.last {
            learn(&mut averages, &self.updates, last, self.observed.iter().copied());
        }
        averages.to_list(self.state.replicate)
    }

    /// The replicate that the next run takes.
    pub fn replicate(&self) -> u64 {
        self.state.replicate
    }

    /// Makes this the replicate that the next run takes, as [`Tape::reset_to`] does.
    pub fn reset_to(&mut self, replicate: u64) {
        self.state.replicate = replicate;
    }

    /// Asks the trace a question, once it has replayed a whole replicate.
    fn replayed<R>(&self, replicate: u64, ask: impl FnOnce(&Trace<T>) -> Result<R>) -> Result<R> {
        self.with_trace(|trace| {
            trace.replay(&self.state.leaves(replicate), self.state.key(replicate), trace.end())?;
            ask(trace)
        })
    }

    pub(super) fn with_trace<R>(&self, body: impl FnOnce(&mut Trace<T>) -> R) -> R {
        let mut trace = self.trace.lock().unwrap_or_else(PoisonError::into_inner);
        let result = body(&mut trace);
        trace.drop_values();
        result
    }
}

/// Teaches each moving average the cost that it saw in `replicate`.
fn learn(
    averages: &mut Averages,
    updates: &[Update],
    replicate: u64,
    costs: impl Iterator<Item = f64>,
) {
    for (update, cost) in updates.iter().zip(costs) {
        averages.update(update.key, replicate, update.decay, cost);
    }
}

impl<T: Float> fmt::Debug for Plan<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plan")
            .field("replicate", &self.state.replicate)
            .field("instructions", &self.whole.machine.program().instructions.len())
            .finish_non_exhaustive()
    }
}
