"""Making an input from a sharp picture: noise, camera shake, or a smaller size."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from acutance.data.simulator.flat import CameraPath, film, mirrored_crop
from acutance.media.bicubic import shrink
from acutance.media.pixels import Pixels

Levels = NDArray[np.uint8] | NDArray[np.float32]
"""(height, width, channels) on a scale of 0 to 255. Floats may leave that range."""


class Box(NamedTuple):
    left: int
    top: int
    width: int
    height: int

    def of(self, pixels: Pixels, scale: int = 1) -> Pixels:
        """The same part of a picture that is `scale` times smaller."""
        left, top, width, height = (length // scale for length in self)
        return pixels[top : top + height, left : left + width]


class Degradation(Protocol):
    """`str()` of it completes "photographs, ..."."""

    def __call__(self, picture: Pixels, box: Box, rng: np.random.Generator) -> Levels:
        """The input for the part `box` of `picture`. What lies around the box may bleed in."""


@dataclass(frozen=True)
class GaussianNoise:
    """Noise that is neither clipped nor rounded. Sigma is in levels of 255.

    Each sample's sigma is one of `sigmas`, or with `between` anywhere from the least of them to the most.
    """

    sigmas: Sequence[float]
    between: bool = False

    def __call__(self, picture: Pixels, box: Box, rng: np.random.Generator) -> Levels:
        sigma = rng.uniform(min(self.sigmas), max(self.sigmas)) if self.between else rng.choice(self.sigmas)
        clean = box.of(picture)
        return clean + np.float32(sigma) * rng.standard_normal(clean.shape, np.float32)

    def __str__(self) -> str:
        return "with noise of sigma " + (" to " if self.between else " or ").join(f"{s:g}" for s in self.sigmas)


@dataclass(frozen=True)
class CameraShake:
    """One frame of a simulated hand-held camera, whose speed is drawn from a range.

    The shutter is open for the whole frame, so the speed is also the length of the blur's track, in pixels.
    """

    min_speed: float
    max_speed: float

    def __call__(self, picture: Pixels, box: Box, rng: np.random.Generator) -> Levels:
        path = CameraPath(rng, speed=1, exposure=1)
        # A single frame could otherwise catch a fast camera at rest.
        path.set_speed_at(0, rng.uniform(self.min_speed, self.max_speed))
        x, y = map(int, path.offset(0))
        blurred, _ = film(picture, path, 0, (box.left - x, box.top - y, box.width, box.height))
        return blurred.reshape(box.height, box.width, -1)

    def __str__(self) -> str:
        speeds = " to ".join(dict.fromkeys(f"{speed:g}" for speed in (self.min_speed, self.max_speed)))
        return f"blurred by a simulated camera at speed {speeds}"


@dataclass(frozen=True)
class Bicubic:
    """MATLAB's bicubic shrinking. A box on multiples of `scale` gets the very pixels of the whole picture shrunk."""

    scale: int

    def __call__(self, picture: Pixels, box: Box, rng: np.random.Generator) -> Levels:
        height, width = (side - side % self.scale for side in picture.shape[:2])
        reach = 2 * self.scale
        around = Box(box.left - reach, box.top - reach, box.width + 2 * reach, box.height + 2 * reach)
        return shrink(mirrored_crop(picture[:height, :width], *around), self.scale)[2:-2, 2:-2]

    def __str__(self) -> str:
        return f"shrunk {self.scale} times by MATLAB's bicubic"
