"""Bringing a window's frames onto its middle one by optical flow. None of this is in the paper, or has weights.

The flow also tells which way each pixel was smeared, and how far. So the middle frame is sampled along it too: one
weighted sum of those samples undoes a streak of any direction and length, where convolutions must learn each anew.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Self

import torch
from torch import Tensor

from acutance.media.pixels import as_floats
from acutance.models.filters import doubled, halved
from acutance.models.lanes import meanwhile
from acutance.models.optical_flow import Grid, estimate_flow, pyramid_flow
from acutance.models.planes import planar
from acutance.models.strips import goes_in_strips, in_strips, narrowed, widened

# In frames, along the motion from the previous frame and along that to the next.
_SAMPLED_TIMES = (-0.75, -0.5, -0.25, 0.25, 0.5, 0.75)
NEIGHBOURS = 5
"""The window's other frames, and the previous result."""
CANDIDATES = NEIGHBOURS + 2 * len(_SAMPLED_TIMES)
# The four steps outwards from the middle of a window, as (from, to).
_STEPS = ((2, 1), (2, 3), (1, 0), (3, 4))
# Those of the next window too.
_SHARED = ((2, 1), (3, 4), (3, 2))


@dataclass(frozen=True)
class Alignment:
    source: Tensor
    """The middle frame, with its margin."""
    frame: Tensor
    grid: Grid
    neighbours: Sequence[Tensor]
    """Frames t-1, t+1, t-2 and t+2, aligned, less `frame`. Zero where they do not show what `frame` does."""
    back: Tensor
    """The flow to the previous frame."""
    motion: Sequence[Tensor]
    """Of the scene, in pixels a frame, towards the previous frame and towards the next."""
    velocities: Sequence[Tensor]
    """The same at half size, for each of the steps that lead to `neighbours`."""

    @classmethod
    @torch.no_grad()
    def of(
        cls,
        window: Tensor | Sequence[Tensor],
        flows: Iterable[Tensor] | None = None,
        offsets: Tensor | None = None,
        margin: int = 0,
    ) -> Self:
        """`window` is (batch, 5, 3, height, width), or its frames. The other arguments are for training on small crops.

        Args:
            flows: those of `ClipFlow.around` or of `WindowFlows`, which neighbouring windows share.
            offsets: (batch, 5, 2), where each crop lies in its frame.
            margin: a border that is only sampled, and not restored.
        """
        frames = frames_of(window) if isinstance(window, Tensor) else window
        source, flows = (
            _planes(frames[2]),
            iter(flows or (at_full_size(flow, frames[2]) for flow in WindowFlows(frames))),
        )
        grid, inside = Grid(source, margin), (..., *[slice(margin or None, -margin or None)] * 2)
        frame, back, ahead = source[inside], next(flows)[inside], next(flows)[inside]

        def further(step: Tensor, first: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
            second = grid.at(rows).warp(step, first)
            return first + second, halved(second)

        def aligned(other: Tensor, frame: Tensor, flow: Tensor, rows: Tensor) -> Tensor:
            part = grid.at(rows)
            return narrowed((part.warp(other, flow, "bicubic") - frame).mul_(part.inside(flow)))

        steps, neighbours = [back, ahead], []
        for number, (_, target) in enumerate(_STEPS):
            flow = steps[number % 2]
            if number > 1:
                flow, step = in_strips(partial(further, next(flows)), flow, grid.rows, multiple=2, depth=4)
                steps.append(step)
            neighbours.append(in_strips(partial(aligned, _planes(frames[target])), frame, flow, grid.rows, depth=4))
        if offsets is not None:
            moves = (offsets[:, target] - offsets[:, source] for source, target in _STEPS)
            steps = [step + move[..., None, None] for step, move in zip(steps, moves, strict=True)]
        # At either end of a video the frame is repeated, which says nothing of its motion. The other side stands in.
        motion = [_unless_same(frames[at], frames[2], steps[side], steps[1 - side]) for side, at in enumerate((1, 3))]
        return cls(source, frame, grid, neighbours, back, motion, [*map(halved, motion), *steps[2:]])

    def samples(self, source: Tensor, rows: Tensor, *motion: Tensor) -> Iterator[Tensor]:
        """`source`, or its grey image, sampled along the motion. The others are rows of those of the same names."""
        grid = self.grid.at(rows)
        return (sample for step in motion for sample in grid.warp_along(source, step, _SAMPLED_TIMES))

    @torch.no_grad()
    def previous(self, result: Tensor | None) -> Tensor:
        """As one more of the `neighbours`. The previous frame stands in where its `result` shows nothing."""
        if result is None:
            return self.neighbours[0]
        grid, result = Grid(result), result.contiguous()

        def aligned(frame: Tensor, rows: Tensor, back: Tensor, blurred: Tensor) -> Tensor:
            part, blurred = grid.at(rows), widened(blurred)
            return narrowed(blurred + part.inside(back) * (part.warp(result, back, "bicubic") - frame - blurred))

        return in_strips(aligned, self.frame, grid.rows, self.back, self.neighbours[0], depth=8)

    @torch.no_grad()
    def carried(self, features: Tensor, halvings: int, then: Callable[[Tensor], Tensor] = lambda maps: maps) -> Tensor:
        """The previous frame's features, which are smaller by so many halvings, at their places in this frame."""
        flow = self.back
        for _ in range(halvings):
            flow = halved(flow) / 2
        grid, source = Grid(flow), widened(features).to(flow.dtype)
        source = source if goes_in_strips(source) else source.contiguous()

        like = source.dtype if goes_in_strips(source) else features.dtype

        def moved(flow: Tensor, rows: Tensor) -> Tensor:
            part = grid.at(rows)
            return then(part.warp(source, flow).mul_(part.inside(flow)).to(like))

        return in_strips(moved, flow, grid.rows)


def frames_of(window: Tensor) -> Sequence[Tensor]:
    return (window if goes_in_strips(window[:, 2]) else window.contiguous()).unbind(1)


class WindowFlows:
    """The flows of a window's four steps, at half size. It gets those that the window before has `shared`."""

    def __init__(self, frames: Sequence[Tensor], shared: Sequence[Tensor] = ()) -> None:
        self._flows = {(a - 1, b - 1): flow for (a, b), flow in zip(_SHARED, shared, strict=False)}
        self._in_strips = goes_in_strips(frames[0])
        # In strips, a lane works ahead for the next window too.
        wanted = [step for step in (*_STEPS, *_SHARED[2:] * self._in_strips) if step not in self._flows]
        with torch.no_grad():
            greys = {at: in_strips(_grey, frames[at], multiple=2, depth=4) for at in sorted({*chain(*wanted)})}
        pairs = [torch.cat([greys[at] for at in step], dim=1) for step in wanted]
        if self._in_strips:
            self._sought = {
                step: meanwhile(partial(pyramid_flow, pair)) for step, pair in zip(wanted, pairs, strict=True)
            }
        else:
            flows = pyramid_flow(torch.cat(pairs)).reshape(len(pairs), -1, *pairs[0].shape[1:]).unbind()
            self._flows |= zip(wanted, flows, strict=True)

    def __iter__(self) -> Iterator[Tensor]:
        return map(self._of, _STEPS)

    def shared(self) -> list[Tensor]:
        return [*map(self._of, _SHARED if self._in_strips else _SHARED[:2])]

    def _of(self, step: tuple[int, int]) -> Tensor:
        if step not in self._flows:
            self._flows[step] = self._sought.pop(step)()
        return self._flows[step]


def at_full_size(flow: Tensor, frame: Tensor) -> Tensor:
    return doubled(2 * flow, frame)


def _planes(frame: Tensor) -> Tensor:
    return in_strips(lambda rows: as_floats(planar(rows)), frame, depth=4)


def _grey(frame: Tensor) -> Tensor:
    return halved(as_floats(planar(frame)).mean(1, keepdim=True))


def _unless_same(frame: Tensor, other: Tensor, step: Tensor, opposite: Tensor) -> Tensor:
    if goes_in_strips(frame):
        return -opposite if torch.equal(frame, other) else step
    return torch.where((frame - other).abs().amax((1, 2, 3), keepdim=True) == 0, -opposite, step)


class ClipFlow:
    """The flow between the neighbouring frames of (batch, frames, 3, height, width), estimated in one call."""

    @torch.no_grad()
    def __init__(self, clip: Tensor) -> None:
        grey = clip.mean(2, keepdim=True).transpose(0, 1)
        self._still = clip.new_zeros(len(clip), 2, *clip.shape[3:])
        self._flows: dict[tuple[int, int], Tensor] = {}
        if pairs := [pair for time in range(1, len(grey)) for pair in ((time, time - 1), (time - 1, time))]:
            sources, targets = (torch.cat([grey[time] for time in times]) for times in zip(*pairs, strict=True))
            self._flows = dict(zip(pairs, estimate_flow(sources, targets).split(len(clip)), strict=True))

    def around(self, times: Sequence[int]) -> list[Tensor]:
        """For the window of these five frames."""
        return [self._flows.get((times[source], times[target]), self._still) for source, target in _STEPS]
