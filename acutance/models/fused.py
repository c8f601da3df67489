"""A convolution together with what follows it, which is done to each piece of the result while that is in the cache.

Each function is the plain torch expression of its docstring wherever maps do not go in strips.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from acutance.models import winograd
from acutance.models.buffers import new_maps
from acutance.models.lanes import is_in_job, map_jobs
from acutance.models.strips import Strip, for_strips, goes_in_strips, strips_of

VECTOR = 8
"""oneDNN takes longer for a last few outputs than for a whole vector of them."""


def convolved(layer: nn.Conv2d, maps: Tensor, slope: float | None = None) -> Tensor:
    """`layer(maps)`, and then a ReLU with this `slope` below 0."""
    if not (goes_in_strips(maps) and isinstance(layer, nn.Conv2d)):  # A subclass may have put in a head of its own.
        return _rectified(layer(maps), slope)
    if is_in_job() and not _takes_winograd(layer, layer.weight, maps):
        weight, bias = _in_whole_vectors(layer.weight, layer.bias)
        return _rectified(F.conv2d(maps, weight, bias, layer.stride, layer.padding), slope)[:, : layer.out_channels]
    result = _result_for(layer, maps)
    _convolve(layer, maps, lambda at, fresh: _put_rectified(result[at], fresh, slope))
    return result


def rectified_jointly(layer: nn.Conv2d, parts: Sequence[Tensor]) -> Tensor:
    """`relu(layer(cat(parts, 1)))`."""
    if len(parts) != 2 or not goes_in_strips(parts[0]):
        return convolved(layer, torch.cat(list(parts), dim=1) if parts[1:] else parts[0], 0)
    result, (first, second) = _result_for(layer, parts[0]), layer.weight.split([part.shape[1] for part in parts], dim=1)
    _convolve(layer, parts[0], result.__setitem__, filters=(first, layer.bias))
    _convolve(layer, parts[1], lambda at, fresh: result[at].add_(fresh).relu_(), filters=(second, None))
    return result


def plus_convolved(base: Tensor, layer: nn.Conv2d, maps: Tensor, slope: float | None = None) -> Tensor:
    """`base + convolved(layer, maps, slope)`."""
    if not goes_in_strips(maps):
        return base + _rectified(layer(maps), slope)
    result = new_maps(base.shape, base.dtype, interleaved=True)
    _convolve(layer, maps, lambda at, fresh: torch.add(base[at], _rectified(fresh, slope), out=result[at]))
    return result


def add_branch(onto: Tensor, layer: nn.Conv2d, work: Callable[..., Tensor], *maps: Tensor, **sizes: int) -> Tensor:
    """`onto + layer(work(*maps))`, with the arguments of `in_strips`. It may overwrite `onto`, also in `maps`."""
    return add_first(onto, layer, lambda *rows: (work(*rows),), *maps, **sizes)[0]


def add_first(
    onto: Tensor, layer: nn.Conv2d, work: Callable[..., tuple[Tensor, ...]], *maps: Tensor, reach: int = 0, **sizes: int
) -> tuple[Tensor, ...]:
    """`add_branch` for the first result of `work`, and then its others."""
    margin = _padding(layer)[0]
    if not goes_in_strips(onto) or len(strips := strips_of(onto.shape, reach + margin, **sizes)) == 1:
        first, *others = work(*maps)
        return _added(onto, layer, first) if goes_in_strips(onto) else onto + layer(first), *others
    waiting, unread, wholes = dict[Strip, Tensor](), set(strips), list[Tensor]()

    def compute(strip: Strip) -> None:
        first, *others = work(*map(strip.seen, maps))
        strip.put(others, wholes)
        waiting[strip] = strip.kept(first, margin)
        unread.remove(strip)
        del first, others
        # A strip is added only after its neighbours have read their context there. The lanes share the last ones.
        for one in list(waiting) if unread else ():
            if not any(other.sees(one) for other in list(unread)):
                add(one)

    def add(strip: Strip) -> None:
        if (rows := waiting.pop(strip, None)) is not None:
            _added(strip.own(onto), layer, rows, above=min(margin, strip.top))

    map_jobs(compute, strips)
    for strip in list(waiting):
        add(strip)
    return onto, *wholes


def add_shuffled(onto: Tensor, layer: nn.Conv2d, maps: Tensor) -> Tensor:
    """`onto + pixel_shuffle(layer(maps), 2)`, for a layer of 1x1. It may overwrite `onto`."""
    if not goes_in_strips(maps):
        return onto + F.pixel_shuffle(layer(maps), 2)
    # With the four places before the channels, whole pixels move.
    weight, bias = (
        part if part is None else part.unflatten(0, (-1, 4)).transpose(0, 1).flatten(0, 1)
        for part in (layer.weight, layer.bias)
    )
    assert weight is not None

    def add(rows: Tensor, target: Tensor) -> None:
        cells = F.conv2d(rows, weight, bias)[0].movedim(0, -1).unflatten(2, (2, 2, -1))
        target[0].movedim(0, -1).unflatten(1, (-1, 2)).unflatten(0, (-1, 2)).add_(cells.transpose(1, 2))

    for_strips(add, maps, onto, depth=2 * len(weight))
    return onto


def _added(onto: Tensor, layer: nn.Conv2d, maps: Tensor, above: int = 0) -> Tensor:
    """`maps` begins `above` rows higher."""
    _convolve(layer, maps, lambda at, fresh: onto[at].add_(fresh), range(above, above + onto.shape[2]))
    return onto


def _convolve(
    layer: nn.Conv2d,
    maps: Tensor,
    put: winograd.Put,
    rows: range | None = None,
    filters: tuple[Tensor, Any] | None = None,
) -> None:
    """For all of the result, or only these `rows`. `filters` stand in for the layer's weight and bias."""
    (height, width), (weight, bias) = _size_after(layer, maps), filters or (layer.weight, layer.bias)
    wanted = rows or range(height)
    if _takes_winograd(layer, weight, maps):
        winograd.convolve(maps, weight, bias, wanted, put)
        return
    (margin, across), stride, (weight, bias) = _padding(layer), layer.stride[0], _in_whole_vectors(weight, bias)

    def convolve(strip: Strip) -> None:
        start = wanted[strip.top] * stride - margin
        stop = start + (len(strip) - 1) * stride + weight.shape[2]
        # Only at the image's edges are rows padded. Those that then see false zeros are dropped.
        padding = margin if start < 0 or stop > maps.shape[2] else 0
        first = max(0, start - -padding % stride)
        fresh = F.conv2d(maps[:, :, first:stop], weight, bias, layer.stride, (padding, across))
        top = (start + padding - first) // stride
        put((..., slice(strip.top, strip.bottom), slice(None)), fresh[:, : layer.out_channels, top : top + len(strip)])

    map_jobs(convolve, strips_of((len(wanted), width), depth=max(weight.shape[:2])))


