"""Storing a video model's recurrent state now and then, so that a job goes on without its earlier frames."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import torch

from acutance.errors import DamagedFile
from acutance.inference.stage import Position
from acutance.inference.stream import Positions
from acutance.inference.tiler import Grid
from acutance.inference.tiles import Span
from acutance.models.pickles import read_pickled

_KEPT, _LONGEST_GAP = 3, 60
_SAVING, _LOST = 50, 20
"""Saving takes at most one part in so many of the time, and a kill loses about one part in so many."""


class Savepoint(NamedTuple):
    positions: Positions
    begin: int
    """The first frame of its context."""


class Savepoints:
    def __init__(self, folder: Path, name: str) -> None:
        self._folder, self._name = folder, name
        self._began = self._due = time.monotonic()

    def newest(self, done: int, device: torch.device) -> Savepoint | None:
        """That lies within the first `done` frames."""
        for frames, path in reversed(self._files()):
            with suppress(DamagedFile):
                if frames <= done:
                    stored = read_pickled(path, "")
                    return Savepoint(tuple(_position(one, device) for one in stored["positions"]), stored["begin"])
        return None

    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def take(self, frames: int, point: Savepoint) -> Callable[[], None]:
        """The state is written at once. What is returned puts it to use, once so many frames are safe."""
        began, pending = time.monotonic(), self._folder / f"{self._name}-{frames}.pending"
        with pending.open("wb") as file:
            torch.save({"positions": [*map(_plain, point.positions)], "begin": point.begin}, file)
        now = time.monotonic()
        self._due = now + max(_SAVING * (now - began), min(_LONGEST_GAP, (now - self._began) / _LOST))

        def keep() -> None:
            pending.replace(pending.with_suffix(".state"))
            for _, path in [one for one in self._files() if one[0] <= frames][:-_KEPT]:
                path.unlink(missing_ok=True)

        return keep

    def _files(self) -> list[tuple[int, Path]]:
        return sorted((int(path.stem.rpartition("-")[2]), path) for path in self._folder.glob(f"{self._name}-*.state"))


def _plain(position: Position) -> dict[str, Any]:
    grid = position.grid
    spans = {"rows": [*map(_numbers, grid.rows)], "columns": [*map(_numbers, grid.columns)]}
    return {**spans, "states": [*grid.states.items()], "context": position.context, "passed": position.passed}


def _position(stored: dict[str, Any], device: torch.device) -> Position:
    rows, columns = ([_span(*span) for span in stored[side]] for side in ("rows", "columns"))
    states = {tile: state and tuple(part.to(device) for part in state) for tile, state in stored["states"]}
    return Position(Grid(rows, columns, states), stored["context"], stored["passed"])


def _numbers(span: Span) -> tuple[int, ...]:
    return span.seen.start, span.seen.stop, span.used.start, span.used.stop, span.fade_out


def _span(*numbers: int) -> Span:
    return Span(slice(*numbers[:2]), slice(*numbers[2:4]), numbers[4])
