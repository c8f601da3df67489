"""A 3x3 convolution in four ninths of the products, by Winograd's method.

It is from Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks", CVPR 2016.
Eight rows are mixed into eight others, each of those gets a 1x3 convolution of its own, and the results are mixed into
six rows. `embedding_bag` does the mixing, since it alone in torch sums many weighted pixels in one pass. Transforming
the columns too would cost as much as it saves.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise, product
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from acutance.models.lanes import is_in_job, map_jobs

_ROWS, _TAPS = 6, 8
_POINTS = np.array([1, 0, -1, 2, -2, 0.5, -0.5])
"""And infinity. What the first gives goes into all six rows alike, so it takes the bias."""
_TILE_VALUES, _DEEPEST = 2**18, 48
"""Larger tiles leave the cache. Those of deeper maps are no smaller, since each tile has the weights laid out anew."""
Put = Callable[[tuple[Any, ...], Tensor], object]
"""Gets the index of a piece in the result, and the piece, which it may overwrite."""
_Bags = tuple[Tensor, Tensor, Tensor]


def _powers(count: int) -> np.ndarray:
    return np.vstack((_POINTS[:, None] ** np.arange(count), np.eye(count)[-1]))


_SPREAD, _GATHER = np.linalg.inv(_powers(_TAPS)).T.round(12), _powers(_ROWS).T
_FILTERS = torch.tensor(_powers(3), dtype=torch.float32)


def gains(outputs: int, inputs: int) -> bool:
    """Products grow with the two widths' product, and the mixing with their sum.

    Wider vectors or more threads speed up the products more than the mixing.
    """
    is_narrow = torch.backends.cpu.get_cpu_capability() == "AVX2" and torch.get_num_threads() <= 2
    return is_narrow and outputs * inputs >= 15 * (outputs + inputs)


def convolve(maps: Tensor, weight: Tensor, bias: Tensor | None, rows: range, put: Put) -> None:
    """For these `rows` of interleaved maps, a tile at a time."""
    (outputs, inputs), width = weight.shape[:2], maps.shape[3]
    filters = (_FILTERS @ weight.permute(2, 0, 3, 1).reshape(3, -1)).view(-1, 1, 3, inputs).movedim(3, 1)
    bias = None if bias is None else F.pad(bias, (0, (_TAPS - 1) * outputs))
    pixels = maps[0].movedim(0, -1).view(-1, inputs)

    def convolve_tile(tile: tuple[tuple[int, int], tuple[int, int]]) -> None:
        (top, bottom), (left, right) = tile
        count, first = bottom - top, rows[top] - 1
        seen = range(int(first < 0), min(count + 2, maps.shape[2] - first))
        spread = _mixed(pixels[max(first, 0) * width :], _spreading(width, left, right, count, seen))
        spread = spread.view(1, -1, right - left + 2, _TAPS * inputs).permute(0, 3, 1, 2)
        filtered = torch.conv2d(spread, filters, bias, groups=_TAPS).permute(0, 2, 3, 1).reshape(-1, outputs)
        result = _mixed(filtered, _gathering(right - left, count)).view(1, count, right - left, outputs)
        put((..., slice(top, bottom), slice(left, right)), result.permute(0, 3, 1, 2))

    map_jobs(convolve_tile, _tiles(len(rows), width, _TILE_VALUES // min(max(inputs, outputs), _DEEPEST)))


def _tiles(height: int, width: int, area: int) -> list[tuple[tuple[int, int], tuple[int, int]]]:
    """Of about this area, and at least two bands of six rows high. For the lanes, they are alike and even in number."""
    bands, across = math.ceil(height / _ROWS), math.ceil(2 * _ROWS * width / area)
    down = math.ceil(bands / max(2, area // (_ROWS * width)))
    down = down if is_in_job() else min(bands, down + down * across % 2)
    tops = [min(height, _ROWS * math.ceil(bands * number / down)) for number in range(down + 1)]
    return [*product(pairwise(tops), pairwise(width * number // across for number in range(across + 1)))]


def _mixed(pixels: Tensor, bags: _Bags) -> Tensor:
    """`F.embedding_bag` with weighted sums, less its checks."""
    return torch.embedding_bag(pixels, bags[0], bags[1], False, 0, False, bags[2], True)[0]


@lru_cache(48)
def _spreading(width: int, left: int, right: int, count: int, seen: range) -> _Bags:
    """To (bands of six rows, columns, taps). Of the tile's rows and the two around them, those `seen` are not zeros."""
    rows = np.arange(0, count, _ROWS)[:, None, None, None] + np.arange(_TAPS)
    columns = np.arange(left - 1, right + 1)[:, None, None]
    inside = (rows >= seen.start) & (rows < seen.stop) & (columns >= 0) & (columns < width)
    return _bags((rows - seen.start) * width + columns, _SPREAD * inside)


@lru_cache(48)
def _gathering(width: int, count: int) -> _Bags:
    """From there to (rows, columns)."""
    bands, rows = np.divmod(np.arange(count), _ROWS)
    places = (bands[:, None, None] * width + np.arange(width)[:, None]) * _TAPS + np.arange(_TAPS)
    return _bags(places, _GATHER[rows, None])


def _bags(places: np.ndarray, weights: np.ndarray) -> _Bags:
    """One for each line along the last axis, without the terms whose weight is 0."""
    places, weights = np.broadcast_arrays(places.astype(np.int32), weights.astype(np.float32))
    ends = np.append(0, (used := weights != 0).sum(-1).cumsum()).astype(np.int32)
    return torch.from_numpy(places[used]), torch.from_numpy(ends), torch.from_numpy(weights[used])
