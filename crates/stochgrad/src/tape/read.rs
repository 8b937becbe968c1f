//! Numbers that leave the tape for Rust code.
//!
//! What a model reads can steer all that follows. What a rule reads can change only the rule's result,
//! which then hangs on the node that was read, by an edge that no derivative may cross.

use std::panic::Location;

use stochgrad_tensor::{Error, ErrorKind, Float, Result, Tensor};

use super::model::Read;
use super::recording::Phase;
use super::{Author, Core, Op, Recording, Var};
use crate::graph::{Axes, Flags, Kind, Line, NodeId, Refusal, Smoothness, with_room};

impl Core {
    /// Notes that code may act on the value of `node`, and gives that value if it has no axes.
    #[track_caller]
    pub(super) fn read(&self, node: NodeId) -> Result<Option<f64>> {
        let (line, recording) = (self.line(), &mut *self.recording_mut());
        recording.status()?;
        if recording.has_missing() {
            recording.expect_masked(recording.value(node).numbers())?;
        }
        if self.scope().author != Author::Model && !is_constant(recording, node) {
            // A host's rule has no Rust line of its own.
            let line = if line.is_foreign() { line } else { Location::caller().into() };
            recording.model.rule_reads.push(Read { node, line });
        }
        if matches!(recording.phase, Phase::Open) {
            let count = recording.model.reads.len();
            if count >= self.controls.most_nodes() as usize {
                return Err(too_many_reads(count, line));
            }
            recording.after_reads |= recording.graph.flags(node) & Flags::CONTINUOUS;
            with_room(&mut recording.model.reads).push(Read { node, line });
        }
        Ok(recording.number(node))
    }

    /// How many reads rules have made. Ask before a rule runs, for [`Var::given_reads`].
    #[inline]
    pub fn rule_reads(&self) -> usize {
        self.recording().model.rule_reads.len()
    }
}

impl Var<'_> {
    /// This result of a rule, as a node that depends on all that was read after the first `before`.
    #[inline]
    pub(crate) fn given_reads(self, before: usize) -> Self {
        (before..self.core.rule_reads()).fold(self, |result, index| {
            let Read { node, line } = self.core.recording().model.rule_reads[index];
            result.apply(GivenRead(line), &[self.core.var(node)])
        })
    }
}

#[cold]
fn too_many_reads(count: usize, line: Line) -> Error {
    let message = format!("more than {count} reads; expected a model that ends");
    Error::new(ErrorKind::Limit, message).on_line(line)
}

/// Whether a node is computed from constants alone.
#[cold]
fn is_constant(recording: &Recording, node: NodeId) -> bool {
    recording.upstream([node], |_, _| true).all(|id| {
        let is_computed = !recording.inputs(id).is_empty() && recording.random(id).is_none();
        let varies = recording.flags(id).has(Flags::RANDOM | Flags::LIVE);
        !varies && (is_computed || recording.kind(id) == Kind::Constant)
    })
}

/// Its first input, which Rust code computed from the numbers of its second.
struct GivenRead(Line);

impl Op for GivenRead {
    fn name(&self) -> &str {
        "read in a rule"
    }

    fn value<T: Float>(&self, x: &[&Tensor<T>]) -> Result<Tensor<T>> {
        Ok(x[0].clone())
    }

    fn derivative<'t>(
        &self,
        input: usize,
        _: &[Var<'t>],
        _: Var<'t>,
        g: Var<'t>,
    ) -> Result<Var<'t>> {
        if input == 0 {
            return Ok(g);
        }
        let message = format!(
            "this derivative needs the slope of what a rule computed from the number that it read at \
             {}, and no gradient can follow a number into Rust code. Write the rule in tape ops, as \
             `x.cos()` for `x.item()?.cos()`, and branch with `select`",
            self.0,
        );
        Err(Refusal::Read.error(self.0, message))
    }

    fn smoothness(&self, _: usize) -> Smoothness {
        Smoothness::Smooth
    }

    fn axes(&self, input: usize, _: &[&[usize]]) -> Axes {
        if input == 0 { Axes::elementwise() } else { Axes::mixed() }
    }
}