def _takes_winograd(layer: nn.Conv2d, weight: Tensor, maps: Tensor) -> bool:
    return (
        (layer.kernel_size, layer.stride, layer.padding) == ((3, 3), (1, 1), (1, 1))
        and maps.dtype == torch.float32
        and maps.is_contiguous(memory_format=torch.channels_last)
        and not torch.is_autocast_enabled("cpu")
        and winograd.gains(*weight.shape[:2])
    )


def _size_after(layer: nn.Conv2d, maps: Tensor) -> list[int]:
    sides = zip(maps.shape[2:], _padding(layer), layer.kernel_size, layer.stride, strict=True)
    return [(side + 2 * margin - kernel) // stride + 1 for side, margin, kernel, stride in sides]


def _result_for(layer: nn.Conv2d, maps: Tensor) -> Tensor:
    dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else maps.dtype
    return new_maps((1, layer.out_channels, *_size_after(layer, maps)), dtype, interleaved=True)


def _in_whole_vectors(weight: Tensor, bias: Tensor | None) -> tuple[Tensor, Tensor | None]:
    if not (spare := -len(weight) % VECTOR):
        return weight, bias
    return F.pad(weight, (0, 0) * 3 + (0, spare)), None if bias is None else F.pad(bias, (0, spare))


def _padding(layer: nn.Conv2d) -> tuple[int, ...]:
    assert not isinstance(layer.padding, str)
    return layer.padding


def _rectified(fresh: Tensor, slope: float | None) -> Tensor:
    return fresh if slope is None else F.leaky_relu_(fresh, slope) if slope else fresh.relu_()


def _put_rectified(rows: Tensor, fresh: Tensor, slope: float | None) -> None:
    if slope is None:
        rows.copy_(fresh)
    else:
        torch.ops.aten.leaky_relu.out(fresh, slope, out=rows)
