//! How much of a cost is rounding. Each op is run again on inputs that are off by their own errors, so
//! no derivative is trusted.

use rustc_hash::FxHashMap;
use stochgrad_tensor::{Float, Result, Tensor};

use crate::graph::{Edge, Flags, Kind, NodeId, Precision, Value};
use crate::tape::{Recording, Tape};

/// An error is magnified so much on its way through an op, or it would be lost in that op's own.
const MAGNIFIED: f64 = 64.0;

type Errors = FxHashMap<NodeId, Tensor>;

impl<T: Float> Tape<T> {
    /// About how far rounding moves the total cost as the parameters move and the draws are held. It is
    /// large beside the cost where large terms cancel, as in `(x + 1e10) - 1e10`. No smaller change of
    /// the cost means anything.
    pub fn cost_rounding(&self) -> Result<f64> {
        let (recording, mut errors) = (self.core.recording(), Errors::default());
        recording.status()?;
        for id in NodeId::POISON.until(recording.model_end()) {
            errors.extend(error_of(&recording, &errors, id)?.map(|error| (id, error)));
        }
        let costs = recording.model().costs.iter().filter_map(|cost| errors.get(&cost.node));
        Ok(costs.flat_map(Tensor::as_slice).fold(0.0, |sum, &error| sum.hypot(error)))
    }
}

/// By element, unless the node stays the same when a parameter moves a little.
fn error_of(recording: &Recording, errors: &Errors, id: NodeId) -> Result<Option<Tensor>> {
    let (inputs, value) = (recording.inputs(id), || recording.value(id).tensor::<f64>());
    let Some(rule) = recording.rule(id) else {
        return Ok(match recording.kind(id) {
            Kind::Param(_) => Some(value().map(|_| 0.0)),
            Kind::Alias(_) | Kind::Shortcut(_) => errors.get(&inputs[0]).cloned(),
            _ => None,
        });
    };
    let moves = |&(_, (input, edge)): &(usize, (NodeId, Edge))| {
        edge != Edge::Jump && errors.contains_key(&input)
    };
    let moving: Vec<_> = recording.edges(id).enumerate().filter(moves).collect();
    if moving.is_empty() {
        return Ok(None);
    }
    let is_double = recording.flags(id).has(Flags::DOUBLE);
    let spacing = if is_double { f64::EPSILON } else { f32::EPSILON.into() };
    let finite = |error: f64| if error.is_finite() { error } else { 0.0 };
    let mut total = value().map(|y| finite(y.abs() * spacing / 2.0));
    let center = rule.value(&recording.values(inputs), Precision::Double)?.tensor::<f64>();
    // Inputs that are only joined cannot cancel, and may be many.
    let together = if rule.is_linear(&vec![true; inputs.len()]) && inputs.len() > 3 {
        inputs.len()
    } else {
        1
    };
    for group in moving.chunks(together) {
        let mut x = recording.values(inputs);
        for &(position, (input, _)) in group {
            let (own, error) = (x[position].tensor::<f64>(), errors[&input].as_slice());
            let off = |i: usize| own.as_slice()[i] + MAGNIFIED * error[i];
            x[position] = Value::of(Tensor::from_fn(own.shape(), off)?);
        }
        let Ok(moved) = rule.value(&x, Precision::Double) else { continue };
        let changes = moved.numbers().zip(center.as_slice()).map(|(a, b)| (a - b) / MAGNIFIED);
        for (total, change) in total.as_mut_slice().iter_mut().zip(changes) {
            *total = total.hypot(finite(change));
        }
    }
    Ok(Some(total))
}
