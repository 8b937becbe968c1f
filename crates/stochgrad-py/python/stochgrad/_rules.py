"""Ops, families and estimators of your own.

The engine believes what a rule declares, so test it with `check`. A rule's `Var`s serve until it returns.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NoReturn, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ._convert import Array, Operand, Shape
from ._dist import Dist, Support
from ._native import Object, Var, call, op

Smoothness: TypeAlias = Literal["smooth", "kink", "jump", "unknown"]
Axes: TypeAlias = Literal["mixed", "elementwise"] | tuple[int | None, ...]
Domain: TypeAlias = str | tuple[float, float] | tuple[Literal["count"], float]
Vars: TypeAlias = tuple[Var, ...]


class Named:
    """A rule, which errors and reports call by its `name`."""

    @property
    def name(self) -> str:
        """The name of its class, unless you give another."""
        return type(self).__name__

    def _frozen(self) -> partial[object]:
        """What the engine calls for each method, on the rule as it is now."""
        return partial(answer, copy.copy(self))


def answer(rule: Any, *args: Any) -> object:
    """Runs a method on a copy of `rule`. The engine reruns methods in any order, so none may leave state."""
    return copy.copy(rule)._answer(*args)


class Op(Named):
    """An op of your own. Call an instance on `Var`s to record it.

    Only `value` is required. What you leave out gets the safe answer, which suits a black-box simulator.

    Attributes:
        smoothness: "smooth", "kink", "jump" or "unknown"; or a list, with one for each input.
        axes: "elementwise" or "mixed"; or a list, with for each input one of these, or a tuple that has the
            output's axis, or `None`, for each of its own.
        range: The least and the greatest value, if they are known.
    """

    smoothness: Smoothness | Sequence[Smoothness] = "unknown"
    axes: Axes | list[Axes] = "mixed"
    range: tuple[float, float] | None = None

    def value(self, *inputs: Array) -> ArrayLike:
        """The result. It must be the same whenever the inputs are, so take any noise as an input."""
        raise NotImplementedError(f"{self.name} has no `value`")

    def derivative(self, input: int, inputs: Vars, output: Var, adjoint: Var) -> Var | None:
        """The adjoint of the input at this place, in tape ops: for one element, `adjoint.times(slope)`."""
        return None

    def __call__(self, x: Operand, *others: Operand) -> Var:
        count = 1 + len(others)
        smoothness = [self.smoothness] * count if isinstance(self.smoothness, str) else self.smoothness
        axes = self.axes if isinstance(self.axes, list) else [self.axes] * count
        return op("apply", x, (self._frozen(), self.name, smoothness, axes, self.range), others)

    def _answer(self, method: str, _: Object | None, *args: Any) -> object:
        return self.value(*args[0]) if method == "value" else self.derivative(*args)


class Draw:
    """A draw, with what is known of how it moves with the parameters."""

    def __init__(self, *recipe: object) -> None:
        self._recipe = recipe

    @staticmethod
    def value(x: Operand) -> Draw:
        """A value with no path: a discrete draw, or one from a rejection sampler."""
        return Draw("value", x)

    @staticmethod
    def path(x: Var) -> Draw:
        """A smooth function of the parameters and of noise, such as `loc + scale * eps`."""
        return Draw("path", x)

    @staticmethod
    def first_order(x: Var, path: Var) -> Draw:
        """The value `x`, whose first derivatives are those of `path`."""
        return Draw("first_order", x, path)


class Sampler(Op):
    """Runs a sampler in plain Python for each element, with a generator that a uniform number seeds."""

    axes = "elementwise"

    def __init__(self, sample: Callable[[Sequence[float], np.random.Generator], float]) -> None:
        self.sample = sample

    def value(self, *inputs: Array) -> ArrayLike:
        """One draw for each element of the first input."""
        elements = np.broadcast(*inputs, 0)
        draws = [self.sample(p[:-1], np.random.default_rng(int(u * 2**53))) for u, *p in elements]
        return np.reshape(draws, elements.shape)


class Noise:
    """The noise of one site. Each call gives fresh numbers, in the shape of the draw."""

    def __init__(self, token: Object, place: int | None = None) -> None:
        self._token, self._place = token, place

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the draw."""
        return self._token.record("noise.shape", self._place)

    def normal(self) -> Var:
        """Standard normal noise."""
        return self._token.record("noise.normal", self._place)

    def uniform(self) -> Var:
        """Uniform noise, never 0 and never 1."""
        return self._token.record("noise.uniform", self._place)

    def reshaped(self, shape: Shape) -> Noise:
        """Independent noise of another shape, which must start with the same batch axes."""
        return Noise(self._token, self._token.record("noise.reshaped", self._place, shape))

    def each(self, p: Sequence[Var], sampler: Callable[[Sequence[float], np.random.Generator], float]) -> Var:
        """Draws by `sampler(numbers, rng)`, which gets one element of each of `p`. There is no path."""
        return Sampler(sampler)(self.uniform(), *p)


