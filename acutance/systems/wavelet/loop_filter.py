"""The last step of decoding: it removes ringing, and later frames are predicted from its result."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from acutance.models.strips import in_strips
from acutance.systems.wavelet.arithmetic import around, octaves, planes
from acutance.systems.wavelet.layers import Conv, Residual


class LoopFilter(nn.Module):
    def __init__(self, width: int, blocks: int, features: int) -> None:
        super().__init__()
        self.entry, self.coarser = Conv(6, width, 6, stride=2), Conv(features, 4 * width, gain=0.3)
        self.blocks = nn.Sequential(*(Residual(width) for _ in range(blocks)))
        self.head = Conv(width, 12, 3, gain=0)

    def forward(self, prediction: Tensor, change: Tensor, features: Tensor, active: Tensor) -> Tensor:
        """What to add to `change`. The first two are in steps, and the others at a quarter of their size."""
        signals = in_strips(_signals, prediction.detach(), change.detach(), reach=1, depth=12)
        features = self.blocks(self.entry(signals).add_(F.pixel_shuffle(self.coarser(features), 2)))
        return F.pixel_shuffle(
            planes(self.head(features.relu(), spare=True), change) * F.interpolate(active / 16, None, 2), 2
        )


def _signals(prediction: Tensor, change: Tensor) -> Tensor:
    image = prediction + change
    signals = torch.cat([(9 * image).sub_(around(image)).float(), (4 * change).float()], dim=1)
    return octaves(signals).copysign_(signals)
