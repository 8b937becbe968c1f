"""Layers, optimisers and snapshots. A layer holds no weights: it declares named parameters."""

from __future__ import annotations

from collections.abc import Callable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ._convert import Array, Path, Shape, here, is_single
from ._errors import UsageError
from ._native import Object, Var, call, op
from ._results import Gradients, Native, Params
from ._tape import Model, Plan, Tape

Rate: TypeAlias = float | Callable[[int], float]


class Layer:
    """A layer of the engine's. Its fields are its settings, in the engine's order."""

    def forward(self, x: Var) -> Var:
        """Applies the layer, as calling it does."""
        if not isinstance(x, Var):
            raise here(UsageError("a layer on plain numbers; expected a `Var`, such as `t.constant(x)`"))
        return op("layer", x, (type(self).__name__, *vars(self).values()))

    __call__ = forward


@dataclass
class Linear(Layer):
    """`x Wᵀ + b` over the last axis, with the parameters `name.weight` and `name.bias`."""

    name: str
    inputs: int
    outputs: int


@dataclass
class Mlp(Layer):
    """`Linear` layers named `name.0`, `name.1` and so on, whose `widths` run from the input's on."""

    name: str
    widths: Sequence[int]
    activation: Literal["relu", "tanh", "softplus", "sigmoid"] = "relu"


@dataclass
class Conv2d(Layer):
    """`conv2d` and a bias, on a tensor of shape `[.., inputs, height, width]`."""

    name: str
    inputs: int
    outputs: int
    kernel: Shape
    stride: Shape = 1
    padding: Shape = 0


@dataclass
class ConvTranspose2d(Layer):
    """`conv_transpose2d` and a bias, on a tensor of shape `[.., inputs, height, width]`."""

    name: str
    inputs: int
    outputs: int
    kernel: Shape
    stride: Shape = 1
    padding: Shape = 0
    output_padding: Shape = 0


class Schedule:
    """A learning rate for each step, counting from 0. Any function of the step serves as one too."""

    def __init__(self, *recipe: object) -> None:
        self._recipe = recipe

    @staticmethod
    def constant(rate: float) -> Schedule:
        """The same rate at every step."""
        return Schedule("constant", rate)

    @staticmethod
    def cosine(rate: float, steps: int) -> Schedule:
        """Falls from `rate` to 0 along half a cosine over `steps`, and stays there."""
        return Schedule("cosine", rate, steps)

    @staticmethod
    def exponential(rate: float, factor: float, steps: int) -> Schedule:
        """Starts at `rate`, and falls smoothly by `factor` in each `steps`."""
        return Schedule("exponential", rate, factor, steps)

    def warm_up(self, steps: int) -> Schedule:
        """The same schedule, scaled up in a straight line over the first `steps`."""
        return Schedule("warm_up", self, steps)

    def __call__(self, step: int) -> float:
        return call("rate", self, step)


