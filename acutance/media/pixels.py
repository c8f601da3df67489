"""Between stored bytes and what networks compute on."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Pixels = NDArray[np.uint8]
GREY_WEIGHTS = (0.298936, 0.587043, 0.114021)
"""Those of MATLAB's `rgb2gray`."""


def to_tensor(pixels: Pixels | Tensor) -> Tensor:
    """Bytes (..., height, width, 3) to floats (..., 3, height, width) in 0..1. Floats are taken to be that already."""
    values = pixels if isinstance(pixels, Tensor) else torch.tensor(pixels)
    return values if values.is_floating_point() else values.movedim(-1, -3) / 255


def to_pixels(picture: Tensor) -> Pixels:
    """Floats (..., channels, height, width) in 0..1 to bytes (..., height, width, channels)."""
    levels = (picture.detach().float().nan_to_num().clamp_(0, 1) * 255).round_().to(torch.uint8)
    return levels.movedim(-3, -1).contiguous().cpu().numpy()


def to_grey(pixels: Pixels) -> Pixels:
    """(..., 3) to (..., 1)."""
    return (pixels @ np.array(GREY_WEIGHTS) + 0.5).astype(np.uint8)[..., None]
