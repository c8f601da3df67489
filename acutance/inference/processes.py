"""Sharing a job among processes, with its result and its progress brought back to the caller."""

import pickle
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import torch.distributed as dist

from acutance.console import ProgressCallback
from acutance.engine.distributed.cluster import rank_info
from acutance.engine.heap import keep_freed_memory
from acutance.files import atomic_write
from acutance.options.groups import Processes

Result = TypeVar("Result")
Chosen = TypeVar("Chosen", bound=Processes)
_POLL_SECONDS = 0.2


def on_processes(work: Callable[[Chosen], Result], options: Chosen) -> Result:
    """What `work(options)` returns on the first process. With `nproc`, both must be picklable, but for `progress`."""
    if (options.nproc or 1) == 1 and not (options.joins_job and rank_info()):
        keep_freed_memory()
        return work(options)
    from acutance.engine import launch  # Ignite is slow to import

    with TemporaryDirectory(prefix="acutance-") as name:
        folder = Path(name)
        sent = replace(options, progress=partial(_write, folder, "progress") if options.progress else None)
        with _relaying(folder, options.progress):
            launch(_work, work, sent, folder, nproc=options.nproc, device=options.device, timeout=options.timeout)
        result: Result = _read(folder, "result")[0][0]
        return result


def _work(work: Callable[[Chosen], object], options: Chosen, folder: Path) -> None:
    _write(folder, "result", work(options))


def _write(folder: Path, kind: str, *values: object) -> None:
    with atomic_write(folder / f"{kind}-{dist.get_rank():04d}", sync=False) as file:
        file.write_bytes(pickle.dumps(values))


def _read(folder: Path, kind: str) -> list[Any]:
    """Of each process. Only this user can enter the folder."""
    return [pickle.loads(file.read_bytes()) for file in sorted(folder.glob(f"{kind}-*"))]


@contextmanager
def _relaying(folder: Path, progress: ProgressCallback | None) -> Iterator[None]:
    """Each process counts its own frames, against the total of all."""
    ended = threading.Event()

    def relay() -> None:
        told, is_last = 0, False
        while progress and not is_last:
            is_last, counts = ended.wait(_POLL_SECONDS), _read(folder, "progress")
            if (done := sum(count for count, _ in counts)) > told:
                progress(told := done, counts[0][1])

    with ThreadPoolExecutor(1) as thread:
        relayed = thread.submit(relay)
        try:
            yield
        finally:
            ended.set()
        relayed.result()
