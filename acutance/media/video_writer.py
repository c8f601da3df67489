"""Encoding RGB frames to a video file, with stated timing and colour tags or those of the video they came from."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from itertools import chain, count
from pathlib import Path

import av
from av.container import InputContainer, OutputContainer
from av.video.reformatter import ColorRange

from acutance.errors import UserError
from acutance.files import whole_file
from acutance.media.colour import BT709, Colour
from acutance.media.pixels import Pixels
from acutance.media.raw_video import range_tag, to_yuv
from acutance.media.video_reader import decode, is_sideways, open_video, timestamps

_H264 = ("libx264", {"crf": "14", "preset": "fast"})
_VP9 = ("libvpx-vp9", {"crf": "18", "b": "0", "cpu-used": "4", "row-mt": "1"})
ENCODERS = {".mp4": _H264, ".mov": _H264, ".mkv": _H264, ".webm": _VP9}
_RGB = 0


def write_video(
    frames: Iterable[Pixels], path: Path, *, like: Path | None = None, rate: Fraction = Fraction(30)
) -> None:
    """Write `frames` as they come. The file takes its name only once it is whole.

    `like` is the video that they were made from, one for one. Without it they are evenly spaced at `rate` a second.
    """
    with ExitStack() as stack:
        source = stack.enter_context(open_video(like)) if like else None
        _encode(iter(frames), stack.enter_context(_opened(path)), path, source, like, rate)


@contextmanager
def video_sink(
    path: Path, size: tuple[int, int], rate: Fraction, colour: Colour, aspect: Fraction
) -> Iterator[Callable[[Pixels], None]]:
    """Yield a function that adds one frame. The same frames give the same bytes, whatever the number of cores."""
    with _opened(path, fflags="+bitexact") as output:
        stream = _add_stream(output, path, size, rate)
        context, times = stream.codec_context, count()
        context.colorspace, context.color_range = colour.matrix, range_tag(colour)
        context.color_primaries, context.color_trc = colour.primaries, colour.transfer
        context.sample_aspect_ratio, context.thread_count = aspect, 1
        stream.time_base = context.time_base = 1 / rate

        def add(pixels: Pixels) -> None:
            frame = to_yuv(pixels, colour, _pixel_format(size))
            frame.pts, frame.time_base = next(times), 1 / rate
            output.mux(stream.encode(frame))

        yield add
        output.mux(stream.encode(None))


@contextmanager
def _opened(path: Path, **options: str) -> Iterator[OutputContainer]:
    with whole_file(path) as partial:
        try:
            with av.open(str(partial.absolute()), "w", container_options=options) as output:
                yield output
        except av.FFmpegError as error:
            raise UserError(f"{path} could not be written: {error.strerror}.") from None


def _add_stream(output: OutputContainer, path: Path, size: tuple[int, int], rate: Fraction) -> av.VideoStream:
    codec, options = ENCODERS[path.suffix.lower()]
    stream = output.add_stream(codec, rate, options=options)
    assert isinstance(stream, av.VideoStream)
    stream.height, stream.width = size
    stream.pix_fmt = _pixel_format(size)
    return stream


def _pixel_format(size: tuple[int, int]) -> str:
    """Halved chroma needs even sides."""
    return "yuv444p" if size[0] % 2 or size[1] % 2 else "yuv420p"


def _encode(
    frames: Iterator[Pixels],
    output: OutputContainer,
    path: Path,
    source: InputContainer | None,
    like: Path | None,
    rate: Fraction,
) -> None:
    original = source.streams.video[0] if source else None
    rate = (original.guessed_rate if original else None) or rate
    first = next(frames)
    size = first.shape[0], first.shape[1]
    stream = _add_stream(output, path, size, rate)
    sound = _Sound(source, output, path)
    context = stream.codec_context
    context.colorspace, context.color_range = BT709, ColorRange.MPEG

    tick, times = 1 / rate, []
    if like and original:
        _copy_tags(next(decode(like)), original, context)
        stamps = timestamps(like)
        if original.time_base and None not in stamps and len(set(stamps)) == len(stamps):
            tick, times = original.time_base, [stamp or 0 for stamp in stamps]
    stream.time_base = context.time_base = tick

    colour, time = Colour(context.colorspace, context.color_range == ColorRange.JPEG), -1
    for index, pixels in enumerate(chain([first], frames)):
        time = times[index] if index < len(times) else time + max(1, round(1 / rate / tick))
        frame = to_yuv(pixels, colour, _pixel_format(size))
        frame.pts, frame.time_base = time, tick
        output.mux(stream.encode(frame))
        sound.copy_until(time * tick)
    output.mux(stream.encode(None))
    sound.copy_until(None)


def _copy_tags(frame: av.VideoFrame, original: av.VideoStream, context: av.VideoCodecContext) -> None:
    if frame.colorspace != _RGB and not frame.format.is_rgb:
        context.colorspace, context.color_range = frame.colorspace, frame.color_range
    context.color_primaries, context.color_trc = frame.color_primaries, frame.color_trc
    if aspect := original.sample_aspect_ratio:
        # Frames arrive upright, which turns their pixels too.
        context.sample_aspect_ratio = 1 / aspect if is_sideways(frame) else aspect


class _Sound:
    """Copies the sound tracks without decoding them, in step with the pictures so that nothing piles up."""

    def __init__(self, source: InputContainer | None, output: OutputContainer, path: Path) -> None:
        self._output = output
        self._tracks = {}
        for track in source.streams.audio if source else ():
            try:
                self._tracks[track.index] = output.add_stream_from_template(track)
            except ValueError:
                raise UserError(
                    f"{path}: a {path.suffix} file cannot hold the input's {track.name} sound. Write a .mkv file."
                ) from None
        self._packets = source.demux(source.streams.audio) if source and self._tracks else iter(())

    def copy_until(self, seconds: Fraction | None) -> None:
        for packet in self._packets:
            if packet.dts is None:
                continue
            reached = seconds is not None and packet.dts * (packet.time_base or 0) >= seconds
            packet.stream = self._tracks[packet.stream.index]
            self._output.mux(packet)
            if reached:
                return
