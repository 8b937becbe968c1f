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
from jax.flatten_util import ravel_pytree
from jax.scipy.linalg import cho_solve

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


def negative_elbo(code: Array, decode: Callable[[Array], Array], x: Array, eps: Array) -> Losses:
    loc, log_scale = jnp.split(code, 2, -1)
    logits = decode(loc + jnp.exp(log_scale) * eps)
    kl = ((loc**2 + jnp.exp(2 * log_scale) - 1) / 2 - log_scale).sum(-1)
    loss = (kl + surprise(logits, x).sum(-1)).mean()
    return loss, loss


def vae(p: Params, x: Array, eps: Array) -> Losses:
    decode = partial(mlp, p, "decoder", activation=jax.nn.relu)
    return negative_elbo(mlp(p, "encoder", x, jax.nn.relu), decode, x, eps)


def down(x: Array, w: Array) -> Array:
    return lax.conv_general_dilated(x, w, (2, 2), [(1, 1)] * 2, dimension_numbers=("NHWC", "WHIO", "NHWC"))


@jax.custom_vjp
def up(x: Array, w: Array) -> Array:
    """The transpose of `down`. XLA's own derivative in the weight takes over ten times as long."""
    layout = ("NHWC", "WHIO", "NHWC")
    return lax.conv_transpose(x, w, (2, 2), [(2, 2)] * 2, dimension_numbers=layout, transpose_kernel=True)


def up_adjoints(inputs: tuple[Array, Array], g: Array) -> tuple[Array, Array]:
    in_x, pull = jax.vjp(partial(down, g), inputs[1])
    return in_x, pull(inputs[0])[0]


up.defvjp(lambda x, w: (up(x, w), (x, w)), up_adjoints)


def conv(p: Params, x: Array, eps: Array) -> Losses:
    def decode(z: Array) -> Array:
        h = mlp(p, "decoder", z, jax.nn.relu).reshape(len(z), 7, 7, -1)
        for name in ("up.0", "up.1"):
            h = up(jax.nn.relu(h), p[f"{name}.weight"]) + p[f"{name}.bias"]
        return h.reshape(x.shape)

    h = x.reshape(-1, 28, 28, 1)
    for name in ("down.0", "down.1"):
        h = jax.nn.relu(down(h, p[f"{name}.weight"]) + p[f"{name}.bias"])
    return negative_elbo(mlp(p, "encoder", h.reshape(len(x), -1), jax.nn.relu), decode, x, eps)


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


LOSSES: dict[str, Callable[[Params, Array, Array], Losses]]
LOSSES = {"vae": vae, "iwae": iwae, "sbn": sbn, "conv": conv}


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


def gp(p: Params, distances: Array, y: Array) -> Losses:
    """The covariance's adjoint is written by hand, which halves the time."""
    signal = jnp.exp(2 * p["log_height"] - 0.5 * jnp.exp(-2 * p["log_length"]) * distances)
    covariance = signal + jnp.exp(2 * p["log_noise"]) * jnp.eye(len(y))
    factor = lax.linalg.cholesky(lax.stop_gradient(covariance), symmetrize_input=False)
    inverse = cho_solve((factor, True), jnp.eye(len(y)))
    alpha = inverse @ y
    loss = (y @ alpha + len(y) * np.log(2 * np.pi)) / 2 + jnp.log(jnp.diag(factor)).sum()
    return (covariance * (inverse - jnp.outer(alpha, alpha))).sum() / 2, loss


def hmm(p: Params, y: Array) -> Losses:
    """The forward-backward algorithm by hand, on rescaled probabilities.

    Differentiating the forward pass takes half as long again, and several times as long on logarithms.
    """
    seen = jax.scipy.stats.norm.logpdf(y[:, None], p["means"], jnp.exp(p["log_scales"]))
    initial, transitions = jax.nn.softmax(p["initial"]), jax.nn.softmax(p["transitions"])
    tops = seen.max(1, keepdims=True)
    likelihoods, first, moves = lax.stop_gradient((jnp.exp(seen - tops), initial, transitions))
    _, ahead = lax.scan(lambda a, e: ((a * e) @ moves / (a * e).sum(), a), first, likelihoods)
    scales = (ahead * likelihoods).sum(1, keepdims=True)
    ratios = likelihoods / scales
    _, behind = lax.scan(lambda b, r: (moves @ (b * r), b), jnp.ones_like(first), ratios, reverse=True)
    before, after = ahead * ratios, behind * ratios
    expected = (before * behind * seen).sum() + (before[:-1].T @ after[1:] * transitions).sum()
    return -expected - after[0] @ initial, -jnp.log(scales).sum() - tops.sum()


def resample(p: Params, draw: Callable[[Array], Array]) -> Losses:
    log_q = jax.nn.log_softmax(p["logits"])
    z = draw(lax.stop_gradient(jnp.exp(log_q)))
    costs = z.astype(log_q.dtype) / len(z)
    return costs @ log_q[z], costs.sum()


def at_point(case: Case, p: Params, draw: Callable[[Array], Array]) -> Losses:
    """`gp`, `hmm` or `resample`; the last on the draws that `draw` makes from probabilities."""
    match case.workload:
        case "gp":
            return gp(p, jnp.array(case.distances()), jnp.array(case.series()))
        case "hmm":
            return hmm(p, jnp.array(case.series()))
    return resample(p, draw)


def packed(case: Case) -> Step:
    """The parameters go in as one array, and the loss and gradient come out as one: a call costs less."""
    flat, unravel = ravel_pytree({name: jnp.array(w) for name, w in case.point().items()})

    def gradient(flat: Array, key: Array) -> Array:
        def draw(chances: Array) -> Array:
            return random.choice(key, case.size, (case.size,), p=chances)

        slope, loss = jax.grad(lambda flat: at_point(case, unravel(flat), draw), has_aux=True)(flat)
        return jnp.append(slope, loss)

    return gradients(gradient, flat, 1 if case.workload == "gp" else 20, 1)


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
            case "gp" | "hmm" | "resample":
                return packed(case)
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
            case "gp" | "hmm" | "resample":
                slopes = jax.grad(lambda p: at_point(case, p, lambda _: noise.astype(int)), has_aux=True)
                gradient, loss = jax.jit(slopes)(case.point())
                return float(loss), {name: np.asarray(g) for name, g in gradient.items()}
            case name:
                x = jnp.array(given.pop("x"))
                losses = partial(sbn, by_element=True) if name == "sbn" else LOSSES[name]
                gradient, loss = jax.jit(jax.grad(losses, has_aux=True))(leaves(given), x, noise)
        return float(loss), {name: np.asarray(g).T for name, g in gradient.items()}


serve(prepare, check)
