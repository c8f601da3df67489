"""Whatever can be compressed, as one stream of upright RGB frames. Every check is made before the first frame."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import pairwise
from pathlib import Path

import av
from av.video.reformatter import ColorRange

from acutance.codec.container import require_codable
from acutance.data.frames import PictureFrames
from acutance.data.walk import walk
from acutance.errors import UserError, listed
from acutance.media.colour import BT601, MATRIX_NAMES, UNSPECIFIED, Colour
from acutance.media.pictures import PICTURE_SUFFIXES, picture_size
from acutance.media.pixels import Pixels
from acutance.media.raw_format import RawFormat
from acutance.media.raw_video import RAW_SUFFIXES, count_raw, from_yuv, read_raw
from acutance.media.video_reader import VIDEO_SUFFIXES, decode, is_sideways, open_video, timestamps

__all__ = ["RawFormat", "Source", "open_source"]

_USUAL_RATE = Fraction(30)
_NOTHING_STATED = RawFormat()
# FFmpeg's tags for RGB, for none, and a reserved one.
_NO_MATRIX = (0, UNSPECIFIED, 3)


@dataclass(frozen=True)
class Source:
    size: tuple[int, int]
    """(height, width)"""
    rate: Fraction
    colour: Colour
    aspect: Fraction
    """A pixel's width over its height."""
    count: int
    notes: list[str]
    """What was assumed, and what will be lost."""
    frames: Callable[[], Iterator[Pixels]]
    files: Sequence[Path] = ()


def open_source(path: Path, stated: RawFormat = _NOTHING_STATED) -> Source:
    if not path.exists():
        raise UserError(f"{path} does not exist. Name a video, a picture or a folder of frames.")
    suffix = path.suffix.lower()
    if path.is_dir():
        source = _pictures(_frames_in(path), stated)
    elif suffix in RAW_SUFFIXES:
        return _raw(path, stated)
    elif suffix in PICTURE_SUFFIXES:
        source = _pictures([path], stated)
    elif suffix in VIDEO_SUFFIXES:
        source = _video(path, stated)
    else:
        known = " ".join((*VIDEO_SUFFIXES, *RAW_SUFFIXES, *PICTURE_SUFFIXES))
        raise UserError(f"{path} is not named as a video or a picture. Name a folder of frames, or one of {known}.")
    if stated.size or stated.pixel_format:
        source.notes.append(f"--size and --pix-fmt describe raw YUV, and are not used for {path}.")
    return source


def _frames_in(path: Path) -> list[Path]:
    if not (pictures := next(walk(path)).pictures):
        raise UserError(f"{path} holds no pictures of its own. Name one video, or the folder of one video's frames.")
    return pictures


def _pictures(paths: list[Path], stated: RawFormat) -> Source:
    frames = PictureFrames(paths)
    height, width = frames.size
    require_codable(width, height, frames.location)
    sizes = ((path, picture_size(path)) for path in paths)
    if others := [f"{path.name} is {size[1]}x{size[0]}" for path, size in sizes if size != frames.size]:
        raise UserError(
            f"{frames.location} is taken as one video, and {paths[0].name} is {width}x{height}. Remove or resize the "
            f"frames of another size:{listed(others, most=5)}"
        )
    # Y4M and raw output cannot be tagged with a matrix, and are read back as BT.601.
    colour = Colour(stated.matrix or BT601, bool(stated.full_range))
    notes = [] if stated.rate or len(paths) == 1 else [_assumed_rate(frames.location)]
    rate, span = stated.rate or _USUAL_RATE, range(len(paths))
    return Source(frames.size, rate, colour, Fraction(1), len(paths), notes, lambda: frames.checked(span), paths)


def _raw(path: Path, stated: RawFormat) -> Source:
    named = RawFormat.from_name(path.stem)
    if (size := stated.size or named.size) is None:
        raise UserError(f"{path} is raw YUV, and its name gives no size. State it, as in --size 1920x1080.")
    require_codable(size[1], size[0], str(path))
    pixel_format = stated.pixel_format or named.pixel_format or "yuv420p"
    count = count_raw(path, size, pixel_format)
    rate = stated.rate or named.rate
    colour, colour_notes = _colour(path, stated, None, None)
    notes = [f"{path} is read as {size[1]}x{size[0]} {pixel_format}.", *([] if rate else [_assumed_rate(path)])]
    notes += colour_notes + _depth_notes(path, av.VideoFormat(pixel_format))

    def frames() -> Iterator[Pixels]:
        return (from_yuv(frame, colour) for frame in read_raw(path, size, pixel_format))

    return Source(size, rate or _USUAL_RATE, colour, Fraction(1), count, notes, frames, [path])


