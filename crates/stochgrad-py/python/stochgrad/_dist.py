"""Distributions, their supports, and the constraints of parameters."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from ._convert import Operand, Shape, here
from ._errors import UsageError
from ._native import Var, op, recipe


def is_second(family: str, **choices: object) -> bool:
    """Whether the second of two keywords was given, and not the first."""
    first, second = choices.values()
    if (first is None) == (second is None):
        found, names = "neither" if first is None else "both", " and ".join(f"`{name}`" for name in choices)
        raise here(UsageError(f"{family}: {found} of {names}; expected one"))
    return first is None


class Dist:
    """A family with its parameters, which may be numbers, arrays or `Var`s. Arrays are copied.

    The parameters are checked when it is used. Its methods give arrays if no `Var` takes part.
    """

    _recipe: tuple[Any, ...]

    @staticmethod
    def _of(*parts: object) -> Dist:
        dist = Dist()
        dist._recipe = recipe(*parts)
        return dist

    @property
    def name(self) -> str:
        """Its name in errors and reports, such as `Normal` or `exp(Normal)`."""
        return op("dist.name", None, self)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of a draw: the batch axes, and then the event axes."""
        return op("dist.shape", None, self)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """The leading axes of a draw, along which its elements are independent: the shape of `log_prob`."""
        return op("dist.batch_shape", None, self)

    @property
    def event_rank(self) -> int:
        """How many trailing axes make up one draw."""
        return op("dist.event_rank", None, self)

    @property
    def parameters(self) -> tuple[tuple[str, Var | float], ...]:
        """Each parameter, with its name."""
        return op("dist.parameters", None, self)

    @property
    def support(self) -> Support:
        """Where its draws lie."""
        return Support(**op("dist.support", None, self))

    def log_prob(self, x: Operand) -> Var:
        """The log of the density or mass at `x`, with the event axes summed."""
        return op("log_prob", x, self)

    def cdf(self, x: Operand) -> Var:
        """`P(X ≤ x)`."""
        return op("cdf", x, self)

    def log_cdf(self, x: Operand) -> Var:
        """`ln P(X ≤ x)`."""
        return op("log_cdf", x, self)

    def log_survival(self, x: Operand) -> Var:
        """`ln P(X > x)`."""
        return op("log_survival", x, self)

    def quantile(self, u: Operand) -> Var:
        """The least `x` whose `cdf` reaches `u`."""
        return op("quantile", u, self)

    def posterior(self, x: Operand) -> Var:
        """For a family that sums a class out, the probability of each class given `x`, along a last axis."""
        return op("posterior", x, self)

    def iid(self, shape: Shape) -> Dist:
        """Independent copies, along new leading axes of this shape."""
        return Dist._of("iid", self._recipe, shape)

    def joint(self) -> Dist:
        """The same draws, with the last batch axis taken as an event axis."""
        return Dist._of("joint", self._recipe)

    def affine(self, shift: Operand, scale: Operand) -> Dist:
        """The distribution of `shift + scale * x`."""
        return Dist._of("affine", self._recipe, shift, scale)

    def exp(self) -> Dist:
        """The distribution of `exp(x)`."""
        return Dist._of("exp", self._recipe)

    def sigmoid(self) -> Dist:
        """The distribution of `sigmoid(x)`."""
        return Dist._of("sigmoid", self._recipe)

    def tanh(self) -> Dist:
        """The distribution of `tanh(x)`."""
        return Dist._of("tanh", self._recipe)

    def __repr__(self) -> str:
        return spelled(self._recipe)


def spelled(parts: tuple[Any, ...]) -> str:
    """A distribution much as it was written."""
    name, *args = parts
    if name == "family":
        return f"Dist{args[1]!r}"
    if "." in name:
        return f"{name.removesuffix('.new')}({', '.join(map(repr, args))})"
    return f"{spelled(args[0])}.{name}({', '.join(map(repr, args[1:]))})"


