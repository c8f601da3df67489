"""Finding where a new scene begins, without looking ahead."""

import cv2
import numpy as np
from numpy.typing import NDArray

from acutance.media.pixels import Pixels

_SIDE = 16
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
        thumbnail = cv2.resize(frame, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).astype(np.float64)
        previous, self._previous = self._previous, thumbnail
        if previous is None:
            return False
        before, self._change = self._change, float(np.abs(thumbnail - previous).mean())
        sudden = self._change > max(_LEAST_CHANGE, _LEAST_JUMP * before)
        return sudden and _correlation(thumbnail, previous) < _MOST_CORRELATION


def _correlation(*thumbnails: NDArray[np.float64]) -> float:
    """0 if either is flat."""
    first, second = (thumbnail - thumbnail.mean((0, 1)) for thumbnail in thumbnails)
    return float((first * second).sum() / (np.linalg.norm(first) * np.linalg.norm(second) + 1))
