"""One step of a fusion network along its clip: a frame takes what it can from the one that the pass saw before."""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from acutance.models.filters import bounded
from acutance.models.fused import add_first, convolved
from acutance.models.network import State, at_least_fp32, channels_last
from acutance.models.optical_flow import Grid
from acutance.models.planes import planar, shuffled
from acutance.models.strips import in_strips
from acutance.systems.video.layers import CORRECTION, Level, conv

_DIFFERENCE = 10
"""Differences are small beside pixel values, and features are about 1."""
_FIRST_DOUBT = 2
"""An untrained pass takes an eighth of its neighbour."""
_FLAT = 2e-3
"""The sum of a cell's squared gradients below which it tells little about motion."""


class Frame(NamedTuple):
    """What is known of one frame, on its cells."""

    estimate: Tensor
    """The result so far: each cell's luma pixels, and then its two chroma values."""
    features: Tensor


class Pass(nn.Module):
    """It moves a frame's estimate towards its neighbour's, and corrects it."""

    def __init__(self, cell: int, width: int, blocks: int, levels: int, memory: int, aligns: bool) -> None:
        super().__init__()
        self._cell, self._memory, self._aligns, values = cell, memory, aligns, cell**2 + 2
        self.enter, self.body = conv(memory + values + 4 + 2 * aligns, width, zero=True), Level(width, blocks, levels)
        # A correction, the neighbour's share of luma and of chroma, and a shift.
        self._outputs = values, cell**2 if aligns else 1, 1, 2 * aligns
        self.leave = conv(width, sum(self._outputs), zero=True)

    def forward(self, frame: Frame, carried: State | None, flow: Tensor | None) -> tuple[Frame, State]:
        """`carried` is what the neighbour's step gave, and `flow` says where each cell is in that frame.

        It may overwrite the frame's features.
        """
        (estimate, features), neighbour = frame, list[Tensor]()
        if carried is not None and flow is not None:
            grid, luma = Grid(flow), shuffled(carried[0][:, :-2], self._cell)
            compare = partial(self._compared, grid, luma, carried[0][:, -2:], carried[1])
            maps, depth = (estimate, flow, grid.rows), 4 * self._cell**2
            features, *neighbour = add_first(features, self.enter, compare, *maps, reach=2, depth=depth)
            del compare, luma
        features = self.body(features)
        estimate, memory = in_strips(self._corrected, features, estimate, *neighbour, reach=1, depth=16)
        return Frame(estimate, features), (estimate, memory)

    def _compared(
        self, grid: Grid, luma: Tensor, chroma: Tensor, memory: Tensor, estimate: Tensor, flow: Tensor, rows: Tensor
    ) -> tuple[Tensor, ...]:
        """Of the neighbour, warped onto this frame's cells: all that the layers are told about it, its difference from
        the `estimate`, and the slopes of its luma along x and y.
        """
        grid = grid.at(rows)
        # Bilinear sampling would blur a little more detail away with each frame.
        luma, inside = grid.warp_cells(luma, flow, self._cell), grid.inside(flow)
        difference = inside * (torch.cat((luma, grid.warp(chroma, flow)), dim=1) - estimate)
        # The flow's fraction tells how the neighbour's pixels lie between this frame's.
        scaled, fraction = _DIFFERENCE * difference, (2 * torch.pi * flow).sin()
        evidence = [inside * grid.warp(memory, flow), scaled, scaled.abs().mean(1, keepdim=True)]
        evidence += [inside, inside * fraction]
        slopes = [inside * gradient for gradient in _gradients(luma.detach(), self._cell)] if self._aligns else []
        for slope in slopes:
            # The shift along this axis that would best explain the cell's difference.
            explained = (slope * difference[:, :-2].detach()).sum(1, keepdim=True)
            evidence.append(explained / (slope.square().sum(1, keepdim=True) + _FLAT))
        return channels_last(torch.cat(evidence, dim=1)), difference, *slopes

    def _corrected(
        self, features: Tensor, estimate: Tensor, difference: Tensor | None = None, *slopes: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The new estimate, and the memory."""
        outputs = planar(at_least_fp32(convolved(self.leave, features)))
        correction, of_luma, of_chroma, shift = outputs.split(self._outputs, dim=1)
        if difference is not None:
            luma, chroma = difference[:, :-2], difference[:, -2:]
            # To first order, which spares a second warp.
            for axis, slope in enumerate(slopes):
                luma = luma.addcmul(shift[:, axis : axis + 1], slope)
            blended = (of_luma - _FIRST_DOUBT).sigmoid() * luma, (of_chroma - _FIRST_DOUBT).sigmoid() * chroma
            estimate = estimate + torch.cat(blended, dim=1)
        # Bounded, so that nothing grows over a video that is far longer than a training clip.
        memory = bounded(planar(at_least_fp32(features[:, : self._memory])))
        return estimate.add(correction, alpha=CORRECTION), memory


def _gradients(cells: Tensor, cell: int) -> list[Tensor]:
    """Central differences along x and y, of a plane whose pixels lie in the channels of its cells."""
    pixels, gradients = cells.unflatten(1, (cell, cell)), []
    for within, along in ((2, 4), (1, 3)):
        first, last = pixels.narrow(within, 0, 1), pixels.narrow(within, cell - 1, 1)
        before = torch.cat((_part(first, along, None, 1), _part(last, along, None, -1)), dim=along)
        after = torch.cat((_part(first, along, 1, None), _part(last, along, -1, None)), dim=along)
        line = torch.cat((before, pixels, after), dim=within)
        gradients.append((line.narrow(within, 2, cell) - line.narrow(within, 0, cell)).div_(2).flatten(1, 2))
    return gradients


def _part(maps: Tensor, axis: int, start: int | None, stop: int | None) -> Tensor:
    return maps[(*[slice(None)] * axis, slice(start, stop))]
