//! The class `Var`, with the operators whose speed matters. Python adds its other methods.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyFloat, PyInt, PyList, PyTuple, PyType};

use super::callback::exception;
use super::convert::from_python;
use super::record;
use crate::value::{Node, misuse};

/// A tensor on a tape. Operators, `@`, comparisons and indexing are NumPy's.
///
/// Whatever hands its numbers to Python is a *read*: `if`, `float`, `item`, `np.asarray`. The engine then
/// knows that all that follows may depend on them. Printing, `peek` and `shape` are no reads.
///
/// It serves until its tape is reset, or until the callback that was given it returns.
#[pyclass(frozen, module = "stochgrad")]
pub struct Var(pub Node);

type Any<'py> = Bound<'py, PyAny>;

/// Whether NumPy's result would be booleans. A sum of comparisons is a count here, as it is of Python's.
pub fn gives_mask(name: &str, args: &Bound<'_, PyTuple>) -> bool {
    let args = || args.iter_borrowed();
    match name {
        "gt" | "ge" | "lt" | "le" | "equals" => true,
        "mul" | "max" | "min" => args().any(|x| is_mask(&x)) && args().all(|x| is_boolean(&x)),
        "select" => args().skip(1).all(|x| is_boolean(&x)),
        "constant" | "input" | "leaf" | "joint.record" | "joint.take" | "site.input" => {
            args().next_back().is_some_and(|x| is_boolean(&x))
        }
        "abs" | "at" | "broadcast" | "concat" | "diag_embed" | "diagonal" | "gather"
        | "keep_whole" | "max_axis" | "min_axis" | "permute" | "pick" | "roll" | "slice"
        | "sort" | "squeeze" | "stack" | "stop_gradient" | "take_along_axis" | "transpose"
        | "tril" | "triu" | "unsqueeze" | "view" => args().next().is_some_and(|x| is_boolean(&x)),
        _ => false,
    }
}

fn is_mask(x: &Any<'_>) -> bool {
    x.cast_exact::<Var>().is_ok_and(|var| var.get().0.is_mask)
}

fn is_number(x: &Any<'_>) -> bool {
    x.is_exact_instance_of::<PyFloat>() || x.is_instance_of::<PyInt>()
}

/// `x` has been converted to a `Value` already, so it is no list that holds itself.
fn is_boolean(x: &Any<'_>) -> bool {
    if x.is_exact_instance_of::<Var>() {
        is_mask(x)
    } else if is_number(x) {
        x.is_instance_of::<PyBool>()
    } else if let Ok(parts) = x.cast::<PyTuple>() {
        !parts.is_empty() && parts.iter().all(|part| is_boolean(&part))
    } else if let Ok(parts) = x.cast::<PyList>() {
        !parts.is_empty() && parts.iter().all(|part| is_boolean(&part))
    } else {
        let py = x.py();
        let kind = || x.getattr(intern!(py, "dtype"))?.getattr(intern!(py, "kind"));
        kind().and_then(|kind| kind.eq(intern!(py, "b"))).unwrap_or(false)
    }
}

/// `x` is one of the two operands.
fn binary<'py>(x: &Bound<'py, Var>, name: &str, operands: [&Any<'py>; 2]) -> PyResult<Any<'py>> {
    let args = [from_python(operands[0], 0)?, from_python(operands[1], 0)?];
    let is_mask = x.get().0.is_mask && gives_mask(name, &PyTuple::new(x.py(), operands)?);
    record(x.py(), &x.get().0.owner, name, &args, 0, is_mask)
}

/// Refuses a `*` that reads as something else: a product of matrices, or the repetition of a list of up
/// to `longest` items.
fn expect_elementwise(x: &Bound<'_, Var>, other: &Any<'_>, longest: usize) -> PyResult<()> {
    static MATRIX: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    if other.is_exact_instance_of::<Var>() || is_number(other) {
        return Ok(());
    }
    let is_list = other.is_instance_of::<PyList>() || other.is_instance_of::<PyTuple>();
    let problem = if is_list && x.get().0.len == 1 && other.len()? <= longest {
        "a list times a `Var`; expected `xs * int(n)` to repeat it, or `np.array(xs) * x`"
    } else if other.get_type().is_subclass(MATRIX.import(x.py(), "numpy", "matrix")?)? {
        "an `np.matrix` times a `Var`; expected `m @ x`, or `np.asarray(m) * x` for each element"
    } else {
        return Ok(());
    };
    Err(exception(x.py(), misuse(problem)))
}

#[pymethods]
impl Var {
    fn __add__<'py>(x: &Bound<'py, Self>, other: &Any<'py>) -> PyResult<Any<'py>> {
        binary(x, "add", [x.as_any(), other])
    }

    fn __radd__<'py>(x: &Bound<'py, Self>, other: &Any<'py>) -> PyResult<Any<'py>> {
        binary(x, "add", [other, x.as_any()])
    }

    fn __sub__<'py>(x: &Bound<'py, Self>, other: &Any<'py>) -> PyResult<Any<'py>> {
        binary(x, "sub", [x.as_any(), other])
    }

    fn __rsub__<'py>(x: &Bound<'py, Self>, other: &Any<'py>) -> PyResult<Any<'py>> {
        binary(x, "sub", [other, x.as_any()])
    }

    fn __mul__<'py>(x: &Bound<'py, Self>, other: &Any<'py>) -> PyResult<Any<'py>> {
        expect_elementwise(x, other, 1)?;
        binary(x, "mul", [x.as_any(), other])
    }

    fn __rmul__<'py>(x: &Bound<'py, Self>, other: &Any<'py>) -> PyResult<Any<'py>> {
        expect_elementwise(x, other, usize::MAX)?;
        binary(x, "mul", [other, x.as_any()])
    }

    fn __truediv__<'py>(x: &Bound<'py, Self>, other: &Any<'py>) -> PyResult<Any<'py>> {
        binary(x, "div", [x.as_any(), other])
    }

    fn __rtruediv__<'py>(x: &Bound<'py, Self>, other: &Any<'py>) -> PyResult<Any<'py>> {
        binary(x, "div", [other, x.as_any()])
    }

    #[getter]
    fn _is_mask(&self) -> bool {
        self.0.is_mask
    }

    /// The same node, taken as booleans.
    fn _as_mask(&self) -> Self {
        Self(Node { is_mask: true, ..self.0.clone() })
    }
}
