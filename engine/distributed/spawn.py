"""Starting the processes of one machine, passing signals on to them, and leaving none behind."""

import multiprocessing
import os
import pickle
import shutil
import signal
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, NoReturn

import torch
import torch.distributed as dist
from tqdm import tqdm

from acutance.engine.distributed.cluster import RankInfo
from acutance.engine.distributed.heartbeat import ContactLost
from acutance.engine.distributed.rendezvous import rendezvous
from acutance.engine.distributed.signals import STOP_SIGNALS, held_back, trapped
from acutance.engine.hardware import usable_cores
from acutance.errors import RunFailed, Stopped, UserError

_REPORTED = 70
"""The exit status of a child that has sent its error."""


def spawn(main: Callable[..., object], args: tuple[Any, ...], nproc: int, backend: str, timeout: float) -> None:
    context = multiprocessing.get_context("spawn")
    children: list[BaseProcess] = []
    # Pipes and not files, so that a full disk can be reported too.
    reports: list[Connection] = []
    received: list[int] = []
    # Meeting through a private file, not a port, lets any number of runs share a machine.
    with tempfile.TemporaryDirectory(prefix="acutance-") as folder:
        work = Path(folder, "work")
        # Through a file, since a pipe would hold each start up until the child before had imported torch.
        _write_work(main, args, work)

        def forward(number: int) -> None:
            if work.exists():
                raise _interruption(number)  # The children have not begun.
            received.append(number)
            for child in children:
                if child.pid is not None and child.exitcode is None:
                    os.kill(child.pid, number)

        # If the first child's start had to start this helper, it would unblock the signals.
        resource_tracker.ensure_running()
        try:
            with trapped(forward), _without_missing_script():
                for rank in range(nproc):
                    report, reporter = context.Pipe(duplex=False)
                    info = RankInfo(rank, nproc, rank, nproc)
                    children.append(context.Process(target=_child, args=(work, info, backend, timeout, reporter)))
                    reports.append(report)
                    with reporter, held_back():
                        children[-1].start()
                _watch(children, reports, received)
        finally:
            for child in children:
                if child.is_alive():
                    child.kill()
                    child.join()


def _write_work(main: Callable[..., object], args: tuple[Any, ...], file: Path) -> None:
    """A child finds functions by importing their script. Those of a notebook have none, and travel by value."""
    try:
        torch.save((main, args), file, pickle_module=pickle if _has_script() else import_module("cloudpickle"))
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise UserError(
            f"The work cannot be sent to other processes: {error}. Define functions and classes at the top level of "
            "the script, and create writers, open files and engines inside the function that is launched."
        ) from None


def _has_script() -> bool:
    return Path(getattr(sys.modules["__main__"], "__file__", "")).is_file()


@contextmanager
def _without_missing_script() -> Iterator[None]:
    """Python calls a program that it reads from a pipe `<stdin>`, and a child would try to import that."""
    script = vars(sys.modules["__main__"])
    hidden = {} if _has_script() or "__file__" not in script else {"__file__": script.pop("__file__")}
    try:
        yield
    finally:
        script.update(hidden)


def _watch(children: Sequence[BaseProcess], reports: list[Connection], received: Sequence[int]) -> None:
    """Return when all have finished, or raise what ended the first that did not."""
    errors: list[BaseException] = []

    def read_reports(seconds: float) -> None:
        running = [child.sentinel for child in children if child.exitcode is None]
        ready = wait([*reports, *running], seconds)
        for report in [report for report in reports if report in ready]:
            reports.remove(report)
            with report, suppress(EOFError, OSError):
                errors.append(report.recv())

    while not errors and {child.exitcode for child in children} in ({None}, {None, 0}):
        read_reports(1)
    if any(isinstance(error, ContactLost) for error in errors):
        time.sleep(0.5)  # The process that is missed may not have been reaped yet.
    read_reports(0)
    if causes := [error for error in errors if not isinstance(error, ContactLost)]:
        raise causes[0]
    failed = {rank: child.exitcode for rank, child in enumerate(children) if child.exitcode}
    for rank, status in failed.items():
        if -status in received:
            raise _interruption(-status)
        if status != _REPORTED:
            cause = f" ({signal.strsignal(-status)})" if status < 0 else ""
            hint = " The system does that when memory runs out." if status == -signal.SIGKILL else ""
            raise RunFailed(f"process {rank} ended with status {status}{cause}.{hint}")
    if errors or failed:
        raise errors[0] if errors else RunFailed(f"process {min(failed)} failed, and could not say why.")


def _interruption(number: int) -> BaseException:
    return KeyboardInterrupt() if number == signal.SIGINT else Stopped(128 + number)


def _child(work: Path, info: RankInfo, backend: str, timeout: float, reporter: Connection) -> None:
    # Unless a handler traps them, these end a child in silence, and the parent speaks for all.
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    threading.Thread(target=_exit_with_parent, args=(work.parent,), daemon=True).start()
    # Its own lock is a named semaphore, which Python reports as leaked after a sudden exit.
    tqdm.set_lock(threading.RLock())
    os.environ.update(info.as_environment())
    if "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(max(1, usable_cores() // info.processes))

    def leave(error: BaseException) -> NoReturn:
        """Reports before the connections close, and so ahead of the errors that this causes in the others."""
        try:
            for stream in (sys.stdout, sys.stderr):
                with suppress(OSError):
                    stream.flush()
            reporter.send(error)
        finally:
            # An orderly exit could wait for ever on a collective that is under way.
            os._exit(_REPORTED)

    try:
        # The parent wrote this file a moment ago, in a folder that only this user can enter.
        main, args = torch.load(work, weights_only=False)
        store = dist.FileStore(str(work.with_name("rendezvous")), info.processes)
        with rendezvous(info, lambda limit: store, backend, timeout, abort=leave):
            work.unlink(missing_ok=True)
            main(*args)
    except (UserError, RunFailed, OSError, Stopped) as error:
        leave(error)
    except Exception:
        leave(RunFailed(f"process {info.rank} failed:", *traceback.format_exc()[-8000:].splitlines()))


def _exit_with_parent(folder: Path) -> None:
    parent = multiprocessing.parent_process()
    if parent is not None:
        parent.join()
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(1)
