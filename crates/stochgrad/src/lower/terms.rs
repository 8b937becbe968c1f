//! Splits each cost backwards through its linear tail, so that credit can be as fine as its pieces.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use crate::graph::{Factor, Flags, NodeId};
use crate::ops::{Add, Div, Mul, Neg, Reshape, Sub, Sum, Tabled};
use crate::tape::{Core, Recording, Var};

impl Factor {
    fn var(self, core: &Core) -> Var<'_> {
        match self {
            Self::Number(x) => core.number(x),
            Self::Node(node) => core.var(node),
        }
    }

    /// `self * x`, which is 0 if the factor is.
    pub fn scale(self, x: Var<'_>) -> Var<'_> {
        match self {
            Self::Number(1.0) => x,
            _ => self.var(x.core).times(x),
        }
    }

    fn combine<'t>(
        self,
        other: Self,
        core: &'t Core,
        numbers: fn(f64, f64) -> f64,
        vars: fn(Var<'t>, Var<'t>) -> Var<'t>,
    ) -> Self {
        match (self, other) {
            (Self::Number(a), Self::Number(b)) => Self::Number(numbers(a, b)),
            _ => Self::Node(vars(self.var(core), other.var(core)).id),
        }
    }
}

/// How a piece of a linear op's value follows from one of its inputs.
enum Step {
    Times(Factor),
    Over(Factor),
}

/// The inputs whose sums make up the sum of `id`, if it is linear in them.
fn pieces(recording: &Recording, id: NodeId) -> Option<SmallVec<[(NodeId, Step); 2]>> {
    let node = &recording[id];
    // How often an input is broadcast must not depend on a draw.
    node.last_site.filter(|_| !node.flags.has(Flags::RAGGED))?;
    let (rule, inputs) = (node.rule()?, &node.inputs);
    // An input that is broadcast counts once for each of its copies.
    let copies = |input: usize, sign: f64| {
        let count = node.value.len() / recording[inputs[input]].value.len().max(1);
        (inputs[input], Step::Times(Factor::Number(sign * count as f64)))
    };
    let number = |input: usize| {
        let node = &recording[inputs[input]];
        let factor = node.as_literal().map_or(Factor::Node(inputs[input]), Factor::Number);
        (node.last_site.is_none() && node.value.shape().is_empty()).then_some(factor)
    };
    let scaled = |input: usize| Some((inputs[input], Step::Times(number(1 - input)?)));
    let one = |piece| SmallVec::from_iter([piece]);
    Some(match rule {
        _ if rule.is(Add::table()) => [copies(0, 1.0), copies(1, 1.0)].into(),
        _ if rule.is(Sub::table()) => [copies(0, 1.0), copies(1, -1.0)].into(),
        _ if rule.is(Neg::table()) => one(copies(0, -1.0)),
        _ if rule.is(Mul::table()) => one(scaled(0).or_else(|| scaled(1))?),
        _ if rule.is(Div::table()) => one((inputs[0], Step::Over(number(1)?))),
        _ if rule.downcast::<Sum>().is_some() || rule.downcast::<Reshape>().is_some() => {
            one((inputs[0], Step::Times(Factor::Number(1.0))))
        }
        _ => return None,
    })
}

/// Splits costs one after another, and stops at any node that an earlier cost has split, so that a
/// running total that is declared at every step costs no more than its length.
pub(super) struct Splitter<'t> {
    core: &'t Core,
    is_split: Vec<bool>,
}

impl<'t> Splitter<'t> {
    pub fn new(core: &'t Core) -> Self {
        Self { core, is_split: Vec::new() }
    }

    /// Calls `term` with each piece of `cost` and its factor.
    pub fn split(&mut self, cost: NodeId, mut term: impl FnMut(NodeId, Factor)) {
        let core = self.core;
        // Latest first, so that a node has all its factors before it is split.
        let (mut next, mut waiting) =
            (Some((cost, Factor::Number(1.0))), BTreeMap::<NodeId, Factor>::new());
        while let Some((node, factor)) = next.take().or_else(|| waiting.pop_last()) {
            let pieces = pieces(&core.recording(), node)
                .filter(|_| self.is_split.get(node.index()) != Some(&true));
            let Some(pieces) = pieces else {
                term(node, factor);
                continue;
            };
            self.is_split.resize(core.recording().model_end().index(), false);
            self.is_split[node.index()] = true;
            for (input, step) in pieces {
                let part = match step {
                    Step::Times(by) => factor.combine(by, core, |a, b| a * b, |a, b| a * b),
                    Step::Over(by) => factor.combine(by, core, |a, b| a / b, |a, b| a / b),
                };
                let sum = waiting
                    .get(&input)
                    .map(|sum| sum.combine(part, core, |a, b| a + b, |a, b| a + b));
                waiting.insert(input, sum.unwrap_or(part));
            }
        }
    }
}
