"""Matching results with their references: two pictures, two videos, or two folders by name."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from acutance.data.frames import Frames, PictureFrames, VideoFrames
from acutance.data.names import same_spelling, without_scale
from acutance.data.walk import walk
from acutance.errors import UserError, listed
from acutance.media.pictures import PICTURE_SUFFIXES, read_at_full_depth
from acutance.media.video_reader import VIDEO_SUFFIXES


@dataclass(frozen=True)
class Comparison:
    name: str
    result: Frames
    reference: Frames

    def read(self) -> Iterator[tuple[str, Tensor, Tensor, int]]:
        """Each frame's name, both sides as (1, 3, height, width) in 0..1, and the reference's bit depth."""
        height, width = self.result.size
        sides = zip(self.result.names, _floats(self.result), _floats(self.reference), strict=True)
        for frame, (result, _), (reference, bits) in sides:
            name = self.name if len(self.result) == 1 else f"{self.name}/{frame}"
            yield name, result, reference[..., :height, :width], bits


def match_files(result: Path, reference: Path, crop: int) -> list[Comparison]:
    """Everything that does not match is listed at once.

    A network that enlarges `crop` times cannot make the rows and columns past a multiple of that, so a result may lack
    exactly those.
    """
    results, references = _files(result), _files(reference)
    problems: list[str] = []
    if result.is_dir() and reference.is_dir():
        pairs, problems = _by_name(results, references)
        comparisons = [
            Comparison(str(mine.relative_to(result)), _frames(mine), _frames(theirs)) for mine, theirs in pairs
        ]
    else:
        comparisons = [Comparison(result.name, _one_video(result, results), _one_video(reference, references))]
    for comparison in comparisons:
        mine, theirs = comparison.result, comparison.reference
        if len(mine) != len(theirs):
            problems.append(f"{mine.location} has {len(mine)} frames, but {theirs.location} has {len(theirs)}")
        elif mine.size not in (theirs.size, tuple(side - side % max(crop, 1) for side in theirs.size)):
            sizes = ["{1}x{0}".format(*frames.size) for frames in (mine, theirs)]
            is_near = all(0 <= large - small < 8 for small, large in zip(mine.size, theirs.size, strict=True))
            hint = " (for an enlarged result, set --crop to the scale)" if is_near else ""
            problems.append(f"{mine.location} is {sizes[0]}, but {theirs.location} is {sizes[1]}{hint}")
    if problems:
        raise UserError(
            f"{result} and {reference} do not match. Add what is missing, or remove these:{listed(problems)}"
        )
    return comparisons


def _files(path: Path) -> dict[str, list[Path]]:
    """By their path below `path`, without its suffix."""
    if not path.exists():
        raise UserError(f"{path} does not exist. Name a picture, a video or a folder.")
    found = [file for folder in walk(path) for file in (*folder.pictures, *folder.videos)] if path.is_dir() else [path]
    if not found or found[0].suffix.lower() not in PICTURE_SUFFIXES + VIDEO_SUFFIXES:
        raise UserError(f"{path}: found no pictures or videos ({' '.join(PICTURE_SUFFIXES + VIDEO_SUFFIXES)}).")
    named = defaultdict(list)
    for file in found:
        named[same_spelling(str(file.with_suffix("").relative_to(path if path.is_dir() else path.parent)))].append(file)
    return dict(named)


def _by_name(
    results: dict[str, list[Path]], references: dict[str, list[Path]]
) -> tuple[list[tuple[Path, Path]], list[str]]:
    """`babyx2.png` is the result for `baby.png`, unless there is a reference of its own name."""
    partners: dict[str, list[Path]] = defaultdict(list)
    for name, files in results.items():
        partners[name if name in references else without_scale(name)[0]] += files
    problems = [f"{files[0]} has no reference" for name, files in partners.items() if name not in references]
    problems += [f"{files[0]} has no result" for name, files in references.items() if name not in partners]
    rivals = [files for files in (*partners.values(), *references.values()) if len(files) > 1]
    problems += [f"{' and '.join(map(str, files))} stand for the same picture" for files in rivals]
    return [(files[0], references[name][0]) for name, files in partners.items() if name in references], problems


def _one_video(path: Path, named: dict[str, list[Path]]) -> Frames:
    """A file, or the frames in a folder that is compared with a file."""
    files = [file for files in named.values() for file in files]
    if len(files) == 1:
        return _frames(files[0])
    if any(file.parent != path or file.suffix.lower() in VIDEO_SUFFIXES for file in files):
        raise UserError(f"{path} holds more than one video's frames, so it cannot be compared with a single file.")
    return PictureFrames(files)


def _frames(file: Path) -> Frames:
    return VideoFrames(file) if file.suffix.lower() in VIDEO_SUFFIXES else PictureFrames([file])


def _floats(frames: Frames) -> Iterator[tuple[Tensor, int]]:
    span = range(len(frames))
    stream = map(read_at_full_depth, frames.paths) if isinstance(frames, PictureFrames) else frames.read(span)
    for name, levels in zip(frames.names, stream, strict=True):
        if levels.shape[:2] != frames.size:
            raise UserError(f"{frames.location}: frame {name} has another size than the first.")
        bits = 8 * levels.itemsize
        yield torch.from_numpy(levels / (2**bits - 1)).movedim(-1, 0)[None], bits
