//! Turns a lowered tape into instructions: its nodes, and then the sweep that `backward` would run.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use stochgrad_tensor::Result;

use super::builder::Builder;
use super::program::{Action, Id, Ids, Kernel, Leaf};
use super::trace::expect_no_read;
use crate::graph::{Flags, Key, NodeId, Seed, Value};
use crate::ops::{Broadcast, Matmul, Reshape, Select, Sum, Tabled};
use crate::sweep::{Routes, derivative};
use crate::tape::{Core, Kind, Node, Recording, Rule, Scope, Table, Var};

/// The cheapest way to the adjoint of one input of an elementwise op. Operands are counted through
/// the op's inputs, its value and its adjoint.
#[derive(Clone)]
struct Pull {
    /// None if the adjoint is the only operand itself.
    kernel: Option<Kernel>,
    operands: Ids,
}

pub(super) struct Translator<'t> {
    core: &'t Core,
    pub builder: Builder,
    /// Each input's name and value. A name that is repeated with the same value is one input.
    pub inputs: Vec<(Arc<str>, Value)>,
    latest_inputs: FxHashMap<Arc<str>, usize>,
    /// Each node that a run loads, in order.
    pub leaves: Vec<(NodeId, Leaf)>,
    /// By node, as far as the tape is translated.
    ids: Vec<Id>,
    checks_done: usize,
    /// The last stand-in for an adjoint, which an op with many inputs needs again for each.
    ones: Value,
    pulls: FxHashMap<(usize, usize), Pull>,
}

impl<'t> Translator<'t> {
    pub fn new(core: &'t Core) -> Self {
        let (builder, inputs, latest_inputs, leaves, ids, pulls) = Default::default();
        Self {
            core,
            builder,
            inputs,
            latest_inputs,
            leaves,
            ids,
            checks_done: 0,
            ones: Value::number(1.0, true),
            pulls,
        }
    }

    pub fn id(&self, node: NodeId) -> Id {
        self.ids[node.index()]
    }

    /// Translates the nodes before `end`, and the checks among them.
    pub fn advance(&mut self, end: NodeId) -> Result<()> {
        let recording = self.core.recording();
        loop {
            let due = |(_, at): &&(_, NodeId)| at.index() <= self.ids.len();
            if let Some(&(check, _)) = recording.checks.get(self.checks_done).filter(due) {
                self.builder.check(check, self.id(check.node));
                self.checks_done += 1;
            } else if self.ids.len() < end.index() {
                let id = self.node(&recording, &recording.nodes[self.ids.len()])?;
                self.ids.push(id);
            } else {
                return Ok(());
            }
        }
    }

    fn node(&mut self, recording: &Recording, node: &Node) -> Result<Id> {
        let (shape, wide) = (node.value.shape(), node.flags.has(Flags::WIDE));
        let x: Ids = node.inputs.iter().map(|&input| self.id(input)).collect();
        let action = match &node.kind {
            Kind::Constant => Action::Constant(node.value.clone()),
            Kind::Param(name) => Action::Leaf(Leaf::Param(recording.names[*name].text.clone())),
            Kind::Input(name) => {
                Action::Leaf(self.input(&recording.names[*name].text, &node.value))
            }
            Kind::Average(key) => Action::Leaf(Leaf::Average(*key)),
            Kind::Random(random) => Action::Noise(*random),
            Kind::Op(rule) => return self.op(rule, &x, shape, wide),
            Kind::Pass(_) | Kind::Shortcut(_) | Kind::Sample(_) => {
                return Ok(self.builder.cast(x[0], wide));
            }
        };
        if let Action::Leaf(leaf) = &action {
            self.leaves.push((NodeId(self.ids.len() as u32), leaf.clone()));
        }
        Ok(self.builder.push(action, &x, shape, wide))
    }

    fn input(&mut self, name: &Arc<str>, value: &Value) -> Leaf {
        let latest = self.latest_inputs.entry(name.clone()).or_insert(self.inputs.len());
        if self.inputs.get(*latest).is_none_or(|(_, known)| !known.is_same(value)) {
            *latest = self.inputs.len();
            self.inputs.push((name.clone(), value.clone()));
        }
        Leaf::Input(*latest)
    }

