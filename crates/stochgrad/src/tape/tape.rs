//! The tape as users hold it.

use std::any::Any;
use std::fmt;
use std::marker::PhantomData;

use stochgrad_tensor::{Error, ErrorKind, Float, IntoTensor, Result, kernel};

use super::model::Cost;
use super::{Controls, Core, Operand, Params, Scope, Var};
use crate::graph::{Averages, Kind, Line, Precision, Value, with_tensor};

/// The record of one run of a model: its parameters, draws and costs.
///
/// The engine estimates the gradient of the expected sum of the costs. Keep one tape for a whole
/// loop and [`reset`](Self::reset) it: a new tape with the same seed would draw the same noise.
///
/// ```
/// use stochgrad::prelude::*;
///
/// let mut t = Tape::new(7);
/// let mut total = 0.0;
/// for _ in 0..1000 {
///     let z = t.sample("z", Normal::new(t.param("mu", 0.5), 1.0));
///     t.cost(z.square());
///     total += t.backward()?["mu"].item()?;
///     t.reset();
/// }
/// assert!((total / 1000.0 - 1.0).abs() < 0.3); // d/dmu (mu² + 1)
/// # Ok::<(), Error>(())
/// ```
pub struct Tape<T = f64> {
    pub(crate) core: Core,
    element: PhantomData<T>,
    /// Keeps the spare buffers of the thread while any of its tapes lives. It is dropped last.
    pool: kernel::PoolLease,
}

impl Tape<f64> {
    /// An empty tape of `f64`, at replicate 0 of this seed.
    pub fn new(seed: u64) -> Self {
        Self::seeded(seed)
    }
}

impl<T: Float> Tape<T> {
    /// An empty tape of `f32` or `f64`, at replicate 0 of this seed.
    pub fn seeded(seed: u64) -> Self {
        Self {
            core: Core::new(seed, Precision::of::<T>()),
            element: PhantomData,
            pool: Default::default(),
        }
    }

    /// Empties the tape and moves to the next replicate, whose noise is fresh. Its memory,
    /// [`params`](Self::params), controls and moving averages stay.
    pub fn reset(&mut self) {
        self.reset_to(self.core.replicate.wrapping_add(1));
    }

    /// Empties the tape and moves to this replicate, to replay it or to resume a run.
    ///
    /// A moving average must not know the draw that it is subtracted from. So a replay of the latest
    /// replicate takes back what that one taught, and a replay of an earlier one starts it afresh.
    pub fn reset_to(&mut self, replicate: u64) {
        self.core.restart(replicate);
        self.pool.end_step();
    }

    /// The number of the current replicate.
    pub fn replicate(&self) -> u64 {
        self.core.replicate
    }

    /// A parameter, which gets a gradient. Its value is `value`, unless [`Self::params`] holds
    /// another. A name that is repeated gives the same node.
    #[track_caller]
    pub fn param(&self, name: &str, value: impl IntoTensor<T>) -> Var<'_, T> {
        let value = Value::of(value.into_tensor());
        self.core.param(name, value.shape(), &|| Ok(value.clone())).typed()
    }

    /// Data that gets no gradient, under a name by which a plan can replace it.
    #[track_caller]
    pub fn input(&self, name: &str, value: impl IntoTensor<T>) -> Var<'_, T> {
        self.core.input(name, Value::of(value.into_tensor())).typed()
    }

    /// A value that gets no gradient.
    #[track_caller]
    pub fn constant(&self, value: impl IntoTensor<T>) -> Var<'_, T> {
        self.core.leaf(Kind::Constant, Value::of(value.into_tensor()), self.core.line()).typed()
    }

    /// Adds the sum of the elements of `cost` to what is minimised.
    #[track_caller]
    pub fn cost<'t>(&'t self, cost: impl Into<Operand<'t, T>>) {
        self.core.cost(self.core.own(cost.into()));
    }

    /// The sum of this replicate's costs, or the tape's error. Like [`Var::peek`], it is for
    /// printing and logging.
    pub fn total_cost(&self) -> Result<f64> {
        self.core.total_cost()
    }

    /// The values that override those given to [`Self::param`]. An optimiser keeps what it has
    /// learned here.
    pub fn params(&self) -> &Params<T> {
        let (single, double) = &self.core.params;
        let both: [&dyn Any; 2] = [single, double];
        both.into_iter().find_map(<dyn Any>::downcast_ref).expect("a float is f32 or f64")
    }

    /// The overrides, to change. They apply to parameters that are declared afterwards.
    pub fn params_mut(&mut self) -> &mut Params<T> {
        let (single, double) = &mut self.core.params;
        let both: [&mut dyn Any; 2] = [single, double];
        both.into_iter().find_map(<dyn Any>::downcast_mut).expect("a float is f32 or f64")
    }

    /// The parameters that this replicate has declared, with the values that it used.
    pub fn declared_params(&self) -> Params<T> {
        let recording = self.core.recording();
        let params = recording.model().named_params();
        params.map(|(name, node)| (name.clone(), recording.value(node).tensor())).collect()
    }

    /// What the moving-average baselines have learned as of the last reset, for a checkpoint: each
    /// site's key, with a weighted sum of its costs and the sum of the weights.
    pub fn moving_averages(&self) -> Vec<(u64, [f64; 2])> {
        self.core.averages.to_list(self.core.replicate)
    }

    /// Replaces what the baselines have learned by an earlier [`Self::moving_averages`].
    pub fn set_moving_averages(&mut self, averages: &[(u64, [f64; 2])]) {
        self.core.averages = Averages::from_list(averages);
    }

    /// Replaces the controls. They apply to sites that are drawn afterwards.
    pub fn set_controls(&mut self, controls: Controls) {
        self.core.set_controls(controls);
    }

    /// The line that an op here would blame: the caller's, or the one that [`on_line`](Self::on_line) set.
    #[track_caller]
    pub fn line(&self) -> Line {
        self.core.line()
    }

    /// Runs `body`, and blames `line` for all that it records or asks. It is for code that runs on behalf
    /// of a line elsewhere, such as one of a script.
    pub fn on_line<R>(&self, line: Line, body: impl FnOnce() -> R) -> R {
        self.core.on_line(line, body)
    }
}

