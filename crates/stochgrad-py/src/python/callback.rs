//! Calls of Python from the engine, and the exceptions that pass through it.

use std::cell::Cell;
use std::error::Error as _;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyTuple;
use stochgrad::inspect::Refusal;
use stochgrad::{Error, ErrorKind, Result};
use stochgrad_lab::Progress;

use super::convert::{from_python, to_python};
use super::lines;
use crate::object::{Object, Request, Serve, token};
use crate::reply::Reply;
use crate::value::{Value, misuse};

#[derive(Clone)]
pub struct Function(Arc<Py<PyAny>>);

/// A check, a study or a fit that this thread is running.
struct Watch {
    progress: Progress,
    /// The first exception of the user's. The lab may try things and drop their errors, but not this.
    raised: Option<Error>,
}

/// Each level takes much of the thread's stack, which Python's own limit knows nothing of.
const MOST_NESTING: usize = 24;

thread_local! {
    static NESTING: Cell<usize> = const { Cell::new(0) };
    static WATCH: Cell<Option<Watch>> = const { Cell::new(None) };
    /// The latest of the engine's own errors to come out of a callback, with its traceback.
    static PASSING: Cell<Option<(Error, PyErr)>> = const { Cell::new(None) };
}

fn with_watch(body: impl FnOnce(&mut Watch)) {
    let mut watch = WATCH.take();
    watch.iter_mut().next().map(body);
    WATCH.set(watch);
}

impl Function {
    pub(super) fn new(function: &Bound<'_, PyAny>) -> Self {
        Self(Arc::new(function.clone().unbind()))
    }

    pub(super) fn bind<'py>(&self, py: Python<'py>) -> Bound<'py, PyAny> {
        self.0.bind(py).clone()
    }

    /// The nodes among `args` are `owner`'s.
    pub fn call(&self, owner: &Object, args: Vec<Reply>) -> Result<Value> {
        if NESTING.get() >= MOST_NESTING {
            let message = format!("callbacks nested {MOST_NESTING} deep; expected fewer levels");
            return Err(Error::new(ErrorKind::Limit, message));
        }
        let mut was_clear = false;
        with_watch(|watch| was_clear = watch.raised.is_none());
        let result = Python::attach(|py| {
            let call = || {
                let args =
                    to_python(py, Reply::List(args), owner, false)?.cast_into::<PyTuple>()?;
                from_python(&self.0.bind(py).call1(args)?, 0)
            };
            NESTING.set(NESTING.get() + 1);
            let result = call();
            NESTING.set(NESTING.get() - 1);
            result.map_err(|exception| error(py, exception))
        });
        // What was raised further in has been caught, or is this one.
        with_watch(|watch| {
            if was_clear {
                watch.raised =
                    result.as_ref().err().filter(|error| raised(error).is_some()).cloned();
            }
        });
        result
    }
}

/// Runs `work`, which stops at Ctrl-C or at any exception of the user's. `follow` is told of its progress.
pub fn watched<R>(follow: &Function, work: impl FnOnce(&Progress) -> Result<R>) -> Result<R> {
    let follow = follow.clone();
    let progress = Progress::hosted(move |progress| {
        // Python handles signals as it enters a function.
        let args = vec![progress.task().into(), progress.done().into(), progress.total().into()];
        let mut is_stopped = follow.call(&token(), args).is_err();
        with_watch(|watch| is_stopped |= watch.raised.is_some());
        if is_stopped {
            progress.cancel();
        }
    });
    let outer = WATCH.replace(Some(Watch { progress: progress.clone(), raised: None }));
    let result = work(&progress);
    WATCH.replace(outer).and_then(|watch| watch.raised).map_or(result, Err)
}

/// Keeps the work that is being watched on this thread, since its plans will call Python.
pub fn confine_watched() {
    with_watch(|watch| watch.progress.confine());
}

pub fn check_signals() -> Result<()> {
    Python::attach(|py| py.check_signals().map_err(|exception| error(py, exception)))
}

fn raised(error: &Error) -> Option<&PyErr> {
    error.source()?.downcast_ref()
}

/// The engine's error behind an exception.
struct Origin(Error);

impl Serve for Origin {
    fn serve(&self, _: &Request<'_>) -> Result<Reply> {
        Err(self.0.clone())
    }
}

/// An exception as the engine carries it. One of the engine's own becomes what it was, as the lab acts on
/// its kind.
fn error(py: Python<'_>, exception: PyErr) -> Error {
    let origin = exception.value(py).getattr("_origin").ok();
    let origin =
        origin.and_then(|x| Some(Value::Object(x.cast::<super::Object>().ok()?.get().0.clone())));
    match origin.as_ref().and_then(|origin| origin.object::<Origin>("").ok()) {
        Some(Origin(error)) => {
            PASSING.set(Some((error.clone(), exception)));
            error.clone()
        }
        None => misuse(exception.to_string()).caused_by(exception),
    }
}

/// An error as Python raises it.
#[cold]
pub fn exception(py: Python<'_>, error: Error) -> PyErr {
    if let Some(exception) = raised(&error) {
        return exception.clone_ref(py);
    }
    if let Some((_, exception)) = PASSING.take().filter(|(passing, _)| *passing == error) {
        return exception;
    }
    let make = || {
        let line = if error.line().is_foreign() { error.line() } else { lines::caller(py, 0)? };
        let args = [
            Reply::word(error.kind()),
            error.message().into(),
            line.into(),
            Refusal::of(&error).map(Reply::word).into(),
            Reply::object(Origin(error.clone().on_line(line))),
        ];
        let args = to_python(py, Reply::list(args), &token(), false)?.cast_into::<PyTuple>()?;
        py.import("stochgrad._errors")?.call_method1("from_engine", args)
    };
    make().map_or_else(|failure: PyErr| failure, PyErr::from_value)
}
