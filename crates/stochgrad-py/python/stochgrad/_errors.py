"""Errors and warnings, and the engine's words as Python would put them."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple


class Line(NamedTuple):
    """A line of a file or of a notebook's cell. It prints as `model.py:41`."""

    file: str
    number: int

    def __str__(self) -> str:
        return f"{self.file}:{self.number}"


class Error(Exception):
    """What went wrong, at which `line`. If a gradient was refused, `refusal` has the cause as a word."""

    line: Line | None = None
    refusal: str | None = None
    _origin: object = None

    def __str__(self) -> str:
        message = Exception.__str__(self)
        return f"{self.line}: {message}" if self.line else message

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.args, {**vars(self), "_origin": None}


class ShapeError(Error, ValueError):
    """Shapes that do not fit together, or an axis that does not exist."""


class DomainError(Error, ValueError):
    """A value outside its domain, such as a negative scale."""


class BiasError(Error):
    """The gradient that was asked for would be biased, and nothing labels it so."""


class UnsupportedError(Error, TypeError):
    """A request that the op, distribution, estimator or tool cannot serve."""


class LimitError(Error):
    """A size past a stated limit."""


class UsageError(Error):
    """Calls out of order, an argument of the wrong kind, an unknown name, or a `Var` that is stale."""


class UnknownName(UsageError, KeyError):
    """A name that is not among those of some parameters or gradients."""


class BadIndex(ShapeError, IndexError):
    """An index that does not fit its tensor."""


class BiasWarning(UserWarning):
    """A gradient has a `Label`. Each line warns once."""


for public in (Error, *Error.__subclasses__(), BiasWarning):
    public.__module__ = "stochgrad"

KINDS = {
    "shape": ShapeError,
    "domain": DomainError,
    "bias": BiasError,
    "unsupported": UnsupportedError,
    "limit": LimitError,
    "usage": UsageError,
}

# The engine's messages spell their fixes in Rust.
PHRASES = [
    (r"\bRust code", "Python code"),
    (r"sample_with\((.*?), (\w+)\)", r"sample(\1, \2())"),
    (r"\bTape::plan_watching\b", "Tape.plan(model, watching=True)"),
    (r"\bVonMises::wrapped\b", "VonMises(..., wrapped=True)"),
    (r"\bScore\.(baseline|moving_average)\(", r"Score(\1="),
    (r"\bEnumerate::each(\(\))?", "Enumerate(each=True)"),
    (r"\bMeasureValued::new\(\)\.reruns\(", "MeasureValued(reruns="),
    (r"\bControls::(\w+)`", r"Controls(\1=...)`"),
    (r"\bGuide::(full_rank|mean_field)(\(\))?", r'guide="\1"'),
    (r"\bGuide::own\b", "guide=function"),
    (r"\b(?:Smoothness|Weighting|Gate)::(\w+)", lambda word: f'"{word[1].lower()}"'),
    (r"\b([A-Z]\w+)::new\b", r"\1"),
    (r"\b([A-Z]\w+)::", r"\1."),
    (r"\(\)\?", "()"),
]


def in_python(text: str) -> str:
    """A text of the engine's, with its code respelled."""
    for rust, python in PHRASES:
        text = re.sub(rust, python, text)  # type: ignore[call-overload]
    return text


def from_engine(kind: str, message: str, line: tuple[str, int], refusal: str | None, origin: object) -> Error:
    """The exception for an error of the engine."""
    error = KINDS.get(kind, Error)(in_python(message))
    error.line, error.refusal, error._origin = Line(*line), refusal, origin
    return error


@dataclass(frozen=True)
class Label:
    """A choice under which an estimate may be biased. `name` is the parameter, site or op at fault.

    `kind` is "cut", "biased", "forced", "fixed", "kink", "external", "pole", "singular", "edge" or
    "backprop".
    """

    kind: str
    name: str
    line: Line
    text: str

    def __str__(self) -> str:
        return self.text


def labels_of(records: Iterable[dict[str, Any]]) -> tuple[Label, ...]:
    """The labels that the engine has described."""
    return tuple(Label(each["kind"], each["name"], Line(*each["line"]), each["text"]) for each in records)


# For each file, what `warnings` would keep in a module's `__warningregistry__`.
REGISTRIES: dict[str, dict[Any, Any]] = {}


def warn(labels: Iterable[Label]) -> None:
    """Warns of the first label on each line, unless that has been done under the present filters."""
    for line, label in {label.line: label for label in reversed(list(labels))}.items():
        registry = REGISTRIES.setdefault(line.file, {})
        warnings.warn_explicit(label.text, BiasWarning, line.file, line.number, registry=registry)
        # Even a filter of "always" must not warn at every step.
        registry[label.text, BiasWarning, line.number] = True
