//! The tape that a plan was made from. When a run fails, it is replayed node by node, so that the
//! error is the eager tape's own.

use std::collections::BTreeMap;
use std::sync::Arc;

use stochgrad_tensor::kernel::Shape;
use stochgrad_tensor::{Float, Result};

use super::machine::Leaves;
use super::products::fold_products;
use super::program::{Id, Leaf, Program, expect_shape};
use super::translate::Translator;
use crate::analysis::Network;
use crate::graph::{Key, Kind, Line, Lowering, NodeId, Refusal, Value};
use crate::lower::lower;
use crate::sweep::{self, Gradients, Purpose, Routes};
use crate::tape::{Recording, Rule, Tape, Var};

pub(super) struct Trace<T> {
    pub tape: Tape<T>,
    pub lowering: Arc<Lowering>,
    pub watched: Vec<NodeId>,
    /// Each node that a run loads, in order.
    leaves: Vec<(NodeId, Leaf)>,
    /// By node, the shape that it was traced with.
    shapes: Vec<Shape>,
}

/// What a trace compiles to.
pub(super) struct Compiled {
    /// Its outputs are the cost, the gradients in the order of their names, the next observation of
    /// each moving average, and the watched values.
    pub whole: Program,
    /// The model alone, with the cost as its output.
    pub forward: Program,
    pub inputs: Vec<(Arc<str>, Value)>,
}

