"""Training clips for networks that take video."""

from collections.abc import Iterator, Sequence
from copy import copy
from typing import Self

import cv2
import numpy as np

from acutance.console import counted
from acutance.data.augment import SURROUND, choose_crop, vary_scene
from acutance.data.cache.memory import FrameCache
from acutance.data.degradations import Box, Clip, Degradation
from acutance.data.depth import as_integers, as_pixel_values
from acutance.data.frames import Frames
from acutance.data.handheld import film_photograph
from acutance.data.layouts.inspection import check_patch
from acutance.data.mixing import sample_weights
from acutance.data.patch_dataset import any_deep
from acutance.data.scene import Scene
from acutance.data.survey import Survey
from acutance.media.pixels import Pixels, to_grey, with_plain_rows
from acutance.problems import Problems
from acutance.recipes.shake import Camera

_CROP_TRIES = 4


class ClipDataset:
    """One sample for each frame at which a clip can start, and one for each photograph.

    A sample has `input` (frames + `ahead`, patch, patch, channels) and `target` (frames, patch, patch, channels) as
    bytes, or all in 16 bits if any scene has more than 8. The inputs after the last target are for a network that looks
    ahead. In a video that is too short for them, its last frame stands in. `patch` is the input's side, and the
    target's is the degradation's `scale` times that.

    A `camera` films each photograph as it moves over it. Without one, the photograph is every frame.

    Every clip gets one random flip and quarter turn, and with `reverse` half of them play backwards. `augment` adds
    what helps a short run on little data: crops with detail, shuffled colours, and for scenes without an input a random
    scale and contrast, as `vary_scene` draws them with `magnify` and `natural_colours`. The share `darken` of those
    scenes is made up to five times darker, and the share `monochrome` black and white.
    """

    def __init__(
        self,
        scenes: Sequence[Scene],
        degradation: Degradation,
        *,
        frames: int,
        patch: int,
        ahead: int = 2,
        channels: int = 3,
        camera: Camera | None = None,
        reverse: bool = False,
        augment: bool = False,
        magnify: float = 0,
        natural_colours: bool = False,
        darken: float = 0,
        monochrome: float = 0,
        cache_bytes: int = 0,
        survey: Survey | None = None,
    ) -> None:
        self._scenes, self._frames, self._patch, self._degradation = scenes, frames, patch, degradation
        self._scale, self._ahead, self._channels, self._camera = degradation.scale, ahead, channels, camera
        self._reverse, self._augment, self._tries = reverse, augment, _CROP_TRIES if augment else 1
        self._variation, self._darken, self._monochrome = (magnify, natural_colours), darken, monochrome
        with Problems.raised_together(survey) as problems:
            self._check(problems)
        self.cache, self.is_deep = FrameCache(cache_bytes, deep=True), any_deep(scenes)
        counts = [max(1, len(scene.span) - self._length + 1) for scene in scenes]
        self._ends, self.sample_weights = np.cumsum(counts), sample_weights(scenes, counts)

    def with_shape(self, patch: int, frames: int) -> Self:
        """The same starts, and the same memory of decoded frames, for clips of another size."""
        other = copy(self)
        other._patch, other._frames = patch, frames
        with Problems.raised_together() as problems:
            other._check(problems)
        return other

    def __len__(self) -> int:
        return int(self._ends[-1])

    def sources(self) -> Iterator[tuple[Frames, range]]:
        """All that samples are cut from."""
        return ((side, scene.span) for scene in self._scenes for side in scene.sides)

    def draw(self, index: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        # OpenCV's own threads gain nothing on crops, and can hang in a forked worker.
        cv2.setNumThreads(0)
        scene, start = self._locate(index)
        turns, flipped = int(rng.integers(4)), rng.integers(2)
        backwards = self._reverse and rng.integers(2)

        def read(side: Frames, count: int) -> list[Pixels]:
            frames = self.cache.read(side, range(start, min(start + count, scene.span.stop)))
            frames = [*frames, *frames[-1:] * (count - len(frames))][:: -1 if backwards else 1]
            return [np.rot90(pixels[:, ::-1] if flipped else pixels, turns) for pixels in frames]

        if scene.input is None:
            clip = self._simulate(read(scene.target, 1 if scene.is_photograph else self._length), rng)
        else:
            inputs = read(self._input_of(scene, rng), self._length)
            # Backwards, the first targets are those of the last inputs.
            clip = self._cut(inputs, read(scene.target, self._length if backwards else self._frames), rng)
        return self._sample(clip, rng)

    def name_of(self, index: int) -> str:
        """The photograph, or the clip's first frame."""
        scene, start = self._locate(index)
        return scene.name_of(start)

    @property
    def _length(self) -> int:
        return self._frames + self._ahead

    def _locate(self, index: int) -> tuple[Scene, int]:
        number = int(np.searchsorted(self._ends, index, side="right"))
        scene = self._scenes[number]
        return scene, scene.span.start + index - (int(self._ends[number - 1]) if number else 0)

    def _input_of(self, scene: Scene, rng: np.random.Generator) -> Frames:
        assert scene.input is not None
        return scene.input

    def _cut(self, inputs: Sequence[Pixels], targets: Sequence[Pixels], rng: np.random.Generator) -> Clip:
        scale = self._scale
        top, left = choose_crop(targets[0][scale - 1 :: scale, scale - 1 :: scale], self._patch, rng, self._tries)
        box = Box(scale * left, scale * top, scale * self._patch, scale * self._patch)
        return Clip([box.of(frame, scale) for frame in inputs], [box.of(frame) for frame in targets])

    def _simulate(self, scene: Sequence[Pixels], rng: np.random.Generator) -> Clip:
        scene, box = self._view(scene, rng)
        if self._camera and len(scene) == 1:
            scene = film_photograph(scene[0], self._length, box, self._camera, self._scale, rng)
            box = box._replace(left=0, top=0)
        if self._darken and rng.random() < self._darken:
            gain = rng.uniform(0.2, 0.7)
            scene = [as_integers(gain * as_pixel_values(frame), frame.dtype) for frame in scene]
        if self._monochrome and rng.random() < self._monochrome:
            scene = [to_grey(frame).repeat(3, axis=2) for frame in scene]
        # Before the degradation, since a mean of the channels would weaken its noise.
        scene = [to_grey(frame) for frame in scene] if self._channels == 1 else scene
        return self._degradation.training_clip(scene, self._length, box, rng)

    def _view(self, scene: Sequence[Pixels], rng: np.random.Generator, margin: int = 0) -> tuple[Sequence[Pixels], Box]:
        """Ground truth, and the part of it that becomes the target, with a `margin` of the target's pixels."""
        patch = self._patch * self._scale
        top, left = (at - margin for at in choose_crop(scene[0], patch, rng, self._tries))
        side = patch + 2 * margin
        if self._augment:
            scene, top, left = vary_scene(scene, top, left, side, rng, *self._variation), SURROUND, SURROUND
        return scene, Box(left, top, side, side)

    def _sample(self, clip: Clip, rng: np.random.Generator) -> dict[str, np.ndarray]:
        colours = rng.permutation(3) if self._augment and self._channels == 3 else slice(None)
        sample = {}
        for name, crops in (("input", clip.inputs), ("target", clip.targets[: self._frames])):
            frames = _stacked([to_grey(crop) for crop in crops] if self._channels == 1 else crops)
            sample[name] = as_integers(frames[..., colours], np.uint16 if self.is_deep else np.uint8)
        return sample

    def _check(self, problems: Problems) -> None:
        least = max(self._frames, min(self._length, 2))
        short = [scene for scene in self._scenes if not scene.is_photograph and len(scene.span) < least]
        fitting = min((len(scene.span) for scene in short), default=0)
        remedy = f"Remove them, or lower --frames to {fitting}" if fitting > 1 else "Remove them"
        if any(len(scene.target) == 1 for scene in short):
            remedy += " (pairs from a list, or whose names are not one numbered series, are separate images)"
        problems.report(
            f"Some videos are shorter than a clip, which takes {least} frames (--frames). {remedy}:",
            (f"{scene.target.location} has {counted(len(scene.span), 'frame')} to train on" for scene in short),
        )
        check_patch((scene.target for scene in self._scenes), self._patch, problems, self._scale)


def _stacked(crops: Sequence[Pixels]) -> Pixels:
    return np.stack([with_plain_rows(crop) for crop in crops])
