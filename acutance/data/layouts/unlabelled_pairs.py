"""Noticing that a tree looks paired though its sides cannot be told, so that no input passes for ground truth."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, combinations
from pathlib import Path
from statistics import median

from acutance.data.frames import Frames, ImageFrames
from acutance.data.layouts.names import DEGRADED, SHARP, SPLITS, is_numbered
from acutance.data.layouts.other_layouts import wide_reading
from acutance.data.layouts.pairing import Entry
from acutance.data.layouts.similarity import Frame, Similarity
from acutance.data.scene import Scene
from acutance.errors import UserError

_MOST_FILES, _MOST_VARIANTS, _COMPARED = 20_000, 6, 3
_LEAST_SHARED, _LEAST_CORRELATION, _LEAST_RELATED = 0.8, 0.9, 0.4

Variants = dict[str, dict[tuple[str, ...], Frame]]
"""By what stands at one place of their paths: images and videos, by the rest of the path."""


def refuse_if_it_looks_paired(root: Path, entries: Sequence[Entry]) -> None:
    # A run that has trained on these files has been through this.
    if root.is_dir() and not entries[0].frames.is_remembered():
        similarity = Similarity()
        for seen in chain(*(look(root, entries, similarity) for look in (_named_sides, _mirrors, _look_alikes))):
            raise UserError(
                f"{root} looks like pairs: {seen}. Name the ground truth as the data, and the other side with --inputs "
                "(or --val-inputs, --test-inputs), or give a list file of pairs. If all of it is ground truth, add "
                "--folders photographs or --folders videos."
            )


def shows_other_things(scenes: Sequence[Scene]) -> bool:
    """Whether the two sides of the first pairs have nothing in common."""
    pairs = [
        ((scene.input, at), (scene.target, at))
        for scene in scenes[:_COMPARED]
        if scene.input
        for at in scene.span[:_COMPARED]
    ]
    with suppress(UserError):
        return bool(pairs) and median(Similarity().correlations(pairs[:_COMPARED])) < _LEAST_RELATED
    return False


def _named_sides(root: Path, entries: Sequence[Entry], similarity: Similarity) -> Iterator[str]:
    """Such as `noisy` and `clean`, whose images did not pair up. In files' names, only if they look alike."""
    sides: dict[tuple[str, str, bool], Entry] = {}
    for entry in wide_reading(root, entries):
        if entry.place.side in (*SHARP, *DEGRADED):
            sides[entry.place.split, entry.place.name, entry.place.side in SHARP] = entry
    found = [
        (sides[split, name, False], entry)
        for (split, name, is_target), entry in sides.items()
        if is_target and (split, name, False) in sides
    ]
    for both in found[:_COMPARED]:
        first = (both[0].frames, 0), (both[1].frames, 0)
        if all(any(entry.word in part.lower() for part in entry.parts(root)) for entry in both) or _are_two_versions(
            [first], similarity
        ):
            yield f"{both[0].word} lies beside {both[1].word}, as in {_example(first)}, but few of their names match"


def _mirrors(root: Path, entries: Sequence[Entry], similarity: Similarity) -> Iterator[str]:
    for layout, variants in _families(root, entries).items():
        common = sorted(variants, key=lambda variant: -len(variants[variant]))[:_MOST_VARIANTS]
        for one, other in combinations(common, 2):
            mine, theirs = variants[one], variants[other]
            shared = [key for key in mine if key in theirs]
            if not shared or len(shared) < _LEAST_SHARED * min(len(mine), len(theirs)) or _are_of_a_series(one, other):
                continue
            pairs = [(mine[key], theirs[key]) for key in shared[:: -(-len(shared) // _COMPARED)]]
            is_folder = layout.endswith("/")
            if (is_folder or len(shared) > 1) and _are_two_versions(
                pairs, similarity, is_folder and len(variants) == 2
            ):
                yield f"{layout.format(one)} and {layout.format(other)} mirror each other, as in {_example(pairs[0])}"


def _look_alikes(root: Path, entries: Sequence[Entry], similarity: Similarity) -> Iterator[str]:
    """Branches of the tree, however they are laid out, whose first images are alike by name or else in order."""
    branches: dict[str, Frames] = {}
    for entry in entries:
        if isinstance(entry.frames, ImageFrames) and len(branches) < _MOST_VARIANTS:
            branches.setdefault("".join(entry.parts(root)[:1]), entry.frames)
    for (one, mine), (other, theirs) in combinations(branches.items(), 2):
        if _are_of_a_series(one, other) or {one.lower(), other.lower()} <= SPLITS.keys():
            continue
        few, many = sorted((mine, theirs), key=len)
        places = {name: index for index, name in enumerate(many.names)}
        pairs = [((few, index), (many, places.get(name, index))) for index, name in enumerate(few.names[:_COMPARED])]
        if len(pairs) > 1 and _are_two_versions(pairs, similarity):
            yield f"{mine.location} and {theirs.location} show the same things, as in {_example(pairs[0])}"


def _are_of_a_series(one: str, other: str) -> bool:
    """As the scenes or frames of one side are. Two ISO speeds are two sides."""
    return is_numbered([one, other]) and not one.lower().startswith("iso")


def _families(root: Path, entries: Sequence[Entry]) -> dict[str, Variants]:
    """By how a variant is shown: the last word of a name, its first word, or the folder at some depth."""
    families: dict[str, Variants] = defaultdict(lambda: defaultdict(dict))
    left = _MOST_FILES
    for entry in entries:
        frames, parts = entry.frames, entry.parts(root)
        if entry.is_in_database:
            continue
        folders, names = (parts, frames.names) if isinstance(frames, ImageFrames) else (parts[:-1], parts[-1:])
        known = {name: index for index, name in enumerate(names)}
        for index, name in enumerate(names[: max(left, _COMPARED)]):
            words = re.findall(r"(?i:iso)[0-9]+|[0-9]+|[^\W\d_]+", name) or [name]
            bare = name[: name.rfind(words[-1])].rstrip("-_. ")
            if bare in known:
                families["*{}"][""][(*folders, *words[:-1])] = frames, known[bare]
            families["*{}"][words[-1]][(*folders, *words[:-1])] = frames, index
            families["{}*"][words[0]][(*folders, *words[1:])] = frames, index
            numbers = [word for word in words if word.isdecimal()] or words
            for depth, folder in enumerate(folders if index < _COMPARED else ()):
                if folder.lower() not in SPLITS:
                    rest = (*folders[:depth], *folders[depth + 1 :], *numbers)
                    families["*/" * depth + "{}/"][folder][rest] = frames, index
        left -= len(names)
    return families


def _are_two_versions(
    pairs: Sequence[tuple[Frame, Frame]], similarity: Similarity, may_go_by_names: bool = False
) -> bool:
    """Whether most pairs show one thing. Exact copies do no harm as ground truth."""
    try:
        if similarity.are_copies(pairs):
            return False
    except UserError:
        return False  # It is listed with the other files that cannot be read.
    stems = [[Path(frames.file_of(index)).stem for frames, index in pair] for pair in pairs]
    if may_go_by_names and all(a == b for a, b in stems) and not is_numbered([a for a, _ in stems]):
        return True
    with suppress(UserError):
        return 2 * sum(value > _LEAST_CORRELATION for value in similarity.correlations(pairs)) > len(pairs)
    return False


def _example(pair: tuple[Frame, Frame]) -> str:
    return " and ".join(frames.file_of(index) for frames, index in pair)
