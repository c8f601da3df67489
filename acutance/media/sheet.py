"""Laying pictures out side by side, with captions."""

from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image, ImageDraw
from torch import Tensor
from torch.nn import functional as F

from acutance.media.pixels import Pixels, to_pixels

_GAP, _CAPTION, _SMALLEST = 4, 18, 128


def tiles_of(pictures: Mapping[str, Tensor], rows: int, max_side: int) -> list[Mapping[str, Tensor]]:
    """The first `rows` samples of named batches, enlarged to one size and cut to the middle `max_side` pixels.

    Of a clip, the middle frame is taken. Whatever is not a batch of pictures is left out.
    """
    batches = {}
    for name, batch in pictures.items():
        if isinstance(batch, Tensor) and batch.ndim in (4, 5):
            frames = (batch[:rows, batch.shape[1] // 2] if batch.ndim == 5 else batch[:rows]).detach().float()
            batches[name] = frames if frames.shape[1] == 3 else frames[:, :1].expand(-1, 3, -1, -1)
    if not batches:
        return []
    height, width = (max(batch.shape[axis] for batch in batches.values()) for axis in (-2, -1))
    zoom = -(-_SMALLEST // max(height, width))
    top, left = (max(0, (side * zoom - max_side) // 2) for side in (height, width))
    for name, batch in batches.items():
        enlarged = F.interpolate(batch, (height * zoom, width * zoom))
        batches[name] = enlarged[..., top : top + max_side, left : left + max_side].to("cpu", copy=True)
    return [dict(zip(batches, row, strict=True)) for row in zip(*batches.values(), strict=False)]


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
