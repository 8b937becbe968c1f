//! The reverse pass on numbers.

use smallvec::SmallVec;
use stochgrad_tensor::Result;

use super::Routes;
use super::routes::derivative;
use crate::graph::{Flags, NodeId, Seed, Smoothness, Value};
use crate::tape::{Core, Kind, MOST_INPUTS, Node, Recording, Rule, Scope, Table, Var};

/// Whose adjoints outlive the sweep.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Keep {
    Leaves,
    All,
}

/// The adjoints of the nodes, by node. Those of scalars are kept apart, and allocate nothing.
pub(crate) struct Adjoints {
    numbers: Vec<f64>,
    /// Empty until a tensor gets an adjoint.
    tensors: Vec<Option<Value>>,
}

impl Adjoints {
    /// Sweeps back from `seeds` along `routes`.
    pub fn sweep(core: &Core, routes: &Routes<'_>, seeds: &[Seed], keep: Keep) -> Result<Self> {
        let end = seeds.iter().map(|seed| seed.node.index() + 1).max().unwrap_or(0);
        let mut adjoints = Self { numbers: vec![0.0; end], tensors: Vec::new() };
        let mut recording = core.recording();
        recording.status()?;
        for seed in seeds.iter().filter(|seed| routes.wants(&recording, seed.node)) {
            let one = Value::number(1.0, true);
            let weight = seed.weight.map_or(&one, |weight| &recording[weight].value);
            let node = &recording[seed.node];
            if let (Some(_), Some(weight), true) =
                (node.value.as_number(), weight.as_number(), node.flags.has(Flags::WIDE))
            {
                adjoints.numbers[seed.node.index()] += weight;
                continue;
            }
            let weight = weight.clone().into_width(node.flags.has(Flags::WIDE));
            adjoints.add(&recording, seed.node, weight.broadcast(node.value.shape())?);
        }
        let mut cursor = end;
        while let Some(index) = pull_numbers(&mut adjoints.numbers[..cursor], &recording, routes) {
            let (id, node) = (NodeId(index as u32), &recording.nodes[index]);
            cursor = index;
            let adjoint = match node.value.as_number() {
                _ if node.inputs.is_empty() => continue,
                Some(_) => Value::number(adjoints.numbers[index], true),
                None => match adjoints.tensors.get_mut(index) {
                    Some(Some(adjoint)) if keep == Keep::All => adjoint.clone(),
                    Some(slot) => match slot.take() {
                        Some(adjoint) => adjoint,
                        None => continue,
                    },
                    None => continue,
                },
            };
            if let Kind::Op(Rule::Pointwise(_)) = node.kind {
                adjoints.pull_tensor(&recording, routes, id, &adjoint)?;
            } else {
                drop(recording);
                adjoints.pull_on_tape(core, routes, id, adjoint)?;
                recording = core.recording();
            }
        }
        Ok(adjoints)
    }

    /// The adjoint of `node`, in its shape.
    pub fn of(&self, recording: &Recording, node: NodeId) -> Result<Value> {
        match self.tensors.get(node.index()) {
            Some(Some(adjoint)) => Ok(adjoint.clone()),
            _ => {
                let number = self.numbers.get(node.index()).copied().unwrap_or(0.0);
                Value::number(number, true).broadcast(recording[node].value.shape())
            }
        }
    }

    fn add(&mut self, recording: &Recording, node: NodeId, part: Value) {
        if let Some(number) = part.as_number() {
            self.numbers[node.index()] += number;
            return;
        }
        self.tensors.resize(self.numbers.len(), None);
        match &mut self.tensors[node.index()] {
            Some(sum) => sum.add_assign(&part),
            empty => *empty = Some(part.into_width(recording[node].flags.has(Flags::WIDE))),
        }
    }

