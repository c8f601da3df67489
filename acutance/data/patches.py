"""Training patches for networks that take single pictures."""

from collections.abc import Iterator, Sequence
from copy import copy
from typing import Self

import cv2
import numpy as np
import torch
from torch import Tensor

from acutance.data import problems
from acutance.data.augment import SURROUND, Transform, choose_crop, flip_and_turn, vary_scene
from acutance.data.degradations import Box, Degradation, Levels
from acutance.data.frame_cache import FrameCache
from acutance.data.frames import Frames
from acutance.data.inspection import check_patch
from acutance.data.mixing import sample_weights
from acutance.data.pairing import check_pairs
from acutance.data.scene import Scene
from acutance.data.simulator.flat import mirrored_crop
from acutance.media.pixels import to_grey

_CROP_TRIES = 3


class PatchDataset:
    """One sample for each picture, and for each frame of a video: `(input, target)`, as floats in 0..1, channels first.

    Args:
        degradation: makes the input of scenes that have only a sharp side.
        patch: the input's side. The target's is `scale` times that.
        channels: 1 turns pictures grey.
        transforms: applied in order to each pair of patches.
        vary: for a short run on little data: crops with detail, and a random scale and contrast before degrading.
        phase: the one that has this patch, for messages.

    Example:
        patches = PatchDataset(find_data("photos").splits["all"], GaussianNoise([25]), patch=64)
    """

    def __init__(
        self,
        scenes: Sequence[Scene],
        degradation: Degradation,
        patch: int,
        *,
        scale: int = 1,
        channels: int = 3,
        transforms: Sequence[Transform] = (flip_and_turn,),
        vary: bool = False,
        cache_bytes: int = 0,
        phase: str = "",
    ) -> None:
        self._pictures = single_pictures(scenes, scale)
        self.sample_weights = sample_weights(self._pictures, [1] * len(self._pictures))
        self._degradation, self._patch, self._scale, self._channels = degradation, patch, scale, channels
        self._transforms, self._vary = transforms, vary
        self.cache = FrameCache(cache_bytes)
        check_patch((scene.sharp for scene in self._pictures), patch, scale, phase)

    def with_patch(self, patch: int) -> Self:
        """The same pictures, and the same memory of decoded ones, cut to another size."""
        other = copy(self)
        other._patch = patch
        check_patch((scene.sharp for scene in self._pictures), patch, self._scale)
        return other

    def __len__(self) -> int:
        return len(self._pictures)

    def sources(self) -> Iterator[tuple[Frames, range]]:
        """All that samples are cut from."""
        return ((side, scene.span) for scene in self._pictures for side in scene.sides)

    def draw(self, index: int, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        # OpenCV's own threads gain nothing on crops, and can hang in a forked worker.
        cv2.setNumThreads(0)
        pair = self._cut(self._pictures[index], rng)
        for transform in self._transforms:
            pair = transform(*pair, rng)
        source, target = (torch.from_numpy(levels.astype(np.float32)).permute(2, 0, 1) / 255 for levels in pair)
        return source, target

    def name_of(self, index: int) -> str:
        """The file, or the video and the frame."""
        scene = self._pictures[index]
        return scene.name_of(scene.span[0])

    def _cut(self, scene: Scene, rng: np.random.Generator) -> tuple[Levels, Levels]:
        (sharp,) = self.cache.read(scene.sharp, scene.span)
        scale, side = self._scale, self._patch * self._scale
        cells = sharp[scale - 1 :: scale, scale - 1 :: scale]
        top, left = (scale * at for at in choose_crop(cells, self._patch, rng, _CROP_TRIES if self._vary else 1))
        if scene.blurred is not None:
            (degraded,) = self.cache.read(scene.blurred, scene.span)
            box = Box(left, top, side, side)
            pair = box.of(degraded, scale), box.of(sharp)
            return (to_grey(pair[0]), to_grey(pair[1])) if self._channels == 1 else pair
        if self._vary:
            (sharp,), top, left = vary_scene([sharp], top, left, side, rng), SURROUND, SURROUND
        box = Box(left, top, side, side)
        if self._channels == 1:
            around = Box(left - SURROUND, top - SURROUND, side + 2 * SURROUND, side + 2 * SURROUND)
            sharp, box = to_grey(mirrored_crop(sharp, *around)), Box(SURROUND, SURROUND, side, side)
        return self._degradation(sharp, box, rng), box.of(sharp)


def single_pictures(scenes: Sequence[Scene], scale: int) -> list[Scene]:
    """A scene for each frame, with the sizes of every pair checked."""
    pictures = [picture for scene in scenes for picture in scene.pictures()]
    with problems.together():
        check_pairs([picture for picture in pictures if picture.blurred is not None], scale)
    return pictures
