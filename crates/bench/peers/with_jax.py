"""The workloads in JAX, each jitted whole, with its buffers donated."""

# mypy: allow-untyped-calls

from worker import CHAIN_AT, Arrays, Case, Step, serve  # isort: skip

import os
from collections.abc import Callable
from functools import partial
from itertools import count, cycle

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax, random

Params = dict[str, Array]
Losses = tuple[Array, Array]  # what is differentiated, and the loss that it stands for
State = tuple[Params, Params, Params, Array]
# Handing a call to another thread costs more than the scalar workloads do.
jax.config.update("jax_cpu_enable_async_dispatch", False)
# The fastest generator on a CPU: with JAX's default, threefry2x32, `chain` takes twice as long.
jax.config.update("jax_default_prng_impl", os.environ.get("JAX_DEFAULT_PRNG_IMPL", "philox2x32"))


def mlp(p: Params, name: str, x: Array, activation: Callable[[Array], Array]) -> Array:
    rows, x, i = x.shape[:-1], x.reshape(-1, x.shape[-1]), 0
    while f"{name}.{i}.bias" in p:
        x = (activation(x) if i else x) @ p[f"{name}.{i}.weight"] + p[f"{name}.{i}.bias"]
        i += 1
    return x.reshape(*rows, -1)


def surprise(logits: Array, x: Array) -> Array:
    """Minus the Bernoulli log-mass of each element."""
    return jax.nn.softplus(logits) - x * logits


def vae(p: Params, x: Array, eps: Array) -> Losses:
    loc, log_scale = jnp.split(mlp(p, "encoder", x, jax.nn.relu), 2, -1)
    logits = mlp(p, "decoder", loc + jnp.exp(log_scale) * eps, jax.nn.relu)
    kl = ((loc**2 + jnp.exp(2 * log_scale) - 1) / 2 - log_scale).sum(-1)
    loss = (kl + surprise(logits, x).sum(-1)).mean()
    return loss, loss


def iwae(p: Params, x: Array, eps: Array) -> Losses:
    loc, log_scale = jnp.split(mlp(p, "encoder", x, jnp.tanh), 2, -1)
    z = loc + jnp.exp(log_scale) * eps
    logits = mlp(p, "decoder", z, jnp.tanh)
    log_w = ((eps**2 - z**2) / 2 + log_scale).sum(-1) - surprise(logits, x).sum(-1)
    loss = jnp.log(50.0) - jax.nn.logsumexp(log_w, 0).mean()
    return loss, loss


def sbn(p: Params, x: Array, u: Array, by_element: bool = False) -> Losses:
    """stochgrad credits each latent with its own KL term alone, which `by_element` reproduces."""
    q = mlp(p, "encoder", x, jnp.tanh)
    z = (u < jax.nn.sigmoid(q)).astype(jnp.float32)
    log_q = -surprise(q, z)
    kl = log_q + surprise(p["prior"], z)
    misfit = surprise(mlp(p, "decoder", z, jnp.tanh), x).sum(-1, keepdims=True)
    cost = misfit + kl.sum(-1, keepdims=True)
    credit, log_q = (misfit + kl, log_q) if by_element else (cost, log_q.sum(-1, keepdims=True))
    advantage = lax.stop_gradient(credit - credit.mean(0)) * 4 / 3
    return cost.mean() + (advantage * log_q).sum(-1).mean(), cost[0].mean()


LOSSES: dict[str, Callable[[Params, Array, Array], Losses]] = {"vae": vae, "iwae": iwae, "sbn": sbn}


def leaves(arrays: Arrays) -> Params:
    """Weights are held as [inputs, outputs], which XLA multiplies without a transpose."""
    return {name: jnp.array(w.T.astype(np.float32)) for name, w in arrays.items()}