    fn op(&mut self, rule: &Rule, x: &[Id], shape: &[usize], wide: bool) -> Result<Id> {
        let builder = &mut self.builder;
        if let Rule::Pointwise(table) = rule {
            return builder.map(Kernel::value(table), x, wide);
        }
        let x: Ids = x.iter().map(|&x| builder.cast(x, wide)).collect();
        Ok(if let Some(sum) = rule.downcast::<Sum>() {
            let sum = builder.sum_to(x[0], &sum.kept);
            builder.reshape(sum, shape)
        } else if let Some(matmul) = rule.downcast::<Matmul>() {
            builder.matmul([x[0], x[1]], matmul.transposed, shape)
        } else if rule.downcast::<Reshape>().is_some() {
            builder.reshape(x[0], shape)
        } else if rule.downcast::<Broadcast>().is_some() {
            builder.broadcast(x[0], shape)
        } else {
            builder.push(Action::Other(rule.clone()), &x, shape, wide)
        })
    }

    /// The sum of the costs, in `f64`.
    pub fn total_cost(&mut self) -> Result<Id> {
        let mut total = None;
        for cost in &self.core.recording().costs {
            let cost = self.builder.cast(self.id(cost.node), true);
            let cost = self.builder.sum_to(cost, &[]);
            total = Some(total.map_or(Ok(cost), |total| self.builder.add(total, cost, true))?);
        }
        Ok(total.unwrap_or_else(|| self.builder.number(0.0, true)))
    }

