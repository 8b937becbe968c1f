"""Writes convolutions.csv: values and gradients of PyTorch's convolutional layers."""

from pathlib import Path

import torch
from torch import Tensor

# The input's shape, the outputs, the kernel, the stride, the padding, and the output padding if transposed.
CASES = [
    ((2, 2, 4, 3), 3, (2, 3), (1, 1), (0, 0), None),
    ((1, 1, 6, 7), 2, (4, 4), (2, 2), (1, 1), None),
    ((3, 5, 4), 1, (3, 1), (3, 2), (2, 0), None),
    ((1, 2, 2, 3), 2, (1, 2), (2, 3), (2, 3), None),
    ((2, 2, 2, 3), 3, (2, 3), (1, 1), (0, 0), (0, 0)),
    ((1, 2, 3, 3), 1, (4, 4), (2, 2), (1, 1), (0, 1)),
    ((1, 3, 2), 3, (3, 1), (3, 2), (2, 0), (2, 1)),
    ((1, 2, 3, 4), 2, (1, 2), (2, 3), (2, 3), (1, 0)),
]


def whole(shape: tuple[int, ...]) -> Tensor:
    """Small whole numbers, whose sums and products are exact."""
    return torch.randint(-9, 10, shape).double()


def cell(numbers: tuple[int, ...] | Tensor) -> str:
    return " ".join(str(int(x)) for x in torch.as_tensor(numbers).detach().flatten())


def main() -> None:
    torch.manual_seed(0)
    lines = ["x_shape,weight_shape,stride,padding,output_padding,y_shape,x,weight,bias,g,y,dx,dweight,dbias"]
    for shape, outputs, kernel, stride, padding, extra in CASES:
        sizes = (shape[-3], outputs, kernel, stride, padding)
        layer = torch.nn.ConvTranspose2d(*sizes, extra) if extra else torch.nn.Conv2d(*sizes)
        p = {name: whole(w.shape).requires_grad_() for name, w in layer.named_parameters()}
        x = whole(shape).requires_grad_()
        y = torch.func.functional_call(layer, p, x)
        inputs, g = (x, p["weight"], p["bias"]), whole(y.shape)
        settings = (shape, p["weight"].shape, stride, padding, extra or (), y.shape)
        lines.append(",".join(map(cell, (*settings, *inputs, g, y, *torch.autograd.grad(y, inputs, g)))))
    Path(__file__).with_name("convolutions.csv").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
