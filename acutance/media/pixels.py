"""Between stored values and what networks compute on."""

from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Pixels = NDArray[np.uint8]
ImageArray = NDArray[Any]
"""(height, width, 1 or 3) as a file holds them, in 8 or 16 bits. Floats are in 0..1, except
between a degradation and the transforms, where they are in 0..255."""
GREY_WEIGHTS = (0.298936, 0.587043, 0.114021)
"""Those of MATLAB's `rgb2gray`."""


def to_tensor(pixels: ImageArray | Tensor) -> Tensor:
    """Integers (..., height, width, 3) to floats (..., 3, height, width) in 0..1. Floats are taken to be that."""
    values = pixels if isinstance(pixels, Tensor) else torch.tensor(pixels)
    return values if values.is_floating_point() else to_unit(values.movedim(-1, -3))


def with_plain_rows(view: Pixels) -> Pixels:
    """The same image, quick to copy. numpy copies a turned or flipped view a byte at a time, and OpenCV does not."""
    if is_transposed := abs(view.strides[0]) < abs(view.strides[1]):
        view = view.swapaxes(0, 1)
    down, across = (1 if stride > 0 else -1 for stride in view.strides[:2])
    # As it lies in memory, but for the order of its rows, which numpy changes quickly.
    stored = view[::down, ::across]
    view = (stored if across == 1 else np.asarray(cv2.flip(stored, 1), view.dtype))[::down]
    return np.asarray(cv2.transpose(view), view.dtype) if is_transposed else view


def to_unit(pixels: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """Floats in 0..1, in the same layout."""
    return pixels.to(dtype) if pixels.is_floating_point() else pixels.to(dtype).div_(peak_of(pixels.dtype))


def as_floats(pixels: Tensor) -> Tensor:
    """`to_unit`, but floats keep their type."""
    return pixels if pixels.is_floating_point() else to_unit(pixels)


def from_unit(values: Tensor, dtype: torch.dtype) -> Tensor:
    """Clamped and rounded, if `dtype` is one of integers."""
    return (values if dtype.is_floating_point else values.float().clamp(0, 1).mul_(peak_of(dtype)).round_()).to(dtype)


def to_pixels(image: Tensor, bits: int = 8) -> ImageArray:
    """(..., channels, height, width) to integers (..., height, width, channels) of 8 or 16 bits."""
    pixels = from_unit(to_unit(image.detach()).nan_to_num(), torch.uint8 if bits == 8 else torch.uint16)
    return pixels.movedim(-3, -1).contiguous().cpu().numpy()


def bits_of(pixels: object) -> int:
    """The depth that a result is rounded to before it is scored against `pixels`."""
    return 16 if getattr(pixels, "dtype", None) == torch.uint16 else 8


def to_bytes(pixels: ImageArray) -> Pixels:
    if pixels.dtype == np.uint8:
        return pixels
    factor = 255 if pixels.dtype.kind == "f" else 1 / 257
    return np.asarray(cv2.convertScaleAbs(pixels, alpha=factor), np.uint8).reshape(pixels.shape)


def to_rgb(pixels: ImageArray) -> ImageArray:
    return pixels.repeat(3, axis=-1) if pixels.shape[-1] == 1 else pixels


def to_grey(pixels: ImageArray) -> ImageArray:
    """(..., 3) to (..., 1)."""
    if pixels.shape[-1] == 1:
        return pixels
    return (pixels @ np.array(GREY_WEIGHTS) + (0 if pixels.dtype.kind == "f" else 0.5)).astype(pixels.dtype)[..., None]


def peak_of(dtype: torch.dtype) -> int:
    """The value of white."""
    return 1 if dtype.is_floating_point else 65535 if dtype == torch.uint16 else 255
