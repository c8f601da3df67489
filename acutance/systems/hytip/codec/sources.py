"""Whatever can be compressed, as one stream of upright RGB frames. Every check is made before the first frame."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from pathlib import Path

from acutance.data.frames import ImageFrames
from acutance.errors import UserError, listed
from acutance.media.colour import BT601, Colour
from acutance.media.image_reader import image_size
from acutance.media.kinds import is_image
from acutance.media.pixels import Pixels
from acutance.media.raw_format import NOTHING_STATED, RawFormat
from acutance.media.raw_video import RAW_SUFFIXES
from acutance.media.tracks import other_contents
from acutance.media.video_file import USUAL_RATE, VideoFile, assumed_rate, inspect_video
from acutance.media.video_format import lost_in_images
from acutance.media.walk import walk
from acutance.media.yuv import depth_of
from acutance.systems.hytip.codec.container import require_codable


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
    frames: Callable[..., Iterator[Pixels]]
    """From the first, or from the index that it is given."""
    files: Sequence[Path] = ()
    with_sound: VideoFile | None = None
    """The video, if it has sound, subtitles or chapters to keep."""


def open_source(path: Path, stated: RawFormat = NOTHING_STATED, thorough: bool = True, sound: bool = False) -> Source:
    """`thorough` is for a video that will be read to its end: see `inspect_video`."""
    if not path.exists():
        raise UserError(f"{path} does not exist. Name a video, an image or a folder of frames.")
    suffix = path.suffix.lower()
    if path.is_dir():
        source = _images(_frames_in(path), stated)
    elif suffix in RAW_SUFFIXES:
        return _video(path, stated, thorough, sound=False)
    else:
        source = _images([path], stated) if is_image(path) else _video(path, stated, thorough, sound)
    if stated.size or stated.pixel_format:
        source.notes.append(f"--size and --pix-fmt describe raw YUV, and are not used for {path}.")
    return source


def _frames_in(path: Path) -> list[Path]:
    if not (images := next(walk(path)).images):
        raise UserError(f"{path} holds no images of its own. Name one video, or the folder of one video's frames.")
    return images


def _images(paths: list[Path], stated: RawFormat) -> Source:
    frames = ImageFrames(paths)
    height, width = frames.size
    require_codable(width, height, frames.location)
    sizes = ((path, image_size(path)) for path in paths)
    if others := [f"{path.name} is {size[1]}x{size[0]}" for path, size in sizes if size != frames.size]:
        raise UserError(
            f"{frames.location} is taken as one video, and {paths[0].name} is {width}x{height}. Remove or resize the "
            f"frames of another size:{listed(others, most=5)}"
        )
    # Y4M and raw output cannot be tagged with a matrix, and are read back as BT.601.
    colour = Colour(stated.matrix or BT601, bool(stated.full_range))
    notes = [] if stated.rate or len(paths) == 1 else [assumed_rate(frames.location)]
    rate = stated.rate or USUAL_RATE
    return Source(
        frames.size, rate, colour, Fraction(1), len(paths), notes, partial(_from, frames.checked, len(paths)), paths
    )


def _video(path: Path, stated: RawFormat, thorough: bool, sound: bool) -> Source:
    video = inspect_video(path, stated, require_codable, thorough)
    video.require_one_size()
    rate, notes = stated.rate or video.rate, video.notes()
    kept = other_contents(path) if sound else []
    if kept and stated.rate not in (None, video.rate):
        notes.append(f"--fps changes the speed, so the {' and '.join(kept)} of {path} would be out of step.")
        kept = []
    if (bits := depth_of(video.pixel_format)) > 8:
        notes.append(f"{path} has {bits} bits a sample, and is coded at 8.")
    if not stated.rate and (mean := video.mean_of_uneven_rate()):
        rate = mean
        evenly = f"Its frames are stored evenly, at {float(mean):.5g} a second."
        notes += [f"{path} has a variable frame rate. {evenly}"] * (not kept)
    if not rate:
        notes.append(assumed_rate(path))
    notes += [f"{path} has {name}, which is not stored." for name in lost_in_images(video) if name not in kept]
    frames = partial(_from, video.read, len(video))
    shape = video.size, rate or USUAL_RATE, video.colour, video.aspect, len(video)
    return Source(*shape, notes, frames, [path], video if kept else None)


def _from(read: Callable[[range], Iterator[Pixels]], count: int, start: int = 0) -> Iterator[Pixels]:
    return read(range(start, count))
