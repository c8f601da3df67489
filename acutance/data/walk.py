"""Listing the pictures, videos and databases under a folder."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from acutance.errors import UserError
from acutance.files import natural_order
from acutance.media.pictures import PICTURE_SUFFIXES
from acutance.media.video_reader import VIDEO_SUFFIXES

MAX_ENTRIES = 3_000_000


@dataclass(frozen=True)
class Folder:
    path: Path
    pictures: list[Path]
    videos: list[Path]
    is_database: bool


def walk(root: Path) -> Iterator[Folder]:
    """Every folder, in natural order. Links are followed, except in circles. Hidden files are passed over."""
    entries = 0

    def visit(folder: Path, above: frozenset[Path]) -> Iterator[Folder]:
        nonlocal entries
        real = folder.resolve()
        if real in above:
            return
        with os.scandir(folder) as listing:
            found = [entry for entry in listing if not entry.name.startswith(".") and entry.name != "__MACOSX"]
        entries += len(found)
        if entries > MAX_ENTRIES:
            raise UserError(f"{root} holds more than {MAX_ENTRIES:,} files. Name the data set's own folder.")
        found.sort(key=lambda entry: natural_order(entry.name))
        files = [Path(entry) for entry in found if not entry.is_dir()]
        yield Folder(
            folder,
            [path for path in files if path.suffix.lower() in PICTURE_SUFFIXES],
            [path for path in files if path.suffix.lower() in VIDEO_SUFFIXES],
            any(path.name == "data.mdb" for path in files),
        )
        for entry in found:
            if entry.is_dir():
                yield from visit(Path(entry), above | {real})

    return visit(root, frozenset())
