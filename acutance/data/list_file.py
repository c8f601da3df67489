"""A text file with one `input target` pair of paths a line."""

import csv
import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from acutance.console import counted, say
from acutance.data import problems
from acutance.data.frames import PictureFrames
from acutance.data.headers import is_remembered
from acutance.data.names import DEGRADED, SHARP, classify
from acutance.data.scene import Scene
from acutance.errors import UserError, listed

LIST_SUFFIXES = (".txt", ".list", ".lst", ".tsv", ".csv", "")
MAX_BYTES = 500_000_000
_WORD = re.compile(r"""(?:"([^"]+)"|'(.+?)'|(\S+))(?=\s|$)""")


def read_list(path: Path) -> list[Scene]:
    """Paths are relative to the list. `#` starts a line of comment."""
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is larger than {MAX_BYTES:,} bytes, so it is not a list of pairs.")
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise UserError(f"{path} is not text in UTF-8. Save it as UTF-8.") from None
    folder, pairs, faults = path.parent.resolve(), [], []
    for number, line in enumerate(map(str.strip, lines), start=1):
        if not line.strip(',;" \t') or line.startswith("#") or line in ("sep=,", "sep=;"):
            continue
        if pair := next(filter(None, (_pair(folder, words) for words in _readings(line))), None):
            pairs.append(pair)
        else:
            faults.append(_fault(folder, line, number))
    if not pairs:
        raise UserError(f"{path} names no pairs. Each line needs an input's path, then its target's.{listed(faults)}")
    problems.report(f"Some lines of {path} name no pair. Mend or remove them:", faults)
    if _looks_swapped(*pairs[0]):
        say(f"Warning: {path} seems to name each target before its input. The first path of a line is the input.")
    # Named by what tells the targets apart, so that moving the data set changes no name.
    parents = {name: Path(name) for name in {target.rpartition(os.sep)[0] or os.sep for _, target in pairs}}
    common = Path(os.path.commonpath(list(parents)))
    names = {name: "/".join(parent.relative_to(common).parts) for name, parent in parents.items()}
    return [
        Scene(names[target.rpartition(os.sep)[0] or os.sep], PictureFrames([target]), PictureFrames([source]))
        for source, target in pairs
    ]


def _looks_swapped(source: str, target: str) -> bool:
    shared = os.path.commonpath([source, target])
    first, second = (classify(Path(file).relative_to(shared).parent.parts).side for file in (source, target))
    return first in SHARP and second in DEGRADED


def _fault(folder: Path, line: str, number: int) -> str:
    """Under the separator that finds the most files."""
    words = max(
        _readings(line),
        key=lambda words: (sum(_find(folder, word) is not None for word in words[:3]), len(words) == 2),
    )
    missing = [word for word in words[:2] if _find(folder, word) is None]
    if len(words) != 2:
        hint = ". Quote a path that has spaces" * (len(words) > 2 and bool(missing))
        return f"line {number} holds {counted(len(words), 'path')}, not 2{hint}"
    hint = ". If these are column titles, start the line with #" * (number == 1 and len(missing) == 2)
    return f"line {number}: there is no file {' or '.join(_joined(folder, word) for word in missing)}{hint}"


def _pair(folder: Path, words: list[str]) -> tuple[str, str] | None:
    if len(words) == 2 and (source := _find(folder, words[0])) and (target := _find(folder, words[1])):
        return source, target
    return None


def _find(folder: Path, word: str) -> str | None:
    """macOS spells accents in another way. A file that a resumed run has lost keeps its place, to be replaced."""
    spellings = word, unicodedata.normalize("NFC", word), unicodedata.normalize("NFD", word)
    files = (_joined(folder, spelling) for spelling in spellings)
    return next((file for file in files if os.path.isfile(file) or is_remembered(file)), None)  # noqa: PTH113 (long names)


def _joined(folder: Path, word: str) -> str:
    return os.path.normpath(os.path.join(folder, word.replace("\\", "/")))  # noqa: PTH118 (a Path is slow to make)


def _readings(line: str) -> Iterator[list[str]]:
    """The line's paths under each separator in turn."""
    yield _words(line)
    yield _cells(line, ",")
    yield _cells(line, ";")


def _cells(line: str, separator: str) -> list[str]:
    """As a spreadsheet saves them, without the empty ones."""
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return []
    return list(filter(None, map(str.strip, cells)))


def _words(line: str) -> list[str]:
    columns = [column.strip() for column in line.split("\t") if column.strip()]
    if len(columns) == 2:
        return [column[1:-1] if column[0] == column[-1] in "\"'" else column for column in columns]
    return ["".join(groups) for groups in _WORD.findall(line)]
