"""Loads the weights of a `vae train` into PyTorch, and prints their ELBO on some images.

Usage: torch_elbo.py RUN/model.safetensors t10k-images-idx3-ubyte.gz

It expects grey images, ReLU layers, Normal latents and a Bernoulli likelihood. The layers may be
of either architecture, and of any widths.
"""

import gzip
import struct
import sys
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, conv2d, conv_transpose2d, linear

PASSES = 20
BATCH = 500
IDX_HEADER = 16


def layers(weights: dict[str, Tensor], name: str) -> list[tuple[Tensor, Tensor]]:
    count = sum(key.startswith(name) and key.endswith(".weight") for key in weights)
    return [(weights[f"{name}.{i}.weight"], weights[f"{name}.{i}.bias"]) for i in range(count)]


def encode(weights: dict[str, Tensor], x: Tensor) -> tuple[Tensor, list[torch.Size]]:
    """The encoder's output, and the shape of each layer's input, which the decoder retraces."""
    shapes = []
    for i, (weight, bias) in enumerate(layers(weights, "encoder")):
        x = x.relu() if i else x
        shapes.append(x.shape)
        if weight.dim() == 4:
            x = conv2d(x, weight, bias, stride=2, padding=1)
        else:
            x = linear(x.flatten(1), weight, bias)
    return x, shapes


def decode(weights: dict[str, Tensor], x: Tensor, shapes: list[torch.Size]) -> Tensor:
    for i, (weight, bias) in enumerate(layers(weights, "decoder")):
        x, shape = x.relu() if i else x, shapes[-1 - i]
        if weight.dim() == 4:
            odd = (shape[2] % 2, shape[3] % 2)
            x = conv_transpose2d(x, weight, bias, stride=2, padding=1, output_padding=odd)
        else:
            x = linear(x, weight, bias).reshape(shape)
    return x


def terms(weights: dict[str, Tensor], grey: Tensor) -> Tensor:
    """The reconstruction and the KL, summed over images, from one binarization and one draw."""
    x = torch.bernoulli(grey)
    output, shapes = encode(weights, x)
    loc, log_scale = output.chunk(2, -1)
    logits = decode(weights, loc + log_scale.exp() * torch.randn_like(loc), shapes)
    reconstruction = -binary_cross_entropy_with_logits(logits, x, reduction="sum")
    kl = ((loc**2 + (2 * log_scale).exp() - 1) / 2 - log_scale).sum()
    return torch.stack([reconstruction, kl])


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    torch.manual_seed(0)
    weights = load_file(sys.argv[1])
    idx = gzip.decompress(Path(sys.argv[2]).read_bytes())
    count, height, width = struct.unpack(">3I", idx[4:IDX_HEADER])
    pixels = torch.frombuffer(bytearray(idx[IDX_HEADER:]), dtype=torch.uint8)
    batches = (pixels.reshape(count, 1, height, width) / 255).split(BATCH) * PASSES
    sums = torch.stack([terms(weights, grey) for grey in batches]).sum(0)
    reconstruction, kl = sums / (count * PASSES)
    print(f"ELBO {reconstruction - kl:.3f} = reconstruction {reconstruction:.3f} - KL {kl:.3f}")


if __name__ == "__main__":
    main()
