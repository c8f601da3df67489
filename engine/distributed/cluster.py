"""The place that torchrun or srun has given this process, and where it meets the others."""

import math
import os
import re
import socket
import sys
import zlib
from contextlib import suppress
from dataclasses import astuple, dataclass
from datetime import timedelta
from pathlib import Path

import torch.distributed as dist

from acutance.errors import UserError

_LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class RankInfo:
    rank: int
    processes: int
    local_rank: int
    local_processes: int
    host: str = _LOOPBACK
    port: int = 0

    @property
    def is_one_machine(self) -> bool:
        return self.local_processes == self.processes or self.host in (_LOOPBACK, "localhost", "::1")

    def as_environment(self) -> dict[str, str]:
        """As torchrun sets it."""
        names = ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT")
        return dict(zip(names, map(str, astuple(self)), strict=True))

    def open_store(self, timeout: timedelta) -> dist.Store:
        if os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True":
            store = dist.TCPStore(self.host, self.port, timeout=timeout)
            # torchrun's store outlives a restart of its processes.
            return dist.PrefixStore(f"attempt-{os.environ.get('TORCHELASTIC_RESTART_COUNT')}", store)
        host, listens = _LOOPBACK if self.is_one_machine else self.host, self.rank == 0
        # Left to itself, the store listens on every interface.
        listener = socket.create_server((host, self.port)).detach() if listens and self.is_one_machine else None
        return dist.TCPStore(host, self.port, None, listens, timeout, wait_for_workers=False, master_listen_fd=listener)


def rank_info() -> RankInfo | None:
    """None for a process that is alone, as in a SLURM allocation without srun."""
    env = os.environ
    processes = int(env.get("WORLD_SIZE" if "RANK" in env else "SLURM_STEP_NUM_TASKS", "1"))
    if processes == 1 or ("RANK" not in env and _is_in_slurm_shell()):
        return None
    try:
        if "RANK" in env:
            local = int(env.get("LOCAL_RANK", "0")), int(env.get("LOCAL_WORLD_SIZE", "1"))
            return RankInfo(int(env["RANK"]), processes, *local, env["MASTER_ADDR"], int(env["MASTER_PORT"]))
        machines = int(env.get("SLURM_STEP_NUM_NODES") or env["SLURM_JOB_NUM_NODES"])
        local = int(env["SLURM_LOCALID"]), math.ceil(processes / machines)
        host = env.get("MASTER_ADDR") or first_host(env.get("SLURM_STEP_NODELIST") or env["SLURM_JOB_NODELIST"])
        step = f"{env['SLURM_JOB_ID']}.{env.get('SLURM_STEP_ID')}"
        port = int(env.get("MASTER_PORT") or 15000 + zlib.crc32(step.encode()) % 15000)
        return RankInfo(int(env["SLURM_PROCID"]), processes, *local, host, port)
    except KeyError as error:
        raise UserError(
            f"The environment says that this is one of {processes} processes, but lacks {error.args[0]}. "
            "Start it with torchrun or srun, or unset RANK."
        ) from None


def _is_in_slurm_shell() -> bool:
    """That of `srun --pty`, whose other tasks run nothing. An srun from within it inherits the variable."""
    if "SLURM_PTY_PORT" not in os.environ or os.environ.get("SLURM_PROCID", "0") != "0":
        return False
    parent = Path(f"/proc/{os.getppid()}/comm")
    return not (parent.exists() and parent.read_bytes().startswith(b"slurmstepd"))


def interface_towards(host: str, routes: Path = Path("/proc/net/route")) -> str | None:
    """For Gloo, where it would announce loopback, since this machine's name stands for that, as on Debian."""
    with suppress(OSError):
        if socket.gethostbyname(socket.gethostname()).startswith("127."):
            address = int.from_bytes(socket.inet_aton(socket.gethostbyname(host)), sys.byteorder)
            rows = [line.split() for line in routes.read_text().splitlines()[1:]]
            leading_there = [row for row in rows if address & int(row[7], 16) == int(row[1], 16)]
            # The narrowest route, and of those the cheapest. The first machine takes its default one.
            best = max(leading_there, key=lambda row: (int(row[7], 16).bit_count(), -int(row[6])), default=None)
            return best[0] if best else None
    return None


def first_host(hosts: str) -> str:
    """`gpu03` of SLURM's `gpu[03-05,07],big1`."""
    return re.sub(r"\[([0-9]+)[^\]]*\]", r"\1", hosts).partition(",")[0]
