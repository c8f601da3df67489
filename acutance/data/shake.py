"""A simulated hand-held camera: where it points at each frame, and the blur it leaves while the shutter is open."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from acutance.media.pixels import Pixels

_WAVES = 6
_SAMPLES = 48
_GAMMA = 2.2
_TO_LINEAR = ((np.arange(256) / 255) ** _GAMMA).astype(np.float32)


class CameraPath:
    """A smooth path in the picture plane, as a sum of slow and quick waves.

    It stays near its origin, and any frame can be computed without the ones before it. `speed` is the root mean
    square in pixels a frame, and `exposure` the part of a frame's time for which the shutter is open.
    """

    def __init__(self, rng: np.random.Generator, speed: float, exposure: float) -> None:
        self._exposure = exposure
        self._frequencies = 2 * np.pi * np.exp(rng.uniform(math.log(0.04), math.log(0.7), (_WAVES, 2)))
        self._phases = rng.uniform(0, 2 * np.pi, (_WAVES, 2))
        self._amplitudes = speed / math.sqrt(_WAVES) / self._frequencies

    def offset(self, frame: int) -> NDArray[np.int64]:
        """Where the camera points, as (x, y). Whole pixels, so that sharp frames need no interpolation."""
        return np.rint(self._track(frame).mean(axis=0)).astype(np.int64)

    def set_speed_at(self, frame: int, speed: float) -> None:
        """Scale the path so that the camera has this mean speed while the frame's shutter is open."""
        travelled = np.linalg.norm(np.diff(self._track(frame), axis=0), axis=1).sum()
        self._amplitudes *= speed * self._exposure * (1 - 1 / _SAMPLES) / travelled

    def kernel(self, frame: int) -> NDArray[np.float32]:
        """The frame's blur: odd-sized, summing to one, with its centre of mass in the middle."""
        track = self._track(frame)
        track -= track.mean(axis=0)
        half = np.ceil(np.abs(track).max(axis=0) + 1e-6)
        columns, rows = (
            np.maximum(0, 1 - np.abs(track[:, axis, None] - np.arange(-half[axis], half[axis] + 1))) for axis in (0, 1)
        )
        return (rows.T @ columns / _SAMPLES).astype(np.float32)

    def _track(self, frame: int) -> NDArray[np.float64]:
        times = frame + self._exposure * ((np.arange(_SAMPLES) + 0.5) / _SAMPLES - 0.5)
        return (self._amplitudes * np.sin(self._frequencies * times[:, None, None] + self._phases)).sum(axis=1)


def film(
    scene: Pixels, path: CameraPath, frame: int, box: tuple[int, int, int, int], linear_light: bool = True
) -> tuple[Pixels, Pixels]:
    """The blurred and the sharp view of `scene` through `box` (left, top, width, height), moved along `path`.

    A sensor averages `linear_light`, and many data sets average stored pixel values. Past the scene's edge the camera
    sees its mirror image.
    """
    left, top, width, height = box
    x, y = path.offset(frame)
    kernel = path.kernel(frame)
    above, beside = kernel.shape[0] // 2, kernel.shape[1] // 2
    view = mirrored_crop(scene, left + x - beside, top + y - above, width + 2 * beside, height + 2 * above)
    inside = np.s_[above : above + height, beside : beside + width]
    if not linear_light:
        return np.asarray(cv2.filter2D(view, -1, kernel), np.uint8)[inside], view[inside]
    light = cv2.filter2D(cv2.LUT(view, _TO_LINEAR), -1, kernel)[inside]
    blurred = np.maximum(light, 0) ** np.float32(1 / _GAMMA) * 255 + 0.5
    return blurred.astype(np.uint8), view[inside]


def mirrored_crop(scene: Pixels, left: int, top: int, width: int, height: int) -> Pixels:
    if left >= 0 and top >= 0 and left + width <= scene.shape[1] and top + height <= scene.shape[0]:
        return np.ascontiguousarray(scene[top : top + height, left : left + width])

    def mirrored(start: int, length: int, size: int) -> NDArray[np.int64]:
        places = np.arange(start, start + length) % (2 * size)
        return np.minimum(places, 2 * size - 1 - places)

    rows, columns = mirrored(top, height, scene.shape[0]), mirrored(left, width, scene.shape[1])
    # Two one-dimensional gathers from the part that is seen are many times quicker than one by pairs of indices.
    seen = scene[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
    return seen.take(rows - rows.min(), axis=0).take(columns - columns.min(), axis=1)


def add_noise(pixels: Pixels, sigma: float, rng: np.random.Generator) -> Pixels:
    """A network that has never seen noise sharpens it too. `sigma` is in levels of 255."""
    noisy = pixels + rng.standard_normal(pixels.shape, np.float32) * np.float32(sigma)
    return np.rint(noisy).clip(0, 255).astype(np.uint8)
