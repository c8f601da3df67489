"""Restormer as the paper writes it, in eager fp32 NCHW. It shares weights with the fast network, and no code."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional as F


class DirectRestormer:
    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        self.weights = {key: value.clone(memory_format=torch.contiguous_format) for key, value in weights.items()}

    def __call__(self, images: Tensor) -> Tensor:
        x, skips = self.convolve("embed", images), []
        for level in range(3):
            skips.append(self.stage(f"encoders.{level}", x))
            x = F.pixel_unshuffle(self.convolve(f"down.{level}", skips[level]), 2)
        x = self.stage("encoders.3", x)
        for level in (2, 1, 0):
            x = torch.cat([F.pixel_shuffle(self.convolve(f"up.{level}", x), 2), skips[level]], 1)
            x = self.stage(f"decoders.{level}", self.convolve(f"merge.{level}", x) if level else x)
        return images + self.convolve("head", self.stage("refinement", x))

    def stage(self, name: str, x: Tensor) -> Tensor:
        number = 0
        while f"{name}.{number}.attention_norm.weight" in self.weights:
            block, number = f"{name}.{number}", number + 1
            x = x + self.attend(f"{block}.attention", self.norm(f"{block}.attention_norm", x))
            x = x + self.feed_forward(f"{block}.feed_forward", self.norm(f"{block}.feed_forward_norm", x))
        return x

    def norm(self, name: str, x: Tensor) -> Tensor:
        pixels, gain = x.flatten(2).transpose(1, 2), self.weights[f"{name}.weight"]
        deviation = torch.sqrt(pixels.var(-1, keepdim=True, correction=0) + 1e-5)
        if (bias := self.weights.get(f"{name}.bias")) is None:
            pixels = pixels / deviation * gain
        else:
            pixels = (pixels - pixels.mean(-1, keepdim=True)) / deviation * gain + bias
        return pixels.transpose(1, 2).reshape(x.shape)

    def attend(self, name: str, x: Tensor) -> Tensor:
        temperature = self.weights[f"{name}.temperature"]
        spread = self.convolve(f"{name}.spread", self.convolve(f"{name}.expand", x))
        q, k, v = (part.flatten(2).unflatten(1, (len(temperature), -1)) for part in spread.chunk(3, 1))
        weights = (F.normalize(q, dim=-1) @ F.normalize(k, dim=-1).transpose(2, 3) * temperature).softmax(-1)
        return self.convolve(f"{name}.project", (weights @ v).reshape(x.shape))

    def feed_forward(self, name: str, x: Tensor) -> Tensor:
        gate, content = self.convolve(f"{name}.spread", self.convolve(f"{name}.expand", x)).chunk(2, 1)
        return self.convolve(f"{name}.project", F.gelu(gate) * content)

    def convolve(self, name: str, x: Tensor) -> Tensor:
        weight = self.weights[f"{name}.weight"]
        return F.conv2d(x, weight, padding=weight.shape[2] // 2, groups=x.shape[1] // weight.shape[1])
