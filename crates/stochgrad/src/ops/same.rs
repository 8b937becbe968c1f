//! Whether two nodes are sure to be equal, with their derivatives, in every run of a plan too.

use stochgrad_tensor::kernel;

use crate::graph::{Kind, NodeId};
use crate::tape::{Recording, Var};

/// How many nodes one question may visit. Beyond that the answer is "not known".
const PATIENCE: u32 = 64;

impl Var<'_> {
    /// Whether the two are one elementwise formula of the same parameters, inputs and constants.
    pub(crate) fn is_same(self, other: Self) -> bool {
        same(&self.core.recording(), self.id, other.id, &mut { PATIENCE })
    }
}

fn same(recording: &Recording, a: NodeId, b: NodeId, patience: &mut u32) -> bool {
    *patience = patience.saturating_sub(1);
    let is_one_formula = match recording.kind(a) {
        _ if a == b => return true,
        kind if kind != recording.kind(b) => false,
        Kind::Constant => equal(recording, [a, b]),
        Kind::Input(_) => recording.value(a).is_same(&recording.value(b)),
        kind => matches!(kind, Kind::Pointwise(_) | Kind::Shortcut(_) | Kind::Alias(_)),
    };
    let mut pairs = recording.inputs(a).iter().zip(recording.inputs(b));
    is_one_formula && pairs.all(|(&a, &b)| *patience > 0 && same(recording, a, b, patience))
}

/// Compares values in their joint shape, and in the lower of their precisions.
fn equal(recording: &Recording, [a, b]: [NodeId; 2]) -> bool {
    let precision = (recording.flags(a) & recording.flags(b)).precision();
    kernel::broadcast_shapes(recording.shape(a), recording.shape(b)).is_ok_and(|shape| {
        let [x, y] =
            [a, b].map(|id| recording.value(id).into_precision(precision).broadcast(&shape).ok());
        x.is_some() && x == y
    })
}
