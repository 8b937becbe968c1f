//! The tape that a plan was made from. When a run fails, it is replayed node by node, so that the
//! error is the eager tape's own.

use std::collections::BTreeMap;
use std::sync::Arc;

use smallvec::SmallVec;
use stochgrad_tensor::kernel::Shape;
use stochgrad_tensor::{Error, ErrorKind, Float, Result};

use super::machine::Leaves;
use super::products::fold_products;
use super::program::{Id, Leaf, Program, expect_shape};
use super::translate::Translator;
use crate::graph::{Key, Line, Lowering, NodeId, Value};
use crate::lower::{Network, lower};
use crate::sweep::{Gradients, Routes};
use crate::tape::{Kind, Recording, Rule, Tape, Var};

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
        tape.set_controls(like.core.controls.clone());
        tape.core.averages = like.core.averages.clone();
        let watched = model(&tape)?.into_iter().map(|x| tape.core.own(x.into()).id).collect();
        expect_no_read(&tape.core.recording())?;
        let lowering = lower(&tape.core, 1, line)?;
        expect_no_read(&tape.core.recording())?;
        let shapes =
            tape.core.recording().nodes.iter().map(|node| node.value.shape().into()).collect();
        Ok(Self { tape, lowering, watched, leaves: Vec::new(), shapes })
    }

    pub fn compile(&mut self) -> Result<Compiled> {
        let (core, lowering) = (&self.tape.core, &*self.lowering);
        let (model_end, end) = (core.recording().model_end(), core.recording().end());
        let mut translator = Translator::new(core);
        translator.advance(model_end)?;
        let cost = translator.total_cost()?;
        let forward = fold_products(Program::pruned(&translator.builder.instructions, &[cost]));
        translator.advance(end)?;

        let (names, params): (Vec<_>, Vec<_>) = {
            let recording = core.recording();
            let named = |&(name, node)| (recording.names[name].text.clone(), node);
            recording.params.iter().map(named).unzip()
        };
        let routes = Routes::to_params(&core.recording(), &lowering.resolution.decisions);
        let adjoints = translator.sweep(&routes, &lowering.seeds, &params)?;
        let mut gradients: BTreeMap<Arc<str>, Id> = names.into_iter().zip(adjoints).collect();
        let networks = Network::all(&core.recording(), &lowering.additions.fits);
        for network in networks {
            let routes = network.routes(&core.recording(), lowering);
            let adjoints = translator.sweep(&routes, &network.seeds, &network.params)?;
            gradients.extend(network.names.into_iter().zip(adjoints));
        }

        let rest = self.reported().map(|node| translator.id(node));
        let outputs: Vec<Id> =
            [cost].into_iter().chain(gradients.into_values()).chain(rest).collect();
        let whole = fold_products(Program::pruned(&translator.builder.instructions, &outputs));
        self.leaves = translator.leaves;
        Ok(Compiled { whole, forward, inputs: translator.inputs })
    }

    /// The nodes whose values follow the gradients among the outputs.
    fn reported(&self) -> impl Iterator<Item = NodeId> {
        let updates = self.lowering.additions.updates.iter().map(|update| update.node);
        updates.chain(self.watched.iter().copied())
    }

    /// Lets go of all that a replay computes afresh. Noise stays, for its shape.
    pub fn hollow(&mut self) {
        *self.tape.params_mut() = Default::default();
        for node in &mut self.tape.core.recording_mut().nodes {
            if !matches!(node.kind, Kind::Constant | Kind::Random(_)) {
                node.value = Value::NOTHING;
            }
        }
    }

    /// Recomputes the nodes before `end`, and runs their checks in the order that the tape did.
    pub fn replay(&mut self, leaves: Leaves<'_>, replicate: Key, end: NodeId) -> Result<()> {
        self.tape.core.replicate_key = replicate;
        let recording = &mut *self.tape.core.recording_mut();
        recording.error = None;
        let (mut loads, mut checks_done) = (self.leaves.iter().peekable(), 0);
        for index in 0..end.index() {
            let (node, shape) = (&recording.nodes[index], &self.shapes[index]);
            let value = match loads.next_if(|(id, _)| id.index() == index) {
                Some((_, leaf)) => leaves(leaf, shape),
                None => {
                    let x: SmallVec<[_; 4]> =
                        node.inputs.iter().map(|&x| &recording[x].value).collect();
                    let name = node.rule().map_or("", Rule::name);
                    expect_shape(name, node.recompute(&x, replicate)?, shape)
                }
            };
            let value = value.map_err(|error| error.at(node.line))?;
            recording.nodes[index].value = value;
            let due = |(_, at): &&(_, NodeId)| at.index() <= index + 1;
            while let Some((check, _)) = recording.checks.get(checks_done).filter(due) {
                check.run(&recording[check.node].value)?;
                checks_done += 1;
            }
        }
        Ok(())
    }

    /// The outputs of the whole program, as the tape gives them.
    pub fn outputs(&self) -> Result<Vec<Value>> {
        let gradients: Gradients<T> = self.tape.backward()?;
        let mut outputs = vec![Value::number(gradients.cost(), true)];
        outputs.extend(gradients.iter().map(|(_, gradient)| Value::of(gradient.clone())));
        outputs.extend(self.reported().map(|node| self.tape.core.var(node).stored()));
        Ok(outputs)
    }

    /// Refuses a model unless this trace, replayed at the replicate of a `second`, gives just that.
    pub fn expect_same(&mut self, second: &Self, leaves: Leaves<'_>, line: Line) -> Result<()> {
        let end = self.tape.core.recording().end();
        self.replay(leaves, second.tape.core.replicate_key, end)?;
        let (a, b) = (self.tape.core.recording(), second.tape.core.recording());
        let differs = |&id: &NodeId| {
            let (x, y) = (&a[id], &b[id]);
            let same = x.line == y.line
                && x.inputs == y.inputs
                && x.value.is_same(&y.value)
                && a.describe(id) == b.describe(id);
            !same
        };
        let costs = |r: &Recording| r.costs.iter().map(|cost| cost.node).collect::<Vec<_>>();
        let (what, line) = match (1..end.min(b.end()).0).map(NodeId).find(differs) {
            Some(node) => (b.describe(node), b[node].line),
            None if end != b.end() || costs(&a) != costs(&b) => ("the graph".into(), line),
            None => return Ok(()),
        };
        let message = format!(
            "{what} changed between two traces, and a plan would freeze it; expected the same graph and \
             constants each time. Use an `input` and `Plan::set_input`, or the eager tape"
        );
        Err(Error::new(ErrorKind::Unsupported, message).at(line))
    }
}

pub(super) fn expect_no_read(recording: &Recording) -> Result<()> {
    recording.status()?;
    let in_a_rule = recording.rule_reads.first().map(|(read, _)| read);
    let Some(read) = recording.reads.first().or(in_a_rule) else { return Ok(()) };
    let message = format!(
        "this read of {} hands a number to Rust code, which a plan does not run again; expected a model \
         and rules without `item` or `value`. Use `select` for a branch, `Tape::plan_watching` to log a value, or \
         the eager tape",
        recording.describe(read.node)
    );
    Err(Error::new(ErrorKind::Unsupported, message).at(read.line))
}
