"""The kinds of arguments, and what the native module asks of Python about them."""

from __future__ import annotations

import copy
import os
import sys
from collections.abc import Mapping, Sequence
from types import CodeType
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ._errors import Error, Line, UsageError
from ._native import Var, call

Array: TypeAlias = NDArray[np.floating[Any]]
Operand: TypeAlias = "Var | ArrayLike | Sequence[Operand]"
Shape: TypeAlias = int | Sequence[int]
Path: TypeAlias = str | os.PathLike[str]
Weighting: TypeAlias = Literal["plain", "dreg", "vimco"]
E = TypeVar("E", bound=Error)

# No error is blamed on a line of this package, of those that hand a `Var` on, or of Python's own.
INSTALLED = os.path.dirname(os.path.dirname(np.__file__))
LIBRARIES = (
    os.path.dirname(__file__) + os.sep,
    *(os.path.join(INSTALLED, name, "") for name in ("numpy", "scipy", "pandas", "dask", "distributed")),
    "<frozen ",
)
STANDARD = os.path.dirname(os.__file__) + os.sep
MOST_AXES = 16


def here(error: E) -> E:
    """`error`, blamed on the user's line."""
    error.line = Line(*call("line"))
    return error


def file_of(code: CodeType) -> str | None:
    """The name of the file or cell that holds `code`, unless that is a library's."""
    is_standard = code.co_filename.startswith(STANDARD) and "-packages" not in code.co_filename
    if is_standard or code.co_filename.startswith(LIBRARIES):
        return None
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    cell = shell and shell.compile.format_code_name(code.co_filename)
    return " ".join(cell) if cell else code.co_filename.encode(errors="replace").decode()


def plain(x: Any) -> tuple[tuple[int, ...] | None, object]:
    """Either no shape and a simpler object, or the shape and the flat elements of an array."""
    if isinstance(x, Mapping):
        return None, dict(x)
    if isinstance(x, os.PathLike):
        return None, os.fspath(x)
    if isinstance(x, type):
        raise here(UsageError(f"the class `{x.__name__}`; expected an instance, as in `{x.__name__}()`"))
    if hasattr(type(x), "filled") and np.ma.is_masked(x):
        raise here(UsageError("an array with masked elements; expected `filled`, with NaN for missing data"))
    array = np.asarray(x)
    kind = array.dtype.kind
    # A few integers may be a shape, and an array of objects may hold `Var`s.
    is_whole = kind in "biu" and array.ndim <= 1 and array.size <= MOST_AXES
    if is_whole or (kind == "O" and array.ndim > 0):
        return None, array.tolist()
    if kind not in "biuf":
        found = f"an array of {array.dtype}" if isinstance(x, np.ndarray) else f"a `{type(x).__name__}`"
        raise here(UsageError(f"{found}; expected real numbers, or a `Var`"))
    width = np.float32 if array.dtype == np.float32 else np.float64
    return array.shape, np.require(array, width, ["C", "A"]).reshape(-1)


def copied(x: Any) -> Any:
    """An argument that later changes to `x` do not reach."""
    if isinstance(x, list | tuple):
        return type(x)(map(copied, x)) if type(x) in (list, tuple) else tuple(map(copied, x))
    return copy.deepcopy(x) if hasattr(x, "__array__") else x


def peeked(result: object) -> object:
    """The result of an op on plain numbers, with arrays for its `Var`s."""
    if isinstance(result, tuple):
        return tuple(map(peeked, result))
    if isinstance(result, dict):
        return {key: peeked(value) for key, value in result.items()}
    if isinstance(result, Var):
        return result.peek().astype(bool) if result._is_mask else result.peek()
    return result


def is_single(dtype: DTypeLike) -> bool:
    """Whether a tape's `dtype` is float32."""
    for width, name in ((np.float32, "f32"), (np.float64, "f64")):
        if dtype is width or dtype in (name, np.dtype(width).name, np.dtype(width)):
            return width is np.float32
    if dtype is float:
        return False
    raise here(UsageError(f"dtype {dtype!r}; expected float32 or float64"))
