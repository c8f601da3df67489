"""What this codec's decoder is made of. In float32 it trains. In float64 every machine gets the same bits.

That holds since the decoder uses only two kinds of operation. Single additions, products and quotients are rounded
alike by all. Longer sums, whose order is a library's choice, take `settled` values or run in `layers`, and then do not
round at all. So no root, logarithm or fused operation such as `lerp` may be used, nor a division by a constant but a
power of two.
"""

from collections.abc import Callable
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional as F

from acutance.codec.entropy.exact import on_grid
from acutance.models.planes import planar

_BITS, _LARGEST = 16, 2**18
_ONE = 127 << 23
"""The bits of 1.0 in float32."""


def is_exact(values: Tensor) -> bool:
    return values.dtype == torch.float64


def settled(values: Tensor) -> Tensor:
    return on_grid(values, _BITS, _LARGEST) if is_exact(values) else values


def total(values: Tensor, dim: int) -> Tensor:
    return settled(values).sum(dim)


def planes(features: Tensor, like: Tensor) -> Tensor:
    """A layer's output, in the type and layout that arithmetic on single channels is quick in."""
    return (
        planar(features).to(like.dtype)
        if is_exact(like)
        else features.to(like.dtype, memory_format=torch.contiguous_format)
    )


def octaves(values: Tensor) -> Tensor:
    """About log2(1 + |value|), read from a float's own bits. It has no gradient."""
    bits = values.detach().abs().add_(1).float().view(torch.int32)
    return bits.sub_(_ONE).to(values.dtype).mul_(2**-23)


def companded(values: Tensor) -> Tensor:
    """Twice the channels: each value's `octaves`, without and with its sign."""
    values = values.detach().float()
    sizes = octaves(values)
    return torch.cat([sizes, sizes.copysign(values)], dim=1)


def around(values: Tensor) -> Tensor:
    """The sum over 3x3 places."""
    padded = F.pad(values, (1, 1, 1, 1), mode="replicate")
    rows = (padded[..., :-2, :] + padded[..., 1:-1, :]).add_(padded[..., 2:, :])
    return (rows[..., :-2] + rows[..., 1:-1]).add_(rows[..., 2:])


def halved(values: Tensor) -> Tensor:
    """The means of 2x2 places."""
    values = padded_to(values, 2)
    rows = values[..., ::2, :] + values[..., 1::2, :]
    return (rows[..., ::2] + rows[..., 1::2]).mul_(0.25)


def slopes(values: Tensor) -> Tensor:
    """Twice the channels: the differences to the next column, then to the next row."""
    padded = F.pad(values, (0, 1, 0, 1), mode="replicate")
    return torch.cat([padded[..., :-1, 1:] - values, padded[..., 1:, :-1] - values], dim=1)


def padded_to(values: Tensor, multiple: int) -> Tensor:
    below, right = (-side % multiple for side in values.shape[-2:])
    return F.pad(values, (0, right, 0, below), mode="replicate") if below or right else values


def separably(operation: Callable[[Tensor], Tensor], values: Tensor) -> Tensor:
    """A linear operation on columns, then on rows, by its matrix. That is for training, and is not exact."""
    down, across = (_matrix(operation, side, values.device) for side in values.shape[-2:])
    return between(down, values, across.T)


def between(left: Tensor, values: Tensor, right: Tensor) -> Tensor:
    with torch.autocast(values.device.type, enabled=False):
        return left @ (values @ right)


@lru_cache(64)
def _matrix(operation: Callable[[Tensor], Tensor], side: int, device: torch.device) -> Tensor:
    with torch.inference_mode(False):
        return operation(torch.eye(side, dtype=torch.float64)).float().to(device)
