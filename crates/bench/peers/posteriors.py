"""Fits a model of posteriordb in NumPyro, on one core, and compares it with its reference.

Usage: posteriors.py FOLDER NAME. It prints a line once it has a first fit. A second line has the seconds
of a second fit, the worst miss of a mean, and the lowest and highest ratio of the standard deviations.
"""

# mypy: allow-untyped-calls

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax.scipy.special import logsumexp
from numpyro import deterministic, factor, sample
from numpyro import distributions as d
from numpyro.distributions import constraints
from numpyro.infer import SVI, Predictive, Trace_ELBO, init_to_feasible
from numpyro.infer.autoguide import AutoMultivariateNormal

STEPS, PARTICLES, RATE = 10_000, 8, 0.05


def flat(name: str, support: constraints.Constraint, event: tuple[int, ...] = ()) -> jax.Array:
    return sample(name, d.ImproperUniform(support, (), event))


def schools(y: jax.Array, sigma: jax.Array) -> None:
    mu, tau = sample("mu", d.Normal(0, 5)), sample("tau", d.HalfCauchy(5))
    theta = deterministic("theta", mu + tau * sample("u", d.Normal(jnp.zeros(8))))
    sample("y", d.Normal(theta, sigma), obs=y)


def kidiq(kid_score: jax.Array, mom_iq: jax.Array) -> None:
    beta, sigma = flat("beta", constraints.real, (2,)), sample("sigma", d.HalfCauchy(2.5))
    sample("y", d.Normal(beta[0] + beta[1] * mom_iq, sigma), obs=kid_score)


def garch(y: jax.Array, sigma1: jax.Array) -> None:
    mu, alpha0 = flat("mu", constraints.real), flat("alpha0", constraints.positive)
    alpha1 = flat("alpha1", constraints.unit_interval)
    # beta1 is flat from 0 to 1 - alpha1. Given that support itself, the fit's ELBO is -inf.
    beta1 = deterministic("beta1", (1 - alpha1) * flat("share", constraints.unit_interval))
    factor("width", jnp.log1p(-alpha1))

    def step(variance: jax.Array, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        return alpha0 + alpha1 * (x - mu) ** 2 + beta1 * variance, variance

    sample("y", d.Normal(mu, jnp.sqrt(jax.lax.scan(step, sigma1**2, y)[1])), obs=y)


def gp(x: jax.Array, y: jax.Array) -> None:
    rho, alpha = sample("rho", d.Gamma(25, 4)), sample("alpha", d.HalfNormal(2))
    noise = sample("sigma", d.HalfNormal(1)) * jnp.eye(len(x))  # sigma itself, not its square
    kernel = alpha**2 * jnp.exp(-(((x[:, None] - x) / rho) ** 2) / 2)
    sample("y", d.MultivariateNormal(jnp.zeros(len(x)), kernel + noise), obs=y)


def hmm(y: jax.Array) -> None:
    moves = jnp.log(jnp.stack([sample(f"theta{i}", d.Dirichlet(jnp.ones(2))) for i in (1, 2)]))
    mu = flat("mu", constraints.positive_ordered_vector, (2,))
    factor("prior", d.Normal(jnp.array([3.0, 10.0])).log_prob(mu).sum())
    seen = d.Normal(mu).log_prob(y[:, None])

    def step(forward: jax.Array, row: jax.Array) -> tuple[jax.Array, None]:
        return logsumexp(forward[:, None] + moves, 0) + row, None

    factor("y", logsumexp(jax.lax.scan(step, seen[0], seen[1:])[0]))


def mixture(y: jax.Array) -> None:
    mu = flat("mu", constraints.ordered_vector, (2,))
    factor("prior", d.Normal(0, 2).log_prob(mu).sum())
    sigma, theta = sample("sigma", d.HalfNormal(jnp.full(2, 2.0))), sample("theta", d.Beta(5, 5))
    weights = d.Categorical(jnp.stack([theta, 1 - theta]))
    sample("y", d.MixtureSameFamily(weights, d.Normal(mu, sigma)), obs=y)


def fit(model: Callable[..., None], path: Path) -> None:
    case = json.loads(path.read_text())
    data = {name: jnp.asarray(value, float) for name, value in case["data"].items()}
    guide = AutoMultivariateNormal(model, init_loc_fn=init_to_feasible)
    adam = numpyro.optim.Adam(lambda i: RATE * (1 + jnp.cos(jnp.pi * i / STEPS)) / 2, b2=0.99)
    svi = SVI(model, guide, adam, Trace_ELBO(PARTICLES), **data)
    run = jax.jit(lambda s: jax.lax.scan(lambda s, _: svi.update(s), s, length=STEPS))
    first = svi.init(jax.random.key(0))
    state, _ = jax.block_until_ready(run(first))
    print("fitted", flush=True)
    start = time.perf_counter()
    jax.block_until_ready(run(first))
    warm = time.perf_counter() - start
    names = sorted({name.split("[")[0] for name in case["mean"]})
    draw = Predictive(
        model, guide=guide, params=svi.get_params(state), num_samples=10_000, return_sites=names
    )
    draws, misses, ratios = draw(jax.random.key(1), **data), [], []
    for entry, mean in case["mean"].items():
        name, _, index = entry.rstrip("]").partition("[")
        x = np.asarray(draws[name][:, int(index) - 1] if index else draws[name])
        misses.append(abs(x.mean() - mean) / case["sd"][entry])
        ratios.append(x.std() / case["sd"][entry])
    print(warm, max(misses), min(ratios), max(ratios))


if __name__ == "__main__":
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    numpyro.enable_x64()
    models: list[Callable[..., None]] = [schools, kidiq, garch, gp, hmm, mixture]
    folder, name = sys.argv[1:]
    fit({model.__name__: model for model in models}[name], Path(folder, f"{name}.json"))
