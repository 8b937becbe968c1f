"""The vega of a barrier option by the score of each step, written by hand, on one core.

It prints the mean and the variance of one path's estimate, and its microseconds.
"""

# mypy: allow-untyped-calls

import math
import os
import sys
import time
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

STEPS, BATCH, BATCHES = 50, 2048, 100
SIGMA, DT = 0.25, 1 / STEPS
DRIFT, SPREAD = (0.03 - SIGMA**2 / 2) * DT, SIGMA * math.sqrt(DT)
Estimates = Callable[[int], NDArray[np.float64]]


def with_jax() -> Estimates:
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    jax.config.update("jax_default_prng_impl", "philox2x32")
    State = tuple[jax.Array, jax.Array, jax.Array]

    def step(state: State, z: jax.Array) -> tuple[State, None]:
        log_price, highest, score = state
        log_price += DRIFT + SPREAD * z
        return (
            log_price,
            jnp.maximum(highest, log_price),
            score + (z * z - 1) / SIGMA - z * math.sqrt(DT),
        ), None

    @jax.jit
    def estimates(seed: int) -> jax.Array:
        noise, zero = jax.random.normal(jax.random.key(seed), (STEPS, BATCH)), jnp.zeros(BATCH)
        (log_price, highest, score), _ = jax.lax.scan(step, (zero, zero, zero), noise)
        return (
            math.exp(-0.03) * (highest < math.log(1.3)) * jnp.maximum(100 * jnp.expm1(log_price), 0) * score
        )

    return lambda seed: np.asarray(estimates(seed))


def with_torch() -> Estimates:
    import torch

    torch.set_num_threads(1)

    def estimates(seed: int) -> NDArray[np.float64]:
        z = torch.randn(BATCH, STEPS, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))
        log_prices = (DRIFT + SPREAD * z).cumsum(1)
        score = (z.square().sum(1) - STEPS) / SIGMA - z.sum(1) * math.sqrt(DT)
        payoff = (log_prices.amax(1) < math.log(1.3)) * (100 * log_prices[:, -1].expm1()).relu()
        return np.asarray(math.exp(-0.03) * payoff * score)

    return estimates


def main() -> None:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    estimates = with_jax() if sys.argv[1] == "JAX" else with_torch()
    estimates(BATCHES)
    start = time.perf_counter()
    batches = [estimates(seed) for seed in range(BATCHES)]
    seconds = time.perf_counter() - start
    print(np.mean(batches), np.var(batches), 1e6 * seconds / (BATCH * BATCHES))


if __name__ == "__main__":
    main()
