"""Restoring frames as they come, in constant memory. Commands and `acutance.load` all come through here."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np
import torch

from acutance.errors import UserError
from acutance.inference.stage import Position, Stage
from acutance.inference.tiler import Tiler
from acutance.media.images.decoded_image import DecodedImage
from acutance.media.pixels import ImageArray, from_unit, to_bytes, to_grey, to_rgb
from acutance.models.buffers import release_buffers

_USUAL_TINT, _MOST_TINT = 4, 16
"""In pixel values of 255, how far a grey image's channels may lie apart, on average and anywhere. Lossy formats and
scanners leave some tint."""


Positions = tuple[Position, ...]
"""One for each video model of a chain."""


class Restorer:
    """Any number of networks, one after the other. Between them, frames are floats in 0..1."""

    def __init__(self, *tilers: Tiler, scene_cuts: bool = True, stills: bool = False, batches: bool = False) -> None:
        """With `stills`, each frame stands alone even to a video model. With `batches`, an image may wait for more."""
        self.tilers, self._batches = tilers, batches
        self._stages = [Stage(tiler, scene_cuts, stills, len(tilers) > 1, batches) for tiler in tilers]
        self._of_video = [stage for stage in self._stages if stage.takes_video]
        self.takes_video = bool(self._of_video)
        self.scale = math.prod(tiler.network.scale for tiler in tilers)
        self.takes_grey = any(tiler.network.channels == 1 for tiler in tilers)
        self.positions: Positions | None = None
        """After the latest result, if the work could go on from there. The last one's states change with the next."""
        self._marks: list[Position] = []
        self._marked_at = 0

    @property
    def restarts(self) -> int:
        """How often a new scene has begun within a video."""
        return max((stage.restarts for stage in self._stages), default=0)

    def for_stills(self) -> "Restorer":
        return Restorer(*self.tilers, stills=True, batches=self._batches)

    def require_fit(self, image: DecodedImage, name: object) -> None:
        if self.takes_grey and not image.is_grey and _is_in_colour(image):
            raise UserError(
                f"{name} is in colour, and this model takes grey images. Use a colour model, or convert the input "
                "to grey."
            )

    def restore(
        self, images: Iterable[DecodedImage], after: Positions = ()
    ) -> Iterator[tuple[DecodedImage, DecodedImage]]:
        """Each image with its result, which has its type and channels. Check them with `require_fit` first.

        To go on `after` an earlier try, begin with the images of its `context_of`, which get no result.
        """
        waiting: deque[DecodedImage] = deque()

        def levels() -> Iterator[ImageArray]:
            for number, image in enumerate(images):
                if number >= context_of(after):
                    waiting.append(image)
                for stage in self._stages:
                    stage.is_deep = image.pixels.dtype == np.uint16
                yield to_grey(image.filled()) if self.takes_grey else image.filled()

        for result in self.restore_levels(levels(), after):
            image = waiting.popleft()
            result = _as_type(result, image.pixels.dtype)
            yield image, image.with_pixels(result if image.is_grey else to_rgb(result))

    def restore_levels(self, frames: Iterable[ImageArray], after: Positions = ()) -> Iterator[ImageArray]:
        self._marks = []
        for number, stage in enumerate(self._stages):
            frames = (levels.clip(0, 1) for levels in frames) if number else frames
            frames = self._marking(stage, frames, after) if stage.takes_video else stage.restore(frames, None)
        try:
            for result in frames:
                self.positions = None
                if self._marks and len(self._marks) == len(self._of_video):
                    self.positions, self._marks = tuple(self._marks), []
                yield result
                del result
        finally:
            release_buffers()

    def _marking(self, stage: Stage, frames: Iterable[ImageArray], after: Positions) -> Iterator[ImageArray]:
        """Each model runs ahead of the next. So its position is noted, and then the next one's first later one."""
        rank = self._of_video.index(stage)
        own, done = after[rank] if after else None, context_of(after[: rank + 1])
        for result in stage.restore(islice(frames, own.passed if own else 0, None), own):
            done += 1
            if (position := stage.position) and len(self._marks) == rank:
                passed = done - position.context - self._marked_at if rank else 0
                if passed >= 0:
                    grid = position.grid if stage is self._of_video[-1] else position.grid.copy()
                    self._marks, self._marked_at = [*self._marks, Position(grid, position.context, passed)], done
            yield result
            del result


def context_of(positions: Positions) -> int:
    """How many frames, up to the latest result, must be read again to go on from there."""
    return sum(position.passed + position.context for position in positions)


def _as_type(levels: ImageArray, dtype: np.dtype[Any]) -> ImageArray:
    if levels.dtype == dtype:
        return levels
    return from_unit(torch.from_numpy(levels), torch.uint8 if dtype == np.uint8 else torch.uint16).numpy()


def _is_in_colour(image: DecodedImage) -> bool:
    red, green, blue = np.moveaxis(to_bytes(image.filled()), -1, 0)
    tint = np.maximum(np.maximum(red, green), blue) - np.minimum(np.minimum(red, green), blue)
    return bool(tint.max() > _MOST_TINT or tint.mean() > _USUAL_TINT)