class Optimizer(Native):
    """Moves parameters down their gradients. Make one by `adam` or `sgd`.

    `weight_decay` is apart from the gradient, as in AdamW. `clip_norm` bounds the norm of the whole
    gradient. `only` names the networks to move, if not all.

    Attributes:
        rate: A number, or a function of the step.
    """

    def __init__(self, rate: Rate, settings: dict[str, Any]) -> None:
        self.rate = rate
        self._settings = settings
        self._is_single: bool | None = None

    @staticmethod
    def sgd(
        rate: Rate,
        *,
        momentum: float = 0.0,
        weight_decay: float | None = None,
        clip_norm: float | None = None,
        only: str | Sequence[str] = (),
    ) -> Optimizer:
        """`v = momentum v + g`, then `w = w - rate v`."""
        return Optimizer(
            rate, dict(momentum=momentum, weight_decay=weight_decay, clip_norm=clip_norm, only=only)
        )

    @staticmethod
    def adam(
        rate: Rate,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        epsilon: float = 1e-8,
        weight_decay: float | None = None,
        clip_norm: float | None = None,
        only: str | Sequence[str] = (),
    ) -> Optimizer:
        """Adam (Kingma and Ba 2015)."""
        adam = Optimizer.sgd(
            rate, momentum=betas[0], weight_decay=weight_decay, clip_norm=clip_norm, only=only
        )
        adam._settings.update(beta2=betas[1], epsilon=epsilon)
        return adam

    @property
    def steps(self) -> int:
        """How many steps it has taken."""
        return 0 if self._is_single is None else self._native.record("steps")

    def step(self, tape: Tape, model: Model) -> Gradients:
        """Runs `model`, takes the gradient, updates `tape.params`, and leaves the tape empty.

        A cost or a gradient that is not finite is an error, and leaves the parameters as they were.
        """
        native = self._of(expect(tape, Tape)._is_single)
        return Gradients(*tape._native.ask("step", native, self._next_rate(), Tape._runner(model, tape)))

    def step_plan(self, plan: Plan) -> Gradients:
        """Runs the plan's next replicate, and updates `plan.params`."""
        native = self._of(expect(plan, Plan)._is_single)
        return Gradients(*plan._native.ask("step", native, self._next_rate()))

    def update(self, params: MutableMapping[str, Array], gradients: Mapping[str, ArrayLike]) -> None:
        """Moves `params`, those of a tape or a plan or any dict of arrays, by gradients from elsewhere."""
        single = np.asarray(next(iter(params.values()), 0.0)).dtype == np.float32
        held = (
            params if isinstance(params, Params) else Tape(dtype=np.float32 if single else np.float64).params
        )
        held.update(held._unheld() if held is params else params)
        held._native.ask("change_params", "update", self._of(single), self._next_rate(), gradients)
        if held is not params:
            params.update(held)

    def _of(self, is_single: bool) -> Object:
        """The engine's optimiser, whose width is that of its first use."""
        if self._is_single is None:
            self._native = call("optimizer", is_single, self._settings)
            self._is_single = is_single
        return self._native

    def _next_rate(self) -> float:
        return self.rate(self.steps) if callable(self.rate) else self.rate


def expect(given: object, *kinds: type) -> Any:
    """`given`, if it is of one of these `kinds`."""
    if not isinstance(given, kinds):
        names = " or ".join(f"`{kind.__name__}`" for kind in kinds)
        raise here(UsageError(f"a `{type(given).__name__}`; expected an instance of {names}"))
    return given


def natives(optimizers: Mapping[str, Optimizer] | None, is_single: bool) -> dict[str, Object]:
    """The engine's optimisers, by name."""
    return {name: expect(each, Optimizer)._of(is_single) for name, each in (optimizers or {}).items()}


class Snapshot(Native):
    """All that a run needs to go on: parameters, replicate, moving averages and what optimisers learned."""

    def __init__(self, run: Tape | Plan, optimizers: Mapping[str, Optimizer] | None = None) -> None:
        self._native = expect(run, Tape, Plan)._native.ask("snapshot", natives(optimizers, run._is_single))

    @staticmethod
    def open(path: Path, *, dtype: DTypeLike = np.float64) -> Snapshot:
        """Reads a file that `save` wrote, here or in Rust."""
        snapshot = Snapshot.__new__(Snapshot)
        snapshot._native = call("snapshot", path, is_single(dtype))
        return snapshot

    @property
    def params(self) -> dict[str, Array]:
        """The parameters."""
        return self._native.ask("params")

    def save(self, path: Path) -> None:
        """Writes a safetensors file. After a crash, `path` holds the old one or the new one."""
        self._native.ask("save", path)

    def restore(
        self, tape: Tape, model: Model | None = None, optimizers: Mapping[str, Optimizer] | None = None
    ) -> None:
        """Puts the run on `tape`, and into `optimizers`. A `model` is run once, to see that it fits."""
        run = None if model is None else Tape._runner(model)
        expect(tape, Tape)._native.ask("restore", self._native, run, natives(optimizers, tape._is_single))
