"""Memory for frame-sized maps on a CPU. It is used again where it fits, and goes back to the system where it does not.

A heap serves such maps badly. It either returns each at once, and the next must wait for fresh pages, or it keeps them
all, and grows to twice of what is in use.
"""

import math
import mmap
import weakref
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

from acutance.engine.heap import trim_heap
from acutance.models.lanes import is_in_job

_LEAST_BYTES, _MOST_FREE_BYTES = 2**22, 2**29
_SPARE_BYTES = 330_000_000
"""So much is kept even if it is idle. That holds all sizes of maps for a frame of 720p."""
_MAPPED_SIZES: list[int] = []
_FREE: deque[mmap.mmap] = deque()


def new_maps(shape: Sequence[int], dtype: torch.dtype, *, interleaved: bool = False, lasting: bool = False) -> Tensor:
    """As `torch.empty`, of (batch, channels, height, width). A job's maps lie on the heap, unless `lasting`."""
    stored = (shape[0], *shape[2:], shape[1]) if interleaved else shape
    if (size := math.prod(shape) * dtype.itemsize) < _LEAST_BYTES or (is_in_job() and not lasting):
        maps = torch.empty(stored, dtype=dtype)
    else:
        values = np.frombuffer(block := _block(size), np.uint8)
        weakref.finalize(values, _keep, block)
        maps = torch.from_numpy(values).view(dtype).view(*stored)
    return maps.movedim(-1, 1) if interleaved else maps


def release_buffers(above: int = _SPARE_BYTES) -> None:
    """Those that wait to be used again, if they are more than so many bytes. Encoding a result needs room too."""
    if _free_bytes() > above:
        _FREE.clear()
        trim_heap()


def _keep(block: mmap.mmap) -> None:
    """Not all, since a program may hold any number of results, and then drop them together."""
    if _free_bytes() + len(block) <= _MOST_FREE_BYTES:
        _FREE.append(block)


def _free_bytes() -> int:
    return sum(map(len, _FREE.copy()))


def _block(size: int) -> mmap.mmap:
    """Before a new one is mapped, as much is given back. So no more is held than is spare, or was once in use."""
    with suppress(StopIteration, ValueError):  # Another thread may take it first.
        _FREE.remove(block := next(one for one in reversed(_FREE.copy()) if len(one) == size))
        return block
    released = max(0, _SPARE_BYTES - sum(_MAPPED_SIZES))
    with suppress(IndexError):
        while released < size:
            released += len(_FREE.popleft())
    try:
        block = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    except OSError:
        raise MemoryError from None
    with suppress(AttributeError, OSError):  # Linux hands out huge pages five times as fast.
        block.madvise(mmap.MADV_HUGEPAGE)
    _MAPPED_SIZES.append(size)
    weakref.finalize(block, _MAPPED_SIZES.remove, size)
    return block
