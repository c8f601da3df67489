"""Pairs whose sides are not plain folder names: SIDD, DPDD, RealBlur, the rain sets, LOL, sub-images, `--inputs`.

Their words are ambiguous, so this reading of a tree counts only where it finds more pairs than the plain one.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from acutance.data.frames import ImageFrames
from acutance.data.layouts.names import DEGRADED, SHARP, same_spelling, without_scale
from acutance.data.layouts.pairing import Entry, by_scene
from acutance.data.layouts.side_words import read_folders, read_stem

_DPDD_NAME = re.compile(r"1P0A[0-9]{4}")
_LEAST_PAIRED = 1 / 3


def best_reading(root: Path, plain: list[Entry], as_listed: Sequence[Entry]) -> list[Entry]:
    """`as_listed` has an entry for each folder and video, and `plain` is what the plain words make of them."""
    paired, lone = _count(plain)
    if paired and not lone and all(entry.place.side for entry in plain):
        return plain
    wide = wide_reading(root, as_listed)
    more, fewer_lone = _count(wide)
    # A `high_tide` and a `low_tide` among a hundred photographs make no dataset of pairs.
    is_much = paired or 2 * more >= _LEAST_PAIRED * sum(map(_length, wide))
    return wide if more and is_much and (more, -fewer_lone) > (paired, -lone) else plain


def wide_reading(root: Path, entries: Sequence[Entry]) -> list[Entry]:
    readings = [(entry, read_folders(entry.parts(root))) for entry in entries]
    has_combined = any(reading.view == "c" for _, reading in readings)
    found: dict[bool, list[Entry]] = {False: [], True: []}
    for entry, reading in readings:
        if has_combined and reading.view in ("l", "r"):
            continue
        place = reading.place
        if reading.view and not has_combined:
            place = place._replace(name=f"{place.name}/{reading.view}".lstrip("/"))
        read = entry if entry.is_in_database else replace(entry, place=place, word=reading.word)
        found[reading.is_cropped] += _by_stems(read)
    whole, crops = matched(found[False]), matched(found[True])
    # Crops repeat their images, so each split takes one or the other.
    cropped = _paired_splits(crops) - _paired_splits(whole)
    return [e for e in whole if e.place.split not in cropped] + [e for e in crops if e.place.split in cropped]


def named_sides(targets: Sequence[Entry], inputs: Sequence[Entry], roots: tuple[Path, Path]) -> list[Entry]:
    """Where the user has said which folder is which."""
    entries = []
    for side, root, listed in zip(("target", "input"), roots, (targets, inputs), strict=True):
        for entry in listed:
            place = entry.place if entry.is_in_database else read_folders([side, *entry.parts(root)]).place
            entries.append(replace(entry, place=place._replace(side=side)))
    return matched(entries, by_numbers=True)


def matched(entries: Sequence[Entry], by_numbers: bool = False) -> list[Entry]:
    """With the images of both sides under the same names, as far as they have partners."""
    result = [entry for entry in entries if entry.place.side is None]
    for group in by_scene(entries).values():
        sharp = [entry for entry in group if entry.place.side in SHARP]
        degraded = [entry for entry in group if entry.place.side in DEGRADED]
        if len(sharp) != 1 or len(degraded) != 1:
            result += group
        else:
            result += _renamed(degraded[0], sharp[0], by_numbers)
    return result


def _renamed(degraded: Entry, sharp: Entry, by_numbers: bool) -> list[Entry]:
    inputs, targets = degraded.frames, sharp.frames
    if not (isinstance(inputs, ImageFrames) and isinstance(targets, ImageFrames)):
        return [degraded, sharp]
    partners = max(_ways_to_pair(inputs.names, targets.names, by_numbers), key=len)
    is_scaled = all(without_scale(name)[1] for name in inputs.names) and not degraded.word.startswith("rain")
    if is_scaled and set(targets.names) & {without_scale(name)[0] for name in inputs.names}:
        return [degraded, sharp]
    used = set(partners.values())
    # A target with several inputs stands once under the name of each.
    named = [(targets.files[at], inputs.names[index]) for index, at in partners.items()]
    named += [(targets.files[at], targets.names[at]) for at in range(len(targets)) if at not in used]
    if len(used) < len(partners):
        return [degraded, replace(sharp, frames=targets.with_files(*zip(*named, strict=True)))]
    names = [targets.names[partners[index]] if index in partners else name for index, name in enumerate(inputs.names)]
    return [replace(degraded, frames=inputs.with_files(inputs.files, names)), sharp]


def _ways_to_pair(inputs: Sequence[str], targets: Sequence[str], by_numbers: bool) -> Iterator[dict[int, int]]:
    """Each gives the inputs' partners by position. The plainest comes first."""

    def by(key: Callable[[str], object], input_keys: Callable[[str], Sequence[object]] | None = None) -> dict[int, int]:
        places = {key(name): at for at, name in enumerate(targets)}
        found = ([places[k] for k in (input_keys(n) if input_keys else [key(n)]) if k in places] for n in inputs)
        return {index: ats[0] for index, ats in enumerate(found) if ats} if len(places) == len(targets) else {}

    def rest(name: str) -> str:
        return read_stem(name)[2]

    def beginnings(name: str) -> list[str]:
        """Rain1400's `1_14` is one of many inputs for `1`, and Rain100's `1x2` is its only one."""
        parts = without_scale(rest(name))[0].split("_")
        return ["_".join(parts[:count]) for count in range(len(parts), 0, -1)]

    yield (exact := by(same_spelling))
    if exact:
        return
    yield by(rest)
    yield by(rest, beginnings)
    if by_numbers:
        yield by(lambda name: tuple(digits.lstrip("0") for digits in re.findall("[0-9]+", name)) or name)
    # DPDD keeps the camera's numbers, so a pair is two photographs taken one after the other.
    if len(inputs) == len(targets) and all(map(_DPDD_NAME.fullmatch, (*inputs, *targets))):
        yield {index: index for index in range(len(inputs))}


