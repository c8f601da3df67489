"""Convolutions whose result is the same on every machine, to the last bit.

Weights are multiples of 2^-14 up to 2^3, and inputs multiples of 2^-10 up to 2^8. A product is then a multiple of
2^-24 up to 2^11, and a sum of 2^16 of them needs 51 bits. float64 holds 53, so no step rounds, and neither the order
of the sum nor a fused multiply-add can change it.
"""

from itertools import product

import torch
from torch import Tensor, nn
from torch.nn import functional as F

WEIGHT_BITS, LARGEST_WEIGHT = 14, 8
INPUT_BITS, LARGEST_INPUT = 10, 256
MOST_TERMS = 2**16


class ExactConv(nn.Conv2d):
    """A convolution that keeps the size. Calling it computes in floating point, for training. `exact` does not."""

    def __init__(self, inputs: int, outputs: int, size: int = 1) -> None:
        if inputs * size**2 > MOST_TERMS:
            raise ValueError(f"{inputs} channels are too many to sum exactly")
        super().__init__(inputs, outputs, size, padding=size // 2)

    def forward(self, values: Tensor) -> Tensor:
        weight = self.weight.clamp(-LARGEST_WEIGHT, LARGEST_WEIGHT)
        return F.conv2d(values.clamp(-LARGEST_INPUT, LARGEST_INPUT), weight, self.bias, padding=self.padding)

    def exact(self, values: Tensor) -> Tensor:
        """On the CPU, as one matrix product a tap: a library's convolution may use Winograd's method or an FFT."""
        assert self.bias is not None
        size, (height, width) = self.kernel_size[0], values.shape[-2:]
        weight = on_grid(self.weight, WEIGHT_BITS, LARGEST_WEIGHT).permute(2, 3, 1, 0).contiguous()
        padded = F.pad(on_grid(values, INPUT_BITS, LARGEST_INPUT), [size // 2] * 4).permute(0, 2, 3, 1)
        total = on_grid(self.bias, WEIGHT_BITS, LARGEST_INPUT).repeat(len(values) * height * width, 1)
        for row, column in product(range(size), repeat=2):
            total.addmm_(padded[:, row : row + height, column : column + width].flatten(0, 2), weight[row, column])
        return total.view(len(values), height, width, -1).permute(0, 3, 1, 2)


def on_grid(values: Tensor, bits: int, largest: float) -> Tensor:
    """The nearest multiple of 2^-bits, with ties to even. Scaling by a power of two and rounding are both exact."""
    bounded = values.detach().cpu().double().clamp(-largest, largest).nan_to_num_()
    return bounded.mul_(2**bits).round_().mul_(2**-bits)


def magnitude(symbols: Tensor) -> Tensor:
    """About log2(1 + |symbol|): straight between the powers of two, and so exact."""
    fraction, exponent = torch.frexp(symbols.detach().abs() + 1)
    return exponent + 2 * fraction - 2
