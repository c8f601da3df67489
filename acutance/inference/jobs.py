"""From an input path and an output path to restored files. Every check is made before the first frame."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import count, takewhile
from pathlib import Path

from acutance.data.frames import Frames, PictureFrames, VideoFrames
from acutance.data.walk import walk
from acutance.errors import UserError, listed
from acutance.media.pictures import PICTURE_SUFFIXES, picture_size, write_picture
from acutance.media.pixels import Pixels
from acutance.media.video_reader import VIDEO_SUFFIXES
from acutance.media.video_writer import ENCODERS, write_video

MAX_PIXELS = 8192 * 4352


@dataclass(frozen=True)
class Job:
    """One video. It goes to one video file, or to a picture file a frame."""

    frames: Frames
    outputs: list[Path]

    def read(self, channels: int = 3) -> Iterator[Pixels]:
        for pixels in self.frames.checked(range(len(self.frames))):
            if channels == 1 and (pixels != pixels[..., :1]).any():
                raise UserError(
                    f"{self.frames.location} is in colour, and this model takes grey pictures. Use a colour model, "
                    "or convert the input to grey."
                )
            yield pixels[..., :channels]

    def write(self, results: Iterable[Pixels], rate: Fraction) -> None:
        first = self.outputs[0]
        original = self.frames.path if isinstance(self.frames, VideoFrames) else None
        if first.suffix.lower() in ENCODERS:
            in_colour = (pixels.repeat(3, axis=2) if pixels.shape[2] == 1 else pixels for pixels in results)
            write_video(in_colour, first, like=original, rate=rate)
            return
        for pixels, path in zip(results, self.outputs, strict=True):
            write_picture(pixels, path)
        if original is not None:
            # The tail of a longer video that this one has overwritten would pass for part of it.
            later = (first.with_stem(f"{index:08d}") for index in count(len(self.outputs)))
            for path in takewhile(Path.exists, later):
                path.unlink()


def plan_jobs(source: Path, destination: str, picture_suffix: str, overwrite: bool, stills: bool = False) -> list[Job]:
    """`destination` is as typed, since a final slash asks for a folder. With `stills`, pictures stand alone."""
    output = Path(destination)
    if not source.exists():
        raise UserError(f"{source} does not exist. Name a video, a picture or a folder of frames.")
    if output.resolve() == source.resolve():
        raise UserError(f"{output} is the input itself. Choose another output.")
    videos = _find_videos(source, output)
    suffix = "" if output.is_dir() or destination.endswith("/") else output.suffix.lower()
    if not suffix:
        if stills:
            videos = [(place, part) for place, frames in videos for part in _separated(frames)]
        jobs = [Job(frames, _paths_in(output / place, frames, picture_suffix, source)) for place, frames in videos]
    elif suffix not in (*ENCODERS, *PICTURE_SUFFIXES):
        known = " ".join((*ENCODERS, *PICTURE_SUFFIXES))
        raise UserError(f"{output}: cannot write {suffix} files. Use one of {known}, or end a folder in /.")
    elif len(videos) > 1 or (suffix in PICTURE_SUFFIXES and len(videos[0][1]) > 1):
        many = f"{len(videos)} videos" if len(videos) > 1 else f"{len(videos[0][1])} frames"
        raise UserError(f"{source} holds {many}, which do not fit in {output}. Name a folder, with no suffix.")
    else:
        jobs = [Job(videos[0][1], [output])]
    _check_outputs(jobs, overwrite)
    for job in jobs:
        _check_sizes(job.frames)
    return jobs


def _find_videos(source: Path, output: Path) -> list[tuple[Path, Frames]]:
    """Each video with its folder, relative to `source`. A folder's pictures are one video."""
    videos: list[tuple[Path, Frames]] = []
    if source.is_dir():
        nested_output = output.resolve() if output.resolve().is_relative_to(source.resolve()) else None
        for folder in walk(source):
            if nested_output is None or not folder.path.resolve().is_relative_to(nested_output):
                place = folder.path.relative_to(source)
                videos += [(place, PictureFrames(folder.pictures))] if folder.pictures else []
                videos += [(place, VideoFrames(path)) for path in folder.videos if path.resolve() != nested_output]
    elif source.suffix.lower() in PICTURE_SUFFIXES:
        videos.append((Path(), PictureFrames([source])))
    elif source.suffix.lower() in VIDEO_SUFFIXES:
        videos.append((Path(), VideoFrames(source)))
    if not videos:
        raise UserError(f"{source}: found no pictures or videos ({' '.join(PICTURE_SUFFIXES + VIDEO_SUFFIXES)}).")
    return videos


def _separated(frames: Frames) -> list[Frames]:
    return [PictureFrames([path]) for path in frames.paths] if isinstance(frames, PictureFrames) else [frames]


def _paths_in(folder: Path, frames: Frames, picture_suffix: str, source: Path) -> list[Path]:
    if isinstance(frames, VideoFrames) and source.is_dir():
        path = folder / frames.path.name
        return [path if path.suffix.lower() in ENCODERS else path.with_suffix(".mkv")]
    return [folder / f"{name}{picture_suffix}" for name in frames.names]


def _check_outputs(jobs: list[Job], overwrite: bool) -> None:
    inputs = {
        path.resolve()
        for frames in (job.frames for job in jobs)
        for path in (frames.paths if isinstance(frames, PictureFrames) else [Path(frames.location)])
    }
    seen = set()
    for path in (path for job in jobs for path in job.outputs):
        if path in seen:
            raise UserError(f"Two inputs would both be written to {path}. Rename one of them.")
        if path.resolve() in inputs:
            raise UserError(f"{path} is an input too. Choose another output.")
        if path.exists() and not overwrite:
            raise UserError(f"{path} exists. Add --overwrite to replace it, or choose another output.")
        seen.add(path)


def _check_sizes(frames: Frames) -> None:
    height, width = frames.size
    if height * width > MAX_PIXELS:
        raise UserError(f"{frames.location} is {width}x{height}, above the limit of 8192x4352 pixels. Scale it down.")
    if isinstance(frames, PictureFrames):
        others = [path.name for path in frames.paths if picture_size(path) != frames.size]
        if others:
            raise UserError(
                f"{frames.location} is taken as one video of {width}x{height}, but these frames have another size. "
                f"Restore separate pictures one at a time.{listed(others, most=5)}"
            )
