"""Matching the two sides of a dataset by name, never by position, and checking their sizes."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from acutance.data.frames import Frames, ImageFrames, LmdbFrames, VideoFrames
from acutance.data.layouts.names import DEGRADED, SHARP, Place, is_numbered, same_spelling, without_scale
from acutance.data.scene import Scene, looks_like_video
from acutance.errors import UserError
from acutance.problems import UNREADABLE, Problems

_UNPAIRED = "Some frames do not pair up. Add what is missing, or remove these:"


@dataclass(frozen=True)
class Entry:
    """One side of one video, or of one folder of images."""

    place: Place
    frames: Frames
    word: str = ""
    """The dataset's own for the side, where that is not one of ours."""

    @property
    def is_in_database(self) -> bool:
        return isinstance(self.frames, LmdbFrames)

    def parts(self, root: Path) -> tuple[str, ...]:
        """The folders from `root` to its images, or to a video and then that file's stem."""
        if isinstance(self.frames, ImageFrames):
            return Path(self.frames.files[0]).parent.relative_to(root).parts if root.is_dir() else ()
        if isinstance(self.frames, VideoFrames) and root.is_dir():
            return self.frames.path.with_suffix("").relative_to(root).parts
        return ()


@dataclass(frozen=True)
class Pairs:
    splits: dict[str, list[Scene]]
    sides: set[str]
    """Such as "blur_gamma and sharp"."""


def by_scene(entries: Sequence[Entry]) -> dict[tuple[str, str], list[Entry]]:
    """Those that have a side, by their split and name."""
    groups: dict[tuple[str, str], list[Entry]] = defaultdict(list)
    for entry in entries:
        if entry.place.side is not None:
            groups[entry.place.split, entry.place.name].append(entry)
    return groups


def pair_up(
    root: Path, entries: Sequence[Entry], blur_folder: str, scale: int | None, stills: bool, problems: Problems
) -> Pairs:
    """`scale` picks among sides that name theirs, and None takes the lowest. For `stills`, see `find_data`."""
    groups = by_scene(entries)
    offered = {entry.place.scale for sides in groups.values() for entry in sides if entry.place.side in DEGRADED}
    wanted = scale or min(factor or 1 for factor in offered)
    if None not in offered and wanted not in offered:
        _refuse_scale(root, groups.values(), wanted, sorted(filter(None, offered)))

    scenes: dict[str, list[Scene]] = defaultdict(list)
    used = set()
    for (split, name), sides in groups.items():
        sharp = [entry for entry in sides if entry.place.side in SHARP]
        at_any_scale = [entry for entry in sides if entry.place.side in DEGRADED]
        degraded = [entry for entry in at_any_scale if entry.place.scale == wanted]
        degraded = degraded or [entry for entry in at_any_scale if entry.place.scale is None]
        degraded = [entry for entry in degraded if entry.place.side == blur_folder] or degraded
        if at_any_scale and not degraded:
            continue  # RealSR has sharp images of its own for each scale.
        if not sharp or not degraded:
            lacking = "sharp" if not sharp else "blurred" if wanted == 1 else "low-resolution"
            if not any(entry.frames.is_remembered() for entry in sides):
                problems.report(_UNPAIRED, [f"{sides[0].frames.location} has no {lacking} partner"])
        elif len(sharp) > 1 or len(degraded) > 1:
            rivals = " and ".join(entry.frames.location for entry in (sharp if len(sharp) > 1 else degraded))
            problems.report(_UNPAIRED, [f"{rivals} are the same side of one video: keep one"])
        elif paired := _scenes(name, degraded[0].frames, sharp[0].frames, stills or wanted > 1, problems):
            used.add(" and ".join(entry.word or str(entry.place.side) for entry in (degraded[0], sharp[0])))
            scenes[split] += paired
    return Pairs(dict(scenes), used)


