"""The workloads in eager PyTorch, with fused Adam and no argument checks."""

# mypy: allow-untyped-calls

from worker import CHAIN_AT, THREADS, Arrays, Case, Step, serve  # isort: skip

import math
import random
from collections.abc import Callable
from functools import partial
from itertools import cycle

import torch
from torch import Tensor
from torch.nn.functional import (
    binary_cross_entropy_with_logits,
    conv2d,
    conv_transpose2d,
    linear,
    logsigmoid,
    unfold,
)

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


def negative_elbo(code: Tensor, decode: Callable[[Tensor], Tensor], x: Tensor, eps: Tensor) -> Losses:
    loc, log_scale = code.chunk(2, -1)
    scale = log_scale.exp()
    logits = decode(torch.addcmul(loc, scale, eps))
    kl = ((loc**2 + scale**2 - 1) / 2 - log_scale).sum()
    loss = (kl + binary_cross_entropy_with_logits(logits, x, reduction="sum")) / len(x)
    return loss, loss


def vae(p: Params, x: Tensor, eps: Tensor) -> Losses:
    decode = partial(mlp, p, "decoder", activation=torch.relu_)
    return negative_elbo(mlp(p, "encoder", x, torch.relu_), decode, x, eps)


# For each place and tap of the last layer of `conv`, its pixel counted from 1, or 0 in the padding.
PIXELS = unfold(torch.arange(1.0, 785).view(1, 28, 28), 4, padding=1, stride=2).T.flatten().long()


def conv(p: Params, x: Tensor, eps: Tensor) -> Losses:
    def decode(z: Tensor) -> Tensor:
        h = mlp(p, "decoder", z, torch.relu_).relu_().view(len(z), 7, 7, -1).permute(0, 3, 1, 2)
        h = conv_transpose2d(h, p["up.0.weight"], p["up.0.bias"], 2, 1).relu_()
        # To one channel, a product and a scatter take half the time of conv_transpose2d.
        taps = (h.permute(0, 2, 3, 1) @ p["up.1.weight"].view(-1, 16)).flatten(1)
        return torch.zeros(len(z), 785).scatter_add_(1, PIXELS.expand_as(taps), taps)[:, 1:] + p["up.1.bias"]

    h = x.view(-1, 28, 28, 1).permute(0, 3, 1, 2)
    for name in ("down.0", "down.1"):
        h = conv2d(h, p[f"{name}.weight"], p[f"{name}.bias"], 2, 1).relu_()
    return negative_elbo(mlp(p, "encoder", h.permute(0, 2, 3, 1).flatten(1), torch.relu_), decode, x, eps)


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


LOSSES: dict[str, Callable[[Params, Tensor, Tensor], Losses]]
LOSSES = {"vae": vae, "iwae": iwae, "sbn": sbn, "conv": conv}


def leaves(arrays: Arrays, dtype: torch.dtype = torch.float32) -> Params:
    def leaf(w: Tensor) -> Tensor:
        return (w.to(memory_format=torch.channels_last) if w.ndim == 4 else w).requires_grad_()

    return {name: leaf(torch.tensor(w, dtype=dtype)) for name, w in arrays.items()}


def slopes(losses: Losses, p: Params) -> tuple[Tensor, Params]:
    return losses[1], dict(zip(p, torch.autograd.grad(losses[0], list(p.values())), strict=True))


def training(case: Case) -> Step:
    loss, shape = LOSSES[case.model()], case.noise_shape()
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


def gp(p: Params, distances: Tensor, y: Tensor) -> Losses:
    """The covariance's adjoint is written by hand, which halves the time."""
    signal = torch.addcmul(2 * p["log_height"], distances, -0.5 * (-2 * p["log_length"]).exp()).exp_()
    noise = (2 * p["log_noise"]).exp()
    with torch.no_grad():
        covariance = signal.clone()
        covariance.diagonal().add_(noise)
        factor = torch.linalg.cholesky_ex(covariance.T)[0]
        inverse = torch.cholesky_inverse(factor).T
        alpha = inverse @ y
        loss = (y @ alpha + len(y) * math.log(2 * math.pi)) / 2 + factor.diagonal().log().sum()
        adjoint = inverse.addr_(alpha, alpha, beta=0.5, alpha=-0.5)
    return signal.flatten() @ adjoint.flatten() + noise * adjoint.trace(), loss


def hmm(p: Params, y: Tensor) -> Losses:
    """The steps' matrices are multiplied in pairs, which takes far fewer calls than a loop over them."""
    seen = -0.5 * ((y[:, None] - p["means"]) * (-p["log_scales"]).exp()) ** 2 - p["log_scales"]
    tops = seen.detach().amax(1, keepdim=True)
    forward, total = p["initial"].softmax(0), tops.sum() - len(y) * math.log(2 * math.pi) / 2
    steps = (seen - tops).exp()[:, :, None] * p["transitions"].softmax(1)
    while len(steps) > 1:
        if len(steps) % 2:
            forward, steps = forward @ steps[0], steps[1:]
        steps = torch.bmm(*steps.unflatten(0, (-1, 2)).unbind(1))
        tops = steps.detach().amax((1, 2), keepdim=True)
        steps, total = steps / tops, total + tops.log().sum()
    loss = -total - (forward @ steps[0]).sum().log()
    return loss, loss


def resample(p: Params, z: Tensor | None = None) -> Losses:
    log_q = p["logits"].log_softmax(0)
    z = torch.multinomial(log_q.detach().exp(), len(log_q), replacement=True) if z is None else z
    costs = z.double() / len(z)
    return costs @ log_q.gather(0, z), costs.sum()


def at_point(case: Case, z: Tensor | None = None) -> Callable[[], tuple[Tensor, Params]]:
    """The loss and the gradient of `gp`, `hmm` or `resample`; the last on fresh draws, or on `z`."""
    p, y = leaves(case.point(), torch.float64), torch.tensor(case.series())
    match case.workload:
        case "gp":
            distances = torch.tensor(case.distances())
            return lambda: slopes(gp(p, distances, y), p)
        case "hmm":
            return lambda: slopes(hmm(p, y), p)
    return lambda: slopes(resample(p, z), p)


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
        case "gp" | "hmm" | "resample":
            return at_point(case), 1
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
        case "gp" | "hmm" | "resample":
            loss, gradient = at_point(case, noise.long())()
        case name:
            x = torch.tensor(given.pop("x")).float()
            p, noise = leaves(given), noise.float()
            loss, gradient = slopes(sbn(p, x, noise, True) if name == "sbn" else LOSSES[name](p, x, noise), p)
    return torch.as_tensor(loss).item(), {name: g.numpy() for name, g in gradient.items()}


serve(prepare, check)