    /// The adjoint of each target, swept back from `seeds`.
    pub fn sweep(
        &mut self,
        routes: &Routes<'_>,
        seeds: &[Seed],
        targets: &[NodeId],
    ) -> Result<Vec<Id>> {
        let core = self.core;
        let mut adjoints = vec![None; self.ids.len()];
        for seed in seeds.iter().filter(|seed| routes.wants(&core.recording(), seed.node)) {
            let weight = seed.weight.map(|weight| self.id(weight));
            let weight = self.fill(weight, 1.0, seed.node);
            self.accumulate(&mut adjoints, seed.node, weight)?;
        }
        for index in (routes.start..adjoints.len()).rev() {
            let Some(g) = adjoints[index] else { continue };
            let (id, node) = (NodeId(index as u32), core.recording().nodes[index].clone());
            let x: SmallVec<[Var<'_>; 4]> = node.inputs.iter().map(|&x| core.var(x)).collect();
            for (input, &to) in node.inputs.iter().enumerate() {
                if routes.carries(&core.recording(), &node, input) {
                    let part = match node.kind {
                        Kind::Op(Rule::Pointwise(table)) => {
                            self.pull(table, id, &node, input, g)?
                        }
                        Kind::Pass(_) | Kind::Sample(_) => g,
                        _ => self.pull_on_tape(id, &node, &x, input, g)?,
                    };
                    self.accumulate(&mut adjoints, to, part)?;
                }
            }
        }
        Ok(targets.iter().map(|&target| self.fill(adjoints[target.index()], 0.0, target)).collect())
    }

    /// `x`, or else `number`, in the shape and width of `node`.
    fn fill(&mut self, x: Option<Id>, number: f64, node: NodeId) -> Id {
        let node = &self.core.recording()[node];
        let wide = node.flags.has(Flags::WIDE);
        let x = x.unwrap_or_else(|| self.builder.number(number, wide));
        let x = self.builder.cast(x, wide);
        self.builder.broadcast(x, node.value.shape())
    }

    fn accumulate(&mut self, adjoints: &mut [Option<Id>], to: NodeId, part: Id) -> Result<()> {
        let node = &self.core.recording()[to];
        let wide = node.flags.has(Flags::WIDE);
        let part = self.builder.sum_to(part, node.value.shape());
        adjoints[to.index()] = Some(match adjoints[to.index()] {
            Some(sum) => self.builder.add(sum, part, wide)?,
            None => self.builder.cast(part, wide),
        });
        Ok(())
    }

    fn pull(
        &mut self,
        table: &'static Table,
        id: NodeId,
        node: &Node,
        input: usize,
        g: Id,
    ) -> Result<Id> {
        let all: Ids = node.inputs.iter().chain([&id]).map(|&x| self.id(x)).chain([g]).collect();
        let pull = self.pulls.entry((std::ptr::from_ref(table).addr(), input));
        let pull = pull.or_insert_with(|| Pull::of(self.core, table, input));
        let operands: Ids = pull.operands.iter().map(|&operand| all[operand]).collect();
        let part = match pull.kernel {
            Some(kernel) => self.builder.map(kernel, &operands, node.flags.has(Flags::WIDE))?,
            None => operands[0],
        };
        Ok(self.builder.broadcast(part, node.value.shape()))
    }

    /// Records a derivative on a stand-in for its adjoint, translates it, and takes it off the tape.
    fn pull_on_tape(
        &mut self,
        id: NodeId,
        node: &Node,
        x: &[Var<'t>],
        input: usize,
        g: Id,
    ) -> Result<Id> {
        let (core, wide) = (self.core, node.flags.has(Flags::WIDE));
        let (end, checks) = (core.recording().end(), self.checks_done);
        if self.ones.shape() != node.value.shape() {
            self.ones = Value::number(1.0, true).broadcast(node.value.shape())?;
        }
        self.ones = self.ones.clone().into_width(wide);
        let part = core.within(Scope { line: Some(node.line), wide, internal: true }, || {
            derivative(&node.kind, input, x, core.var(id), stand_in(core, self.ones.clone()))
        })?;
        expect_no_read(&core.recording())?;
        self.ids.push(g);
        let recorded = core.recording().end();
        self.advance(recorded)?;
        let part = self.id(part.id);
        self.ids.truncate(end.index());
        core.recording_mut().truncate(end);
        core.recording_mut().checks.truncate(checks);
        self.checks_done = checks;
        // The eager sweep skips a scalar whose adjoint is 0, whatever its rule would make of that.
        let is_linear = |rule: &Rule| rule.is_linear(&vec![true; x.len()]);
        if node.value.shape().is_empty() && node.rule().is_some_and(|rule| !is_linear(rule)) {
            let zero = self.builder.number(0.0, wide);
            return self.builder.map(Kernel::value(Select::table()), &[g, part, zero], wide);
        }
        Ok(part)
    }
}

/// A leaf that no rule can take for a constant.
fn stand_in(core: &Core, value: Value) -> Var<'_> {
    core.leaf(Kind::Average(Key::default()), value, core.line())
}

impl Pull {
    /// Records the derivative on scalars, to see what it is made of.
    fn of(core: &Core, table: &'static Table, input: usize) -> Self {
        let (start, arity) = (core.recording().end(), table.smoothness.len());
        let x: Vec<_> = (0..arity + 2).map(|_| stand_in(core, Value::number(1.0, true))).collect();
        let part = (table.record)(input, &x[..arity], x[arity], x[arity + 1]).id;
        let recording = &mut *core.recording_mut();
        let operand = |node: &NodeId| x.iter().position(|x| x.id == *node);
        let direct = recording[part].inputs.iter().map(operand).collect();
        let pull = match (operand(&part), recording[part].rule(), direct) {
            (Some(operand), ..) => Self { kernel: None, operands: [operand].into_iter().collect() },
            (_, Some(Rule::Pointwise(table)), Some(operands)) => {
                Self { kernel: Some(Kernel::value(table)), operands }
            }
            // The adjoint stands in for each operand that the kernel ignores, which can then be dropped.
            _ => {
                let recorded = &recording.nodes[start.index()..];
                let is_used = |x: &Var<'_>| recorded.iter().any(|node| node.inputs.contains(&x.id));
                let operands = (0..x.len()).map(|i| if is_used(&x[i]) { i } else { arity + 1 });
                Self {
                    kernel: Some(Kernel { table, pull: Some(input) }),
                    operands: operands.collect(),
                }
            }
        };
        recording.truncate(start);
        pull
    }
}
