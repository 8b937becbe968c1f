//! Turns nodes into instructions. The backward pass is among them, so a plan knows no derivative.

use std::iter::Peekable;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use stochgrad_tensor::Result;

use super::builder::Builder;
use super::program::{Action, Id, Ids, Leaf};
use crate::graph::{DomainCheck, Kind, NodeId, Precision, Value};
use crate::tape::Recording;

pub(super) struct Translator<'r> {
    recording: &'r Recording,
    pub builder: Builder,
    /// Each input's name and value. A name that is repeated with the same value is one input.
    pub inputs: Vec<(Arc<str>, Value)>,
    latest_inputs: FxHashMap<Arc<str>, usize>,
    /// Each node that a run loads, in order.
    pub leaves: Vec<(NodeId, Leaf)>,
    /// By node, as far as the tape is translated.
    ids: Vec<Id>,
    checks: Peekable<std::vec::IntoIter<(DomainCheck, NodeId)>>,
}

impl<'r> Translator<'r> {
    pub fn new(recording: &'r Recording) -> Self {
        let (builder, inputs, latest_inputs, leaves, ids) = Default::default();
        let checks = recording.checks().into_iter().peekable();
        Self { recording, builder, inputs, latest_inputs, leaves, ids, checks }
    }

    pub fn id(&self, node: NodeId) -> Id {
        self.ids[node.index()]
    }

    /// Translates the nodes before `end`, and the checks among them.
    pub fn advance(&mut self, end: NodeId) -> Result<()> {
        for node in NodeId(self.ids.len() as u32).until(end) {
            let id = self.node(node)?;
            self.ids.push(id);
            while let Some((check, _)) = self.checks.next_if(|&(_, before)| before <= node.next()) {
                self.builder.check(check, self.id(check.node));
            }
        }
        Ok(())
    }

    fn node(&mut self, node: NodeId) -> Result<Id> {
        let (recording, names) = (self.recording, &self.recording.model().names);
        let (shape, precision) = (recording.shape(node), recording.flags(node).precision());
        let x: Ids = recording.inputs(node).iter().map(|&input| self.id(input)).collect();
        let action = match (recording.kind(node), recording.rule(node), recording.random(node)) {
            (_, Some(rule), _) => return self.builder.op(rule, &x, shape, precision),
            (.., Some(random)) => Action::Noise(random),
            (Kind::Constant, ..) => Action::Constant(recording.value(node)),
            (Kind::Param(name), ..) => Action::Leaf(Leaf::Param(names[name].text.clone())),
            (Kind::Input(name), ..) => {
                Action::Leaf(self.input(&names[name].text, recording.value(node)))
            }
            (Kind::Average(site), ..) => {
                Action::Leaf(Leaf::Average(recording.model().site_key(site)))
            }
            // A gate, an alias or a shortcut only steers derivatives.
            _ => return Ok(self.builder.cast(x[0], precision)),
        };
        if let Action::Leaf(leaf) = &action {
            self.leaves.push((node, leaf.clone()));
        }
        Ok(self.builder.push(action, &x, shape, precision))
    }

    fn input(&mut self, name: &Arc<str>, value: Value) -> Leaf {
        let latest = self.latest_inputs.entry(name.clone()).or_insert(self.inputs.len());
        if self.inputs.get(*latest).is_none_or(|(_, known)| !known.is_same(&value)) {
            *latest = self.inputs.len();
            self.inputs.push((name.clone(), value));
        }
        Leaf::Input(*latest)
    }

    /// The sum of the costs, in `f64`.
    pub fn total_cost(&mut self) -> Result<Id> {
        let mut total = None;
        for cost in &self.recording.model().costs {
            let cost = self.builder.cast(self.id(cost.node), Precision::Double);
            let cost = self.builder.sum_to(cost, &[]);
            total = Some(total.map_or(Ok(cost), |total| self.builder.add(total, cost))?);
        }
        Ok(total.unwrap_or_else(|| self.builder.constant(Value::scalar(0.0), Precision::Double)))
    }
}
