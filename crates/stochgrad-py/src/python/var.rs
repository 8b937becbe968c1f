//! The class `Var`, with the operators whose speed matters. Python adds its other methods.

use pyo3::prelude::*;

use super::convert::from_python;
use super::record;
use crate::value::{Node, Value};

/// A tensor on a tape. Operators, `@`, comparisons and indexing are NumPy's.
///
/// Whatever hands its numbers to Python is a *read*: `if`, `float`, `item`, `np.asarray`. The engine then
/// knows that all that follows may depend on them. Printing, `peek` and `shape` are no reads.
///
/// It serves until its tape is reset, or until the callback that was given it returns.
#[pyclass(frozen, module = "stochgrad")]
pub struct Var(pub Node);

type Any<'py> = Bound<'py, PyAny>;

/// Whether NumPy's result would be booleans.
pub fn gives_mask(name: &str, args: &[Value]) -> bool {
    match name {
        "gt" | "ge" | "lt" | "le" | "equals" => true,
        "at" | "broadcast" | "concat" | "diagonal" | "gather" | "permute" | "pick" | "roll"
        | "slice" | "squeeze" | "stack" | "stop_gradient" | "take_along_axis" | "transpose"
        | "tril" | "triu" | "unsqueeze" | "view" => args.first().is_some_and(is_mask),
        _ => false,
    }
}

fn is_mask(value: &Value) -> bool {
    match value {
        Value::List(parts) => parts.iter().all(is_mask),
        _ => value.node().is_some_and(|node| node.is_mask),
    }
}

impl Var {
    fn before<'py>(&self, name: &str, other: &Any<'py>) -> PyResult<Any<'py>> {
        let args = [Value::Node(self.0.clone()), from_python(other, 0)?];
        record(other.py(), &self.0.owner, name, &args, 0)
    }

    fn after<'py>(&self, name: &str, other: &Any<'py>) -> PyResult<Any<'py>> {
        let args = [from_python(other, 0)?, Value::Node(self.0.clone())];
        record(other.py(), &self.0.owner, name, &args, 0)
    }
}

#[pymethods]
impl Var {
    fn __add__<'py>(&self, other: &Any<'py>) -> PyResult<Any<'py>> {
        self.before("add", other)
    }

    fn __radd__<'py>(&self, other: &Any<'py>) -> PyResult<Any<'py>> {
        self.after("add", other)
    }

    fn __sub__<'py>(&self, other: &Any<'py>) -> PyResult<Any<'py>> {
        self.before("sub", other)
    }

    fn __rsub__<'py>(&self, other: &Any<'py>) -> PyResult<Any<'py>> {
        self.after("sub", other)
    }

    fn __mul__<'py>(&self, other: &Any<'py>) -> PyResult<Any<'py>> {
        self.before("mul", other)
    }

    fn __rmul__<'py>(&self, other: &Any<'py>) -> PyResult<Any<'py>> {
        self.after("mul", other)
    }

    fn __truediv__<'py>(&self, other: &Any<'py>) -> PyResult<Any<'py>> {
        self.before("div", other)
    }

    fn __rtruediv__<'py>(&self, other: &Any<'py>) -> PyResult<Any<'py>> {
        self.after("div", other)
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
