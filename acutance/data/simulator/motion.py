"""How the camera and the scene move. Places are complex numbers, so that one product turns and zooms."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Places = NDArray[np.complex64]
"""x + iy in pixels, one for each pixel of a view."""

_WAVES = 6
# In cycles a frame: from a walker's sway to a hand's tremor.
_SLOWEST, TREMOR = 0.04, 0.7


@dataclass(frozen=True)
class Path:
    """A steady drift plus waves, as a function of time in frames. The arrays are (waves, 2), x then y."""

    amplitudes: NDArray[np.float64]
    frequencies: NDArray[np.float64]
    phases: NDArray[np.float64]
    velocity: complex = 0

    @classmethod
    def shaking(cls, rng: np.random.Generator, speed: float, quickest: float = TREMOR) -> Self:
        """A hand-held camera's, which stays near its origin. `speed` is the root mean square in pixels a frame."""
        frequencies = 2 * np.pi * np.exp(rng.uniform(math.log(_SLOWEST), math.log(quickest), (_WAVES, 2)))
        return cls(speed / math.sqrt(_WAVES) / frequencies, frequencies, rng.uniform(0, 2 * np.pi, (_WAVES, 2)))

    @classmethod
    def swinging(cls, amplitude: complex, frequency: float, velocity: complex = 0) -> Self:
        return cls(np.array([[amplitude.real, amplitude.imag]]), np.full((1, 2), frequency), np.zeros((1, 2)), velocity)

    def __add__(self, other: "Path") -> "Path":
        waves = (np.concatenate(pair) for pair in zip(astuple(self)[:3], astuple(other)[:3], strict=True))
        return Path(next(waves), next(waves), next(waves), self.velocity + other.velocity)

    def scaled(self, factor: float) -> Self:
        return replace(self, amplitudes=self.amplitudes * factor, velocity=self.velocity * factor)

    def at(self, times: ArrayLike) -> NDArray[np.complex128]:
        times = np.asarray(times, np.float64)
        waves = (self.amplitudes * np.sin(self.frequencies * times[..., None, None] + self.phases)).sum(axis=-2)
        return waves[..., 0] + 1j * waves[..., 1] + self.velocity * times


Term = tuple[Path, Places | float]


class Motion:
    """A sum of paths, each times a field over the view: 1 slides, the places themselves turn and zoom, and so on."""

    def __init__(self, terms: Sequence[Term], view: Places) -> None:
        self._paths = [path for path, _ in terms]
        self._fields = np.stack([np.broadcast_to(field, view.shape) for _, field in terms], dtype=np.complex64)

    def at(self, times: ArrayLike, stride: int = 1) -> Iterator[Places]:
        """How far each place has moved, at each time. `stride` leaves places out."""
        first, *fields = self._fields[:, ::stride, ::stride]
        for amount, *amounts in zip(*(path.at(times).tolist() for path in self._paths), strict=True):
            moved = first * amount
            for field, factor in zip(fields, amounts, strict=True):
                moved += field * factor
            yield moved


def view_of(size: tuple[int, int]) -> Places:
    """The places of a view's pixels, measured from its middle."""
    rows, columns = (np.arange(side, dtype=np.float32) - (side - 1) / 2 for side in size)
    return (columns + 1j * rows[:, None]).astype(np.complex64)


def random_vector(rng: np.random.Generator, length: float) -> complex:
    """`length` is the root mean square."""
    return complex(*rng.normal(0, length / math.sqrt(2), 2))


def shutter_times(time: float, exposure: float, count: int) -> NDArray[np.float64]:
    """Evenly spread over the part `exposure` of a frame's time."""
    return time + exposure * ((np.arange(count) + 0.5) / count - 0.5)
