"""The plain layers of `RecurrentFusion`, and its colour space."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from acutance.models.fused import add_branch, add_shuffled, convolved
from acutance.models.network import RepeatedBlock

CORRECTION = 0.1
"""Corrections are small beside pixel values, and features are about 1."""
_RED, _GREEN, _BLUE = 0.299, 0.587, 0.114


def conv(inputs: int, outputs: int, kernel: int = 3, *, zero: bool = False) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2)
    assert layer.bias is not None
    nn.init.zeros_(layer.bias)
    if zero:
        nn.init.zeros_(layer.weight)
    return layer


class Block(RepeatedBlock):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = conv(width, width), conv(width, width)

    def forward(self, features: Tensor) -> Tensor:
        """It may overwrite them."""
        return add_branch(features, self.second, partial(convolved, self.first, slope=0.1), features, reach=1, depth=16)


class Level(nn.Module):
    """Residual blocks, which first get what the `coarser` levels below have made of the same features."""

    def __init__(self, width: int, blocks: int, coarser: int = 0) -> None:
        super().__init__()
        self.below: Any = None
        if coarser:
            down, up = nn.Conv2d(width, width, 2, stride=2), conv(width, 4 * width, kernel=1, zero=True)
            self.below = nn.ModuleList((down, Level(width, blocks, coarser - 1), up))
        self.blocks = nn.Sequential(*(Block(width) for _ in range(blocks)))

    def forward(self, features: Tensor) -> Tensor:
        """It may overwrite them."""
        if self.below is not None:
            down, level, up = self.below
            features = add_shuffled(features, up, level(convolved(down, features)))
        result: Tensor = self.blocks(features)
        return result


def to_luma_and_chroma(images: Tensor) -> Tensor:
    """BT.601's luma, centred on 0, and how far blue and red are from it. Autocast would round a matrix product."""
    red, green, blue = images.split(1, dim=1)
    luma = _RED * red + _GREEN * green + _BLUE * blue
    return torch.cat((luma - 0.5, blue - luma, red - luma), dim=1)


def from_luma_and_chroma(luma: Tensor, chroma: Tensor) -> Tensor:
    blue, red = chroma.split(1, dim=1)
    return torch.cat((red, (-_RED / _GREEN) * red - (_BLUE / _GREEN) * blue, blue), dim=1) + (luma + 0.5)
