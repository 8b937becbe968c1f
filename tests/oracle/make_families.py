"""Write families.csv: tails of the scalar families, and composite densities, with mpmath only."""

import csv
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count, product
from pathlib import Path

from make_closed_forms import mass, slopes, softmax
from make_tables import LOG_PROB, Fn, Point, Real, gamma_cdf, log_beta, log_cdf, log_sigmoid, normal
from mpmath import atan, exp, expm1, log, log1p, loggamma, mp, mpf, pi  # type: ignore[import-untyped]

# A name, the inputs that have a slope, those that are data, and the function of both.
Case = tuple[str, Point, Point, Fn]
# The logarithms of P(X <= x) and of P(X > x).
Tails = tuple[Real, Real]


def lower(log_p: Real) -> Tails:
    return log_p, log1p(-exp(log_p)) if log_p < -1 else log(-expm1(log_p))


def upper(log_p: Real) -> Tails:
    return lower(log_p)[::-1]


def symmetric(log_tail: Fn, z: Real) -> Tails:
    """From the tail beyond |z|."""
    return lower(log_tail(-z)) if z < 0 else upper(log_tail(z))


def fraction(first: Real, terms: Callable[[int], tuple[Real, Real]]) -> Real:
    """first + a1 / (b1 + a2 / (b2 + ...)), by Lentz's method."""
    value, c, d = first, first, mpf(0)
    for n in count(1):
        a, b = terms(n)
        c, d = b + a / c, 1 / (b + a * d)
        value *= c * d
        if abs(c * d - 1) < 2.0**-450:
            break
    return value


def gamma(a: Real, x: Real) -> Tails:
    if x < a + 60:
        return lower(log(gamma_cdf(a, 1, x)))
    divisor = fraction(x + 1 - a, lambda n: (n * (a - n), x + 2 * n + 1 - a))
    return upper(a * log(x) - x - loggamma(a) - log(divisor))


def beta(a: Real, b: Real, logit: Real) -> Tails:
    if logit > log((a + 1) / (b + 1)):
        return beta(b, a, -logit)[::-1]
    x = exp(log_sigmoid(logit))

    def terms(n: int) -> tuple[Real, Real]:
        m = n // 2
        return x * (-(a + m) * (a + b + m) if n % 2 else m * (b - m)) / ((a + n - 1) * (a + n)), 1

    return lower(a * log(x) + b * log_sigmoid(-logit) - log_beta(a, b) - log(a * fraction(mpf(1), terms)))


def von_mises(k: Real, x: Real) -> Real:
    """The tail beyond x, by its Fourier series, with ratios of Bessel functions by backward recurrence."""
    total = ratio = mpf(0)
    for n in range(1200, 0, -1):
        ratio = k / (2 * n + k * ratio)
        total = ratio * (mp.sin(n * x) / n + total)
    return log((pi - x) / (2 * pi) - total / pi)


def shares(below: Real, above: Real) -> Tails:
    return -log1p(above / below), -log1p(below / above)


def mixed(logits: Sequence[Real], parts: Sequence[Tails]) -> Tails:
    weighted = list(zip(softmax(*logits), parts, strict=True))
    return shares(*(sum(w * exp(part[side]) for w, part in weighted) for side in (0, 1)))


def gauss(z: Real) -> Tails:
    return log_cdf(z), log_cdf(-z)


def located(*zs: float) -> list[Point]:
    return [(loc, scale, loc + scale * z) for loc, scale in ((0.5, 1.3), (-3e-9, 1e-9)) for z in zs]


def around(mean: float, sd: float) -> list[float]:
    return [mean + z * sd for z in (-40.0, -3.0, 5.0, 60.0)]


def logit_of(x: Real) -> Real:
    return log(x / (1 - x))


POSITIVE = (1e-200, 1e-7, 0.4, 3.0, 30.0, 1e3, 1e12)
SHAPES = (1e-10, 0.3, 3.9, 25.0)
MIXTURES: list[Point] = [(0.3, -0.5, -1.0, 1.5, 0.5, 1.0), (-200.0, 0.0, -30.0, 0.0, 2.0, 1e-3)]

