"""Y4M through a pipe, a frame at a time."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av

from acutance.errors import UserError
from acutance.media.frame_traits import traits_in
from acutance.media.pixels import ImageArray
from acutance.media.raw_format import RawFormat
from acutance.media.raw_video import raw_bytes, y4m_header
from acutance.media.video_file import VideoFile, require_frame_size, tagged_colour
from acutance.media.video_format import VideoFormat
from acutance.media.yuv import from_yuv

_NAME = Path("Standard input")


class _Counted:
    """Gives what has arrived, and does not wait for a full buffer."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor, self.bytes = descriptor, 0

    def read(self, size: int) -> bytes:
        content = os.read(self._descriptor, size)
        self.bytes += len(content)
        return content


class Y4mInput:
    """`video` and `traits` describe it. Its length is not known, and counts as 0."""

    def __init__(self, descriptor: int, stated: RawFormat) -> None:
        self._pipe, self._frames, self._end = _Counted(descriptor), 0, 0
        try:
            self._container = av.open(self._pipe, "r", "yuv4mpegpipe", buffer_size=1 << 20)
        except av.FFmpegError:
            fault = "is not Y4M" if self._pipe.bytes else "is empty"
            raise UserError(f"{_NAME} {fault}. Make it with: ffmpeg -i VIDEO -f yuv4mpegpipe -") from None
        stream = self._container.streams.video[0]
        require_frame_size(stream.width, stream.height, _NAME)
        self._rest = self._decode()
        if (first := next(self._rest, None)) is None:
            raise UserError(f"{_NAME} ended before its first whole frame.")
        self._first, self.traits = first, traits_in(first, stream)
        self.video = VideoFile(
            *(_NAME, (first.height, first.width), first.format.name, *tagged_colour(_NAME, first, stated)),
            rate=stream.average_rate,
            times=(),
            aspect=stream.sample_aspect_ratio or Fraction(1),
        )

    def read(self) -> Iterator[ImageArray]:
        """Its whole frames."""
        for frame in chain([self._first], self._rest):
            yield from_yuv(frame, self.video.colour, deep=True)

    def require_whole(self) -> None:
        """After `read`. FFmpeg passes over an unfinished last frame."""
        if self._pipe.bytes > self._end + len(b"\r\n"):
            raise UserError(f"{_NAME} is damaged or cut short, after {self._frames:,} whole frames.")

    def close(self) -> None:
        self._container.close()

    def _decode(self) -> Iterator[av.VideoFrame]:
        try:
            for packet in self._container.demux(video=0):
                if packet.size:
                    self._frames, self._end = self._frames + 1, (packet.pos or 0) + packet.size
                    yield from packet.decode()  # type: ignore[misc]
        except av.InvalidDataError:
            return


@contextmanager
def write_y4m(descriptor: int, wanted: VideoFormat) -> Iterator[Callable[[int, ImageArray], None]]:
    """Yield a function that takes a frame's index and levels, and sends the frame at once."""
    layout = wanted.encoder.pixel_format, wanted.traits.siting, wanted.traits.field_order
    with os.fdopen(descriptor, "wb", closefd=False) as pipe:

        def add(index: int, levels: ImageArray) -> None:
            pipe.write(b"FRAME\n" + raw_bytes(wanted.frame_of(levels)))
            pipe.flush()

        pipe.write(y4m_header(wanted.size, wanted.rate, wanted.colour, wanted.aspect, *layout))
        yield add
