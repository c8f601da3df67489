"""Noticing that a tree looks paired though its sides cannot be told, so that no input passes for ground truth."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, combinations
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from acutance.data.frames import Frames, PictureFrames
from acutance.data.headers import is_remembered
from acutance.data.names import DEGRADED, SHARP, SPLITS, is_numbered
from acutance.data.other_layouts import wide_reading
from acutance.data.pairing import Entry
from acutance.errors import UserError

_MOST_FILES, _MOST_VARIANTS, _COMPARED = 20_000, 6, 3
_LEAST_SHARED, _LEAST_CORRELATION = 0.8, 0.9

Variants = dict[str, dict[tuple[str, ...], tuple[Frames, int]]]
"""By what stands at one place of their paths: pictures and videos, by the rest of the path."""


def refuse_if_it_looks_paired(root: Path, entries: Sequence[Entry]) -> None:
    # A run that has trained on these files has been through this.
    if root.is_dir() and not is_remembered(entries[0].frames.header_name(0)):
        for seen in chain(_named_sides(root, entries), _mirrors(root, entries)):
            raise UserError(
                f"{root} looks like pairs: {seen}. Name the ground truth as the data, and the other side with --inputs "
                "(or --val-inputs, --test-inputs), or give a list file of pairs. If all of it is ground truth, add "
                "--folders photographs or --folders videos."
            )


def _named_sides(root: Path, entries: Sequence[Entry]) -> Iterator[str]:
    """Folders, such as `noisy` and `clean`, whose pictures did not pair up."""
    sides: dict[tuple[str, str, bool], Entry] = {}
    for entry in wide_reading(root, entries):
        if entry.place.side in (*SHARP, *DEGRADED) and any(entry.word in p.lower() for p in entry.parts(root)):
            sides[entry.place.split, entry.place.name, entry.place.side in SHARP] = entry
    for (split, name, is_target), entry in sides.items():
        if is_target and (other := sides.get((split, name, False))):
            yield f"{other.frames.location} lies beside {entry.frames.location}, but few of their names match"


def _mirrors(root: Path, entries: Sequence[Entry]) -> Iterator[str]:
    for layout, variants in _families(root, entries).items():
        common = sorted(variants, key=lambda variant: -len(variants[variant]))[:_MOST_VARIANTS]
        for one, other in combinations(common, 2):
            mine, theirs = variants[one], variants[other]
            shared = [key for key in mine if key in theirs]
            # Numbered neighbours are the scenes or frames of one side.
            if is_numbered([one, other]) or len(shared) < _LEAST_SHARED * min(len(mine), len(theirs)) or not shared:
                continue
            pairs = [(mine[key], theirs[key]) for key in shared[:: -(-len(shared) // _COMPARED)]]
            is_folder = layout.endswith("/")
            if (is_folder or len(shared) > 1) and _are_two_versions(pairs, is_folder and len(variants) == 2):
                example = " and ".join(frames.file_of(index) for frames, index in pairs[0])
                yield f"{layout.format(one)} and {layout.format(other)} mirror each other, as in {example}"


def _families(root: Path, entries: Sequence[Entry]) -> dict[str, Variants]:
    """By how a variant is shown: the last word of a name, its first word, or the folder at some depth."""
    families: dict[str, Variants] = defaultdict(lambda: defaultdict(dict))
    left = _MOST_FILES
    for entry in entries:
        frames, parts = entry.frames, entry.parts(root)
        if entry.is_in_database:
            continue
        folders, names = (parts, frames.names) if isinstance(frames, PictureFrames) else (parts[:-1], parts[-1:])
        known = {name: index for index, name in enumerate(names)}
        for index, name in enumerate(names[: max(left, _COMPARED)]):
            words = re.findall(r"[0-9]+|[^\W\d_]+", name) or [name]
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


def _are_two_versions(pairs: Sequence[tuple[tuple[Frames, int], ...]], may_go_by_names: bool) -> bool:
    """Whether most pairs show one thing. Exact copies do no harm as ground truth."""
    try:
        pictures = [[next(frames.read(range(index, index + 1))) for frames, index in pair] for pair in pairs]
    except UserError:
        return False  # It is listed with the other files that cannot be read.
    if all(np.array_equal(a, b) for a, b in pictures):
        return False
    stems = [[Path(frames.file_of(index)).stem for frames, index in pair] for pair in pairs]
    if may_go_by_names and all(a == b for a, b in stems) and not is_numbered([a for a, _ in stems]):
        return True
    return 2 * sum(float(_layout(a) @ _layout(b)) > _LEAST_CORRELATION for a, b in pictures) > len(pairs)


def _layout(pixels: NDArray[np.uint8]) -> NDArray[np.float64]:
    """Of length 1, and the same whatever the noise, blur, size or brightness."""
    small = cv2.resize(pixels, (12, 12), interpolation=cv2.INTER_AREA).mean(2).flatten()
    return np.asarray((small - small.mean()) / (np.linalg.norm(small - small.mean()) + 1e-6))
