"""A text file with the two paths of a pair on each line."""

import csv
import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from acutance.console import counted
from acutance.data.frames import ImageFrames
from acutance.data.headers import Headers
from acutance.data.layouts.names import SHARP
from acutance.data.layouts.side_words import read_folders
from acutance.data.scene import Scene
from acutance.data.survey import Survey
from acutance.errors import UserError, listed
from acutance.media.image_reader import IMAGE_SUFFIXES

LIST_SUFFIXES = (".txt", ".list", ".lst", ".tsv", ".csv", "")
MAX_BYTES = 500_000_000
_MOST_COLUMNS = 20
Pair = tuple[str, str]
_WORD = re.compile(r"""(?:"([^"]+)"|'(.+?)'|(\S+))(?=\s|$)""")


class _Folder(NamedTuple):
    """The one that a list's paths are relative to."""

    path: Path
    headers: Headers

    def find(self, word: str) -> str | None:
        """macOS spells accents in another way. A file that a resumed run has lost keeps its place, to be replaced."""
        files = map(self.join, (word, unicodedata.normalize("NFC", word), unicodedata.normalize("NFD", word)))
        return next((file for file in files if os.path.isfile(file) or self.headers.remembers(file)), None)  # noqa: PTH113 (long names)

    def join(self, word: str) -> str:
        return os.path.normpath(self.path / word.replace("\\", "/"))


def read_list(path: Path, survey: Survey) -> tuple[list[Scene], bool]:
    """Also whether it names targets first. Paths are relative to the list. `#` starts a line of comment."""
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is larger than {MAX_BYTES:,} bytes, so it is not a list of pairs.")
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise UserError(f"{path} is not text in UTF-8. Save it as UTF-8.") from None
    folder = _Folder(path.parent.resolve(), survey.headers)
    pairs, faults, titles = list[Pair](), list[str](), list[str]()
    for number, line in enumerate(map(str.strip, lines), start=1):
        if number == 1 and line.startswith("#") and len(said := _titles(folder, line[1:].strip())) == 2:
            titles = said if {_rank([title]) for title in said} == {-1, 1} else []
        if not line.strip(',;" \t') or line.startswith("#") or line in ("sep=,", "sep=;"):
            continue
        if pair := next(filter(None, (_pair(folder, words, titles) for words in _readings(line))), None):
            pairs.append(pair)
        elif pairs or faults or titles or not (titles := _titles(folder, line)):
            faults.append(_fault(folder, line, number, titles))
    if not pairs:
        raise UserError(f"{path} names no pairs. Each line needs an input's path, then its target's.{listed(faults)}")
    survey.report(f"Some lines of {path} name no pair. Mend or remove them:", faults)
    if titles and not _sides_of_titles(titles) and not any(map(_order, pairs)):
        raise UserError(
            f"{path}: neither its titles ({', '.join(titles)}) nor its paths say which column is the ground truth. "
            "Call the columns input and target."
        )
    if columns := _sides_of_titles(titles):
        if _order(pairs[0]) < 0:
            raise UserError(
                f"{path}: its titles make {pairs[0][0]} an input, and that path says the opposite. Mend the titles."
            )
        is_turned = columns[0] > columns[1]
    else:
        pairs, as_listed = _inputs_first(pairs, survey.headers), pairs
        is_turned = pairs != as_listed
    # Named by what tells the targets apart, so that moving the dataset changes no name.
    parents = {name: Path(name) for name in {target.rpartition(os.sep)[0] or os.sep for _, target in pairs}}
    common = Path(os.path.commonpath(list(parents)))
    names = {name: "/".join(parent.relative_to(common).parts) for name, parent in parents.items()}

    def one(file: str) -> ImageFrames:
        return ImageFrames([file], None, survey.headers)

    scenes = [
        Scene(names[target.rpartition(os.sep)[0] or os.sep], one(target), one(source)) for source, target in pairs
    ]
    return scenes, is_turned


