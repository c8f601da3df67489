"""MATLAB's `imresize` for 8-bit pictures, bit for bit. Super-resolution data sets are made with it."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from acutance.media.pixels import Pixels


def shrink(pixels: Pixels, scale: int) -> Pixels:
    """Rows and columns past the last multiple of `scale` are dropped first."""
    height, width = (side // scale for side in pixels.shape[:2])
    return _resize(pixels[: height * scale, : width * scale], height, width)


def enlarge(pixels: Pixels, scale: int) -> Pixels:
    return _resize(pixels, pixels.shape[0] * scale, pixels.shape[1] * scale)


def _resize(pixels: Pixels, height: int, width: int) -> Pixels:
    """The height first, then the width, rounded to bytes after each."""
    for size in (height, width):
        places, weights = _taps(len(pixels), size)
        total = np.zeros((size, *pixels.shape[1:]))
        for rows, weight in zip(places, weights, strict=True):
            total += pixels[rows] * weight[:, None, None]
        pixels = np.ascontiguousarray(np.floor(total + 0.5).clip(0, 255).astype(np.uint8).swapaxes(0, 1))
    return pixels


@lru_cache(maxsize=32)
def _taps(before: int, after: int) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """For each tap and output pixel, an input pixel and its weight. Shrinking widens the kernel against aliasing."""
    stretch = max(1.0, before / after)
    centres = (np.arange(after) + 0.5) * (before / after) - 0.5
    places = np.floor(centres - 2 * stretch).astype(np.int64) + np.arange(1, math.ceil(4 * stretch) + 1)[:, None]
    distance = np.abs(places - centres) / stretch
    # Keys's cubic with a = -0.5.
    near, far = (1.5 * distance - 2.5) * distance**2 + 1, ((2.5 - 0.5 * distance) * distance - 4) * distance + 2
    weights = np.where(distance <= 1, near, np.where(distance < 2, far, 0))
    places %= 2 * before
    return np.minimum(places, 2 * before - 1 - places), weights / weights.sum(0)
