//! The reverse pass on numbers.

use smallvec::SmallVec;
use stochgrad_tensor::Result;

use super::Routes;
use super::recorded::vjp;
use crate::graph::{Flags, Kind, NodeId, Seed, Value, with_tensor};
use crate::tape::{Author, Core, Part, PointwiseOp, Recording, Rule, Scalars, Scope};

/// Whose adjoints outlive the sweep.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Keep {
    Leaves,
    All,
}

/// The adjoints of the nodes, by node. Those of scalars are kept apart, and allocate nothing.
pub(crate) struct Adjoints<'t> {
    core: &'t Core,
    numbers: Vec<f64>,
    /// Empty until a tensor gets an adjoint.
    tensors: Vec<Option<Value>>,
}

impl<'t> Adjoints<'t> {
    /// Sweeps back from `seeds` along `routes`.
    pub fn sweep(core: &'t Core, routes: &Routes<'_>, seeds: &[Seed], keep: Keep) -> Result<Self> {
        let mut end = seeds.iter().map(|seed| seed.node.next()).fold(routes.start, NodeId::max);
        let mut adjoints = Self { core, numbers: core.spare_adjoints.take(), tensors: Vec::new() };
        adjoints.numbers.clear();
        adjoints.numbers.resize(end.index(), 0.0);
        adjoints.seed(&core.recording(), routes, seeds)?;
        while let Some(id) = adjoints.through_scalars(routes, end) {
            end = id;
            let is_leaf = core.recording().inputs(id).is_empty();
            let g = match adjoints.tensors.get_mut(id.index()) {
                _ if is_leaf => None,
                _ if core.var(id).rank() == 0 => Some(Value::scalar(adjoints.numbers[id.index()])),
                Some(slot) if keep == Keep::All => slot.clone(),
                slot => slot.and_then(Option::take),
            };
            g.map_or(Ok(()), |g| adjoints.through(routes, id, g))?;
        }
        Ok(adjoints)
    }

    /// The adjoint of `node`, in its shape.
    pub fn of(&self, node: NodeId) -> Result<Value> {
        match self.tensors.get(node.index()) {
            Some(Some(adjoint)) => Ok(adjoint.clone()),
            _ => {
                let number = self.numbers.get(node.index()).copied().unwrap_or(0.0);
                Value::scalar(number).broadcast(self.core.recording().shape(node))
            }
        }
    }

    fn seed(&mut self, recording: &Recording, routes: &Routes<'_>, seeds: &[Seed]) -> Result<()> {
        recording.status()?;
        for &Seed { node, weight, .. } in
            seeds.iter().filter(|seed| routes.wants(recording, seed.node))
        {
            let precision = recording.flags(node).precision();
            let number = weight.map_or(Some(1.0), |weight| recording.number(weight));
            if let (Some(_), Some(weight)) = (recording.number(node), number) {
                self.numbers[node.index()] += precision.round(weight);
                continue;
            }
            let weight = weight.map_or(Value::scalar(1.0), |weight| recording.value(weight));
            self.add(node, weight.into_precision(precision).broadcast(recording.shape(node))?);
        }
        Ok(())
    }

    fn add(&mut self, node: NodeId, part: Value) {
        if let Some(number) = part.as_number() {
            self.numbers[node.index()] += number;
            return;
        }
        let precision = self.core.var(node).precision();
        match self.slot(node) {
            Some(sum) => sum.add_assign(&part),
            empty => *empty = Some(part.into_precision(precision)),
        }
    }

    fn slot(&mut self, node: NodeId) -> &mut Option<Value> {
        self.tensors.resize(self.numbers.len(), None);
        &mut self.tensors[node.index()]
    }

