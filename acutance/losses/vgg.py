"""Johnson et al., "Perceptual Losses", ECCV 2016, with the layers and weights of Real-ESRGAN."""

from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

from acutance.metrics.backbones import VGG16

_STAGE_WEIGHTS = (0.1, 0.1, 1, 1, 1)


class VGGLoss:
    """L1 between VGG16's features at the end of each stage, before the activation. `weights` is a file with VGG16's."""

    def __init__(self, weights: str | Path | None = None) -> None:
        self._vgg = VGG16(weights)

    def __call__(self, result: Tensor, target: Tensor) -> Tensor:
        with torch.no_grad():
            wanted = self._vgg(target)
        stages = zip(_STAGE_WEIGHTS, self._vgg(result), wanted, strict=True)
        return torch.stack([weight * F.l1_loss(one.float(), other.float()) for weight, one, other in stages]).sum()
