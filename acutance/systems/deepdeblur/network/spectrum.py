"""The power spectrum around each place of an image, in which a streak's direction and length are plain to see."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from acutance.models.strips import goes_in_strips

CELL = 8
"""The distance between windows, in pixels."""
_WINDOW = 32
REACH = (_WINDOW - CELL) // 2 + 1
"""How far a cell looks past its own pixels."""
_COLUMNS = _WINDOW // 2 + 1
FREQUENCIES = _COLUMNS * _WINDOW


@torch.no_grad()
def local_power(images: Tensor) -> Tensor:
    """(batch, FREQUENCIES, height / CELL, width / CELL), of the brightness in pixel values of 0..255.

    A photograph's power falls with the square of the frequency, and that is taken out. The transform is written as
    two convolutions, since an FFT over windows cannot be exported for images of any size.
    """
    steps = torch.arange(_WINDOW, device=images.device, dtype=images.dtype)
    taper = (math.pi * (steps + 0.5) / _WINDOW).sin() ** 1.4
    angles = 2 * math.pi / _WINDOW * steps[:, None] * steps
    cos, sin = (wave * taper / taper.square().sum().sqrt() for wave in (angles.cos(), angles.sin()))
    along_rows = torch.stack((cos[:_COLUMNS], sin[:_COLUMNS]), dim=1).view(-1, 1, 1, _WINDOW)
    # A complex product, from the real and imaginary parts of one column of frequencies to both again.
    along_columns = torch.cat((torch.stack((cos, -sin), dim=1), torch.stack((sin, cos), dim=1)))[..., None]
    response = 2 - 2 * angles[1].cos()
    flattening = 1 / (response[:_COLUMNS, None] + response + 0.1).view(-1, 1, 1)

    with torch.autocast(images.device.type, enabled=False):
        grey = 255 * images.mean(1, keepdim=True)
        # Without its low frequencies, which would leak into all others.
        laplacian = 4 * grey[..., 1:-1, 1:-1] - grey[..., :-2, 1:-1] - grey[..., 2:, 1:-1]
        laplacian = laplacian - grey[..., 1:-1, :-2] - grey[..., 1:-1, 2:]
        padded = F.pad(laplacian, (REACH,) * 4)
        if goes_in_strips(images):
            return _by_products(padded[0, 0], along_rows, along_columns).mul_(flattening)
        rows = F.conv2d(padded, along_rows, stride=(1, CELL))
        waves = F.conv2d(rows.unflatten(1, (_COLUMNS, 2)).flatten(0, 1), along_columns, stride=(CELL, 1)).square_()
    return (waves[:, :_WINDOW] + waves[:, _WINDOW:]).unflatten(0, (-1, _COLUMNS)).flatten(1, 2) * flattening


def _by_products(plane: Tensor, along_rows: Tensor, along_columns: Tensor) -> Tensor:
    """The same power by matrix products, which a CPU does faster, and which leave it channels-last."""
    rows = (plane.unfold(1, _WINDOW, CELL) @ along_rows.view(-1, _WINDOW).T).unflatten(2, (_COLUMNS, 2))
    # Each window's rows, and the two parts of each, then lie evenly apart.
    windows = rows.movedim(3, 1).reshape(2 * len(plane), -1).unfold(0, 2 * _WINDOW, 2 * CELL)
    waves = along_columns[..., 0].permute(2, 1, 0).flatten(0, 1).contiguous()
    power = plane.new_empty(*windows.shape[:2], _WINDOW)
    for window, row in zip(windows, power, strict=True):
        real, imaginary = (window @ waves).chunk(2, dim=1)
        torch.mul(real, real, out=row).addcmul_(imaginary, imaginary)
    return power.view(1, len(windows), -1, FREQUENCIES).movedim(3, 1)
