"""One network's pass over a stream of frames: scene by scene, and chunk by chunk."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby, islice

import numpy as np
import torch
from torch import Tensor

from acutance.engine.hardware import device_of
from acutance.inference.tiler import Grid, Tiler
from acutance.media.cuts import scenes
from acutance.media.pixels import ImageArray
from acutance.models.buffers import release_buffers
from acutance.models.chunks import Chunk


@dataclass(frozen=True)
class Position:
    """Where a video model stands after a frame, and so what it takes to go on from there."""

    grid: Grid
    context: int
    """How many frames, up to that one, the next chunks and the search for cuts look back on."""
    passed: int = 0
    """In a chain, the frames before those, which the models before it give once more as they go on."""


class Stage:
    def __init__(self, tiler: Tiler, scene_cuts: bool, stills: bool, gives_floats: bool, batches: bool) -> None:
        self._tiler, self._scene_cuts, self._gives_floats = tiler, scene_cuts, gives_floats
        self._batches = batches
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
            yield from self._restore_stills(frames)
            return
        found = scenes(frames, lambda levels: levels, self._scene_cuts, after.context if after else 0)
        for number, scene in enumerate(found):
            self.restarts += number > 0
            yield from self._restore_scene(scene, None if number else after)

    def _restore_stills(self, frames: Iterable[ImageArray]) -> Iterator[ImageArray]:
        for (shape, _, is_deep), alike in groupby(frames, lambda levels: (levels.shape, levels.dtype, self.is_deep)):
            if not self._batches or (count := self._tiler.batch_for(*shape[:2])) == 1:
                for levels in alike:
                    yield from self._restore_scene([levels])
                continue
            while batch := [*map(self._on_device, islice(alike, count))]:
                yield from self._restored(Chunk(batch, range(len(batch)), is_last=True), None, is_deep)[0].numpy()

    def _on_device(self, levels: ImageArray) -> Tensor:
        frame, device = torch.from_numpy(np.require(levels, requirements=("C", "W"))), device_of(self._tiler.network)
        return frame.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else frame.to(device)

    def _restored(self, chunk: Chunk[Tensor], grid: Grid | None, is_deep: bool) -> tuple[Tensor, Grid]:
        dtype = torch.float32 if self._gives_floats else chunk.frames[0].dtype
        restored = self._tiler.restore(chunk, grid, dtype, torch.device("cpu"), is_deep)
        release_buffers()
        return restored

    def _restore_scene(self, frames: Iterable[ImageArray], after: Position | None = None) -> Iterator[ImageArray]:
        tiler, (grid, seen) = self._tiler, (after.grid, after.context) if after else (None, 0)
        for chunk in tiler.chunking.cut(map(self._on_device, frames), seen, lambda frame: [frame]):
            chunk = chunk if self.takes_video else replace(chunk, is_last=True)
            results, grid = self._restored(chunk, grid, self.is_deep)
            seen, self.position = seen + len(results), None
            yield from results[:-1].numpy()
            self.position = Position(grid, min(seen, tiler.chunking.before + 2)) if self.takes_video else None
            yield results[-1].numpy()
            del results
