"""Whole videos in order, a frame at a time, for validation and scoring."""

import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count
from typing import Any

import ignite.distributed as idist
import numpy as np
import torch

from acutance.data.degradations import Box, Degradation
from acutance.data.frames import Frames
from acutance.data.handheld import film_photograph
from acutance.data.patch_dataset import any_deep
from acutance.data.scene import Scene
from acutance.data.survey import Survey
from acutance.media import cuts
from acutance.media.pixels import Pixels, to_grey
from acutance.models.chunks import Chunking, windows
from acutance.problems import Problems
from acutance.recipes.shake import Camera

FRAMES_OF_A_PHOTOGRAPH = 8
SMALLEST_SIDE = 16
_MARGIN = 16


class VideoLoader:
    """This process's share of `scenes`. Each video goes whole to one process, so its state carries through.

    A batch has `input` (1, window, height, width, 3) and `target` (1, height, width, 3) as bytes, `names`, and
    `first`, which marks the start of a video. A simulated input depends on the scene's name alone. Where only the
    middle frame of a clip has a target, `lead_in` lists the windows before `input`, which warm up a recurrent state.
    `origin` tells the metrics where the frame is stored.

    For a clip network, `window` is its `Chunking`, and `input` is one frame. The first batch of each chunk also has the
    `chunk` (1, frames, height, width, 3), and the range of its frames that are `kept`: this one and those that follow.
    """

    def __init__(
        self,
        scenes: Sequence[Scene],
        window: int | Chunking | None,
        degradation: Degradation | None,
        max_frames: int | None = None,
        max_side: int | None = None,
        as_stored: bool = False,
        scene_cuts: bool = False,
        survey: Survey | None = None,
        deep: bool = False,
        channels: int = 3,
        camera: Camera | None = None,
    ) -> None:
        """A `window` of None is the network's, once a run builds that. With `as_stored`, pairs keep their depth, and
        grey ones their single channel. With `scene_cuts`, a cut starts a new video. With `deep`, any scene of more
        than 8 bits comes in 16. A `camera` films each photograph, unless the degradation moves the view itself.
        """
        self.scenes, self.window, self.degradation = scenes, window, degradation
        self.max_frames, self.max_side, self.as_stored, self.scene_cuts = max_frames, max_side, as_stored, scene_cuts
        self._scale, self._is_shaken = (degradation.scale, degradation.moves) if degradation else (1, False)
        self._channels, self._camera = channels, None if self._is_shaken else camera
        with Problems.raised_together(survey) as problems:
            require_scorable(scenes, problems)
        self.is_deep = deep and any_deep(scenes)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """After a `DamagedFile`, the same iterator goes on with the next video."""
        return chain.from_iterable(map(self._batches, self.share(idist.get_rank(), idist.get_world_size())))

    def share(self, process: int, processes: int) -> list[Scene]:
        return [self.scenes[index] for index in share_of(list(map(self.length, self.scenes)), process, processes)]

    @property
    def has_video(self) -> bool:
        return any(self.length(scene) > 1 for scene in self.scenes)

    def keep_videos_whole(self) -> None:
        """As it always does."""

    def length(self, scene: Scene) -> int:
        return len((range(FRAMES_OF_A_PHOTOGRAPH) if scene.is_photograph else scene.span)[: self.max_frames])

    def frames_here(self) -> int:
        return sum(map(self.length, self.share(idist.get_rank(), idist.get_world_size())))

    def sizes(self) -> dict[str, tuple[int, int]]:
        """The (height, width) that is scored, by file or folder."""
        return {scene.target.location: self._size(scene) for scene in self.scenes}

    def cuts(self) -> list[str]:
        """Lines for the user, where a limit leaves something out."""
        lines = []
        if self.max_frames and any(len(scene.span) > self.max_frames for scene in self.scenes):
            lines.append(f"Only the first {self.max_frames} frames of each video are scored (--val-frames)")
        if self.max_side and any(
            max(scene.target.size) - 2 * self._margin(scene) > self.max_side for scene in self.scenes
        ):
            lines.append(f"Only the middle {self.max_side} pixels of each frame are scored (--val-crop)")
        return lines

    def _batches(self, scene: Scene) -> Iterator[dict[str, Any]]:
        assert self.window is not None
        chunking = Chunking.of_window(self.window) if isinstance(self.window, int) else self.window
        as_stored = self._channels > 1 and not (scene.input is None and (self._is_shaken or scene.is_photograph))
        origins = (scene.origin(index, self._box(scene), as_stored) for index in count(scene.span.start))
        for shot in cuts.scenes(self._pairs(scene), lambda pair: pair[1], self.scene_cuts):
            for number, chunk in enumerate(chunking.cut(shot, images_of=lambda pair: pair[1:3])):
                clip = _stacked([source for _, source, _ in chunk.frames])
                for time in chunk.kept:
                    name, source, target = chunk.frames[time]
                    batch = {
                        "input": clip if chunking.is_window else _stacked([source]),
                        "target": torch.tensor(target)[None],
                        "names": [f"{scene.name}/{name}".lstrip("/")],
                        "first": number == 0 and time == chunk.kept.start,
                        "origin": next(origins),
                    }
                    if not chunking.is_window and time == chunk.kept.start:
                        batch |= {"chunk": clip, "kept": chunk.kept}
                    yield batch | self._context(scene, chunking)

    def _context(self, scene: Scene, chunking: Chunking) -> dict[str, Any]:
        """Where only the middle frame of a clip has a target."""
        if scene.context is None:
            return {}
        length, box = len(scene.context), self._box(scene)
        clip = [box.of(frame, self._scale) for frame in self._read(scene, scene.context, range(length))]
        if not chunking.is_window:
            return {"chunk": _stacked(clip), "kept": range(length // 2, length // 2 + 1)}
        inputs = [_stacked(frames) for frames in windows(clip, chunking.length)]
        return {"lead_in": inputs[: length // 2], "input": inputs[length // 2]}

    def _size(self, scene: Scene) -> tuple[int, int]:
        height, width = (min(side - 2 * self._margin(scene), self.max_side or side) for side in scene.target.size)
        return height - height % self._scale, width - width % self._scale

    def _box(self, scene: Scene) -> Box:
        height, width = self._size(scene)
        top, left = (scene.target.size[0] - height) // 2, (scene.target.size[1] - width) // 2
        return Box(left - left % self._scale, top - top % self._scale, width, height)

    def _read(self, scene: Scene, side: Frames, span: range) -> Iterator[Pixels]:
        if self.as_stored and scene.input is not None:
            frames = side.checked(span, as_stored=True, ahead=True)
        else:
            frames = side.checked_deep(span, ahead=True) if self.is_deep else side.checked(span, ahead=True)
        # The camera films in colour.
        return frames if scene.is_photograph else map(self._as_taken, frames)

    def _as_taken(self, pixels: Pixels) -> Pixels:
        return to_grey(pixels) if self._channels == 1 else pixels

    def _margin(self, scene: Scene) -> int:
        """Room for a degradation that shakes the camera."""
        return min(_MARGIN, min(scene.target.size) // 8) if scene.input is None and self._is_shaken else 0

    def _pairs(self, scene: Scene) -> Iterator[tuple[str, Pixels, Pixels]]:
        span, box = scene.span[: self.max_frames], self._box(scene)
        names, frames = scene.target.names[span.start : span.stop], self._read(scene, scene.target, span)
        rng = np.random.default_rng(zlib.crc32(os.fsencode(scene.name)))
        if scene.is_photograph:
            names, filmed = [f"{time:08d}" for time in range(self.length(scene))], [next(frames)] * self.length(scene)
            if self._camera:
                filmed = film_photograph(filmed[0], len(names), box, self._camera, self._scale, rng)
                box = box._replace(left=0, top=0)
            frames = map(self._as_taken, filmed)
        if scene.input is not None:
            stored = zip(self._read(scene, scene.input, span), frames, strict=True)
            pairs: Iterable[tuple[Pixels, Pixels]] = (
                (box.of(one, self._scale), box.of(other)) for one, other in stored
            )
        else:
            assert self.degradation is not None
            pairs = self.degradation.clip(frames, box, rng)
        yield from ((name, *pair) for name, pair in zip(names, pairs, strict=False))


def share_of(lengths: Sequence[int], process: int, processes: int) -> list[int]:
    """The places of one process's videos. The longest go first, each to the process with the least so far."""
    loads, mine = [0] * processes, []
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        lightest = loads.index(min(loads))
        loads[lightest] += lengths[index]
        if lightest == process:
            mine.append(index)
    return sorted(mine)


def require_scorable(scenes: Sequence[Scene], problems: Problems) -> None:
    small = (scene.target.location for scene in scenes if min(scene.target.size) < SMALLEST_SIDE)
    problems.report(f"Scoring needs {SMALLEST_SIDE} pixels a side or more. Remove these:", small)


def _stacked(frames: Sequence[Pixels]) -> torch.Tensor:
    return torch.from_numpy(np.stack(frames))[None]
