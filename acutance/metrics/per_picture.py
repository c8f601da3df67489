"""Ignite metrics that average a score over pictures and processes."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import ignite.distributed as idist
import torch
from ignite.metrics import Metric
from torch import Tensor

from acutance.metrics.protocols import PROTOCOLS, prepare
from acutance.metrics.scores import SCORES


class _Mean(Metric):
    """A process with nothing to score adds nothing, where Ignite's own metrics would raise."""

    def reset(self) -> None:
        self._total, self._pictures = 0.0, 0

    def _totals(self) -> list[float]:
        mine = torch.tensor([self._total, self._pictures], dtype=torch.float64)
        return torch.as_tensor(idist.all_reduce(mine)).tolist()


class _Score(_Mean):
    _name: str

    def __init__(
        self, protocol: str = "rgb", *, bits: int = 8, output_transform: Callable[[Any], Any] = lambda output: output
    ) -> None:
        if protocol not in PROTOCOLS:
            raise ValueError(f"protocol is {protocol!r}, but must be one of {', '.join(PROTOCOLS)}")
        self.protocol, self._bits = protocol, bits
        super().__init__(output_transform)

    def update(self, output: Sequence[Tensor]) -> None:
        scores = SCORES[self._name](*prepare(output[0], output[1], self.protocol, self._bits))
        self._total += scores.sum().item()
        self._pictures += len(scores)

    def compute(self) -> float:
        total, pictures = self._totals()
        return total / pictures if pictures else math.nan


class PSNR(_Score):
    """The mean of each picture's PSNR, for pixels in 0..1. Each frame of a 5-D batch is a picture."""

    _name = "psnr"


class SSIM(_Score):
    """The mean of each picture's SSIM, for pixels in 0..1. Equal to scikit-image's with Gaussian weights."""

    _name = "ssim"


class PictureCount(_Mean):
    """How many pictures all processes scored."""

    def update(self, output: Sequence[Tensor]) -> None:
        self._pictures += output[0].shape[:-3].numel()

    def compute(self) -> int:
        return int(self._totals()[1])