TAILS: dict[str, tuple[Callable[..., Tails], Sequence[Point]]] = {
    "Normal": (lambda m, s, x: gauss((x - m) / s), located(-1e8, -40, -5, 0.3, 9, 1e3)),
    "LogNormal": (lambda m, s, x: gauss((log(x) - m) / s), [(0.3, 0.8, x) for x in POSITIVE]),
    "HalfNormal": (
        lambda s, x: upper(log(mp.erfc(x / s / mp.sqrt(2)))),
        [(1.3, x) for x in (1e-80, *POSITIVE[1:])],
    ),
    "Laplace": (lambda m, s, x: symmetric(lambda z: -z - log(2), (x - m) / s), located(-1e9, -3, 0.01, 50)),
    "Logistic": (lambda m, s, x: lower(log_sigmoid((x - m) / s)), located(-1e9, -3, 0.01, 50)),
    "Gumbel": (lambda m, s, x: lower(-exp((m - x) / s)), located(-100, -3, 0.3, 39, 41, 1e9)),
    "Cauchy": (
        lambda m, s, x: symmetric(lambda z: log(atan(1 / z) / pi), (x - m) / s),
        located(-1e100, -2, 0.01, 1e9),
    ),
    "HalfCauchy": (lambda s, x: shares(atan(x / s), atan(s / x)), [(1.3, x) for x in (*POSITIVE, 1e100)]),
    "Uniform": (
        lambda a, b, x: shares(x - a, b - x),
        [(0.0, 2.0, 1e-50), (-1.0, 3.0, 0.5), (-5.0, 0.0, -1e-50)],
    ),
    "Exponential": (lambda r, x: upper(-r * x), list(product((1.3, 1e-12), POSITIVE))),
    "Weibull": (lambda s, k, x: upper(-((x / s) ** k)), [(1.3, k, x) for k in (0.01, 8.0) for x in POSITIVE]),
    "ContinuousBernoulli": (
        lambda t, x: shares(-expm1(-t * x) / t, expm1(t * (1 - x)) / t),
        list(product((-1e4, 1e-9, 2.0, 300.0), (1e-100, 0.3, 1 - 2**-30))),
    ),
    "RelaxedBernoulli": (
        lambda t, logit, x: lower(log_sigmoid(t * logit_of(x) - logit)),
        [(0.7, 0.5, x) for x in (1e-100, 0.3, 1 - 2**-30)],
    ),
    "Gamma": (
        lambda a, r, x: gamma(a, r * x),
        [(a, 1.3, x) for a in SHAPES for x in (*POSITIVE, 3.8, 3.9)]
        + [(1e8, 2.0, x) for x in around(5e7, 5e3)],
    ),
    "Beta": (
        lambda a, b, x: beta(a, b, logit_of(x)),
        [(a, b, x) for a, b in product(SHAPES, SHAPES) for x in (1e-100, 0.3, 1 - 2**-30)]
        + [(2.0, 1e10, x) for x in (1e-14, 1e-10, 1e-7, 0.5)]
        + [(1e8, 3e8, x) for x in around(0.25, 2e-5)],
    ),
    "StudentT": (
        lambda df, m, s, x: symmetric(
            lambda z: beta(df / 2, mpf(0.5), log(df / z**2))[0] - log(2), (x - m) / s
        ),
        [(df, 0.5, 1.3, x) for df in (0.01, 1.0, 5.0, 30.0, 1e4) for x in (-1e100, -50.0, 0.501, 4.0)],
    ),
    "VonMises": (
        lambda m, k, x: symmetric(partial(von_mises, k), x - m),
        [(0.5, k, 0.5 + x) for k in (1e-6, 2.0, 30.0, 150.0) for x in (-3.14, -1.0, 0.01, 2.0)],
    ),
    "TruncatedNormal": (
        lambda m, s, *ends: shares(
            *(mass((ends[i] - m) / s, (ends[j] - m) / s) for i, j in ((0, 2), (2, 1)))
        ),
        [(0.4, 1.3, 0.0, math.inf, x) for x in POSITIVE[1:-1]]
        + [(-1e3, 1.0, 0.0, 2.0, x) for x in (1e-12, 1e-3, 1.5)]
        + [(0.4, 1.3, -math.inf, 2.0, x) for x in (-500.0, 0.1, 1.999)],
    ),
    "NormalMixture": (
        lambda *p: mixed(p[:2], [gauss((p[6] - p[2 + k]) / p[4 + k]) for k in (0, 1)]),
        [(*p, x) for p in MIXTURES for x in (-100.0, 1e-4, 40.0)],
    ),
    "Mixture of Gamma": (
        lambda *p: mixed(p[:2], [gamma(p[2 + k], p[4]) for k in (0, 1)]),
        [(0.3, -0.5, 0.8, 9.0, x) for x in POSITIVE[:-1]],
    ),
    "ZeroInflated of Exponential": (
        lambda logit, r, x: upper(log_sigmoid(-logit) - r * x),
        [(logit, 1.3, x) for logit in (-40.0, 0.5) for x in (1e-7, 3.0, 1e3)],
    ),
    "flipped Gamma": (
        lambda a, shift, x: gamma(a, (shift - x) / 2)[::-1],
        [(3.0, 0.0, -x) for x in POSITIVE[1:]],
    ),
}

