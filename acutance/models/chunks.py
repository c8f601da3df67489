"""Cutting a video of any length into what a network sees at once: sliding windows, or chunks that overlap."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any, Generic, TypeVar

from acutance.engine.hardware import usable_memory
from acutance.errors import UserError

T = TypeVar("T")
_SHARE_OF_MEMORY = 1 / 4
"""That a chunk's frames may take as they are decoded. As floats, and with their results, they take many times more."""


@dataclass(frozen=True)
class Chunk(Generic[T]):
    frames: list[T]
    kept: range
    """The frames that get their result from this chunk. The others are context."""
    is_last: bool


@dataclass(frozen=True)
class Chunking:
    length: int
    """The most frames in a chunk. 0 is the whole video."""
    before: int = 0
    after: int = 0
    """Frames of context on each side, where the video has them."""
    is_window: bool = False
    """Each chunk keeps its middle frame. At the video's ends, the first and last frames are repeated."""
    most_pixels: int = 0
    """A chunk of large frames is shortened to so many, though at least half of it is still kept. 0 is no limit."""

    @classmethod
    def of_window(cls, size: int) -> "Chunking":
        return cls(size, size // 2, size // 2, is_window=True)

    @property
    def step(self) -> int:
        """The frames that a full chunk keeps, and so how far the next begins after it."""
        return self.length - self.before - self.after

    def cut(
        self, frames: Iterable[T], done: int = 0, images_of: Callable[[T], Sequence[Any]] | None = None
    ) -> Iterator[Chunk[T]]:
        """Holds one chunk and one more frame. The first `done` frames have their results, and are only context.

        `images_of` gives the arrays that a frame holds, (height, width, channels), with the network's input first.
        """
        frames = iter(frames)
        if self.is_window:
            yield from self._windows(frames, done)
        elif images_of is None:
            yield from self._chunks(frames, done)
        elif first := list(islice(frames, 1)):
            (height, width, _), size = images_of(first[0])[0].shape, sum(one.nbytes for one in images_of(first[0]))
            fitted = self._for_frames_of(height * width)
            yield from fitted._chunks(fitted._while_they_fit(chain([first.pop()], frames), size), done)

    def _for_frames_of(self, pixels: int) -> "Chunking":
        if not self.most_pixels:
            return self
        return replace(
            self, length=min(self.length, max(self.most_pixels // pixels, 2 * (self.before + self.after), 1))
        )

    def _while_they_fit(self, frames: Iterable[T], size: int) -> Iterator[T]:
        """A whole film would fill the machine before any network could say that it needs too much."""
        room = _SHARE_OF_MEMORY * usable_memory()
        for count, frame in enumerate(frames, start=1):
            if min(count, self.length or count) * size > room and count > 1:
                raise UserError(
                    f"A chunk of {count:,} such frames is too large for this machine. Try --chunk {count // 2}."
                )
            yield frame

    def _windows(self, frames: Iterable[T], done: int) -> Iterator[Chunk[T]]:
        middle = self.before
        for window in islice(windows(frames, self.length), done, None):
            yield Chunk(window, range(middle, middle + 1), self.after > 0 and window[middle] is window[-1])

    def _chunks(self, frames: Iterator[T], done: int) -> Iterator[Chunk[T]]:
        held = list(deque(islice(frames, done), self.before))
        start, stop = len(held), self.length - self.after
        while True:
            # One frame more tells whether this chunk is the last, which keeps all that is left.
            held += islice(frames, self.length + 1 - len(held) if self.length else None)
            if not 0 < self.length < len(held):
                break
            yield Chunk(held[:-1], range(start, stop), False)
            start, held = self.before, held[stop - self.before :]
        if len(held) > start:
            yield Chunk(held, range(start, len(held)), True)


def windows(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """For each item, the `size` items around it, with the first and last repeated. Holds only `size` at a time."""
    reach, ahead = size // 2, 0
    window: deque[T] = deque(maxlen=size)
    for item in items:
        window.extend([item] * (1 if window else reach + 1))
        if len(window) == size:
            yield list(window)
        ahead = reach
    for _ in range(ahead):
        window.append(window[-1])
        if len(window) == size:
            yield list(window)
