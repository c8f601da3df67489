"""Running a function on several processes that have met through `ignite.distributed`."""

import multiprocessing
import os
import signal
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable
from datetime import timedelta
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

import ignite.distributed as idist
import torch

from acutance.engine.hardware import choose_device, keep_freed_memory, usable_cores
from acutance.errors import RunFailed, UserError


def launch(
    main: Callable[..., object], *args: Any, nproc: int | None = None, device: str = "auto", timeout: float = 1800
) -> None:
    """Call `main(*args)` on `nproc` processes: NCCL with a GPU each, or Gloo on the CPU.

    Under torchrun or srun the processes exist already, and this one joins them. `main` and `args` must be picklable,
    and the calling script needs an `if __name__ == "__main__":` guard. The first failure ends all processes, and is
    raised here. `timeout` is how many seconds a process waits for the others.
    """
    processes = count_processes(nproc)
    chosen = choose_device(device, nproc or 1)
    backend = "nccl" if chosen.type == "cuda" else "gloo"
    if processes == 1:
        keep_freed_memory()
        main(*args)
    elif _launched_processes():
        if "RANK" in os.environ:
            # Ignite would take torchrun inside an allocation for srun.
            os.environ.pop("SLURM_JOB_ID", None)
        _join(backend, timeout)
        main(*args)
        idist.finalize()
    else:
        _spawn(main, args, processes, backend, timeout)


def count_processes(nproc: int | None) -> int:
    """How many processes `launch` will run on, over all machines."""
    launched = _launched_processes()
    if nproc is not None and not 1 <= nproc <= 256:
        raise UserError(f"--nproc is {nproc}, but must be between 1 and 256.")
    if launched and nproc not in (None, int(os.environ.get("LOCAL_WORLD_SIZE", launched))):
        raise UserError(f"--nproc {nproc}: torchrun or srun has already started {launched} processes. Drop --nproc.")
    return launched or nproc or 1


def _launched_processes() -> int:
    """The size of the torchrun or srun job that this process is part of, or 0."""
    size = os.environ.get("WORLD_SIZE" if "RANK" in os.environ else "SLURM_STEP_NUM_TASKS", "1")
    return int(size) if int(size) > 1 else 0


def _join(backend: str, timeout: float, **rendezvous: Any) -> None:
    if backend == "gloo":
        # Ignite gives each process a GPU if it sees any.
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    keep_freed_memory()
    idist.initialize(backend, timeout=timedelta(seconds=timeout), **rendezvous)


def _spawn(main: Callable[..., object], args: tuple[Any, ...], nproc: int, backend: str, timeout: float) -> None:
    context = multiprocessing.get_context("spawn")
    failures = context.SimpleQueue()
    # Meeting through a private file, not a port, lets any number of runs share a machine.
    with tempfile.TemporaryDirectory(prefix="acutance-") as folder:
        work = Path(folder, "work")
        # Through a file, since a pipe would hold each start up until the child before had imported torch.
        torch.save((main, args), work)
        children = [
            context.Process(target=_child, args=(work, rank, nproc, backend, timeout, failures))
            for rank in range(nproc)
        ]
        try:
            for child in children:
                child.start()
            running: dict[Any, int] = {child.sentinel: rank for rank, child in enumerate(children)}
            while running:
                for sentinel in wait(list(running)):
                    rank = running.pop(sentinel)
                    children[rank].join()
                    if status := children[rank].exitcode:
                        # A process that was killed reports nothing, and the others only that it has gone.
                        reported = status > 0 and not failures.empty()
                        raise failures.get() if reported else RunFailed(f"process {rank} ended with status {status}.")
        finally:
            for child in children:
                if child.is_alive():
                    child.kill()
                    child.join()


def _child(work: Path, rank: int, nproc: int, backend: str, timeout: float, failures: Any) -> None:
    # The parent answers Ctrl-C for all.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    os.environ.pop("SLURM_JOB_ID", None)
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(nproc), LOCAL_WORLD_SIZE=str(nproc))
    if sys.platform == "linux":
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
        os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")
    if "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(max(1, usable_cores() // nproc))
    try:
        # The parent wrote this file a moment ago, in a folder that only this user can enter.
        main, args = torch.load(work, weights_only=False)
        _join(backend, timeout, init_method=f"file://{work.with_name('rendezvous')}", rank=rank, world_size=nproc)
        main(*args)
        idist.barrier()
        idist.finalize()
    except Exception as error:
        # Reported before the connections close, so that it comes ahead of the errors that it causes in the others.
        explained = isinstance(error, UserError | RunFailed | OSError)
        failures.put(error if explained else RunFailed(f"process {rank} failed:\n{traceback.format_exc()[-8000:]}"))
        sys.exit(1)


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    if parent is not None:
        parent.join()
        os._exit(1)
