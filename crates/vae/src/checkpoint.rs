//! A run as one safetensors file.
//!
//! The metadata has the format's `version`, the `run` as JSON, and a `crc32` of that JSON and of every
//! tensor. A tensor's name is its group, a slash, and its parameter's name.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use stochgrad::{Float, Params, Tensor};

use crate::feed::Feed;
use crate::tensor_file::{Opened, Tensors, pieces, write};
use crate::trainer::Progress;
use crate::{Error, Model, Networks, Objective, Result, Trainer, Training, Vae};

/// Version 2 adds likelihoods by column, categories, colour and scaling by range. Version 1 is the same
/// without them.
const VERSION: &str = "2";
const OLDER: [&str; 1] = ["1"];

/// All of a run but its tensors.
#[derive(Serialize, Deserialize)]
struct Run<V> {
    vae: V,
    feed: Feed,
    objective: Objective,
    training: Training,
    progress: Progress,
    optimizer_steps: Vec<u64>,
    /// By optimiser, the steps that each parameter has missed. It is left out if none has missed any.
    #[serde(default, skip_serializing_if = "none_missed")]
    missed_steps: Vec<BTreeMap<String, u64>>,
    note: String,
}

fn none_missed(missed: &[BTreeMap<String, u64>]) -> bool {
    missed.iter().all(BTreeMap::is_empty)
}

impl<N: Networks<T>, T: Float> Model<N, T> {
    /// Writes the weights alone, atomically, as a safetensors file that other frameworks can load.
    pub fn save_weights(&self, path: impl AsRef<Path>) -> Result<()> {
        write(path.as_ref(), &store("", &self.params).collect(), None)
    }
}

impl<N: Networks<T>, T: Float> Trainer<N, T> {
    /// Writes the settings, weights, optimiser state and step, with a `note` of the caller's. After a
    /// crash or a full disk, `path` holds the old checkpoint or the new one.
    pub fn save(&self, path: impl AsRef<Path>, note: &str) -> Result<()>
    where
        N: Serialize,
    {
        let path = path.as_ref();
        let run = Run {
            vae: &self.model.vae,
            feed: self.model.feed.clone(),
            objective: self.objective.clone(),
            training: self.training.clone(),
            progress: self.progress.clone(),
            optimizer_steps: self.optimizers.iter().map(|state| state.steps).collect(),
            missed_steps: self.optimizers.iter().map(|state| state.missed.clone()).collect(),
            note: note.into(),
        };
        let run = serde_json::to_string(&run).map_err(|cause| Error::data(path, cause))?;
        let mut tensors: Tensors<T> =
            store("model/", &self.model.params).chain(store("control/", &self.control)).collect();
        for (i, state) in self.optimizers.iter().enumerate() {
            tensors.extend(store(&format!("means{i}/"), &state.means));
            tensors.extend(store(&format!("squares{i}/"), &state.squares));
        }
        let entries =
            [("version", VERSION.into()), ("crc32", checksum(&run, &tensors)), ("run", run)];
        write(path, &tensors, Some(entries.map(|(key, value)| (key.into(), value)).into()))
    }

    /// The run that was saved at `path`, and its note. A file that is damaged, of a newer format or of
    /// the other float width is refused.
    pub fn open(path: impl AsRef<Path>) -> Result<(Self, String)>
    where
        N: DeserializeOwned,
    {
        let path = path.as_ref();
        let file = File::open(path).map_err(|cause| Error::io(path, cause))?;
        let (run, tensors) = read(file).map_err(|problem| Error::data(path, problem))?;
        Self::assemble(&run, &tensors)
            .map_err(|cause| Error::data(path, format!("it holds no run of this model: {cause}")))
    }

    fn assemble(run: &str, tensors: &Tensors<T>) -> Result<(Self, String)>
    where
        N: DeserializeOwned,
    {
        let run: Run<Vae<N>> =
            serde_json::from_str(run).map_err(|cause| Error::Argument(cause.to_string()))?;
        let model = Model { vae: run.vae, feed: run.feed, params: restore("model/", tensors) };
        for (name, _) in model.declared_params(0)?.iter() {
            model.params.get(name)?;
        }
        let mut trainer = Self::new(model, run.objective, run.training)?;
        (trainer.progress, trainer.control) = (run.progress, restore("control/", tensors));
        for (i, (state, steps)) in
            trainer.optimizers.iter_mut().zip(run.optimizer_steps).enumerate()
        {
            state.steps = steps;
            state.missed = run.missed_steps.get(i).cloned().unwrap_or_default();
            state.means = restore(&format!("means{i}/"), tensors);
            state.squares = restore(&format!("squares{i}/"), tensors);
        }
        Ok((trainer, run.note))
    }
}

/// A clone of a tensor shares its values.
fn store<T: Float>(group: &str, params: &Params<T>) -> impl Iterator<Item = (String, Tensor<T>)> {
    params.iter().map(move |(name, tensor)| (format!("{group}{name}"), tensor.clone()))
}

fn restore<T: Float>(group: &str, tensors: &Tensors<T>) -> Params<T> {
    tensors.iter().filter_map(|(name, x)| Some((name.strip_prefix(group)?, x.clone()))).collect()
}

fn checksum<T: Float>(run: &str, tensors: &Tensors<T>) -> String {
    let mut crc = crc32fast::Hasher::new();
    crc.update(run.as_bytes());
    for (name, tensor) in tensors {
        crc.update(name.as_bytes());
        tensor.shape().iter().for_each(|&axis| crc.update(&(axis as u64).to_le_bytes()));
        pieces(tensor).for_each(|piece| crc.update(&piece));
    }
    format!("{:08x}", crc.finalize())
}

/// The run's JSON and its tensors, once the version, the width and the checksum are right.
fn read<T: Float>(file: File) -> Result<(String, Tensors<T>), String> {
    let damaged = |cause: std::io::Error| {
        format!("the checkpoint is damaged or cut short ({})", cause.to_string().escape_debug())
    };
    let file = Opened::new(file).map_err(damaged)?;
    let entry = |key: &str| {
        file.entry(key)
            .ok_or_else(|| format!("it has no `{key}`, so it is damaged, or is no checkpoint"))
    };
    let version = entry("version")?;
    if version != VERSION && !OLDER.contains(&version.as_str()) {
        return Err(format!(
            "the checkpoint's format is version {version:?}; expected 1 to {VERSION}. Open it with a newer `vae`"
        ));
    }
    if let Some([found, expected]) = file.other_dtype::<T>() {
        return Err(format!("the checkpoint's weights are {found}; expected {expected}"));
    }
    let (run, crc32) = (entry("run")?, entry("crc32")?);
    let tensors = file.tensors().map_err(damaged)?;
    if crc32 != checksum(&run, &tensors) {
        return Err("the checkpoint is damaged: its checksum does not match its contents".into());
    }
    Ok((run, tensors))
}
