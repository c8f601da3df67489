"""Laying images out side by side, with captions."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor
from torch.nn import functional as F

from acutance.media.pixels import Pixels, to_pixels

_GAP, _CAPTION, _SMALLEST = 4, 18, 128


def tiles_of(images: Mapping[str, Tensor], rows: int, max_side: int, zoom: int = 1) -> list[Mapping[str, Tensor]]:
    """The first `rows` samples of named batches, enlarged to one size and cut to at most `max_side` pixels.

    Of a clip, the middle frame is taken. Whatever is not a batch of images is left out.
    """
    batches = {}
    for name, batch in images.items():
        if isinstance(batch, Tensor) and batch.ndim in (4, 5):
            frames = (batch[:rows, batch.shape[1] // 2] if batch.ndim == 5 else batch[:rows]).detach().float()
            batches[name] = frames if frames.shape[1] == 3 else frames[:, :1].expand(-1, 3, -1, -1)
    if not batches:
        return []
    height, width = (max(batch.shape[axis] for batch in batches.values()) for axis in (-2, -1))
    zoom = max(zoom, math.ceil(_SMALLEST / max(height, width)))
    side = max(1, max_side // zoom)
    sheet: list[Mapping[str, Tensor]] = []
    for row in zip(*(F.interpolate(batch, (height, width)) for batch in batches.values()), strict=False):
        top, left = most_detailed(row[0], side)
        crops = torch.stack([tile[:, top : top + side, left : left + side].cpu() for tile in row])
        sheet.append(dict(zip(batches, F.interpolate(crops, scale_factor=zoom), strict=True)))
    return sheet


def most_detailed(image: Tensor, side: int) -> tuple[int, int]:
    """The (top, left) of the square with the strongest edges. The middle of a frame may well be sky."""
    grey = image.mean(0).nan_to_num()
    edges = (grey - grey.roll(1, 0)).abs() + (grey - grey.roll(1, 1)).abs()
    window, stride = (min(side, grey.shape[0]), min(side, grey.shape[1])), max(1, side // 4)
    detail = F.avg_pool2d(edges[None], window, stride)[0]
    row, column = divmod(int(detail.argmax()), detail.shape[1])
    return row * stride, column * stride


def contact_sheet(rows: Sequence[Mapping[str, Tensor]]) -> Pixels:
    """Rows of (3, height, width) tiles under their names."""
    heights = [max(tile.shape[1] for tile in row.values()) + _GAP for row in rows]
    column = max(tile.shape[2] for row in rows for tile in row.values()) + _GAP
    sheet = Image.new("RGB", (column * len(rows[0]) - _GAP, _CAPTION + sum(heights) - _GAP), "white")
    for index, name in enumerate(rows[0]):
        ImageDraw.Draw(sheet).text((index * column + 2, 1), name, fill="black", font_size=13)
        for number, row in enumerate(rows):
            sheet.paste(Image.fromarray(to_pixels(row[name])), (index * column, _CAPTION + sum(heights[:number])))
    return np.asarray(sheet)
