//! All that touches the interpreter: the module `stochgrad._native`.

mod callback;
mod convert;
mod lines;
mod var;

use std::panic::{AssertUnwindSafe, catch_unwind};

use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyInt, PyString, PyTuple};
use smallvec::SmallVec;
use stochgrad::{Error, ErrorKind, Result, Tape};

pub use callback::{Function, check_signals, confine_watched, watched};
pub use pyo3::pybacked::PyBackedStr as Text;

use crate::object::{self, Exclusive, Request, token};
use crate::reply::Reply;
use crate::value::Value;
use convert::{from_python, to_python};
use var::Var;

/// Something of the engine's: a tape, a plan, gradients, or a token for what is only lent.
#[pyclass(frozen, module = "stochgrad._native")]
struct Object(object::Object);

#[pymethods]
impl Object {
    /// Makes a request of it, with the interpreter free meanwhile.
    #[pyo3(signature = (name, /, *args))]
    fn ask<'py>(&self, name: &str, args: &Bound<'py, PyTuple>) -> PyResult<Bound<'py, PyAny>> {
        let (py, args) = (args.py(), values(args)?);
        let request = Request { to: &self.0, name, args: &args, line: lines::caller(py, 1)? };
        to_python(py, run(py, false, || request.send())?, &self.0, false)
    }

    /// Makes a request that is brief if its arguments are small.
    #[pyo3(signature = (name, /, *args))]
    fn record<'py>(&self, name: &str, args: &Bound<'py, PyTuple>) -> PyResult<Bound<'py, PyAny>> {
        let (values, is_mask) = (values(args)?, var::gives_mask(name, args));
        record(args.py(), &self.0, name, &values, 1, is_mask)
    }
}

/// Makes a request that belongs to no object.
#[pyfunction]
#[pyo3(signature = (name, /, *args))]
fn call<'py>(name: &str, args: &Bound<'py, PyTuple>) -> PyResult<Bound<'py, PyAny>> {
    let (py, args, to) = (args.py(), values(args)?, &token());
    let request = Request { to, name, args: &args, line: lines::caller(py, 1)? };
    to_python(py, run(py, false, || crate::serve(&request))?, to, false)
}

/// Makes a request of the tape of the first `Var` among the arguments. With none, it gives arrays.
#[pyfunction]
#[pyo3(signature = (name, /, *args))]
fn op<'py>(name: &str, args: &Bound<'py, PyTuple>) -> PyResult<Bound<'py, PyAny>> {
    let (py, args, is_mask) = (args.py(), values(args)?, var::gives_mask(name, args));
    if let Some(node) = args.iter().find_map(Value::node) {
        return record(py, &node.owner, name, &args, 1, is_mask);
    }
    let scratch: object::Object = std::sync::Arc::new(Exclusive::new(Tape::new(0)));
    let result = record(py, &scratch, name, &args, 1, is_mask)?;
    py.import("stochgrad._convert")?.call_method1("peeked", (result,))
}

/// A recipe of these parts, with copies of those that could be changed later.
#[pyfunction]
#[pyo3(signature = (*parts))]
fn recipe<'py>(parts: &Bound<'py, PyTuple>) -> PyResult<Bound<'py, PyAny>> {
    let is_fixed = |x: Borrowed<'_, 'py, PyAny>| {
        x.is_exact_instance_of::<Var>()
            || x.is_exact_instance_of::<PyString>()
            || x.is_exact_instance_of::<PyFloat>()
            || x.is_exact_instance_of::<PyInt>()
    };
    match parts.iter_borrowed().all(is_fixed) {
        true => Ok(parts.clone().into_any()),
        false => parts.py().import("stochgrad._convert")?.call_method1("copied", (parts,)),
    }
}

fn values(args: &Bound<'_, PyTuple>) -> PyResult<SmallVec<[Value; 4]>> {
    let mut values = SmallVec::new();
    for arg in args.iter_borrowed() {
        values.push(from_python(&arg, 0)?);
    }
    Ok(values)
}

/// `depth` frames are known to be the package's own.
fn record<'py>(
    py: Python<'py>,
    to: &object::Object,
    name: &str,
    args: &[Value],
    depth: usize,
    is_mask: bool,
) -> PyResult<Bound<'py, PyAny>> {
    let request = Request { to, name, args, line: lines::caller(py, depth)? };
    let reply = run(py, args.iter().all(Value::is_light), || request.send())?;
    to_python(py, reply, to, is_mask)
}

/// Runs the engine. Letting go of the interpreter would cost more than work that `is_light` does.
fn run(
    py: Python<'_>,
    is_light: bool,
    work: impl FnOnce() -> Result<Reply> + Send,
) -> PyResult<Reply> {
    let guarded = || {
        catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default();
            Err(Error::new(ErrorKind::Unsupported, format!("a bug in stochgrad: {text}")))
        })
    };
    let reply = if is_light { guarded() } else { py.detach(guarded) };
    reply.map_err(|error| callback::exception(py, error))
}

/// The native half of stochgrad. Its interface is private.
#[pymodule(name = "_native", gil_used = true)]
fn native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<Object>()?;
    module.add_class::<Var>()?;
    module.add_function(wrap_pyfunction!(call, module)?)?;
    module.add_function(wrap_pyfunction!(recipe, module)?)?;
    module.add_function(wrap_pyfunction!(op, module)?)
}
