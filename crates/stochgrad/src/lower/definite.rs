//! Finds the Cholesky factors that are not shown to stay invertible.
//!
//! A run fails unless what it factors is positive definite. But a matrix can touch a singular one and never
//! cross it, whatever its diagonal is: `v vᵀ + 1` does so where the two elements of `v` meet.

use rustc_hash::{FxHashMap, FxHashSet};
use stochgrad_tensor::Tensor;
use stochgrad_tensor::kernel::{self, Layout};

use crate::dist::is_gram;
use crate::graph::{Flags, Kind, NodeId};
use crate::tape::{Known, Linearity, MatrixRole, Range, Recording, Rule};

/// Those factors, and the nodes that are made of them, beneath these `matrices`.
pub(super) fn doubtful_factors(
    recording: &Recording,
    ranges: &FxHashMap<NodeId, Known>,
    matrices: impl Iterator<Item = NodeId>,
) -> FxHashSet<NodeId> {
    let follows = |id, position: usize| {
        recording.flags(id).has(Flags::CONTINUOUS)
            && ranges.contains_key(&recording.inputs(id)[position])
    };
    let nodes: Vec<NodeId> = recording.upstream(matrices, follows).collect();
    let (mut definite, mut doubtful) = (FxHashSet::default(), FxHashSet::default());
    for id in nodes.into_iter().rev() {
        let (inputs, role) =
            (recording.inputs(id), recording.rule(id).and_then(|rule| rule.facts().matrix));
        let is_doubtful = match role {
            _ if ranges[&id].is_invertible || !recording.flags(id).has(Flags::CONTINUOUS) => false,
            Some(MatrixRole::Factor) => !definite.contains(&inputs[0]),
            _ => {
                recording.node(id).as_gate().is_none()
                    && inputs.iter().any(|x| doubtful.contains(x))
            }
        };
        if is_doubtful {
            doubtful.insert(id);
        }
        let is_product = matches!(role, Some(MatrixRole::Product(transposed)) if is_gram(recording, inputs, transposed))
            && !is_doubtful
            && ranges.get(&inputs[0]).is_some_and(|x| x.is_invertible || x.is_full_triangle());
        if is_product || is_definite(recording, ranges, id, &definite) {
            definite.insert(id);
        }
    }
    doubtful
}

/// Whether a node stays positive definite, given those before it that do. Whatever is added to one of
/// those, or multiplies it, is taken for semidefinite, as a kernel is.
fn is_definite(
    recording: &Recording,
    ranges: &FxHashMap<NodeId, Known>,
    id: NodeId,
    definite: &FxHashSet<NodeId>,
) -> bool {
    let (known, shape, inputs) = (ranges[&id], recording.shape(id), recording.inputs(id));
    if !matches!(*shape, [.., m, n] if m == n) {
        return false;
    } else if known.is_invertible || known.is_blank == [true; 2] {
        return known.is_invertible || !known.diagonal.holds_zero();
    } else if known.is_constant {
        let value = Tensor::new(shape, recording.value(id).numbers().collect::<Vec<f64>>());
        return value.and_then(|value| kernel::cholesky(&value, Layout::Plain)).is_ok();
    } else if !recording.flags(id).has(Flags::CONTINUOUS) {
        // A parameter's own 0 is the user's business.
        return true;
    }
    let is_so = |x: &NodeId| definite.contains(x) && recording.shape(*x).last() == shape.last();
    let is_clear = |x: &NodeId| ranges.get(x).is_some_and(|x| !x.diagonal.holds_zero());
    match recording.rule(id) {
        Some(Rule::Pointwise(op)) => match op.linearity {
            Linearity::Sum([1.0, 1.0]) => inputs.iter().any(is_so),
            Linearity::Product => inputs.iter().any(is_so) && inputs.iter().all(is_clear),
            Linearity::Quotient => {
                is_so(&inputs[0]) && !matches!(*recording.shape(inputs[1]), [.., n] if n > 1)
            }
            _ => false,
        },
        Some(rule) => rule.range() == Range::Copies && inputs.iter().all(is_so),
        None => {
            matches!(recording.kind(id), Kind::Alias(_) | Kind::Shortcut(_)) && is_so(&inputs[0])
        }
    }
}
