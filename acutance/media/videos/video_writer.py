"""Writing a video file so that the work survives a kill, and gives the same frames whether or not there was one.

Frames are encoded in segments of a fixed length, each by an encoder of its own. Those of the open segment are also kept
uncompressed. Timing, audio and tags are added at the end, when the segments become one file.
"""

import math
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count

import av
import numpy as np
from av.codec.context import Flags

from acutance.errors import UserError
from acutance.files import sync_to_disk
from acutance.media.images.decoded_image import DecodedImage
from acutance.media.outputs.journal import Journal
from acutance.media.outputs.output_lock import OutputLock
from acutance.media.pixels import ImageArray
from acutance.media.videos.priority import keeping_priority
from acutance.media.videos.video_format import VideoFormat
from acutance.media.videos.video_muxer import ALPHA, Coded, write_video

SEGMENT_FRAMES, _LEAST_FRAMES, _SEGMENT_PIXELS = 250, 24, 300_000_000
_PACKET, _FRAME = struct.Struct(">Q?I"), struct.Struct(">BB")


class VideoWriter:
    """Of the frames from `start` on. Several may write a span each, which `join_spans` then makes one file of."""

    def __init__(self, wanted: VideoFormat, lock: OutputLock, start: int = 0) -> None:
        self._wanted, self._lock, self._start, self._length = wanted, lock, start, _segment_length(wanted)
        self._closed = next(number for number in count() if self._packets(number).keep() < self._length)
        self._packets(self._closed).keep(0)
        self._frames(self._closed).keep(self._length)
        self.done = start + self._closed * self._length
        """The first frame that it lacks. An earlier try may have left some."""
        with _blaming_the_output(wanted):
            self._encoder: av.VideoCodecContext | None = self._new_encoder()
            for record in self._frames(self._closed):
                depth, channels = _FRAME.unpack_from(record)
                values = np.frombuffer(record[_FRAME.size :], f"u{depth}")
                self._encode(values.reshape(*wanted.encoder.stored_size(wanted.size), channels))

    def add(self, index: int, image: DecodedImage | ImageArray) -> None:
        assert index == self.done
        image = image if isinstance(image, DecodedImage) else DecodedImage(image)
        if image.size != self._wanted.size:
            raise UserError(f"{self._wanted.path} cannot be written, since its frames would differ in size.")
        values = self._wanted.values_of(image)
        with _blaming_the_output(self._wanted):
            self._frames(self._closed).add(_FRAME.pack(values.itemsize, values.shape[2]) + values.tobytes())
            self._encode(values)

    def close(self) -> None:
        """After its last frame."""
        if (self.done - self._start) % self._length:
            with _blaming_the_output(self._wanted):
                self._store(None)

    def finish(self) -> None:
        """For one that has written the whole video."""
        self.close()
        join_spans(self._wanted, self._lock, [range(self.done)])

    def _packets(self, segment: int) -> Journal:
        return _journal(self._lock, "packets", self._start, segment)

    def _frames(self, segment: int) -> Journal:
        return _journal(self._lock, "frames", self._start, segment)

    def _new_encoder(self) -> av.VideoCodecContext:
        encoder = av.CodecContext.create(self._wanted.encoder.name, "w")
        assert isinstance(encoder, av.VideoCodecContext)
        encoder.flags |= Flags.global_header
        self._wanted.configure(encoder)
        with keeping_priority():
            encoder.open()
        return encoder

    def _encode(self, values: ImageArray) -> None:
        frame = self._wanted.frame_of(values)
        frame.pts, frame.time_base = self.done, 1 / self._wanted.rate
        self._store(frame)
        self.done += 1
        if (self.done - self._start) % self._length == 0:
            self._store(None)
            sync_to_disk(self._packets(self._closed).path)
            self._frames(self._closed).path.unlink()
            self._closed, self._encoder = self._closed + 1, None
            # An earlier try has come further if a segment of its was damaged.
            self._packets(self._closed).keep(0)
            self._frames(self._closed).keep(0)

    def _store(self, frame: av.VideoFrame | None) -> None:
        self._encoder = self._encoder or self._new_encoder()
        for packet in self._encoder.encode(frame):
            alpha = bytes(packet.get_sidedata(ALPHA))
            start = _PACKET.pack(packet.pts, packet.is_keyframe, len(alpha))
            self._packets(self._closed).add(start + alpha + bytes(packet))


def join_spans(wanted: VideoFormat, lock: OutputLock, spans: Sequence[range]) -> None:
    def stored() -> Iterator[Coded]:
        for span in spans:
            for segment in range(math.ceil(len(span) / _segment_length(wanted))):
                for record in _journal(lock, "packets", span.start, segment):
                    frame, is_key, length = _PACKET.unpack_from(record)
                    end = _PACKET.size + length
                    yield Coded(frame, is_key, record[end:], record[_PACKET.size : end])

    with _blaming_the_output(wanted):
        if sum(1 for _ in stored()) != spans[-1].stop:
            raise UserError(f"The work on {wanted.path} has been damaged meanwhile. Run the same command again.")
        with lock.results.writing(wanted.path) as partial:
            write_video(partial, wanted, stored)


def _segment_length(wanted: VideoFormat) -> int:
    return min(SEGMENT_FRAMES, max(_LEAST_FRAMES, _SEGMENT_PIXELS // math.prod(wanted.size)))


def _journal(lock: OutputLock, kind: str, start: int, segment: int) -> Journal:
    return Journal(lock.folder / (f"{kind}-{segment}-from-{start}" if start else f"{kind}-{segment}"))


@contextmanager
def _blaming_the_output(wanted: VideoFormat) -> Iterator[None]:
    try:
        yield
    except (av.FFmpegError, OSError) as error:
        if isinstance(error, MemoryError):
            raise
        remedy = "Check the disk" if isinstance(error, OSError) else "An .mkv file with --codec ffv1 takes any size"
        raise UserError(f"{wanted.path} could not be written: {error.strerror}. {remedy}.") from None
