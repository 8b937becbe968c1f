//! From Python's objects to values, and from replies back. Arrays are copied both ways.

use pyo3::IntoPyObjectExt;
use pyo3::buffer::{Element, PyBuffer};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyFloat, PyInt, PyList, PyString, PyTuple, PyType};
use stochgrad::{Float, Tensor};

use super::callback::{Function, exception};
use super::{Object, Var};
use crate::object;
use crate::reply::Reply;
use crate::value::{Node, Value, misuse};

/// A list may hold itself.
const MOST_DEPTH: usize = 64;

pub fn from_python(x: &Bound<'_, PyAny>, depth: usize) -> PyResult<Value> {
    let py = x.py();
    let inner = |item: &Bound<'_, PyAny>| from_python(item, depth + 1);
    Ok(if let Ok(var) = x.cast_exact::<Var>() {
        Value::Node(var.get().0.clone())
    } else if let Ok(number) = x.cast_exact::<PyFloat>() {
        Value::Number(number.value())
    } else if x.is_none() {
        Value::None
    } else if x.is_instance_of::<PyString>() {
        Value::Text(x.extract()?)
    } else if x.is_instance_of::<PyInt>() {
        let integer = x.extract::<i64>().map(i128::from).or_else(|_| x.extract());
        let value = integer.map(Value::Integer).or_else(|_| x.extract().map(Value::Number));
        value
            .map_err(|_| exception(py, misuse("an integer above 1e308; expected a smaller one")))?
    } else if depth > MOST_DEPTH {
        let message = format!("an argument nested over {MOST_DEPTH} deep; expected fewer levels");
        return Err(exception(py, misuse(message)));
    } else if let Ok(tuple) = x.cast::<PyTuple>() {
        let mut items = Vec::with_capacity(tuple.len());
        for item in tuple.iter_borrowed() {
            items.push(inner(&item)?);
        }
        Value::List(items)
    } else if let Ok(list) = x.cast::<PyList>() {
        from_python(&list.to_tuple(), depth)?
    } else if let Ok(dict) = x.cast::<PyDict>() {
        let entry = |(key, value)| match inner(&key)? {
            Value::Text(key) => Ok((key, inner(&value)?)),
            other => Err(exception(py, other.unexpected("a name as a dict's key"))),
        };
        Value::Map(dict.copy()?.iter().map(entry).collect::<PyResult<_>>()?)
    } else if let Ok(object) = x.cast_exact::<Object>() {
        Value::Object(object.get().0.clone())
    } else if x.is_instance_of::<PyType>() {
        other(x, depth)?
    } else if let Some(recipe) = x.getattr_opt(intern!(py, "_recipe"))? {
        inner(&recipe)?
    } else if x.is_callable() {
        Value::Function(Function::new(x))
    } else {
        other(x, depth)?
    })
}

/// Python makes of it either something simpler, or the shape and flat elements of an array.
fn other(x: &Bound<'_, PyAny>, depth: usize) -> PyResult<Value> {
    static PLAIN: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let plain = PLAIN.import(x.py(), "stochgrad._convert", "plain")?.call1((x,))?;
    let (shape, plain): (Option<Vec<usize>>, Bound<'_, PyAny>) = plain.extract()?;
    match shape {
        None => from_python(&plain, depth + 1),
        Some(shape) if plain.getattr(intern!(x.py(), "itemsize"))?.eq(4)? => {
            tensor(&shape, &plain).map(Value::Single)
        }
        Some(shape) => tensor(&shape, &plain).map(Value::Double),
    }
}

fn tensor<T: Float + Element>(shape: &[usize], flat: &Bound<'_, PyAny>) -> PyResult<Tensor<T>> {
    let mut tensor = Tensor::zeros(shape).map_err(|error| exception(flat.py(), error))?;
    if !tensor.is_empty() {
        PyBuffer::get(flat)?.copy_to_slice(flat.py(), tensor.as_mut_slice())?;
    }
    Ok(tensor)
}

fn array<'py, T: Float + Element>(py: Python<'py>, x: &Tensor<T>) -> PyResult<Bound<'py, PyAny>> {
    static EMPTY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let dtype = if size_of::<T>() == 4 { intern!(py, "f") } else { intern!(py, "d") };
    let array = EMPTY.import(py, "numpy", "empty")?.call1((PyTuple::new(py, x.shape())?, dtype))?;
    match x.as_slice() {
        [] => {}
        [only] => array.set_item(py.Ellipsis(), only.to_f64())?,
        elements => PyBuffer::get(&array)?.copy_from_slice(py, elements)?,
    }
    Ok(array)
}

/// Its nodes become `Var`s of `owner`.
pub fn to_python<'py>(
    py: Python<'py>,
    reply: Reply,
    owner: &object::Object,
    is_mask: bool,
) -> PyResult<Bound<'py, PyAny>> {
    let inner = |reply| to_python(py, reply, owner, false);
    match reply {
        Reply::None => Ok(py.None().into_bound(py)),
        Reply::Flag(x) => x.into_bound_py_any(py),
        Reply::Count(n) => n.into_bound_py_any(py),
        Reply::Number(x) => x.into_bound_py_any(py),
        Reply::Text(text) => text.into_bound_py_any(py),
        Reply::Node(handle, len) => {
            Var(Node { owner: owner.clone(), handle, len, is_mask }).into_bound_py_any(py)
        }
        Reply::Single(x) => array(py, &x),
        Reply::Double(x) => array(py, &x),
        Reply::List(items) => {
            let items = items.into_iter().map(inner).collect::<PyResult<Vec<_>>>()?;
            PyTuple::new(py, items).map(Bound::into_any)
        }
        Reply::Map(entries) => {
            let dict = PyDict::new(py);
            entries.into_iter().try_for_each(|(key, value)| dict.set_item(key, inner(value)?))?;
            Ok(dict.into_any())
        }
        Reply::Object(object) => Object(object).into_bound_py_any(py),
        Reply::Function(function) => Ok(function.bind(py)),
    }
}