impl<T: Float> Trace<T> {
    /// Runs and lowers `model` on a copy of `like`, at this replicate.
    pub fn new(
        like: &Tape<T>,
        replicate: u64,
        model: impl for<'t> FnOnce(&'t Tape<T>) -> Result<Vec<Var<'t, T>>>,
        line: Line,
    ) -> Result<Self> {
        let mut tape = Tape::seeded(like.core.seed);
        tape.reset_to(replicate);
        *tape.params_mut() = like.params().clone();
        tape.set_controls(like.core.controls().clone());
        tape.core.averages = like.core.averages.clone();
        let watched = model(&tape)?.into_iter().map(|x| tape.core.own(x.into()).id).collect();
        expect_no_read(&tape.core.recording())?;
        let lowering = lower(&tape.core, 1, line)?;
        expect_no_read(&tape.core.recording())?;
        let nodes = NodeId::POISON.until(tape.core.recording().end());
        let shapes = nodes.map(|node| tape.core.var(node).dims()).collect();
        Ok(Self { tape, lowering, watched, leaves: Vec::new(), shapes })
    }

    pub fn compile(&mut self, line: Line) -> Result<Compiled> {
        let (leaves, compiled) = self.tape.core.scratch(|| {
            let gradients = self.tape.core.as_engine(line, || self.record_gradients())?;
            let recording = self.tape.core.recording();
            expect_no_read(&recording)?;
            let mut translator = Translator::new(&recording);
            translator.advance(recording.model_end())?;
            let cost = translator.total_cost()?;
            let forward = fold_products(Program::pruned(&translator.builder.instructions, &[cost]));
            translator.advance(recording.end())?;
            let rest =
                gradients.into_values().chain(self.reported()).map(|node| translator.id(node));
            let outputs: Vec<Id> = [cost].into_iter().chain(rest).collect();
            let whole = fold_products(Program::pruned(&translator.builder.instructions, &outputs));
            Result::Ok((translator.leaves, Compiled { whole, forward, inputs: translator.inputs }))
        })?;
        self.leaves = leaves;
        Ok(compiled)
    }

    /// Records the sweeps that `backward` would run, and gives each parameter's gradient.
    fn record_gradients(&self) -> Result<BTreeMap<Arc<str>, NodeId>> {
        let (core, Lowering { resolution, additions, .. }) = (&self.tape.core, &*self.lowering);
        let mut gradients = BTreeMap::new();
        let mut sweep = |routes, seeds: &[_], params: Vec<(Arc<str>, NodeId)>| {
            let (names, nodes): (Vec<_>, Vec<_>) = params.into_iter().unzip();
            let adjoints = sweep::record(core, &routes, seeds, &nodes, Purpose::Final)?;
            gradients.extend(names.into_iter().zip(adjoints.iter().map(|adjoint| adjoint.id)));
            Result::Ok(())
        };
        let recording = core.recording();
        let params = recording.model().named_params().map(|(name, node)| (name.clone(), node));
        let (params, networks) = (params.collect(), Network::by_sweep(&recording, &additions.fits));
        let routes = Routes::to_params(&recording, &resolution.decisions);
        drop(recording);
        sweep(routes, &additions.seeds, params)?;
        for network in networks {
            let routes = network.routes(&core.recording(), &resolution.decisions);
            sweep(routes, &network.seeds(), network.params)?;
        }
        Ok(gradients)
    }

    /// The nodes whose values follow the gradients among the outputs.
    fn reported(&self) -> impl Iterator<Item = NodeId> {
        let updates = self.lowering.additions.updates.iter().map(|update| update.node);
        updates.chain(self.watched.iter().copied())
    }

    /// Lets go of all that a replay computes afresh.
    pub fn drop_values(&mut self) {
        *self.tape.params_mut() = Default::default();
        let (end, core) = (self.end(), &mut self.tape.core);
        for node in NodeId::POISON.until(end) {
            if core.recording().kind(node) != Kind::Constant {
                core.overwrite(node, Value::NOTHING);
            }
        }
    }

    /// Recomputes the nodes before `end`, and runs their checks in the order that the tape did.
    pub fn replay(&mut self, leaves: Leaves<'_>, replicate: Key, end: NodeId) -> Result<()> {
        let core = &mut self.tape.core;
        core.rewind(replicate);
        let mut checks = core.recording().checks().into_iter().peekable();
        let mut loads = self.leaves.iter().peekable();
        for (node, shape) in NodeId::POISON.until(end).zip(&self.shapes) {
            let (inputs, rule) =
                (core.recording().inputs(node).to_vec(), core.recording().rule(node));
            let value = match loads.next_if(|(id, _)| *id == node) {
                Some((_, leaf)) => leaves(leaf, shape),
                None => core.recompute(node, &inputs, shape),
            };
            let name = rule.as_ref().map_or("", Rule::name);
            let value = value.and_then(|value| expect_shape(name, value, shape));
            let value = value.map_err(|error| error.on_line(core.recording().line(node)))?;
            core.overwrite(node, value);
            while let Some((check, _)) = checks.next_if(|&(_, before)| before <= node.next()) {
                check.run(&core.var(check.node).stored())?;
            }
        }
        Ok(())
    }

    /// The end of the model and its lowering.
    pub fn end(&self) -> NodeId {
        NodeId(self.shapes.len() as u32)
    }

    /// The outputs of the whole program, as the tape gives them.
    pub fn outputs(&self) -> Result<Vec<Value>> {
        let gradients: Gradients<T> = self.tape.backward()?;
        let mut outputs = vec![Value::scalar(gradients.cost())];
        outputs.extend(gradients.iter().map(|(_, gradient)| Value::of(gradient.clone())));
        outputs.extend(self.reported().map(|node| self.tape.core.var(node).stored()));
        Ok(outputs)
    }

    /// Refuses a model unless this trace, replayed at the replicate of a `second`, gives just that.
    pub fn expect_same(&mut self, second: &Self, leaves: Leaves<'_>, line: Line) -> Result<()> {
        self.replay(leaves, second.tape.core.replicate_key, self.end())?;
        let (a, b) = (self.tape.core.recording(), second.tape.core.recording());
        let is_same = |&id: &NodeId| {
            (a.line(id), a.inputs(id), a.describe(id)) == (b.line(id), b.inputs(id), b.describe(id))
                && a.value(id).is_same(&b.value(id))
        };
        let costs =
            |r: &Recording| r.model().costs.iter().map(|cost| cost.node).collect::<Vec<_>>();
        let (what, line) = match NodeId(1).until(a.end().min(b.end())).find(|id| !is_same(id)) {
            Some(node) => (b.describe(node), b.line(node)),
            None if a.end() != b.end() || costs(&a) != costs(&b) => ("the graph".into(), line),
            None => return Ok(()),
        };
        let message = format!(
            "{what} changed between two traces, and a plan would freeze it; expected the same graph and \
             constants each time. Use an `input` and `Plan::set_input`, or the eager tape"
        );
        Err(Refusal::Plan.error(line, message))
    }
}

fn expect_no_read(recording: &Recording) -> Result<()> {
    recording.status()?;
    let model = recording.model();
    let Some(read) = model.reads.first().or(model.rule_reads.first()) else { return Ok(()) };
    let message = format!(
        "this read of {} hands a number to Rust code, which a plan does not run again; expected a model \
         and rules without `item` or `value`. Use `select` for a branch, `Tape::plan_watching` to log a \
         value, or the eager tape",
        recording.describe(read.node)
    );
    Err(Refusal::Plan.error(read.line, message))
}
