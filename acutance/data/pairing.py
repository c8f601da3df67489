"""Matching the two sides of a data set by name, never by position, and checking their sizes."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from acutance.data.frames import Frames, PictureFrames
from acutance.data.names import DEGRADED, SHARP, Place, is_numbered, same_spelling, without_scale
from acutance.data.scene import Scene, looks_like_video
from acutance.errors import UserError, listed


@dataclass(frozen=True)
class Entry:
    """One side of one video, or of one folder of pictures."""

    place: Place
    frames: Frames


@dataclass(frozen=True)
class Pairs:
    splits: dict[str, list[Scene]]
    sides: set[str]
    """Such as "blur_gamma and sharp"."""


def pair_up(root: Path, entries: Sequence[Entry], blur_folder: str, scale: int | None, stills: bool) -> Pairs:
    """`scale` picks among sides that name theirs, and None takes the lowest. For `stills`, see `find_data`."""
    groups: dict[tuple[str, str], list[Entry]] = defaultdict(list)
    for entry in entries:
        if entry.place.side is not None:
            groups[entry.place.split, entry.place.name].append(entry)
    offered = {entry.place.scale for sides in groups.values() for entry in sides if entry.place.side in DEGRADED}
    wanted = scale or min(factor or 1 for factor in offered)
    if None not in offered and wanted not in offered:
        _refuse_scale(root, groups.values(), wanted, sorted(filter(None, offered)))

    scenes: dict[str, list[Scene]] = defaultdict(list)
    problems, used = [], set()
    for (split, name), sides in groups.items():
        sharp = [entry for entry in sides if entry.place.side in SHARP]
        at_any_scale = [entry for entry in sides if entry.place.side in DEGRADED]
        degraded = [entry for entry in at_any_scale if entry.place.scale == wanted]
        degraded = degraded or [entry for entry in at_any_scale if entry.place.scale is None]
        degraded = [entry for entry in degraded if entry.place.side == blur_folder] or degraded
        if at_any_scale and not degraded:
            continue  # RealSR has sharp pictures of its own for each scale.
        if not sharp or not degraded:
            lacking = "sharp" if not sharp else "blurred" if wanted == 1 else "low-resolution"
            problems.append(f"{sides[0].frames.location} has no {lacking} partner")
        elif len(sharp) > 1 or len(degraded) > 1:
            rivals = " and ".join(entry.frames.location for entry in (sharp if len(sharp) > 1 else degraded))
            problems.append(f"{rivals} are the same side of one video: keep one")
        elif unmatched := _unmatched(degraded[0].frames, sharp[0].frames):
            problems += unmatched
        else:
            used.add(f"{degraded[0].place.side} and {sharp[0].place.side}")
            scenes[split] += _scenes(name, degraded[0].frames, sharp[0].frames, stills or wanted > 1)
    check_pairs(root, [scene for split in scenes.values() for scene in split], scale, problems)
    return Pairs(dict(scenes), used)


def check_pairs(
    root: Path | str, scenes: Sequence[Scene], scale: int | None, earlier_problems: Sequence[str] = ()
) -> None:
    """List everything that is wrong at once. Sizes are those of each scene's first frame."""
    problems, advice = list(earlier_problems), "Add what is missing, or remove these:"
    for scene in scenes if scale is not None else ():
        assert scene.blurred is not None and scale is not None
        small, large = scene.blurred.size, scene.sharp.size
        if scale > 1 and small == large:
            raise _one_size(scene.blurred, scene.sharp, scale)
        if small != (large[0] // scale, large[1] // scale):
            mismatch = f"{scene.blurred.location} is {_size(small)}, but {scene.sharp.location} is {_size(large)}"
            problems.append(mismatch if scale == 1 else f"{mismatch}, which is not {scale} times that")
            if scale > 1:
                advice = (
                    f"The network's scale is {scale} (--network.scale), and in a list the small picture comes first:"
                )
    if problems:
        raise UserError(f"{root} has frames that do not pair up. {advice}{listed(problems)}")


def with_scales_from_stems(entries: Sequence[Entry]) -> list[Entry]:
    """Name `babyx2.png` as `baby`, at scale 2, where the sharp side has a `baby` and no `babyx2`."""
    sharp_names = {
        (entry.place.split, entry.place.name, same_spelling(name))
        for entry in entries
        if entry.place.side in SHARP and isinstance(entry.frames, PictureFrames)
        for name in entry.frames.names
    }

    def read(place: Place, name: str) -> tuple[str, int | None]:
        readings = (name, None), without_scale(name)
        known = (pair for pair in readings if (place.split, place.name, same_spelling(pair[0])) in sharp_names)
        return next(known, readings[0])

    renamed = []
    for entry in entries:
        if entry.place.side not in DEGRADED or not isinstance(entry.frames, PictureFrames):
            renamed.append(entry)
            continue
        by_scale: dict[int | None, list[tuple[Path, str]]] = defaultdict(list)
        for path, name in zip(entry.frames.paths, entry.frames.names, strict=True):
            bare, scale = read(entry.place, name)
            by_scale[scale or entry.place.scale].append((path, bare))
        for scale, named in by_scale.items():
            renamed.append(Entry(entry.place._replace(scale=scale), PictureFrames(*zip(*named, strict=True))))
    return renamed


def _refuse_scale(root: Path, groups: Iterable[list[Entry]], scale: int, offered: list[int]) -> None:
    sides = next(sides for sides in groups if any(entry.place.side in DEGRADED for entry in sides))
    sharp = [entry.frames for entry in sides if entry.place.side in SHARP]
    small = next(entry.frames for entry in sides if entry.place.side in DEGRADED)
    if scale > 1 and sharp and sharp[0].size == small.size:
        raise _one_size(small, sharp[0], scale)
    scales = ", ".join(f"x{factor}" for factor in offered)
    raise UserError(
        f"{root} has low-resolution pictures at {scales}, and the network's scale is {scale}. "
        "Use a network of one of those scales (--network.scale), or name a folder that holds only the sharp pictures."
    )


def _one_size(small: Frames, large: Frames, scale: int) -> UserError:
    return UserError(
        f"{small.location} and {large.location} have the same size, {_size(large.size)}, but an x{scale} network needs "
        f"an input {scale} times smaller. RealSR's first version stores both pictures of a pair at one size. Use a "
        "version whose low-resolution pictures are small, or name a folder of only sharp pictures, to have them shrunk."
    )


def _unmatched(degraded: Frames, sharp: Frames) -> list[str]:
    problems = []
    for mine, other in ((degraded, sharp), (sharp, degraded)):
        theirs = set(map(same_spelling, other.names))
        lone = [name for name in mine.names if same_spelling(name) not in theirs]
        problems += [f"{mine.location}: frame {name} has no partner in {other.location}" for name in lone]
        if len(set(mine.names)) < len(mine):
            problems.append(f"{mine.location} has frames whose names differ only in their suffix")
    return problems


def _scenes(name: str, degraded: Frames, sharp: Frames, stills: bool) -> list[Scene]:
    if not (isinstance(degraded, PictureFrames) and isinstance(sharp, PictureFrames)):
        return [Scene(name, sharp, degraded)]
    by_name = dict(zip(map(same_spelling, degraded.names), degraded.paths, strict=True))
    whole = Scene(name, sharp, PictureFrames([by_name[same_spelling(frame)] for frame in sharp.names]))
    is_video = looks_like_video(sharp) if stills else is_numbered(sharp.names)
    return [whole] if is_video else whole.pictures()


def _size(size: tuple[int, int]) -> str:
    return f"{size[1]}x{size[0]}"
