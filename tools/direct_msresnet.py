"""MSResNet as the paper writes it, in eager fp32 NCHW. It shares weights with the fast network, and no code."""

from collections.abc import Mapping

import numpy as np
import torch
from skimage.transform import pyramid_gaussian
from torch import Tensor
from torch.nn import functional as F


class DirectMSResNet:
    def __init__(self, weights: Mapping[str, Tensor], blocks: int, scales: int) -> None:
        self.weights = {key: value.clone(memory_format=torch.contiguous_format) for key, value in weights.items()}
        self.blocks, self.scales = blocks, scales

    def pyramid(self, image: Tensor) -> list[Tensor]:
        """Of one image, (1, 3, height, width). The authors' loader does this, so the benchmark leaves it out."""
        levels = pyramid_gaussian(image[0].cpu().numpy(), self.scales - 1, channel_axis=0)
        return [torch.tensor(np.ascontiguousarray(level[None])).to(image) for level in levels]

    def __call__(self, pyramid: list[Tensor]) -> Tensor:
        carried: list[Tensor] = []
        for level in reversed(range(self.scales)):
            name = f"bodies.{level}.layers"
            x = self.convolve(f"{name}.0", torch.cat([255 * pyramid[level] - 127.5, *carried], 1))
            for block in (f"{name}.{number + 1}" for number in range(self.blocks)):
                x = x + self.convolve(f"{block}.second", F.relu(self.convolve(f"{block}.first", x)))
            x = self.convolve(f"{name}.{self.blocks + 1}", x)
            if level:
                carried = [F.pixel_shuffle(self.convolve(f"carriers.{level}", x), 2)]
        return (x + 127.5) / 255

    def convolve(self, name: str, x: Tensor) -> Tensor:
        return F.conv2d(x, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"], padding=2)
