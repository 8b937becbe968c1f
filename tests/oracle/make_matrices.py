"""Writes matrices.csv: what PyTorch gives for the cases of tests/ops/pytorch.rs."""

import math
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, linalg

Case = tuple[list[list[int]], Callable[..., Tensor]]


def numbers(shape: list[int], seed: int) -> Tensor:
    """From -1 to 1, with no pattern."""
    i = torch.arange(math.prod(shape)) + 1000 * seed
    return torch.sin((i * i % 10007 + 1).double()).reshape(shape)


def shifted(a: Tensor) -> Tensor:
    return a + 2 * math.sqrt(a.shape[-1]) * torch.eye(a.shape[-1], dtype=a.dtype)


def definite(a: Tensor) -> Tensor:
    return shifted(a @ a.mT)


def shuffled(a: Tensor) -> Tensor:
    """Well conditioned, but only if rows are swapped."""
    return shifted(a).roll(1, -2)


def places(shape: list[int], length: int) -> Tensor:
    i = torch.arange(math.prod(shape))
    return ((i * i + 1) % length).reshape(shape)


def log_prob(a: Tensor, loc: Tensor, y: Tensor) -> Tensor:
    return torch.distributions.MultivariateNormal(loc, definite(a)).log_prob(y)


CASES: dict[str, Case] = {
    "cholesky": ([[2, 3, 3]], lambda a: linalg.cholesky(definite(a))),
    "cholesky_of_the_input": ([[4, 4]], lambda a: linalg.cholesky(a + (definite(a) - a).detach())),
    "large_cholesky": ([[300, 300]], lambda a: linalg.cholesky(definite(a))),
    "solve_lower": (
        [[2, 1, 3, 3], [2, 3, 2]],
        lambda a, b: linalg.solve_triangular(shifted(a), b, upper=False),
    ),
    "large_solve_lower": (
        [[90, 90], [3, 90, 100]],
        lambda a, b: linalg.solve_triangular(shifted(a), b, upper=False),
    ),
    "solve_upper": ([[2, 3, 3], [3, 2]], lambda a, b: linalg.solve_triangular(shifted(a), b, upper=True)),
    "large_solve_upper": (
        [[2, 45, 45], [45, 1]],
        lambda a, b: linalg.solve_triangular(shifted(a), b, upper=True),
    ),
    "cholesky_solve": (
        [[20, 20], [20, 3]],
        lambda a, b: torch.cholesky_solve(b, linalg.cholesky(definite(a))),
    ),
    "solve": ([[2, 4, 4], [4]], lambda a, b: linalg.solve(shuffled(a), b)),
    "large_solve": ([[170, 170], [2, 170, 5]], lambda a, b: linalg.solve(shuffled(a), b)),
    "logdet": ([[3, 4, 4]], lambda a: linalg.slogdet(a).logabsdet),
    "large_logdet": ([[70, 70]], lambda a: linalg.slogdet(shuffled(a)).logabsdet),
    "covariance": ([[2, 5, 5], [5], [3, 2, 5]], log_prob),
    "diagonal": ([[2, 3, 3]], lambda a: a.diagonal(0, -2, -1)),
    "diag_embed": ([[2, 3]], torch.diag_embed),
    "tril": ([[2, 3, 4]], lambda a: a.tril(0) + 2 * a.tril(-1) + 4 * a.tril(2)),
    "triu": ([[2, 4, 3]], lambda a: a.triu(0) + 2 * a.triu(1) + 4 * a.triu(-2)),
    "sort": ([[2, 40, 3]], lambda x: x.sort(1).values),
    "argsort": ([[2, 40, 3]], lambda x: x.argsort(1) * x),
    "top_k": ([[3, 50]], lambda x: x.topk(4).values * x.topk(4).indices),
    "take_along_axis": ([[2, 5, 3]], lambda x: x.gather(1, places([2, 4, 3], 5))),
    "scatter_add": ([[2, 5, 3], [2, 7, 3]], lambda x, v: x.scatter_add(1, places([2, 7, 3], 5), v)),
    "pad": ([[2, 3, 2]], lambda x: torch.nn.functional.pad(x, (0, 0, 1, 2), value=0.5)),
    "squeeze": ([[2, 1, 3]], lambda x: x.squeeze(-2)),
    "view": ([[2, 3, 4]], lambda x: x.view(4, -1, 2)),
    "erfc": ([[6]], lambda x: torch.erfc(8 * x).log()),
}


def row(case: str, part: str, x: Tensor) -> str:
    flat = x.detach().flatten()
    total = (flat * numbers([len(flat)], 9)).sum() / math.sqrt(len(flat))
    digest = " ".join(f"{number:.13g}" for number in [total.item(), *flat[:4].tolist()])
    return f"{case},{part},{' '.join(map(str, x.shape))},{digest}"


def main() -> None:
    rows = ["case,part,shape,digest"]
    for case, (shapes, function) in CASES.items():
        inputs = [numbers(shape, seed).requires_grad_() for seed, shape in enumerate(shapes)]
        y = function(*inputs)
        (y * numbers(list(y.shape), 8)).sum().backward()
        rows.append(row(case, "value", y))
        for place, x in enumerate(inputs):
            assert x.grad is not None
            rows.append(row(case, f"x{place}", x.grad))
    Path(__file__).with_name("matrices.csv").write_text("\n".join(rows) + "\n")


if __name__ == "__main__":
    main()
