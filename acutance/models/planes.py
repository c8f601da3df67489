"""The channels of maps in strips as OpenCV's planes. It rearranges or filters in one pass what takes torch several."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from acutance.models.buffers import new_maps
from acutance.models.strips import goes_in_strips, restores_on_cpu

INTERPOLATIONS = {"bilinear": cv2.INTER_LINEAR, "bicubic": cv2.INTER_CUBIC}
_FEW_CHANNELS, _LONGEST_SIDE = 4, 2**15 - 2


def planar(maps: Tensor) -> Tensor:
    """With each channel in one piece, as arithmetic on a few channels likes them."""
    if not (_is_quick_to_transpose(maps) and maps.stride(1) == 1):
        return maps.contiguous()
    result = new_maps(maps.shape, maps.dtype)
    if maps.shape[1] == maps.stride(3) <= _FEW_CHANNELS:
        cv2.split(maps[0].movedim(0, -1).numpy(), [*result[0].numpy()])
    else:
        cv2.transpose(maps[0].flatten(1).T.numpy(), result[0].flatten(1).numpy())
    return result


def interleaved(maps: Tensor) -> Tensor:
    """With each pixel in one piece, as convolutions like them."""
    if not (_is_quick_to_transpose(maps) and maps.stride(3) == 1):
        return maps.contiguous(memory_format=torch.channels_last)
    result = new_maps(maps.shape, maps.dtype, interleaved=True)
    if maps.shape[1] <= _FEW_CHANNELS:
        cv2.merge([*maps[0].numpy()], result[0].movedim(0, -1).numpy())
    else:
        cv2.transpose(maps[0].flatten(1).numpy(), result[0].flatten(1).T.numpy())
    return result


def are_planes(maps: Tensor) -> bool:
    """Whether OpenCV can take the channels as they lie."""
    return (
        restores_on_cpu(maps)
        and maps.ndim == 4
        and maps.dtype == torch.float32
        and maps.stride(3) == 1
        and maps.stride(2) >= maps.shape[3]
        and max(maps.shape[2:]) <= _LONGEST_SIDE
    )


def filtered(fill: Callable[[np.ndarray, np.ndarray], object], maps: Tensor, size: Sequence[int] = ()) -> Tensor:
    """`fill` gets each channel, and the array for its result, which has the same height and width or this `size`."""
    result = new_maps((*maps.shape[:2], *(size or maps.shape[2:])), maps.dtype)
    for plane, target in zip(maps.numpy()[0], result.numpy()[0], strict=True):
        fill(plane, target)
    return result


def resized(maps: Tensor, height: int, width: int, method: int) -> Tensor:
    return filtered(
        lambda plane, to: cv2.resize(plane, (width, height), to, interpolation=method), maps, (height, width)
    )


def shuffled(cells: Tensor, factor: int) -> Tensor:
    """`pixel_shuffle`."""
    if not (restores_on_cpu(cells) and factor > 1 and are_planes(cells := planar(cells))):
        return F.pixel_shuffle(cells, factor)
    height, width = cells.shape[2:]
    result = new_maps((1, cells.shape[1] // factor**2, factor * height, factor * width), cells.dtype)
    targets = result.numpy().reshape(-1, height, factor, width, factor)
    for number, planes in enumerate(cells.numpy().reshape(-1, factor, height, width)):
        cv2.merge(list(planes), targets[number // factor, :, number % factor])
    return result


def unshuffled(maps: Tensor, factor: int) -> Tensor:
    """`pixel_unshuffle`."""
    if not (factor > 1 and are_planes(maps) and maps.stride(2) == maps.shape[3]):
        return F.pixel_unshuffle(maps, factor)
    height, width = (side // factor for side in maps.shape[2:])
    cells = new_maps((1, maps.shape[1] * factor**2, height, width), maps.dtype)
    sources = maps.numpy().reshape(-1, height, factor, width, factor)
    for number, planes in enumerate(cells.numpy().reshape(-1, factor, height, width)):
        cv2.split(sources[number // factor, :, number % factor], list(planes))
    return cells


def repeated_across(maps: Tensor) -> Tensor:
    """Each column twice."""
    if not are_planes(maps):
        return maps.repeat_interleave(2, dim=3)
    size = maps.shape[2], 2 * maps.shape[3]
    return filtered(lambda plane, to: cv2.merge((plane, plane), to.reshape(*plane.shape, 2)), maps, size)


def logarithm(fresh: Tensor) -> Tensor:
    """Of positive values. It may overwrite them."""
    if not (restores_on_cpu(fresh) and fresh.dtype == torch.float32):
        return fresh.log()
    order = sorted(range(4), key=fresh.stride, reverse=True)
    if not (values := fresh.permute(order)).is_contiguous():
        return fresh.log()
    cv2.log(line := values.view(1, -1).numpy(), line)
    return fresh


def _is_quick_to_transpose(maps: Tensor) -> bool:
    """OpenCV does it several times as fast as torch."""
    return (
        goes_in_strips(maps)
        and maps.dtype in (torch.float32, torch.uint8, torch.uint16)
        and maps.shape[1] > 1
        and maps.stride(1) > 0
        and maps.stride(2) == maps.shape[3] * maps.stride(3) > 0
    )
