"""From input paths and an output path to the files to restore. Each gets a name of its own."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

from acutance.errors import UserError
from acutance.media.images.image_reader import (
    CAMERA_RAW_SUFFIXES,
    IMAGE_SUFFIXES,
    image_size,
    page_count,
    require_readable,
)
from acutance.media.images.png_writer import is_our_png
from acutance.media.outputs.frame_folder import require_one_size
from acutance.media.outputs.output_files import (
    Inputs,
    frame_file,
    frames_after,
    image_suffix,
    output_suffix,
    require_free,
    require_suffix,
)
from acutance.media.outputs.output_lock import OutputLock
from acutance.media.videos.deinterlaced import deinterlaced
from acutance.media.videos.encoders import COMPRESSED_SUFFIXES, UNCOMPRESSED_SUFFIXES
from acutance.media.videos.excerpt import TimeRange
from acutance.media.videos.video_file import VideoFile, inspect_video, require_frame_size
from acutance.media.videos.video_reader import VIDEO_SUFFIXES
from acutance.media.walk import MEDIA_SUFFIXES, walk_or_file
from acutance.options.inference import RestoreOptions

_WRITTEN_VIDEOS = COMPRESSED_SUFFIXES + UNCOMPRESSED_SUFFIXES
_Found = tuple[Path, VideoFile | list[Path]]


@dataclass(frozen=True)
class Job:
    """A video, or the images of one folder. They go to one video file, or to an image file each."""

    source: VideoFile | list[Path]
    outputs: list[Path]
    fills_folder: bool
    stills: bool = False
    """Each image or frame stands alone, even to a video model."""
    has_pages: bool = False
    """The source is one TIFF of several pages."""
    models: tuple[str, ...] = ()
    """The names of the networks that it goes through."""
    part: range | None = None
    """The frames that it restores, where other jobs have the rest of the video."""

    @property
    def span(self) -> range:
        return self.part or range(len(self.source))

    @property
    def inputs(self) -> list[Path]:
        return [self.source.path] if isinstance(self.source, VideoFile) else self.source

    @cached_property
    def frames(self) -> int:
        """Each page of a TIFF counts as one."""
        return page_count(self.inputs[0]) if self.has_pages else len(self.span)

    def pixels(self) -> int:
        """Roughly: a folder's images count as large as its first."""
        try:
            height, width = self.source.size if isinstance(self.source, VideoFile) else image_size(self.source[0])
        except UserError:
            return 0
        return len(self.span) * height * width

    @property
    def is_photographs(self) -> bool:
        """Whether each of its images stands alone, and goes to a file of its own."""
        return self.stills and isinstance(self.source, list) and not self.writes_video

    @property
    def writes_frames(self) -> bool:
        """Whether a video becomes a folder of numbered images."""
        return isinstance(self.source, VideoFile) and self.fills_folder and not self.writes_video

    @property
    def writes_video(self) -> bool:
        return self.outputs[0].suffix.lower() in _WRITTEN_VIDEOS


@dataclass
class Plan:
    is_folder_to_folder: bool
    """Or from several inputs. Only then is a bad file skipped."""
    jobs: list[Job] = field(default_factory=list)
    refused: dict[Path, UserError] = field(default_factory=dict)
    """A folder's videos that cannot be read."""
    passed_over: list[Path] = field(default_factory=list)
    """A folder's files of other kinds."""
    is_nested: bool = False
    """The output is a folder within the input, and so was not searched."""

    def require_free(self, others: Iterable[Path], overwrite: bool, skip_existing: bool, lock: OutputLock) -> None:
        """Of all outputs but those that an earlier try under `lock` has written. `others` are inputs too."""
        inputs = Inputs(
            [*others, *(path for job in self.jobs for path in job.inputs), *self.refused, *self.passed_over]
        )
        for job in self.jobs:
            outputs = [path for path in job.outputs if path in inputs or not lock.has_written(path)]
            require_free(
                outputs, inputs, overwrite or skip_existing, "--overwrite to replace it or --skip-existing to keep it"
            )
            if job.writes_frames:
                for path in frames_after(job.outputs[0].parent, len(job.outputs), job.outputs[0].suffix):
                    inputs.protect(path)
            for path in outputs if self.is_nested and overwrite else ():
                if path.exists() and not is_our_png(path):
                    raise UserError(f"{path} lies within the input, and may be an original. Choose another output.")