def training(case: Case) -> Step:
    noise = random.uniform if case.workload == "sbn" else random.normal
    slope = jax.grad(LOSSES[case.model()], has_aux=True)
    batches = cycle([jnp.array(x) for x in case.batches()])

    @partial(jax.jit, donate_argnums=0)
    def adam(state: State, x: Array) -> State:
        p, m, v, t = state
        g, _ = slope(p, x, noise(random.key(t), case.noise_shape()))
        m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, g)
        v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, g)
        rate = 1e-3 * jnp.sqrt(1 - 0.999**t) / (1 - 0.9**t)
        p = jax.tree.map(lambda p, m, v: p - rate * m / (jnp.sqrt(v) + 1e-8), p, m, v)
        return p, m, v, t + 1

    zeros = {name: 0 * w for name, w in case.weights().items()}
    state = (leaves(case.weights()), leaves(zeros), leaves(zeros), jnp.int32(1))

    def step() -> None:
        nonlocal state
        state = adam(state, next(batches))
        state[-1].block_until_ready()

    return step, 1


def chain(p: Array, noise: Array) -> Array:
    def step(x: Array, eps: Array) -> tuple[Array, None]:
        return jnp.tanh(p[0] * x + p[1]) + jnp.exp(p[2]) * eps, None

    return (lax.scan(step, jnp.zeros(noise.shape[1:]), noise)[0] ** 2).mean()


def walk(a: Array, uniform: Callable[[Array], Array]) -> tuple[Array, Array]:
    """The score term is written by hand: reverse mode does not cross a while loop."""
    p = jax.nn.sigmoid(a)
    n = lax.while_loop(lambda n: uniform(n) < p, lambda n: n + 1, jnp.array(0))
    return 0.5 * n**2, 0.5 * n**2 * (n * (1 - p) - p)


def gradients(gradient: Callable[[Array, Array], Array], at: Array, calls: int, units: int) -> Step:
    """A step of `calls` separate calls, each with a fresh seed."""
    seeded, seeds = jax.jit(lambda p, seed: gradient(p, random.key(seed))), count()

    def step() -> None:
        with jax.enable_x64(True):
            for _ in range(calls):
                seeded(at, next(seeds)).block_until_ready()

    return step, calls * units


def prepare(case: Case) -> Step:
    def chains(p: Array, key: Array, *draws: int) -> Array:
        slope: Array = jax.grad(chain)(p, random.normal(key, (case.size, *draws)))
        return slope

    def many(p: Array, key: Array) -> Array:
        keys = random.split(key, case.replicates() // 1000)
        slopes: Array = lax.map(lambda key: chains(p, key, 1000), keys)
        return slopes.mean(0)

    def walks(a: Array, key: Array) -> Array:
        return walk(a, lambda n: random.uniform(random.fold_in(key, n)))[1]

    if case.networks():
        return training(case)
    with jax.enable_x64(True):
        match case.workload:
            case "chain":
                return gradients(chains, jnp.array(CHAIN_AT), 20, 1)
            case "chain-many":
                return gradients(many, jnp.array(CHAIN_AT), 1, case.replicates())
            case "walk":
                return gradients(walks, jnp.array(case.logit()), 100, 1)
        gamma = jax.grad(lambda shape, key: (random.gamma(key, shape) ** 2).sum())
        return gradients(gamma, jnp.linspace(0.1, 10, case.size), 1, case.size)


def check(case: Case, given: Arrays) -> tuple[float, Arrays]:
    with jax.enable_x64(not case.networks()):
        noise = jnp.array(given.pop("noise"))
        match case.model():
            case "chain" | "chain-many":
                noise = noise.reshape(-1, case.size).T
                loss, slope = jax.jit(jax.value_and_grad(chain))(jnp.array(CHAIN_AT), noise)
                gradient = dict(zip("abs", slope, strict=True))
            case "walk":
                loss, slope = jax.jit(lambda a: walk(a, lambda n: noise[n]))(case.logit())
                gradient = {"a": slope}
            case "gamma":
                slope = lax.random_gamma_grad(jnp.linspace(0.1, 10, case.size), noise)
                loss, gradient = (noise**2).sum(), {"shape": 2 * noise * slope}
            case name:
                x = jnp.array(given.pop("x"))
                losses = partial(sbn, by_element=True) if name == "sbn" else LOSSES[name]
                gradient, loss = jax.jit(jax.grad(losses, has_aux=True))(leaves(given), x, noise)
        return float(loss), {name: np.asarray(g).T for name, g in gradient.items()}


serve(prepare, check)
