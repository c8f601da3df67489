"""D2C-SR as the paper writes it, in eager fp32 NCHW. It shares weights with the fast network, and no code."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional as F


class DirectD2CSR:
    def __init__(self, weights: Mapping[str, Tensor], blocks: int) -> None:
        self.weights = {
            key.removeprefix("divergence."): value.clone(memory_format=torch.contiguous_format)
            for key, value in weights.items()
        }
        self.blocks = blocks

    def __call__(self, images: Tensor) -> Tensor:
        root = self.convolve("embed", self.convolve("subtract_mean", images))
        parents = [self.trunk(f"parents.{index}", root) for index in range(2)]
        guesses = [self.leaf(f"leaves.{index}", parents[index // 2], root) for index in range(4)]
        x = torch.cat(guesses, 1)
        for layer in range(3):
            x = F.relu(self.convolve(f"convergence.layers.{layer}", x))
        shares = x.softmax(1).split(1, 1)
        return torch.stack([guess * share for guess, share in zip(guesses, shares, strict=True)]).sum(0)

    def leaf(self, name: str, parent: Tensor, root: Tensor) -> Tensor:
        x = self.convolve(f"{name}.join_parent", self.trunk(f"{name}.trunk", parent)) + parent
        x, layer = self.convolve(f"{name}.join_root", x) + root, 0
        while f"{name}.upsample.{layer}.weight" in self.weights:
            wide = self.convolve(f"{name}.upsample.{layer}", x)
            x, layer = F.pixel_shuffle(wide, math.isqrt(wide.shape[1] // x.shape[1])), layer + 2
        return self.convolve("add_mean", self.convolve(f"{name}.to_colour", x))

    def trunk(self, name: str, x: Tensor) -> Tensor:
        for group in (f"{name}.0.layers", f"{name}.1.layers"):
            inner = x
            for block in range(self.blocks):
                inner = self.block(f"{group}.{block}", inner)
            x = x + self.convolve(f"{group}.{self.blocks}", inner)
        return self.convolve(f"{name}.2", x)

    def block(self, name: str, x: Tensor) -> Tensor:
        change = self.convolve(f"{name}.second", F.relu(self.convolve(f"{name}.first", x)))
        squeezed = F.relu(self.convolve(f"{name}.squeeze", F.adaptive_avg_pool2d(change, 1)))
        return x + change * self.convolve(f"{name}.excite", squeezed).sigmoid()

    def convolve(self, name: str, x: Tensor) -> Tensor:
        weight = self.weights[f"{name}.weight"]
        return F.conv2d(x, weight, self.weights.get(f"{name}.bias"), padding=weight.shape[2] // 2)
