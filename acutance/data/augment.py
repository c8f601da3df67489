"""Making more of a few pictures."""

from collections.abc import Sequence

import cv2
import numpy as np

from acutance.data.shake import mirrored_crop
from acutance.media.pixels import Pixels

SURROUND = 24
"""Pixels kept around a varied crop, for the simulated camera to move over."""


def choose_crop(picture: Pixels, side: int, rng: np.random.Generator, tries: int = 1) -> tuple[int, int]:
    """The (top, left) with the most contrast among `tries` random ones. A crop of sky teaches nothing about blur."""
    corners = [
        (int(top), int(left)) for top, left in rng.integers(np.array(picture.shape[:2]) - side + 1, size=(tries, 2))
    ]
    if tries == 1:
        return corners[0]
    return max(corners, key=lambda at: picture[at[0] : at[0] + side, at[1] : at[1] + side, 1].std())


def vary_scene(frames: Sequence[Pixels], top: int, left: int, side: int, rng: np.random.Generator) -> list[Pixels]:
    """A crop and its surround, at times seen from further away, with each colour's contrast changed or inverted."""
    size = side + 2 * SURROUND
    # Shrunk pictures are crisper than any camera's, and a network that saw only those would sharpen sharp frames.
    seen = round(size * max(1, rng.uniform(0, 1.7)))
    gains = rng.uniform(0.8, 1.6, 3) * rng.choice([-1, 1])
    levels = np.rint((np.arange(256)[:, None, None] - 127.5) * gains + 127.5).clip(0, 255).astype(np.uint8)
    spare = (seen - side) // 2
    crops = (mirrored_crop(frame, left - spare, top - spare, seen, seen) for frame in frames)
    return [
        np.asarray(cv2.LUT(cv2.resize(crop, (size, size), interpolation=cv2.INTER_AREA), levels), np.uint8)
        for crop in crops
    ]
