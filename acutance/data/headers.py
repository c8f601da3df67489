"""Reading each file's header once in a check, and not at all where an earlier check's record still holds."""

import os
import stat
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import TypeVar, cast

from acutance.console import Progress
from acutance.data.header_record import Header, HeaderRecord, Known
from acutance.errors import UserError
from acutance.media.plain_headers import HEADER_BYTES

H = TypeVar("H", bound=Header)


@dataclass
class Survey:
    earlier: HeaderRecord
    progress: Progress
    found: HeaderRecord = field(default_factory=HeaderRecord)
    unreadable: set[str] = field(default_factory=set)
    """Those that stand in `found` as they are remembered."""
    remembered: set[str] = field(default_factory=set)
    """Those to keep in the record, even if they are no longer used."""
    _files: int = 0
    _shown: tuple[int, float] = (0, 0)

    def count_file(self) -> None:
        """Showing progress takes as long as reading a header, so it is not done for each."""
        self._files += 1
        if (now := time.monotonic()) > self._shown[1] + 0.1:
            self.progress.advance(self._files - self._shown[0])
            self._shown = self._files, now

    def record(self) -> HeaderRecord:
        return replace(
            self.found, files={name: self.earlier.files[name] for name in self.remembered} | self.found.files
        )

    def validation_changes(self) -> list[str]:
        """Of the scenes that the run has been validating on."""
        before, now = self.earlier.validation, self.found.validation
        lost = [f"{label} is gone" for label in before if label not in now]
        resized = [
            f"{label} had {frames:,} frames, and has {now[label]:,}"
            for label, frames in before.items()
            if now.get(label, frames) != frames
        ]
        return lost + resized + [f"{label} is new" for label in now if before and label not in before]

    def warnings(self) -> list[str]:
        """A line, if the training files are not those of the earlier record."""
        before, now = self.earlier.training, self.found.training
        counts = {
            "added": len(now - before),
            "removed": len(before - now),
            "rewritten": sum(self.earlier.files[name][:2] != self.found.files[name][:2] for name in before & now),
            "no longer readable": len(now & self.unreadable),
        }
        if not before or not any(counts.values()):
            return []
        changes = ", ".join(f"{count:,} {change}" for change, count in counts.items() if count)
        return [
            f"Warning: the training files have changed since this run last started ({changes}). "
            "From here on, it will differ from a run that was left alone."
        ]


_survey: ContextVar[Survey | None] = ContextVar("survey", default=None)


@contextmanager
def surveying(earlier: HeaderRecord) -> Iterator[Survey]:
    """Outside such a block, the functions below remember nothing."""
    survey = Survey(earlier, Progress("Checking the data", None, "file"))
    token = _survey.set(survey)
    try:
        yield survey
    finally:
        _survey.reset(token)
        survey.progress.close()


def header(name: str, file: str, read: Callable[[], H]) -> H:
    """What `read` finds in `file`, which is remembered under `name`."""
    if (survey := _survey.get()) is None:
        return read()
    if name not in survey.found.files:
        survey.count_file()
        known = survey.earlier.files.get(name)
        try:
            stamp = _stamp(file)
            known = known if known and known[:2] == stamp else Known(*stamp, read())
        except UserError:
            if known is None:
                raise
            # A requeued job must go on, with every sample in its place. The loader replaces this one.
            survey.unreadable.add(name)
        survey.found.files[name] = known
    return cast("H", survey.found.files[name].header)


def read_ahead(files: Iterable[str]) -> None:
    """Ask the disk for these pictures' headers all at once, since waiting for each in turn is slow."""
    if (survey := _survey.get()) is None or not hasattr(os, "posix_fadvise"):
        return
    for file in files:
        if file not in survey.earlier.files and file not in survey.found.files:
            with suppress(OSError):
                descriptor = os.open(file, os.O_RDONLY | os.O_NONBLOCK)
                try:
                    os.posix_fadvise(descriptor, 0, HEADER_BYTES, os.POSIX_FADV_WILLNEED)
                finally:
                    os.close(descriptor)


def verdict(names: Sequence[str], judge: Callable[[], bool]) -> bool:
    """What `judge` makes of these files' pixels. Their headers must have been read."""
    if (survey := _survey.get()) is None:
        return judge()
    checksum = zlib.crc32(ascii([(name, *survey.found.files[name][:2]) for name in names]).encode())
    known = survey.earlier.verdicts.get(names[0])
    try:
        known = known if known and known[0] == checksum else (checksum, judge())
    except UserError:
        if known is None:
            raise
    survey.found.verdicts[names[0]] = known
    return known[1]


def is_remembered(name: str) -> bool:
    """Whether the run has used this file before. If so, the next check will know that too."""
    if (survey := _survey.get()) is None or name not in survey.earlier.files:
        return False
    survey.remembered.add(name)
    return True


def note_training(names: Iterable[str]) -> None:
    if (survey := _survey.get()) is not None:
        survey.found.training.update(name for name in names if name in survey.found.files)


def held_out(labels: Sequence[str], fresh_choice: list[str], prefix: str = "") -> list[str]:
    """The run's earlier choice among `labels`, so that files that come and go do not move it.

    In a mix, each data set's labels start with a `prefix` of its own.
    """
    if (survey := _survey.get()) is None:
        return fresh_choice
    earlier = [label for label in survey.earlier.held_out if label.startswith(prefix)]
    chosen = earlier if earlier and set(earlier) <= set(labels) else fresh_choice
    survey.found.held_out = [label for label in survey.found.held_out if not label.startswith(prefix)] + chosen
    return chosen


def note_validation(frames_by_label: dict[str, int]) -> None:
    if (survey := _survey.get()) is not None:
        survey.found.validation = frames_by_label


def _stamp(file: str) -> tuple[int, int]:
    try:
        status = os.stat(file)  # noqa: PTH116 (a Path takes longer to make than the call)
    except OSError as error:
        raise UserError(f"{file} cannot be read: {error.strerror}. Replace or remove it.") from None
    if not stat.S_ISREG(status.st_mode) or not status.st_size:
        raise UserError(f"{file} is {'empty' if stat.S_ISREG(status.st_mode) else 'no file'}. Replace or remove it.")
    return status.st_size, status.st_mtime_ns
