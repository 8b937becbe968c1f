//! A name for a node that borrows nothing.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use stochgrad_tensor::{Error, ErrorKind, Float, Result};

use super::{Core, Tape, Var};
use crate::graph::NodeId;

/// A [`Var`] without its lifetime, for code that cannot hold one, such as a binding to another language.
///
/// It goes stale when its tape is reset, and one that was made inside a derivative does when that
/// returns. [`Tape::recall`] then refuses it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Handle {
    tape: u64,
    lifetime: u64,
    node: NodeId,
}

/// The stretches of a tape that will each be forgotten at once: the replicate, and scratch work on it.
pub(super) struct Lifetimes {
    tape: u64,
    /// Each with its first node and its number, outermost first.
    open: Vec<(NodeId, u64)>,
    count: u64,
}

impl Lifetimes {
    pub fn new() -> Self {
        static TAPES: AtomicU64 = AtomicU64::new(0);
        Self { tape: TAPES.fetch_add(1, Relaxed), open: Vec::new(), count: 0 }
    }

    pub fn restart(&mut self) {
        self.open.clear();
        self.open(NodeId::POISON);
    }

    pub fn open(&mut self, first: NodeId) {
        self.count += 1;
        self.open.push((first, self.count));
    }

    pub fn close(&mut self) {
        self.open.pop();
    }

    fn handle(&self, node: NodeId) -> Handle {
        let innermost = self.open.iter().rfind(|&&(first, _)| first <= node);
        Handle { tape: self.tape, lifetime: innermost.map_or(0, |&(_, number)| number), node }
    }
}

impl Core {
    #[track_caller]
    fn recall<T>(&self, handle: Handle) -> Result<Var<'_, T>> {
        let present = self.lifetimes.borrow().handle(handle.node);
        let problem = if present == handle {
            return Ok(self.var(handle.node).typed());
        } else if present.tape == handle.tape {
            "a handle that was kept past `reset`, or past the rule that made it"
        } else {
            "a handle of another tape"
        };
        let message = format!("{problem}; expected one of this run of this tape");
        Err(Error::new(ErrorKind::Usage, message).on_line(self.line()))
    }
}

impl<T: Float> Tape<T> {
    /// The `Var` that `handle` was made of, or an error if it is stale or of another tape.
    #[track_caller]
    pub fn recall(&self, handle: Handle) -> Result<Var<'_, T>> {
        self.core.recall(handle)
    }
}

impl<T> Var<'_, T> {
    /// A name for this node that borrows nothing.
    pub fn handle(self) -> Handle {
        self.core.lifetimes.borrow().handle(self.id)
    }

    /// [`Tape::recall`], for code that has a `Var` but not its tape.
    #[track_caller]
    pub fn recall(self, handle: Handle) -> Result<Self> {
        self.core.recall(handle)
    }
}