# The count is data, and so is a binomial's n.
COUNTS: dict[str, tuple[Callable[..., Tails], Sequence[tuple[Point, Point]]]] = {
    "Bernoulli": (lambda logit, _: upper(log_sigmoid(logit)), [((x,), (0,)) for x in (-100.0, 0.3, 1e4)]),
    "Categorical": (
        lambda *p: shares(sum(map(exp, p[: int(p[4]) + 1])), sum(map(exp, p[int(p[4]) + 1 : 4]))),
        [(p, (k,)) for p in ((0.3, -1.0, 1.0, 0.0), (-900.0, 0.0, 0.5, -50.0)) for k in range(3)],
    ),
    "Geometric": (
        lambda logit, k: upper((k + 1) * log_sigmoid(-logit)),
        [((logit,), (k,)) for logit in (-30.0, 0.3, 50.0) for k in (0, 7, 1e9)],
    ),
    "Poisson": (
        lambda r, k: gamma(k + 1, r)[::-1],
        [((r,), (k,)) for r in (1e-20, 3.0, 900.0) for k in (0, 4, 30, 1e6)]
        + [((1e8,), (k,)) for k in around(1e8, 1e4)],
    ),
    "Binomial": (
        lambda logit, n, k: beta(n - k, k + 1, -logit),
        [((logit,), (40, k)) for logit in (-50.0, 0.3, 9.0) for k in (0, 3, 20, 39)]
        + [((0.0,), (1e8, k)) for k in around(5e7, 5e3)]
        + [((-25.0,), (1e12, k)) for k in (0, 14, 500)],
    ),
    "NegativeBinomial": (
        lambda r, logit, k: beta(r, k + 1, logit),
        [(p, (k,)) for p in ((2.5, -0.5), (1e-6, -3.0), (1e6, 10.0)) for k in (0, 5, 1e4)],
    ),
    "Mixture of Poisson": (
        lambda *p: mixed(p[:2], [gamma(p[4] + 1, p[2 + k])[::-1] for k in (0, 1)]),
        [((0.3, -0.5, 2.0, 40.0), (k,)) for k in (0, 10, 500)],
    ),
}


def side(tails: Callable[..., Tails], index: int, *inputs: Real) -> Real:
    return tails(*inputs)[index]


def tail_cases() -> Iterator[Case]:
    densities = {name: (f, [(point, ()) for point in points]) for name, (f, points) in TAILS.items()}
    for name, (f, points) in (*densities.items(), *COUNTS.items()):
        for (point, data), (index, what) in product(points, enumerate(("log_cdf", "log_survival"))):
            yield f"{what}: {name}", point, data, partial(side, f, index)


def log_sum(terms: Sequence[Real]) -> Real:
    return log(sum(map(exp, terms)))


