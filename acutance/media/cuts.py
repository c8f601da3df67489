"""Finding where a new scene begins, without looking ahead."""

from collections.abc import Callable, Iterable, Iterator
from itertools import count, groupby
from typing import TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

from acutance.media.pixels import ImageArray, Pixels, to_bytes, to_rgb

T = TypeVar("T")

_SIDE, _MATCHED_SIDE, _LEAST_MATCH = 16, 64, 0.9
_LEAST_CHANGE, _LEAST_JUMP, _MOST_CORRELATION = 12, 1.5, 0.6


class CutDetector:
    """Compares thumbnails, which ordinary motion hardly changes.

    A cut is a large change, but unlike a fast pan it is sudden, and unlike a flash it does not keep the layout.
    """

    def __init__(self) -> None:
        self._previous: NDArray[np.float64] | None = None
        self._change = 0.0

    def begins_scene(self, frame: Pixels) -> bool:
        """Give it every frame in order. The first is no cut."""
        thumbnail = _thumbnail(frame).astype(np.float64)
        previous, self._previous = self._previous, thumbnail
        if previous is None:
            return False
        before, self._change = self._change, float(np.abs(thumbnail - previous).mean())
        sudden = self._change > max(_LEAST_CHANGE, _LEAST_JUMP * before)
        return sudden and _correlation(thumbnail, previous) < _MOST_CORRELATION

    def expect_another(self) -> None:
        """Let the next frame be a cut too, as it is in a series of photographs."""
        self._change = 0.0


def scenes(
    items: Iterable[T], levels_of: Callable[[T], ImageArray], at_cuts: bool = True, uncut: int = 0
) -> Iterator[Iterator[T]]:
    """Runs of frames between cuts, as they come. A change of size or type is a cut too, even without `at_cuts`.

    The first `uncut` frames are known to be of one scene.
    """
    detector, cuts, seen = CutDetector(), 0, count()
    previous: Pixels | None = None

    def scene_of(item: T) -> tuple[object, ...]:
        nonlocal cuts, previous
        levels = levels_of(item)
        if at_cuts:
            small = to_rgb(to_bytes(_thumbnail(levels, _MATCHED_SIDE)))
            is_new = next(seen) >= uncut
            if (
                detector.begins_scene(small)
                and is_new
                and previous is not None
                and not _has_only_moved(previous, small)
            ):
                cuts += 1
                detector.expect_another()
            previous = small
        return cuts, levels.shape, levels.dtype

    return (scene for _, scene in groupby(items, scene_of))


def _has_only_moved(before: Pixels, after: Pixels) -> bool:
    """By up to a quarter of the frame. Such a jerk is where a deblurrer most needs the frames around."""
    margin = _MATCHED_SIDE // 4
    middle = before[margin:-margin, margin:-margin]
    has_detail = middle.std((0, 1)).max() > 2
    return bool(has_detail and cv2.matchTemplate(after, middle, cv2.TM_CCOEFF_NORMED).max() > _LEAST_MATCH)


def _thumbnail(levels: ImageArray, side: int = _SIDE) -> ImageArray:
    return cv2.resize(levels, (side, side), interpolation=cv2.INTER_AREA).reshape(side, side, -1)


def _correlation(*thumbnails: NDArray[np.float64]) -> float:
    """0 if either is flat."""
    first, second = (thumbnail - thumbnail.mean((0, 1)) for thumbnail in thumbnails)
    return float((first * second).sum() / (np.linalg.norm(first) * np.linalg.norm(second) + 1))
