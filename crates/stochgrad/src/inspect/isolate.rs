//! The ops of a tape, each apart from the rest, so that a checker can find the one that is wrong.

use std::fmt;
use std::panic::Location;

use rustc_hash::FxHashSet;
use stochgrad_tensor::{Float, Tensor};

use crate::graph::{Flags, Line, NodeId};
use crate::tape::{Rule, Tape, Var};

/// An op, with the inputs that it had. See [`Tape::isolated_ops`].
pub struct IsolatedOp {
    rule: Rule,
    line: Line,
    /// Each with whether a derivative flowed to it.
    inputs: Vec<(Tensor, bool)>,
}

impl IsolatedOp {
    /// The op's name.
    pub fn name(&self) -> &str {
        self.rule.name()
    }

    /// The line that made it.
    pub fn line(&self) -> Line {
        self.line
    }

    /// That line, as Rust knows it.
    pub fn location(&self) -> &'static Location<'static> {
        self.line.location()
    }

    /// Runs it on `tape`. The inputs that had a derivative become parameters: `input0` and so on.
    pub fn record<'t>(&self, tape: &'t Tape) -> Var<'t> {
        let input = |(place, (value, is_live)): (usize, &(Tensor, bool))| match is_live {
            true => tape.param(&format!("input{place}"), value).id,
            false => tape.constant(value).id,
        };
        let inputs: Vec<_> = self.inputs.iter().enumerate().map(input).collect();
        tape.core.op(self.rule.clone(), &inputs, self.line)
    }
}

impl fmt::Debug for IsolatedOp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` at {}", self.name(), self.line)
    }
}

impl<T: Float> Tape<T> {
    /// The first use of each op on each line, among those that a derivative can flow through.
    pub fn isolated_ops(&self) -> Vec<IsolatedOp> {
        let (recording, mut known) = (self.core.recording(), FxHashSet::default());
        let isolate = |node: NodeId| {
            let rule = recording.rule(node).filter(|_| recording.flags(node).has(Flags::LIVE))?;
            let line = recording.line(node);
            let inputs = recording.edges(node).map(|(input, edge)| {
                let is_live = edge.is_live() && recording.flags(input).has(Flags::LIVE);
                (recording.value(input).tensor(), is_live)
            });
            let is_new =
                !recording.is_scalar_score(node) && known.insert((rule.name().to_owned(), line));
            is_new.then(|| IsolatedOp { rule, line, inputs: inputs.collect() })
        };
        NodeId::POISON.until(recording.end()).filter_map(isolate).collect()
    }
}
