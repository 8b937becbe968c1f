"""The workloads in eager PyTorch, with fused Adam and no argument checks."""

# mypy: allow-untyped-calls

from worker import CHAIN_AT, THREADS, Arrays, Case, Step, serve  # isort: skip

import random
from collections.abc import Callable
from itertools import cycle

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, linear, logsigmoid

Params = dict[str, Tensor]
Losses = tuple[Tensor, Tensor]  # what is differentiated, and the loss that it stands for
torch.set_num_threads(THREADS)
torch.set_flush_denormal(True)


def mlp(p: Params, name: str, x: Tensor, activation: Callable[[Tensor], Tensor]) -> Tensor:
    i = 0
    while f"{name}.{i}.bias" in p:
        x = linear(activation(x) if i else x, p[f"{name}.{i}.weight"], p[f"{name}.{i}.bias"])
        i += 1
    return x


def surprise(logits: Tensor, x: Tensor) -> Tensor:
    """Minus the Bernoulli log-mass of each element."""
    logits, x = torch.broadcast_tensors(logits, x)
    return binary_cross_entropy_with_logits(logits, x, reduction="none")


def vae(p: Params, x: Tensor, eps: Tensor) -> Losses:
    loc, log_scale = mlp(p, "encoder", x, torch.relu_).chunk(2, -1)
    scale = log_scale.exp()
    logits = mlp(p, "decoder", torch.addcmul(loc, scale, eps), torch.relu_)
    kl = ((loc**2 + scale**2 - 1) / 2 - log_scale).sum()
    loss = (kl + binary_cross_entropy_with_logits(logits, x, reduction="sum")) / len(x)
    return loss, loss


def iwae(p: Params, x: Tensor, eps: Tensor) -> Losses:
    loc, log_scale = mlp(p, "encoder", x, torch.tanh_).chunk(2, -1)
    z = torch.addcmul(loc, log_scale.exp(), eps)
    logits = mlp(p, "decoder", z.flatten(0, 1), torch.tanh_).view(len(z), *x.shape)
    log_w = ((eps**2 - z**2) / 2 + log_scale).sum(-1) - surprise(logits, x).sum(-1)
    loss = torch.tensor(50.0).log() - log_w.logsumexp(0).mean()
    return loss, loss


def sbn(p: Params, x: Tensor, u: Tensor, by_element: bool = False) -> Losses:
    """stochgrad credits each latent with its own KL term alone, which `by_element` reproduces."""
    q = mlp(p, "encoder", x, torch.tanh)
    z = (u < q.sigmoid()).float()
    log_q = -surprise(q, z)
    kl = log_q + surprise(p["prior"], z)
    misfit = surprise(mlp(p, "decoder", z, torch.tanh), x).sum(-1, keepdim=True)
    cost = misfit + kl.sum(-1, keepdim=True)
    credit, log_q = (misfit + kl, log_q) if by_element else (cost, log_q.sum(-1, keepdim=True))
    advantage = (credit - credit.mean(0)).detach() * 4 / 3
    return cost.mean() + (advantage * log_q).sum(-1).mean(), cost[0].mean()


def leaves(arrays: Arrays) -> Params:
    return {name: torch.tensor(w).float().requires_grad_() for name, w in arrays.items()}


def training(case: Case) -> Step:
    losses: dict[str, Callable[[Params, Tensor, Tensor], Losses]]
    losses = {"vae": vae, "iwae": iwae, "sbn": sbn}
    loss, shape = losses[case.model()], case.noise_shape()
    noise = torch.rand if case.workload == "sbn" else torch.randn
    p, batches = leaves(case.weights()), cycle([torch.tensor(x) for x in case.batches()])
    adam = torch.optim.Adam(p.values(), 1e-3, fused=True)

    def step() -> None:
        adam.zero_grad()
        loss(p, next(batches), noise(shape))[0].backward()
        adam.step()

    return step, 1


def scalar(value: float) -> Tensor:
    return torch.tensor(value, dtype=torch.float64, requires_grad=True)


def chain(noise: Tensor) -> tuple[Tensor, Params]:
    a, b, s = p = [scalar(value) for value in CHAIN_AT]
    x, scale = torch.zeros_like(noise[0]), s.exp()
    for eps in noise:
        x = torch.addcmul(torch.addcmul(b, a, x).tanh_(), scale, eps)
    loss = (x**2).mean()
    return loss, dict(zip("abs", torch.autograd.grad(loss, p), strict=True))


def walk(logit: float, uniform: Callable[[], float]) -> tuple[float, Params]:
    a = scalar(logit)
    n, p = 0, a.sigmoid().item()
    while uniform() < p:
        n += 1
    loss = 0.5 * n**2
    return loss, {"a": torch.autograd.grad(loss * (n * logsigmoid(a) + logsigmoid(-a)), a)[0]}


def shapes(case: Case) -> Tensor:
    return torch.linspace(0.1, 10, case.size, dtype=torch.float64, requires_grad=True)


def prepare(case: Case) -> Step:
    def noise(*draws: int) -> Tensor:
        return torch.randn(case.size, *draws, dtype=torch.float64)

    match case.workload:
        case "chain":
            return lambda: chain(noise()), 1
        case "chain-many":
            blocks = range(case.replicates() // 10_000)
            return lambda: [chain(noise(10_000)) for _ in blocks], case.replicates()
        case "walk":
            logit = case.logit()
            return lambda: [walk(logit, random.random) for _ in range(100)], 100
        case "gamma":
            a = shapes(case)
            return lambda: torch.autograd.grad((torch._standard_gamma(a) ** 2).sum(), a), case.size
    return training(case)


def check(case: Case, given: Arrays) -> tuple[float, Arrays]:
    noise = torch.tensor(given.pop("noise"))
    loss: Tensor | float
    match case.model():
        case "chain" | "chain-many":
            loss, gradient = chain(noise.view(-1, case.size).T)
        case "walk":
            loss, gradient = walk(case.logit(), iter(noise.tolist()).__next__)
        case "gamma":
            slope = torch._standard_gamma_grad(shapes(case).detach(), noise)
            loss, gradient = (noise**2).sum(), {"shape": 2 * noise * slope}
        case name:
            x = torch.tensor(given.pop("x")).float()
            p, noise = leaves(given), noise.float()
            plain = vae if name == "vae" else iwae
            surrogate, loss = sbn(p, x, noise, True) if name == "sbn" else plain(p, x, noise)
            gradient = dict(zip(p, torch.autograd.grad(surrogate, list(p.values())), strict=True))
    return torch.as_tensor(loss).item(), {name: g.numpy() for name, g in gradient.items()}


serve(prepare, check)
