"""What NumPy's functions do to a `Var`: the tape's op, or an error that names the function."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _arrays, _ops
from ._arrays import along, axes_of, reduced, shape_of
from ._convert import here
from ._errors import UnsupportedError
from ._native import Var


def truth(x: Any) -> Any:
    """1 where `x` is not 0."""
    if isinstance(x, Var):
        return x if x._is_mask else 1 - x.equals(0)
    return np.asarray(x, bool).astype(float)


def variance(a: Var, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Var:
    """The variance of the elements."""
    total = ((a - a.mean(axis, keepdims=True)) ** 2).sum(axis, keepdims=keepdims)
    return total / (a.size / total.size - ddof)


def take(a: Var, indices: Any, axis: int | None = None) -> Var:
    """Indexing along one axis, in which booleans are 0 and 1, and no mask."""
    indices = (indices if isinstance(indices, Var) else _arrays.as_index(indices)) + 0
    return along(lambda x, at: x[(*[slice(None)] * axes_of(at, x.ndim)[0], indices)], a, axis)


def pair(a: Any, b: Any) -> Var:
    """Both, broadcast together, along a last axis."""
    shape = np.broadcast_shapes(shape_of(a), shape_of(b))
    return _arrays.stack([_ops.broadcast(a, shape), _ops.broadcast(b, shape)], -1)


def transpose(a: Var, axes: Any = None) -> Var:
    """Permutes the axes, and by default reverses them."""
    order = range(a.ndim)[::-1] if axes is None else [axis + a.ndim * (axis < 0) for axis in axes]
    return a.permute(list(order))


def squeeze(a: Var, axis: int | None = None) -> Var:
    """Drops one axis of length 1, or all."""
    return a.view([length for length in a.shape if length != 1]) if axis is None else a.squeeze(axis)


def clip(a: Any, a_min: Any = None, a_max: Any = None) -> Var:
    """Clamps, where `None` is no bound."""
    return _ops.clamp(a, -math.inf if a_min is None else a_min, math.inf if a_max is None else a_max)


def dot(a: Any, b: Any) -> Var:
    """The product of numbers, vectors or matrices."""
    ranks = len(shape_of(a)), len(shape_of(b))
    if ranks[1] > 2:
        raise refusal("dot", " on more than two axes")
    return _ops.matmul(a, b) if all(ranks) else _ops.mul(a, b)


SAME_NAME = "exp expm1 log1p sin cos tanh sqrt square floor sign matmul"
# By name, so that SciPy's serve too.
UFUNCS: dict[str, Callable[..., Var]] = {name: getattr(_ops, name) for name in SAME_NAME.split()} | {
    "add": _ops.add,
    "subtract": _ops.sub,
    "multiply": _ops.mul,
    "divide": _ops.div,
    "negative": _ops.neg,
    "positive": lambda x: x,
    "power": _ops.pow,
    "absolute": _ops.abs,
    "fabs": _ops.abs,
    "log": _ops.ln,
    "arctanh": _ops.atanh,
    "maximum": _ops.max,
    "minimum": _ops.min,
    "greater": _ops.gt,
    "greater_equal": _ops.ge,
    "less": _ops.lt,
    "less_equal": _ops.le,
    "equal": _ops.equals,
    "not_equal": lambda a, b: (1 - _ops.equals(a, b))._as_mask(),
    "isnan": lambda x: x != x,
    "isfinite": lambda x: abs(x) < math.inf,
    "logaddexp": lambda a, b: pair(a, b).logsumexp(-1),
    "reciprocal": lambda x: 1 / x,
    "ceil": lambda x: -(-x).floor(),
    "floor_divide": lambda a, b: _ops.div(a, b).floor(),
    "remainder": lambda a, b: a - b * _ops.div(a, b).floor(),
    "logical_not": lambda x: (1 - truth(x))._as_mask(),
    "logical_and": lambda a, b: _ops.mul(truth(a), truth(b))._as_mask(),
    "logical_or": lambda a, b: (1 - _ops.mul(1 - truth(a), 1 - truth(b)))._as_mask(),
    "logical_xor": lambda a, b: (1 - _ops.equals(truth(a), truth(b)))._as_mask(),
    "expit": _ops.sigmoid,
    "log_expit": _ops.log_sigmoid,
    "logit": _ops.logit,
    "erf": _ops.erf,
    "erfc": _ops.erfc,
    "gammaln": _ops.lgamma,
    "psi": _ops.digamma,
}
BITWISE = {"invert": "logical_not", **{f"bitwise_{word}": f"logical_{word}" for word in ("and", "or", "xor")}}

FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    np.shape: shape_of,
    np.ndim: lambda a: a.ndim,
    np.size: lambda a: a.size,
    np.zeros_like: lambda a: np.zeros(a.shape, a.dtype),
    np.ones_like: lambda a: np.ones(a.shape, a.dtype),
    np.sum: _arrays.sum,
    np.mean: _arrays.mean,
    np.prod: _arrays.prod,
    np.max: lambda a, axis=None, *, keepdims=False: reduced("max_axis", a, axis, keepdims),
    np.min: lambda a, axis=None, *, keepdims=False: reduced("min_axis", a, axis, keepdims),
    np.cumsum: _arrays.cumsum,
    np.argmax: _arrays.argmax,
    np.argmin: lambda a, axis=None: along(_ops.argmax, -a, axis),
    np.sort: lambda a, axis=-1: along(_ops.sort, a, axis),
    np.argsort: lambda a, axis=-1: along(_ops.argsort, a, axis),
    np.var: variance,
    np.std: lambda a, axis=None, *, ddof=0, keepdims=False: variance(
        a, axis, ddof=ddof, keepdims=keepdims
    ).sqrt(),
    np.take: take,
    np.where: _arrays.where,
    np.clip: clip,
    np.stack: _arrays.stack,
    np.concatenate: _arrays.concat,
    np.reshape: lambda a, shape: a.view(shape),
    np.ravel: _arrays.flatten,
    np.transpose: transpose,
    np.squeeze: squeeze,
    np.expand_dims: _ops.unsqueeze,
    np.broadcast_to: _ops.broadcast,
    np.take_along_axis: lambda arr, indices, axis=-1: _ops.take_along_axis(
        arr, axis, _arrays.within(indices, shape_of(arr)[axis])
    ),
    np.roll: lambda a, shift, axis=None: along(lambda x, at: x.roll(at, shift), a, axis).view(a.shape),
    np.tril: lambda m, k=0: m.tril(k),
    np.triu: lambda m, k=0: m.triu(k),
    np.diag: lambda v: v.diag_embed() if v.ndim == 1 else v.diagonal(),
    np.dot: dot,
    np.outer: lambda a, b: _ops.view(a, [-1, 1]) * _ops.view(b, [1, -1]),
    np.linalg.norm: _ops.norm,
    np.linalg.cholesky: _ops.cholesky,
    np.linalg.solve: _ops.solve,
}
FUNCTIONS |= {np.amax: FUNCTIONS[np.max], np.amin: FUNCTIONS[np.min]}


def refusal(name: str, how: str = "") -> UnsupportedError:
    """The error for a function that the tape has no op for."""
    fix = "expected ops of the tape; or `x.value()` to read the numbers, or `x.peek()` only to log them"
    return here(UnsupportedError(f"`np.{name}`{how} cannot take a `Var`; {fix}"))


def ufunc(name: str, method: str, inputs: tuple[Any, ...], keywords: dict[str, Any]) -> Var:
    """A ufunc, one of whose inputs is a `Var`."""
    if name in BITWISE:
        if not all(x._is_mask if isinstance(x, Var) else np.asarray(x).dtype == bool for x in inputs):
            raise here(UnsupportedError(f"`np.{name}` of numbers; expected comparisons, such as `b == 1`"))
        name = BITWISE[name]
    if method != "__call__":
        raise refusal(f"{name}.{method}")
    if "out" in keywords:
        raise here(
            UnsupportedError(f"`np.{name}` writes a `Var` into an array; expected `a = a + x`, not `+=`")
        )
    if name not in UFUNCS or keywords:
        raise refusal(name, " with keywords" if keywords else "")
    return UFUNCS[name](*inputs)


def function(called: Callable[..., Any], args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """Any other function of NumPy's, one of whose arguments is a `Var`."""
    name = f"{called.__module__}.{called.__name__}".removeprefix("numpy.")
    if called not in FUNCTIONS:
        raise refusal(name)
    try:
        inspect.signature(FUNCTIONS[called]).bind(*args, **keywords)
    except TypeError:
        raise refusal(name, " with these arguments") from None
    return FUNCTIONS[called](*args, **keywords)
