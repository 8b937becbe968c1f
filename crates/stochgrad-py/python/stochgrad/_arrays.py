"""Ops that take their arguments as NumPy's do, and NumPy's indexing."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from . import _ops
from ._convert import Operand, Shape, here
from ._errors import BadIndex, LimitError, ShapeError
from ._native import Var, op

# Above it, float32 skips whole numbers.
MOST_SINGLE = 2**24


def shape_of(x: Operand) -> tuple[int, ...]:
    """The shape of a `Var`, an array or a list of either."""
    return op("shape", x)


def axes_of(axis: Shape | None, rank: int) -> list[int]:
    """The places of some axes, or of all, from the last to the first."""
    given: Any = range(rank) if axis is None else axis if isinstance(axis, Sequence) else [axis]
    places = sorted({each % rank for each in given if -rank <= each < rank}, reverse=True)
    if len(places) != len(given):
        raise here(ShapeError(f"axis {axis} of a tensor with {rank} axes; expected distinct axes of it"))
    return places


def reduced(name: str, x: Operand, axis: Shape | None, keepdims: bool) -> Var:
    """The op `name` along each of some axes."""
    shape = shape_of(x)
    axes = axes_of(axis, len(shape))
    result: Any = flatten(x) if axis is None else x if axes else _ops.view(x, shape)
    for place in [0] if axis is None else axes:
        result = op(name, result, place)
    kept = [1 if place in axes else length for place, length in enumerate(shape)]
    return _ops.view(result, kept) if keepdims else result


def along(function: Callable[[Any, int], Var], x: Operand, axis: int | None) -> Var:
    """An op along an axis, for which `None` means that of the flattened tensor."""
    return function(flatten(x), 0) if axis is None else function(x, axis)


def sum(x: Operand, axis: Shape | None = None, *, keepdims: bool = False) -> Var:
    """The sum of all elements, or along some axes."""
    return _ops.sum(x) if axis is None and not keepdims else reduced("sum_axis", x, axis, keepdims)


def mean(x: Operand, axis: Shape | None = None, *, keepdims: bool = False) -> Var:
    """The mean of all elements, or along some axes."""
    return _ops.mean(x) if axis is None and not keepdims else reduced("mean_axis", x, axis, keepdims)


def prod(x: Operand, axis: Shape | None = None, *, keepdims: bool = False) -> Var:
    """The product of all elements, or along some axes."""
    return _ops.prod(x) if axis is None and not keepdims else reduced("prod_axis", x, axis, keepdims)


def max(
    x: Operand, other: Operand | None = None, *, axis: Shape | None = None, keepdims: bool = False
) -> Var:
    """The larger of `x` and `other` at each element; without `other`, the largest along `axis`. A kink."""
    return reduced("max_axis", x, axis, keepdims) if other is None else _ops.max(x, other)


def min(
    x: Operand, other: Operand | None = None, *, axis: Shape | None = None, keepdims: bool = False
) -> Var:
    """The smaller of `x` and `other` at each element; without `other`, the least along `axis`. A kink."""
    return reduced("min_axis", x, axis, keepdims) if other is None else _ops.min(x, other)


def logsumexp(x: Operand, axis: Shape | None = None, *, keepdims: bool = False) -> Var:
    """`ln Σ eˣ` over all elements, or along some axes, without overflow."""
    return reduced("logsumexp", x, axis, keepdims)


def argmax(x: Operand, axis: int | None = None) -> Var:
    """The place of the largest element along `axis`, or in the flattened tensor. A jump."""
    return along(_ops.argmax, x, axis)


def cumsum(x: Operand, axis: int | None = None) -> Var:
    """The running sums along `axis`, or of the flattened tensor."""
    return along(_ops.cumsum, x, axis)


def flatten(x: Operand) -> Var:
    """All elements along one axis."""
    return _ops.view(x, -1)


def reshape(x: Operand, *shape: Shape) -> Var:
    """The same elements in another shape, of which one length may be -1."""
    return op("view", x, shape[0] if len(shape) == 1 else shape)


def slice(x: Operand, axis: int, start: int | None = None, stop: int | None = None) -> Var:
    """The part from `start` up to `stop` along `axis`."""
    shape = shape_of(x)
    places = range(shape[axes_of(axis, len(shape))[0]])[start:stop]
    return op("slice", x, axis, places.start, places.start + len(places))


def concat(parts: Iterable[Operand], axis: int = 0) -> Var:
    """Joins `parts` along an axis that they have."""
    return op("concat", tuple(parts), axis)


def stack(parts: Iterable[Operand], axis: int = 0) -> Var:
    """Joins `parts`, all of one shape, along a new axis, which is `axis` of the result."""
    return op("stack", tuple(parts), axis)


def where(condition: Operand, a: Operand, b: Operand) -> Var:
    """`a` where `condition` is not 0, and `b` elsewhere: `select`, under NumPy's name."""
    return _ops.select(condition, a, b)


