"""Convolutions that train in floating point, and code in whole numbers, so that every machine gets the same bits.

Inputs are rounded to at most 2^11, and each output's weights so that their sizes sum to at most 2^13. No partial sum
then passes 2^24, up to which float32 holds every whole number, so neither its order nor a fused multiply-add matters.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from acutance.errors import UserError
from acutance.models.fused import VECTOR
from acutance.models.planes import interleaved

_LARGEST_INPUT, _WEIGHTS_SUM, _LARGEST_WEIGHT = 2**11, 2**13, 2**10
_TINY = 2**-20


class Conv(nn.Conv2d):
    """Exact wherever gradients are off. It starts out keeping its input's variance, times `gain` squared."""

    def __init__(self, inputs: int, outputs: int, size: int = 1, gain: float = 1, stride: int = 1) -> None:
        super().__init__(inputs, outputs, size, stride, (size - stride) // 2)
        nn.init.normal_(self.weight, std=gain / math.sqrt(inputs * size**2))
        assert self.bias is not None
        nn.init.zeros_(self.bias)
        self._rounded: tuple[Tensor, Tensor, Tensor] | None = None

    def forward(self, values: Tensor, spare: bool = False) -> Tensor:
        """`spare` values may be overwritten."""
        if torch.is_grad_enabled():
            return super().forward(values.contiguous(memory_format=torch.channels_last))
        assert self.bias is not None
        inputs, input_unit = whole_inputs(pixels := interleaved(values.float()), spare or pixels is not values)
        weights, weight_units = self._whole_weights(self.weight.to(inputs))
        with torch.autocast(values.device.type, enabled=False):
            sums = F.conv2d(inputs, weights, None, self.stride, self.padding)[:, : self.out_channels]
        return sums.mul_(input_unit * weight_units).add_(self.bias.to(sums)[:, None, None])

    def _whole_weights(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """Rounded again only if they have changed. A CPU is quicker with whole vectors of outputs, so zeros follow."""
        if not weights.is_cpu:
            return whole_weights(weights)
        if self._rounded is None or not torch.equal(self._rounded[0], weights):
            whole, units = whole_weights(weights)
            self._rounded = weights.clone(), F.pad(whole, (0, 0) * 3 + (0, -len(whole) % VECTOR)), units
        return self._rounded[1:]


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = Conv(width, width, 3, gain=1.4), Conv(width, width, 3, gain=0.3)

    def forward(self, features: Tensor) -> Tensor:
        change: Tensor = self.second(self.first(features).relu_(), spare=True)
        return features + change if torch.is_grad_enabled() else change.add_(features)


class Head(nn.Sequential):
    """It starts at 0."""

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__(nn.ReLU(), Conv(width, width, gain=1.4), nn.ReLU(inplace=True), Conv(width, outputs, gain=0))

    def forward(self, features: Tensor) -> Tensor:
        for rectify, layer in ((self[0], self[1]), (self[2], self[3])):
            features = layer(rectify(features), spare=True)
        return features


def require_exact_sums() -> None:
    """torch has them on a CPU, unless it is told to use fewer bits. Winograd's method or an FFT would round too."""
    generator = torch.Generator().manual_seed(0)
    inputs = torch.randint(_LARGEST_INPUT, (1, 32, 32, 32), generator=generator).permute(0, 3, 1, 2)
    weights = torch.randint(_WEIGHTS_SUM // (32 * 9), (16, 32, 3, 3), generator=generator)
    single, double = (F.conv2d(inputs.to(kind), weights.to(kind)) for kind in (torch.float32, torch.float64))
    if not torch.equal(single.double(), double):
        raise UserError(
            "PyTorch rounds its convolutions here, so this machine and others would not agree on a file. "
            "Unset ONEDNN_DEFAULT_FPMATH_MODE and DNNL_DEFAULT_FPMATH_MODE, or use another build of it."
        )


def whole_inputs(values: Tensor, spare: bool = False) -> tuple[Tensor, Tensor]:
    """With what 1 stands for."""
    least, most = values.movedim(1, -1).aminmax()
    unit = torch.maximum(most, -least).clamp(min=_TINY) / _LARGEST_INPUT
    return (values.div_(unit) if spare else values / unit).round_(), unit


def whole_weights(weights: Tensor) -> tuple[Tensor, Tensor]:
    """With what 1 stands for in each output, as (outputs, 1, 1)."""
    units = weights.abs().amax((1, 2, 3), keepdim=True).clamp(min=_TINY) / _LARGEST_WEIGHT
    # Rounded twice, so that the sum which sets the scale is exact too. Rounding may add a half to each weight.
    fine = (weights / units).round_()
    coarser = (fine.abs().sum((1, 2, 3), keepdim=True) * (1 / (_WEIGHTS_SUM - weights[0].numel() / 2))).clamp(min=1)
    return fine.div_(coarser).round_(), (units * coarser)[:, 0]
