"""The methods of a `Var`. The class itself is native, and takes these on when the package is imported."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _arrays, _numpy, _ops
from ._convert import Array, Operand, Shape, here
from ._errors import Error, UnsupportedError, UsageError
from ._native import Var, op

if TYPE_CHECKING:
    from ._rules import Domain, Op


def operator(name: str, is_reflected: bool = False) -> Callable[[Any, Operand], Var]:
    """The operator that does what the ufunc of this name does."""

    def method(x: Var, other: Operand, /) -> Var:
        if other is None or isinstance(other, str):
            return NotImplemented
        return _numpy.ufunc(name, "__call__", (other, x) if is_reflected else (x, other), {})

    return method


def unambiguous(name: str, x: Var, other: Operand | None) -> Operand | None:
    """`other`, unless NumPy's method of this name would take it for an axis."""
    if type(other) is int and -x.ndim <= other < x.ndim:
        fix = f"expected `axis={other}` to reduce, or `{other}.0` to compare each element"
        raise here(UsageError(f"`{name}({other})` of a tensor; {fix}"))
    return other


class Methods(_ops.Ops):
    """All that a `Var` has beside its native arithmetic."""

    sum = _arrays.sum
    mean = _arrays.mean
    prod = _arrays.prod
    logsumexp = _arrays.logsumexp
    argmax = _arrays.argmax
    cumsum = _arrays.cumsum
    flatten = _arrays.flatten
    log = _arrays.log
    reshape = _arrays.reshape
    slice = _arrays.slice

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis. Asking for it is no read."""
        return op("shape", self)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The width of its tape."""
        return np.dtype(np.float32 if op("is_single", self) else np.float64)

    @property
    def T(self: Any) -> Var:
        """The tensor with its axes reversed. `transpose` swaps only the last two."""
        return _numpy.transpose(self)

    def max(
        self: Any, other: Operand | None = None, *, axis: Shape | None = None, keepdims: bool = False
    ) -> Var:
        """The larger of this and `other` at each element; without `other`, the largest along `axis`."""
        return _arrays.max(self, unambiguous("max", self, other), axis=axis, keepdims=keepdims)

    def min(
        self: Any, other: Operand | None = None, *, axis: Shape | None = None, keepdims: bool = False
    ) -> Var:
        """The smaller of this and `other` at each element; without `other`, the least along `axis`."""
        return _arrays.min(self, unambiguous("min", self, other), axis=axis, keepdims=keepdims)

    def item(self) -> float:
        """Hands the single number inside to Python. This is a *read*."""
        return op("item", self)

    def value(self: Any) -> Array:
        """Hands a copy of the numbers to Python, as booleans if it is a mask. This is a *read*."""
        return op("value", self).astype(bool) if self._is_mask else op("value", self)

    def peek(self) -> Array:
        """A copy of the numbers, on the promise that it is only printed or logged. This is no read."""
        return op("peek", self)

    def constant(self, value: ArrayLike) -> Var:
        """A constant on the same tape, for code that has a `Var` but not its tape."""
        return op("constant", self, value)

    def param(self, name: str, value: ArrayLike) -> Var:
        """A parameter on the same tape, as a layer declares one."""
        return op("param", self, name, value)

    def concat(self: Any, axis: int, others: Iterable[Operand]) -> Var:
        """Joins this and then `others` along an axis that they have."""
        return _arrays.concat([self, *others], axis)

    def stack(self: Any, axis: int, others: Iterable[Operand]) -> Var:
        """Joins this and then `others` along a new axis."""
        return _arrays.stack([self, *others], axis)

    def apply(self, rule: Op, *others: Operand) -> Var:
        """Records an op of your own, with this as its first input and `others` as the rest."""
        return rule(self, *others)  # type: ignore[arg-type]

    def require(self, owner: str, name: str, domain: Domain) -> Var:
        """The same `Var`, after a check on every run that it lies in `domain`. An error has both names."""
        return op("require", self, owner, name, domain)

    __getitem__ = _arrays.index
    __neg__ = _ops.neg
    __abs__ = _ops.abs
    __matmul__ = _ops.matmul
    __rmatmul__ = operator("matmul", True)
    __rpow__ = operator("power", True)
    __floordiv__ = operator("floor_divide")
    __rfloordiv__ = operator("floor_divide", True)
    __mod__ = operator("remainder")
    __rmod__ = operator("remainder", True)
    __and__ = __rand__ = operator("bitwise_and")
    __or__ = __ror__ = operator("bitwise_or")
    __xor__ = __rxor__ = operator("bitwise_xor")
    __lt__ = _ops.lt
    __le__ = _ops.le
    __gt__ = _ops.gt
    __ge__ = _ops.ge
    __eq__ = operator("equal")  # type: ignore[assignment]
    __ne__ = operator("not_equal")  # type: ignore[assignment]
    # A set or a dict would look a draw up by its identity, and silently miss.
    __hash__ = None  # type: ignore[assignment]
    __pandas_priority__ = 5000

    def __pow__(self, p: Operand) -> Var:
        return op("square", self) if type(p) is int and p == 2 else op("pow", self, p)

    def __pos__(self: Any) -> Var:
        return self

    def __invert__(self) -> Var:
        return _numpy.ufunc("invert", "__call__", (self,), {})

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        return _numpy.ufunc(ufunc.__name__, method, inputs, keywords)

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        return _numpy.function(function, args, keywords)

    def __len__(self) -> int:
        if not self.shape:
            fix = "expected at least one; to hand a `Var` to another library, read it by `x.value()`"
            raise here(UnsupportedError(f"`len` or a loop over a `Var` with no axes; {fix}"))
        return self.shape[0]

    def __iter__(self) -> Iterator[Var]:
        return (op("at", self, place) for place in range(len(self)))

    def __setitem__(self, key: object, value: object) -> NoReturn:
        raise here(UnsupportedError("a `Var` is assigned into; expected a new one, by `where` or `stack`"))

    # Reads.

    def __bool__(self) -> bool:
        return bool(op("item", self))

    def __float__(self) -> float:
        return op("item", self)

    def __int__(self) -> int:
        return int(op("item", self))

    def __round__(self, digits: int | None = None) -> float:
        return round(op("item", self), digits)

    def __index__(self) -> int:
        if self.shape or not self.item().is_integer():
            found = f"has shape {self.shape}" if self.shape else f"is {self.item()}"
            raise here(
                UnsupportedError(f"a `Var` that {found} serves as an integer; expected a whole number")
            )
        return int(self)

    def __array__(self: Any, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.value(), dtype)

    # No reads.

    def __format__(self, spec: str) -> str:
        if not spec:
            return str(self)
        return np.array2string(self.peek(), formatter={"float_kind": lambda x: format(x, spec)})

    def __str__(self) -> str:
        return str(self.peek())

    def __repr__(self) -> str:
        try:
            return f"Var({np.array2string(self.peek(), separator=', ', prefix='Var(')})"
        except Error as error:
            return f"<Var: {error.args[0]}>"

    def __copy__(self: Any) -> Var:
        return self

    def __deepcopy__(self: Any, memo: object) -> Var:
        return self

    def __reduce__(self) -> NoReturn:
        raise here(UsageError("a `Var` is pickled, but lives only on its tape; expected `x.value()`"))


for name, member in {**vars(_ops.Ops), **vars(Methods)}.items():
    if name not in ("__module__", "__doc__", "__dict__", "__weakref__"):
        setattr(Var, name, member)
