//! The tape without its precision in the type: its state, its scopes and its error.

use std::cell::{Cell, Ref, RefCell, RefMut};
use std::panic::Location;
use std::sync::Arc;

use stochgrad_tensor::{Error, ErrorKind, Result};

use super::handle::Lifetimes;
use super::recording::{Phase, Snapshot};
use super::{Controls, Cost, Params, Recording, Var};
use crate::graph::{Averages, Derived, Flags, Key, Kind, Line, Lowering, NodeId, Precision};

/// How nodes are recorded at present.
#[derive(Clone, Copy)]
pub(crate) struct Scope {
    /// The user's line, which stands in for the lines of the code that runs on its behalf.
    pub line: Option<Line>,
    pub precision: Precision,
    pub author: Author,
}

/// Whose code is recording.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Author {
    Model,
    /// A formula of an op or a distribution. A `stop_gradient` in it is a cut, as the model's are.
    Rule,
    /// Lowering, an estimator or a sampler. A `stop_gradient` there cuts nothing that the user wants.
    Engine,
}

pub(crate) struct Core {
    recording: RefCell<Recording>,
    scope: Cell<Scope>,
    pub(super) lifetimes: RefCell<Lifetimes>,
    /// One for each order that has been asked for.
    pub lowerings: RefCell<Vec<Arc<Lowering>>>,
    /// The memory of an earlier replicate's lowering and adjoints, for the next.
    pub spare_lowering: Cell<Option<Arc<Lowering>>>,
    pub spare_adjoints: Cell<Vec<f64>>,
    pub precision: Precision,
    pub seed: u64,
    pub replicate: u64,
    pub replicate_key: Key,
    /// The values that override `param`'s, in whichever of the two is the tape's precision.
    pub params: (Params<f32>, Params<f64>),
    pub(super) controls: Controls,
    pub averages: Averages,
}

/// Runs its closure when it goes out of scope, in a panic too.
struct Finally<F: FnMut()>(F);

impl<F: FnMut()> Drop for Finally<F> {
    #[inline]
    fn drop(&mut self) {
        self.0();
    }
}

impl Core {
    pub fn new(seed: u64, precision: Precision) -> Self {
        let mut core = Self {
            recording: RefCell::default(),
            scope: Cell::new(Scope { line: None, precision, author: Author::Model }),
            lifetimes: RefCell::new(Lifetimes::new()),
            lowerings: RefCell::default(),
            spare_lowering: Cell::default(),
            spare_adjoints: Cell::default(),
            precision,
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
        if let Some(lowering) = self.lowerings.get_mut().drain(..).next() {
            // Only now do moving averages learn of this replicate, so none has seen its own draw.
            for update in lowering.additions.updates.iter().filter(|_| recording.error.is_none()) {
                let cost = recording.value(update.node).get(0);
                self.averages.update(update.key, self.replicate, update.decay, cost);
            }
            *self.spare_lowering.get_mut() = Some(lowering);
        }
        let nodes = recording.end().index();
        recording.restore(Snapshot::default());
        recording.model.baselines.clear();
        recording.deferred = None;
        recording.model.names.forget_if_more_than(2 * nodes + 64);
        (recording.phase, recording.error, recording.model.has_extras) = (Phase::Open, None, false);
        recording.limit = self.controls.most_nodes() + 1;
        recording.push_number(
            Kind::Constant,
            &[],
            f64::NAN,
            Flags::NONE,
            Location::caller().into(),
        );
        self.lifetimes.get_mut().restart();
        self.replicate = replicate;
        self.replicate_key = Key::of_seed(self.seed).child(replicate);
    }

    pub fn controls(&self) -> &Controls {
        &self.controls
    }

    pub fn set_controls(&mut self, controls: Controls) {
        let recording = self.recording.get_mut();
        recording.limit = if recording.error.is_some() { 0 } else { controls.most_nodes() + 1 };
        self.controls = controls;
    }

    #[inline]
    pub fn recording(&self) -> Ref<'_, Recording> {
        self.recording.borrow()
    }

