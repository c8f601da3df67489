"""Noticing that a process or a machine is gone, while the others wait for it without a time limit."""

import threading
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from acutance.engine.distributed.collectives import control_groups
from acutance.errors import RunFailed

_NO_LIMIT = timedelta(days=20)
_BEAT_SECONDS = 0.25
_GRACE_SECONDS = 10


class ContactLost(RunFailed):
    """Only the consequence of what has happened to another process."""


class Heartbeat:
    """A thread on each process that hears from all others a few times a second, whatever they are busy with.

    When one has failed, or has been silent for `timeout` seconds, and this process does not end by itself soon after,
    `abort` is called with the error. It must not return: the main thread may be waiting in a call that never will.
    """

    def __init__(self, timeout: float, abort: Callable[[ContactLost], None]) -> None:
        self._timeout, self._abort = timeout, abort
        self._group: Any = dist.new_group(backend="gloo", timeout=timedelta(seconds=timeout))
        control_groups.append(dist.new_group(backend="gloo", timeout=_NO_LIMIT))
        self._ending, self._failed = threading.Event(), False
        self.loss: str | None = None
        """What has become of another process."""
        self._thread = threading.Thread(target=self._watch, name="heartbeat", daemon=True)
        self._thread.start()

    def end(self, *, failed: bool) -> None:
        self._failed = failed
        self._ending.set()
        self._thread.join()
        control_groups.clear()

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
