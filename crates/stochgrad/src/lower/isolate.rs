//! The ops of a tape, each apart from the rest, so that the lab can find the one that is wrong.

use std::fmt;
use std::panic::Location;

use rustc_hash::FxHashSet;
use stochgrad_tensor::{Float, Tensor};

use crate::graph::{Edge, Flags, Line};
use crate::tape::{Node, Rule, Tape, Var};

/// An op, with the inputs that it had.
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
    pub fn location(&self) -> &'static Location<'static> {
        self.line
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
    #[doc(hidden)]
    pub fn isolated_ops(&self) -> Vec<IsolatedOp> {
        let (recording, mut known) = (self.core.recording(), FxHashSet::default());
        let isolate = |node: &Node| {
            let rule = node.rule().filter(|_| node.flags.has(Flags::LIVE))?;
            let inputs = node.inputs.iter().enumerate().map(|(place, &input)| {
                let is_live = recording[input].flags.has(Flags::LIVE)
                    && Edge::from(rule.smoothness(place)).is_live();
                (recording[input].value.tensor(), is_live)
            });
            let is_new = known.insert((rule.name().to_owned(), node.line));
            is_new.then(|| IsolatedOp {
                rule: rule.clone(),
                line: node.line,
                inputs: inputs.collect(),
            })
        };
        recording.nodes.iter().filter_map(isolate).collect()
    }
}
