"""Choosing a device, and setting a process up for large tensors."""

import os
import re
import resource
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.torch_version import TorchVersion

from acutance.console import say_once
from acutance.errors import UserError
from acutance.values import device_name

_MOST_PIXELS_IN_CODING = 50_000_000
# The first known to have grid_sample's border padding, for which PYTORCH_ENABLE_MPS_FALLBACK is no help.
_FIRST_TORCH_FOR_MPS = "2.13"


def choose_device(device: str, nproc: int = 1) -> torch.device:
    """Check that `nproc` processes can run on `device`: auto, cpu, cuda, cuda:N or mps."""
    gpus = torch.cuda.device_count()
    chosen = torch.device(("cuda" if gpus else "cpu") if device == "auto" else device_name(device))
    if chosen.type == "cpu":
        return chosen
    if chosen.type == "mps":
        _require_mps(max(nproc, int(os.environ.get("WORLD_SIZE", 1))))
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
    if problem := _why_unusable(chosen.index or 0):
        remedy = "Install a build of torch that fits, from https://pytorch.org/get-started/locally/"
        if device != "auto":
            raise UserError(f"--device {device}: {problem}. {remedy}, or use --device cpu.")
        say_once(f"Note: this runs on the CPU, since {problem}. {remedy}")
        return torch.device("cpu")
    if chosen.index is not None:
        torch.cuda.set_device(chosen.index)  # Or streams and pinned memory would take GPU 0 too.
    return chosen


def _require_mps(processes: int) -> None:
    if processes > 1:
        raise UserError(f"--device mps is for one process, and not for {processes}.")
    if not torch.backends.mps.is_available():
        raise UserError("--device mps: torch sees no Apple GPU on this machine. Use --device auto.")
    if TorchVersion(torch.__version__) < _FIRST_TORCH_FOR_MPS:
        raise UserError(
            f"--device mps needs torch {_FIRST_TORCH_FOR_MPS} or later, and this is {torch.__version__}. Earlier "
            "ones lack operations on an Apple GPU that the video models need. Upgrade torch, or use --device cpu."
        )
    say_once("Note: --device mps has never been run. If an operation is missing, set PYTORCH_ENABLE_MPS_FALLBACK=1.")


def _why_unusable(gpu: int) -> str | None:
    """torch counts GPUs for which it has no driver, or no kernels."""
    build = f"torch {torch.__version__}, built for CUDA {torch.version.cuda},"
    if not torch.cuda.is_available():
        return f"{build} does not work with this driver. nvidia-smi shows the newest CUDA that does"
    major, minor = torch.cuda.get_device_capability(gpu)
    built = re.findall(r"(sm|compute)_([0-9]+)([0-9])", " ".join(torch.cuda.get_arch_list()))
    # Machine code serves one generation, and PTX all later ones too.
    fits = ((int(a), int(b)) <= (major, minor) and (kind == "compute" or int(a) == major) for kind, a, b in built)
    if built and not any(fits):
        return f"{build} has no kernels for compute capability {major}.{minor}. For older GPUs, take CUDA 12.6"
    return None


def local_device(device: str) -> torch.device:
    """`choose_device` for one of the launched processes."""
    if dist.is_initialized() and dist.get_backend() == "nccl":
        return torch.device("cuda", torch.cuda.current_device())
    return choose_device(device)


def device_of(modules: nn.Module) -> torch.device:
    first = next(chain(modules.parameters(), modules.buffers()), None)
    return torch.get_default_device() if first is None else first.device


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def coding_threads(pixels: int = 1) -> int:
    """For decoding or encoding images of this size: one a core, while their images together stay small."""
    return max(1, min(12, usable_cores(), _MOST_PIXELS_IN_CODING // pixels))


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