class Distribution(Named):
    """A family of your own. Call an instance on its parameters for a `Dist`.

    `support`, `draw` and `log_prob` are enough for the score function. Add `cdf` for implicit pathwise
    gradients, or return `Draw.path` for them to any order. Each method gets the parameters as `p`.

    Attributes:
        parameters: By name, each one's domain: "real", "extended", "positive", "non_negative",
            "positive_or_infinite", "logits", "simplex", "one_hot", "cholesky", `(low, high)` or
            `("count", most)`.
        vectors: The names of those parameters whose last axis belongs to one draw.
        event_rank: 0 if a draw is a number, and 1 if it is a vector.
        link: "exp", "sigmoid", "tanh" or "softmax", if that takes `draw` into the support.
    """

    parameters: Mapping[str, Domain] = {}
    vectors: Collection[str] = ()
    event_rank: int = 0
    link: Literal["exp", "sigmoid", "tanh", "softmax"] | None = None

    def support(self, p: Vars) -> Support:
        """Where its draws lie."""
        raise NotImplementedError(f"{self.name} has no `support`")

    def draw(self, p: Vars, noise: Noise) -> Draw:
        """One draw for each element of `noise`, on the scale before the link."""
        raise NotImplementedError(f"{self.name} has no `draw`")

    def log_prob(self, p: Vars, x: Var) -> Var:
        """The log of the density or mass at an `x` inside the support, with the event axis summed."""
        raise NotImplementedError(f"{self.name} has no `log_prob`")

    def cdf(self, p: Vars, x: Var) -> Var | None:
        """`P(X ≤ x)`, in ops that are differentiable in the parameters."""
        return None

    def logit_cdf(self, p: Vars, x: Var) -> Var | None:
        """`ln(P(X ≤ x) / P(X > x))`. Give it to keep the far tails, where `cdf` rounds to 0 or 1."""
        cdf = self.cdf(p, x)
        return None if cdf is None else cdf.logit()

    def quantile(self, p: Vars, logit: Var) -> Var | None:
        """The inverse of `logit_cdf`, on the scale before the link. Without it the engine searches."""
        return None

    def path_through(self, p: Vars, x: Var) -> Draw | None:
        """The path that runs through the draw `x` as the parameters move and the noise does not."""
        return None

    def validate(self, p: Vars) -> None:
        """Checks what ties the parameters together, by `Var.require`."""

    def mean(self, p: Vars) -> Var | None:
        """The mean, if it has a closed form."""
        return None

    def mode(self, p: Vars) -> Var | None:
        """The likeliest value, if it has a closed form."""
        return None

    def variance(self, p: Vars) -> Var | None:
        """The variance of each element, if it has a closed form."""
        return None

    def entropy(self, p: Vars) -> Var | None:
        """The entropy in nats, if it has a closed form."""
        return None

    def kl(self, q: Vars, other: Distribution, p: Vars) -> Var | None:
        """`KL(self(q) ‖ other(p))`, if it has a closed form. `other` is a family of your own too."""
        return None

    def __call__(self, *parameters: Operand) -> Dist:
        declared = [(name, domain, name in self.vectors) for name, domain in self.parameters.items()]
        family = call("family", (self._frozen(), self.name, declared, self.link, self.event_rank))
        return Dist._of("family", family, parameters)

    def _answer(self, method: str, token: Object, p: Vars, *args: Any) -> object:
        if method == "draw":
            return self.draw(p, Noise(token))
        if method == "kl":
            return self.kl(p, args[0].args[0], args[1])
        return getattr(self, method)(p, *args)


@dataclass(frozen=True, eq=False)
class Outcome:
    """The terms that depend on a site, at one value of its draw.

    Attributes:
        cost: The sum of the terms that each element of the site can change.
        total: The sum of all the terms, each counted once.
    """

    _token: Object
    _place: int
    cost: Var
    total: Var

    def average(self, weight: Operand) -> None:
        """Moves `weight` of the costs' own gradient from the real draw to this outcome."""
        self._token.ask("site.average", self._place, weight)


