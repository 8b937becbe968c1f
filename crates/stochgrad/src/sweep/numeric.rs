//! The reverse pass on numbers.

use smallvec::SmallVec;
use stochgrad_tensor::Result;

use super::Routes;
use super::routes::derivative;
use crate::graph::{Flags, NodeId, Seed, Smoothness, Value};
use crate::tape::{Core, Kind, MOST_INPUTS, Recording, Rule, Scope, Var};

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
        for index in (routes.start..end).rev() {
            let (id, node) = (NodeId(index as u32), &recording.nodes[index]);
            let adjoint = match node.value.as_number() {
                _ if node.inputs.is_empty() => continue,
                // An adjoint of exactly 0 contributes exactly 0, whatever the slopes are.
                Some(_) if adjoints.numbers[index] == 0.0 => continue,
                Some(y) if adjoints.pull_number(&recording, routes, id, y) => continue,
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

    /// Pulls through a scalar node whose inputs are scalars too, and says whether it is one.
    #[inline(always)]
    fn pull_number(
        &mut self,
        recording: &Recording,
        routes: &Routes<'_>,
        id: NodeId,
        y: f64,
    ) -> bool {
        let (node, g) = (&recording[id], self.numbers[id.index()]);
        match (&node.kind, &*node.inputs) {
            (Kind::Op(Rule::Pointwise(table)), inputs) => {
                let mut x = [0.0; MOST_INPUTS];
                for (x, &input) in x.iter_mut().zip(inputs) {
                    *x = recording[input].value.as_number().unwrap_or_default();
                }
                for ((&to, &smoothness), pull) in
                    inputs.iter().zip(table.smoothness).zip(&table.pull_number)
                {
                    if smoothness != Smoothness::Jump && routes.wants(recording, to) {
                        self.numbers[to.index()] += pull(&x, y, g);
                    }
                }
            }
            (Kind::Sample(site), &[draw, ..])
                if routes.is_open(recording, *site) && routes.wants(recording, draw) =>
            {
                self.numbers[draw.index()] += g
            }
            (Kind::Sample(_), _) => {}
            (Kind::Pass(_), inputs) => {
                for input in
                    (0..inputs.len()).filter(|&input| routes.carries(recording, node, input))
                {
                    self.numbers[inputs[input].index()] += g;
                }
            }
            _ => return false,
        }
        true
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