class Trellis:
    """The sums of a hidden Markov model, for likelihoods of your own."""

    @staticmethod
    def log_evidence(initial: Operand, transitions: Operand, log_likelihoods: Operand) -> Var:
        """The log-likelihood, summed over all paths. All are logs, the last of `[.., steps, states]`."""
        return op("log_evidence", initial, transitions, log_likelihoods)

    @staticmethod
    def marginals(initial: Operand, transitions: Operand, log_likelihoods: Operand) -> Var:
        """The probability of each state at each step, given all steps. Arguments as in `log_evidence`."""
        return op("marginals", initial, transitions, log_likelihoods)


@dataclass(frozen=True, eq=False)
class Support:
    """Where draws lie: a `kind` of set, its bounds, and the `count` of an element's values, if finite."""

    kind: str
    low: Var | float = 0.0
    high: Var | float = 1.0
    count: int | None = None

    @property
    def _recipe(self) -> tuple[object, ...]:
        return self.kind, self.low, self.high

    @staticmethod
    def real() -> Support:
        """All real numbers."""
        return Support("interval", -math.inf, math.inf)

    @staticmethod
    def positive() -> Support:
        """The numbers from 0 up."""
        return Support("interval", 0.0, math.inf)

    @staticmethod
    def interval(low: Var | float, high: Var | float) -> Support:
        """The numbers from `low` to `high`. A bound that moves with a parameter must be that `Var`."""
        return Support("interval", low, high)

    @staticmethod
    def circle(low: Var | float, high: Var | float) -> Support:
        """One turn of a circle, drawn as an angle from `low` to `high`."""
        return Support("circle", low, high)

    @staticmethod
    def simplex() -> Support:
        """Vectors of probabilities."""
        return Support("simplex")

    @staticmethod
    def binary() -> Support:
        """0 and 1."""
        return Support("binary")

    @staticmethod
    def one_hot() -> Support:
        """Vectors with a single 1."""
        return Support("one_hot")

    @staticmethod
    def counts(most: Var | float = math.inf) -> Support:
        """The whole numbers from 0 to `most`."""
        return Support("counts", 0.0, most)

    @staticmethod
    def tuples(most: Var | float) -> Support:
        """Arrays of whole numbers from 0 to `most`."""
        return Support("tuples", 0.0, most)


class Constraint:
    """A set that a parameter or a latent stays in, with a smooth map onto it from *free* real numbers."""

    def __init__(self, *parts: object) -> None:
        self._recipe = recipe(*parts)

    @staticmethod
    def real() -> Constraint:
        """Any real numbers."""
        return Constraint.interval(-math.inf, math.inf)

    @staticmethod
    def positive() -> Constraint:
        """Numbers above 0."""
        return Constraint.above(0.0)

    @staticmethod
    def above(low: Operand) -> Constraint:
        """Numbers above `low`."""
        return Constraint.interval(low, math.inf)

    @staticmethod
    def below(high: Operand) -> Constraint:
        """Numbers below `high`."""
        return Constraint.interval(-math.inf, high)

    @staticmethod
    def interval(low: Operand, high: Operand) -> Constraint:
        """Numbers between two bounds."""
        return Constraint("between", low, high)

    @staticmethod
    def simplex() -> Constraint:
        """Vectors of probabilities."""
        return Constraint("simplex")

    @staticmethod
    def ordered() -> Constraint:
        """Vectors that rise."""
        return Constraint("ordered")

    @staticmethod
    def positive_ordered() -> Constraint:
        """Vectors that rise from above 0."""
        return Constraint("positive_ordered")

    def constrain(self, free: Operand) -> Var:
        """The value that `free` maps to."""
        return op("constrain", free, self)

    def free(self, value: Operand) -> Var:
        """The free value that maps to `value`."""
        return op("free", value, self)

    def log_jacobian(self, free: Operand) -> Var:
        """`ln |det ∂value/∂free|`, as one number."""
        return op("log_jacobian", free, self)
