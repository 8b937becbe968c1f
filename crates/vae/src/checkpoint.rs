//! A run as one safetensors file.
//!
//! The metadata has the format's `version`, the `run` as JSON, and a `crc32` of that JSON and of every
//! tensor. A tensor's name is its group, a slash, and its parameter's name.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use stochgrad::{Float, Params, Tensor};

use crate::data::write_atomically;
use crate::feed::Feed;
use crate::trainer::Progress;
use crate::{Error, Model, Networks, Objective, Result, Trainer, Training, Vae};

const VERSION: u32 = 1;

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

/// Shapes and little-endian bytes, by name.
type Stored = BTreeMap<String, (Vec<usize>, Vec<u8>)>;

impl<N: Networks<T>, T: Float> Model<N, T> {
    /// Writes the weights alone, atomically, as a safetensors file that other frameworks can load.
    pub fn save_weights(&self, path: impl AsRef<Path>) -> Result<()> {
        write::<T>(path.as_ref(), &store("", &self.params).collect(), None)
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
        let mut tensors: Stored =
            store("model/", &self.model.params).chain(store("control/", &self.control)).collect();
        for (i, state) in self.optimizers.iter().enumerate() {
            tensors.extend(store(&format!("means{i}/"), &state.means));
            tensors.extend(store(&format!("squares{i}/"), &state.squares));
        }
        let entries =
            [("version", VERSION.to_string()), ("crc32", checksum(&run, &tensors)), ("run", run)];
        write::<T>(path, &tensors, Some(entries.map(|(key, value)| (key.into(), value)).into()))
    }

    /// The run that was saved at `path`, and its note. A file that is damaged, of a newer format or of
    /// the other float width is refused.
    pub fn open(path: impl AsRef<Path>) -> Result<(Self, String)>
    where
        N: DeserializeOwned,
    {
        let path = path.as_ref();
        let bytes = std::fs::read(path).map_err(|cause| Error::io(path, cause))?;
        let (run, tensors) = read::<T>(&bytes).map_err(|problem| Error::data(path, problem))?;
        Self::assemble(&run, &tensors)
            .map_err(|cause| Error::data(path, format!("it holds no run of this model: {cause}")))
    }

    fn assemble(run: &str, tensors: &Stored) -> Result<(Self, String)>
    where
        N: DeserializeOwned,
    {
        let run: Run<Vae<N>> =
            serde_json::from_str(run).map_err(|cause| Error::Argument(cause.to_string()))?;
        let model = Model { vae: run.vae, feed: run.feed, params: restore("model/", tensors)? };
        for (name, _) in model.declared_params(0)?.iter() {
            model.params.get(name)?;
        }
        let mut trainer = Self::new(model, run.objective, run.training)?;
        (trainer.progress, trainer.control) = (run.progress, restore("control/", tensors)?);
        for (i, (state, steps)) in
            trainer.optimizers.iter_mut().zip(run.optimizer_steps).enumerate()
        {
            state.steps = steps;
            state.missed = run.missed_steps.get(i).cloned().unwrap_or_default();
            state.means = restore(&format!("means{i}/"), tensors)?;
            state.squares = restore(&format!("squares{i}/"), tensors)?;
        }
        Ok((trainer, run.note))
    }
}

fn dtype<T: Float>() -> Dtype {
    if size_of::<T>() == 4 { Dtype::F32 } else { Dtype::F64 }
}

fn store<T: Float>(
    group: &str,
    params: &Params<T>,
) -> impl Iterator<Item = (String, (Vec<usize>, Vec<u8>))> {
    params.iter().map(move |(name, tensor)| {
        let values = tensor.as_slice().iter().map(|x| x.to_f64());
        let bytes = match dtype::<T>() {
            Dtype::F32 => values.flat_map(|x| (x as f32).to_le_bytes()).collect(),
            _ => values.flat_map(f64::to_le_bytes).collect(),
        };
        (format!("{group}{name}"), (tensor.shape().to_vec(), bytes))
    })
}

fn restore<T: Float>(group: &str, tensors: &Stored) -> Result<Params<T>> {
    let mut params = Params::new();
    for (name, (shape, bytes)) in tensors {
        let Some(name) = name.strip_prefix(group) else { continue };
        let single = |&word| T::from_f64(f32::from_le_bytes(word).into());
        let double = |&word| T::from_f64(f64::from_le_bytes(word));
        let values = match dtype::<T>() {
            Dtype::F32 => bytes.as_chunks().0.iter().map(single).collect(),
            _ => bytes.as_chunks().0.iter().map(double).collect(),
        };
        params.insert(name, Tensor::new(shape, values)?);
    }
    Ok(params)
}

fn checksum(run: &str, tensors: &Stored) -> String {
    let mut crc = crc32fast::Hasher::new();
    crc.update(run.as_bytes());
    for (name, (shape, bytes)) in tensors {
        crc.update(name.as_bytes());
        shape.iter().for_each(|&axis| crc.update(&(axis as u64).to_le_bytes()));
        crc.update(bytes);
    }
    format!("{:08x}", crc.finalize())
}

fn write<T: Float>(
    path: &Path,
    tensors: &Stored,
    metadata: Option<HashMap<String, String>>,
) -> Result<()> {
    let views = tensors.iter().map(|(name, (shape, bytes))| {
        TensorView::new(dtype::<T>(), shape.clone(), bytes).map(|view| (name, view))
    });
    let views = views.collect::<Result<Vec<_>, _>>();
    let bytes = views.and_then(|views| safetensors::serialize(views, metadata));
    write_atomically(path, &bytes.map_err(|cause| Error::data(path, cause))?)
}

/// The run's JSON and its tensors, once the version, the width and the checksum are right.
fn read<T: Float>(bytes: &[u8]) -> Result<(String, Stored), String> {
    let damaged = |cause| format!("the checkpoint is damaged or cut short ({cause})");
    let (_, header) = SafeTensors::read_metadata(bytes).map_err(damaged)?;
    let entry = |key: &str| {
        let value = header.metadata().as_ref().and_then(|entries| entries.get(key));
        value.ok_or_else(|| format!("it has no `{key}`, so it is damaged, or is no checkpoint"))
    };
    let version = entry("version")?;
    if *version != VERSION.to_string() {
        return Err(format!(
            "the checkpoint's format is version {version:?}; expected {VERSION}. Open it with a newer `vae`"
        ));
    }
    let mut tensors = Stored::new();
    for (name, view) in SafeTensors::deserialize(bytes).map_err(damaged)?.iter() {
        if view.dtype() != dtype::<T>() {
            let (found, expected) = (view.dtype(), dtype::<T>());
            return Err(format!("the checkpoint's weights are {found}; expected {expected}"));
        }
        tensors.insert(name.into(), (view.shape().to_vec(), view.data().to_vec()));
    }
    let run = entry("run")?;
    if *entry("crc32")? != checksum(run, &tensors) {
        return Err("the checkpoint is damaged: its checksum does not match its contents".into());
    }
    Ok((run.clone(), tensors))
}
