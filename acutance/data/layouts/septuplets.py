"""Vimeo-90k (Xue et al., IJCV 2019): 90,000 clips of seven frames, found from listings and not by opening each."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from acutance.data.frames import ImageFrames
from acutance.data.headers import NO_MEMORY, Headers
from acutance.data.scene import DataSet, Scene
from acutance.errors import UserError

_LISTS = {"train": "sep_trainlist.txt", "test": "sep_testlist.txt"}
_NAMES = [f"im{number}" for number in range(1, 8)]
_MOST_LIST_BYTES = 50_000_000


class _Septuplet(ImageFrames):
    """Takes its size from the first clip of its group. Its files' names are made only when asked for."""

    def __init__(self, folder: str, first: "_Septuplet | None", headers: Headers) -> None:
        self.location, self.names, self._first, self.headers = folder, _NAMES, first, headers

    @property
    def files(self) -> Sequence[str]:  # type: ignore[override]
        return [f"{self.location}{os.sep}{name}.png" for name in _NAMES]

    @cached_property
    def size(self) -> tuple[int, int]:
        return self.size_of(0) if self._first is None else self._first.size

    def __len__(self) -> int:
        return len(_NAMES)


def find_septuplets(path: Path, headers: Headers = NO_MEMORY, *, need_lists: bool = False) -> DataSet | None:
    """`path` is the dataset's folder, the one around it, its `sequences`, or one of its lists. None for other data."""
    is_list = path.name in _LISTS.values() and path.is_file()
    roots = [path.parent] if is_list else [path, path / "vimeo_septuplet"]
    if path.absolute().name == "sequences":
        roots.append(path.absolute().parent)
    root = next((root for root in roots if next(root.glob("sequences/*/*/im7.png"), None)), None)
    if root is None:
        return None
    files = {split: root / name for split, name in _LISTS.items() if name == path.name or not is_list}
    lists = {split: _read_names(file) for split, file in files.items() if file.is_file()}
    if need_lists and not lists:
        return None
    clips = _clips(root / "sequences", headers)
    if not lists:
        return DataSet("Vimeo-90k septuplets", {"all": list(clips.values())})
    splits = {split: found for split, names in lists.items() if (found := [clips[n] for n in names if n in clips])}
    sources = " and ".join(_LISTS[split] for split in lists)
    if not splits:
        raise UserError(f"{root}: no line of {sources} names a clip in sequences/. A line reads like 00001/0001.")
    absent = sum(map(len, lists.values())) - sum(map(len, splits.values()))
    if "train" not in lists and not is_list:
        tested = set(lists["test"])
        if others := [clip for name, clip in clips.items() if name not in tested]:
            splits["train"] = others
    lacking = f"; {absent:,} of the listed clips are not there" if absent else ""
    return DataSet(f"Vimeo-90k septuplets, split by {sources}{lacking}", splits)


def _clips(sequences: Path, headers: Headers) -> dict[str, Scene]:
    clips = {}
    for group in _subfolders(sequences):
        folder, first = str(sequences / group), None
        for name in _subfolders(sequences / group):
            frames = _Septuplet(f"{folder}{os.sep}{name}", first, headers)
            clips[f"{group}/{name}"], first = Scene(f"{group}/{name}", frames), first or frames
    return clips


def _subfolders(folder: Path) -> list[str]:
    with os.scandir(folder) as entries:
        return sorted(
            entry.name for entry in entries if Path(entry).is_dir() and not entry.name.startswith((".", "__MACOSX"))
        )


def _read_names(path: Path) -> list[str]:
    if path.stat().st_size > _MOST_LIST_BYTES:
        raise UserError(f"{path} is larger than {_MOST_LIST_BYTES:,} bytes, so it is not a list of clips.")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"{path} is not text in UTF-8. Save it as UTF-8.") from None
    lines = (line.strip().replace("\\", "/").strip("/") for line in text.splitlines())
    return list(dict.fromkeys(line for line in lines if line and not line.startswith("#")))
