"""Checks of a gradient against finite differences of the expected cost."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal, SupportsFloat, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ._convert import Array, here, is_single
from ._display import Shown
from ._errors import BiasError, UsageError
from ._estimators import AnyControls, as_controls
from ._native import call
from ._tape import Model, Tape

Progress: TypeAlias = Callable[[str, int, int], object]
# A function under `jax.jit` takes no larger integer.
SEEDS = 2**31


def follower(progress: Progress | None) -> Progress:
    """What the engine calls some 20 times a second. Entering it is Python's chance to see Ctrl-C."""

    def follow(task: str, done: int, total: int) -> None:
        if progress is not None:
            progress(task, done, total)

    return follow


@dataclass(frozen=True)
class CheckedEntry:
    """One number that a check compared. It is wrong if its two sides differ by more than the `margin`."""

    name: str
    estimate: float
    truth: float
    margin: float


class Findings(Shown):
    """What a check found. It prints as a verdict, a table and the likely cause.

    Attributes:
        verdict: "pass", "fail" or "inconclusive".
        method: "differences", "enumeration", "quadrature" or "sampling".
        resolution: The smallest bias that is ruled out in every derivative.
        draws: How many replicates were sampled.
        draws_needed: If sampling was inconclusive, about how many would settle it.
        entries: The cost, then the gradient, then the Hessian.
        suspects: After a failure, what is most likely at fault, with its line.
    """

    def __init__(self, record: dict[str, Any]) -> None:
        self.verdict: Literal["pass", "fail", "inconclusive"] = record["verdict"]
        self.method: str = record["method"]
        self.resolution: float = record["resolution"]
        self.draws: int = record["draws"]
        self.draws_needed: int | None = record["draws_needed"]
        self.entries = tuple(CheckedEntry(**entry) for entry in record["entries"])
        self.suspects: tuple[str, ...] = record["suspects"]
        self._text = record["text"]

    def expect_pass(self) -> None:
        """Raises an error with these findings as its text, unless they are a pass."""
        if self.verdict != "pass":
            raise here(BiasError(repr(self)))

    def to_pandas(self) -> Any:
        """The entries as a `pandas.DataFrame`."""
        import pandas

        return pandas.DataFrame(map(vars, self.entries), columns=[f.name for f in fields(CheckedEntry)])


def check(
    model: Model,
    *,
    order: int = 1,
    params: Mapping[str, ArrayLike] | None = None,
    controls: AnyControls | None = None,
    seed: int = 0,
    dtype: DTypeLike = np.float64,
    max_draws: int | None = None,
    max_runs: int | None = None,
    node_limit: int | None = None,
    spot_check: int | None = None,
    tolerance: float | None = None,
    floor: float | None = None,
    false_alarms: float | None = None,
    progress: Progress | None = None,
) -> Findings:
    """Compares the mean of a model's gradient with finite differences of its expected cost.

    A wrong gradient is a verdict. An error is the engine's refusal of the model, or the model's own.

    Args:
        model: A function of a tape.
        order: 2 checks the Hessian too.
        params: Values in place of those that the model gives to `param`.
        controls: A `Controls`, estimators by site, or one estimator for every site.
        seed: Of the draws, and of layers' first weights.
        dtype: The tape's width.
        max_draws: The most replicates to sample: 10⁷ by default.
        max_runs: The most runs in one exact expectation: 200,000 by default. 0 forces sampling.
        node_limit: Stops a run that records more nodes: 2 million by default.
        spot_check: Checks only so many elements of each parameter.
        tolerance: The bias that a pass rules out, as a share of the largest entry: 0.02 for sampling.
        floor: A bias that a pass need not rule out: 0.001 for sampling.
        false_alarms: How often a right model may fail: 0.001 by default.
        progress: Called now and then with the task, the work done and its total.
    """
    options: dict[str, object]
    options = dict(order=order, params=params, controls=as_controls(controls), seed=seed, max_draws=max_draws)
    options |= dict(max_runs=max_runs, node_limit=node_limit, spot_check=spot_check)
    options |= dict(tolerance=tolerance, floor=floor, false_alarms=false_alarms)
    request = "check_single" if is_single(dtype) else "check"
    return Findings(call(request, Tape._runner(model), options, follower(progress)))


def check_gradient(
    cost: Callable[[dict[str, Array], int], SupportsFloat],
    gradient: Callable[[dict[str, Array], int], Mapping[str, ArrayLike]],
    params: Mapping[str, ArrayLike],
    *,
    seed: int = 0,
    dtype: DTypeLike | None = None,
    max_draws: int | None = None,
    spot_check: int | None = None,
    tolerance: float | None = None,
    floor: float | None = None,
    false_alarms: float | None = None,
    progress: Progress | None = None,
) -> Findings:
    """Checks a gradient from any other library, by sampling. The other keywords are those of `check`.

    Both functions take a dict of arrays and a seed below 2³¹, and run on this thread alone.

    Args:
        cost: Gives one replicate's cost, with all its noise from the seed. It is also called at other
            parameters, where NaN or a `ValueError` means that they are outside its domain.
        gradient: Gives one estimate of the gradient of the mean cost, as a dict like `params`.
        params: Where to check.
        dtype: The width that the functions compute in. By default it is float32 if a parameter or a first
            result is, as in JAX.
    """
    if not isinstance(params, Mapping) or not callable(cost) or not callable(gradient):
        raise here(UsageError("`check_gradient` expects two functions, and then a dict of parameters"))
    given = {name: np.asarray(value) for name, value in detached(params).items()}
    for name in (name for name, value in given.items() if value.dtype.kind not in "biuf"):
        raise here(UsageError(f"parameter `{name}` holds no real numbers; expected a flat dict of arrays"))
    widths = {name: np.float32 if x.dtype == np.float32 else np.float64 for name, x in given.items()}

    def as_given(point: Mapping[str, Array]) -> dict[str, Array]:
        return {name: point[name].astype(width) for name, width in widths.items()}

    def cost_at(point: dict[str, Array], seed: int) -> object:
        try:
            return detached(cost(as_given(point), seed % SEEDS))
        except ValueError:
            if all(np.array_equal(x, given[name].astype(x.dtype)) for name, x in point.items()):
                raise
            return math.nan

    def gradient_at(point: dict[str, Array], seed: int) -> Any:
        return detached(gradient(as_given(point), seed % SEEDS))

    if dtype is None:
        slopes = gradient_at(given, 0)
        seen = [*given.values(), cost_at(given, 0), *(slopes.values() if isinstance(slopes, dict) else ())]
        dtype = np.float32 if any(np.asarray(x).dtype == np.float32 for x in seen) else np.float64
    options = dict(params=given, seed=seed, max_draws=max_draws, spot_check=spot_check)
    options |= dict(tolerance=tolerance, floor=floor, false_alarms=false_alarms)
    request = "check_gradient_single" if is_single(dtype) else "check_gradient"
    return Findings(call(request, (cost_at, gradient_at), options, follower(progress)))


def detached(result: Any) -> Any:
    """A result, with each of PyTorch's tensors free of its graph, as NumPy needs it."""
    if isinstance(result, Mapping):
        return {name: detached(value) for name, value in result.items()}
    return result.detach().cpu().numpy() if hasattr(result, "detach") else result
