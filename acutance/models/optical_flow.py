"""Dense optical flow and warping in plain torch, without weights, so that both run on any device and export.

The flow is the combined local-global method of Bruhn, Weickert and Schnörr ("Lucas/Kanade Meets Horn/Schunck", IJCV
2005), coarse to fine. A flow is (batch, 2, height, width) in pixels, x then y.
"""

import math
from collections.abc import Iterable, Iterator
from copy import copy
from typing import Self

import cv2
import torch
from torch import Tensor
from torch.nn import functional as F

from acutance.models.filters import doubled, enlarged_cells, gradients, halved, smoothed, smoothed_twice
from acutance.models.planes import INTERPOLATIONS, are_planes, filtered
from acutance.models.strips import goes_in_strips, in_strips

# Warps at each level of the pyramid, from the finest.
_WARPS = (2, 2, 3, 3, 3)
_JACOBI_STEPS = 4
_SMOOTHNESS = 1e-3
# Differences well above this are taken for occlusions, and count less.
_OUTLIER = 0.02
# Most of the local brightness is taken out, since exposure changes. What is left still guides large flat areas.
_HIGH_PASS = 0.7
# OpenCV 4 rounds places to a 32nd of a pixel.
_REMAPS_EXACTLY = cv2.getVersionMajor() >= 5


def estimate_flow(frames: Tensor, others: Tensor) -> Tensor:
    """Where each pixel of `frames` is in `others`. Both are grey, (batch, 1, height, width) in 0..1."""
    return 2 * doubled(pyramid_flow(halved(torch.cat((frames, others), dim=1))), frames)


def pyramid_flow(pairs: Tensor) -> Tensor:
    """The same for the two channels of `pairs`, down to their own size, where `estimate_flow` stops at half of it."""
    pyramid = [pairs]
    for _ in _WARPS[1:]:
        pyramid.append(halved(smoothed(pyramid[-1])))
    flow = None
    for pair, warps in zip(pyramid[::-1], _WARPS[::-1], strict=True):
        flow = torch.zeros_like(pair) if flow is None else 2 * doubled(flow, pair)
        pair = pair - _HIGH_PASS * doubled(smoothed_twice(halved(pair)), pair)
        grid = Grid(pair)
        for _ in range(warps):
            flow = _refined(flow, pair[:, :1], pair[:, 1:], grid)
    assert flow is not None
    return flow


class Grid:
    """The pixels of images of one size, for sampling them at a flow. With a `margin`, the flow lacks that border."""

    def __init__(self, images: Tensor, margin: int = 0) -> None:
        rows, columns = (torch.ones_like(line).cumsum(0) for line in (images[0, 0, :, 0], images[0, 0, 0]))
        # Lengths are read from tensors, since an exporter would take Python's numbers for constants.
        self._size = torch.stack((columns[-1], rows[-1])).view(2, 1, 1)
        if margin:
            rows, columns = rows[margin:-margin], columns[margin:-margin]
        self._columns, self.rows = columns - 1, rows[:, None] - 1
        self._known: Tensor | None = None

    def at(self, rows: Tensor) -> Self:
        """For flows of only these of its `rows`. The images stay whole."""
        if rows is self.rows:
            return self
        part = copy(self)
        part.rows, part._known = rows, None
        return part

    @property
    def _centres(self) -> Tensor:
        """Made when needed, since in strips those of the whole image never are."""
        if self._known is None:
            self._known = torch.stack(torch.broadcast_tensors(self._columns, self.rows))
        return self._known

    def warp(self, images: Tensor, flow: Tensor, mode: str = "bilinear", padding: str = "border") -> Tensor:
        """`warped[p] = images[p + flow[p]]`, with the edge repeated beyond it, unless `padding` is `zeros`."""
        return _sampled(images, flow + self._centres, self._size, mode, padding)

    def warp_along(self, images: Tensor, flow: Tensor, shares: Iterable[float]) -> Iterator[Tensor]:
        """`warp` by each of these shares of the flow."""
        return (_sampled(images, self._centres.add(flow, alpha=share), self._size) for share in shares)

    def warp_cells(self, plane: Tensor, flow: Tensor, cell: int) -> Tensor:
        """Bicubically, of one channel that is `cell` times as large. The pixels of each cell become its channels."""
        shifts = torch.arange(cell, device=flow.device, dtype=flow.dtype)
        within = torch.stack((shifts.repeat(cell), shifts[:, None].expand(cell, cell).flatten()))[..., None, None]
        places = within.add(enlarged_cells(flow, cell), alpha=cell).add_(self._centres[:, None], alpha=cell)
        return _sampled(plane, places.flatten(2, 3), cell * self._size, "bicubic").reshape(places[:, 0].shape)

    def inside(self, flow: Tensor) -> Tensor:
        """(batch, 1, height, width): 1 where the flow stays in the image, falling to 0 over a pixel past its edge."""
        off_centre = (flow + self._centres).sub_((self._size - 1) / 2).abs_()
        within = ((self._size + 1) / 2 - off_centre).clamp_(0, 1)
        return within[:, :1] * within[:, 1:]


