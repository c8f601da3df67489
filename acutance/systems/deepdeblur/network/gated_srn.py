"""A small relative of SRN, of our own, which learns far more from a short run."""

from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from acutance.models.devices import average_pool
from acutance.models.filters import enlarged
from acutance.models.fused import add_branch, add_shuffled, convolved
from acutance.models.network import RepeatedBlock, at_least_fp32, channels_last, require_sizes
from acutance.models.planes import logarithm, planar, shuffled
from acutance.models.strips import in_strips, restores_on_cpu
from acutance.systems.deepdeblur.network.multiscale import MultiScaleNetwork
from acutance.systems.deepdeblur.network.spectrum import CELL, FREQUENCIES, REACH, local_power

# Detail and corrections are faint, and these bring them near the size that an optimiser's steps suit.
_INPUT_GAIN, _OUTPUT_GAIN = 8, 16


class GatedSRN(MultiScaleNetwork):
    """One encoder-decoder, run at each scale, whose filters are switched by an estimate of the blur.

    To deblur is to find the blur, and to apply the filter that undoes it. That is a product, which layers of ReLUs
    take long to learn. Here a coarse map, the *blur code*, starts from the local power spectrum. Each residual block
    adds what its own filters see, and multiplies their responses by gates that the code gives. The code passes from
    scale to scale, in place of SRN's LSTM.

    The encoder works at a half, a quarter and an eighth of the size, with one, two and three times `width` channels.
    """

    architecture = "gated-srn"
    works_in_strips = True

    def __init__(self, width: int = 32, blocks: int = 1, scales: int = 2) -> None:
        super().__init__()
        require_sizes(width=(width, 1, 1024), blocks=(blocks, 0, 64), scales=(scales, 1, 6))
        self.scales = scales
        self.multiple = CELL * 2 ** (scales - 1)
        widths = (width, 2 * width, 3 * width)

        def stage(level: int, count: int) -> nn.ModuleList:
            return nn.ModuleList(_GatedBlock(widths[level], width, CELL >> level + 1) for _ in range(count))

        self.read_spectrum = _SpectrumReader(width)
        self.embed = nn.Conv2d(6, width, 6, 2, bias=False)
        self.encoders = nn.ModuleList((stage(0, blocks), stage(1, blocks), stage(2, 2 * blocks)))
        self.down: Any = nn.ModuleList(nn.Conv2d(fine, coarse, 2, 2, bias=False) for fine, coarse in pairwise(widths))
        self.up: Any = nn.ModuleList(nn.Conv2d(coarse, 4 * fine, 1, bias=False) for fine, coarse in pairwise(widths))
        self.decoders = nn.ModuleList((stage(0, blocks), stage(1, blocks)))
        self.head = nn.Conv2d(width, 12, 3, padding=1, bias=False)
        self.carry = nn.Conv2d(width, width, 1)
        for weight in (self.embed.weight, *self.down.parameters()):
            nn.init.kaiming_normal_(weight, nonlinearity="linear")

    def pyramid(self, images: Tensor) -> list[Tensor]:
        shrunk = (partial(average_pool, side=2**level) for level in range(1, self.scales))
        return [images, *(in_strips(shrink, images, multiple=self.multiple, depth=3) for shrink in shrunk)]

    @torch.no_grad()
    def start_as_identity(self) -> None:
        self.head.weight.zero_()

    def _coarse_to_fine(self, images: Tensor) -> list[Tensor]:
        results: list[Tensor] = []
        pyramid = self.pyramid(images)
        correction, carried = torch.zeros_like(pyramid[-1]), None
        for blurred in reversed(pyramid):
            code = self.read_spectrum(blurred)
            if carried is not None:
                code = code + _enlarged(self.carry(_normalised(carried, self.carry)), 2)
                correction = in_strips(lambda rows: enlarged(planar(rows), 2), correction, reach=1, depth=12)
            more, carried = self._correct(blurred, correction, code)
            correction = correction + more
            results.insert(0, blurred + correction)
        return results

    def _correct(self, blurred: Tensor, correction: Tensor, code: Tensor) -> tuple[Tensor, Tensor]:
        features, skips = in_strips(self._embedded, blurred, correction, reach=2, multiple=2, depth=12), []
        for level in (0, 1):
            features, code = _through(self.encoders[level], features, code)
            skips.append(features)
            features = convolved(self.down[level], features)
        features, code = _through(self.encoders[2], features, code)
        for level in (1, 0):
            features = add_shuffled(skips.pop(), self.up[level], features)
            features, code = _through(self.decoders[level], features, code)
        return in_strips(self._correction, features, reach=1, depth=16), code

    def _embedded(self, blurred: Tensor, correction: Tensor) -> Tensor:
        # Filters that ignore brightness leave flat areas as they are.
        filters = self.embed.weight - self.embed.weight.mean((2, 3), keepdim=True)
        images = torch.cat((blurred, 2 * correction), dim=1)
        padded = F.pad(images.sub_(0.5).mul_(_INPUT_GAIN), (2, 2, 2, 2), mode="replicate")
        with torch.autocast(images.device.type, enabled=False):
            return F.conv2d(channels_last(padded), filters, stride=2)

    def _correction(self, features: Tensor) -> Tensor:
        return at_least_fp32(shuffled(convolved(self.head, features), 2).contiguous()) / _OUTPUT_GAIN


