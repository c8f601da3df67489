"""How far a restored frame is from its target. Frames are (..., channels, height, width) in 0..1."""

import math
from collections.abc import Callable

from torch import Tensor
from torch.nn import functional as F

# The error at 40 dB. Without a floor, a sample that is already right would outweigh all others.
_FLOOR = 1e-4

Loss = Callable[[Tensor, Tensor], Tensor]
"""From a result and its target to the mean over the batch."""
l1: Loss = F.l1_loss
mse: Loss = F.mse_loss


def mse_plus_l1(result: Tensor, target: Tensor) -> Tensor:
    """The loss of MTU's paper."""
    return F.mse_loss(result, target) + F.l1_loss(result, target)


def log_mse(result: Tensor, target: Tensor) -> Tensor:
    """Each sample counts by its PSNR, so that mild blur is learned beside heavy blur. Zero for a perfect result."""
    return ((result - target).square().mean((-3, -2, -1)) / _FLOOR).log1p().mean()


def psnr_gain(source: Tensor, result: Tensor, target: Tensor) -> Tensor:
    """In dB over `source`. Unlike a loss, it hardly depends on how hard the batch is, and so shows learning."""
    return (log_mse(source, target) - log_mse(result.detach(), target)) * (10 / math.log(10))
