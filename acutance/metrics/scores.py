"""One score for each picture of a batch in 0..1."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from acutance.errors import UserError

SSIM_WINDOW = 11
_BELL = [math.exp(-((tap - SSIM_WINDOW // 2) ** 2) / (2 * 1.5**2)) for tap in range(SSIM_WINDOW)]
_TAPS = [height / sum(_BELL) for height in _BELL]


def psnr(result: Tensor, reference: Tensor) -> Tensor:
    """At most 100 dB, so that identical pictures break no mean."""
    return -10 * (result - reference).square().reshape(len(result), -1).mean(1).clamp(min=1e-10).log10()


def ssim(result: Tensor, reference: Tensor) -> Tensor:
    """Wang et al., 2004: an 11x11 Gaussian of sigma 1.5, population covariance, only windows wholly inside."""
    if min(result.shape[-2:]) < SSIM_WINDOW:
        height, width = result.shape[-2:]
        raise UserError(f"SSIM needs pictures of at least {SSIM_WINDOW}x{SSIM_WINDOW}, and one is {width}x{height}.")
    planes = []
    # A plane at a time, so that the working set stays near the cache's size.
    for x, y in zip(result.flatten(0, 1).contiguous(), reference.flatten(0, 1).contiguous(), strict=True):
        mean_x, mean_y, squares, product = map(_local_mean, (x, y, x * x + y * y, x * y))
        both, each = mean_x * mean_y, mean_x.square() + mean_y.square()
        luminance = (2 * both + 0.01**2) / (each + 0.01**2)
        planes.append((luminance * (2 * (product - both) + 0.03**2) / (squares - each + 0.03**2)).mean())
    return torch.stack(planes).view(len(result), -1).mean(1)


def _local_mean(plane: Tensor) -> Tensor:
    # Shifted sums, since float64 convolution is slow on a CPU.
    for axis in (0, 1):
        length = plane.shape[axis] - SSIM_WINDOW + 1
        total = plane.narrow(axis, 0, length) * _TAPS[0]
        for tap in range(1, SSIM_WINDOW):
            total.add_(plane.narrow(axis, tap, length), alpha=_TAPS[tap])
        plane = total
    return plane


SCORES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {"psnr": psnr, "ssim": ssim}
