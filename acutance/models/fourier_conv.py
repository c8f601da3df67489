"""A wide convolution that a CPU restores with by Fourier transforms of small tiles, in a fraction of the products."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from acutance.models.fused import rectified_jointly
from acutance.models.network import is_exporting
from acutance.models.strips import goes_in_strips

# Below these, transforming costs more than it saves.
_LEAST_SIZE, _LEAST_FILTERS, _LEAST_PIXELS = 5, 32 * 32, 128 * 128
_TILE, _STRIP_PIXELS = 16, 2**15


class FourierConv(nn.Conv2d):
    """Keeps the size. Where it takes NNPACK's transforms, it differs from `nn.Conv2d` by rounding alone."""

    trains_as_a_plain_convolution = True
    """So the engine may cast its weights with the others'."""

    def __init__(self, inputs: int, outputs: int, size: int) -> None:
        super().__init__(inputs, outputs, size, padding=size // 2)

    def forward(self, features: Tensor) -> Tensor:
        if is_exporting() or torch.compiler.is_compiling() or not self._gains_on(features):
            return super().forward(features)
        batch, _, height, width = features.shape
        margin, weight = self.kernel_size[0] // 2, self.weight.contiguous()
        # Strips bound NNPACK's workspace, and stay in the cache while they change their layout.
        rows = (_TILE - 2 * margin) * max(1, _STRIP_PIXELS // (_TILE * width))
        result = features.new_empty(batch, height, width, self.out_channels).permute(0, 3, 1, 2)
        for sample in range(batch):
            for top in range(0, height, rows):
                start, stop = top - margin, min(top + rows, height) + margin
                strip = features[sample : sample + 1, :, max(start, 0) : stop]
                if start < 0 or stop > height:
                    strip = F.pad(strip, (0, 0, max(-start, 0), max(stop - height, 0)))
                filtered = torch._nnpack_spatial_convolution(strip.contiguous(), weight, self.bias, (0, margin))
                result[sample, :, top : top + rows] = filtered[0]
        return result

    def rectified(self, *features: Tensor) -> Tensor:
        """`relu(self(features))`, of their joined channels."""
        first, *others = features
        if not goes_in_strips(first) or self._gains_on(first):
            result: Tensor = self(torch.cat(features, dim=1) if others else first)
            return result.relu_()
        return rectified_jointly(self, features)

    def _gains_on(self, features: Tensor) -> bool:
        return (
            features.is_cpu
            and features.dtype == torch.float32
            and not (torch.is_grad_enabled() or torch.is_autocast_enabled("cpu"))
            and self.kernel_size[0] >= _LEAST_SIZE
            and self.in_channels * self.out_channels >= _LEAST_FILTERS
            and features.shape[2] * features.shape[3] >= _LEAST_PIXELS
            and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
            and torch._C._get_nnpack_enabled()
            and torch._nnpack_available()
        )
