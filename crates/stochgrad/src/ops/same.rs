//! Whether two nodes are sure to be equal, with their derivatives, in every run of a plan too.

use stochgrad_tensor::kernel;

use crate::graph::{Flags, NodeId};
use crate::tape::{Kind, Node, Recording, Rule, Var};

/// How many nodes one question may visit. Beyond that the answer is "not known".
pub(crate) const PATIENCE: u32 = 64;

impl Var<'_> {
    /// Whether the two are one elementwise formula of the same parameters, inputs and constants.
    pub(crate) fn is_same(self, other: Self) -> bool {
        same(&self.core.recording(), self.id, other.id, &mut { PATIENCE })
    }
}

fn same(recording: &Recording, a: NodeId, b: NodeId, patience: &mut u32) -> bool {
    *patience = patience.saturating_sub(1);
    let (x, y) = (&recording[a], &recording[b]);
    let is_one_formula = match (&x.kind, &y.kind) {
        _ if a == b => return true,
        (Kind::Constant, Kind::Constant) => equal(x, y),
        (Kind::Input(name), Kind::Input(other)) => name == other && x.value.is_same(&y.value),
        (Kind::Op(Rule::Pointwise(table)), Kind::Op(other))
        | (Kind::Shortcut(Rule::Pointwise(table)), Kind::Shortcut(other)) => other.is(table),
        (Kind::Pass(pass), Kind::Pass(other)) => pass == other,
        _ => false,
    };
    is_one_formula
        && (x.inputs.iter().zip(&y.inputs))
            .all(|(&a, &b)| *patience > 0 && same(recording, a, b, patience))
}

/// Compares values in their joint shape, and in the narrower of their widths.
fn equal(x: &Node, y: &Node) -> bool {
    let wide = (x.flags & y.flags).has(Flags::WIDE);
    kernel::broadcast_shapes(x.value.shape(), y.value.shape()).is_ok_and(|shape| {
        let [x, y] = [x, y].map(|node| node.value.clone().into_width(wide).broadcast(&shape).ok());
        x.is_some() && x == y
    })
}
