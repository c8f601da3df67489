"""Encoding RGB frames to a video file, with stated timing and colour tags or those of the video they came from."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from fractions import Fraction
from itertools import accumulate, count, pairwise
from pathlib import Path

import av
from av.container import OutputContainer
from av.video.reformatter import ColorRange

from acutance.errors import UserError
from acutance.files import whole_file
from acutance.media.colour import BT709, UNSPECIFIED, Colour
from acutance.media.encoders import UNCOMPRESSED_SUFFIXES, Encoder, Encoding
from acutance.media.picture import Picture
from acutance.media.pixels import Levels, to_rgb
from acutance.media.sound import Sound
from acutance.media.video_file import VideoFile
from acutance.media.video_reader import open_video
from acutance.media.yuv import depth_of, is_yuv, range_tag, to_yuv

Sink = Callable[[Levels], None]
_OF_THE_CONTAINER = ("major_brand", "minor_version", "compatible_brands", "encoder")
_RGB_MATRIX = 0


@contextmanager
def video_sink(path: Path, size: tuple[int, int], rate: Fraction, colour: Colour, aspect: Fraction) -> Iterator[Sink]:
    """Yield a function that adds one frame. The same frames give the same bytes, whatever the number of cores."""
    with _opened(path, fflags="+bitexact") as output:
        track = _Track(output, Encoding().encoder_for(path, size), size, rate, colour)
        track.context.sample_aspect_ratio, track.context.thread_count = aspect, 1
        yield track.add
        track.finish()


@contextmanager
def pictures_as_video(path: Path, first: Picture, rate: Fraction, encoding: Encoding) -> Iterator[Sink]:
    """Yield a function that adds one frame of the size and depth of `first`."""
    encoder = encoding.encoder_for(path, first.size, "rgb24" if first.levels.itemsize == 1 else "rgb48le")
    colour = _colour_for_rgb(path).with_png_chunks(first.png_chunks)
    with _opened(path) as output:
        track = _Track(output, encoder, first.size, rate, colour)
        yield track.add
        track.finish()


@contextmanager
def video_like(
    source: VideoFile,
    path: Path,
    size: tuple[int, int],
    rate: Fraction,
    encoding: Encoding,
    note: Callable[[str], None],
) -> Iterator[Sink]:
    """Yield a function to call once for each frame of `source`, whose timing, sound and tags the file gets.

    `rate` serves where the source has none. `note` is told of whatever the file cannot keep.
    """
    encoder = encoding.encoder_for(path, size, source.pixel_format)
    is_bare = source.is_raw or path.suffix.lower() in UNCOMPRESSED_SUFFIXES
    rate = (is_bare and source.mean_of_uneven_rate()) or source.rate or rate
    for loss in _losses(source, encoder, path, rate):
        note(f"{path} is written {loss}.")
    with ExitStack() as stack:
        # Opened first, so that FFmpeg's errors from here on are blamed on the output.
        original = None if is_bare else stack.enter_context(open_video(source.path))
        # Sound often starts a little before 0, and Matroska would otherwise move all timestamps by that.
        output = stack.enter_context(_opened(path, avoid_negative_ts="disabled"))
        track = _Track(output, encoder, size, rate, _colour_of(source, path, size))
        track.context.sample_aspect_ratio = source.aspect
        if "range" in source.assumed and is_yuv(encoder.pixel_format):
            track.context.color_range = ColorRange.UNSPECIFIED
        sound = None
        if original is not None:
            track.follow(source)
            output.metadata.update({k: v for k, v in original.metadata.items() if k.lower() not in _OF_THE_CONTAINER})
            sound = Sound(original, output, path, note)

        def add(levels: Levels) -> None:
            track.add(levels)
            if sound:
                sound.copy_until(track.seconds)

        yield add
        track.finish()
        if sound:
            sound.copy_until(None)


class _Track:
    """The pictures of a file. They are evenly spaced, unless told to `follow` a source."""

    def __init__(
        self, output: OutputContainer, encoder: Encoder, size: tuple[int, int], rate: Fraction, colour: Colour
    ):
        stream = output.add_stream(encoder.name, rate, options=encoder.options)
        assert isinstance(stream, av.VideoStream)
        stream.height, stream.width = size
        stream.pix_fmt = encoder.pixel_format
        self.context = context = stream.codec_context
        context.colorspace, context.color_range = colour.matrix, range_tag(colour)
        if not is_yuv(encoder.pixel_format):
            context.colorspace, context.color_range = _RGB_MATRIX, ColorRange.JPEG
        context.color_primaries, context.color_trc = colour.primaries, colour.transfer
        if encoder.name == "libx265" and output.format.name != "matroska":
            context.codec_tag = "hvc1"  # Apple's players refuse FFmpeg's default
        self._output, self._stream, self._colour, self._format = output, stream, colour, encoder.pixel_format
        self._tick = stream.time_base = context.time_base = 1 / rate
        self._spans: Iterator[tuple[int, int]] = pairwise(count())
        self._durations: dict[int | None, int] = {}
        self.seconds = Fraction(0)

    def follow(self, source: VideoFile) -> None:
        times = [time for time in source.times if time is not None]
        if not source.tick or len(times) < len(source) or 2 * len(set(times)) < len(times):
            return
        times.append(times[-1] + (source.last_duration or max(1, round(self._tick / source.tick))))
        self._tick = source.tick
        if len(set(times)) < len(times):
            # Encoders refuse a repeated time, so it moves by a millisecond, the least that Matroska can tell.
            finer = math.ceil(source.tick * 1000)
            self._tick, gap = source.tick / finer, math.ceil(finer / source.tick / 1000)
            times = list(accumulate((time * finer for time in times), lambda before, time: max(time, before + gap)))
        self._spans, self._stream.time_base, self.context.time_base = pairwise(times), self._tick, self._tick

    def add(self, levels: Levels) -> None:
        if is_yuv(self._format):
            frame = to_yuv(to_rgb(levels), self._colour, self._format)
        else:
            frame = av.VideoFrame.from_ndarray(to_rgb(levels), "rgb24" if levels.itemsize == 1 else "rgb48le")
        start, end = next(self._spans)
        frame.pts, frame.time_base = start, self._tick
        self._durations[start], self.seconds = end - start, start * self._tick
        self._encode(frame)

    def finish(self) -> None:
        self._encode(None)

    def _encode(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._durations.pop(packet.pts, 0)
            self._output.mux(packet)


@contextmanager
def _opened(path: Path, **options: str) -> Iterator[OutputContainer]:
    if path.suffix.lower() == ".y4m":
        options["strict"] = "-1"  # more than 8 bits are an extension of the format
    with whole_file(path) as partial:
        try:
            with av.open(str(partial.absolute()), "w", container_options=options) as output:
                yield output
        except av.FFmpegError as error:
            remedy = "Check the disk" if isinstance(error, OSError) else "An .mkv file with --codec ffv1 takes any size"
            raise UserError(f"{path} could not be written: {error.strerror}. {remedy}.") from None


def _colour_for_rgb(path: Path) -> Colour:
    """Uncompressed files cannot name a matrix, and are read back as BT.601."""
    return Colour(UNSPECIFIED if path.suffix.lower() in UNCOMPRESSED_SUFFIXES else BT709)


def _colour_of(source: VideoFile, path: Path, size: tuple[int, int]) -> Colour:
    if not is_yuv(source.pixel_format):
        return replace(source.colour, matrix=_colour_for_rgb(path).matrix, full_range=False)
    # Players guess an unnamed matrix from the size. So it stays unnamed, unless a new size would change their guess.
    if "matrix" in source.assumed and _looks_like_hd(size) == _looks_like_hd(source.size):
        return replace(source.colour, matrix=UNSPECIFIED)
    return source.colour


def _looks_like_hd(size: tuple[int, int]) -> bool:
    return size[0] > 576 or size[1] >= 1280


def _losses(source: VideoFile, encoder: Encoder, path: Path, rate: Fraction) -> Iterator[str]:
    before, after, suffix = depth_of(source.pixel_format), depth_of(encoder.pixel_format), path.suffix.lower()
    if after < before:
        yield f"at {after} bits, and not the input's {before}. An .mkv file with --codec ffv1 keeps them"
    if any(part.is_alpha for part in av.VideoFormat(source.pixel_format).components):
        yield "without the input's alpha"
    if suffix in UNCOMPRESSED_SUFFIXES:
        layout = f"{encoder.pixel_format} in {source.colour if is_yuv(source.pixel_format) else 'BT.601'}"
        spacing, sound = f"{float(rate):.5g} frames a second, evenly", ", or hold sound" * source.has_sound
        yield f"as {layout}, at {spacing}. It cannot name a matrix{sound}"
    elif source.aspect != 1 and suffix in (".mkv", ".webm") and encoder.name not in ("libx264", "libx265"):
        yield f"without the pixel aspect {source.aspect}. An .mp4 or .mov file keeps it, as do h264 and hevc"
