"""Write closed_forms.csv: divergences and the truncated normal where their terms cancel, with mpmath only."""

import csv
import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from pathlib import Path

from make_tables import Fn, Point, Real, log_beta
from mpmath import exp, log, loggamma, mp, mpf  # type: ignore[import-untyped]

Case = tuple[str, Point, list[Real]]


def slopes(f: Fn, point: Point) -> list[Real]:
    """Central differences, with a step and a precision far beyond what any case can cancel."""

    def slope(i: int) -> Real:
        if math.isinf(point[i]):
            return mpf(0)
        h = mp.ldexp(abs(point[i]) or 1, -300)
        up, down = (f(*(mpf(x) + s * h * (j == i) for j, x in enumerate(point))) for s in (1, -1))
        found = (up - down) / (2 * h)
        return found if abs(found) > 1e-140 else mpf(0)

    return [slope(i) for i in range(len(point))]


def discrete(q: list[Real], p: list[Real]) -> Real:
    return sum(a * log(a / b) for a, b in zip(q, p, strict=True))


def softmax(*logits: Real) -> list[Real]:
    return [exp(x) / sum(map(exp, logits)) for x in logits]


def dirichlet(*both: Real) -> Real:
    q, p = both[: len(both) // 2], both[len(both) // 2 :]
    logs = sum((a - b) * (mp.digamma(a) - mp.digamma(sum(q))) for a, b in zip(q, p, strict=True))
    return logs + sum(map(loggamma, p)) - loggamma(sum(p)) - sum(map(loggamma, q)) + loggamma(sum(q))


def gumbel(a: Real, s: Real, b: Real, t: Real) -> Real:
    return log(t / s) + mp.euler * (s / t - 1) + exp((b - a) / t + loggamma(1 + s / t)) - 1 + (a - b) / t


def von_mises(a: Real, k: Real, b: Real, c: Real) -> Real:
    i0, i1 = partial(mp.besseli, 0), partial(mp.besseli, 1)
    return log(i0(c) / i0(k)) + i1(k) / i0(k) * (k - c * mp.cos(a - b))


def tilted(q: Real, p: Real) -> Real:
    return (q - p) * (-1 / mp.expm1(-q) - 1 / q) + log(q / mp.expm1(q)) - log(p / mp.expm1(p))


SIZES = (1e-12, 1.7, 1e12)
APART = [(q, 1.3 * p) for q, p in product(SIZES, SIZES)]
LOCATED = [(gap, q, 0.0, p) for gap in (1e-6, 1e4) for q, p in APART] + [(1e4, 1.0, 0.0, 1e-12)]
PAIRS = [(a, b, 1.3 * c, 0.6 * d) for a, b, c, d in product(SIZES, repeat=4)]
LOGITS = [(q, p) for q, p in product((-50.0, 0.3, 40.0), (-60.0, -1.0, 45.0))]

DIVERGENCES: dict[str, tuple[Fn, Sequence[Point]]] = {
    "Normal": (lambda a, s, b, t: log(t / s) + (s * s + (a - b) ** 2) / (2 * t * t) - 0.5, LOCATED),
    "Laplace": (
        lambda a, s, b, t: log(t / s) + (abs(a - b) + s * exp(-abs(a - b) / s)) / t - 1,
        LOCATED,
    ),
    "Cauchy": (
        lambda a, s, b, t: log(((s + t) ** 2 + (a - b) ** 2) / (4 * s * t)),
        [*LOCATED, (1e100, 1e-100, 0.0, 2e-100)],
    ),
    "Gumbel": (gumbel, [(a, s, b, t) for a, s, b, t in LOCATED if s < 2 * t] + [(1e4, 1.0, 0.0, 1e-12)]),
    "Weibull": (
        lambda s, k, t, c: gumbel(-log(s), 1 / k, -log(t), 1 / c),
        [(s, k, t, c) for s, t in APART for k, c in ((1e12, 2.0), (2.0, 1e-12), (0.5, 3.0))],
    ),
    "Exponential": (lambda q, p: log(q / p) + p / q - 1, APART),
    "Poisson": (lambda q, p: q * log(q / p) + p - q, [*APART, (1e10, 1.00001e10)]),
    "Gamma": (
        lambda a, r, b, s: (
            (a - b) * mp.digamma(a) + loggamma(b) - loggamma(a) + b * log(r / s) + a * (s / r - 1)
        ),
        [*PAIRS, (1e12, 1e12, 2.0, 3.0), (1e10, 1.0, 1.00001e10, 1.0)],
    ),
    "Beta": (
        lambda a, b, c, d: (
            log_beta(c, d)
            - log_beta(a, b)
            + (a - c) * (mp.digamma(a) - mp.digamma(a + b))
            + (b - d) * (mp.digamma(b) - mp.digamma(a + b))
        ),
        [*PAIRS, (1e10, 1e10, 1.00001e10, 1e10)],
    ),
    "Dirichlet": (
        dirichlet,
        [(a, b, 0.4, c, d, 2.0) for a, b, c, d in PAIRS] + [(1e12, 2e12, 3e12, 1.0, 1.0, 1.0)],
    ),
    "VonMises": (von_mises, [(gap, q, 0.0, p) for gap in (1e-3, 2.0) for q, p in APART]),
    "ContinuousBernoulli": (tilted, [(q, p) for q, p in product((-1e12, 0.3, 1e12), (-3e12, -2.0, 2e12))]),
    "Bernoulli": (lambda q, p: discrete(softmax(q, 0), softmax(p, 0)), LOGITS),
    "Binomial": (lambda q, p: 10**10 * discrete(softmax(q, 0), softmax(p, 0)), [*LOGITS, (0.3, 0.30001)]),
    "Geometric": (lambda q, p: discrete(softmax(q, 0), softmax(p, 0)) / softmax(q, 0)[0], LOGITS),
    "Categorical": (lambda q, p: discrete(softmax(q, 0, -q), softmax(p, 0, -p)), LOGITS),
}


def mass(a: Real, b: Real) -> Real:
    return mp.ncdf(-a) - mp.ncdf(-b) if a > 0 else mp.ncdf(b) - mp.ncdf(a)


def truncated(what: str, loc: Real, scale: Real, low: Real, high: Real, x: Real = 0) -> Real:
    a, b, z = ((end - loc) / scale for end in (low, high, x))
    total = mass(a, b)
    first, second = (
        sum(s * t**n * mp.npdf(t) for s, t in ((1, a), (-1, b)) if mp.isfinite(t)) for n in (0, 1)
    )
    first, second = first / total, 1 + second / total
    if what == "cdf":
        return mass(a, z) / total
    return {
        "mean": loc + scale * first,
        "variance": scale**2 * (second - first**2),
        "entropy": log(mp.sqrt(2 * mp.pi) * scale * total) + second / 2,
        "log_prob": log(mp.npdf(z) / (scale * total)),
    }[what]


def truncated_cases() -> Iterator[Case]:
    boxes: list[Point] = [(3.0, 1e-4, 0.0, 1.0), (0.4, 1.3, -1.0, 2.0), (0.0, 1.0, -8.0, 9.0)]
    for distance, width in product((0.5, 3.0, 40.0, 1e3, 1e5), (1e-6, 1e-3, 0.9, math.inf)):
        boxes += [(-2 * distance, 2.0, 0.0, 2 * width), (0.5 * distance, 0.5, -0.5 * width, 0.0)]
    for box in boxes:
        loc, scale, low, high = box
        for what in ("mean", "variance", "entropy"):
            f = partial(truncated, what)
            yield what, box, [f(*map(mpf, box)), *slopes(f, box)]
        near, sign = (low, 1) if loc < high else (high, -1)
        spread = min(high - low, scale * min(1.0, scale / abs(near - loc)))
        point = (*box, near + sign * 0.3 * spread)
        log_prob, cdf = partial(truncated, "log_prob"), partial(truncated, "cdf")
        yield "log_prob", point, [log_prob(*map(mpf, point)), *slopes(log_prob, point)]
        *in_parameters, pdf = slopes(cdf, point)
        yield "cdf", point, [cdf(*map(mpf, point)), *in_parameters, pdf]
        yield "draw", point, [mpf(point[4]), *(-slope / pdf for slope in in_parameters), mpf(0)]


def divergence_cases() -> Iterator[Case]:
    for name, (f, points) in DIVERGENCES.items():
        for point in points:
            yield name, point, [f(*map(mpf, point)), *slopes(f, point)]


def main() -> None:
    mp.prec = 1200
    with Path(__file__).with_name("closed_forms.csv").open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["name", "inputs", "value and slopes"])
        for name, point, values in (*truncated_cases(), *divergence_cases()):
            writer.writerow([name, " ".join(map(repr, point)), " ".join(f"{float(y):.13g}" for y in values)])


if __name__ == "__main__":
    main()
