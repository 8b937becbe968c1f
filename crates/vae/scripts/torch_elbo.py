"""Loads the weights of a default `vae train` into PyTorch, and prints their ELBO on some images.

Usage: torch_elbo.py RUN/model.safetensors t10k-images-idx3-ubyte.gz

It expects ReLU layers, Normal latents and a Bernoulli likelihood, of any widths.
"""

import gzip
import sys
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, linear

PASSES = 20
IDX_HEADER = 16


def network(weights: dict[str, Tensor], name: str, x: Tensor) -> Tensor:
    layer = 0
    while f"{name}.{layer}.weight" in weights:
        x = x.relu() if layer else x
        x = linear(x, weights[f"{name}.{layer}.weight"], weights[f"{name}.{layer}.bias"])
        layer += 1
    return x


def terms(weights: dict[str, Tensor], grey: Tensor) -> Tensor:
    """The reconstruction and the KL, in nats per image, from one binarization and one draw."""
    x = torch.bernoulli(grey)
    loc, log_scale = network(weights, "encoder", x).chunk(2, -1)
    logits = network(weights, "decoder", loc + log_scale.exp() * torch.randn_like(loc))
    reconstruction = -binary_cross_entropy_with_logits(logits, x, reduction="sum")
    kl = ((loc**2 + (2 * log_scale).exp() - 1) / 2 - log_scale).sum()
    return torch.stack([reconstruction, kl]) / len(x)


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    torch.manual_seed(0)
    weights = load_file(sys.argv[1])
    pixels = bytearray(gzip.decompress(Path(sys.argv[2]).read_bytes())[IDX_HEADER:])
    columns = weights["encoder.0.weight"].shape[1]
    grey = torch.frombuffer(pixels, dtype=torch.uint8).reshape(-1, columns) / 255
    reconstruction, kl = torch.stack([terms(weights, grey) for _ in range(PASSES)]).mean(0)
    print(f"ELBO {reconstruction - kl:.3f} = reconstruction {reconstruction:.3f} - KL {kl:.3f}")


if __name__ == "__main__":
    main()