    #[inline]
    pub(super) fn recording_mut(&self) -> RefMut<'_, Recording> {
        self.recording.borrow_mut()
    }

    #[inline]
    pub fn var(&self, id: NodeId) -> Var<'_> {
        Var::new(self, id)
    }

    /// Ends the model, if nothing has yet.
    #[inline]
    pub fn seal(&self, line: Line) {
        let recording = &mut *self.recording_mut();
        if matches!(recording.phase, Phase::Open) {
            recording.phase = Phase::Sealed { line, end: recording.end() };
        }
    }

    /// Runs `body` on the open tape as if it were sealed, with `cost` as its only one. What `body` records
    /// then becomes part of the model.
    pub fn with_only_cost<R>(&self, cost: NodeId, line: Line, body: impl FnOnce() -> R) -> R {
        let reads_before = self.recording().model.reads.len() as u32;
        let only = vec![Cost { node: cost, line, reads_before }];
        let mut costs = std::mem::replace(&mut self.recording_mut().model.costs, only);
        self.seal(line);
        let _restore = Finally(|| {
            let recording = &mut *self.recording_mut();
            (recording.model.costs, recording.phase) = (std::mem::take(&mut costs), Phase::Open);
        });
        body()
    }

    pub fn add_derived(&self, derived: Derived) {
        self.recording_mut().derived.push(derived);
    }

    /// Runs `body`, and then takes all that it recorded off the tape.
    pub fn scratch<R>(&self, body: impl FnOnce() -> R) -> R {
        let snapshot = self.recording().snapshot();
        self.lifetimes.borrow_mut().open(self.recording().end());
        let _restore = Finally(|| {
            self.lifetimes.borrow_mut().close();
            self.recording_mut().restore(snapshot);
        });
        body()
    }

    /// Runs `body`, and takes all that it recorded off the tape if it fails.
    #[inline]
    pub fn attempt(&self, body: impl FnOnce() -> Result<()>) -> Result<()> {
        let snapshot = self.recording().snapshot();
        self.lifetimes.borrow_mut().open(self.recording().end());
        body().inspect_err(|_| {
            self.lifetimes.borrow_mut().close();
            self.recording_mut().restore(snapshot);
        })
    }

    #[inline]
    pub fn scope(&self) -> Scope {
        self.scope.get()
    }

    #[inline]
    pub fn within<R>(&self, scope: Scope, body: impl FnOnce() -> R) -> R {
        let outer = self.scope.replace(scope);
        let _restore = Finally(|| self.scope.set(outer));
        body()
    }

    /// Blames `line` for all that `body` records.
    #[inline]
    pub fn on_line<R>(&self, line: Line, body: impl FnOnce() -> R) -> R {
        self.within(Scope { line: Some(line), ..self.scope() }, body)
    }

    /// Runs a formula of an op or a distribution on behalf of the user's `line`.
    #[inline]
    pub fn as_rule<R>(&self, line: Line, precision: Precision, body: impl FnOnce() -> R) -> R {
        let author = self.scope().author.max(Author::Rule);
        self.within(Scope { line: Some(line), precision, author }, body)
    }

    /// Runs the engine's own code on behalf of the user's `line`.
    #[inline]
    pub fn as_engine<R>(&self, line: Line, body: impl FnOnce() -> R) -> R {
        let scope = Scope { line: Some(line), precision: self.precision, author: Author::Engine };
        self.within(scope, body)
    }

    /// The user's line.
    #[inline]
    #[track_caller]
    pub fn line(&self) -> Line {
        self.scope.get().line.unwrap_or(Location::caller().into())
    }

    #[inline]
    pub fn status(&self) -> Result<()> {
        self.recording().status()
    }

    /// Lets the tape go on after a check has found a NaN. The `error` comes only if a NaN leaves the tape.
    #[cold]
    pub fn defer(&self, error: Error) {
        let recording = &mut *self.recording_mut();
        (recording.error, recording.limit) = (None, self.controls.most_nodes() + 1);
        recording.deferred.get_or_insert(error);
    }

    /// Makes `error` the tape's, unless it has one.
    #[cold]
    pub fn fail(&self, error: Error) -> Var<'_> {
        self.var(self.recording_mut().fail(error))
    }

    #[cold]
    #[track_caller]
    pub fn refuse(&self, kind: ErrorKind, message: impl Into<String>) -> Var<'_> {
        self.fail(Error::new(kind, message).on_line(self.line()))
    }
}
