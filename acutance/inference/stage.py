"""One network's pass over a stream of frames: scene by scene, and chunk by chunk."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch

from acutance.engine.hardware import device_of
from acutance.inference.tiler import Grid, Tiler
from acutance.media.cuts import scenes
from acutance.media.pixels import ImageArray
from acutance.models.buffers import release_buffers

_MOST_IDLE_BYTES = 250_000_000
"""Of buffers, between two chunks. Encoding the results needs room of its own just then."""


@dataclass(frozen=True)
class Position:
    """Where a video model stands after a frame, and so what it takes to go on from there."""

    grid: Grid
    context: int
    """How many frames, up to that one, the next chunks and the search for cuts look back on."""
    passed: int = 0
    """In a chain, the frames before those, which the models before it give once more as they go on."""


class Stage:
    def __init__(self, tiler: Tiler, scene_cuts: bool, stills: bool, gives_floats: bool) -> None:
        self._tiler, self._scene_cuts, self._gives_floats = tiler, scene_cuts, gives_floats
        self.takes_video = not stills and (tiler.network.takes_video or tiler.is_recurrent)
        self.restarts = 0
        """How often a new scene has begun within a video."""
        self.position: Position | None = None
        """After the latest result, if that ended a chunk. Its states change with the next."""
        self.is_deep = False
        """Whether the floats that it gets have come from more than 8 bits."""

    def restore(self, frames: Iterable[ImageArray], after: Position | None) -> Iterator[ImageArray]:
        """Neither the window nor the state reaches across a scene cut, or a change of size or type."""
        if not self.takes_video:
            for levels in frames:
                yield from self._restore_scene([levels])
            return
        found = scenes(frames, lambda levels: levels, self._scene_cuts, after.context if after else 0)
        for number, scene in enumerate(found):
            self.restarts += number > 0
            yield from self._restore_scene(scene, None if number else after)

    def _restore_scene(self, frames: Iterable[ImageArray], after: Position | None = None) -> Iterator[ImageArray]:
        tiler, device = self._tiler, device_of(self._tiler.network)
        grid, seen = (after.grid, after.context) if after else (None, 0)
        on_device = (torch.from_numpy(np.require(levels, requirements=("C", "W"))).to(device) for levels in frames)
        for chunk in tiler.chunking.cut(on_device, seen, lambda frame: frame):
            chunk = chunk if self.takes_video else replace(chunk, is_last=True)
            dtype = torch.float32 if self._gives_floats else chunk.frames[0].dtype
            results, grid = tiler.restore(chunk, grid, dtype, torch.device("cpu"), self.is_deep)
            release_buffers(above=_MOST_IDLE_BYTES)
            seen, self.position = seen + len(results), None
            yield from results[:-1].numpy()
            self.position = Position(grid, min(seen, tiler.chunking.before + 2)) if self.takes_video else None
            yield results[-1].numpy()
            del results