impl<T> fmt::Debug for Tape<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let recording = self.core.recording();
        f.debug_struct("Tape")
            .field("seed", &self.core.seed)
            .field("replicate", &self.core.replicate)
            .field("nodes", &(recording.end().0 - 1))
            .field("sites", &recording.model.sites.len())
            .field("costs", &recording.model.costs.len())
            .field("error", &recording.error)
            .finish()
    }
}

impl Core {
    /// The parameter `name`, whose value is its override, or else `initial()`.
    #[track_caller]
    pub fn param(
        &self,
        name: &str,
        shape: &[usize],
        initial: &dyn Fn() -> Result<Value>,
    ) -> Var<'_> {
        let line = self.line();
        let id = self.recording_mut().model.names.intern(name);
        let known = self.recording().model.names[id].param;
        let declare = || {
            let given = match self.precision {
                Precision::Single => self.params.0.find(name).cloned().map(Value::of),
                Precision::Double => self.params.1.find(name).cloned().map(Value::of),
            };
            let value = given.map_or_else(initial, Ok)?;
            let scope = Scope { precision: self.precision, ..self.scope() };
            let param = self.within(scope, || self.leaf(Kind::Param(id), value, line));
            let mut recording = self.recording_mut();
            recording.model.names[id].param = Some(param.id);
            recording.model.params.push((id, param.id));
            Ok(param)
        };
        let param = known.map_or_else(declare, |node| Ok(self.var(node))).and_then(|param| {
            if self.recording().shape(param.id).iter().eq(shape) {
                return Ok(param);
            }
            let message = format!(
                "parameter `{name}` already has shape {:?}; expected {shape:?}",
                &*param.dims()
            );
            Err(Error::new(ErrorKind::Shape, message))
        });
        param.unwrap_or_else(|error| self.fail(error.on_line(line)))
    }

    #[track_caller]
    pub fn input(&self, name: &str, value: Value) -> Var<'_> {
        let name = self.recording_mut().model.names.intern(name);
        self.leaf(Kind::Input(name), value, self.line())
    }

    #[track_caller]
    fn cost(&self, cost: Var<'_>) {
        let line = self.line();
        let recording = &mut *self.recording_mut();
        let reads_before = recording.model.reads.len() as u32;
        match recording.expect_open("a cost", line) {
            Ok(()) => recording.model.costs.push(Cost { node: cost.id, line, reads_before }),
            Err(error) => _ = recording.fail(error),
        }
    }

    pub fn total_cost(&self) -> Result<f64> {
        let recording = self.recording();
        recording.status()?;
        let sum = |cost: &Cost| {
            with_tensor!(recording.value(cost.node), |x| x
                .as_slice()
                .iter()
                .map(|x| x.to_f64())
                .sum::<f64>())
        };
        let total = recording.model.costs.iter().fold(0.0, |total, cost| total + sum(cost));
        recording.expect_masked([total].into_iter()).map(|()| total)
    }
}
