"""What a tape or a plan tells: gradients, parameters, explanations and draws."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, NoReturn

from numpy.typing import ArrayLike

from ._convert import Array, here
from ._display import Shown
from ._errors import Label, Line, UnknownName, UsageError, in_python, labels_of, warn
from ._native import Object


class Native:
    """Holds something of the engine's, which cannot leave its process."""

    _native: Object

    def __reduce__(self) -> NoReturn:
        fix = "expected arrays, a `Snapshot`'s file, or a function that makes its own"
        raise here(UsageError(f"a `{type(self).__name__}` is pickled or copied; {fix}"))

    def _named(self, request: str, name: str) -> Any:
        if not isinstance(name, str):
            raise here(UnknownName(f"{name!r}; expected the name of a parameter"))
        try:
            return self._native.record(request, name)
        except UsageError as error:
            if name in set(self):  # type: ignore[call-overload]
                raise
            raise here(UnknownName(*error.args)) from None


class Gradients(Native, Shown, Mapping[str, Array]):
    """One replicate's estimate of the gradient of the expected cost: an array for each parameter's name.

    Attributes:
        labels: Each choice that may bias the estimate.
    """

    def __init__(self, native: Object, labels: Sequence[dict[str, Any]]) -> None:
        self._native = native
        self.labels: tuple[Label, ...] = ()
        if labels:
            self.labels = labels_of(labels)
            warn(self.labels)

    @property
    def cost(self) -> float:
        """The sum of this replicate's costs."""
        return self._native.record("cost")

    @property
    def is_unbiased(self) -> bool:
        """Whether there is no label."""
        return not self.labels

    @property
    def notes(self) -> tuple[str, ...]:
        """Each choice that had no effect, such as a control for a site that was not drawn."""
        return tuple(map(in_python, self._native.record("notes")))

    def is_fitted(self, name: str) -> bool:
        """Whether `name` belongs to a learned baseline or control variate, and has its loss's gradient."""
        return self._native.record("is_fitted", name)

    @property
    def _text(self) -> str:  # type: ignore[override]
        return self._native.ask("text")

    def __getitem__(self, name: str) -> Array:
        return self._named("get", name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._native.record("names"))

    def __len__(self) -> int:
        return len(self._native.record("names"))


class Hessian(Native):
    """One replicate's estimate of the Hessian. `hessian["a", "b"]` has the axes of `a`, then those of `b`.

    Attributes:
        gradients: The gradient from the same estimators, with the labels that hold for both.
    """

    def __init__(self, native: Object, gradients: tuple[Object, Any]) -> None:
        self._native = native
        self.gradients = Gradients(*gradients)

    def get(self, row: str, column: str) -> Array:
        """The second derivatives in two parameters."""
        return self._native.record("get", row, column)

    def __getitem__(self, names: tuple[str, str]) -> Array:
        return self._native.record("get", *(names if isinstance(names, tuple) else [names]))


class Params(Native, MutableMapping[str, Array]):
    """The parameters that a tape or a plan holds. Each look-up is a copy, so assign to change one."""

    def __init__(self, native: Object, declared: Callable[[], dict[str, Array]] = dict) -> None:
        self._native, self._declared = native, declared

    def _unheld(self) -> dict[str, Array]:
        """Those that are declared, and have no override."""
        held = set(self._native.record("params"))
        return {name: value for name, value in self._declared().items() if name not in held}

    def __getitem__(self, name: str) -> Array:
        try:
            return self._named("params", name)
        except UsageError:
            if name not in self._unheld():
                raise
            return self._unheld()[name]

    def __setitem__(self, name: str, value: ArrayLike) -> None:
        self._native.record("change_params", "insert", name, value)

    def __delitem__(self, name: str) -> None:
        self._native.record("change_params", "remove", name)

    def clear(self) -> None:
        """Drops every override."""
        for name in self._native.record("params"):
            del self[name]

    def __iter__(self) -> Iterator[str]:
        return iter(sorted([*self._native.record("params"), *self._unheld()]))

    def __len__(self) -> int:
        return len([*iter(self)])

    def __copy__(self, memo: object = None) -> dict[str, Array]:
        return dict(self)

    __deepcopy__ = __copy__

    def __repr__(self) -> str:
        return repr(dict(self))


@dataclass(frozen=True)
class SiteExplanation:
    """One row of an `Explanation`. For `Auto`, the `estimator` is what it chose.

    `boundaries` has the lines of the jumps whose boundary terms pivot on the draw.
    """

    name: str
    occurrence: int
    line: Line
    distribution: str
    shape: tuple[int, ...]
    estimator: str
    reason: str
    is_open: bool
    is_biased: bool
    is_settled: bool
    boundaries: tuple[Line, ...]


class Explanation(Shown):
    """Each site's estimator, the reason for it, and the terms that are credited to it.

    Attributes:
        sites: The sites, in the order of drawing.
        labels: Each choice that may bias the estimate.
    """

    def __init__(self, record: dict[str, Any]) -> None:
        def row(site: dict[str, Any]) -> SiteExplanation:
            lines = {"line": Line(*site["line"]), "boundaries": tuple(Line(*at) for at in site["boundaries"])}
            return SiteExplanation(**{**site, **lines})

        self.sites = tuple(map(row, record["sites"]))
        self.labels = labels_of(record["labels"])
        self._text = record["text"]

    @property
    def is_unbiased(self) -> bool:
        """Whether there is no label."""
        return not self.labels

    def site(self, name: str) -> SiteExplanation | None:
        """The first site of this name."""
        return next((site for site in self.sites if site.name == name), None)

    def to_pandas(self) -> Any:
        """The sites as a `pandas.DataFrame`."""
        import pandas

        return pandas.DataFrame(map(vars, self.sites), columns=[f.name for f in fields(SiteExplanation)])


@dataclass(frozen=True, eq=False)
class DrawRecord:
    """One draw of a replicate. It `is_auxiliary` if an estimator drew it for itself."""

    name: str
    occurrence: int
    line: Line
    distribution: str
    value: Array
    log_prob: Array
    is_auxiliary: bool
    support: str


@dataclass(frozen=True, eq=False)
class Replicates:
    """The `costs` of many replicates and, by name, their `gradients`, each along a first axis."""

    costs: Array
    gradients: dict[str, Array]
    labels: tuple[Label, ...]