def multinomial(*p: Real) -> Real:
    logits, x = p[: len(p) // 2], p[len(p) // 2 :]
    terms = zip(softmax(*logits), x, strict=True)
    return loggamma(sum(x) + 1) + sum(k * log(chance) - loggamma(k + 1) for chance, k in terms)


def plackett_luce(*p: Real) -> Real:
    left, total = dict(enumerate(p[:5])), mpf(0)
    for index in p[5:]:
        total -= log_sum(list(left.values()))
        total += left.pop(int(index))
    return total


def mixture(log_prob: Fn, classes: int, *p: Real) -> list[Real]:
    """The log-density of the last input together with each component."""
    weights = softmax(*p[:classes])
    return [log(weights[k]) + log_prob(*p[classes + k : -1 : classes], p[-1]) for k in range(classes)]


def hidden_markov(log_prob: Fn, *p: Real, state: int | None = None) -> Real:
    """Three states, with one parameter each. A `state` keeps only the paths that are in it at step 1."""
    forward, moves = softmax(*p[:3]), [softmax(*p[3 * i : 3 * i + 3]) for i in (1, 2, 3)]
    for step, x in enumerate(p[15:]):
        seen = [
            forward[i] * exp(log_prob(p[12 + i], x)) * (step != 1 or state in (None, i)) for i in range(3)
        ]
        forward = [sum(seen[i] * moves[i][j] for i in range(3)) for j in range(3)]
    return log(sum(forward))


def composite_cases() -> Iterator[Case]:
    for scale, z in product((1e-10, 1.3, 1e9), (1e-12, 0.7, 40.0, 1e8)):
        for name in ("Normal", "Cauchy"):
            half = partial(lambda f, s, x: f(0, s, x) + log(2), LOG_PROB[name])
            yield f"log_prob: Half{name}", (scale, scale * z), (), half
    for logit, n, k in (
        (0.3, 7, 2),
        (-40.0, 1, 1),
        (0.0, 1e12, 5e11 + 3e6),
        (-30.0, 2**53, 900),
        (9.0, 0, 0),
    ):
        yield "log_prob: Binomial", (logit,), (n, k), lambda logit, n, k: LOG_PROB["Binomial"](n, logit, k)
    for logits, x in (
        ((0.3, -1.0, 1.0), (2, 0, 4)),
        ((0.0, -700.0, 30.0, 1.0, 2.0), (1, 3, 50, 0, 2)),
        ((0.0, 0.0, 0.0), (1e12, 1e12 + 2e6, 1e12 - 5e6)),
        ((0.0, -30.0), (1e13, 2)),
    ):
        yield "log_prob: Multinomial", logits, x, multinomial
    for logits, order in product(
        ((0.3, -1.0, 1.0, 0.0, 0.5), (900.0, 40.0, 0.0, -40.0, 1.0)),
        ((0,), (0, 1, 2), (3, 0), (4, 2, 0, 1, 3)),
    ):
        yield "log_prob: PlackettLuce", logits, order, plackett_luce
    for rows, size in ((6, 3), (4, 4), (10**15, 50), (1000, 999)):
        yield "log_prob: Subsample", (), (rows, size), lambda n, k: loggamma(n - k + 1) - loggamma(n + 1)
    many = (*(math.sin(k) for k in range(10)), *(2.0**k for k in range(10)))
    for name, classes, points, xs in (
        ("Normal", 2, MIXTURES, (-1e4, -29.0, 1e-4, 3.0)),
        ("Poisson", 2, [(0.3, -0.5, 2.0, 40.0), (0.0, -600.0, 1e-9, 1e9)], (0, 11, 1e9 + 3e4)),
        ("Exponential", 10, [many], (1e-9, 0.3, 1e4)),
    ):
        joint = partial(mixture, LOG_PROB[name], classes)
        for point, y in product(points, xs):
            yield f"log_prob: Mixture of {name}", point, (y,), partial(lambda f, *p: log_sum(f(*p)), joint)
            first = partial(lambda f, *p: softmax(*f(*p))[0], joint)
            yield f"posterior: Mixture of {name}", point, (y,), first
    for name, logit, rate, y in product(
        ("Poisson", "Exponential"), (-40.0, 0.5, 40.0), (1e-9, 3.0, 1e3), (0, 4)
    ):
        inflated = partial(zero_inflated, name)
        yield f"log_prob: ZeroInflated of {name}", (logit, rate), (y,), inflated
    yield from chain_cases()


def zero_inflated(name: str, logit: Real, rate: Real, x: Real) -> Real:
    drawn = [log_sigmoid(-logit) + LOG_PROB[name](rate, x)] if x > 0 or name == "Poisson" else []
    return log_sum(drawn + [log_sigmoid(logit)] * (x == 0))


def chain_cases() -> Iterator[Case]:
    mild = tuple(math.cos(3.0 * k) for k in range(12))
    sticky = (0.0, -400.0, -900.0, 0.0, -350.0, -800.0, -30.0, 0.0, -1.0, -700.0, -700.0, 0.0)
    wave = tuple(round(3 * math.sin(k * k), 2) for k in range(40))
    for chain, (name, f, emissions, y) in product(
        (mild, sticky),
        (
            ("Normal", lambda m, x: normal(m, 1, x), (-1.0, 0.5, 2.0), wave),
            ("Normal", lambda m, x: normal(m, 1, x), (-40.0, 0.5, 45.0), (0.3, 22.7, -41.0, 1e3, 0.0)),
            ("Poisson", LOG_PROB["Poisson"], (1e-9, 3.0, 1e3), (0, 170, 2, 950)),
        ),
    ):
        point, evidence = (*chain, *emissions), partial(hidden_markov, f)
        yield f"log_prob: HiddenMarkov of {name}", point, y, evidence
        posterior = partial(lambda f, *p: exp(f(*p, state=1) - f(*p)), evidence)
        yield f"posterior: HiddenMarkov of {name}", point, y, posterior


def row(name: str, point: Point, data: Point, f: Fn) -> list[str]:
    def given(*p: Real) -> Real:
        return f(*p, *map(mpf, data))

    values = [given(*map(mpf, point)), *slopes(given, point)]
    return [name, " ".join(map(repr, point + data)), " ".join(f"{float(y):.13g}" for y in values)]


def main() -> None:
    mp.prec = 900
    with Path(__file__).with_name("families.csv").open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["name", "inputs", "value and slopes"])
        writer.writerows(row(*case) for case in (*tail_cases(), *composite_cases()))


if __name__ == "__main__":
    main()
