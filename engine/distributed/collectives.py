"""Collectives without a time limit, for work whose length differs between processes.

A step's own collectives have the user's timeout. These use the control group, and the heartbeat watches meanwhile.
"""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import ignite.distributed as idist
import torch
import torch.distributed as dist

control_groups: list[Any] = []


def all_reduce_max(values: Sequence[float]) -> list[float]:
    """Each value's maximum over the processes."""
    if idist.get_world_size() == 1:
        return list(values)
    group = _control_group()
    mine = torch.tensor(values, dtype=torch.float64, device="cpu" if group else idist.device())
    dist.all_reduce(mine, dist.ReduceOp.MAX, group)
    return mine.tolist()


def barrier() -> None:
    """Return once every process has come this far, however long that takes."""
    all_reduce_max([0])


def gather(items: list[Any]) -> list[Any]:
    """Every process's items, joined in the order of the processes."""
    if idist.get_world_size() == 1:
        return items
    parts: list[Any] = [None] * idist.get_world_size()
    dist.all_gather_object(parts, items, _control_group())
    return list(chain.from_iterable(parts))


def broadcast(value: Any) -> Any:
    box = [value]
    if idist.get_world_size() > 1:
        dist.broadcast_object_list(box, 0, _control_group())
    return box[0]


def _control_group() -> Any:
    """None, which means the default group, for processes that did not meet through `launch`."""
    return control_groups[-1] if control_groups else None
