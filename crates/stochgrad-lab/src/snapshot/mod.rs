//! What a model has learned, to save and to take up again.

mod file;

use std::collections::BTreeMap;
use std::path::Path;

use stochgrad::nn::{Optimizer, OptimizerState};
use stochgrad::{Error, ErrorKind, Float, Params, Plan, Result, Tape};

use crate::error;

/// Parameters, with all else that a run needs to go on as if it had never stopped: the replicate, the
/// moving averages, and the state of each optimiser. It is saved as one safetensors file.
///
/// ```
/// use stochgrad::prelude::*;
/// use stochgrad_lab::Snapshot;
///
/// let model = |t: &Tape| Ok(t.cost(t.sample("z", Normal::new(t.param("mu", 3.0), 1.0)).square()));
/// let (mut t, mut adam) = (Tape::new(0), Optimizer::adam(0.1));
/// adam.step(&mut t, model)?;
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("run.safetensors");
/// Snapshot::of(&t).with_optimizer("adam", &adam).save(&path)?;
///
/// let (mut later, mut resumed) = (Tape::new(0), Optimizer::adam(0.1));
/// let snapshot = Snapshot::open(&path)?;
/// snapshot.restore(&mut later, model)?;
/// snapshot.restore_optimizer("adam", &mut resumed)?;
/// assert_eq!(resumed.step(&mut later, model)?, adam.step(&mut t, model)?);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Snapshot<T: Float = f64> {
    params: Params<T>,
    replicate: u64,
    moving_averages: Vec<(u64, [f64; 2])>,
    optimizers: BTreeMap<String, OptimizerState<T>>,
}

impl<T: Float> Snapshot<T> {
    /// These parameters alone.
    pub fn new(params: Params<T>) -> Self {
        Self { params, replicate: 0, moving_averages: Vec::new(), optimizers: BTreeMap::new() }
    }

    /// A tape between two steps. It has the tape's [`params`](Tape::params), and any others that the
    /// present replicate has declared.
    pub fn of(tape: &Tape<T>) -> Self {
        let (declared, learned) = (tape.declared_params(), tape.params());
        let params = declared.iter().chain(learned.iter()).map(|(name, x)| (name, x.clone()));
        let (replicate, moving_averages) = (tape.replicate(), tape.moving_averages());
        Self { replicate, moving_averages, ..Self::new(params.collect()) }
    }

    /// A plan between two runs. To take it up, restore a tape, and plan on that.
    pub fn of_plan(plan: &Plan<T>) -> Self {
        let (replicate, moving_averages) = (plan.replicate(), plan.moving_averages());
        Self { replicate, moving_averages, ..Self::new(plan.params().clone()) }
    }

    /// With what an optimiser has learned, under a name of your choice. Its settings are not kept.
    #[must_use]
    pub fn with_optimizer(mut self, name: &str, optimizer: &Optimizer<T>) -> Self {
        self.optimizers.insert(name.into(), optimizer.state().clone());
        self
    }

    /// The parameters.
    pub fn params(&self) -> &Params<T> {
        &self.params
    }

    /// Writes the file. After a crash or a full disk, `path` holds the old one or the new one.
    #[track_caller]
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        match file::encode(self) {
            Ok(bytes) => error::write(path.as_ref(), &bytes),
            Err(problem) => Err(error::about(path.as_ref(), problem)),
        }
    }

    /// Reads a file that [`save`](Self::save) wrote. One that is damaged, of another program, of a newer
    /// version or of the other width is refused.
    #[track_caller]
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let bytes = std::fs::read(&path).map_err(|cause| format!("cannot read: {cause}"));
        match bytes.and_then(|bytes| file::decode(&bytes)) {
            Ok(snapshot) => Ok(snapshot),
            Err(problem) => Err(error::about(path.as_ref(), problem)),
        }
    }

    /// Puts the run on `tape`, which should have the seed that it had. `model` is run once, on another
    /// tape: a name that only one of the two has, or another shape, is an error that changes nothing.
    #[track_caller]
    pub fn restore(
        &self,
        tape: &mut Tape<T>,
        model: impl FnOnce(&Tape<T>) -> Result<()>,
    ) -> Result<()> {
        let mut trial = Tape::seeded(0);
        self.restore_unchecked(&mut trial);
        model(&trial)?;
        trial.total_cost()?;
        let declared = trial.declared_params();
        let faults = [
            lacking("the model", &declared, &self.params),
            lacking("the snapshot", &self.params, &declared),
        ];
        let faults: Vec<_> = faults.into_iter().flatten().collect();
        if !faults.is_empty() {
            let message = format!(
                "{}; expected the same parameters in both. If that is meant, or the model declares \
                 some only in some runs, use `restore_unchecked`",
                faults.join(", and ")
            );
            return Err(Error::new(ErrorKind::Usage, message));
        }
        self.restore_unchecked(tape);
        Ok(())
    }

    /// [`restore`](Self::restore), with no look at the model. A parameter that the snapshot lacks stays
    /// as it is.
    pub fn restore_unchecked(&self, tape: &mut Tape<T>) {
        tape.reset_to(self.replicate);
        tape.set_moving_averages(&self.moving_averages);
        self.params.iter().for_each(|(name, value)| tape.params_mut().insert(name, value.clone()));
    }

    /// Gives `optimizer` what the one of this name had learned.
    #[track_caller]
    pub fn restore_optimizer(&self, name: &str, optimizer: &mut Optimizer<T>) -> Result<()> {
        let Some(state) = self.optimizers.get(name) else {
            let known = listed(self.optimizers.keys().map(String::as_str));
            let message =
                format!("the snapshot has no optimiser `{name}`; expected one of [{known}]");
            return Err(Error::new(ErrorKind::Usage, message));
        };
        *optimizer.state_mut() = state.clone();
        Ok(())
    }
}

/// Says which names of `others` the `owner` does not have, if any.
fn lacking<T: Float>(owner: &str, own: &Params<T>, others: &Params<T>) -> Option<String> {
    let names = listed(others.iter().map(|(name, _)| name).filter(|name| !own.contains(name)));
    (!names.is_empty()).then(|| format!("{owner} lacks {names}"))
}

fn listed<'a>(mut names: impl Iterator<Item = &'a str>) -> String {
    let mut shown: Vec<_> = names.by_ref().take(12).map(|name| format!("`{name}`")).collect();
    shown.extend(names.next().map(|_| format!("and {} more", 1 + names.count())));
    shown.join(", ")
}
