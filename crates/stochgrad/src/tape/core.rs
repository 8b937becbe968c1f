//! The tape without its width in the type: its state, its scopes and its error.

use std::cell::{Cell, Ref, RefCell, RefMut};
use std::panic::Location;

use stochgrad_tensor::{Error, ErrorKind, Result};

use super::{Controls, Params, Recording, Var};
use crate::graph::{Averages, Key, Line, NodeId};

/// How nodes are recorded while the engine runs a rule for the user.
#[derive(Clone, Copy)]
pub(crate) struct Scope {
    /// The user's line, which stands in for the lines of the rule.
    pub line: Option<Line>,
    /// Whether ops compute in `f64`.
    pub wide: bool,
    /// Whether `stop_gradient` is part of an estimator, rather than a cut by the user.
    pub internal: bool,
}

pub(crate) struct Core {
    recording: RefCell<Recording>,
    scope: Cell<Scope>,
    pub wide: bool,
    pub seed: u64,
    pub replicate: u64,
    pub replicate_key: Key,
    /// The values that override `param`'s, in whichever of the two is the tape's width.
    pub params: (Params<f32>, Params<f64>),
    pub controls: Controls,
    pub averages: Averages,
}

impl Core {
    pub fn new(seed: u64, wide: bool) -> Self {
        let mut core = Self {
            recording: RefCell::default(),
            scope: Cell::new(Scope { line: None, wide, internal: false }),
            wide,
            seed,
            replicate: 0,
            replicate_key: Key::default(),
            params: Default::default(),
            controls: Controls::new(),
            averages: Averages::default(),
        };
        core.restart(0);
        core
    }

    pub fn restart(&mut self, replicate: u64) {
        let recording = self.recording.get_mut();
        // Only now do moving averages learn of this replicate, so none has seen its own draw.
        if let (Some(lowering), None) = (recording.lowerings.first(), &recording.error) {
            for update in &lowering.additions.updates {
                let cost = recording[update.node].value.get(0);
                self.averages.update(update.key, self.replicate, update.decay, cost);
            }
        }
        recording.clear();
        self.scope.set(Scope { line: None, wide: self.wide, internal: false });
        self.replicate = replicate;
        self.replicate_key = Key::of_seed(self.seed).child(replicate);
    }

    #[inline]
    pub fn recording(&self) -> Ref<'_, Recording> {
        self.recording.borrow()
    }

    #[inline]
    pub fn recording_mut(&self) -> RefMut<'_, Recording> {
        self.recording.borrow_mut()
    }

    #[inline]
    pub fn var(&self, id: NodeId) -> Var<'_> {
        Var::new(self, id)
    }

    #[inline]
    pub fn scope(&self) -> Scope {
        self.scope.get()
    }

    #[inline]
    pub fn within<R>(&self, scope: Scope, body: impl FnOnce() -> R) -> R {
        let outer = self.scope.replace(scope);
        let result = body();
        self.scope.set(outer);
        result
    }

    /// Runs a rule of the engine's own on behalf of the user's `line`.
    #[inline]
    pub fn internally<R>(&self, line: Line, body: impl FnOnce() -> R) -> R {
        self.within(Scope { line: Some(line), wide: self.wide, internal: true }, body)
    }

    /// The user's line.
    #[inline]
    #[track_caller]
    pub fn line(&self) -> Line {
        self.scope.get().line.unwrap_or(Location::caller())
    }

    #[inline]
    pub fn status(&self) -> Result<()> {
        self.recording().status()
    }

    /// Makes `error` the tape's, unless it has one.
    #[cold]
    pub fn fail(&self, error: Error) -> Var<'_> {
        self.recording_mut().error.get_or_insert(error);
        self.var(NodeId::POISON)
    }

    #[cold]
    #[track_caller]
    pub fn refuse(&self, kind: ErrorKind, message: impl Into<String>) -> Var<'_> {
        self.fail(Error::new(kind, message).at(self.line()))
    }

    /// Refuses `what` on a sealed tape.
    #[inline]
    pub fn expect_unsealed(&self, what: &str, line: Line) -> Result<()> {
        let recording = self.recording();
        recording.status()?;
        recording.sealed.map_or(Ok(()), |(sealed, _)| Err(too_late(what, sealed).at(line)))
    }
}

#[cold]
fn too_late(what: &str, sealed: Line) -> Error {
    let message = format!(
        "{what} after the gradient was asked for at {}:{}, which sealed the tape; expected it before \
         that, or `reset` to start the next step. A surrogate is only for differentiating, and \
         cannot be part of a cost",
        sealed.file(),
        sealed.line(),
    );
    Error::new(ErrorKind::Usage, message)
}
