"""`check_gradient` on the estimators of PyTorch and JAX, which CI does not install. Run it as a script.

The draw is `z ~ N(mu, 1)`. The costs are the step `z > 0`, and `mu z`, which holds the parameter too.
"""

import time

import jax
import stochgrad as sg
import torch

COSTS = {"step": lambda mu, z: 1.0 * (z > 0) + 0 * z, "product": lambda mu, z: mu * z}


def with_torch(f, form):
    def run(p, seed):
        torch.default_generator.manual_seed(seed)
        mu = torch.tensor(p["mu"], requires_grad=True)
        q = torch.distributions.Normal(mu, 1.0, validate_args=False)
        z = q.rsample() if form == "path" else q.sample()
        return mu, q, z, f(mu, z)

    def gradient(p, seed):
        mu, q, z, cost = run(p, seed)
        score = cost.detach() * q.log_prob(z)
        surrogate = {"score": cost + score, "only the score term": score}.get(form, cost)
        return {"mu": torch.autograd.grad(surrogate, mu)[0]}

    return lambda p, seed: run(p, seed)[-1], gradient


def with_jax(f, form):
    def surrogate(p, seed):
        z = p["mu"] + jax.random.normal(jax.random.key(seed))
        if form == "path":
            return f(p["mu"], z)
        z = jax.lax.stop_gradient(z)
        log_q = jax.scipy.stats.norm.logpdf(z, p["mu"])
        return f(p["mu"], z) * jax.numpy.exp(log_q - jax.lax.stop_gradient(log_q))

    return jax.jit(surrogate), jax.jit(jax.grad(surrogate))


CASES = [
    (with_torch, "step", "path", "fail"),
    (with_torch, "step", "score", "pass"),
    (with_torch, "product", "path", "pass"),
    (with_torch, "product", "no score term", "fail"),
    (with_torch, "product", "only the score term", "fail"),
    (with_torch, "product", "score", "pass"),
    (with_jax, "step", "path", "fail"),
    (with_jax, "step", "score", "pass"),
    (with_jax, "product", "path", "pass"),
]

for library, cost, form, verdict in CASES:
    start = time.perf_counter()
    findings = sg.check_gradient(*library(COSTS[cost], form), {"mu": 0.5}, tolerance=0.2)
    seconds = time.perf_counter() - start
    print(
        library.__name__, cost, form, findings.verdict, f"{findings.draws} draws, {seconds:.0f} s", sep=" | "
    )
    assert findings.verdict == verdict
