"""Waiting for other processes without a time limit, while making sure that they are still there.

A step's own collectives have the user's timeout. Work whose length differs between processes ends in one of the
functions here, and a `Pulse` notices meanwhile if a process or a machine is gone.
"""

import threading
from collections.abc import Callable, Sequence
from datetime import timedelta
from itertools import chain
from typing import Any

import ignite.distributed as idist
import torch
import torch.distributed as dist

from acutance.errors import RunFailed

_NO_LIMIT = timedelta(days=20)
_BEAT_SECONDS = 0.25
_GRACE_SECONDS = 10
_patient_groups: list[Any] = []


def largest(values: Sequence[float]) -> list[float]:
    """Each value's maximum over the processes."""
    if idist.get_world_size() == 1:
        return list(values)
    group = _patient_group()
    mine = torch.tensor(values, dtype=torch.float64, device="cpu" if group else idist.device())
    dist.all_reduce(mine, dist.ReduceOp.MAX, group)
    return mine.tolist()


def wait_for_all() -> None:
    """Return once every process has come this far, however long that takes."""
    largest([0])


def gather(items: list[Any]) -> list[Any]:
    """Every process's items, joined in the order of the processes."""
    if idist.get_world_size() == 1:
        return items
    parts: list[Any] = [None] * idist.get_world_size()
    dist.all_gather_object(parts, items, _patient_group())
    return list(chain.from_iterable(parts))


def from_first_process(value: Any) -> Any:
    box = [value]
    if idist.get_world_size() > 1:
        dist.broadcast_object_list(box, 0, _patient_group())
    return box[0]


def _patient_group() -> Any:
    """None, which means the default group, for processes that did not meet through `launch`."""
    return _patient_groups[-1] if _patient_groups else None


class ContactLost(RunFailed):
    """Only the consequence of what has happened to another process."""


class Pulse:
    """A thread on each process that hears from all others a few times a second, whatever they are busy with.

    When one has failed, or has been silent for `timeout` seconds, and this process does not end by itself soon after,
    `abort` is called with the error. It must not return: the main thread may be waiting in a call that never will.
    """

    def __init__(self, timeout: float, abort: Callable[[ContactLost], None]) -> None:
        self._timeout, self._abort = timeout, abort
        self._group: Any = dist.new_group(backend="gloo", timeout=timedelta(seconds=timeout))
        _patient_groups.append(dist.new_group(backend="gloo", timeout=_NO_LIMIT))
        self._ending, self._failed = threading.Event(), False
        self.loss: str | None = None
        """What has become of another process."""
        self._thread = threading.Thread(target=self._watch, name="pulse", daemon=True)
        self._thread.start()

    def end(self, *, failed: bool) -> None:
        self._failed = failed
        self._ending.set()
        self._thread.join()
        _patient_groups.clear()

    def _watch(self) -> None:
        try:
            self.loss = self._beat()
        except RuntimeError as error:
            self.loss = "Another process has ended. Its own output, or the job's, says why."
            if is_timeout(error):
                self.loss = f"Another process, or its machine, has been silent for {self._timeout:g} s (--timeout)."
        if self.loss is not None and not self._ending.wait(min(_GRACE_SECONDS, self._timeout)):
            self._abort(ContactLost(self.loss))

    def _beat(self) -> str | None:
        while True:
            ending = self._ending.wait(_BEAT_SECONDS)
            failed = ending and self._failed
            news = torch.tensor([not ending, dist.get_rank() if failed else -1])
            dist.all_reduce(news, dist.ReduceOp.MAX, self._group)
            anyone_working, failed_process = news.tolist()
            if failed_process >= 0 and not failed:
                return f"Process {failed_process} has failed. Its own output says why."
            if failed or not anyone_working:
                return None


def is_timeout(error: BaseException) -> bool:
    """Gloo has no exception of its own for this."""
    return isinstance(error, RuntimeError) and "Timed out waiting" in str(error)
