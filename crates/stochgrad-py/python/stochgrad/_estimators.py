"""The built-in estimators, and the controls that apply them from outside a model."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, TypeAlias

from numpy.typing import ArrayLike

from ._convert import here
from ._errors import UsageError

if TYPE_CHECKING:
    from ._rules import Estimator

AnyEstimator: TypeAlias = "BuiltIn | Estimator"


class BuiltIn:
    """An estimator of the engine's. Its fields are its settings, in the engine's order."""

    @property
    def _recipe(self) -> tuple[object, ...]:
        return type(self).__name__, *vars(self).values()

    def __repr__(self) -> str:
        settings = (f"{k}={v!r}" for k, v in vars(self).items() if v is not None and v is not False)
        return f"{type(self).__name__}({', '.join(settings)})"


class Auto(BuiltIn):
    """The default: `Pathwise` where that is unbiased, and `Score` elsewhere. Unbiased at every order."""


class Pathwise(BuiltIn):
    """Differentiates the cost along the draw's path. Unbiased at every order; an error at a jump."""


class Boundary(BuiltIn):
    """Follows the draw's path across jumps too, and adds a boundary term for each. Unbiased."""


@dataclass(repr=False)
class Score(BuiltIn):
    """The score function, or REINFORCE. Unbiased at every order, for any cost.

    It may subtract a number as its `baseline`, or a `moving_average` of this decay over earlier replicates.
    """

    baseline: float | None = None
    moving_average: float | None = None

    def __post_init__(self) -> None:
        if self.baseline is not None and self.moving_average is not None:
            raise here(UsageError("Score: both of `baseline` and `moving_average`; expected one"))


@dataclass(repr=False)
class LeaveOneOut(BuiltIn):
    """The score over `k` draws, each with the mean cost of the others as its baseline. Unbiased."""

    k: int


@dataclass(repr=False)
class Enumerate(BuiltIn):
    """Sums over all values of a finite site, or with `each` over one element at a time. Unbiased."""

    each: bool = False


@dataclass(repr=False)
class MeasureValued(BuiltIn):
    """A weight times the difference of the costs at two draws. Unbiased, across jumps too.

    The two are coupled unless `independent`. With `reruns`, all such sites share so many runs of the cost.
    """

    independent: bool = False
    reruns: int | None = None


class Antithetic(BuiltIn):
    """The mean of `Auto`'s estimates at the draw and at its mirror image. Unbiased."""


class Arm(BuiltIn):
    """For coins: one uniform number gives two opposed draws. Unbiased."""


class DisArm(BuiltIn):
    """The mean of `Arm` given its pair of draws, and so never worse. Unbiased."""


@dataclass(repr=False)
class Rebar(BuiltIn):
    """The score, with the cost at a relaxed draw of this `temperature` as a control variate. Unbiased."""

    temperature: float


@dataclass(repr=False)
class Relax(BuiltIn):
    """`Rebar` with a control variate that learns, in parameters named `network.` and more. Unbiased.

    With `black_box`, the cost is run once, and may jump or be plain Python.
    """

    network: str
    black_box: bool = False


@dataclass(repr=False)
class GumbelSoftmax(BuiltIn):
    """**Biased.** The model gets a relaxed draw; or, if `hard`, the discrete one with that gradient."""

    temperature: float
    hard: bool = False


class StraightThrough(BuiltIn):
    """**Biased.** The model gets the discrete draw, and the gradient treats it as its probability."""


class ReinMax(BuiltIn):
    """**Biased.** A straight-through estimator that is right for a quadratic cost."""


@dataclass(frozen=True)
class Controls:
    """What to change about a model without touching its code.

    Attributes:
        estimators: By the name of a site, the estimator to use there, whatever the model chose.
        estimator_everywhere: The estimator for all other sites.
        fix: By the name of a site, or by its name and occurrence, what its draw comes out as.
        total_credit: Sites whose score is multiplied by the total of all costs.
        force_pathwise: Sites whose path is taken even across a jump, which is labelled.
        plain_backprop: Does as PyTorch does, and labels each thing that it lets through.
        unrelaxed: Gives the model true draws wherever its estimator would relax them.
        node_limit: Fails a tape that grows past so many nodes.
    """

    estimators: Mapping[str, AnyEstimator] = field(default_factory=dict)
    _: KW_ONLY
    estimator_everywhere: AnyEstimator | None = None
    fix: Mapping[str | tuple[str, int], ArrayLike] = field(default_factory=dict)
    total_credit: str | Iterable[str] = ()
    force_pathwise: str | Iterable[str] = ()
    plain_backprop: bool = False
    unrelaxed: bool = False
    node_limit: int | None = None

    @property
    def _recipe(self) -> list[tuple[object, ...]]:
        changes: list[tuple[object, ...]] = [("estimator", *pair) for pair in self.estimators.items()]
        for site, value in self.fix.items():
            changes.append(("fix_at", *site, value) if isinstance(site, tuple) else ("fix", site, value))
        for name in ("total_credit", "force_pathwise"):
            sites = getattr(self, name)
            changes += [(name, site) for site in ([sites] if isinstance(sites, str) else sites)]
        changes += [(name,) for name in ("plain_backprop", "unrelaxed") if getattr(self, name)]
        settings = ("everywhere", self.estimator_everywhere), ("node_limit", self.node_limit)
        return changes + [setting for setting in settings if setting[1] is not None]


AnyControls: TypeAlias = "Controls | Mapping[str, AnyEstimator] | AnyEstimator"


def as_controls(given: AnyControls | None) -> Controls:
    """Controls from themselves, from estimators by site, or from one estimator for every site."""
    if isinstance(given, Controls):
        return given
    return Controls(given) if isinstance(given, Mapping) else Controls(estimator_everywhere=given)
