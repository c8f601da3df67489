"""Running a function on several processes that `ignite.distributed` spans."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, NoReturn

import ignite.distributed as idist
import torch
import torch.distributed as dist

from acutance.console import counted, plain, say
from acutance.engine.distributed.cluster import rank_info
from acutance.engine.distributed.rendezvous import arrive, forming_group, watched
from acutance.engine.distributed.spawn import spawn
from acutance.engine.hardware import choose_device, usable_cores
from acutance.engine.heap import keep_freed_memory
from acutance.errors import Explained, UserError

_MOST_A_CORE = 8


def launch(
    main: Callable[..., object], *args: Any, nproc: int | None = None, device: str = "auto", timeout: float = 1800
) -> None:
    """Call `main(*args)` on `nproc` processes: NCCL with a GPU each, or Gloo on the CPU.

    Under torchrun or srun the processes exist already, and this one joins them. `main` and `args` must be picklable.
    A notebook's are sent by value, and a script needs an `if __name__ == "__main__":` guard. The first failure ends all
    processes, and is raised here. Stop signals are passed on to all. `timeout` is how many seconds a process waits for
    the others within a step, and how long one may be silent. Between steps and at the end, there is no limit.
    """
    processes, backend = count_processes(nproc), _backend(device, nproc)
    if processes > 1 and rank_info() is None:
        if processes > (cores := usable_cores()):
            say(f"Note: {processes} processes share {counted(cores, 'core')}, which is slower than --nproc {cores}.")
        spawn(main, args, processes, backend, timeout)
        return
    keep_freed_memory()
    with joined_job(nproc, device, timeout):
        main(*args)


@contextmanager
def joined_job(nproc: int | None, device: str, timeout: float) -> Iterator[None]:
    """Under torchrun or srun, meet the job's other processes, unless that has been done."""
    info = rank_info()
    if info is None or dist.is_initialized():
        yield
        return
    count_processes(nproc)
    backend, limit = _backend(device, nproc), timedelta(seconds=timeout)
    store = arrive(info, info.open_store, backend, timeout)
    with forming_group():
        dist.init_process_group(backend, timeout=limit, world_size=info.processes, rank=info.rank, store=store)
        idist.sync()
    with watched(timeout, _abort):
        yield


def count_processes(nproc: int | None) -> int:
    """How many processes `launch` will run on, over all machines."""
    info = rank_info()
    if nproc is not None and not 1 <= nproc <= 256:
        raise UserError(f"--nproc is {nproc}, but must be between 1 and 256.")
    if info is None:
        if (nproc or 1) > max(_MOST_A_CORE * (cores := usable_cores()), torch.cuda.device_count()):
            raise UserError(
                f"--nproc {nproc} is too many for {counted(cores, 'core')}, and each process takes memory of its own. "
                f"Use --nproc {cores} or less, which gives the same results."
            )
        return nproc or 1
    if nproc not in (None, info.local_processes, info.processes):
        raise UserError(
            f"--nproc {nproc}: torchrun or srun has already started {info.processes} processes. Drop --nproc."
        )
    return info.processes


def cores_of_a_process(nproc: int | None) -> int:
    info = rank_info()
    if "SLURM_STEP_NUM_TASKS" in os.environ and "TORCHELASTIC_RUN_ID" not in os.environ and info is not None:
        # srun may have bound each process to its own cores already.
        of_node = int(os.environ.get("SLURM_CPUS_ON_NODE") or os.cpu_count() or 1) // info.local_processes
        return int(os.environ.get("SLURM_CPUS_PER_TASK") or min(usable_cores(), of_node))
    return usable_cores() // (info.local_processes if info else nproc or 1)


def _backend(device: str, nproc: int | None) -> str:
    return "nccl" if choose_device(device, 1 if rank_info() else nproc or 1).type == "cuda" else "gloo"


def _abort(error: BaseException) -> NoReturn:
    try:
        print(f"error: {plain(*error.lines) if isinstance(error, Explained) else error}", file=sys.stderr, flush=True)
    finally:
        os._exit(1)
