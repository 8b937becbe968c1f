"""Variational inference on a joint model."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np

from ._check import Progress, follower
from ._convert import Array, Operand, Shape
from ._display import Report, Shown, Table
from ._dist import Constraint, Dist
from ._errors import in_python
from ._estimators import AnyEstimator
from ._native import Object, Var, call
from ._results import Native
from ._tape import Model, Tape

Guide: TypeAlias = 'Literal["mean_field", "full_rank"] | Callable[[Proposal], object] | None'


class Likelihood:
    """The statements that add to a joint's log-density. Those of a subsample are scaled to all rows."""

    _native: Object
    _place: int | None = None

    def observe(self, dist: Dist, data: Operand) -> None:
        """Adds the log-likelihood of `data`. A NaN among them is an error that names its index."""
        self._native.record("joint.observe", self._place, dist, data)

    def observe_where(self, dist: Dist, data: Operand, mask: Operand) -> None:
        """`observe`, for only those draws where `mask` is true. The others may hold anything."""
        self._native.record("joint.observe_where", self._place, dist, data, mask)

    def factor(self, log_density: Operand) -> None:
        """Adds the sum of the elements of `log_density`."""
        self._native.record("joint.factor", self._place, log_density)


class Rows(Likelihood):
    """Some rows, which stand for all. `observe` takes all the data, and a `dist` of these rows."""

    def __init__(self, native: Object, place: int, length: int) -> None:
        self._native, self._place, self._length = native, place, length

    def take(self, x: Operand) -> Var:
        """This run's rows of `x`, whose first axis has all rows."""
        return self._native.record("joint.take", self._place, x)

    def __len__(self) -> int:
        return self._length


class Joint(Tape, Likelihood):
    """One run of a joint model. It is also its tape, so `param` is a value that the fit optimises."""

    def latent(self, name: str, prior: Dist) -> Var:
        """An unknown with this prior. The values of a name that is repeated are stacked."""
        return self._native.record("joint.latent", None, name, prior)

    def flat(self, name: str, constraint: Constraint, shape: Shape = ()) -> Var:
        """An unknown of this shape, whose prior is flat inside `constraint`."""
        return self._native.record("joint.flat", None, name, constraint, shape)

    def record(self, name: str, value: Operand) -> Var:
        """Keeps `value` among the posterior's draws, and hands it back."""
        return self._native.record("joint.record", None, name, value)

    def subsample(self, name: str, rows: int, size: int) -> Rows:
        """Picks `size` of `rows` rows afresh in each step. The finished fit runs on all rows."""
        return Rows(self._native, *self._native.record("joint.subsample", None, name, rows, size))


class Proposal(Tape):
    """One run of a guide of your own. It is also its tape, for parameters and data."""

    def latent(self, name: str, dist: Dist, estimator: AnyEstimator | None = None) -> Var:
        """Draws the model's latent `name` from `dist`, which must stay inside its prior's support."""
        return self._native.record("guide.latent", name, dist, estimator)


class Posterior(Native, Shown):
    """A fitted guide: its draws, their table, and whether to trust them. It prints as all of that.

    Attributes:
        elbo: The guide's lower bound on the log-evidence.
        curve: Each step's estimate of that.
        pareto_k: The shape of the tail of the importance weights. Above 0.7 the guide misses a tail.
        is_settled: Whether the last steps' gradients were mere noise.
        is_trusted: Whether there is no warning.
        warnings: Each reason not to trust the fit, with what to try.
        params: What the model's parameters have learned, and those of your own guide.
    """

    def __init__(self, native: Object) -> None:
        self._native, figures = native, native.ask("figures")
        self.elbo: float = figures["elbo"]
        self.curve: Array = np.array(figures["curve"])
        self.pareto_k: float = figures["pareto_k"]
        self.is_settled: bool = figures["is_settled"]
        self.is_trusted: bool = figures["is_trusted"]
        self.warnings: tuple[str, ...] = tuple(map(in_python, figures["warnings"]))
        self.params: dict[str, Array] = figures["params"]
        self._text, self._rows = figures["text"], Table(figures["table"])

    def draws(self, count: int) -> dict[str, Array]:
        """`count` draws of each latent and record, along a first axis. They are the same at each call."""
        return self._native.ask("draws", count, follower(None))

    def mean(self, name: str) -> Array:
        """The mean of a latent or a record."""
        return self._native.record("mean", name)

    def sd(self, name: str) -> Array:
        """Its standard deviation."""
        return self._native.record("sd", name)

    def table(self) -> Table:
        """The mean, the standard deviation and three quantiles of each element."""
        return self._rows

    def to_pandas(self) -> Any:
        """`table` as a `pandas.DataFrame`."""
        return self._rows.to_pandas()

    def report(self) -> Report:
        """A page with the verdict, the table, the ELBO's curve and histograms."""
        return Report(self._native.ask("report"))

    def negative_elbo(self) -> Model:
        """The negative ELBO as a plain model, whose parameters start at the fit."""
        return as_model(self._native.ask("negative_elbo"))

    _table = table


def as_model(native: Object) -> Model:
    """A model that the engine has written, as a function of a tape."""
    return lambda t: t._native.ask("run_model", native)


def as_guide(guide: Guide) -> object:
    """A guide, as the engine takes it."""
    return Proposal._runner(guide) if callable(guide) else guide


def fit(
    joint: Callable[[Joint], object],
    *,
    guide: Guide = None,
    steps: int | None = None,
    particles: int | None = None,
    rate: float | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Posterior:
    """Fits a guide to the posterior of a joint model. The same seed gives the same fit.

    Args:
        joint: A function of a `Joint`, which meets the same latents in every run.
        guide: "mean_field", "full_rank", or a function of a `Proposal`. By default it is full-rank up
            to 500 free values.
        steps: Of Adam: 4,000 by default.
        particles: The draws that each step averages: 8 by default.
        rate: Adam's first rate, which falls to 0 along a cosine: 0.05 by default.
        seed: Of all noise.
        progress: Called now and then with the task, the work done and its total.
    """
    options = dict(guide=as_guide(guide), steps=steps, particles=particles, rate=rate, seed=seed)
    return Posterior(call("fit", Joint._runner(joint), options, follower(progress)))


def negative_elbo(joint: Callable[[Joint], object], *, guide: Guide = None) -> Model:
    """The negative ELBO of the unfitted guide, as a plain model for a check, a study or a plan."""
    return as_model(call("negative_elbo", Joint._runner(joint), {"guide": as_guide(guide)}, follower(None)))
