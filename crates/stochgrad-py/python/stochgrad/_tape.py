"""Tapes and plans."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ._convert import Array, Operand, here, is_single
from ._dist import Constraint, Dist
from ._errors import Line, UsageError, labels_of, warn
from ._estimators import AnyControls, AnyEstimator, as_controls
from ._native import Object, Var, call
from ._results import DrawRecord, Explanation, Gradients, Hessian, Native, Params, Replicates

Model: TypeAlias = "Callable[[Tape], object]"


def span(replicates: int | range) -> tuple[int, int]:
    """The start and the end of some replicates."""
    if not isinstance(replicates, range):
        is_whole = isinstance(replicates, int | float | np.integer) and replicates % 1 == 0
        if not is_whole or replicates < 0:
            raise here(UsageError(f"{replicates!r} replicates; expected a count or a range"))
        return 0, int(replicates)
    if replicates.step != 1:
        raise here(UsageError(f"the replicates {replicates}; expected a step of 1"))
    return replicates.start, replicates.stop


class Tape(Native):
    """The record of one run of a model: its parameters, draws and costs.

    `Tape(seed)` starts at replicate 0. Its first error sticks to it until `reset`. Give each thread its own.
    """

    _has_cost = False

    def __init__(
        self, seed: int = 0, *, dtype: DTypeLike = np.float64, controls: AnyControls | None = None
    ) -> None:
        self._is_single = is_single(dtype)
        self._native = call("tape", self._is_single, seed)
        if controls is not None:
            self.set_controls(controls)

    @classmethod
    def _lent(cls, token: Object, is_single: bool) -> Self:
        tape = cls.__new__(cls)
        tape._native, tape._is_single = token, is_single
        return tape

    @classmethod
    def _runner(
        cls, model: Callable[[Self], object], own: Self | None = None
    ) -> Callable[[Object, bool], None]:
        """`model`, as the engine calls it: on a tape that is lent, unless it has its `own`."""
        if not callable(model):
            raise here(UsageError(f"a `{type(model).__name__}` as a model; expected a function"))

        def run(token: Object, is_single: bool) -> None:
            tape = own or cls._lent(token, is_single)
            # Its gradient of 0 would pass every check.
            if isinstance(model(tape), Var) and cls is Tape and not tape._has_cost:
                raise here(UsageError("the model returns a `Var`, and has no cost; expected `t.cost(x)`"))

        return run

    @property
    def dtype(self) -> np.dtype[Any]:
        """The width of its numbers."""
        return np.dtype(np.float32 if self._is_single else np.float64)

    @property
    def replicate(self) -> int:
        """The number of the current replicate."""
        return self._native.record("replicate")

    @property
    def params(self) -> Params:
        """The values that override those given to `param`. An optimiser keeps what it has learned here.

        It also shows those that this replicate has declared and that have no override yet.
        """
        return Params(self._native, self.declared_params)

    def param(self, name: str, value: ArrayLike, constraint: Constraint | None = None) -> Var:
        """A parameter, which gets a gradient. It is `value`, unless `params` has one for its name.

        Under a `constraint`, `params` and the gradient have its free value, as `name.free`.
        """
        return self._native.record("declare", name, value, constraint)

    def param_in(self, name: str, value: ArrayLike, constraint: Constraint) -> Var:
        """A parameter that starts at `value` and stays inside `constraint`."""
        return self.param(name, value, constraint)

    def input(self, name: str, value: ArrayLike) -> Var:
        """Data, under a name by which a plan can replace it. The numbers are copied."""
        x = self._native.record("input", name, value)
        # Booleans stay so, whatever numbers replace them.
        return (1 - x.equals(0))._as_mask() if x._is_mask else x

    def constant(self, value: ArrayLike) -> Var:
        """A value that gets no gradient. The numbers are copied."""
        return self._native.record("leaf", value)

    def sample(self, name: str, dist: Dist, estimator: AnyEstimator | None = None) -> Var:
        """A draw from `dist`, under `Auto` unless you choose. A repeated name is a new draw."""
        return self._native.record("sample", name, dist, estimator)

    def sample_with(self, name: str, dist: Dist, estimator: AnyEstimator) -> Var:
        """A draw from `dist`, under this estimator."""
        return self.sample(name, dist, estimator)

    def cost(self, cost: Operand) -> None:
        """Adds the sum of the elements of `cost` to what is minimised."""
        self._has_cost = True
        self._native.record("cost", cost)

    def baseline(self, draw: Var, baseline: Operand) -> None:
        """Subtracts `baseline` from the cost that is credited to a scored draw."""
        self._native.record("baseline", draw, baseline, None)

    def learned_baseline(self, draw: Var, baseline: Var, network: str) -> None:
        """The same, and fits the parameters named `network`, or `network.` and more, to that cost."""
        self._native.record("baseline", draw, baseline, network)

    def mean(self, dist: Dist) -> Var:
        """The mean of a distribution, in closed form."""
        return self._native.record("mean_of", dist)

    def mode(self, dist: Dist) -> Var:
        """Its likeliest value."""
        return self._native.record("mode", dist)

    def variance(self, dist: Dist) -> Var:
        """The variance of each of its elements."""
        return self._native.record("variance", dist)

    def entropy(self, dist: Dist) -> Var:
        """Its entropy in nats."""
        return self._native.record("entropy", dist)

    def kl(self, q: Dist, p: Dist) -> Var:
        """`KL(q ‖ p)`, in closed form."""
        return self._native.record("kl", q, p)

    def backward(self) -> Gradients:
        """One estimate of the gradient of the expected sum of the costs. It seals the tape."""
        return Gradients(*self._native.ask("backward"))

    def backward_part(
        self, *, sites: Iterable[str] = (), pathwise: bool = False, boundaries: bool = False
    ) -> Gradients:
        """Some of the parts whose sum is `backward`: the terms of `sites`, the paths, the boundary terms."""
        names = sites if isinstance(sites, str) else list(sites)
        return Gradients(*self._native.ask("backward_part", names, pathwise, boundaries))

    def hessian(self) -> Hessian:
        """One estimate of the Hessian of the expected cost."""
        return Hessian(*self._native.ask("hessian"))

    def hessian_vector(self, vector: Mapping[str, ArrayLike]) -> Gradients:
        """One estimate of the Hessian times `vector`."""
        return Gradients(*self._native.ask("hessian_vector", vector))

    def surrogate(self, order: int) -> Var:
        """A scalar whose derivatives up to `order`, by `grad`, estimate those of the expected cost."""
        surrogate = self._native.ask("surrogate", order)
        warn(labels_of(self._native.ask("labels", order)))
        return surrogate

    def grad(self, y: Var, xs: Sequence[Var]) -> tuple[Var, ...]:
        """The plain derivative of the sum of `y` in each of `xs`, on the tape."""
        return self._native.ask("grad", y, xs)

    def estimate(self, cost: Var, xs: Sequence[Var]) -> tuple[Var, ...]:
        """One unbiased estimate of the gradient of `E[cost]` in each of `xs`, for the model to use."""
        return self._native.ask("estimate", cost, xs)

    def total_cost(self) -> float:
        """The sum of this replicate's costs. Like `peek`, it is only for printing."""
        return self._native.ask("total_cost")

    def expect_finite(self) -> None:
        """Raises an error that names the first bad node, if a cost or a gradient is not finite."""
        self._native.ask("expect_finite")

    def declared_params(self) -> dict[str, Array]:
        """The parameters that this replicate has declared, with the values that it used."""
        return self._native.ask("declared_params")

    def explain(self, order: int = 1) -> Explanation:
        """What a gradient of this order does with each site, and why. It seals the tape."""
        return Explanation(self._native.ask("explain", order))

    def draws(self) -> list[DrawRecord]:
        """Every draw so far, in order. Like `peek`, it is only for printing."""
        return [DrawRecord(**draw | {"line": Line(*draw["line"])}) for draw in self._native.ask("draws")]

    def dump(self) -> str:
        """The model's nodes as text."""
        return self._native.ask("dump")

    def dump_lowering(self, order: int = 1) -> str:
        """What each pass of lowering adds, as text. It seals the tape."""
        return self._native.ask("dump_lowering", order)

    def reset(self) -> None:
        """Empties the tape and moves to the next replicate, whose noise is fresh. Its `Var`s go stale."""
        self._native.record("reset")

    def reset_to(self, replicate: int) -> None:
        """Empties the tape and moves to this replicate."""
        self._native.record("reset_to", replicate)

    def forget_averages(self) -> None:
        """Returns every moving-average baseline to its start."""
        self._native.record("forget_averages")

    def set_controls(self, controls: AnyControls) -> None:
        """Replaces the controls: a `Controls`, estimators by site, or one estimator for every site."""
        self._native.record("set_controls", as_controls(controls))

    def plan(self, model: Model, *, watching: bool = False, checked: bool = False) -> Plan:
        """Traces `model` into a plan, which starts from this tape's seed, parameters and controls.

        With `watching`, the plan also computes the `Var`s that the model returns. With `checked`, it
        traces two replicates, and refuses a model whose graph or constants differ between them.
        """
        run = Tape._runner(model)

        def trace(token: Object, is_single: bool) -> object:
            return model(Tape._lent(token, is_single)) if watching else run(token, is_single) or ()

        return Plan(self._native.ask("plan", trace, checked), self._is_single)