    /// Goes back from `end` through scalars, until it meets a node that needs tensors or the tape.
    #[inline(never)]
    fn through_scalars(&mut self, routes: &Routes<'_>, end: NodeId) -> Option<NodeId> {
        let (recording, end) = (&*self.core.recording(), end.index());
        let (nodes, values) = (&recording.nodes()[..end], &recording.numbers()[..end]);
        let mut scalars = Scalars { nodes, values, adjoints: &mut self.numbers[..end] };
        for index in (routes.start.index()..end).rev() {
            let (id, node, g) = (NodeId(index as u32), &nodes[index], scalars.adjoints[index]);
            let is_tensor = node.flags.has(Flags::TENSOR);
            // An adjoint of exactly 0 contributes exactly 0, whatever the slopes are.
            if (g == 0.0 && !is_tensor) || !routes.wants_node(id, node.flags) {
                continue;
            } else if is_tensor {
                return Some(id);
            } else if let Some(op) = node.as_pointwise() {
                (op.get().vjp_numbers)(&mut scalars, node.first_inputs(), values[index], g);
            } else if let Some(site) = node.as_gate() {
                if routes.is_open(recording, site) {
                    scalars.adjoints[recording.inputs(id)[0].index()] += g;
                }
            } else if !recording.inputs(id).is_empty() {
                return Some(id);
            }
        }
        None
    }

    /// Hands the adjoint `g` of any node on to its inputs.
    fn through(&mut self, routes: &Routes<'_>, id: NodeId, g: Value) -> Result<()> {
        let recording = self.core.recording();
        let (carried, rule) = (routes.carried(&recording, id), recording.rule(id));
        match (&rule, rule.as_ref().and_then(|rule| rule.facts().part)) {
            _ if carried.is_empty() => {}
            (Some(Rule::Pointwise(op)), _) => self.through_kernels(op, id, &carried, g)?,
            (_, Some(part)) => self.through_part(part, id, &g)?,
            (None, _) if !matches!(recording.kind(id), Kind::Shortcut(_)) => {
                carried.iter().for_each(|&input| self.add(recording.inputs(id)[input], g.clone()));
            }
            _ => {
                drop(recording);
                self.through_tape(id, &carried, g)?;
            }
        }
        Ok(())
    }

    fn through_kernels(
        &mut self,
        op: &PointwiseOp,
        id: NodeId,
        carried: &[usize],
        g: Value,
    ) -> Result<()> {
        let recording = self.core.recording();
        let mut operands = recording.values(recording.inputs(id));
        operands.extend([recording.value(id), g]);
        for &input in carried {
            let part = op.vjp(input, &operands, recording.flags(id).precision())?;
            self.add(recording.inputs(id)[input], part.sum_to(operands[input].shape())?);
        }
        Ok(())
    }

    /// Adds the adjoint of a slice into that of its whole, in time that only the slice's size sets.
    fn through_part(&mut self, part: Part, id: NodeId, g: &Value) -> Result<()> {
        let recording = self.core.recording();
        let (whole, index) = (recording.inputs(id)[0], recording.inputs(id).get(1));
        let zeros = || Value::zeros(recording.shape(whole), recording.flags(whole).precision());
        let mut sum = self.slot(whole).take().map_or_else(zeros, Ok)?;
        let index = index.map_or(Value::NOTHING, |&index| recording.value(index));
        with_tensor!(&mut sum, |sum| part.add_to(sum, &g.tensor(), &index.tensor()))?;
        *self.slot(whole) = Some(sum);
        Ok(())
    }

    /// Runs a derivative that is written in tape ops, and takes its nodes off the tape again.
    fn through_tape(&mut self, id: NodeId, carried: &[usize], g: Value) -> Result<()> {
        let (core, y) = (self.core, self.core.var(id));
        let (x, line) = (y.inputs(), core.recording().line(id));
        let scope = Scope { line: Some(line), precision: y.precision(), author: Author::Engine };
        let record = || {
            let g = core.leaf(Kind::Constant, g, line);
            carried.iter().map(|&input| Ok(vjp(y, &x, input, g)?.stored())).collect()
        };
        let parts: Result<SmallVec<[Value; 4]>> = core.scratch(|| core.within(scope, record));
        carried.iter().zip(parts?).for_each(|(&input, part)| self.add(x[input].id, part));
        core.status()
    }
}

impl Drop for Adjoints<'_> {
    fn drop(&mut self) {
        self.core.spare_adjoints.set(std::mem::take(&mut self.numbers));
    }
}
