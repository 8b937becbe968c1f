//! A snapshot as safetensors.
//!
//! Each parameter is a tensor under its own name, so other frameworks can load the file. An optimiser's
//! moments are under `optimizer/PLACE/mean/NAME` and `optimizer/PLACE/square/NAME`, where optimisers are
//! counted in the order of their names. The metadata has the `format`, its `version`, the rest of the
//! `run` as JSON, and a `crc32` of that JSON and of every tensor.

use std::collections::{BTreeMap, HashMap};

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::{Deserialize, Serialize};
use stochgrad::nn::OptimizerState;
use stochgrad::{Float, Params, Tensor};

use super::Snapshot;

const FORMAT: &str = "stochgrad-parameters";
const VERSION: &str = "1";
const OPTIMIZER: &str = "optimizer/";

#[derive(Serialize, Deserialize)]
struct Run {
    replicate: u64,
    /// As bits, since JSON has no infinity.
    moving_averages: Vec<(u64, [u64; 2])>,
    optimizers: BTreeMap<String, Counts>,
}

#[derive(Serialize, Deserialize)]
struct Counts {
    steps: u64,
    missed: BTreeMap<String, u64>,
}

type Views<'a> = BTreeMap<String, TensorView<'a>>;

pub(super) fn encode<T: Float>(snapshot: &Snapshot<T>) -> Result<Vec<u8>, String> {
    let Snapshot { params, replicate, moving_averages, optimizers } = snapshot;
    let is_reserved = |name: &str| name.starts_with(OPTIMIZER) || name == "__metadata__";
    if let Some((name, _)) = params.iter().find(|(name, _)| is_reserved(name)) {
        return Err(format!("the format keeps the name `{name}` for itself; expected another"));
    }
    let mut groups = vec![(String::new(), params)];
    for (place, state) in optimizers.values().enumerate() {
        groups.extend(moment_prefixes(place).into_iter().zip([&state.means, &state.squares]));
    }
    let mut tensors = Vec::new();
    for (prefix, params) in groups {
        tensors.extend(params.iter().map(|(name, x)| ([&prefix, name].concat(), x, to_bytes(x))));
    }
    let views = tensors.iter().map(|(name, x, bytes)| {
        TensorView::new(dtype::<T>(), x.shape().into(), bytes).map(|view| (name.clone(), view))
    });
    let views: Views<'_> = views.collect::<Result<_, _>>().map_err(|cause| cause.to_string())?;

    let counts =
        |state: &OptimizerState<T>| Counts { steps: state.steps, missed: state.missed.clone() };
    let run = Run {
        replicate: *replicate,
        moving_averages: moving_averages
            .iter()
            .map(|(key, x)| (*key, x.map(f64::to_bits)))
            .collect(),
        optimizers: optimizers.iter().map(|(name, state)| (name.clone(), counts(state))).collect(),
    };
    let run = serde_json::to_string(&run).map_err(|cause| cause.to_string())?;
    let crc32 = checksum(&run, &views);
    let metadata = [("format", FORMAT), ("version", VERSION), ("run", &run), ("crc32", &crc32)];
    let metadata = HashMap::from(metadata.map(|(key, value)| (key.into(), value.into())));
    safetensors::serialize(views, Some(metadata)).map_err(|cause| cause.to_string())
}

pub(super) fn decode<T: Float>(bytes: &[u8]) -> Result<Snapshot<T>, String> {
    let unreadable = |cause| format!("it is damaged, cut short or not safetensors ({cause})");
    let (_, header) = SafeTensors::read_metadata(bytes).map_err(unreadable)?;
    let entry = |key| header.metadata().as_ref().and_then(|all| all.get(key)).map_or("", |x| x);
    if entry("format") != FORMAT {
        return Err(format!(
            "its format is {:?}; expected {FORMAT:?}, which `Snapshot::save` writes",
            entry("format")
        ));
    }
    if entry("version") != VERSION {
        let found = entry("version");
        return Err(format!(
            "its version is {found:?}; expected {VERSION}. Open it with a newer stochgrad"
        ));
    }
    let file = SafeTensors::deserialize(bytes).map_err(unreadable)?;
    let views: Views<'_> = file.tensors().into_iter().collect();
    if entry("crc32") != checksum(entry("run"), &views) {
        return Err("it is damaged: its checksum does not match its contents".into());
    }
    let run: Run =
        serde_json::from_str(entry("run")).map_err(|cause| format!("it is damaged ({cause})"))?;

    let mut params: Params<T> = Params::new();
    for (name, view) in &views {
        params
            .insert(name.as_str(), from_bytes(view).map_err(|cause| format!("`{name}` {cause}"))?);
    }
    let under = |prefix: String| -> Params<T> {
        params
            .iter()
            .filter_map(|(name, x)| Some((name.strip_prefix(&prefix)?, x.clone())))
            .collect()
    };
    let mut optimizers = BTreeMap::new();
    for (place, (name, Counts { steps, missed })) in run.optimizers.into_iter().enumerate() {
        let mut state = OptimizerState::default();
        [state.means, state.squares] = moment_prefixes(place).map(under);
        (state.steps, state.missed) = (steps, missed);
        optimizers.insert(name, state);
    }
    params.retain(|name| !name.starts_with(OPTIMIZER));
    let moving_averages =
        run.moving_averages.iter().map(|(key, x)| (*key, x.map(f64::from_bits))).collect();
    Ok(Snapshot { params, replicate: run.replicate, moving_averages, optimizers })
}

fn moment_prefixes(place: usize) -> [String; 2] {
    ["mean", "square"].map(|moment| format!("{OPTIMIZER}{place}/{moment}/"))
}

fn dtype<T>() -> Dtype {
    if size_of::<T>() == 4 { Dtype::F32 } else { Dtype::F64 }
}

fn to_bytes<T: Float>(x: &Tensor<T>) -> Vec<u8> {
    let numbers = x.as_slice().iter().map(|x| x.to_f64());
    match dtype::<T>() {
        Dtype::F32 => numbers.flat_map(|x| (x as f32).to_le_bytes()).collect(),
        _ => numbers.flat_map(f64::to_le_bytes).collect(),
    }
}

fn from_bytes<T: Float>(view: &TensorView<'_>) -> Result<Tensor<T>, String> {
    let single = |&word| T::from_f64(f32::from_le_bytes(word).into());
    let double = |&word| T::from_f64(f64::from_le_bytes(word));
    let numbers = match (view.dtype(), dtype::<T>()) {
        (Dtype::F32, Dtype::F32) => view.data().as_chunks().0.iter().map(single).collect(),
        (Dtype::F64, Dtype::F64) => view.data().as_chunks().0.iter().map(double).collect(),
        (found, width) => {
            return Err(format!(
                "is {found}; expected {width}. Open it in the width that it was saved in"
            ));
        }
    };
    Tensor::new(view.shape(), numbers).map_err(|error| error.message().into())
}

fn checksum(run: &str, views: &Views<'_>) -> String {
    let mut crc = crc32fast::Hasher::new();
    crc.update(run.as_bytes());
    for (name, view) in views {
        crc.update(name.as_bytes());
        view.shape().iter().for_each(|&axis| crc.update(&(axis as u64).to_le_bytes()));
        crc.update(view.data());
    }
    format!("{:08x}", crc.finalize())
}
