//! Numbers that leave the tape for Rust code.
//!
//! What a model reads can steer all that follows. What a rule reads can change only the rule's result,
//! which then hangs on the node that was read, by an edge that no derivative may cross.

use rustc_hash::FxHashSet;
use stochgrad_tensor::{Error, ErrorKind, Float, Result, Tensor};

use super::{Core, Kind, Op, Recording, Var};
use crate::graph::{Axes, Flags, Line, NodeId, Read, Smoothness};

impl Var<'_> {
    #[track_caller]
    pub(super) fn read(self) -> Result<()> {
        let (line, is_in_rule) = (self.core.line(), self.core.scope().line.is_some());
        let recording = &mut *self.core.recording_mut();
        recording.status()?;
        if is_in_rule && !is_constant(recording, self.id) {
            let read = Read { node: self.id, line: std::panic::Location::caller() };
            recording.rule_reads.push((read, recording.end()));
        }
        if recording.sealed.is_none() {
            if recording.reads.len() >= self.core.controls.most_nodes() {
                let message = format!(
                    "more than {} reads; expected a model that ends",
                    recording.reads.len()
                );
                return Err(Error::new(ErrorKind::Limit, message));
            }
            recording.after_reads |= recording[self.id].flags & Flags::CONTINUOUS;
            recording.reads.push(Read { node: self.id, line });
        }
        Ok(())
    }
}

/// Whether a node is computed from constants alone.
fn is_constant(recording: &Recording, node: NodeId) -> bool {
    let (mut stack, mut seen) = (vec![node], FxHashSet::default());
    while let Some(node) = stack.pop().map(|node| &recording[node]) {
        let is_leaf = node.inputs.is_empty() || matches!(node.kind, Kind::Random(_));
        let varies = node.last_site.is_some() || node.flags.has(Flags::LIVE);
        if varies || (is_leaf && !matches!(node.kind, Kind::Constant)) {
            return false;
        }
        stack.extend(node.inputs.iter().filter(|&&input| seen.insert(input)));
    }
    true
}

/// A place in the list of the rules' reads.
#[derive(Clone, Copy)]
pub(crate) struct ReadsSoFar(usize);

impl Core {
    /// Call it before a rule runs, and [`Var::given_reads`] on what the rule returns.
    #[inline]
    pub fn reads_so_far(&self) -> ReadsSoFar {
        ReadsSoFar(self.recording().rule_reads.len())
    }
}

impl Var<'_> {
    /// This result of a rule, as a node that depends on all that the rule has read.
    #[inline]
    pub(crate) fn given_reads(self, ReadsSoFar(before): ReadsSoFar) -> Self {
        let after = self.core.recording().rule_reads.len();
        (before..after).fold(self, |result, index| {
            let (Read { node, line }, _) = self.core.recording().rule_reads[index];
            result.apply(GivenRead(line), &[self.core.var(node)])
        })
    }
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
             {}:{}, and no gradient can follow a number into Rust code. Write the rule in tape ops, as \
             `x.cos()` for `x.item()?.cos()`, and branch with `select`",
            self.0.file(),
            self.0.line(),
        );
        Err(Error::new(ErrorKind::Bias, message))
    }

    fn smoothness(&self, _: usize) -> Smoothness {
        Smoothness::Smooth
    }

    fn axes(&self, input: usize, _: &[&[usize]]) -> Axes {
        if input == 0 { Axes::elementwise() } else { Axes::mixed() }
    }
}
