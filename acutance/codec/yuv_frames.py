"""YUV files that can be read from any frame, with the pixels that `acutance compress` would read."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

import av

from acutance.codec.sources import RawFormat, open_source
from acutance.data.frames import Frames, VideoFrames
from acutance.errors import UserError
from acutance.media.colour import Colour
from acutance.media.pixels import Pixels
from acutance.media.raw_video import from_yuv, read_raw


class RawFrames(Frames):
    def __init__(self, path: Path, stated: RawFormat) -> None:
        source = open_source(path, stated)
        self._path, self.location, self.size, self.colour = path.absolute(), str(path), source.size, source.colour
        self.pixel_format = stated.pixel_format or RawFormat.from_name(path.stem).pixel_format or "yuv420p"
        self._count = source.count

    @cached_property
    def names(self) -> Sequence[str]:
        return [f"{index:08d}" for index in range(self._count)]

    def read(self, span: range) -> Iterator[Pixels]:
        frames = read_raw(self._path, self.size, self.pixel_format, span.start)
        return _converted(frames, span, self.colour, self.location)


class RetaggedFrames(VideoFrames):
    """A video file whose matrix or range the user has stated."""

    def __init__(self, path: Path, stated: RawFormat) -> None:
        super().__init__(path)
        self._stated = stated

    @cached_property
    def _colour(self) -> Colour:
        return open_source(self.path, self._stated).colour

    def read(self, span: range) -> Iterator[Pixels]:
        return _converted(self._decode_from(span.start), span, self._colour, self.location)


def _converted(frames: Iterator[av.VideoFrame], span: range, colour: Colour, location: str) -> Iterator[Pixels]:
    for index in span:
        if (frame := next(frames, None)) is None:
            raise UserError(f"{location}: frame {index} cannot be decoded. Is the file damaged?")
        yield from_yuv(frame, colour)
