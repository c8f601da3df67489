"""Choosing a device, and setting a process up for large tensors."""

import ctypes
import os
import platform
import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import ignite.distributed as idist
import torch

from acutance.command_line import device_name
from acutance.errors import UserError

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def choose_device(device: str, nproc: int = 1) -> torch.device:
    """Check that `nproc` processes can run on `device`: auto, cpu, cuda or cuda:N."""
    gpus = torch.cuda.device_count()
    chosen = torch.device(("cuda" if gpus else "cpu") if device == "auto" else device_name(device))
    if chosen.type == "cpu":
        return chosen
    if (chosen.index or 0) >= gpus:
        raise UserError(f"--device {device}: torch sees {gpus or 'no'} GPUs on this machine. Use --device auto.")
    if nproc > 1 and chosen.index is not None:
        raise UserError(f"--device {device} is one GPU for {nproc} processes. Choose GPUs with CUDA_VISIBLE_DEVICES.")
    if nproc > gpus:
        raise UserError(
            f"--nproc {nproc} needs a GPU each, and this machine has {gpus}. Use --nproc {gpus}, which learns the "
            "same, since the batch is a total over all processes. Or use --device cpu."
        )
    return chosen


def local_device(device: str) -> torch.device:
    """`choose_device` for one of the launched processes."""
    return idist.device() if idist.backend() == "nccl" else choose_device(device)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def usable_memory(root: Path = Path("/")) -> int:
    """In bytes: the machine's, or less where a container, a SLURM job or `ulimit -v` limits this process."""
    page = os.sysconf("SC_PAGE_SIZE")
    limits = [os.sysconf("SC_PHYS_PAGES") * page, *_control_group_limits(root)]
    if (addresses := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        with suppress(OSError):
            limits.append(max(0, addresses - page * int((root / "proc/self/statm").read_text().split()[0])))
    return min(limits)


def _control_group_limits(root: Path) -> Iterator[int]:
    """Of this process's group and those above it, under either version of cgroups."""
    groups = root / "proc/self/cgroup"
    for line in groups.read_text().splitlines() if groups.exists() else ():
        _, controllers, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        for folder in (group, *group.parents) if controllers in ("", "memory") else ():
            file = (
                root
                / "sys/fs/cgroup"
                / controllers
                / folder
                / ("memory.limit_in_bytes" if controllers else "memory.max")
            )
            with suppress(OSError, ValueError):  # "max" stands for no limit
                yield int(file.read_text())


def keep_freed_memory() -> None:
    """Stop glibc from handing each large tensor back to the system, only to fault it in again for the next frame."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)
