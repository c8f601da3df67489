"""Joining the other processes, and parting from them in good order or after a failure."""

import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from contextlib import contextmanager
from datetime import timedelta
from itertools import count
from typing import Any

import ignite.distributed as idist
import torch
import torch.distributed as dist

from acutance.console import muted, say
from acutance.engine.distributed.cluster import RankInfo, interface_towards
from acutance.engine.distributed.collectives import barrier
from acutance.engine.distributed.heartbeat import ContactLost, Heartbeat, is_timeout
from acutance.engine.heap import keep_freed_memory
from acutance.errors import RunFailed, Stopped, UserError

_STARTING_SECONDS, _PATIENCE = 600, 30
_meetings = count()


def arrive(info: RankInfo, open_store: Callable[[timedelta], dist.Store], backend: str, timeout: float) -> dist.Store:
    """Prepare this process, and return the store through which the group is formed, once all have opened it."""
    _prepare_process(info, backend)
    return _await_all(info, open_store, max(timeout, _STARTING_SECONDS))


@contextmanager
def forming_group() -> Iterator[None]:
    # With SLURM's job in sight, Ignite would take ranks from SLURM, even for its own children and under torchrun.
    # With torch 2.9, Gloo announces each connection on standard output, where `--json` promises nothing else.
    with overridden(os.environ, {"SLURM_JOB_ID": None}), muted(1):
        yield


@contextmanager
def watched(timeout: float, abort: Callable[[ContactLost], None]) -> Iterator[None]:
    """All leave the block together and end the group, or fail soon after one does. `abort` is the `Heartbeat`'s."""
    with forming_group():
        heartbeat, stop = Heartbeat(timeout, abort), None
    try:
        try:
            yield
        except Stopped as agreed:
            stop = agreed
        barrier()
    except BaseException as error:
        heartbeat.end(failed=True)
        if isinstance(error, RuntimeError) and heartbeat.loss is not None:
            raise ContactLost(heartbeat.loss) from None
        if is_timeout(error):
            raise RunFailed(
                f"Process {idist.get_rank()} waited over {timeout:g} s for the others (--timeout)."
            ) from None
        raise
    heartbeat.end(failed=False)
    idist.finalize()
    if stop is not None:
        raise stop


def _prepare_process(info: RankInfo, backend: str) -> None:
    os.environ.update(info.as_environment())
    if info.is_one_machine and sys.platform == "linux":
        os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")
    elif "GLOO_SOCKET_IFNAME" not in os.environ and (interface := interface_towards(info.host)):
        os.environ["GLOO_SOCKET_IFNAME"] = interface
    if backend == "gloo":
        # Ignite gives each process a GPU if it sees any.
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    elif info.local_rank >= (gpus := torch.cuda.device_count()):
        raise UserError(
            f"This machine runs {info.local_processes} processes, which need a GPU each, and torch sees {gpus}. "
            "Start fewer. Under SLURM, ask for --gpus-per-node and not --gpus-per-task, which hides the others."
        )
    else:
        torch.cuda.set_device(info.local_rank)
    keep_freed_memory()


def _await_all(info: RankInfo, open_store: Callable[[timedelta], dist.Store], seconds: float) -> dist.Store:
    """Processes start at different speeds, which a short timeout is not meant for."""
    limit = timedelta(seconds=seconds)
    try:
        store = dist.PrefixStore(f"acutance-{next(_meetings)}", open_store(limit))
        store.set(f"here-{info.rank}", "")
        _wait_aloud(store, info.processes, seconds)
    except (dist.DistError, OSError) as error:
        raise RunFailed(
            f"The {info.processes} processes could not meet at {info.host}:{info.port}: {error}",
            "Check that all were started, and MASTER_ADDR and MASTER_PORT.",
        ) from None
    return store


def _wait_aloud(store: dist.Store, processes: int, seconds: float) -> None:
    began, told, missing = time.monotonic(), 0.0, list(range(processes))
    while missing := [rank for rank in missing if not store.check([f"here-{rank}"])]:
        waited, ranks = time.monotonic() - began, ", ".join(map(str, missing[:16]))
        if len(missing) > 16:
            ranks += ", ..."
        if waited > seconds:
            raise TimeoutError(f"these ranks did not come within {seconds:g} s: {ranks}")
        if waited - told > _PATIENCE:
            say(f"Waiting for {len(missing)} of {processes} processes to start. Their ranks: {ranks}")
            told = waited
        time.sleep(min(1, 0.01 + waited / 20))


@contextmanager
def overridden(variables: MutableMapping[str, Any], values: Mapping[str, Any]) -> Iterator[None]:
    """Within the block, `variables` have these values. `None` removes one."""
    before = {name: variables.pop(name) for name in values if name in variables}
    variables.update({name: value for name, value in values.items() if value is not None})
    try:
        yield
    finally:
        for name in values:
            variables.pop(name, None)
        variables.update(before)
