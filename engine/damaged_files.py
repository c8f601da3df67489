"""Telling the user, once, of each file that a loader had to replace, and deciding when they are too many."""

from collections.abc import Sequence

from acutance.console import say
from acutance.engine.loaders import TrainingLoader
from acutance.errors import DamagedFile, UserError, listed

_FEWEST_ALLOWED, _MOST_ALLOWED = 3, 100


class DamagedFiles:
    def __init__(self) -> None:
        self._named: set[str] = set()

    def news(self, loader: TrainingLoader | None) -> list[DamagedFile]:
        """What this process met in its last batch, and no process before."""
        return [file for file in loader.damaged if file.location not in self._named] if loader else []

    def add(self, damaged: Sequence[DamagedFile], loader: TrainingLoader | None) -> UserError | None:
        """Takes all processes' news, and returns the error to stop with once over a twentieth of the data is lost."""
        for file in damaged:
            if file.location not in self._named:
                self._named.add(file.location)
                say(f"Warning: {file} Other samples stand in for it.")
        if loader and len(self._named) > max(_FEWEST_ALLOWED, min(_MOST_ALLOWED, loader.samples // 20)):
            return UserError(
                f"{len(self._named)} files of the training data are damaged, too many to train without. "
                f"Put good copies in their place:{listed(sorted(self._named))}"
            )
        return None
