"""Motion as a sum of grids from coarse to fine, whose nodes are mostly 0, on top of the last frame's or of none."""

from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor, nn

from acutance.codec.operations import anchors
from acutance.systems.wavelet.arithmetic import between, companded, octaves, planes, settled, slopes
from acutance.systems.wavelet.layers import Conv, Head
from acutance.systems.wavelet.setting import OCTAVE, Exchange, Setting, halving

CELL = 4
"""A flow has one vector for this many pixels a side."""
SPACINGS = (0, 32, 16, 8, 4, 2)
"""Between each grid's nodes, in cells. The first has one node for the whole frame."""
_STEPS = (4, 8, 12, 20, 32, 48)
"""In 64ths of a pixel, at quality 0."""
_MAPS = 9


@dataclass(frozen=True)
class Motion:
    carry: Tensor
    """(batch, 1, 1, 1): 1 to start from the last frame's flow, or 0."""
    grids: list[Tensor]
    """Each is (batch, 2, rows, columns) of whole numbers, x then y."""


@dataclass(frozen=True)
class Grid:
    down: Tensor
    across: Tensor
    """(cells, nodes): each node's bilinear weights."""
    step: Tensor
    """In pixels."""

    def spread(self, nodes: Tensor) -> Tensor:
        return between(self.down, nodes, self.across.T)

    def gather(self, cells: Tensor) -> Tensor:
        return between(self.down.T, cells, self.across)


def grids_of(like: Tensor, setting: Setting) -> list[Grid]:
    """For flows of the size and type of `like`."""
    finer = halving(setting.quality, 2 * OCTAVE)
    return [
        Grid(
            _hats(like.shape[2], spacing, like.dtype, like.device),
            _hats(like.shape[3], spacing, like.dtype, like.device),
            (4 * step * finer).ceil() / 256,
        )
        for spacing, step in zip(SPACINGS, _STEPS, strict=True)
    ]


@lru_cache(64)
@torch.inference_mode(False)
def _hats(cells: int, spacing: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    if not spacing:
        return torch.ones(cells, 1, dtype=dtype, device=device)
    places = torch.arange(cells, dtype=dtype, device=device) / spacing
    nodes = torch.arange(-(-(cells - 1) // spacing) + 1, dtype=dtype, device=device)
    return (1 - (places[:, None] - nodes).abs()).relu()


class MotionCodec(nn.Module):
    """One network gives every grid's distributions, in two passes: half of each node's vector, then the other half."""

    def __init__(self, width: int, features: int) -> None:
        super().__init__()
        self.entry = Conv(_MAPS + features + 3, width, 3)
        self.facts = Conv(Setting.FACTS + len(SPACINGS) + 1, width)
        self.seen = Conv(2, width, 3)
        self.heads = nn.ModuleList(Head(width, 2) for _ in range(2))

    def forward(
        self,
        motion: Motion | None,
        earlier: tuple[Tensor, Motion | None],
        scene: Tensor,
        setting: Setting,
        exchange: Exchange,
    ) -> tuple[Tensor, Motion]:
        """The flow, and its symbols. `earlier` is the same of the last frame.

        `scene` holds the last frame's texture across and down, and its learned channels.
        """
        last_flow, last = earlier
        even = torch.zeros_like(setting.quality)
        chosen = motion.carry if motion else None
        carry = even if last is None else exchange.whole(chosen, even, even - 3).clamp(0, 1)
        flow, grids = carry * last_flow, list[Tensor]()
        start, busy = flow, torch.zeros_like(flow[:, :1])
        history = octaves(torch.cat([_length(last_flow), 8 * _length(slopes(last_flow))], dim=1))
        unchanging = settled(torch.cat([history, scene, torch.ones_like(busy)], dim=1))
        for number, grid in enumerate(grids_of(flow, setting)):
            signals = [8 * _length(slopes(flow)), _length(flow), 2 * _length(flow - start), 2 * busy]
            nodes = torch.cat(
                [grid.gather(settled(octaves(torch.cat(signals, dim=1)))), grid.gather(unchanging)], dim=1
            )
            area = nodes[:, -1:].detach()
            # A node at the edge has little of the frame to answer for.
            share = area / area.amax((2, 3), keepdim=True)
            first = anchors(area)
            before = torch.zeros_like(nodes[:, :2]) if last is None else octaves(last.grids[number])
            seen = torch.cat([nodes[:, :-1] / area, share, before, first.expand_as(area).to(area)], dim=1)
            facts = torch.cat([setting.at_level(number, len(SPACINGS)), carry], dim=1)
            features = self.entry(seen) + self.facts(facts)
            wanted = (None, None) if motion is None else _crossed(motion.grids[number], first).split(1, dim=1)
            one = self._half(0, features, wanted[0], area, exchange)
            other = self._half(1, features + self.seen(companded(one)), wanted[1], area, exchange)
            grids.append(_crossed(torch.cat([one, other], dim=1), first))
            flow = flow + grid.step * settled(grid.spread(grids[-1]))
            busy = grid.spread(_length(grids[-1]))
        return settled(flow), Motion(carry, grids)

    def _half(self, number: int, features: Tensor, wanted: Tensor | None, like: Tensor, exchange: Exchange) -> Tensor:
        odds, spread = planes(self.heads[number](features), like).split(1, dim=1)
        return exchange.whole(wanted, 4 * odds - 3, 2 * spread + 1)


def _crossed(vectors: Tensor, first: Tensor) -> Tensor:
    """With x and y swapped at every other node. It is its own inverse."""
    return torch.where(first, vectors, vectors.flip(1))


def _length(vectors: Tensor) -> Tensor:
    return settled(vectors).abs().sum(1, keepdim=True)