def _video(path: Path, stated: RawFormat) -> Source:
    with open_video(path) as container:
        stream = container.streams.video[0]
        if stream.codec_context is not None and stream.width and stream.height:
            require_codable(stream.width, stream.height, str(path))
        rate, tick, aspect = stream.guessed_rate, stream.time_base, stream.sample_aspect_ratio or Fraction(1)
        has_sound = bool(container.streams.audio)
    times = timestamps(path)
    if (first := next(decode(path), None)) is None:
        raise UserError(f"{path}: frame 0 cannot be decoded. Is the file damaged?")
    size, aspect = (
        ((first.width, first.height), 1 / aspect) if is_sideways(first) else ((first.height, first.width), aspect)
    )
    require_codable(size[1], size[0], str(path))

    colour, notes = _video_colour(path, first, stated)
    notes += _depth_notes(path, first.format)
    if not stated.rate and tick and (mean := _mean_of_uneven_rate(times, tick)):
        rate = mean
        notes.append(f"{path} has a variable frame rate. Its frames are stored evenly, at {float(mean):.5g} a second.")
    if not (stated.rate or rate):
        notes.append(_assumed_rate(path))
    if has_sound:
        notes.append(f"{path} has sound, which is not stored.")
    rate, count = stated.rate or rate or _USUAL_RATE, len(times)
    return Source(size, rate, colour, aspect, count, notes, lambda: _video_frames(path, colour, size, count), [path])


def _video_frames(path: Path, colour: Colour, size: tuple[int, int], count: int) -> Iterator[Pixels]:
    frames = decode(path)
    for index in range(count):
        if (frame := next(frames, None)) is None:
            raise UserError(f"{path}: frame {index} cannot be decoded. Is the file damaged?")
        pixels = from_yuv(frame, colour)
        if pixels.shape[:2] != size:
            raise UserError(
                f"{path}: frame {index} is {pixels.shape[1]}x{pixels.shape[0]}, but the first is {size[1]}x{size[0]}. "
                "All frames of a video must have one size."
            )
        yield pixels


def _video_colour(path: Path, frame: av.VideoFrame, stated: RawFormat) -> tuple[Colour, list[str]]:
    if frame.format.is_rgb or frame.format.has_palette:
        colour, notes = _colour(path, stated, BT601, False)
    else:
        matrix = None if frame.colorspace in _NO_MATRIX else frame.colorspace
        full_range = None if frame.color_range == ColorRange.UNSPECIFIED else frame.color_range == ColorRange.JPEG
        colour, notes = _colour(path, stated, matrix, full_range)
    return replace(colour, primaries=frame.color_primaries, transfer=frame.color_trc), notes


def _colour(path: Path, stated: RawFormat, matrix: int | None, full_range: bool | None) -> tuple[Colour, list[str]]:
    """What is stated, else what is tagged, else BT.601 in limited range."""
    matrix = stated.matrix or matrix
    full_range = full_range if stated.full_range is None else stated.full_range
    colour = Colour(matrix or BT601, bool(full_range))
    if colour.matrix not in MATRIX_NAMES:
        raise UserError(f"{path} has the colour matrix {matrix} of H.273, which cannot be read. Convert it to BT.709.")
    unknown = [name for name, value in (("matrix", matrix), ("range", full_range)) if value is None]
    flags = " and ".join(f"--{name}" for name in unknown)
    note = f"{path} names no colour {' or '.join(unknown)}, and is taken as {colour}. Use {flags} if that is wrong."
    return colour, [note] if unknown else []


def _mean_of_uneven_rate(times: list[int | None], tick: Fraction) -> Fraction | None:
    """None where the frames are evenly spaced, but for the rounding of their timestamps."""
    gaps = [after - before for before, after in pairwise(times) if before is not None and after is not None]
    if len(gaps) < max(1, len(times) - 1) or min(gaps) <= 0 or max(gaps) < 1.25 * min(gaps):
        return None
    return (len(gaps) / (sum(gaps) * tick)).limit_denominator(1001)


def _depth_notes(path: Path, pixel_format: av.VideoFormat) -> list[str]:
    bits = pixel_format.components[0].bits
    return [f"{path} has {bits} bits a sample, and is coded at 8."] if bits > 8 else []


def _assumed_rate(path: Path | str) -> str:
    return f"{path} names no frame rate, and is taken as {_USUAL_RATE} frames a second. Use --fps if that is wrong."
