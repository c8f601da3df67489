"""Recognising a data set as it was downloaded.

One rule covers DVD, GoPro, REDS and sibling folders: words in a path give its split and its side, and the two sides
are paired by what remains of the path, then by frame name.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import skimage

from acutance.data.frames import Frames, LmdbFrames, PictureFrames, VideoFrames
from acutance.data.scene import Scene
from acutance.data.walk import walk
from acutance.errors import UserError, listed
from acutance.media.pictures import PICTURE_SUFFIXES, picture_size, read_picture
from acutance.media.video_reader import VIDEO_SUFFIXES

BUILT_IN = "builtin"
# Only files inside scikit-image's wheel, so nothing is downloaded.
_BUILT_IN_SPLITS = {
    "train": "motorcycle_left.png motorcycle_right.png chelsea.png rocket.jpg ihc.png camera.png coins.png brick.png "
    "grass.png gravel.png page.png text.png",
    "val": "astronaut.png coffee.png",
}
_SPLITS = {"train": "train", "training": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}
_SHARP = ("gt", "sharp", "target", "hq", "hr")
_BLURRED = ("blur_gamma", "blur", "blurred", "blurry", "input", "lq", "lr")
_SIDE = re.compile(rf"(?:({'|'.join(_SPLITS)})_)?({'|'.join(_SHARP + _BLURRED)})")


@dataclass(frozen=True)
class DataSet:
    layout: str
    splits: dict[str, list[Scene]]
    """By `train`, `val` or `test`. Scenes outside any split are under `all`."""

    def first_of(self, *splits: str) -> list[Scene]:
        return next((self.splits[split] for split in splits if split in self.splits), [])


@dataclass(frozen=True)
class _Entry:
    split: str
    side: str | None
    name: str
    frames: Frames


def find_data(path: str, *, blur_folder: str = "blur_gamma", folders: str = "auto") -> DataSet:
    """`blur_folder` picks where a video has several. `folders` says what a folder of sharp pictures is."""
    if path == BUILT_IN:
        bundled = Path(skimage.__file__).parent / "data"
        splits = {
            split: [Scene(Path(name).stem, PictureFrames([bundled / name])) for name in names.split()]
            for split, names in _BUILT_IN_SPLITS.items()
        }
        return DataSet("scikit-image's bundled photographs, blurred by a simulated camera", splits)
    root = Path(path)
    if not root.exists():
        raise UserError(f"{root} does not exist. Name a data set's folder, or a video.")
    entries = list(_entries(root))
    if not entries:
        raise UserError(f"{root} holds no pictures or videos ({' '.join(PICTURE_SUFFIXES + VIDEO_SUFFIXES)}).")
    if any(entry.side in _BLURRED for entry in entries):
        return _pairs(root, entries, blur_folder)
    _refuse_blurred_side(root.resolve())
    scenes: dict[str, list[Scene]] = defaultdict(list)
    for entry in entries:
        scenes[entry.split] += _sharp_scenes(entry, folders)
    return DataSet("sharp only, blurred by a simulated camera", dict(scenes))


def _refuse_blurred_side(root: Path) -> None:
    """One level too deep into a paired data set, blurred frames would pass for sharp ones."""
    for folder in (root, root.parent):
        if _classify([folder.name])[1] in _BLURRED and any(
            _classify([beside.name])[1] in _SHARP for beside in folder.parent.iterdir()
        ):
            raise UserError(f"{root} is the blurred side of a data set. Name {folder.parent}, which holds both sides.")


def _entries(root: Path) -> Iterator[_Entry]:
    if root.is_file():
        if root.suffix.lower() in VIDEO_SUFFIXES:
            yield _Entry("all", None, root.stem, VideoFrames(root))
        elif root.suffix.lower() in PICTURE_SUFFIXES:
            yield _Entry("all", None, "", PictureFrames([root]))
        return
    for folder in walk(root):
        parts = folder.path.relative_to(root).parts
        if "qualitative_datasets" in parts:
            continue  # DVD's videos without ground truth
        if folder.is_database:
            words = re.split(r"[\W_]+", folder.path.name.lower().replace("with_val", ""))
            split = next((_SPLITS[word] for word in words if word in _SPLITS), _classify(parts[:-1])[0])
            named_side = "sharp" if set(words) & set(_SHARP) else "blur"
            yield from (_Entry(split, named_side, *video) for video in LmdbFrames.videos(folder.path).items())
        if folder.pictures:
            yield _Entry(*_classify(parts), PictureFrames(folder.pictures))
        for video in folder.videos:
            split, side, name = _classify(parts)
            yield _Entry(split, side, f"{name}/{_same_spelling(video.stem)}".lstrip("/"), VideoFrames(video))


def _classify(parts: Sequence[str]) -> tuple[str, str | None, str]:
    """A folder's split, its side, and the rest of its path."""
    split, side, rest = "all", None, []
    for part in parts:
        if part.lower() in _SPLITS:
            split = _SPLITS[part.lower()]
        elif match := _SIDE.fullmatch(part.lower()):
            split, side = _SPLITS.get(match[1], split), match[2]
        else:
            rest.append(_same_spelling(part))
    return split, side, "/".join(rest)


