"""A text file with one `input target` pair of paths a line."""

import os
import re
from pathlib import Path

from acutance.data.frames import PictureFrames
from acutance.data.scene import Scene
from acutance.errors import UserError, listed

LIST_SUFFIXES = (".txt", ".list", ".lst", ".tsv", "")
MAX_BYTES = 500_000_000
_WORD = re.compile(r"""(?:"([^"]+)"|'(.+?)'|(\S+))(?=\s|$)""")


def read_list(path: Path) -> tuple[list[Scene], list[str]]:
    """The pairs, and a line about each problem. Paths are relative to the list. `#` starts a line of comment."""
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is larger than {MAX_BYTES:,} bytes, so it is not a list of pairs.")
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise UserError(f"{path} is not text in UTF-8. Save it as UTF-8.") from None
    folder, pairs, problems = path.parent.resolve(), [], []
    for number, line in enumerate(map(str.strip, lines), start=1):
        if not line or line.startswith("#"):
            continue
        words = _words(line)
        files = [Path(os.path.normpath(folder / word.replace("\\", "/"))) for word in words]
        if len(files) != 2:
            problems.append(f"line {number} holds {len(files)} paths, not 2. Quote a path that has spaces")
        elif missing := [str(file) for file in files if not os.path.isfile(file)]:  # noqa: PTH113 (long names)
            problems.append(f"line {number}: there is no file {' or '.join(missing)}")
        else:
            pairs.append(files)
    if not pairs:
        raise UserError(f"{path} names no pairs. Each line needs an input's path, then its target's.{listed(problems)}")
    # Named by what tells the targets apart, so that moving the data set changes no name.
    common = Path(os.path.commonpath([target.parent for _, target in pairs]))
    scenes = [
        Scene("/".join(target.parent.relative_to(common).parts), PictureFrames([target]), PictureFrames([source]))
        for source, target in pairs
    ]
    return scenes, problems


def _words(line: str) -> list[str]:
    columns = [column.strip() for column in line.split("\t") if column.strip()]
    if len(columns) == 2:
        return [column[1:-1] if column[0] == column[-1] in "\"'" else column for column in columns]
    return ["".join(groups) for groups in _WORD.findall(line)]