def log(x: Operand) -> Var:
    """The natural logarithm: `ln`, under NumPy's name."""
    return _ops.ln(x)


def index(x: Var, key: object) -> Var:
    """`x[key]`. A `Var` among the indices stays on the tape, but for a mask, whose shape makes it a read."""
    shape = x.shape
    if type(key) is int and shape:
        return x.at(within(key, shape[0]))
    parts = [as_index(part) for part in (key if isinstance(key, tuple) else (key,))]
    is_fancy = any(isinstance(part, Var | np.ndarray) for part in parts)
    places = [place for place, part in enumerate(parts) if isinstance(part, Var | np.ndarray | int)]
    lookups: dict[int, Any] = {}
    axis = 0
    for part in spelled_out(parts, len(shape)):
        if part is None:
            x = x.unsqueeze(axis)
        elif isinstance(part, int) and not is_fancy:
            start = within(part, x.shape[axis])
            x, axis = slice(x, axis, start, start + 1).squeeze(axis), axis - 1
        elif isinstance(part, np.ndarray) and part.dtype == bool:
            if part.ndim == 0:
                x, part = x.unsqueeze(axis), part[None]
            if part.shape != x.shape[axis : axis + part.ndim]:
                raise here(BadIndex(f"a mask of shape {part.shape} in shape {shape}; expected its axes"))
            lookups.update(enumerate(part.nonzero(), axis))
            axis += part.ndim - 1
        elif isinstance(part, Var | np.ndarray | int):
            lookups[axis] = within(part, x.shape[axis])
        elif (kept := range(x.shape[axis])[part]).step != 1:
            x = gather(x, axis, np.array(kept))
        elif len(kept) < x.shape[axis]:
            x = slice(x, axis, kept.start, kept.start + len(kept))
        axis += 1
    return looked_up(x, lookups, places[-1] - places[0] < len(places)) if lookups else x


def as_index(part: Any) -> Any:
    """One part of a key, with a list as an array or a `Var`."""
    if isinstance(part, list | tuple) and any(isinstance(each, Var) for each in part):
        part = stack(part)
    if isinstance(part, Var):
        return np.asarray(part) if part._is_mask else part
    if part is None or part is Ellipsis or isinstance(part, type(np.s_[:])):
        return part
    array = np.asarray(part)
    if array.dtype.kind not in "biu" and array.size:
        raise here(BadIndex(f"the index {part!r}; expected integers, booleans, a slice or a `Var`"))
    if array.dtype == bool:
        return array
    return operator.index(part) if array.ndim == 0 else array.astype(np.int64)


def spelled_out(parts: list[Any], rank: int) -> list[Any]:
    """The parts of a key, with whole slices for its `...`."""
    used = 0
    for part in parts:
        is_mask = isinstance(part, np.ndarray) and part.dtype == bool
        used += part.ndim if is_mask else part is not None and part is not Ellipsis
    dots = [place for place, part in enumerate(parts) if part is Ellipsis]
    if used > rank or len(dots) > 1:
        raise here(BadIndex(f"{used} indices for {rank} axes; expected no more, and at most one `...`"))
    return parts[: dots[0]] + [np.s_[:]] * (rank - used) + parts[dots[0] + 1 :] if dots else parts


def within(place: Any, length: int) -> Any:
    """An index from `-length` on, as one from 0."""
    if isinstance(place, Var):
        return (place < 0).select(place + length, place).require("indexing", "index", ("count", length - 1))
    is_outside = (place < -length) | (place >= length)
    if is_outside is not False and np.any(is_outside):
        found = np.extract(is_outside, place)[0]
        raise here(BadIndex(f"index {found} in an axis of {length}; expected {-length} to {length - 1}"))
    return place + length * (place < 0)


def gather(x: Var, axis: int, places: Operand) -> Var:
    """`x.gather`, unless the tape's numbers cannot hold every index."""
    if x.shape[axis] > MOST_SINGLE and x.dtype == np.float32:
        raise here(LimitError(f"a look-up among {x.shape[axis]} elements in float32; expected 2**24 at most"))
    return x.gather(axis, places)


def looked_up(x: Var, lookups: dict[int, Any], is_in_place: bool) -> Var:
    """Merges the axes that have arrays of indices into one, and gathers along it."""
    axes, shape = list(lookups), x.shape
    flat = lookups[axes[0]]
    for axis in axes[1:]:
        flat = flat * shape[axis] + lookups[axis]
    if len(axes) == 1:
        return gather(x, axes[0], flat)
    others = [axis for axis in range(len(shape)) if axis not in lookups]
    first = axes[0] if is_in_place else 0
    lengths = [shape[axis] for axis in others]
    lengths.insert(first, math.prod(shape[axis] for axis in axes))
    return gather(x.permute(others[:first] + axes + others[first:]).view(lengths), first, flat)
