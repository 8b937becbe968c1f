"""Write extremes.csv: special functions at arguments and orders beyond the other tables, with mpmath only."""

import csv
import math
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path

from make_tables import (
    Fn,
    Point,
    Real,
    beta_cdf,
    gamma_cdf,
    inputs,
    log_beta,
    log_cdf,
    outputs,
    slope,
    truncated_cdf,
)
from mpmath import exp, log, log1p, loggamma, mp, mpf, pi, sqrt  # type: ignore[import-untyped]

Case = tuple[str, Point, list[Real]]

# Each is tabulated with its first four derivatives, on both sides of every change of method.
FAMILIES: dict[str, tuple[Fn, Point]] = {
    "stirling_remainder": (
        lambda x: loggamma(x) - (x - 0.5) * log(x) + x - log(2 * pi) / 2,
        (1e-8, 0.7, 9.9, 10.1, 14.1, 1e15),
    ),
    "log_i0": (lambda x: log(mp.besseli(0, x)), (-3.0, 1e-3, 1.0, 19.9, 20.1, 1e8)),
    "log_i0e": (lambda x: log(mp.besseli(0, x)) - x, (1e-3, 19.9, 20.1, 1e15)),
    "normal_log_cdf": (log_cdf, (-1e6, -10.0, -4.1, -3.9, 0.0, 2.0, 20.0)),
    "log_exprel": (
        lambda x: log(mp.expm1(x) / x),
        (-300.0, -1.01, -0.99, 1e-9, 0.3, 5.0, 1e4),
    ),
}


def function_cases() -> Iterator[Case]:
    for name, (f, xs) in FAMILIES.items():
        for x in xs:
            yield from ((name, (n, x), [d]) for n, d in enumerate(mp.diffs(f, mpf(x), 4)))
    for n, x in (
        *product((0, 1, 2, 7, 40), (-20.3, -0.75, -1e-5, 0.3, 11.0, 60.0)),
        (200, 50.0),
        (1000, 400.0),
    ):
        yield "polygamma", (n, x), [mp.psi(n, x)]
    for n, (x, h) in product(
        (0, 1, 3),
        ((1e-8, 1e-20), (0.5, 2.0), (3.0, 1e-9), (9.0, 0.04), (1e15, 5.0), (2.0, 1e15)),
    ):
        yield "polygamma_difference", (n, x, h), [mp.psi(n, mpf(x) + h) - mp.psi(n, x)]
    for a, b in product((1e-37, 0.5, 9.0, 11.0, 1e15), repeat=2):
        yield "log_beta", (a, b), [log_beta(mpf(a), mpf(b))]
    for x in (-0.999, -0.26, -0.24, 1e-20, 1e-3, 0.24, 0.26, 1e10):
        yield "log1pmx", (x,), [log1p(x) - x]


def tail(density: Fn, score: Fn, start: Real, step: Real) -> Real:
    """The integral of score * density from `start` to 64 steps on."""
    points = [start + step * k for k in (0, 1, 2, 4, 8, 16, 32, 64)]
    with mp.workprec(150):
        return mp.quad(
            lambda s: score(s) * density(s),
            points,
            method="gauss-legendre",
            maxdegree=4,
        )


def gamma_case(a: Real, s: Real) -> list[Real]:
    def density(t: Real) -> Real:
        return exp(a * t - exp(t) - constant)

    constant, mean = loggamma(a), mp.digamma(a)
    if a < 1e4:
        return [
            -slope(lambda a, s: gamma_cdf(a, 1, exp(s)), (a, s), 0) / density(s),
            gamma_cdf(a, 1, exp(s)),
        ]
    step = (1 if s > mean else -1) / sqrt(a)
    return [
        tail(density, lambda t: t - mean, s, step) / density(s),
        (step > 0) - tail(density, lambda t: 1, s, step),
    ]


