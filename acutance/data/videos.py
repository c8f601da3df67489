"""Whole videos in order, a frame at a time, for validation and scoring."""

import os
import zlib
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any, TypeVar

import ignite.distributed as idist
import numpy as np
import torch

from acutance.data import problems
from acutance.data.scene import Scene
from acutance.data.simulator.flat import CameraPath, film
from acutance.media import cuts
from acutance.media.pixels import Pixels

T = TypeVar("T")

FRAMES_OF_A_PHOTOGRAPH = 8
SMALLEST_SIDE = 16
_EXPOSURE = 0.8
_MARGIN = 16


def windows(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """For each item, the `size` items around it, with the first and last repeated. Holds only `size` at a time."""
    reach, ahead = size // 2, 0
    window: deque[T] = deque(maxlen=size)
    for item in items:
        window.extend([item] * (1 if window else reach + 1))
        if len(window) == size:
            yield list(window)
        ahead = reach
    for _ in range(ahead):
        window.append(window[-1])
        if len(window) == size:
            yield list(window)


@dataclass(frozen=True)
class VideoLoader:
    """This process's share of `scenes`. Each video goes whole to one process, so its state carries through.

    A batch has `input` (1, window, height, width, 3) and `target` (1, height, width, 3) as bytes, `names`, and
    `first`, which marks the start of a video. Simulated blur depends on the scene's name alone.
    """

    scenes: Sequence[Scene]
    window: int
    shake_speed: float
    max_frames: int | None = None
    max_side: int | None = None
    as_stored: bool = False
    """Pairs keep their depth, and grey ones their single channel."""
    scene_cuts: bool = False
    """A cut starts a new video."""

    def __post_init__(self) -> None:
        require_scorable(self.scenes)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """After a `DamagedFile`, the same iterator goes on with the next video."""
        return chain.from_iterable(map(self._batches, self.share(idist.get_rank(), idist.get_world_size())))

    def share(self, process: int, processes: int) -> list[Scene]:
        """The longest videos first, each to the process with the least so far."""
        loads, mine = [0] * processes, []
        for index in sorted(range(len(self.scenes)), key=lambda index: -self.length(self.scenes[index])):
            lightest = loads.index(min(loads))
            loads[lightest] += self.length(self.scenes[index])
            mine += [index] if lightest == process else []
        return [self.scenes[index] for index in sorted(mine)]

    def length(self, scene: Scene) -> int:
        return len((range(FRAMES_OF_A_PHOTOGRAPH) if scene.is_photograph else scene.span)[: self.max_frames])

    def frames_here(self) -> int:
        return sum(map(self.length, self.share(idist.get_rank(), idist.get_world_size())))

    def sizes(self) -> dict[str, tuple[int, int]]:
        """The (height, width) that is scored, by file or folder."""
        return {scene.sharp.location: self._size(scene) for scene in self.scenes}

    def cuts(self) -> list[str]:
        """Lines for the user, where a limit leaves something out."""
        lines = []
        if self.max_frames and any(len(scene.span) > self.max_frames for scene in self.scenes):
            lines.append(f"Only the first {self.max_frames} frames of each video are scored (--val-frames)")
        if self.max_side and any(max(scene.sharp.size) - 2 * _margin(scene) > self.max_side for scene in self.scenes):
            lines.append(f"Only the middle {self.max_side} pixels of each frame are scored (--val-crop)")
        return lines

    def _batches(self, scene: Scene) -> Iterator[dict[str, Any]]:
        shots = cuts.scenes(self._pairs(scene), lambda pair: pair[1], self.scene_cuts)
        for index, window in (numbered for shot in shots for numbered in enumerate(windows(shot, self.window))):
            name, _, sharp = window[self.window // 2]
            yield {
                "input": torch.from_numpy(np.stack([blurred for _, blurred, _ in window]))[None],
                "target": torch.tensor(sharp)[None],
                "names": [f"{scene.name}/{name}".lstrip("/")],
                "first": index == 0,
            }

    def _size(self, scene: Scene) -> tuple[int, int]:
        height, width = (min(side - 2 * _margin(scene), self.max_side or side) for side in scene.sharp.size)
        return height, width

    def _pairs(self, scene: Scene) -> Iterator[tuple[str, Pixels, Pixels]]:
        span = scene.span[: self.max_frames]
        as_stored = self.as_stored and scene.blurred is not None
        names, frames = scene.sharp.names[span.start : span.stop], scene.sharp.checked(span, as_stored)
        if scene.is_photograph:
            names, frames = [f"{time:08d}" for time in range(self.length(scene))], repeat(next(frames))
        height, width = self._size(scene)
        top, left = (scene.sharp.size[0] - height) // 2, (scene.sharp.size[1] - width) // 2
        if scene.blurred is not None:
            middle = np.s_[top : top + height, left : left + width]
            for name, blurred, sharp in zip(names, scene.blurred.checked(span, as_stored), frames, strict=True):
                yield name, blurred[middle], sharp[middle]
        else:
            path = CameraPath(np.random.default_rng(zlib.crc32(os.fsencode(scene.name))), self.shake_speed, _EXPOSURE)
            for time, (name, sharp) in enumerate(zip(names, frames, strict=False)):
                yield name, *film(sharp, path, time, (left, top, width, height))


def require_scorable(scenes: Sequence[Scene]) -> None:
    small = (scene.sharp.location for scene in scenes if min(scene.sharp.size) < SMALLEST_SIDE)
    problems.report(f"Scoring needs {SMALLEST_SIDE} pixels a side or more. Remove these:", small)


def _margin(scene: Scene) -> int:
    """Room for the simulated camera to move."""
    return 0 if scene.blurred is not None else min(_MARGIN, min(scene.sharp.size) // 8)