def _sampled(images: Tensor, places: Tensor, size: Tensor, mode: str = "bilinear", padding: str = "border") -> Tensor:
    """`places` and `size` are in pixels, x then y."""
    if _REMAPS_EXACTLY and padding == "border" and are_planes(images) and are_planes(places):
        (x, y), method = places.numpy()[0], INTERPOLATIONS[mode]
        return filtered(lambda plane, to: cv2.remap(plane, x, y, method, to, cv2.BORDER_REPLICATE), images, x.shape)
    places = (places * (2 / size)).add_(1 / size - 1)
    # A CPU gives each of its threads whole images of a batch, so one image's places are made into many.
    is_shared = goes_in_strips(places) and torch.get_num_threads() > 1
    if is_shared:
        shape = places.shape[2:]
        places = places[0].reshape(2, math.gcd(shape.numel(), 64), 1, -1).transpose(0, 1)
        images = images.expand(len(places), -1, -1, -1)
    warped = F.grid_sample(images, places.permute(0, 2, 3, 1), mode=mode, padding_mode=padding, align_corners=False)
    return warped.transpose(0, 1).reshape(1, -1, *shape) if is_shared else warped


def _refined(flow: Tensor, frames: Tensor, others: Tensor, grid: Grid) -> Tensor:
    """Linearise around `flow`, and solve for cells of 2x2 pixels."""

    def products(flow: Tensor, frames: Tensor, rows: Tensor) -> Tensor:
        part = grid.at(rows)
        warped = part.warp(others, flow)
        (dx, dy), difference = gradients((frames + warped) / 2), frames - warped
        weight = part.inside(flow) * (1 + (difference / _OUTLIER).square()).rsqrt()
        moved, weighted_x, weighted_y = difference + dx * flow[:, :1] + dy * flow[:, 1:], weight * dx, weight * dy
        each = (weighted_y * dy, weighted_x * dx, weighted_x * dy, weighted_x * moved, weighted_y * moved)
        return halved(torch.cat(each, dim=1))

    sums = in_strips(products, flow, frames, grid.rows, reach=1, multiple=2, depth=8)
    diagonal, mixed, evidence = smoothed(sums).split((2, 1, 2), dim=1)
    diagonal = diagonal + _SMOOTHNESS
    determinant = diagonal[:, :1] * diagonal[:, 1:] - mixed.square()
    diagonal, mixed, cells = diagonal / determinant, mixed / determinant, halved(flow)
    for _ in range(_JACOBI_STEPS):
        pull = evidence + _SMOOTHNESS * smoothed(cells)
        cells = diagonal * pull - mixed * pull.flip(1)
    return doubled(cells, frames)