def beta_case(a: Real, b: Real, s: Real) -> list[Real]:
    def density(t: Real) -> Real:
        return exp(-a * log1p(exp(-t)) - b * log1p(exp(t)) - constant)

    def cdf(a: Real, b: Real, s: Real) -> Real:
        return beta_cdf(a, b, 1 / (1 + exp(-s)))

    constant = log_beta(a, b)
    if min(a, b) < 1e4:
        return [*(-slope(cdf, (a, b, s), i) / density(s) for i in (0, 1)), cdf(a, b, s)]
    step = (1 if s > log(a / b) else -1) * sqrt(1 / a + 1 / b)
    in_a, in_b = (mp.digamma(a + b) - mp.digamma(p) for p in (a, b))
    return [
        tail(density, lambda t: in_a - log1p(exp(-t)), s, step) / density(s),
        tail(density, lambda t: in_b - log1p(exp(t)), s, step) / density(s),
        (step > 0) - tail(density, lambda t: 1, s, step),
    ]


def von_mises_slope(k: Real, x: Real) -> Real:
    mean = mp.besseli(1, k) / mp.besseli(0, k)
    step = min(1 / sqrt(k), (pi - x) / 64)
    return tail(lambda t: exp(k * (mp.cos(t) - mp.cos(x))), lambda t: mp.cos(t) - mean, x, step)


def draw_cases() -> Iterator[Case]:
    for a, x in product(
        (1e-37, 1e-8, 0.1, 3.0, 12.0),
        (1e-300, 0.5, 3.0, 4.9, 5.1, 7.0, 12.0, 19.0, 60.0),
    ):
        yield "Gamma", (a, math.log(x)), gamma_case(mpf(a), mpf(math.log(x)))
    for a, z in product((25.0, 40.0, 300.0, 1e5, 1e9, 1e15), (-6.0, -0.5, 0.01, 4.0)):
        s = math.log(a) + z / math.sqrt(a)
        yield "Gamma", (a, s), gamma_case(mpf(a), mpf(s))
    small = [(a, b) for a in (1e-37, 1e-8, 0.5, 3.9, 4.1, 30.0) for b in (1e-8, 1.0, 3.9, 4.1, 1e3, 1e15)]
    for (a, b), z in product((*small, (1e5, 1e15), (1e15, 1e15), (2e9, 1e9)), (-4.0, -0.01, 0.01, 2.0)):
        s = math.log((a + 1) / (b + 1)) + z * math.sqrt(1 / (a + 1) + 1 / (b + 1))
        yield "Beta", (a, b, s), beta_case(mpf(a), mpf(b), mpf(s))
    for k, z in product((1e-37, 2.0, 19.0, 21.0, 1e8, 1e18), (1e-9, 0.9, 1.1, 3.0)):
        x = z / math.sqrt(k / 2 + 1)
        yield "VonMises", (k, x), [von_mises_slope(mpf(k), mpf(x))]
    boxes = (
        (-1e-9, 1e-9),
        (3.0, 3.000001),
        (-4.1, -3.9),
        (-1e6, -1e6 + 1e-5),
        (1e4, 1e4 + 1e-3),
        (-9.0, 8.0),
    )
    for (low, high), share in product(boxes, (0.1, 0.6)):
        point = (low, high, low + share * (high - low))
        in_low, in_high, pdf = map(partial(slope, truncated_cdf, point), range(3))
        mass = mp.npdf(point[2]) / pdf
        yield (
            "TruncatedNormal",
            point,
            [-in_low / pdf, -in_high / pdf, log(mass), truncated_cdf(*map(mpf, point))],
        )


def main() -> None:
    mp.prec = 600
    with Path(__file__).with_name("extremes.csv").open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["name", "x1", "x2", "x3", "y1", "y2", "y3", "y4"])
        for name, point, values in (*function_cases(), *draw_cases()):
            writer.writerow([name, *inputs(point, 3), *outputs(values, 4)])


if __name__ == "__main__":
    main()