class Plan(Native):
    """A model, traced once with its backward pass, to be replayed without Python. See `Tape.plan`."""

    def __init__(self, native: Object, is_single: bool) -> None:
        self._native, self._is_single = native, is_single

    @property
    def params(self) -> Params:
        """The value of each parameter."""
        return Params(self._native)

    @property
    def replicate(self) -> int:
        """The replicate that the next run takes."""
        return self._native.record("replicate")

    @property
    def watched(self) -> tuple[Array, ...]:
        """What the model returned, as of the last run."""
        return self._native.record("watched")

    def run(self) -> Gradients:
        """One estimate of the gradient. The plan moves on to the next replicate."""
        return Gradients(*self._native.ask("run"))

    def run_many(self, replicates: int | range) -> Replicates:
        """Runs these replicates side by side. For several cores, give each thread a `clone` and a range."""
        table, first = self._native.ask("run_many", span(replicates))
        one, gradients, row = Gradients(*first), {}, 1
        for name, value in one.items():
            gradients[name] = table[row : row + value.size].T.reshape(table.shape[1], *value.shape)
            row += value.size
        return Replicates(table[0], gradients, one.labels)

    def run_costs(self, replicates: int | range) -> Array:
        """The total cost of each of these replicates, with no backward pass."""
        return self._native.ask("run_costs", span(replicates))[0]

    def set_input(self, name: str, value: ArrayLike) -> None:
        """Replaces an `input` by a value of the same shape."""
        self._native.record("set_input", name, value)

    def reset_to(self, replicate: int) -> None:
        """Makes this the replicate that the next run takes."""
        self._native.record("reset_to", replicate)

    def expect_finite(self) -> None:
        """Raises an error that names the first bad node, if the last run was not finite."""
        self._native.ask("expect_finite")

    def clone(self) -> Plan:
        """A plan that goes on from here by itself."""
        return Plan(self._native.ask("clone"), self._is_single)

    def dump(self) -> str:
        """Its instructions as text."""
        return self._native.ask("dump")