def _by_stems(entry: Entry) -> list[Entry]:
    """A folder's images by the sides in their names, unless those only repeat or contradict the folder's."""
    if not isinstance(entry.frames, ImageFrames):
        return [entry]
    by_side: dict[tuple[str | None, str], list[str]] = defaultdict(list)
    for file, name in zip(entry.frames.files, entry.frames.names, strict=True):
        by_side[read_stem(name)[:2]].append(file)
    has_both = len({side in SHARP for side, _ in by_side if side}) == 2
    if entry.place.side is not None and not has_both:
        return [entry]
    return [
        replace(entry, place=entry.place._replace(side=side), frames=entry.frames.with_files(files), word=word)
        for (side, word), files in by_side.items()
    ]


def _paired_splits(entries: Sequence[Entry]) -> set[str]:
    return {split for (split, _), group in by_scene(entries).items() if _count(group)[0]}


def _count(entries: Sequence[Entry]) -> tuple[int, int]:
    """How many inputs have a target, and how many have none. A video file counts as one, since it is not opened."""
    paired = lone = 0
    for group in by_scene(entries).values():
        sharp = {name for entry in group if entry.place.side in SHARP for name in _names(entry)}
        degraded = {name for entry in group if entry.place.side in DEGRADED for name in _names(entry)}
        degraded = {name if name in sharp else without_scale(name)[0] for name in degraded}
        paired, lone = paired + len(degraded & sharp), lone + len(degraded - sharp)
    return paired, lone


def _names(entry: Entry) -> Sequence[str]:
    return [*map(same_spelling, entry.frames.names)] if isinstance(entry.frames, ImageFrames) else [""]


def _length(entry: Entry) -> int:
    return len(entry.frames) if isinstance(entry.frames, ImageFrames) else 1