def plan_jobs(sources: Sequence[Path], destination: str, options: RestoreOptions) -> Plan:
    """`destination` is as typed, since a final slash asks for a folder."""
    output, source, is_one = Path(destination), sources[0], len(sources) == 1
    for path in sources:
        if not path.exists():
            raise UserError(f"{path} does not exist. Name a video, an image or a folder of frames.")
        if output.exists() and output.samefile(path):
            raise UserError(f"{output} is the input itself. Choose another output.")
    suffix = output_suffix(destination)
    if suffix and not is_one:
        raise UserError(f"Several inputs need a folder as their output, and {output} is a file's name. Add one.")
    require_suffix(output, suffix, (*_WRITTEN_VIDEOS, *IMAGE_SUFFIXES))
    of_images = image_suffix(options.format, output if suffix in IMAGE_SUFFIXES else None)
    plan = Plan(not suffix and (source.is_dir() or not is_one))
    plan.is_nested = plan.is_folder_to_folder and any(map(output.resolve().is_relative_to, map(Path.resolve, sources)))
    find = partial(_find, output=output, options=options, plan=plan)
    found = list(find(source)) if is_one else _find_each(sources, find)
    if plan.refused and not plan.is_folder_to_folder:
        raise next(iter(plan.refused.values()))
    if not found and not plan.refused:
        require_readable(path for path in plan.passed_over if path.suffix.lower() in CAMERA_RAW_SUFFIXES)
        raise UserError(f"{source if is_one else 'The input'}: found no images or videos ({' '.join(MEDIA_SUFFIXES)}).")
    if options.changed("start", "duration") and not plan.refused and all(isinstance(part, list) for _, part in found):
        raise UserError("--start and --duration are for a video file, and only images were found. Leave them out.")
    if not suffix:
        plan.jobs = [job for place, part in found for job in _jobs_into(output / place, part, of_images, plan)]
    elif len(found) > 1 or (suffix in IMAGE_SUFFIXES and len(found[0][1]) > 1):
        many = f"{len(found)} videos" if len(found) > 1 else f"{len(found[0][1])} frames"
        raise UserError(f"{source} holds {many}, which do not fit in {output}. Name a folder, with no suffix.")
    else:
        frames = found[0][1]
        paged = [path for path in frames if page_count(path) > 1] if isinstance(frames, list) else []
        if paged and suffix not in (".tif", ".tiff"):
            pages = page_count(paged[0])
            raise UserError(
                f"{paged[0]} holds {pages} pages, which do not fit in {output}. Name a .tif file or a folder."
            )
        plan.jobs = [Job(frames, [output], False, has_pages=bool(paged))]
        if isinstance(frames, list) and suffix in _WRITTEN_VIDEOS:
            height, width = image_size(frames[0])
            require_frame_size(width, height, frames[0])
            require_one_size(frames, source, "Remove them, or write to a folder")
            require_readable(frames)
    _name_apart(plan.jobs)
    return plan


def video_to_restore(path: Path, options: RestoreOptions, thorough: bool = False) -> VideoFile:
    time_range = TimeRange(options.start, options.duration)
    # A preview does not wait for the whole film to be decoded.
    video = inspect_video(path, options.raw_format, thorough=thorough and not time_range)
    return time_range.of(deinterlaced(video, options.deinterlace))


def _find_each(sources: Sequence[Path], find: Callable[[Path], Iterator[_Found]]) -> list[_Found]:
    """As `cp` places them: a folder under its name. Images that are named from one folder stay together."""
    found, images = list[_Found](), dict[Path, list[Path]]()
    for source in dict.fromkeys(sources):
        for place, part in find(source):
            if source.is_dir():
                found.append((Path(os.path.abspath(source)).name / place, part))  # noqa: PTH100 (a link keeps its name)
            elif isinstance(part, list):
                images.setdefault(source.parent, []).extend(part)
            else:
                found.append((Path(), part))
    return [*((Path(), part) for part in images.values()), *found]


def _find(source: Path, output: Path, options: RestoreOptions, plan: Plan) -> Iterator[_Found]:
    """Each video and each folder's images, with the folder relative to `source`."""
    is_nested = output.resolve().is_relative_to(source.resolve())
    for folder in walk_or_file(source):
        if is_nested and folder.path.resolve().is_relative_to(output.resolve()):
            continue
        place, (images, videos) = folder.path.relative_to(source), folder.restorable()
        plan.passed_over += sorted(set(folder.files) - {*images, *videos})
        if images:
            yield place, images
        for path in videos:
            try:
                if not (is_nested and path.resolve() == output.resolve()):
                    yield place, video_to_restore(path, options, thorough=True)
            except UserError as error:
                plan.refused[path] = error


def _jobs_into(folder: Path, part: VideoFile | list[Path], suffix: str, plan: Plan) -> Iterator[Job]:
    if isinstance(part, list):
        paged = {path: None for path in part if page_count(path) > 1}
        if images := [path for path in part if path not in paged]:
            yield Job(images, [folder / f"{path.stem}{suffix}" for path in images], True)
        yield from (Job([path], [folder / f"{path.stem}.tif"], True, has_pages=True) for path in paged)
    elif plan.is_folder_to_folder:
        path = folder / part.path.name
        yield Job(part, [path if path.suffix.lower() in COMPRESSED_SUFFIXES else path.with_suffix(".mkv")], True)
    else:
        yield Job(part, [frame_file(folder, index, suffix) for index in range(len(part))], True)


def _name_apart(jobs: list[Job]) -> None:
    """Beside `1.png`, `1.jpg` becomes `1.jpg.png`. The plain name goes to the output's own format, or a usual one."""

    def rank(place: tuple[Job, int, Path]) -> tuple[bool, bool]:
        job, index, source = place
        return source.name != job.outputs[index].name, source.suffix.lower() not in IMAGE_SUFFIXES + VIDEO_SUFFIXES

    places = [(job, *pair) for job in jobs for pair in enumerate(job.inputs[: len(job.outputs)])]
    wanted, made_from = {job.outputs[index] for job, index, _ in places}, dict[Path, Path]()
    for job, index, source in sorted(places, key=rank):
        path = job.outputs[index]
        if rival := made_from.get(path):
            if rival.name == source.name:
                raise UserError(
                    f"Two inputs, {rival} and {source}, would both be written to {path}. Rename one of them."
                )
            while path in wanted or path in made_from:
                path = path.with_name(f"{path.stem}{source.suffix or '-'}{path.suffix}")
        made_from[path], job.outputs[index] = source, path
