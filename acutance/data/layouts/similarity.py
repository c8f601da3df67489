"""Whether two images show one thing, whatever the noise, blur, size or brightness of each."""

from collections.abc import Sequence
from zlib import crc32

import cv2
import numpy as np
from numpy.typing import NDArray

from acutance.data.frames import Frames

Frame = tuple[Frames, int]


class Similarity:
    """Decodes each image once."""

    def __init__(self) -> None:
        self._seen: dict[str, tuple[int, NDArray[np.float64]]] = {}

    def correlations(self, pairs: Sequence[tuple[Frame, Frame]]) -> list[float]:
        return [float(self._look(one)[1] @ self._look(other)[1]) for one, other in pairs]

    def are_copies(self, pairs: Sequence[tuple[Frame, Frame]]) -> bool:
        return all(self._look(one)[0] == self._look(other)[0] for one, other in pairs)

    def _look(self, frame: Frame) -> tuple[int, NDArray[np.float64]]:
        """A checksum, and a thumbnail of mean 0 and length 1."""
        frames, index = frame
        if (name := frames.name_of(index)) not in self._seen:
            pixels = next(frames.read(range(index, index + 1)))
            small = cv2.resize(pixels, (12, 12), interpolation=cv2.INTER_AREA).mean(2).flatten()
            small -= small.mean()
            self._seen[name] = crc32(pixels.tobytes()), small / (np.linalg.norm(small) + 1e-6)
        return self._seen[name]
