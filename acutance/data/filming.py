"""Making a clip from a photograph: a moving or still camera, a thing that crosses in front, and sensor noise."""

import math
import os
import zlib
from collections.abc import Iterator, Sequence
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from acutance.data.frames import Frames
from acutance.media.pixels import Pixels

_STILL_CAMERAS, _WITH_A_THING, _WITH_SWAY = 0.4, 0.6, 0.4
_FASTEST, _MOST_NOISE = 8, 1.5


class Shot:
    """Any frame can be computed without the ones before it. Past the photograph's edge lies its mirror image."""

    def __init__(self, photograph: Pixels, size: tuple[int, int], rng: np.random.Generator) -> None:
        self._photograph, self._seed = photograph, int(rng.integers(2**32))
        rows, columns = (np.arange(side, dtype=np.float32) - (side - 1) / 2 for side in size)
        self._places = (columns + 1j * rows[:, None]).astype(np.complex64)
        self._camera = _Path(photograph, size, rng, moves=rng.random() > _STILL_CAMERAS)
        self._thing = _Path(photograph, size, rng, moves=True) if rng.random() < _WITH_A_THING else None
        self._outline = complex(*rng.uniform(-0.4, 0.4, 2) * size[::-1]), rng.uniform(0.1, 0.4, 2) * min(size)
        self._noise = _MOST_NOISE * rng.random() ** 2
        self._flicker = rng.normal(0, 0.004) * (rng.random() < 0.3)

    def frame(self, time: int) -> Pixels:
        levels = self._view(self._camera, self._camera.places(self._places, time))
        if self._thing is not None:
            middle, (across, down) = self._outline
            on_thing = self._thing.places(self._places - middle, time)
            depth = (1 - np.hypot(on_thing.real / across, on_thing.imag / down)) * min(across, down)
            cover = (depth / 1.5).clip(0, 1).astype(np.float32)[..., None]
            levels += cover * (self._view(self._thing, on_thing) - levels)
        noise = np.random.default_rng([self._seed, time]).standard_normal((*levels.shape[:2], 1), np.float32)
        return np.rint(levels * (1 + self._flicker * time) + self._noise * noise).clip(0, 255).astype(np.uint8)

    def _view(self, path: "_Path", places: NDArray[np.complex64]) -> NDArray[np.float32]:
        at = (places * path.zoom + path.middle).astype(np.complex64)
        coordinates = at.view(np.float32).reshape(*at.shape, 2)
        seen = cv2.remap(self._photograph, coordinates, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)  # type: ignore[call-overload]
        return np.asarray(seen, np.float32)


class _Path:
    """How one layer moves. Places are complex numbers, so that one product turns and zooms."""

    def __init__(self, photograph: Pixels, size: tuple[int, int], rng: np.random.Generator, moves: bool) -> None:
        def random_vector(length: float) -> complex:
            return complex(*rng.normal(0, length / math.sqrt(2), 2)) * moves

        # Video is mostly softer than a photograph, so most views are enlarged.
        self.zoom = math.exp(rng.uniform(math.log(0.45), math.log(1.2)))
        room = [max(0, whole - side * self.zoom) / 2 for whole, side in zip(photograph.shape, size, strict=False)]
        self.middle = complex(*(photograph.shape[axis] / 2 + rng.uniform(-1, 1) * room[axis] for axis in (1, 0)))
        speed = math.exp(rng.uniform(math.log(0.3), math.log(_FASTEST)))
        self._velocity, self._shake, self._turn = map(random_vector, (speed, speed / 2, speed / 800))
        self._sway = random_vector(speed / 3) * (rng.random() < _WITH_SWAY)
        self._wave, self._rhythm = complex(*rng.normal(0, 0.04, 2)), rng.uniform(0.3, 1.2)

    def places(self, places: NDArray[np.complex64], time: int) -> NDArray[np.complex64]:
        moved = places * (1 + self._turn * time) + (self._velocity * time + self._shake * math.sin(self._rhythm * time))
        if self._sway:
            moved += self._sway * 4 * math.sin(time / 4) * np.sin((places * self._wave).real)
        return moved


class FilmedFrames(Frames):
    """A photograph as a video that depends on `name` alone."""

    def __init__(self, photograph: Frames, name: str, count: int) -> None:
        self._photograph, self._name, self._count, self.location = photograph, name, count, photograph.location

    @cached_property
    def names(self) -> Sequence[str]:
        return [f"{time:08d}" for time in range(self._count)]

    @cached_property
    def size(self) -> tuple[int, int]:
        return self._photograph.size

    def read(self, span: range) -> Iterator[Pixels]:
        rng = np.random.default_rng(zlib.crc32(os.fsencode(self._name)))
        return map(Shot(next(self._photograph.checked(range(1))), self.size, rng).frame, span)
