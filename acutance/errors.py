"""What ends a command with a message instead of a traceback."""

import difflib
from collections.abc import Iterable, Sequence


class UserError(Exception):
    """Something the user can fix. The message names the file or key, the cause and the remedy. Exit status 2."""


class DamagedFile(UserError):
    """A file that is gone, cut short or unreadable, for which another may stand in."""

    def __init__(self, message: str, location: object) -> None:
        super().__init__(message, str(location))
        self.location = str(location)

    def __str__(self) -> str:
        return str(self.args[0])


class RunFailed(Exception):
    """The input was fine, but the work could not go on. Exit status 1."""


class Diverged(RunFailed):
    """Going on from the last checkpoint with the same settings would end the same way."""

    def __init__(self, message: str, first_step: int) -> None:
        super().__init__(message, first_step)
        self.first_step = first_step
        """Where the skips began. The step before it may have spoilt the weights."""

    def __str__(self) -> str:
        return str(self.args[0])


class Stopped(SystemExit):
    """The run was asked to stop. The exit status is 128 + the signal, or 0 if its time was up."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or nothing when none is near."""
    nearest = difflib.get_close_matches(word, list(known), n=1)
    return f" Did you mean {nearest[0]}?" if nearest else ""


def listed(items: Sequence[str], most: int = 20) -> str:
    """One indented line an item, cut off after `most`."""
    lines = [*items[:most], f"... and {len(items) - most} more"] if len(items) > most else items
    return "".join(f"\n  {line}" for line in lines)