class Site:
    """One site, as its estimator sees it."""

    def __init__(self, token: Object) -> None:
        self._token = token

    @property
    def draw(self) -> Var:
        """The model's draw."""
        return self._token.record("site.draw")

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the draw."""
        return self._token.record("site.shape")

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """The axes along which its elements are independent."""
        return self._token.record("site.batch_shape")

    @property
    def family(self) -> str | None:
        """The name of its family, if that is built in and has no transform."""
        return self._token.record("site.family")

    @property
    def parameters(self) -> Vars:
        """The parameters of its distribution."""
        return self._token.record("site.parameters")

    @property
    def support(self) -> Support:
        """Where its draws lie."""
        return Support(**self._token.ask("site.support"))

    @property
    def is_open(self) -> bool:
        """Whether the gradient runs down the draw's path."""
        return self._token.record("site.is_open")

    def log_prob(self, x: Operand) -> Var:
        """The log-probability of `x`, in the batch shape."""
        return self._token.ask("site.log_prob", x)

    def score_term(self, x: Operand, weight: Operand) -> Var:
        """A correction whose gradient is `weight ∇ln q(x)`, with both held still."""
        return self._token.ask("site.score_term", x, weight)

    def moves(self, x: Var) -> bool:
        """Whether `x` moves with a parameter."""
        return self._token.record("site.moves", x)

    def sample(self, dist: Dist) -> Var:
        """A draw of the estimator's own."""
        return self._token.ask("site.sample", dist)

    def redraw(self) -> Var:
        """An independent draw from the site's distribution."""
        return self._token.ask("site.redraw")

    def mirrored(self) -> Var:
        """The draw at the mirror image of its noise."""
        return self._token.ask("site.mirrored")

    def param(self, name: str, value: ArrayLike) -> Var:
        """A parameter of the estimator's own."""
        return self._token.record("site.param", name, value)

    def input(self, name: str, value: ArrayLike) -> Var:
        """A setting that a plan can replace."""
        return self._token.record("site.input", name, value)

    def outcome(self) -> Outcome:
        """The outcome of the real draw."""
        return Outcome(self._token, *self._token.ask("site.outcome"))

    def what_if(self, value: Operand) -> Outcome:
        """The outcome if the draw had been `value`, with the same noise elsewhere."""
        return Outcome(self._token, *self._token.ask("site.what_if", value))

    def what_if_relaxed(self, value: Operand) -> Outcome:
        """The outcome at a `value` between the possible draws, and differentiable in it."""
        return Outcome(self._token, *self._token.ask("site.what_if_relaxed", value))

    def separate_axes(self) -> tuple[bool, ...]:
        """For each batch axis, whether every term keeps it apart."""
        return self._token.ask("site.separate_axes")

    def rerun_size(self) -> int:
        """How many nodes one `what_if` records."""
        return self._token.ask("site.rerun_size")

    def grad(self, y: Var, xs: Sequence[Var]) -> Vars:
        """The derivative of the sum of `y` in each of `xs`, through the gates as they are set."""
        return self._token.ask("site.grad", y, xs)

    def credited_cost(self) -> Var:
        """The sum of the terms that are credited to each element of the batch."""
        return self._token.ask("site.credited_cost")

    def moving_average(self, decay: float) -> Var:
        """A moving average of the mean credited cost, over earlier replicates alone."""
        return self._token.ask("site.moving_average", decay)

    def fit(self, loss: Var, network: str) -> None:
        """Gives the parameters named `network`, or `network.` and more, the gradient of `loss`."""
        self._token.ask("site.fit", loss, network)

    def propose(self, theta: Var, weight: Operand, value: Operand, reruns: int) -> None:
        """Adds `weight (f(value) - f(draw)) ∇theta` for each element, by `reruns` that such sites share."""
        self._token.ask("site.propose", theta, weight, value, reruns)

    def refuse(self, why: str) -> NoReturn:
        """Raises the error for a site that the estimator cannot serve."""
        raise self._token.record("site.refuse", why)


class Estimator(Named):
    """An estimator of your own. It must declare its `gate` and its `bias`.

    Attributes:
        gate: "score" closes the gate and has the engine add the score term; "closed" leaves all to
            `correction`; "relaxed" opens the path that `relax` gives. Also "auto", "pathwise", "boundary".
        bias: "none", "biased", or the highest order of derivative that is unbiased.
    """

    gate: Literal["auto", "pathwise", "score", "closed", "relaxed", "boundary"] | None = None
    bias: Literal["none", "biased"] | int | None = None

    def relax(self, site: Site) -> Draw | None:
        """For a "relaxed" gate: the value that the model gets in place of the draw, and its path."""
        return None

    def baseline(self, site: Site) -> Operand | None:
        """What to subtract from the cost in the engine's score term. It must not depend on the draw."""
        return None

    def correction(self, site: Site) -> Var | None:
        """A `Var` whose gradient is added to the estimate. Hold its weights still with `stop_gradient`."""
        return None

    @property
    def _recipe(self) -> tuple[object, ...]:
        return "estimator", self._frozen(), self.name, self.gate, self.bias

    def _answer(self, method: str, token: Object) -> object:
        return getattr(self, method)(Site(token))
