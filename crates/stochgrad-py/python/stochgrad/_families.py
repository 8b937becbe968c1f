"""The families of distributions.

`generate.py` wrote this file from `src/table.rs`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from ._dist import Dist, Trellis, is_second
from ._native import recipe

if TYPE_CHECKING:
    from ._convert import Operand

__all__ = [
    "Bernoulli",
    "Beta",
    "Binomial",
    "Categorical",
    "Cauchy",
    "ContinuousBernoulli",
    "Dirichlet",
    "Exponential",
    "Gamma",
    "Geometric",
    "Gumbel",
    "HalfCauchy",
    "HalfNormal",
    "HiddenMarkov",
    "Laplace",
    "LogNormal",
    "Logistic",
    "Mixture",
    "Multinomial",
    "MultivariateNormal",
    "NegativeBinomial",
    "Normal",
    "NormalMixture",
    "OneHotCategorical",
    "PlackettLuce",
    "Poisson",
    "RelaxedBernoulli",
    "RelaxedCategorical",
    "StudentT",
    "Subsample",
    "TruncatedNormal",
    "Uniform",
    "VonMises",
    "Weibull",
    "ZeroInflated",
]


class Normal(Dist):
    """The normal distribution, with mean `loc` and standard deviation `scale`.

    Its density is `exp(-z²/2) / (scale √(2π))`, where `z = (x - loc) / scale`.

    A draw is `loc + scale * eps`, pathwise to any order.

    `loc` is finite, and `scale` is positive and finite.
    """

    def __init__(self, loc: Operand, scale: Operand) -> None:
        self._recipe = recipe("Normal.new", loc, scale)


class Bernoulli(Dist):
    """A coin: 1 with probability `p`, and otherwise 0.

    Its log-mass is `x ln p + (1 - x) ln(1 - p)`, with `0 ln 0 = 0`.

    Prefer logits: a probability rounds to 1 from a logit of 17 on in `f32`. A draw has no path.

    With `logits`: From `ln(p / (1 - p))`, which may be infinite.

    With `probs`: From `p`, between 0 and 1.
    """

    def __init__(self, probs: Operand | None = None, *, logits: Operand | None = None) -> None:
        if is_second("Bernoulli", probs=probs, logits=logits):
            self._recipe = recipe("Bernoulli.logits", logits)
        else:
            self._recipe = recipe("Bernoulli.probs", probs)


class Beta(Dist):
    """The beta distribution, with density `xᵃ⁻¹ (1 - x)ᵇ⁻¹ / B(a, b)` from 0 to 1.

    It is drawn as a logit, so `ln`, `ln_complement` and `log_prob` of a draw stay right where the draw
    rounds to 0 or 1. Its gradient is implicit, and of the first order.

    Both are positive and finite. The mean is `a / (a + b)`.
    """

    def __init__(self, a: Operand, b: Operand) -> None:
        self._recipe = recipe("Beta.new", a, b)


class Binomial(Dist):
    """The number of successes in `n` trials, with mass `C(n, x) pˣ (1 - p)ⁿ⁻ˣ`.

    Its parameters are `n`, which is at most 2⁵³, and then the chance. A draw has no path.

    `probs`, with an `n` that may be on the tape: data, or an earlier draw. A value above such an `n` is
    no error, and has a `log_prob` of `-inf`.

    With `logits`: `new`, from logits.
    """

    def __init__(self, n: Operand, probs: Operand | None = None, *, logits: Operand | None = None) -> None:
        if is_second("Binomial", probs=probs, logits=logits):
            self._recipe = recipe("Binomial.from_logits", n, logits)
        else:
            self._recipe = recipe("Binomial.new", n, probs)


class Categorical(Dist):
    """One of the classes along the last axis of its parameter, as an index from 0.

    A draw has no path. Estimators that relax a draw need a `OneHotCategorical`.

    With `logits`: From log-probabilities, up to a constant. Each is finite or `-inf`.

    With `probs`: From probabilities that sum to 1.
    """

    def __init__(self, probs: Operand | None = None, *, logits: Operand | None = None) -> None:
        if is_second("Categorical", probs=probs, logits=logits):
            self._recipe = recipe("Categorical.logits", logits)
        else:
            self._recipe = recipe("Categorical.probs", probs)


class Cauchy(Dist):
    """The Cauchy distribution, with density `1 / (π scale (1 + z²))`, where `z = (x - loc) / scale`.

    A draw is pathwise to any order. It has no mean, so a cost must grow slower than the draw does.

    `loc` is finite, and `scale` is positive and finite.
    """

    def __init__(self, loc: Operand, scale: Operand) -> None:
        self._recipe = recipe("Cauchy.new", loc, scale)


class ContinuousBernoulli(Dist):
    """The continuous Bernoulli distribution (Loaiza-Ganem and Cunningham 2019), with density `l eˡˣ / (eˡ
    - 1)` from 0 to 1: a true likelihood for grey pixels. It is uniform at `l = 0`.

    A draw is its inverse CDF, pathwise to any order.

    From `l = ln(λ / (1 - λ))`, which is finite.
    """

    def __init__(self, logits: Operand) -> None:
        self._recipe = recipe("ContinuousBernoulli.logits", logits)


class Dirichlet(Dist):
    """The Dirichlet distribution of vectors of probabilities, with density `Π xᵢᵅⁱ⁻¹ / B(α)`.

    A draw is the `softmax` of Gamma draws in log space, so its `ln` and its `log_prob` stay right where
    an element rounds to 0. Its gradient is implicit, and of the first order.

    The concentrations `α` lie along the last axis, and are positive and finite.
    """

    def __init__(self, concentration: Operand) -> None:
        self._recipe = recipe("Dirichlet.new", concentration)


class Exponential(Dist):
    """The exponential distribution, with density `rate · exp(-rate · x)` from 0 up.

    A draw is `-ln(u) / rate`, pathwise to any order.

    `rate` is positive and finite.
    """

    def __init__(self, rate: Operand) -> None:
        self._recipe = recipe("Exponential.new", rate)


class Gamma(Dist):
    """The gamma distribution, with density `rateˢʰᵃᵖᵉ xˢʰᵃᵖᵉ⁻¹ exp(-rate · x) / Γ(shape)`.

    It is drawn in log space (Marsaglia and Tsang 2000), with an implicit gradient of the first order.

    Both are positive and finite. The mean is `shape / rate`.
    """

    def __init__(self, shape: Operand, rate: Operand) -> None:
        self._recipe = recipe("Gamma.new", shape, rate)


class Geometric(Dist):
    """The number of failures before the first success, with mass `p (1 - p)ˣ`. A draw has no path.

    With `logits`: From `ln(p / (1 - p))`, which is finite.

    With `probs`: From `p`, above 0 and at most 1.
    """

    def __init__(self, probs: Operand | None = None, *, logits: Operand | None = None) -> None:
        if is_second("Geometric", probs=probs, logits=logits):
            self._recipe = recipe("Geometric.logits", logits)
        else:
            self._recipe = recipe("Geometric.probs", probs)


class Gumbel(Dist):
    """The Gumbel distribution of maxima, with density `exp(-z - e⁻ᶻ) / scale`, where `z = (x - loc) /
    scale`.

    A draw is `loc - scale * ln(-ln u)`, pathwise to any order, and always finite.

    `loc` is finite, and `scale` is positive and finite.
    """

    def __init__(self, loc: Operand, scale: Operand) -> None:
        self._recipe = recipe("Gumbel.new", loc, scale)


class HalfCauchy(Dist):
    """The half-Cauchy distribution, with density `2 / (π scale (1 + z²))` from 0 up, where `z = x /
    scale`.

    A draw is pathwise to any order. It has no mean, so a cost must grow slower than the draw does.

    `scale` is positive and finite.
    """

    def __init__(self, scale: Operand) -> None:
        self._recipe = recipe("HalfCauchy.new", scale)


class HalfNormal(Dist):
    """The distribution of `|z|`, where `z` is normal with mean 0 and standard deviation `scale`.

    A draw is `scale * |eps|`, pathwise to any order.

    `scale` is positive and finite.
    """

    def __init__(self, scale: Operand) -> None:
        self._recipe = recipe("HalfNormal.new", scale)


class HiddenMarkov(Dist, Trellis):
    """A sequence of `steps` emissions, each from the distribution that a hidden Markov chain is in.

    The states lie along the last axis of `initial`, and along the last batch axis of `emissions`. Row
    `i` of `transitions` is the distribution of the state after `i`. All their earlier axes are the
    batch, and a draw has the shape `[batch.., steps, emission..]`. It has no path.

    With `probs`: From probabilities, each vector of which sums to 1.

    With `logits`: From log-probabilities, each vector of them up to a constant. `-inf` forbids a start
    or a move.
    """

    def __init__(
        self, steps: int, initial: Operand, transitions: Operand, emissions: Dist, *, logits: bool = False
    ) -> None:
        if logits:
            self._recipe = recipe("HiddenMarkov.logits", steps, initial, transitions, emissions)
        else:
            self._recipe = recipe("HiddenMarkov.probs", steps, initial, transitions, emissions)


class Laplace(Dist):
    """The Laplace distribution, with density `exp(-|z|) / (2 scale)`, where `z = (x - loc) / scale`.

    A draw is pathwise to any order. The density has a kink at `loc`, so the score function has no
    second derivative.

    `loc` is finite, and `scale` is positive and finite.
    """

    def __init__(self, loc: Operand, scale: Operand) -> None:
        self._recipe = recipe("Laplace.new", loc, scale)


class LogNormal(Dist):
    """The distribution of `exp(z)`, where `z` is normal with mean `loc` and standard deviation `scale`.

    A draw is pathwise to any order, and its `ln` is `z` even where the draw rounds to 0 or overflows.

    `loc` is finite, and `scale` is positive and finite.
    """

    def __init__(self, loc: Operand, scale: Operand) -> None:
        self._recipe = recipe("LogNormal.new", loc, scale)


class Logistic(Dist):
    """The logistic distribution, with density `σ(z) σ(-z) / scale`, where `z = (x - loc) / scale`.

    A draw is `loc + scale * logit(u)`, pathwise to any order.

    `loc` is finite, and `scale` is positive and finite.
    """

    def __init__(self, loc: Operand, scale: Operand) -> None:
        self._recipe = recipe("Logistic.new", loc, scale)


class Mixture(Dist):
    """A draw from one of several components, which lie along the last batch axis of a distribution.

    The components may be transformed, and may draw vectors: see `Dist.joint`. A draw has no path.

    With `logits`: From the components' log-probabilities along the last axis, up to a constant. A logit
    of `-inf` masks its component.

    With `probs`: From probabilities that sum to 1.
    """

    def __init__(
        self, probs: Operand | None = None, components: Dist | None = None, *, logits: Operand | None = None
    ) -> None:
        if is_second("Mixture", probs=probs, logits=logits):
            self._recipe = recipe("Mixture.logits", logits, components)
        else:
            self._recipe = recipe("Mixture.probs", probs, components)


class Multinomial(Dist):
    """How often each class along the last axis comes up in `n` trials, with mass `n! Π pᵢˣⁱ / xᵢ!`.

    `n` may be on the tape, as a `Binomial`'s may. A value whose sum is not such an `n` has a `log_prob`
    of `-inf`. The time of a draw does not grow with `n`, and it has no path.

    With `logits`: From log-probabilities, up to a constant. A logit of `-inf` masks its class.

    With `probs`: From probabilities that sum to 1.
    """

    def __init__(self, n: Operand, probs: Operand | None = None, *, logits: Operand | None = None) -> None:
        if is_second("Multinomial", probs=probs, logits=logits):
            self._recipe = recipe("Multinomial.logits", n, logits)
        else:
            self._recipe = recipe("Multinomial.probs", n, probs)


class MultivariateNormal(Dist):
    """The normal distribution of a vector, with mean `loc` and covariance `L Lᵀ`.

    A draw is `loc + L eps`, pathwise to any order. The zeros above the diagonal of `L` get no gradient,
    so an optimiser leaves them alone.

    `loc` has shape `[.., n]`. The Cholesky factor `L` has shape `[.., n, n]`, and is lower triangular
    with a positive diagonal.

    With `covariance`: `new`, with the `cholesky` factor of a covariance `matrix` of shape `[.., n, n]`.
    A scalar `loc` serves every element.
    """

    def __init__(
        self, loc: Operand, cholesky: Operand | None = None, *, covariance: Operand | None = None
    ) -> None:
        if is_second("MultivariateNormal", cholesky=cholesky, covariance=covariance):
            self._recipe = recipe("MultivariateNormal.covariance", loc, covariance)
        else:
            self._recipe = recipe("MultivariateNormal.new", loc, cholesky)


class NegativeBinomial(Dist):
    """The number of failures before `r` successes, with mass `C(x + r - 1, x) pʳ (1 - p)ˣ`.

    `r` is positive and finite, and need not be whole. A draw is a Poisson of a Gamma, and has no path.

    With `logits`: From the log-odds of success, `ln(p / (1 - p))`, which are finite.

    With `probs`: From the chance of success `p`, above 0 and at most 1.
    """

    def __init__(self, r: Operand, probs: Operand | None = None, *, logits: Operand | None = None) -> None:
        if is_second("NegativeBinomial", probs=probs, logits=logits):
            self._recipe = recipe("NegativeBinomial.logits", r, logits)
        else:
            self._recipe = recipe("NegativeBinomial.probs", r, probs)


class NormalMixture(Dist):
    """A number from one of several normal distributions, which lie along the last axis of each parameter.

    Its path comes from its CDF, and is of the first order. The slope in the weights is carried by draws
    between the components, which may be too rare for any run to see. So `Auto` takes the score function
    if a gradient reaches the logits. Choose `Pathwise` for components that overlap.

    The weights are `softmax(logits)`. All three have the same length in their last axis.
    """

    def __init__(self, logits: Operand, loc: Operand, scale: Operand) -> None:
        self._recipe = recipe("NormalMixture.new", logits, loc, scale)


class OneHotCategorical(Dist):
    """One of the classes along the last axis of its parameter, as a vector with a single 1.

    Its log-mass is `Σ x ln p`, with `0 ln 0 = 0`. A draw has no path.

    With `logits`: From log-probabilities, up to a constant. A logit of `-inf` masks its class.

    With `probs`: From probabilities that sum to 1.
    """

    def __init__(self, probs: Operand | None = None, *, logits: Operand | None = None) -> None:
        if is_second("OneHotCategorical", probs=probs, logits=logits):
            self._recipe = recipe("OneHotCategorical.logits", logits)
        else:
            self._recipe = recipe("OneHotCategorical.probs", probs)


class PlackettLuce(Dist):
    """The indices of `k` classes, drawn in turn without replacement. Each is drawn from those that are
    left, in proportion to its probability.

    A draw is the `k` largest of the logits plus Gumbel noise (Yellott 1977), and has no path.

    With `logits`: From log-probabilities along the last axis, up to a constant. At least `k` are
    finite, and the others are `-inf`.

    With `probs`: From probabilities that sum to 1. At least `k` are above 0.
    """

    def __init__(self, k: int, probs: Operand | None = None, *, logits: Operand | None = None) -> None:
        if is_second("PlackettLuce", probs=probs, logits=logits):
            self._recipe = recipe("PlackettLuce.logits", k, logits)
        else:
            self._recipe = recipe("PlackettLuce.probs", k, probs)


class Poisson(Dist):
    """The Poisson distribution, with mass `rateˣ exp(-rate) / x!`. A draw has no path.

    `rate` is finite and at least 0.
    """

    def __init__(self, rate: Operand) -> None:
        self._recipe = recipe("Poisson.new", rate)


class RelaxedBernoulli(Dist):
    """The binary Concrete distribution (Maddison, Mnih and Teh 2017): that of `σ((logits + eps) /
    temperature)` for logistic `eps`. It tends to a Bernoulli as it cools.

    A draw is pathwise to any order, and keeps a finite `log_prob` where it rounds to 0 or 1.

    `temperature` is positive and finite, and `logits` are finite.
    """

    def __init__(self, temperature: Operand, logits: Operand) -> None:
        self._recipe = recipe("RelaxedBernoulli.logits", temperature, logits)


class RelaxedCategorical(Dist):
    """The Concrete or Gumbel-softmax distribution (Maddison, Mnih and Teh 2017; Jang, Gu and Poole 2017):
    that of `softmax((logits + eps) / temperature)` for Gumbel `eps`. It tends to a `OneHotCategorical`
    as it cools.

    A draw is pathwise to any order, and keeps a finite `log_prob` where an element rounds to 0.

    `temperature` is positive and finite. The `logits` lie along the last axis and are finite: with a
    masked class there would be no density on the simplex.
    """

    def __init__(self, temperature: Operand, logits: Operand) -> None:
        self._recipe = recipe("RelaxedCategorical.logits", temperature, logits)


class StudentT(Dist):
    """Student's t distribution, with density proportional to `(1 + z²/df)^(-(df + 1)/2)`, where `z = (x -
    loc) / scale`.

    A draw is a normal over the root of a Gamma. Its gradient is implicit, and of the first order. The
    mean needs `df > 1`, and the variance `df > 2`. Well below `df = 1`, draws can overflow.

    `loc` is finite. `df` and `scale` are positive and finite.
    """

    def __init__(self, df: Operand, loc: Operand, scale: Operand) -> None:
        self._recipe = recipe("StudentT.new", df, loc, scale)


class Subsample(Dist):
    """A vector of `size` distinct indices below `rows`, each such vector as likely as any other.

    The time of a draw grows with `size`, and not with `rows`. A plan draws afresh on each run.

    `size` is at most `rows`, which on an `f32` tape is at most 2²⁴.
    """

    def __init__(self, rows: int, size: int) -> None:
        self._recipe = recipe("Subsample.new", rows, size)


class TruncatedNormal(Dist):
    """A normal distribution, given that it lies from `low` to `high`, however narrow or far out that is.

    A draw is its inverse CDF. Its gradient is implicit, and of the first order.

    `loc` and `scale` are those of the normal. `low` is below `high`, and either may be infinite.
    """

    def __init__(self, loc: Operand, scale: Operand, low: Operand, high: Operand) -> None:
        self._recipe = recipe("TruncatedNormal.new", loc, scale, low, high)


class Uniform(Dist):
    """The uniform distribution from `low` to `high`, with density `1 / (high - low)`.

    A draw is `low + (high - low) u`, pathwise to any order. Its support moves with its parameters, so
    the score function cannot differentiate them.

    Both are finite, and `low` is below `high`.
    """

    def __init__(self, low: Operand, high: Operand) -> None:
        self._recipe = recipe("Uniform.new", low, high)


class VonMises(Dist):
    """The von Mises distribution of an angle, with density `exp(κ cos(x - loc)) / (2π I₀(κ))`.

    `log_prob` takes any angle. Draws are by rejection from a wrapped Cauchy (Best and Fisher 1979).

    Draws lie within π of `loc`, with an implicit gradient of the first order. That range moves, so the
    score function cannot differentiate `loc`.

    `loc` is finite, and the concentration `κ` is finite and at least 0.

    With `wrapped`: Draws lie from -π to π whatever `loc` is. They have no path, and take the score
    function.
    """

    def __init__(self, loc: Operand, concentration: Operand, *, wrapped: bool = False) -> None:
        if wrapped:
            self._recipe = recipe("VonMises.wrapped", loc, concentration)
        else:
            self._recipe = recipe("VonMises.new", loc, concentration)


class Weibull(Dist):
    """The Weibull distribution, with `P(X > x) = exp(-(x / scale)ˢʰᵃᵖᵉ)`.

    It is drawn in log space, where it is a mirrored Gumbel, and is pathwise to any order.

    Both are positive and finite.
    """

    def __init__(self, scale: Operand, shape: Operand) -> None:
        self._recipe = recipe("Weibull.new", scale, shape)


class ZeroInflated(Dist):
    """0 with some chance, and otherwise a draw from another distribution of numbers.

    If the other has a density, `log_prob` is the log of a mass at 0, and of a density elsewhere. The
    `posterior` has two classes: the added 0, and the other's draw. A draw has no path.

    With `logits`: From the log-odds of the added 0, which may be infinite.

    With `probs`: From the chance of the added 0, between 0 and 1.
    """

    def __init__(
        self, probs: Operand | None = None, other: Dist | None = None, *, logits: Operand | None = None
    ) -> None:
        if is_second("ZeroInflated", probs=probs, logits=logits):
            self._recipe = recipe("ZeroInflated.logits", logits, other)
        else:
            self._recipe = recipe("ZeroInflated.probs", probs, other)
