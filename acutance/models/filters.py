"""Small fixed filters on (batch, channels, height, width) maps of any size. They export, and stay in fp32."""

import math

import cv2
import torch
from torch import Tensor
from torch.nn import functional as F

from acutance.models.network import is_exporting
from acutance.models.planes import INTERPOLATIONS, are_planes, filtered, resized
from acutance.models.strips import goes_in_strips


def halved(maps: Tensor) -> Tensor:
    """Sums of strided views, which a CPU computes several times faster than pooling. An odd edge is repeated."""
    if is_exporting() or maps.shape[-2] % 2 or maps.shape[-1] % 2:
        maps = F.pad(maps, (0, 1, 0, 1), mode="replicate")
    if are_planes(maps):
        height, width = (side // 2 for side in maps.shape[2:])
        return resized(maps[..., : 2 * height, : 2 * width], height, width, cv2.INTER_AREA)
    rows = maps[..., :-1:2, :] + maps[..., 1::2, :]
    return (rows[..., :-1:2] + rows[..., 1::2]).div_(4)


def doubled(maps: Tensor, like: Tensor) -> Tensor:
    return enlarged(maps, 2)[..., : like.shape[2], : like.shape[3]]


def enlarged(maps: Tensor, factor: int, mode: str = "bilinear") -> Tensor:
    if are_planes(maps):
        return resized(maps, factor * maps.shape[2], factor * maps.shape[3], INTERPOLATIONS[mode])
    return F.interpolate(maps, scale_factor=factor, mode=mode)


def enlarged_cells(maps: Tensor, factor: int) -> Tensor:
    """Bilinearly, as (batch, channels, factor ** 2, height, width): each pixel becomes a cell of channels."""
    padded = F.pad(maps, (1, 1, 1, 1), mode="replicate")
    wide = torch.stack(_between(padded[..., :-2], padded[..., 1:-1], padded[..., 2:], factor), dim=2)
    return torch.cat(_between(wide[..., :-2, :], wide[..., 1:-1, :], wide[..., 2:, :], factor), dim=2)


def _between(before: Tensor, own: Tensor, after: Tensor, factor: int) -> list[Tensor]:
    shifts = ((place + 0.5) / factor - 0.5 for place in range(factor))
    return [own.lerp(after if shift > 0 else before, abs(shift)) for shift in shifts]


def bounded(maps: Tensor) -> Tensor:
    """`tanh`, which a CPU computes in twice the time of a sigmoid."""
    return (2 * maps).sigmoid_().mul_(2).sub_(1) if goes_in_strips(maps) else maps.tanh()


def smoothed(maps: Tensor) -> Tensor:
    """A 3x3 binomial filter."""
    if are_planes(maps):
        return filtered(lambda plane, to: cv2.GaussianBlur(plane, (3, 3), 0, to, 0, cv2.BORDER_REPLICATE), maps)
    maps = F.pad(maps, (1, 1, 1, 1), mode="replicate")
    maps = (maps[..., :-2, :] + maps[..., 2:, :]).add_(maps[..., 1:-1, :], alpha=2)
    return (maps[..., :-2] + maps[..., 2:]).add_(maps[..., 1:-1], alpha=2).div_(16)


def smoothed_twice(maps: Tensor) -> Tensor:
    if are_planes(maps):
        return filtered(lambda plane, to: cv2.GaussianBlur(plane, (5, 5), 0, to, 0, cv2.BORDER_REFLECT), maps)
    return smoothed(smoothed(maps))


def faded_in(earlier: Tensor, later: Tensor, axis: int) -> Tensor:
    """`later`, whose start along `axis` is cross-faded from `earlier`. The axis counts from the end."""
    length = earlier.shape[axis]
    progress = (torch.arange(length, device=later.device, dtype=later.dtype) + 0.5) / max(length, 1)
    weights = (progress * math.pi / 2).sin().square().view(-1, *[1] * (-1 - axis))
    start, rest = later.split((length, later.shape[axis] - length), axis)
    return torch.cat((earlier.lerp(start, weights), rest), axis)


def gradients(maps: Tensor) -> tuple[Tensor, Tensor]:
    """Central differences along x and y."""
    if are_planes(maps):
        return _slopes(maps, 1, 0), _slopes(maps, 0, 1)
    maps = F.pad(maps, (1, 1, 1, 1), mode="replicate")
    return (maps[..., 1:-1, 2:] - maps[..., 1:-1, :-2]).div_(2), (maps[..., 2:, 1:-1] - maps[..., :-2, 1:-1]).div_(2)


def _slopes(maps: Tensor, x: int, y: int) -> Tensor:
    return filtered(lambda plane, to: cv2.Sobel(plane, -1, x, y, to, 1, 0.5, 0, cv2.BORDER_REPLICATE), maps)