def _pairs(root: Path, entries: list[_Entry], blur_folder: str) -> DataSet:
    if not any(entry.side in _SHARP for entry in entries):
        raise UserError(
            f"{root} holds blurred frames but no sharp ones (in folders named {', '.join(_SHARP)}). Name the folder "
            "that holds both. To deblur frames that have no ground truth, use `acutance restore`."
        )
    videos: dict[tuple[str, str], list[_Entry]] = defaultdict(list)
    for entry in entries:
        if entry.side is not None:
            videos[entry.split, entry.name].append(entry)
    scenes: dict[str, list[Scene]] = defaultdict(list)
    problems, used = [], set()
    for (split, name), sides in videos.items():
        sharp = [entry for entry in sides if entry.side in _SHARP]
        blurred = [entry for entry in sides if entry.side in _BLURRED]
        blurred = [entry for entry in blurred if entry.side == blur_folder] or blurred
        if not sharp or not blurred:
            problems.append(f"{sides[0].frames.location} has no {'blurred' if sharp else 'sharp'} partner")
        elif len(sharp) > 1 or len(blurred) > 1:
            rivals = " and ".join(entry.frames.location for entry in (sharp if len(sharp) > 1 else blurred))
            problems.append(f"{rivals} are the same side of one video: keep one")
        elif unmatched := _unmatched(blurred[0].frames, sharp[0].frames):
            problems += unmatched
        else:
            used.add(f"{blurred[0].side} and {sharp[0].side}")
            scenes[split] += _paired_scenes(name, blurred[0].frames, sharp[0].frames)
    problems += [
        f"{scene.blurred.location} is {_size(scene.blurred)}, but {scene.sharp.location} is {_size(scene.sharp)}"
        for split in scenes.values()
        for scene in split
        if scene.blurred is not None and scene.blurred.size != scene.sharp.size
    ]
    if problems:
        raise UserError(
            f"{root} has frames that do not pair up. Add what is missing, or remove these:{listed(problems)}"
        )
    kind = "LMDB pairs" if any(isinstance(entry.frames, LmdbFrames) for entry in entries) else "pairs"
    return DataSet(f"{kind} of {', '.join(sorted(used))}", dict(scenes))


def _unmatched(blurred: Frames, sharp: Frames) -> list[str]:
    problems = []
    for mine, other in ((blurred, sharp), (sharp, blurred)):
        theirs = set(map(_same_spelling, other.names))
        lone = [name for name in mine.names if _same_spelling(name) not in theirs]
        problems += [f"{mine.location}: frame {name} has no partner in {other.location}" for name in lone]
        if len(set(mine.names)) < len(mine):
            problems.append(f"{mine.location} has frames whose names differ only in their suffix")
    return problems


def _paired_scenes(name: str, blurred: Frames, sharp: Frames) -> list[Scene]:
    if not (isinstance(blurred, PictureFrames) and isinstance(sharp, PictureFrames)):
        return [Scene(name, sharp, blurred)]
    by_name = {_same_spelling(path.stem): path for path in blurred.paths}
    partners = [by_name[_same_spelling(path.stem)] for path in sharp.paths]
    if _is_numbered(sharp.names):
        return [Scene(name, sharp, PictureFrames(partners))]
    pairs = zip(sharp.paths, partners, strict=True)
    return [Scene(name, PictureFrames([target]), PictureFrames([source])) for target, source in pairs]


def _sharp_scenes(entry: _Entry, folders: str) -> list[Scene]:
    frames = entry.frames
    if not isinstance(frames, PictureFrames) or folders == "videos" or (folders == "auto" and _is_video(frames)):
        return [Scene(entry.name, frames)]
    return [Scene(f"{entry.name}/{path.stem}".lstrip("/"), PictureFrames([path])) for path in frames.paths]


def _is_numbered(names: Sequence[str]) -> bool:
    return len({re.sub(r"[0-9]+", "0", name) for name in names}) == 1


def _is_video(frames: PictureFrames) -> bool:
    """Cameras number their photographs too, so neighbours must also look alike."""
    if len(frames) < 3 or not _is_numbered(frames.names):
        return False
    places = sorted({(len(frames) - 1) * third // 3 for third in range(3)})
    pairs = [frames.paths[place : place + 2] for place in places]
    if any(picture_size(path) != frames.size for pair in pairs for path in pair):
        return False

    def thumbnail(path: Path) -> np.ndarray:
        return cv2.resize(read_picture(path), (16, 16), interpolation=cv2.INTER_AREA).astype(float)

    changes = [(np.abs(a - b).mean(), np.abs(a - a.mean((0, 1))).mean()) for a, b in (map(thumbnail, p) for p in pairs)]
    return sum(change <= 0.6 * contrast for change, contrast in changes) > len(changes) / 2


def _same_spelling(name: str) -> str:
    """macOS stores an accent as a character of its own."""
    return unicodedata.normalize("NFC", name)


def _size(frames: Frames) -> str:
    return f"{frames.size[1]}x{frames.size[0]}"