def check_pairs(scenes: Sequence[Scene], scale: int, problems: Problems) -> None:
    """Report the pairs whose sizes do not fit. Sizes are those of each scene's first frame."""
    unfit: list[tuple[Frames, Frames]] = []
    for scene in scenes:
        assert scene.input is not None
        with problems.attempt(UNREADABLE):
            if scene.input.size != (scene.target.size[0] // scale, scene.target.size[1] // scale):
                unfit.append((scene.input, scene.target))
    if unfit and len(unfit) == len(scenes) and all(small.size == large.size for small, large in unfit):
        with problems.attempt():
            raise _one_size(*unfit[0], scale)
        return
    heading, cause = "The two sides of some pairs differ in size. Replace or remove these:", ""
    if scale > 1:
        heading = (
            f"Some pairs have another scale than the network's, which is {scale} (--network.scale). "
            "Replace or remove these:"
        )
        cause = f", which is not {scale} times that"
    lines = (f"{a.location} is {_size(a.size)}, but {b.location} is {_size(b.size)}{cause}" for a, b in unfit)
    problems.report(heading, lines)


def with_scales_from_stems(entries: Sequence[Entry]) -> list[Entry]:
    """Name `babyx2.png` as `baby`, at scale 2, where the ground truth has a `baby` and no `babyx2`."""
    sharp_names = {
        (entry.place.split, entry.place.name, same_spelling(name))
        for entry in entries
        if entry.place.side in SHARP and isinstance(entry.frames, ImageFrames)
        for name in entry.frames.names
    }

    def read(place: Place, name: str) -> tuple[str, int | None]:
        readings = (name, None), without_scale(name)
        known = (pair for pair in readings if (place.split, place.name, same_spelling(pair[0])) in sharp_names)
        return next(known, readings[0])

    renamed = []
    for entry in entries:
        if entry.place.side not in DEGRADED or not isinstance(entry.frames, ImageFrames):
            renamed.append(entry)
            continue
        by_scale: dict[int | None, list[tuple[str, str]]] = defaultdict(list)
        for path, name in zip(entry.frames.files, entry.frames.names, strict=True):
            bare, scale = read(entry.place, name)
            by_scale[scale or entry.place.scale].append((path, bare))
        for scale, named in by_scale.items():
            renamed.append(
                Entry(entry.place._replace(scale=scale), entry.frames.with_files(*zip(*named, strict=True)), entry.word)
            )
    return renamed


def _refuse_scale(root: Path, groups: Iterable[list[Entry]], scale: int, offered: list[int]) -> None:
    sides = next(sides for sides in groups if any(entry.place.side in DEGRADED for entry in sides))
    sharp = [entry.frames for entry in sides if entry.place.side in SHARP]
    small = next(entry.frames for entry in sides if entry.place.side in DEGRADED)
    if scale > 1 and sharp and sharp[0].size == small.size:
        raise _one_size(small, sharp[0], scale)
    scales = ", ".join(f"x{factor}" for factor in offered)
    raise UserError(
        f"{root} has low-resolution images at {scales}, and the network's scale is {scale}. "
        "Use a network of one of those scales (--network.scale), or name a folder that holds only the sharp images."
    )


def _one_size(small: Frames, large: Frames, scale: int) -> UserError:
    return UserError(
        f"{small.location} and {large.location} have the same size, {_size(large.size)}, but an x{scale} network needs "
        f"an input {scale} times smaller. RealSR's first version stores both images of a pair at one size. Use a "
        "version whose low-resolution images are small, or name a folder of only sharp images, to have them shrunk."
    )


def _all_match(degraded: Frames, sharp: Frames, problems: Problems) -> bool:
    """A resumed run goes on without a frame whose partner it has lost."""
    matched = True
    for mine, other in ((degraded, sharp), (sharp, degraded)):
        theirs = set(map(same_spelling, other.names))
        lone = {index: name for index, name in enumerate(mine.names) if same_spelling(name) not in theirs}
        lines = [
            f"{mine.location}: frame {name} has no partner in {other.location}"
            for index, name in lone.items()
            if not (isinstance(mine, ImageFrames) and mine.is_remembered(index))
        ]
        if len(set(mine.names)) < len(mine):
            lines.append(f"{mine.location} has frames whose names differ only in their suffix")
        problems.report(_UNPAIRED, lines)
        matched = matched and not lone
    return matched


def _scenes(name: str, degraded: Frames, sharp: Frames, stills: bool, problems: Problems) -> list[Scene]:
    """Of the images that have a partner, so that their problems are listed too."""
    if not (isinstance(degraded, ImageFrames) and isinstance(sharp, ImageFrames)):
        lengths = []
        for side in (degraded, sharp):
            with problems.attempt(UNREADABLE):
                lengths.append(len(side))
        name = "" if isinstance(sharp, LmdbFrames) and sharp.names == [name] else name
        return [Scene(name, sharp, degraded)] if len(lengths) == 2 and _all_match(degraded, sharp, problems) else []
    by_name = dict(zip(map(same_spelling, degraded.names), degraded.files, strict=True))
    if not _all_match(degraded, sharp, problems):
        paired = [frame for frame in zip(sharp.files, sharp.names, strict=True) if same_spelling(frame[1]) in by_name]
        if not paired:
            return []
        sharp = sharp.with_files(*zip(*paired, strict=True))
    whole = Scene(name, sharp, degraded.with_files([by_name[same_spelling(frame)] for frame in sharp.names]))
    is_video = looks_like_video(sharp, problems) if stills else is_numbered(sharp.names)
    return [whole] if is_video else whole.images()


def _size(size: tuple[int, int]) -> str:
    return f"{size[1]}x{size[0]}"
