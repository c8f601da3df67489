"""A convolution together with what follows it, which oneDNN does while the sums are still in the CPU's registers.

Each function is the plain torch expression of its docstring wherever maps do not go in strips.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from acutance.models.buffers import new_maps
from acutance.models.strips import Strip, goes_in_strips, strips_of

_LARGE = 2**22
"""A result of more values is added to zeros of our own, since torch would take small pages for it."""
LANES = 8
"""oneDNN takes longer for a last few outputs than for a whole vector of them."""


def convolved(layer: nn.Conv2d, maps: Tensor, slope: float | None = None) -> Tensor:
    """`layer(maps)`, and then a ReLU with this `slope` below 0."""
    if not (_fuses(maps) and isinstance(layer, nn.Conv2d)):  # A subclass may have put in a head of its own.
        return _rectified(layer(maps), slope)
    weight, bias, padding = layer.weight, layer.bias, _padding(layer)
    if spare := -len(weight) % LANES:
        weight, bias = F.pad(weight, (0, 0) * 3 + (0, spare)), None if bias is None else F.pad(bias, (0, spare))
    sides = zip(maps.shape[2:], padding, layer.kernel_size, layer.stride, strict=True)
    rows, columns = ((side + 2 * margin - kernel) // stride + 1 for side, margin, kernel, stride in sides)
    if len(weight) * rows * columns > _LARGE:
        result = new_maps((1, len(weight), rows, columns), maps.dtype, interleaved=True).zero_()
        _accumulate(result, maps, weight, bias, padding, layer.stride, relu=slope == 0)
        return _rectified(result, slope or None)[:, : layer.out_channels]
    activation = ("none", [], "") if slope is None else ("leaky_relu", [slope], "")
    result = torch.ops.mkldnn._convolution_pointwise(maps, weight, bias, padding, layer.stride, (1, 1), 1, *activation)
    return result[:, : layer.out_channels]


def rectified_jointly(layer: nn.Conv2d, parts: Sequence[Tensor]) -> Tensor:
    """`relu(layer(cat(parts, 1)))`, for a layer that keeps the size."""
    if len(parts) == 1 or not all(map(_fuses, parts)):
        return convolved(layer, torch.cat(list(parts), dim=1) if parts[1:] else parts[0], 0)
    result = new_maps((1, layer.out_channels, *parts[0].shape[2:]), parts[0].dtype, interleaved=True).zero_()
    weights = layer.weight.split([part.shape[1] for part in parts], dim=1)
    for number, (part, weight) in enumerate(zip(parts, weights, strict=True), start=1):
        is_last = number == len(parts)
        _accumulate(result, part, weight, layer.bias if is_last else None, _padding(layer), (1, 1), relu=is_last)
    return result


def add_convolved(onto: Tensor, layer: nn.Conv2d, maps: Tensor) -> Tensor:
    """`onto + layer(maps)`. It may overwrite `onto`."""
    if not _fuses(maps, onto):
        return onto + layer(maps)
    return _accumulate(onto, maps, layer.weight, layer.bias, _padding(layer), layer.stride)


def add_branch(onto: Tensor, layer: nn.Conv2d, work: Callable[..., Tensor], *maps: Tensor, **sizes: int) -> Tensor:
    """`onto + layer(work(*maps))`, with the arguments of `in_strips`. It may overwrite `onto`, also in `maps`."""
    return add_first(onto, layer, lambda *rows: (work(*rows),), *maps, **sizes)[0]


def add_first(
    onto: Tensor, layer: nn.Conv2d, work: Callable[..., tuple[Tensor, ...]], *maps: Tensor, reach: int = 0, **sizes: int
) -> tuple[Tensor, ...]:
    """`add_branch` for the first result of `work`, and then its others."""
    margin = _padding(layer)[0]
    if not goes_in_strips(onto) or len(strips := strips_of(onto, reach + margin, **sizes)) == 1:
        first, *others = work(*maps)
        return add_convolved(onto, layer, first), *others
    ready, wholes = list[tuple[Strip, Tensor]](), list[Tensor]()
    for strip in strips:
        first, *others = work(*map(strip.seen, maps))
        ready.append((strip, strip.kept(first, margin)))
        strip.put(others, wholes)
        del first, others
        # A strip is added only after the next has read its context there.
        while len(ready) > (strip.bottom < strip.height):
            _add_to_strip(onto, layer, *ready.pop(0))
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
    for strip in strips_of(maps, depth=2 * len(weight)):
        cells = F.linear(strip.own(maps)[0].movedim(0, -1), weight.flatten(1), bias).unflatten(2, (2, 2, -1))
        strip.own(onto)[0].movedim(0, -1).unflatten(1, (-1, 2)).unflatten(0, (-1, 2)).add_(cells.transpose(1, 2))
    return onto


def _add_to_strip(onto: Tensor, layer: nn.Conv2d, strip: Strip, maps: Tensor) -> None:
    (margin, across), rows = _padding(layer), strip.own(onto)
    parts, fuses = [(rows, maps)], _fuses(maps, rows)
    # Padding copies, so only the rows at the image's edges get it.
    if margin and strip.top == 0:
        parts = [(rows[:, :, :margin], F.pad(maps[:, :, : 2 * margin], (0, 0, margin, 0))), (rows[:, :, margin:], maps)]
    if margin and strip.bottom == strip.height:
        rows, edge = parts.pop()[0], F.pad(maps[:, :, -2 * margin :], (0, 0, 0, margin))
        parts += [(rows[:, :, :-margin], maps), (rows[:, :, -margin:], edge)]
    for rows, maps in parts:
        if fuses:
            _accumulate(rows, maps, layer.weight, layer.bias, (0, across), layer.stride)
        else:
            rows.add_(F.conv2d(maps, layer.weight, layer.bias, padding=(0, across)))


def _accumulate(
    onto: Tensor, maps: Tensor, weight: Tensor, bias: Tensor | None, padding: Any, stride: Any, relu: bool = False
) -> Tensor:
    then = "add", None, "relu" if relu else None, (), None
    torch.ops.mkldnn._convolution_pointwise_.binary(onto, maps, weight, bias, padding, stride, (1, 1), 1, *then)
    return onto


def _fuses(maps: Tensor, onto: Tensor | None = None) -> bool:
    return (
        goes_in_strips(maps)
        and torch.backends.mkldnn.is_available()
        and torch._C._get_mkldnn_enabled()
        and not torch.is_autocast_enabled("cpu")
        and all(
            one.dtype == torch.float32 and one.is_contiguous(memory_format=torch.channels_last)
            for one in (maps, maps if onto is None else onto)
        )
    )


def _padding(layer: nn.Conv2d) -> tuple[int, ...]:
    assert not isinstance(layer.padding, str)
    return layer.padding


def _rectified(fresh: Tensor, slope: float | None) -> Tensor:
    return fresh if slope is None else F.leaky_relu_(fresh, slope) if slope else fresh.relu_()
