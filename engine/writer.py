"""A TensorBoard writer that is safe to make on every process, after a resume and on a full disk."""

import os
import re
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import ignite.distributed as idist
from tensorboardX import FileWriter, SummaryWriter
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.proto.summary_pb2 import Summary
from tensorboardX.record_writer import directory_check

_FLUSH_SECONDS = 5
_MARK = ".acutance"
_NOT_IN_A_TAG = re.compile(r"[^-/\w.]")
_in_use: set[Path] = set()


def create_writer(folder: str | Path, resumed_step: int = 0) -> SummaryWriter:
    """A `SummaryWriter` that writes on the first process only, and hides what a lost run logged past its checkpoint."""
    return Writer.at(folder, resumed_step)


class Writer(SummaryWriter):  # type: ignore[misc]
    """Writes in the caller's thread.

    tensorboardX's own thread dies on a full disk, after which logging blocks for ever, and its `flush` leaves out the
    events that are still queued.
    """

    file_writer: Any
    all_writers: Any
    purge_step: int | None

    @classmethod
    def at(cls, folder: str | Path, resumed_step: int) -> Self:
        # Absolute, since tensorboardX takes a folder named s3:run for a cloud address.
        return cls(str(Path(folder).absolute()), write_to_disk=idist.get_rank() == 0, purge_step=resumed_step + 1)

    def add_line(self, values: Mapping[str, float], step: int) -> None:
        """Scalars in one event, which is several times as quick as `add_scalar` for each."""
        points = [Summary.Value(tag=_NOT_IN_A_TAG.sub("_", tag), simple_value=value) for tag, value in values.items()]
        self._get_file_writer().add_summary(Summary(value=points), step)

    def sizes(self) -> dict[str, int]:
        """Of the event files, once all that was logged is on disk."""
        self.flush()
        return {path.name: path.stat().st_size for path in self._files()}

    def rewind(self, sizes: Mapping[str, int]) -> None:
        """Drop what earlier processes logged after `sizes` was taken."""
        for path in self._files():
            if path in _in_use:
                continue
            if path.name not in sizes:
                path.unlink()
            elif path.stat().st_size > sizes[path.name]:
                os.truncate(path, sizes[path.name])

    def close(self) -> None:
        try:
            super().close()
        except OSError:
            # tensorboardX gives up at the failed flush. Left open, the file would get lost steps after a rewind.
            with suppress(OSError, ValueError):
                self.file_writer.close()
            self.file_writer = self.all_writers = None
            raise

    def _files(self) -> list[Path]:
        return list(Path(self.logdir).glob(f"events.out.tfevents.*{_MARK}"))

    def _get_file_writer(self) -> Any:
        if self._write_to_disk and (self.all_writers is None or self.file_writer is None):
            self.file_writer = _FileWriter(self.logdir)
            if self.purge_step is not None:
                # For a TensorBoard that has read the lost part already.
                self.file_writer.add_event(Event(step=self.purge_step, session_log=SessionLog(status=SessionLog.START)))
            self.purge_step = None
            self.all_writers = {self.logdir: self.file_writer}
        return super()._get_file_writer()


class _FileWriter(FileWriter):  # type: ignore[misc]
    def __init__(self, folder: str) -> None:
        self.event_writer, self._default_metadata = _EventFile(folder), dict[str, Any]()


class _EventFile:
    def __init__(self, folder: str) -> None:
        directory_check(folder)
        # Files are read in the order of their names, which otherwise hold only whole seconds.
        suffix = f".{time.time_ns()}{_MARK}"
        self._folder, self._file = folder, EventsWriter(f"{folder}/events", suffix)
        self._paths = set(Path(folder).glob(f"*{suffix}"))
        _in_use.update(self._paths)
        self._timer: threading.Timer | None = None

    def get_logdir(self) -> str:
        return self._folder

    def add_event(self, event: Event) -> None:
        self._file.write_event(event)
        if self._timer is None:
            self._timer = threading.Timer(_FLUSH_SECONDS, self._flush_unasked)
            self._timer.daemon = True
            self._timer.start()

    def flush(self) -> None:
        self._file.flush()

    def close(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        _in_use.difference_update(self._paths)
        try:
            self._file.close()
        finally:
            self._file._py_recordio_writer.close()

    def _flush_unasked(self) -> None:
        self._timer = None
        # The next call from the trainer meets the same error.
        with suppress(OSError, ValueError):
            self.flush()
