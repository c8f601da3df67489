"""Computing large maps a strip of rows at a time, when a CPU restores under `torch.inference_mode`.

A frame-sized result of each operation would go out to main memory and back, and the system would first have to find and
clear its pages. A strip's results stay in the cache, and the next strip uses their memory again.

Training, GPUs, exporting and small images take each map whole. Both ways give the same numbers, but for rounding.
"""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeVar, cast

import numpy as np
import torch
from torch import Tensor

from acutance.models.buffers import new_maps
from acutance.models.lanes import is_in_job, is_in_lanes, map_jobs

Result = TypeVar("Result")
Results = TypeVar("Results", bound=Tensor | tuple[Tensor, ...])

LEAST_PIXELS = 64 * 80
STRIP_VALUES = 2**20
"""Of a strip's largest tensor, for each four threads. Smaller strips spend their time in Python."""
_IS_PLAIN = ContextVar("is_plain", default=False)
_ALLOCATING = threading.Lock()

# glibc keeps freed memory up to twice the largest block that it has mapped and freed, if that was below 32 MiB.
np.empty(2**25 - 2**16, np.uint8)


def goes_in_strips(maps: Tensor) -> bool:
    """Of (batch, channels, height, width)."""
    return restores_on_cpu(maps) and maps.shape[-2] * maps.shape[-1] >= LEAST_PIXELS // (4 if is_in_lanes() else 1)


def fills_lanes(pixels: int, multiple: int) -> bool:
    """Whether a network's smallest maps, at a `multiple`th of each side, have strips for the lanes to share."""
    return pixels >= LEAST_PIXELS and pixels // multiple**2 >= LEAST_PIXELS // 4


def restores_on_cpu(maps: Tensor) -> bool:
    """`goes_in_strips`, but for their size."""
    return (
        not (torch.compiler.is_compiling() or torch.jit.is_tracing())
        and torch.is_inference_mode_enabled()
        and maps.is_cpu
        and len(maps) == 1
        and not _IS_PLAIN.get()
    )


@contextmanager
def plain_operations() -> Iterator[None]:
    """Each layer is then called once, on whole maps, as hooks and counters of arithmetic need."""
    token = _IS_PLAIN.set(True)
    try:
        with torch.backends.nnpack.flags(enabled=False):
            yield
    finally:
        _IS_PLAIN.reset(token)


@dataclass(frozen=True)
class Strip:
    """The rows from `top` to `bottom` of `height`, and the context from `start` to `stop` that they depend on.

    Maps of another height have their rows in proportion.
    """

    start: int
    top: int
    bottom: int
    stop: int
    height: int

    def __len__(self) -> int:
        return self.bottom - self.top

    def sees(self, other: "Strip") -> bool:
        return self.start < other.bottom and other.top < self.stop

    def seen(self, maps: Tensor) -> Tensor:
        """Of whole maps, with the context."""
        return _rows(maps, self.start, self.stop, self.height)

    def own(self, maps: Tensor) -> Tensor:
        """Of whole maps, without it."""
        return _rows(maps, self.top, self.bottom, self.height)

    def kept(self, result: Tensor, margin: int = 0) -> Tensor:
        """Of a result for the rows `seen`, without the context but for a `margin`."""
        top, bottom = max(self.top - margin, self.start), min(self.bottom + margin, self.stop)
        return _rows(result, top - self.start, bottom - self.start, self.stop - self.start)

    def put(self, results: Sequence[Tensor], wholes: list[Tensor]) -> None:
        """Copies what is `kept` of each into its whole maps, which the first strip adds to the list."""
        parts = [*map(self.kept, results)]
        with _ALLOCATING:
            if not wholes:
                wholes += [_whole_like(part, self) for part in parts]
        for whole, part in zip(wholes, parts, strict=True):
            self.own(whole).copy_(part)


def strips_of(shape: Sequence[int], reach: int = 0, multiple: int = 1, depth: int = 32) -> list[Strip]:
    """About equal, and with all their edges on a `multiple`. The work on them holds `depth` values a pixel."""
    height, width = shape[-2:]
    reach += -reach % multiple
    shares = height * width * depth / (STRIP_VALUES * max(1, torch.get_num_threads() // 4))
    # An even number keeps two lanes busy. It is the same without lanes, so that results are too.
    count = math.ceil(shares) if is_in_job() or shares < 1 / 4 else 2 * math.ceil(shares / 2)
    count = max(1, min(count, math.ceil(height / max(4 * reach, multiple))))
    # Winograd's method computes six rows at a time.
    step = math.lcm(multiple, 6) if height // count >= 4 * math.lcm(multiple, 6) - 4 else multiple
    edges = [step * (height // step * number // count) for number in range(count)]
    return [
        Strip(max(top - reach, 0), top, bottom, min(bottom + reach, height), height)
        for top, bottom in zip(edges, [*edges[1:], height], strict=True)
    ]


def in_strips(
    work: Callable[..., Results], *maps: Tensor, reach: int = 0, multiple: int = 1, depth: int = 32
) -> Results:
    """`work(*maps)`, where a row of a result depends on no more than `reach` rows of the first map on either side."""
    if not goes_in_strips(maps[0]) or maps[0].shape[-2] % multiple:
        return work(*maps)
    if len(strips := strips_of(maps[0].shape, reach, multiple, depth)) == 1:
        return work(*maps)
    wholes: list[Tensor] = []

    def compute(strip: Strip) -> bool:
        results = work(*map(strip.seen, maps))
        strip.put([results] if isinstance(results, Tensor) else results, wholes)
        return isinstance(results, Tensor)

    return cast(Results, wholes[0] if all(map_jobs(compute, strips)) else tuple(wholes))


def for_strips(work: Callable[..., Result], *maps: Tensor, multiple: int = 1, depth: int = 32) -> list[Result]:
    """What `work` returns for each strip's own rows of the maps, which it may change."""
    return map_jobs(lambda strip: work(*map(strip.own, maps)), strips_of(maps[0].shape, 0, multiple, depth))


def narrowed(maps: Tensor) -> Tensor:
    """In half the memory, for features that wait long. Their 11 bits are more than a result shows."""
    is_wide = goes_in_strips(maps) and maps.dtype == torch.float32
    return _copied(maps, torch.float16) if is_wide else maps


def widened(maps: Tensor) -> Tensor:
    """The inverse of `narrowed`."""
    is_narrow = goes_in_strips(maps) and maps.dtype == torch.float16
    return _copied(maps, torch.float32) if is_narrow else maps


def _copied(maps: Tensor, dtype: torch.dtype) -> Tensor:
    for_strips(Tensor.copy_, result := _new_like(maps, maps.shape, dtype), maps, depth=max(1, maps.shape[1] // 4))
    return result


def _rows(maps: Tensor, start: int, stop: int, height: int) -> Tensor:
    return maps[..., start * maps.shape[-2] // height : stop * maps.shape[-2] // height, :]


def _whole_like(part: Tensor, strip: Strip) -> Tensor:
    *front, rows, columns = part.shape
    shape = (*front, rows * strip.height // len(strip), columns)
    return _new_like(part, shape, part.dtype)


def _new_like(maps: Tensor, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    return new_maps(shape, dtype, interleaved=maps.stride(1) < maps.stride(-1), lasting=True)