class _SpectrumReader(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(FREQUENCIES, 2 * width, 1)
        self.second = nn.Conv2d(2 * width, 2 * width, 1)
        self.third = nn.Conv2d(2 * width, width, 1)

    def forward(self, images: Tensor) -> Tensor:
        power = in_strips(lambda rows: channels_last(local_power(rows)), images, reach=REACH, multiple=CELL, depth=3)
        features = in_strips(self._read, power, reach=1, depth=FREQUENCIES // 2)
        return in_strips(lambda rows: self.third(_mean_around(rows, 5)), features, reach=2)

    def _read(self, power: Tensor) -> Any:
        features = self.first(_log_shape(power, floor=0.3, kept=0.2).div_(2))
        return F.gelu(features + self.second(F.gelu(features)))


class _GatedBlock(RepeatedBlock):
    """`cell` is how many of its pixels lie along one of the code's."""

    def __init__(self, width: int, code_width: int, cell: int) -> None:
        super().__init__()
        self._cell = cell
        self.first = nn.Conv2d(width, width, 3, padding=1, bias=False)
        # It starts linear, as a deconvolution is.
        self.rectify = nn.PReLU(width, init=1)
        self.second = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.read_energy = nn.Conv2d(width, code_width, 1)
        self.spread_code = nn.Conv2d(code_width, code_width, 3, padding=1)
        self.gates = nn.Conv2d(code_width, width, 1)
        nn.init.kaiming_normal_(self.first.weight, nonlinearity="linear")
        self.second.weight.detach().mul_(0.5)

    def forward(self, features: Tensor, code: Tensor) -> tuple[Tensor, Tensor]:
        """It may overwrite the features."""
        responses, sizes = convolved(self.first, features), {"multiple": self._cell, "depth": self.first.in_channels}
        energy = in_strips(self._energy, responses, **sizes)
        code, gates = in_strips(self._revised, code, energy, reach=3, depth=4 * code.shape[1])
        return add_branch(features, self.second, self._gated, responses, gates, reach=self._cell // 2, **sizes), code

    def _revised(self, code: Tensor, energy: Tensor) -> tuple[Tensor, Tensor]:
        """The new code, and the gates."""
        code = code + self.read_energy(_log_shape(at_least_fp32(energy), floor=1e-3, kept=0.1))
        code = code + convolved(self.spread_code, F.gelu(_mean_around(code, 3)))
        return code, self.gates(_normalised(code, self.gates)) + 0.5

    def _energy(self, responses: Tensor) -> Tensor:
        # Squares overflow fp16.
        full = responses.float() if responses.dtype == torch.float16 else responses
        return average_pool(full * full, self._cell) if self._cell > 1 else full * full

    def _gated(self, responses: Tensor, gates: Tensor) -> Any:
        gated, gates = self.rectify(responses), _enlarged(gates, self._cell)
        return gated * gates if torch.is_grad_enabled() else gated.mul_(gates)


def _through(blocks: Any, features: Tensor, code: Tensor) -> tuple[Tensor, Tensor]:
    for block in blocks:
        features, code = block(features, code)
    return features, code


def _log_shape(power: Tensor, floor: float, kept: float) -> Tensor:
    """Blur shows in the ratios between channels. Of their common level, the scene's contrast, a share is `kept`."""
    logarithms = logarithm(_mean_around(power, 3).add_(floor))
    level = (1 - kept) * logarithms.mean(1, keepdim=True)
    return logarithms - level if logarithms.requires_grad else logarithms.sub_(level)


def _mean_around(maps: Tensor, side: int) -> Tensor:
    if restores_on_cpu(maps) and not torch.is_autocast_enabled("cpu"):
        # A convolution sums faster than pooling.
        sums = F.conv2d(maps, maps.new_ones(maps.shape[1], 1, side, side), padding=side // 2, groups=maps.shape[1])
        return sums.div_(F.avg_pool2d(torch.ones_like(maps[0, :1]), side, 1, side // 2, divisor_override=1))
    return average_pool(maps, side, stride=1, padding=side // 2, count_include_pad=False)


def _normalised(maps: Tensor, reader: nn.Conv2d) -> Tensor:
    """The layer gives the width, which an exporter would not know to be fixed."""
    return F.layer_norm(maps.permute(0, 2, 3, 1), [reader.in_channels], eps=1e-3).permute(0, 3, 1, 2)


def _enlarged(maps: Tensor, factor: int) -> Tensor:
    return F.interpolate(channels_last(maps), scale_factor=factor, mode="bilinear") if factor > 1 else maps
