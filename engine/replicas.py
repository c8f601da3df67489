"""Keeping every process's copy of the networks the same."""

from collections import defaultdict
from collections.abc import Iterable

import ignite.distributed as idist
import torch
import torch.distributed as dist
from torch import Tensor, nn


def place(modules: nn.Module, device: str | torch.device | None) -> None:
    """Move `modules` to `device`. With none given they stay, unless this process was launched with a GPU of its own."""
    if device is not None or idist.backend() == "nccl":
        modules.to(device or idist.device())


@torch.no_grad()
def broadcast_tensors(tensors: Iterable[Tensor]) -> None:
    """Overwrite `tensors` with the first process's, in one call for each number format."""
    if idist.get_world_size() == 1:
        return
    by_format = defaultdict(list)
    for tensor in tensors:
        by_format[tensor.dtype].append(tensor)
    for alike in by_format.values():
        flat = torch.cat([tensor.flatten() for tensor in alike])
        dist.broadcast(flat, src=0)
        for tensor, values in zip(alike, flat.split([tensor.numel() for tensor in alike]), strict=True):
            tensor.copy_(values.view(tensor.shape))
