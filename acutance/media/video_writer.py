"""Encoding RGB frames to a video file, with the timing, sound and colour tags of the video they came from."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
from av.container import InputContainer, OutputContainer

from acutance.errors import UserError
from acutance.files import whole_file
from acutance.media.pixels import Pixels
from acutance.media.video_reader import EXACT, decode, open_video, timestamps

_H264 = ("libx264", {"crf": "14", "preset": "fast"})
_VP9 = ("libvpx-vp9", {"crf": "18", "b": "0", "cpu-used": "4", "row-mt": "1"})
ENCODERS = {".mp4": _H264, ".mov": _H264, ".mkv": _H264, ".webm": _VP9}
_RGB, _BT709, _LIMITED_RANGE = 0, 1, 1
# By colour-space tag. FFmpeg reads the other tags, and none, as BT.601.
_MATRICES = {_BT709: "ITU709", 4: "FCC", 7: "SMPTE240M", 9: "BT2020", 10: "BT2020"}


def write_video(
    frames: Iterable[Pixels], path: Path, *, like: Path | None = None, rate: Fraction = Fraction(30)
) -> None:
    """Write `frames` as they come. The file takes its name only once it is whole.

    `like` is the video that they were made from, one for one. Without it they are evenly spaced at `rate` a second.
    """
    with ExitStack() as stack:
        source = stack.enter_context(open_video(like)) if like else None
        partial = stack.enter_context(whole_file(path))
        try:
            with av.open(str(partial.absolute()), "w") as output:
                _encode(iter(frames), output, path, source, like, rate)
        except av.FFmpegError as error:
            raise UserError(f"{path} could not be written: {error.strerror}.") from None


def _encode(
    frames: Iterator[Pixels],
    output: OutputContainer,
    path: Path,
    source: InputContainer | None,
    like: Path | None,
    rate: Fraction,
) -> None:
    codec, options = ENCODERS[path.suffix.lower()]
    original = source.streams.video[0] if source else None
    rate = (original.guessed_rate if original else None) or rate
    stream = output.add_stream(codec, rate, options=options)
    assert isinstance(stream, av.VideoStream)
    sound = _Sound(source, output, path)
    first = next(frames)
    stream.height, stream.width = first.shape[:2]
    # Halved chroma needs even sides.
    stream.pix_fmt = "yuv444p" if stream.height % 2 or stream.width % 2 else "yuv420p"
    context = stream.codec_context
    context.colorspace, context.color_range = _BT709, _LIMITED_RANGE

    tick, times = 1 / rate, []
    if like and original:
        _copy_tags(next(decode(like)), original, context)
        stamps = timestamps(like)
        if original.time_base and None not in stamps and len(set(stamps)) == len(stamps):
            tick, times = original.time_base, [stamp or 0 for stamp in stamps]
    stream.time_base = context.time_base = tick

    time = -1
    for index, pixels in enumerate(chain([first], frames)):
        time = times[index] if index < len(times) else time + max(1, round(1 / rate / tick))
        frame = av.VideoFrame.from_ndarray(pixels, format="rgb24").reformat(
            format=stream.pix_fmt,
            dst_colorspace=_MATRICES.get(context.colorspace, "ITU601"),
            dst_color_range=context.color_range,
            interpolation=EXACT,
        )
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
        context.sample_aspect_ratio = 1 / aspect if round(frame.rotation / 90) % 2 else aspect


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