def _inputs_first(pairs: list[Pair], headers: Headers) -> list[Pair]:
    """As the paths' words say, or else the sizes of the first pair. Where nothing tells, the input comes first."""
    orders = [*map(_order, pairs)]
    usual = sum(orders) or (0 if any(orders) else _order_by_size(pairs[0], headers))
    turned = [(order or usual) < 0 for order in orders]
    return [(pair[1], pair[0]) if is_turned else pair for pair, is_turned in zip(pairs, turned, strict=True)]


def _order(pair: Pair) -> int:
    """1 if the words in which two paths differ make the first the input, -1 if the second, else 0."""
    first, second = (file.split(os.sep) for file in pair)  # noqa: PTH206 (a Path is slow to make)
    ranks = [
        _rank(tuple(part for part in mine if part not in other)) for mine, other in ((first, second), (second, first))
    ]
    return (ranks[1] > ranks[0]) - (ranks[1] < ranks[0])


def _rank(parts: Sequence[str]) -> int:
    """1 for the ground truth, -1 for an input."""
    side = read_folders(parts).place.side
    return 0 if side is None else 1 if side in SHARP else -1


def _order_by_size(pair: Pair, headers: Headers) -> int:
    try:
        first, second = (ImageFrames([file], None, headers).size for file in pair)
    except UserError:
        return 0
    return -1 if min(first[0] / second[0], first[1] / second[1]) > 1.5 else 1


def _titles(folder: _Folder, line: str) -> list[str]:
    """Nothing, unless the line has several cells and none is like a path."""
    cells = next((cells for cells in reversed([*_readings(line)]) if len(cells) > 1), [])
    return [] if any(re.search(r"[/\\]|\.\w{3,4}$", cell) or folder.find(cell) for cell in cells) else cells


def _sides_of_titles(titles: list[str]) -> tuple[int, int] | None:
    """The columns of the input and the target."""
    ranks = [_rank([title]) for title in titles]
    if len(ranks) == 2 and ranks[0] != ranks[1]:
        return (0, 1) if ranks[0] < ranks[1] else (1, 0)
    return (ranks.index(-1), ranks.index(1)) if ranks.count(-1) == ranks.count(1) == 1 else None


def _fault(folder: _Folder, line: str, number: int, titles: list[str]) -> str:
    """Under the separator that finds the most files."""
    words = max(
        _readings(line),
        key=lambda words: (sum(folder.find(word) is not None for word in words[:3]), len(words) == 2),
    )
    words = _titled(words, titles) or words
    missing = [word for word in words[:2] if folder.find(word) is None]
    if len(words) != 2:
        hint = ". Quote a path that has spaces" * (len(words) > 2 and bool(missing))
        return f"line {number} holds {counted(len(words), 'path')}, not 2{hint}"
    return f"line {number}: there is no file {' or '.join(folder.join(word) for word in missing)}"


def _titled(words: list[str], titles: list[str]) -> list[str]:
    """The input and the target, where titles tell them."""
    if not (columns := _sides_of_titles(titles)):
        return words
    if len(words) != len(titles):
        # Empty cells are dropped, and pandas gives its first column no title. The paths still have their order.
        words = [word for word in words if Path(word).suffix.lower() in IMAGE_SUFFIXES]
        return words[:: 1 if columns[0] < columns[1] else -1]
    return [words[column] for column in columns]


def _pair(folder: _Folder, words: list[str], titles: list[str]) -> Pair | None:
    """Other columns, such as a number or a noise level, are passed over."""
    words = _titled(words, titles)
    files = [file for word in words[:_MOST_COLUMNS] if (file := folder.find(word))]
    if len(files) > 2:
        files = [file for file in files if _rank(Path(os.path.relpath(file, os.path.commonpath(files))).parts)]
    elif (
        len(words) > 2
        and len(files) == 2
        and any(Path(w).suffix.lower() in IMAGE_SUFFIXES and not folder.find(w) for w in words)
    ):
        return None  # The file that is missing may be one of the pair.
    return (files[0], files[1]) if len(files) == 2 else None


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
    if len(columns) > 1:
        return [column[1:-1] if column[0] == column[-1] in "\"'" else column for column in columns]
    return ["".join(groups) for groups in _WORD.findall(line)]