    fn pull_tensor(
        &mut self,
        recording: &Recording,
        routes: &Routes<'_>,
        id: NodeId,
        g: &Value,
    ) -> Result<()> {
        let node = &recording[id];
        let Kind::Op(Rule::Pointwise(table)) = node.kind else { return Ok(()) };
        let inputs = node.inputs.iter().map(|&input| &recording[input].value);
        let operands: SmallVec<[&Value; 5]> = inputs.chain([&node.value, g]).collect();
        for input in (0..node.inputs.len()).filter(|&input| routes.carries(recording, node, input))
        {
            let part = table.pull(input, &operands, node.flags.has(Flags::WIDE))?;
            self.add(recording, node.inputs[input], part.sum_to(operands[input].shape())?);
        }
        Ok(())
    }

    /// Runs a derivative that is written in tape ops, and takes its nodes off the tape again.
    fn pull_on_tape(
        &mut self,
        core: &Core,
        routes: &Routes<'_>,
        id: NodeId,
        g: Value,
    ) -> Result<()> {
        let (node, end) = (core.recording()[id].clone(), core.recording().end());
        let x: SmallVec<[Var<'_>; 4]> = node.inputs.iter().map(|&input| core.var(input)).collect();
        let scope =
            Scope { line: Some(node.line), wide: node.flags.has(Flags::WIDE), internal: true };
        let mut parts = SmallVec::<[(NodeId, Value); 4]>::new();
        core.within(scope, || {
            let g = core.leaf(Kind::Constant, g, node.line);
            for input in
                (0..x.len()).filter(|&input| routes.carries(&core.recording(), &node, input))
            {
                parts.push((
                    x[input].id,
                    derivative(&node.kind, input, &x, core.var(id), g)?.stored(),
                ));
            }
            core.status()
        })?;
        let recording = &mut *core.recording_mut();
        recording.truncate(end);
        parts.into_iter().for_each(|(input, part)| self.add(recording, input, part));
        Ok(())
    }
}

/// Pulls the adjoints of scalars back from the end of `adjoints`, until it meets a node that needs
/// tensors or the tape, whose place it returns.
#[inline(never)]
fn pull_numbers(adjoints: &mut [f64], recording: &Recording, routes: &Routes<'_>) -> Option<usize> {
    let nodes = &recording.nodes[..adjoints.len()];
    for index in (routes.start..nodes.len()).rev() {
        let (node, g) = (&nodes[index], adjoints[index]);
        let Some(y) = node.value.as_number() else { return Some(index) };
        match (&node.kind, &*node.inputs) {
            // An adjoint of exactly 0 contributes exactly 0, whatever the slopes are.
            _ if g == 0.0 => {}
            (Kind::Op(Rule::Pointwise(table)), inputs) => match *inputs {
                [a] => pull_pointwise(adjoints, nodes, routes, table, [a], [y, g]),
                [a, b] => pull_pointwise(adjoints, nodes, routes, table, [a, b], [y, g]),
                [a, b, c] => pull_pointwise(adjoints, nodes, routes, table, [a, b, c], [y, g]),
                _ => return Some(index),
            },
            (Kind::Sample(site), &[draw, ..]) => {
                if routes.is_open(recording, *site) && routes.wants(recording, draw) {
                    adjoints[draw.index()] += g;
                }
            }
            (Kind::Pass(_), inputs) => {
                for input in
                    (0..inputs.len()).filter(|&input| routes.carries(recording, node, input))
                {
                    adjoints[inputs[input].index()] += g;
                }
            }
            (_, []) => {}
            _ => return Some(index),
        }
    }
    None
}

#[inline(always)]
fn pull_pointwise<const N: usize>(
    adjoints: &mut [f64],
    nodes: &[Node],
    routes: &Routes<'_>,
    table: &Table,
    inputs: [NodeId; N],
    [y, g]: [f64; 2],
) {
    let mut x = [0.0; MOST_INPUTS];
    for i in 0..N {
        x[i] = nodes[inputs[i].index()].value.as_number().unwrap_or_default();
    }
    for (i, (to, &smoothness)) in inputs.into_iter().zip(&table.smoothness[..N]).enumerate() {
        if smoothness != Smoothness::Jump && routes.wants_node(to, &nodes[to.index()]) {
            adjoints[to.index()] +=
                if i < table.passes { g } else { table.pull_number[i](&x, y, g) };
        }
    }
}
