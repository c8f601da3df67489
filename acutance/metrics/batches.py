"""Scoring a network's results for a loader's batches, against the planes that the loader's videos store."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import av
import numpy as np
import torch
from torch import Tensor

from acutance.media.pixels import from_unit, to_pixels, to_unit
from acutance.media.videos.origin import Origin
from acutance.media.videos.video_file import VideoFile
from acutance.media.videos.video_image import VideoImage, image_of, with_excess
from acutance.metrics.pictures import Picture
from acutance.metrics.planes import Planes, Sampling, has_planes
from acutance.metrics.scorer import Scorer
from acutance.metrics.series import Row, Series


class BatchScores:
    """Give it an evaluator's outputs in order. `results` and `inputs` have a row for each image, after `finish`."""

    def __init__(self, scorer: Scorer) -> None:
        self.results, self.inputs = list[Row](), list[Row]()
        self._series, self._needs_planes = Series(scorer), scorer.needs_planes
        self._target, self._input = _Reader(), _Reader()

    def add(
        self, batch: Any, result: Tensor | None, target: Tensor, before: Tensor | None = None, bits: int = 0
    ) -> None:
        """`before` is the input at the target's size. `bits` is the depth of a target that comes as floats.

        In a batch of our loaders, all samples are results for one frame. Others hold photographs, or in 5-D clips.
        """
        if bits > 8:
            target = from_unit(to_unit(target), torch.uint16)
        origin = batch.get("origin") if isinstance(batch, Mapping) else None
        if isinstance(origin, Origin) and target.ndim == 4:
            if target.shape[2:] != (origin.box[3], origin.box[2]):  # A task may cut it.
                origin = replace(origin, target=None, input=None)
            self._add(origin, [] if result is None else [*result.split(1)], target[:1], before)
            return
        length, (height, width) = target.shape[1] if target.ndim == 5 else 1, target.shape[-2:]
        results, befores = (None if side is None else side.flatten(0, -4).split(1) for side in (result, before))
        for at, image in enumerate(target.flatten(0, -4).split(1)):
            origin = Origin(at % length, at % length == 0, (0, 0, width, height))
            self._add(origin, [results[at]] if results else [], image, befores[at] if befores else None)

    def finish(self) -> None:
        self._series.finish()
        self._target, self._input = _Reader(), _Reader()

    def _add(self, origin: Origin, results: list[Tensor], target: Tensor, before: Tensor | None) -> None:
        pictures = [Picture(image) for image in (target, *results, *([] if before is None else [before[:1]]))]
        if self._needs_planes:
            pictures = self._with_planes(origin, pictures, has_input=before is not None)
        rows = self._series.add(pictures[1:], pictures[0], origin.starts_video)
        self.results += rows[: len(results)]
        self.inputs += rows[len(results) :]

    def _with_planes(self, origin: Origin, pictures: list[Picture], has_input: bool) -> list[Picture]:
        """The target's as they are stored, and each result's as `restore` would write them."""
        reference, source = self._target.planes(origin.target, origin.index), None
        if reference is None:
            return pictures
        stored = self._input.planes(origin.input, origin.index)
        sampling, (left, top, width, height) = (stored or reference).sampling, origin.box
        steps = np.maximum(reference.sampling.steps or (1, 1), sampling.steps or (1, 1))
        rows = _on_chroma(top, height, reference.size[0], steps[0])
        columns = _on_chroma(left, width, reference.size[1], steps[1])
        part = top + rows.start, left + columns.start, rows.stop - rows.start, columns.stop - columns.start
        if stored is not None and (unclipped := self._input.image().unclipped) is not None:
            scale = reference.size[0] // stored.size[0]
            seen = np.s_[top // scale : (top + height) // scale, left // scale : (left + width) // scale]
            source = partial(np.asarray, unclipped()[seen])

        def written(picture: Picture) -> Planes:
            pixels = to_pixels(picture.image[0], 8 if sampling.bits == 8 else 16)
            values = with_excess(VideoImage(pixels, unclipped=source))[rows, columns]
            return Planes.of_rgb(values, sampling, np.iinfo(pixels.dtype).max)

        planes = [reference.part(*part), *map(written, pictures[1:])]
        if has_input and stored is not None and stored.size == reference.size:
            planes[-1] = stored.part(*part)
        return [replace(picture, planes=own) for picture, own in zip(pictures, planes, strict=True)]


def _on_chroma(start: int, length: int, whole: int, step: int) -> slice:
    """Without the pixels at a cut edge that share their chroma with others beyond it."""
    return slice(-start % step, length - (0 if start + length == whole else (start + length) % step))


class _Reader:
    """Follows a loader through its videos, and seeks only where the loader has gone back."""

    def __init__(self) -> None:
        self._video: VideoFile | None = None
        self._frames: Iterator[av.VideoFrame] = iter(())
        self._next = 0

    def planes(self, video: VideoFile | None, index: int) -> Planes | None:
        if video is None or not has_planes(video):
            return None
        if video is not self._video or index < self._next:
            self._video, self._sampling = video, Sampling.of_video(video)
            self._frames, self._next = video.decoded(range(index, len(video))), index
        self._frame, self._next = next(islice(self._frames, index - self._next, None)), index + 1
        return Planes.of_frame(self._frame, self._sampling).placed(video.crop, video.orientation)

    def image(self) -> VideoImage:
        """Of the frame whose planes were read last."""
        assert self._video is not None
        return image_of(self._frame, self._video.colour, False, True, self._video.orientation, self._video.crop)
