"""Where a command's results may go: over no input, and over nothing else unasked."""

from collections.abc import Iterable
from itertools import count, takewhile
from pathlib import Path

from acutance.errors import UserError


def require_free(
    outputs: Iterable[Path], inputs: Iterable[Path], may_exist: bool, remedy: str = "--overwrite to replace it"
) -> None:
    protected = {file.resolve() for file in inputs}
    for path in outputs:
        require_no_input(path, protected)
        if path.is_dir():
            raise UserError(f"{path} is a folder. Choose another output.")
        if path.exists() and not may_exist:
            raise UserError(f"{path} exists. Add {remedy}, or choose another output.")


def require_no_input(path: Path, resolved_inputs: set[Path]) -> None:
    if path.resolve() in resolved_inputs:
        raise UserError(f"{path} is an input too. Choose another output.")


def frame_file(folder: Path, index: int, suffix: str) -> Path:
    return folder / f"{index:08d}{suffix}"


def frames_after(folder: Path, frames: int, suffix: str) -> list[Path]:
    """The tail of a longer video in `folder`, which would pass for part of one that has `frames`."""
    return list(takewhile(Path.exists, (frame_file(folder, index, suffix) for index in count(frames))))
