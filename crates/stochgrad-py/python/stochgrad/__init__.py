"""Automatic differentiation through randomness.

A model is a plain function that draws samples and declares costs on a `Tape`. Its gradient is unbiased, or
labelled biased, or an error that names the line and the fix.

>>> import stochgrad as sg
>>> def model(t):
...     z = t.sample("z", sg.Normal(t.param("mu", 0.5), 1.0))
...     t.cost((z - 2) ** 2 + 3 * t.sample("b", sg.Bernoulli(logits=z)))
>>> sg.check(model).verdict
'pass'
"""

import os

from . import _var as _var
from ._families import *  # noqa: F403
from ._ops import *  # noqa: F403

# isort: split
from ._arrays import (
    argmax,
    concat,
    cumsum,
    flatten,
    log,
    logsumexp,
    max,
    mean,
    min,
    prod,
    reshape,
    slice,
    stack,
    sum,
    where,
)
from ._check import CheckedEntry, Findings, check, check_gradient
from ._display import Diagram, Measurement, Picture, Report, Table
from ._dist import Constraint, Dist, Support
from ._errors import (
    BiasError,
    BiasWarning,
    DomainError,
    Error,
    Label,
    LimitError,
    Line,
    ShapeError,
    UnsupportedError,
    UsageError,
)
from ._estimators import (
    Antithetic,
    Arm,
    Auto,
    Boundary,
    Controls,
    DisArm,
    Enumerate,
    GumbelSoftmax,
    LeaveOneOut,
    MeasureValued,
    Pathwise,
    Rebar,
    ReinMax,
    Relax,
    Score,
    StraightThrough,
)
from ._infer import Joint, Posterior, Proposal, Rows, fit, negative_elbo
from ._native import Var, __version__
from ._native import call as _call
from ._nn import Conv2d, ConvTranspose2d, Linear, Mlp, Optimizer, Schedule, Snapshot
from ._results import DrawRecord, Explanation, Gradients, Hessian, Params, Replicates, SiteExplanation
from ._rules import Distribution, Draw, Estimator, Noise, Op, Outcome, Site
from ._study import Advice, Comparison, Study, Summary, advise, diagram, study, sweep
from ._tape import Plan, Tape


def threads() -> int:
    """How many threads the engine uses: at first, one for each core."""
    return _call("threads")


def set_threads(n: int) -> None:
    """Sets how many threads the engine uses. No result depends on it."""
    _call("set_threads", n)


if hasattr(os, "register_at_fork"):
    # The engine's workers do not live through a fork, and one of them may have held a lock.
    os.register_at_fork(after_in_child=lambda: set_threads(1))
del os
